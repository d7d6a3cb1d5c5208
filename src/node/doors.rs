//! The listeners for clients and for operators. They keep their addresses when a member's broker is opened anew.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use tokio::sync::{Semaphore, watch};

use super::error::{Cause, taken};
use super::life::{Life, MAX_DISK_READERS};
use crate::admin::{Api, Condition};
use crate::cluster::{Endpoint, Report};
use crate::kafka::Client;
use crate::security::Gate;
use crate::server::{self, Admission, Bound, Listening, Seats};
use crate::settings::{AdminListener, Listener, Settings};
use crate::store::max_open_files;

pub(super) struct Doors {
    /// Of the Kafka listeners, in the order of the settings.
    pub addresses: Vec<SocketAddr>,
    pub admin_address: Option<SocketAddr>,
    /// Until they first listen.
    bound: Vec<Bound>,
    gates: Vec<Arc<Gate>>,
    places: Arc<Semaphore>,
    /// Of the present life.
    condition: Arc<Condition>,
}

fn taken_for_clients(listener: &Listener, port: u16) -> impl Fn(io::Error) -> Cause {
    let setting = if listener.security.is_secured() { "`listeners`" } else { "--listen or `listeners`" };
    taken(&listener.host, port, setting)
}

fn bind(listener: &Listener, port: u16) -> Result<Bound, Cause> {
    Bound::new(&listener.host, port).map_err(taken_for_clients(listener, port))
}

fn listen_for_admin(listener: &AdminListener, port: u16) -> Result<(Listening, SocketAddr), Cause> {
    let listen = |port| Bound::new(&listener.host, port)?.listen();
    let listening = listen(port).or_else(|error| match error.kind() {
        io::ErrorKind::AddrInUse if listener.is_default => listen(0).inspect(|(_, address)| {
            tracing::warn!(
                "port {port} is taken, so the admin listener is at {address}; set `admin.listener`"
            );
        }),
        _ => Err(error),
    });
    listening.map_err(taken(&listener.host, port, "`admin.listener`"))
}

impl Doors {
    /// A taken port is reported before any data is touched, but clients are refused, rather than kept waiting, until
    /// they can be served.
    pub fn bind(settings: &Settings) -> Result<Self, Cause> {
        let bound = settings.listeners.iter().map(|it| bind(it, it.port)).collect::<Result<Vec<_>, _>>()?;
        if let Some(AdminListener { host, port, is_default: false, .. }) = &settings.admin_listener {
            Bound::new(host, *port).map_err(taken(host, *port, "`admin.listener`"))?;
        }
        Ok(Self {
            addresses: bound.iter().map(Bound::address).collect::<Result<_, _>>()?,
            admin_address: None,
            bound,
            gates: Gate::load_all(settings)?,
            places: server::connection_places(max_open_files(MAX_DISK_READERS)),
            condition: Arc::default(),
        })
    }

    /// Where clients are told to come.
    pub fn endpoints(&self, settings: &Settings) -> Vec<Endpoint> {
        let endpoint = |(listener, address): (&Listener, &SocketAddr)| Endpoint {
            listener: listener.name.clone(),
            host: listener.advertised_host.clone(),
            port: listener.advertised_port.unwrap_or(address.port()),
        };
        settings.listeners.iter().zip(&self.addresses).map(endpoint).collect()
    }

    /// Comes first in a life. An operator is let in before clients are, to see why they are not.
    pub fn open_to_operators(
        &mut self,
        life: &Life,
        report: Option<watch::Receiver<Option<Report>>>,
    ) -> Result<(), Cause> {
        self.condition = Arc::new(Condition { report, ..Condition::default() });
        let (broker, _entered) = (&life.broker, life.enter());
        let config = broker.read_catalog(|catalog| catalog.broker_config().clone()).value;
        self.gates.iter().try_for_each(|gate| gate.follow(&config).map(drop)).map_err(Cause::NamedStore)?;
        tokio::spawn(Gate::watch(self.gates.clone(), broker.clone()));
        if let Some((listener, gate)) = broker.settings.admin_listener.as_ref().zip(self.gates.last()) {
            let port = self.admin_address.map_or(listener.port, |it| it.port());
            let (listening, address) = listen_for_admin(listener, port)?;
            let api =
                Api::new(broker, self.condition.clone(), gate.clone(), listener.access.host_names.clone());
            listening.accept(self.places.clone(), move |stream, peer| api.clone().serve(stream, peer));
            self.admin_address = Some(address);
        }
        Ok(())
    }

    pub fn open_to_clients(&mut self, life: &Life) -> Result<(), Cause> {
        let (broker, _entered) = (&life.broker, life.enter());
        if broker.authorizer.denies_all() {
            tracing::warn!("ACLs are on and there are none, so all is denied; name someone in super.users");
        }
        let mut bound = std::mem::take(&mut self.bound).into_iter();
        let listening = broker.settings.listeners.iter().zip(&self.addresses).map(|(listener, address)| {
            let bound = bound.next().map_or_else(|| bind(listener, address.port()), Ok)?;
            bound.listen().map_err(taken_for_clients(listener, address.port()))
        });
        let listening = listening.collect::<Result<Vec<_>, _>>()?;
        let seats = Seats::new(broker.clone());
        let doors = listening.into_iter().zip(self.endpoints(&broker.settings)).zip(self.gates.clone());
        for (number, (((listening, _), Endpoint { host, port, .. }), gate)) in doors.enumerate() {
            let (service, seats) = (life.service.clone(), seats.clone());
            let admission = Arc::new(Admission::new(gate.clone()));
            listening.accept(self.places.clone(), move |stream, peer| {
                let client = Client::new(service.clone(), gate.clone(), peer, host.clone().into(), port);
                server::serve(
                    stream,
                    seats.clone().take(number, peer.ip()),
                    admission.clone(),
                    Arc::new(client),
                )
            });
        }
        self.condition.takes_clients.store(true, Relaxed);
        Ok(())
    }
}

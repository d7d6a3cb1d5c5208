//! A running broker: its listeners, its runtime and its store's threads.

use std::net::SocketAddr;
use std::sync::{Arc, Weak};
use std::{fmt, io};

use tokio::runtime::Runtime;

use crate::admin::Api;
use crate::broker::{Broker, Clock, State, SystemClock};
use crate::kafka::{Client, Service};
use crate::security::{Gate, SetupError};
use crate::server::{self, Admission, Bound, Listening, Seats};
use crate::settings::{AdminListener, Listener, Settings};
use crate::store::fs::DiskFs;
use crate::store::{StoreError, Threads, max_open_files};

/// Reads that wait for the disk run on at most this many threads.
const MAX_DISK_READERS: usize = 16;

/// A broker that serves on threads of its own until it is stopped or dropped.
///
/// If its log cannot be written or synced, it ends the whole process, since it can no longer tell what is
/// on the disk.
pub struct Server {
    addresses: Vec<SocketAddr>,
    admin_address: Option<SocketAddr>,
    service: Weak<Service>,
    running: Option<(Runtime, Threads<State>)>,
}

/// Why a broker did not start. It displays as one line that says what to do.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct StartError(Cause);

#[derive(Debug, thiserror::Error)]
enum Cause {
    #[error("cannot listen on {address}: {source}; choose another address with {setting}")]
    Listen { address: String, setting: &'static str, source: io::Error },
    #[error("cannot start a thread: {0}")]
    Thread(#[from] io::Error),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Security(#[from] SetupError),
    #[error("{0}. The store was named while the broker ran: put a good file there, start, and name another")]
    NamedStore(SetupError),
}

fn taken(listener: &Listener) -> impl Fn(io::Error) -> Cause {
    let setting = if listener.security.is_secured() { "`listeners`" } else { "--listen or `listeners`" };
    move |source| Cause::Listen { address: format!("{}:{}", listener.host, listener.port), setting, source }
}

fn taken_for_admin(host: &str, port: u16) -> impl Fn(io::Error) -> Cause {
    move |source| Cause::Listen { address: format!("{host}:{port}"), setting: "`admin.listener`", source }
}

fn listen_for_admin(listener: &AdminListener) -> Result<(Listening, SocketAddr), Cause> {
    let AdminListener { host, port, is_default, .. } = listener;
    let listen = |port| Bound::new(host, port)?.listen();
    let listening = listen(*port).or_else(|error| match error.kind() {
        io::ErrorKind::AddrInUse if *is_default => listen(0).inspect(|(_, address)| {
            tracing::warn!(
                "port {port} is taken, so the admin listener is at {address}; set `admin.listener`"
            );
        }),
        _ => Err(error),
    });
    listening.map_err(taken_for_admin(host, *port))
}

impl Server {
    /// Recovers the data directory, and returns once clients can connect.
    pub fn start(settings: Settings) -> Result<Self, StartError> {
        Self::try_start(settings).map_err(StartError)
    }

    fn try_start(settings: Settings) -> Result<Self, Cause> {
        // A taken port is reported before any data is touched, but clients are refused, rather than kept
        // waiting, until recovery is over.
        let bound = settings.listeners.iter().map(|it| Bound::new(&it.host, it.port).map_err(taken(it)));
        let bound = bound.collect::<Result<Vec<_>, _>>()?;
        if let Some(AdminListener { host, port, is_default: false, .. }) = &settings.admin_listener {
            Bound::new(host, *port).map_err(taken_for_admin(host, *port))?;
        }
        let gates = Gate::load_all(&settings)?;
        let clock = Arc::new(SystemClock::default());
        let broker = Arc::new(Broker::open(settings, Arc::new(DiskFs), clock.clone())?);
        if broker.authorizer.denies_all() {
            tracing::warn!("ACLs are on and there are none, so all is denied; name someone in super.users");
        }
        let threads = Threads::start(&broker.store, move || clock.wall_ms())?;
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .thread_name("serve")
            .max_blocking_threads(MAX_DISK_READERS)
            .enable_all()
            .build()?;
        let handle = runtime.handle().clone();
        let running = Some((runtime, threads));
        let mut server = Self { addresses: Vec::new(), admin_address: None, service: Weak::new(), running };
        let _entered = handle.enter();
        let config = broker.read_catalog(|catalog| catalog.broker_config().clone()).value;
        for gate in &gates {
            gate.follow(&config).map_err(Cause::NamedStore)?;
        }
        tokio::spawn(Gate::watch(gates.clone(), broker.clone()));
        broker.spawn_timers();
        let service = Arc::new(Service::new(broker.clone()));
        server.service = Arc::downgrade(&service);
        let places = server::connection_places(max_open_files(MAX_DISK_READERS));
        let listening = bound
            .into_iter()
            .zip(&broker.settings.listeners)
            .map(|(bound, it)| bound.listen().map_err(taken(it)));
        let listening = listening.collect::<Result<Vec<_>, _>>()?;
        if let Some((listener, gate)) = broker.settings.admin_listener.as_ref().zip(gates.last()) {
            let (listening, address) = listen_for_admin(listener)?;
            let api = Api::new(broker.clone(), gate.clone(), listener.access.host_names.clone());
            listening.accept(places.clone(), move |stream, peer| api.clone().serve(stream, peer));
            server.admin_address = Some(address);
        }
        let seats = Seats::new(broker.clone());
        for (number, (((listening, address), listener), gate)) in
            listening.into_iter().zip(&broker.settings.listeners).zip(gates).enumerate()
        {
            let (service, seats) = (service.clone(), seats.clone());
            let admission = Arc::new(Admission::new(gate.clone()));
            let (host, port) =
                (listener.advertised_host.clone(), listener.advertised_port.unwrap_or(address.port()));
            listening.accept(places.clone(), move |stream, peer| {
                let client = Client::new(service.clone(), gate.clone(), peer, host.clone().into(), port);
                server::serve(
                    stream,
                    seats.clone().take(number, peer.ip()),
                    admission.clone(),
                    Arc::new(client),
                )
            });
            server.addresses.push(address);
        }
        Ok(server)
    }

    /// Where the first listener is bound.
    pub fn address(&self) -> SocketAddr {
        self.addresses[0]
    }

    /// Where each listener is bound, in the order of the settings.
    pub fn addresses(&self) -> &[SocketAddr] {
        &self.addresses
    }

    /// Where the admin listener is bound, if there is one.
    pub fn admin_address(&self) -> Option<SocketAddr> {
        self.admin_address
    }

    /// Closes all connections, syncs the log, takes a checkpoint and unlocks the data directory.
    pub fn stop(self) {}
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Some(service) = self.service.upgrade() {
            service.begin_to_stop();
        }
        // The runtime goes first, so that nothing is appended while the store closes. Both block, which
        // is not allowed on the thread of a caller's own runtime.
        let running = self.running.take();
        std::thread::scope(|scope| _ = scope.spawn(|| drop(running)));
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Server").field("addresses", &self.addresses).finish_non_exhaustive()
    }
}

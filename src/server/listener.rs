//! Binding a listener and accepting its connections.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use rustix::process::{Resource, getrlimit};
use tokio::net::{TcpListener, TcpSocket};
use tokio::sync::Semaphore;

use super::inbox::FrameBudget;
use super::{Cause, connection};
use crate::kafka::{Client, Service};
use crate::settings::Listener;

const BACKLOG: u32 = 4096;
/// Descriptors that connections may not take. The store stops the process if it cannot open a file.
const RESERVED_DESCRIPTORS: u64 =
    crate::store::max_open_files(super::MAX_DISK_READERS) as u64 + OTHER_DESCRIPTORS;
/// Listeners, the runtime's own, and the standard streams.
const OTHER_DESCRIPTORS: u64 = 32;
const MIN_CONNECTIONS: u64 = 16;
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

/// One permit for each connection that the limit on open files leaves room for.
pub fn connection_places() -> Arc<Semaphore> {
    let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    let places =
        limit.saturating_sub(RESERVED_DESCRIPTORS).clamp(MIN_CONNECTIONS, Semaphore::MAX_PERMITS as u64);
    Arc::new(Semaphore::new(places as usize))
}

/// A listener that has its address and does not accept yet.
pub struct Bound {
    socket: TcpSocket,
    settings: Listener,
}

fn failure(settings: &Listener) -> impl Fn(io::Error) -> Cause {
    |source| Cause::Listen { address: format!("{}:{}", settings.host, settings.port), source }
}

impl Bound {
    pub fn new(settings: &Listener) -> Result<Self, Cause> {
        Ok(Self { socket: bind(settings).map_err(failure(settings))?, settings: settings.clone() })
    }

    /// Starts accepting on the current runtime, and returns the address.
    pub fn serve(
        self,
        service: Arc<Service>,
        places: Arc<Semaphore>,
        budget: FrameBudget,
    ) -> Result<SocketAddr, Cause> {
        let listener = self.socket.listen(BACKLOG).map_err(failure(&self.settings))?;
        let address = listener.local_addr().map_err(failure(&self.settings))?;
        let port = self.settings.advertised_port.unwrap_or(address.port());
        tokio::spawn(accept(listener, service, places, budget, self.settings.advertised_host, port));
        Ok(address)
    }
}

fn bind(settings: &Listener) -> io::Result<TcpSocket> {
    let address = if settings.host.is_empty() {
        // The IPv6 wildcard takes IPv4 clients too, where the machine has IPv6 at all.
        let has_ipv6 = TcpSocket::new_v6().is_ok();
        SocketAddr::new(
            if has_ipv6 { Ipv6Addr::UNSPECIFIED.into() } else { Ipv4Addr::UNSPECIFIED.into() },
            settings.port,
        )
    } else {
        // IPv4 first, as in Java, so that `localhost` means what it means to Kafka.
        let addresses = (settings.host.as_str(), settings.port).to_socket_addrs()?;
        addresses.min_by_key(SocketAddr::is_ipv6).ok_or(io::ErrorKind::AddrNotAvailable)?
    };
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    // Connections inherit it. It finds the clients that vanish without a word.
    socket.set_keepalive(true)?;
    socket.bind(address)?;
    Ok(socket)
}

async fn accept(
    listener: TcpListener,
    service: Arc<Service>,
    places: Arc<Semaphore>,
    budget: FrameBudget,
    host: String,
    port: u16,
) {
    let mut was_full = false;
    loop {
        let (stream, address) = match listener.accept().await {
            Ok(accepted) => accepted,
            Err(error) => {
                tracing::warn!("cannot accept a connection: {error}");
                tokio::time::sleep(ACCEPT_RETRY).await;
                continue;
            }
        };
        let place = places.clone().try_acquire_owned();
        if place.is_err() && !was_full {
            tracing::warn!(
                "refusing connections, because the limit on open files is near; raise `ulimit -n`"
            );
        }
        was_full = place.is_err();
        let Ok(place) = place else { continue };
        let client = Client::new(service.clone(), address, host.clone().into(), port);
        let budget = budget.clone();
        tokio::spawn(async move {
            connection::serve(stream, Arc::new(client), budget).await;
            drop(place);
        });
    }
}

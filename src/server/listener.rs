//! Binding a listener and accepting its connections.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use rustix::process::{Resource, getrlimit};
use socket2::SockRef;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::Semaphore;

const BACKLOG: u32 = 4096;
/// What a socket takes beyond the bytes that are on their way. It would take megabytes for a client that does not
/// read, and no budget would know.
const MAX_UNSENT_BYTES: u32 = 128 << 10;
/// Listeners, the runtime's own, and the standard streams.
const OTHER_DESCRIPTORS: u64 = 32;
const MIN_CONNECTIONS: u64 = 16;
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

/// One permit for each connection that the limit on open files leaves room for. The store stops the process if it
/// cannot open a file, so its share is set aside.
pub fn connection_places(store_descriptors: usize) -> Arc<Semaphore> {
    let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    let places = limit
        .saturating_sub(store_descriptors as u64 + OTHER_DESCRIPTORS)
        .clamp(MIN_CONNECTIONS, Semaphore::MAX_PERMITS as u64);
    Arc::new(Semaphore::new(places as usize))
}

/// A listener that has its address and does not accept yet.
pub struct Bound(TcpSocket);

/// A listener at which clients can connect, and wait.
pub struct Listening(TcpListener);

impl Bound {
    pub fn new(host: &str, port: u16) -> io::Result<Self> {
        bind(host, port).map(Self)
    }

    pub fn address(&self) -> io::Result<SocketAddr> {
        self.0.local_addr()
    }

    /// Needs a runtime. Two processes can bind one port, so the second may learn only here that it is taken.
    pub fn listen(self) -> io::Result<(Listening, SocketAddr)> {
        let listener = self.0.listen(BACKLOG)?;
        let address = listener.local_addr()?;
        Ok((Listening(listener), address))
    }
}

impl Listening {
    /// Runs `serve` for each connection, on the current runtime.
    pub fn accept<F>(
        self,
        places: Arc<Semaphore>,
        serve: impl Fn(TcpStream, SocketAddr) -> F + Send + 'static,
    ) where
        F: Future<Output = ()> + Send + 'static,
    {
        tokio::spawn(accept(self.0, places, serve));
    }
}

fn bind(host: &str, port: u16) -> io::Result<TcpSocket> {
    let address = if host.is_empty() {
        // The IPv6 wildcard takes IPv4 clients too, where the machine has IPv6 at all.
        let has_ipv6 = TcpSocket::new_v6().is_ok();
        SocketAddr::new(
            if has_ipv6 { Ipv6Addr::UNSPECIFIED.into() } else { Ipv4Addr::UNSPECIFIED.into() },
            port,
        )
    } else {
        // IPv4 first, as in Java, so that `localhost` means what it means to Kafka.
        let addresses = (host, port).to_socket_addrs()?;
        addresses.min_by_key(SocketAddr::is_ipv6).ok_or(io::ErrorKind::AddrNotAvailable)?
    };
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    // Connections inherit it. It finds the clients that vanish without a word.
    socket.set_keepalive(true)?;
    SockRef::from(&socket).set_tcp_notsent_lowat(MAX_UNSENT_BYTES)?;
    socket.bind(address)?;
    Ok(socket)
}

async fn accept<F>(listener: TcpListener, places: Arc<Semaphore>, serve: impl Fn(TcpStream, SocketAddr) -> F)
where
    F: Future<Output = ()> + Send + 'static,
{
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
        let serving = serve(stream, address);
        tokio::spawn(async move {
            serving.await;
            drop(place);
        });
    }
}

//! What happens to a connection before it is served.

use std::io;

use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;

use super::transport::Transport;
use crate::kafka::Client;

/// What one listener asks of its clients.
#[derive(Default)]
pub struct Admission {
    tls: Option<TlsAcceptor>,
}

impl Admission {
    /// Returns once the client may be served. If it may not, the log says why.
    pub async fn admit(&self, stream: TcpStream, client: &Client) -> Option<Transport> {
        // Boxed, so that a connection's task does not keep room for a handshake all its life.
        let admitted = Box::pin(self.try_admit(stream)).await;
        admitted
            .inspect_err(|error| tracing::debug!(client = %client.address, "connection lost: {error}"))
            .ok()
    }

    async fn try_admit(&self, stream: TcpStream) -> io::Result<Transport> {
        stream.set_nodelay(true)?;
        Ok(match &self.tls {
            Some(tls) => tls.accept(stream).await?.into(),
            None => stream.into(),
        })
    }
}

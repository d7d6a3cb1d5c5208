//! What happens to a connection before it is served: the TLS handshake, and then the login.
//!
//! Until those are over, a client has a few requests, each of a bounded size, and a bounded time for all of them.

use std::io::{self, ErrorKind};
use std::sync::Arc;

use bytes::Bytes;
use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::timeout;

use super::transport::{Reader, Transport};
use crate::kafka::{self, Client, LoginProgress};
use crate::security::Gate;

/// ApiVersions twice, a handshake and two steps make five.
const MAX_REQUESTS: usize = 8;
/// Only a token with very many claims is larger.
const SMALL_REQUEST_BYTES: usize = 16 << 10;
/// What larger requests share, so that strangers cannot fill the memory. It holds the largest that can be allowed.
const LARGE_REQUESTS_BYTES: usize = 16 << 20;

/// What one listener asks of its clients.
pub struct Admission {
    gate: Arc<Gate>,
    large_bytes: Semaphore,
}

fn refuse(why: impl ToString) -> io::Error {
    io::Error::new(ErrorKind::PermissionDenied, why.to_string())
}

impl Admission {
    pub fn new(gate: Arc<Gate>) -> Self {
        Self { gate, large_bytes: Semaphore::new(LARGE_REQUESTS_BYTES) }
    }

    /// Returns once the client may be served. If it may not, the log says why.
    pub async fn admit(&self, stream: TcpStream, client: &Arc<Client>) -> Option<Transport> {
        stream.set_nodelay(true).ok()?;
        let Gate { listener, tls, sasl, timeout: limit, .. } = &*self.gate;
        if tls.is_none() && sasl.is_none() {
            return Some(stream.into());
        }
        // Boxed, so that a connection's task does not keep room for a handshake all its life.
        let admitted = Box::pin(timeout(*limit, self.try_admit(stream, client))).await;
        let late = || refuse(format!("it was not in after {limit:?} (connection.authentication.timeout.ms)"));
        match admitted.unwrap_or_else(|_| Err(late())) {
            Ok(transport) => return transport,
            Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                tracing::warn!(%listener, client = %client.address, "refused a connection: {error}");
            }
            Err(error) => tracing::debug!(client = %client.address, "connection lost: {error}"),
        }
        None
    }

    /// `None` after a failed login, which has been logged.
    async fn try_admit(&self, stream: TcpStream, client: &Arc<Client>) -> io::Result<Option<Transport>> {
        let mut transport: Transport = match &self.gate.tls {
            None => stream.into(),
            Some(tls) => {
                let (stream, principal) = self.gate.shake_hands(tls, stream).await?;
                if self.gate.sasl.is_none() {
                    client.identify(principal);
                }
                stream.into()
            }
        };
        let mut requests = 0..MAX_REQUESTS;
        loop {
            let progress = client.login_progress();
            if matches!(progress, LoginProgress::Done | LoginProgress::Failed) {
                return Ok((progress == LoginProgress::Done).then_some(transport));
            }
            requests
                .next()
                .ok_or_else(|| refuse(format!("it sent {MAX_REQUESTS} requests without logging in")))?;
            let (mut reader, writer) = transport.split();
            let (request, _share) = self.read(&mut reader).await?;
            let reply = match progress {
                LoginProgress::WantsBareToken => kafka::serve_bare_token(client, &request).await,
                _ if request.len() < kafka::MIN_REQUEST_BYTES => {
                    return Err(refuse("a request is too short"));
                }
                _ => {
                    let reply = kafka::dispatch(client, request).map_err(refuse)?;
                    reply.finish(&client.service.broker.store).await.map_err(refuse)?
                }
            };
            writer.write_all(&reply.concat()).await?;
        }
    }

    /// Reads one frame, and nothing of the next.
    async fn read(&self, reader: &mut Reader<'_>) -> io::Result<(Bytes, Option<SemaphorePermit<'_>>)> {
        let limit = self.gate.sasl.as_ref().map_or(0, |sasl| sasl.settings.max_request_bytes);
        let claimed = reader.read_u32().await?;
        let bytes = claimed as usize;
        if bytes > limit {
            let (key, hint) = ("sasl.server.max.receive.size", kafka::tls_hint(claimed.cast_signed()));
            return Err(refuse(format!(
                "a request of {bytes} bytes, where {limit} ({key}) are allowed{hint}"
            )));
        }
        let share = match bytes > SMALL_REQUEST_BYTES {
            true => Some(self.large_bytes.acquire_many(claimed).await.expect("it is never closed")),
            false => None,
        };
        let mut frame = vec![0; bytes];
        reader.read_exact(&mut frame).await?;
        Ok((frame.into(), share))
    }
}

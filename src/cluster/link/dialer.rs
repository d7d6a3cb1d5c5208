//! Opening and accepting links: their sockets, their TLS, how long they may take, and telling the operator of refusals.

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use parking_lot::Mutex;
use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::greeting::{Greeter, WANTS_TLS, refusal};
use super::{Channel, Link};
use crate::settings::Settings;
use crate::tls::{Binding, NodeTls, TLS_HANDSHAKE, Tls};

/// A greeting may take this many sessions, and so may the other machine to acknowledge bytes. By then the cluster has
/// long gone on without it, and a new link recovers sooner than TCP's own ever longer waits.
const PATIENCE_SESSIONS: u32 = 3;
const MIN_PATIENCE: Duration = Duration::from_secs(3);
const PROBE_INTERVAL: Duration = Duration::from_secs(1);
/// Connections that have yet to show who they are.
const MAX_STRANGERS: usize = 256;
/// Nodes try again many times a second, so a refusal is logged only this often, and only this many different ones.
const COMPLAINT_INTERVAL: Duration = Duration::from_secs(60);
const MAX_COMPLAINTS: usize = 64;

/// Opens and accepts this node's links. It logs refusals itself, which have the kind `PermissionDenied`.
pub struct Dialer {
    greeter: Greeter,
    tls: Option<Arc<NodeTls>>,
    patience: Duration,
    strangers: Semaphore,
    complaints: Mutex<HashMap<String, Instant>>,
}

#[derive(Debug, thiserror::Error)]
#[error("the cluster listener: {0}")]
pub struct SetupError(String);

impl Dialer {
    pub fn new(settings: &Settings) -> Result<Self, SetupError> {
        let cluster = settings.cluster.as_ref().ok_or(SetupError("this broker is in no cluster".into()))?;
        let cluster_id = settings.cluster_id.clone().unwrap_or_default();
        Ok(Self {
            greeter: Greeter::new(cluster_id, settings.node_id, &cluster.security.secrets),
            tls: cluster.security.stores.as_ref().map(NodeTls::load).transpose().map_err(SetupError)?,
            patience: (Duration::from_millis(cluster.session_ms as u64) * PATIENCE_SESSIONS)
                .max(MIN_PATIENCE),
            strangers: Semaphore::new(MAX_STRANGERS),
            complaints: Mutex::default(),
        })
    }

    /// Takes `HOST:PORT`.
    pub async fn dial(&self, address: &str, channel: Channel) -> io::Result<Link> {
        let open = async {
            let socket = self.tune(TcpStream::connect(address).await?)?;
            // A port that nobody listens on can be given to the very socket that dials it.
            if socket.local_addr()? == socket.peer_addr()? {
                return Err(ErrorKind::ConnectionRefused.into());
            }
            let (stream, binding) = match &self.tls {
                Some(tls) => tls.connect(socket).await?,
                None => (Box::new(socket) as _, Binding::default()),
            };
            self.greeter.dial(stream, binding, channel).await
        };
        self.see_through(open, || format!("no link to {address}")).await
    }

    pub async fn accept(&self, socket: TcpStream) -> io::Result<Link> {
        let from = socket.peer_addr()?.ip().to_canonical();
        let open = async {
            let _place = self
                .strangers
                .try_acquire()
                .map_err(|_| refusal(format!("{MAX_STRANGERS} connections have yet to say who they are")))?;
            let socket = self.tune(socket)?;
            let (stream, binding) = match &self.tls {
                Some(tls) => tls.accept(require_tls(socket).await?).await?,
                None => (Box::new(socket) as _, Binding::default()),
            };
            self.greeter.accept(stream, binding).await
        };
        self.see_through(open, || format!("refused a link from {from}")).await
    }

    fn tune(&self, socket: TcpStream) -> io::Result<TcpStream> {
        socket.set_nodelay(true)?;
        let options = SockRef::from(&socket);
        options.set_tcp_keepalive(
            &TcpKeepalive::new().with_time(PROBE_INTERVAL).with_interval(PROBE_INTERVAL),
        )?;
        options.set_tcp_user_timeout(Some(self.patience))?;
        Ok(socket)
    }

    async fn see_through(
        &self,
        open: impl Future<Output = io::Result<Link>>,
        what: impl FnOnce() -> String,
    ) -> io::Result<Link> {
        let opened = timeout(self.patience, open).await.unwrap_or_else(|late| Err(late.into()));
        let explain = |error| Tls::explain(&error).map_or(error, |why| refusal(format!("TLS failed: {why}")));
        opened.map_err(explain).inspect_err(|error| {
            if matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::InvalidData) {
                self.complain(format!("{}: {error}", what()));
            }
        })
    }

    fn complain(&self, line: String) {
        let mut complaints = self.complaints.lock();
        complaints.retain(|_, at| at.elapsed() < COMPLAINT_INTERVAL);
        if complaints.len() < MAX_COMPLAINTS && !complaints.contains_key(&line) {
            tracing::warn!("{line}");
            complaints.insert(line, Instant::now());
        }
    }
}

async fn require_tls(mut socket: TcpStream) -> io::Result<TcpStream> {
    let mut start = [0; 64];
    if socket.peek(&mut start).await? == 0 || start[0] == TLS_HANDSHAKE {
        return Ok(socket);
    }
    // Closing with bytes unread would reset the connection, and the answer could be lost.
    let _ = socket.read(&mut start).await?;
    socket.write_all(&WANTS_TLS).await?;
    Err(refusal("it does not use TLS, and this node does; see cluster.security.protocol"))
}

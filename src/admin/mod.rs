//! The admin listener: an HTTP API for what Kafka's protocol has no request for. `docs/find.md` describes it.

mod backup;
mod cluster;
mod find;
mod guard;
mod places;
mod record;

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Extension, Json, Router};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use serde::{Deserialize, Serialize};
use tokio::net::TcpStream;
use tokio::time::timeout;

pub use self::backup::{BACKUP_PATH, ERROR_TRAILER, Manifest};
pub use self::cluster::{
    Action, MemberStatus, ORDERS_PATH, OrderParameters, Role, STATUS_PATH, SetStatus, Status,
};
pub use self::find::{FIND_PATH, FindParameters};
use self::guard::{Check, Guard, Peer, Routes};
use self::places::Places;
pub use self::record::{Data, FoundRecord};
use crate::acl::{Operation, Principal};
use crate::broker::Broker;
use crate::cluster::Desk;
use crate::security::{Gate, Stream, TLS_HANDSHAKE};

/// How long a client may take to send a request, or to read some more of a reply.
const PATIENCE: Duration = Duration::from_secs(60);
const MAX_REQUEST_BYTES: usize = 64 << 10;

/// Why a request failed: the whole of a reply, or the last line of one that had begun.
#[derive(Serialize, Deserialize)]
pub struct Failure {
    pub error: String,
}

fn refuse(status: StatusCode, error: impl ToString) -> Response {
    (status, Json(Failure { error: error.to_string() })).into_response()
}

#[derive(Clone)]
pub struct Api {
    router: Router,
    gate: Arc<Gate>,
    places: Arc<Places>,
}

impl Api {
    pub fn new(broker: Arc<Broker>, gate: Arc<Gate>, host_names: Vec<String>) -> Self {
        let find = get(find::handle).with_state(Arc::new(find::Finder::new(broker.clone())));
        let backup = get(backup::handle).with_state(backup::Backups::new(broker.clone()));
        let cluster = broker.settings.cluster.as_ref().zip(broker.peers.as_ref());
        let desk = cluster.map(|(settings, peers)| Desk::new(settings, peers.caller.clone()));
        let routes = Routes::default()
            .with(
                STATUS_PATH,
                Check::Cluster(Operation::Describe),
                get(cluster::status).with_state(desk.clone()),
            )
            // As for Kafka's elections and reassignments.
            .with(ORDERS_PATH, Check::Cluster(Operation::Alter), post(cluster::order).with_state(desk))
            .with(FIND_PATH, Check::Topic(Operation::Read), find)
            // A backup holds every record and credential. In Kafka this right lets a replica fetch them all.
            .with(BACKUP_PATH, Check::Cluster(Operation::ClusterAction), backup);
        Self {
            router: routes.behind(Guard::new(broker, gate.clone(), host_names)),
            gate,
            places: Arc::default(),
        }
    }

    pub async fn serve(self, stream: TcpStream, address: SocketAddr) {
        let Some(_place) = self.places.take(address.ip()) else { return };
        let opened = timeout(self.gate.timeout, self.open(stream)).await;
        let (stream, principal) = match opened.unwrap_or_else(|late| Err(late.into())) {
            Ok(opened) => opened,
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                return tracing::warn!(client = %address, "refused a connection to the admin listener: {error}");
            }
            Err(error) => return tracing::debug!("an admin connection ended: {error}"),
        };
        let mut server = http1::Builder::new();
        server.timer(TokioTimer::new()).header_read_timeout(PATIENCE).max_buf_size(MAX_REQUEST_BYTES);
        let service = TowerToHyperService::new(self.router.layer(Extension(Peer { address, principal })));
        if let Err(error) = server.serve_connection(TokioIo::new(stream), service).await {
            tracing::debug!("an admin connection ended: {error}");
        }
    }

    async fn open(&self, stream: TcpStream) -> io::Result<(Box<dyn Stream>, Principal)> {
        stream.set_nodelay(true)?;
        if let Some(tls) = &self.gate.tls {
            let (stream, principal) = self.gate.shake_hands(tls, stream).await?;
            return Ok((Box::new(stream), principal));
        }
        let mut first = [0];
        if stream.peek(&mut first).await? > 0 && first == [TLS_HANDSHAKE] {
            let why = "the client speaks TLS, and this listener does not; see admin.security.protocol";
            return Err(io::Error::new(io::ErrorKind::PermissionDenied, why));
        }
        Ok((Box::new(stream), Principal::anonymous()))
    }
}

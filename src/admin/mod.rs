//! The admin listener: the console, the metrics, and an HTTP API for what Kafka's protocol has no request for.
//! `docs/http-api.md` lists the routes.

mod backup;
mod cluster;
mod console;
mod find;
mod groups;
mod guard;
mod health;
mod log;
mod metrics;
mod node;
mod places;
mod record;
mod reply;
mod topics;

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::routing::{get, post};
use axum::{Extension, Router};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpStream;
use tokio::time::timeout;

pub use self::backup::{BACKUP_PATH, ERROR_TRAILER, Manifest};
pub use self::cluster::{
    Action, MemberStatus, ORDERS_PATH, OrderParameters, Role, STATUS_PATH, SetStatus, Status,
};
pub use self::find::{FIND_PATH, FindParameters};
use self::guard::{Check, Guard, Peer, Routes};
pub use self::health::{Condition, READY_PATH};
use self::metrics::Exporter;
use self::places::Places;
pub use self::record::{Data, FoundHeader, FoundRecord};
pub use self::reply::Failure;
use self::reply::refuse;
use crate::acl::{Operation, Principal};
use crate::broker::Broker;
use crate::cluster::Desk;
use crate::security::Gate;
use crate::tls::{Stream, TLS_HANDSHAKE};

/// How long a client may take to send a request, or to read some more of a reply.
const PATIENCE: Duration = Duration::from_secs(60);
const MAX_REQUEST_BYTES: usize = 64 << 10;

#[derive(Clone)]
pub struct Api {
    router: Router,
    gate: Arc<Gate>,
    places: Arc<Places>,
}

impl Api {
    pub fn new(
        broker: &Arc<Broker>,
        condition: Arc<Condition>,
        gate: Arc<Gate>,
        host_names: Vec<String>,
    ) -> Self {
        let cluster = broker.settings.cluster.as_ref().zip(broker.peers.as_ref());
        let desk = cluster.map(|(settings, peers)| Desk::new(settings, peers.caller.clone()));
        let (exporter, describe) =
            (Exporter::new(broker.clone(), condition.clone()), Check::Cluster(Operation::Describe));
        let (finder, backups) =
            (Arc::new(find::Finder::new(broker.clone())), backup::Backups::new(broker.clone()));
        let routes = [
            ("/metrics", describe, get(metrics::handle).with_state(exporter)),
            (STATUS_PATH, describe, get(cluster::status).with_state(desk.clone())),
            // As for Kafka's elections and reassignments.
            (ORDERS_PATH, Check::Cluster(Operation::Alter), post(cluster::order).with_state(desk)),
            // A backup holds every record and credential. In Kafka this right lets a replica fetch them all.
            (BACKUP_PATH, Check::Cluster(Operation::ClusterAction), get(backup::handle).with_state(backups)),
            (FIND_PATH, Check::Topic(Operation::Read), get(find::handle).with_state(finder)),
            ("/v1/node", Check::Login, get(node::describe).with_state(broker.clone())),
            ("/v1/segments", describe, get(log::segments).with_state(broker.clone())),
            ("/v1/segment", Check::Each, get(log::contents).with_state(log::Surveys::new(broker.clone()))),
            ("/v1/topics", Check::Each, get(topics::list).with_state(broker.clone())),
            ("/v1/topic", Check::Each, get(topics::describe).with_state(broker.clone())),
            ("/v1/groups", Check::Each, get(groups::list).with_state(broker.clone())),
            ("/v1/group", Check::Each, get(groups::describe).with_state(broker.clone())),
        ];
        let all = routes.into_iter().chain(console::routes().map(|(path, file)| (path, Check::Login, file)));
        let guarded =
            all.fold(Routes::default(), |routes, (path, check, route)| routes.with(path, check, route));
        let guarded = guarded.behind(Guard::new(broker.clone(), gate.clone(), host_names));
        Self { router: guarded.merge(health::routes(condition)), gate, places: Arc::default() }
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

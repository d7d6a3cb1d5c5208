//! The route that sends a snapshot of the log: a manifest as one line of JSON, then the data files that it lists.

use std::io;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use http_body_util::channel::{Channel, Sender};
use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::{PATIENCE, refuse};
use crate::broker::Broker;
use crate::store::backup::{Listed, Snapshot};
use crate::store::{Position, StoreError};

pub const BACKUP_PATH: &str = "/v1/backup";
/// Says why a reply ends before all that its manifest lists.
pub const ERROR_TRAILER: &str = "trunkline-error";
/// More are refused. Each takes one thread of the pool for cold reads at a time.
const MAX_BACKUPS: usize = 2;

#[derive(Serialize, Deserialize)]
pub struct Manifest {
    pub cluster_id: String,
    pub set: u32,
    pub node_id: i32,
    /// The one setting that decides what is remembered of the log.
    pub producer_id_expiration_ms: i64,
    pub end_position: Position,
    pub files: Vec<Listed>,
}

pub(super) struct Backups {
    broker: Arc<Broker>,
    places: Arc<Semaphore>,
}

impl Backups {
    pub fn new(broker: Arc<Broker>) -> Arc<Self> {
        Arc::new(Self { broker, places: Arc::new(Semaphore::new(MAX_BACKUPS)) })
    }
}

pub(super) async fn handle(State(backups): State<Arc<Backups>>) -> Response {
    let Ok(place) = backups.places.clone().try_acquire_owned() else {
        let message = format!("{MAX_BACKUPS} backups are running. Try again later.");
        return refuse(StatusCode::SERVICE_UNAVAILABLE, message);
    };
    let (broker, routing) = (backups.broker.clone(), backups.broker.routing());
    if !routing.is_master() {
        let master = routing.leader_of(routing.set());
        let advice = master.map_or("Its set has no master".into(), |(node, _)| format!("Ask node {node}"));
        let message = format!("This node is a replica, and may lack acknowledged records. {advice}.");
        return refuse(StatusCode::CONFLICT, message);
    }
    let mut snapshot = broker.store.snapshot();
    broker.store.committed(snapshot.end).await;
    let identity = broker.store.identity();
    let manifest = Manifest {
        cluster_id: identity.log.cluster_id.clone(),
        set: identity.log.set,
        node_id: identity.node_id,
        producer_id_expiration_ms: broker
            .store
            .lock()
            .machine()
            .catalog
            .broker_config()
            .producer_id_expiration_ms,
        end_position: snapshot.end,
        files: std::mem::take(&mut snapshot.files),
    };
    let (mut sender, body) = Channel::new(1);
    tokio::spawn(async move {
        tracing::info!(position = %manifest.end_position, "a backup has begun");
        match send(&broker, &manifest, snapshot, &mut sender).await {
            Some(Ok(())) => tracing::info!("a backup has been sent"),
            Some(Err(error)) => {
                tracing::error!("a backup failed: {error}");
                let reason = HeaderValue::from_bytes(error.to_string().as_bytes());
                let trailers = reason.into_iter().map(|it| (HeaderName::from_static(ERROR_TRAILER), it));
                let _ = timeout(PATIENCE, sender.send_trailers(HeaderMap::from_iter(trailers))).await;
            }
            None => {
                tracing::warn!("a backup was given up, because its client went away or stalled");
                sender.abort(io::ErrorKind::TimedOut.into());
            }
        }
        drop(place);
    });
    let headers = [
        (header::CONTENT_TYPE, "application/octet-stream"),
        (header::CACHE_CONTROL, "no-store"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::TRAILER, ERROR_TRAILER),
    ];
    (headers, Body::new(body)).into_response()
}

/// `None` if the client has gone or stalled.
async fn send(
    broker: &Broker,
    manifest: &Manifest,
    mut snapshot: Snapshot,
    sender: &mut Sender<Bytes, io::Error>,
) -> Option<Result<(), StoreError>> {
    let mut bytes = serde_json::to_vec(manifest).expect("plain values encode into memory");
    bytes.push(b'\n');
    loop {
        timeout(PATIENCE, sender.send_data(bytes.into())).await.ok()?.ok()?;
        let (store, piece);
        store = broker.store.clone();
        (piece, snapshot) = Broker::off_runtime(move || (snapshot.read(&store), snapshot)).await;
        match piece {
            Ok(Some(next)) => bytes = next,
            end => return Some(end.map(drop)),
        }
    }
}

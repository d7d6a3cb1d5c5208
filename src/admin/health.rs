//! The routes for probes. They tell nothing but whether this node runs and takes clients, so they need no login.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::middleware::map_response;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use tokio::sync::watch;

use super::refuse;
use crate::cluster::Report;

pub const READY_PATH: &str = "/readyz";

/// What only the node around a broker knows.
#[derive(Default)]
pub struct Condition {
    pub takes_clients: AtomicBool,
    /// What a member last said of itself.
    pub report: Option<watch::Receiver<Option<Report>>>,
}

pub(super) fn routes(condition: Arc<Condition>) -> Router {
    Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route(READY_PATH, get(ready).with_state(condition))
        .route_layer(map_response(async |response| once(response)))
}

async fn ready(State(condition): State<Arc<Condition>>) -> Response {
    match condition.takes_clients.load(Relaxed) {
        true => "ready\n".into_response(),
        false => {
            refuse(StatusCode::SERVICE_UNAVAILABLE, "This node has yet to catch up with its replica set.")
        }
    }
}

/// A stranger has one request to a connection, or it could keep that for ever.
pub(super) fn once(response: Response) -> Response {
    ([(header::CONNECTION, "close")], response).into_response()
}

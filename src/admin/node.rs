//! The route that says what this node is.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use serde::Serialize;

use crate::broker::Broker;

#[derive(Serialize)]
pub(super) struct Node {
    version: &'static str,
    cluster_id: String,
    node_id: i32,
    /// `None` for a lone broker.
    set: Option<u32>,
    is_master: bool,
    flush: String,
    started_ms: i64,
}

pub(super) async fn describe(State(broker): State<Arc<Broker>>) -> Json<Node> {
    let routing = broker.routing();
    Json(Node {
        version: env!("CARGO_PKG_VERSION"),
        cluster_id: broker.cluster_id().to_owned(),
        node_id: routing.node(),
        set: (!routing.is_alone()).then(|| routing.set()),
        is_master: routing.is_master(),
        flush: broker.settings.store.flush.to_string(),
        started_ms: broker.started_ms,
    })
}

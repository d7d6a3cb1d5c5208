//! The admin listener: an HTTP API for what Kafka's protocol has no request for. `docs/find.md` describes it.

mod backup;
mod find;
mod record;

use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use serde::{Deserialize, Serialize};
use tokio::net::TcpStream;

pub use self::backup::{BACKUP_PATH, ERROR_TRAILER, Manifest};
pub use self::find::{FIND_PATH, FindParameters};
pub use self::record::{Data, FoundRecord};
use crate::broker::Broker;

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
pub struct Api(Router);

impl Api {
    pub fn new(broker: Arc<Broker>) -> Self {
        let router = Router::new()
            .route(BACKUP_PATH, get(backup::handle).with_state(backup::Backups::new(broker.clone())))
            .route(FIND_PATH, get(find::handle).with_state(Arc::new(find::Finder::new(broker))));
        Self(router.fallback(async || refuse(StatusCode::NOT_FOUND, "There is no such route.")))
    }

    pub async fn serve(self, stream: TcpStream) {
        let mut server = http1::Builder::new();
        server.timer(TokioTimer::new()).header_read_timeout(PATIENCE).max_buf_size(MAX_REQUEST_BYTES);
        let _ = stream.set_nodelay(true);
        if let Err(error) =
            server.serve_connection(TokioIo::new(stream), TowerToHyperService::new(self.0)).await
        {
            tracing::debug!("an admin connection ended: {error}");
        }
    }
}

//! What the routes share: their parameters, their refusals, and giving up on a commit.

use std::time::Duration;

use axum::Json;
use axum::extract::{FromRequestParts, Query};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// Longer than an election.
const COMMIT_PATIENCE: Duration = Duration::from_secs(10);
const DEFAULT_PAGE: usize = 50;
const MAX_PAGE: usize = 1000;

/// Why a request failed: the whole of a reply, or the last line of one that had begun.
#[derive(Serialize, Deserialize)]
pub struct Failure {
    pub error: String,
}

pub(super) struct Refusal(pub StatusCode, pub String);

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.0, Json(Failure { error: self.1 })).into_response()
    }
}

pub(super) fn refuse(status: StatusCode, error: impl ToString) -> Response {
    Refusal(status, error.to_string()).into_response()
}

/// A request's query. One that is malformed is refused like any other request.
pub(super) struct Parameters<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Parameters<T> {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Refusal> {
        let query = Query::try_from_uri(&parts.uri);
        query.map(|it| Self(it.0)).map_err(|error| Refusal(StatusCode::BAD_REQUEST, error.body_text()))
    }
}

/// For work that waits until what it has read is committed.
pub(super) async fn in_time<T>(work: impl Future<Output = T>) -> Result<T, Refusal> {
    let why = "The answer rests on changes that are not committed. Does the replica set have a master and enough members?";
    tokio::time::timeout(COMMIT_PATIENCE, work)
        .await
        .map_err(|_| Refusal(StatusCode::SERVICE_UNAVAILABLE, why.into()))
}

pub(super) fn page_size(limit: Option<usize>) -> Result<usize, Refusal> {
    let size = Some(limit.unwrap_or(DEFAULT_PAGE)).filter(|it| (1..=MAX_PAGE).contains(it));
    size.ok_or_else(|| Refusal(StatusCode::BAD_REQUEST, format!("A limit is from 1 to {MAX_PAGE}.")))
}

/// A page of names in order.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Listing {
    /// What a name must contain, in any case.
    #[serde(default)]
    pub search: String,
    /// The `next` of the page before.
    #[serde(default)]
    pub from: String,
    pub limit: Option<usize>,
}

impl Listing {
    pub fn matcher(&self) -> impl Fn(&str) -> bool + use<> {
        let search = self.search.to_lowercase();
        move |name| search.is_empty() || name.to_lowercase().contains(&search)
    }
}

//! The routes that describe the segments of this node's CommitLog.

use std::cmp::Reverse;
use std::sync::Arc;

use axum::extract::State;
use axum::http::StatusCode;
use axum::{Extension, Json};
use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;

use super::guard::Asker;
use super::reply::{Parameters, Refusal};
use crate::acl::{Operation, Resource};
use crate::broker::Broker;
use crate::store::Position;

/// The largest topics of a segment are named.
const NAMED_TOPICS: usize = 8;

#[derive(Clone)]
pub(super) struct Surveys {
    broker: Arc<Broker>,
    /// Reading a segment's directory takes a thread of the pool for cold reads.
    turn: Arc<Semaphore>,
}

impl Surveys {
    pub fn new(broker: Arc<Broker>) -> Self {
        Self { broker, turn: Arc::new(Semaphore::new(1)) }
    }
}

#[derive(Serialize)]
pub(super) struct Segments {
    segments: Vec<Segment>,
}

#[derive(Serialize)]
struct Segment {
    position: u64,
    end_position: u64,
    is_open: bool,
    is_clustered: bool,
    is_damaged: bool,
    bytes: u64,
    dead_bytes: u64,
    scattered_bytes: u64,
    batches: u64,
    oldest_ms: i64,
    newest_ms: i64,
}

#[derive(Default, Serialize)]
pub(super) struct Contents {
    topics: Vec<Share>,
    /// Those that are smaller, or hidden from whoever asks.
    other_topics: usize,
    other_bytes: u64,
    /// Of the broker's own records.
    internal_bytes: u64,
}

#[derive(Serialize)]
struct Share {
    name: String,
    bytes: u64,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct At {
    position: u64,
}

pub(super) async fn segments(State(broker): State<Arc<Broker>>) -> Json<Segments> {
    let segments = broker.store.outline().into_iter().map(|it| Segment {
        position: it.positions.start.0,
        end_position: it.positions.end.0,
        is_open: it.is_open,
        is_clustered: it.is_clustered,
        is_damaged: it.finding.is_damaged,
        bytes: it.bytes,
        dead_bytes: it.finding.dead_bytes,
        scattered_bytes: it.finding.scattered_bytes,
        batches: it.batches,
        oldest_ms: it.oldest_ms,
        newest_ms: it.newest_ms,
    });
    Json(Segments { segments: segments.collect() })
}

pub(super) async fn contents(
    State(Surveys { broker, turn }): State<Surveys>,
    Extension(asker): Extension<Asker>,
    Parameters(At { position }): Parameters<At>,
) -> Result<Json<Contents>, Refusal> {
    asker.require(Operation::Describe, Resource::Cluster)?;
    let turn = turn.acquire_owned().await;
    Broker::off_runtime(move || {
        let _turn = turn;
        let surveyed = broker.store.bytes_by_topic(Position(position));
        let surveyed =
            surveyed.map_err(|error| Refusal(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))?;
        let gone =
            || Refusal(StatusCode::NOT_FOUND, "No segment begins there. It may have been merged.".into());
        let (mut sizes, mut contents) = (Vec::from_iter(surveyed.ok_or_else(gone)?), Contents::default());
        sizes.sort_unstable_by_key(|&(queue, bytes)| (Reverse(bytes), queue));
        for (queue, bytes) in sizes {
            let name = || broker.read_catalog(|it| Some(it.topic_of(queue)?.name.to_string())).value;
            let name = (contents.topics.len() < NAMED_TOPICS).then(name).flatten();
            match name.filter(|name| asker.may(Operation::Describe, Resource::Topic(name))) {
                _ if queue.is_internal() => contents.internal_bytes += bytes,
                Some(name) => contents.topics.push(Share { name, bytes }),
                None => {
                    (contents.other_topics, contents.other_bytes) =
                        (contents.other_topics + 1, contents.other_bytes + bytes)
                }
            }
        }
        Ok(Json(contents))
    })
    .await
}

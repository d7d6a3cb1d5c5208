//! The route that finds records. Its reply is one JSON object a line, sent as they are found.

use std::io;
use std::sync::Arc;

use axum::Extension;
use axum::body::Body;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use http_body_util::channel::{Channel, Sender};
use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::guard::TopicCheck;
use super::reply::{Parameters, Refusal, in_time};
use super::{Failure, FoundRecord, PATIENCE};
use crate::batch::{Offset, Record};
use crate::broker::find::{FindError, MessageId, Query, Search};
use crate::broker::{Broker, Pending};

pub const FIND_PATH: &str = "/v1/records";
/// More are refused.
const MAX_SEARCHES: usize = 32;
/// Searches share the pool for cold reads with consumers, and take this many of its threads.
const MAX_STEPS: usize = 4;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FindParameters {
    pub topic: Option<String>,
    pub id: Option<String>,
    pub key: Option<String>,
    pub key_base64: Option<String>,
    /// Milliseconds since 1970. Both are included.
    pub since: Option<i64>,
    pub until: Option<i64>,
    pub partition: Option<i32>,
    /// The first, in that partition.
    pub offset: Option<i64>,
    pub limit: Option<u64>,
}

pub(super) struct Finder {
    broker: Arc<Broker>,
    searches: Arc<Semaphore>,
    steps: Semaphore,
}

pub(super) async fn handle(
    State(finder): State<Arc<Finder>>,
    Extension(check): Extension<TopicCheck>,
    Parameters(parameters): Parameters<FindParameters>,
) -> Result<Response, Refusal> {
    let place = finder.searches.clone().try_acquire_owned().map_err(|_| {
        Refusal(
            StatusCode::SERVICE_UNAVAILABLE,
            format!("{MAX_SEARCHES} searches are running. Try again later."),
        )
    })?;
    let (limit, is_by_name) = (parameters.limit.unwrap_or(u64::MAX), parameters.topic.is_some());
    parameters.topic.iter().try_for_each(|topic| check.require(topic))?;
    let search = finder.begin(parameters).map_err(|why| Refusal(StatusCode::BAD_REQUEST, why.into()))?;
    let search = match in_time(finder.broker.settle(search)).await? {
        Ok(search) => search,
        Err(_) if !is_by_name && let Err(refusal) = check.require_all() => return Err(refusal),
        Err(error @ FindError::NoTopic) => return Err(Refusal(StatusCode::NOT_FOUND, error.to_string())),
        Err(error) => return Err(Refusal(StatusCode::CONFLICT, error.to_string())),
    };
    check.require(&search.topic().name)?;
    let (mut sender, body) = Channel::new(1);
    tokio::spawn(async move {
        if finder.run(search, &check, limit, &mut sender).await.is_none() {
            // The client must not take what it has for the whole.
            sender.abort(io::ErrorKind::TimedOut.into());
        }
        drop(place);
    });
    let headers =
        [(header::CONTENT_TYPE, "application/x-ndjson"), (header::X_CONTENT_TYPE_OPTIONS, "nosniff")];
    Ok((headers, Body::new(body)).into_response())
}

fn put_line(lines: &mut Vec<u8>, value: &impl Serialize) {
    serde_json::to_writer(&mut *lines, value).expect("plain values encode into memory");
    lines.push(b'\n');
}

/// What one step has found, and how many more records are wanted.
struct Lines {
    topic: Arc<str>,
    bytes: Vec<u8>,
    left: u64,
}

impl Lines {
    fn put(&mut self, id: MessageId, record: &Record<'_>) {
        if self.left > 0 {
            put_line(&mut self.bytes, &FoundRecord::new(&self.topic, id, record));
            self.left -= 1;
        }
    }
}

impl Finder {
    pub fn new(broker: Arc<Broker>) -> Self {
        Self { broker, searches: Arc::new(Semaphore::new(MAX_SEARCHES)), steps: Semaphore::new(MAX_STEPS) }
    }

    fn begin(&self, parameters: FindParameters) -> Result<Pending<Result<Search, FindError>>, &'static str> {
        let FindParameters { topic, id, key, key_base64, since, until, partition, offset, .. } = parameters;
        let key = match (key, key_base64) {
            (key, None) => key.map(String::into_bytes),
            (None, Some(encoded)) => {
                Some(STANDARD.decode(encoded).map_err(|_| "The key is not valid base64.")?)
            }
            (Some(_), Some(_)) => return Err("Give key or key_base64, not both."),
        };
        let timestamps_ms = since.unwrap_or(i64::MIN)..=until.unwrap_or(i64::MAX);
        let from = partition.map(|partition| (partition, Offset(offset.unwrap_or(0).max(0))));
        match (topic, id) {
            _ if timestamps_ms.is_empty() => Err("The time range ends before it begins."),
            _ if offset.is_some() && partition.is_none() => Err("An offset needs a partition."),
            (Some(topic), None) => Ok(self.broker.find(&topic, Query { key, timestamps_ms, from })),
            (None, Some(id)) if key.is_none() && since.or(until).is_none() && from.is_none() => {
                Ok(self.broker.find_by_id(id.parse()?))
            }
            _ => Err("Give a topic, with a key or times if you like, or else an id alone."),
        }
    }

    /// In this set's partitions, or else in those of the others.
    async fn step(
        &self,
        mut search: Search,
        is_here: bool,
        left: u64,
    ) -> (Search, Lines, Result<bool, FindError>) {
        let mut lines = Lines { topic: search.topic().name.clone(), bytes: Vec::new(), left };
        if !is_here {
            let outcome = search.step_elsewhere(&self.broker, |id, record| lines.put(id, record)).await;
            return (search, lines, outcome);
        }
        let (broker, turn) = (self.broker.clone(), self.steps.acquire().await);
        let (search, lines, outcome) = Broker::off_runtime(move || {
            let outcome = search.step(&broker, |id, record| lines.put(id, record));
            (search, lines, outcome)
        })
        .await;
        drop(turn);
        (search, lines, self.broker.settle(outcome).await)
    }

    /// `None` if the client has gone or stalled.
    async fn run(
        &self,
        mut search: Search,
        check: &TopicCheck,
        mut left: u64,
        sender: &mut Sender<Bytes, io::Error>,
    ) -> Option<()> {
        let mut is_here = true;
        while left > 0 {
            let (mut lines, outcome);
            (search, Lines { bytes: lines, left, .. }, outcome) = self.step(search, is_here, left).await;
            let mut outcome = match outcome {
                Ok(false) if std::mem::take(&mut is_here) => Ok(true),
                outcome => outcome.map_err(|error| error.to_string()),
            };
            // A search lasts as long as its client likes, and comes to records that were written after it began.
            if let Err(Refusal(_, why)) = check.require(&search.topic().name) {
                (lines, left, outcome) = (Vec::new(), 1, Err(why));
            }
            match outcome {
                Ok(true) => {}
                Err(error) if left > 0 => {
                    put_line(&mut lines, &Failure { error });
                    left = 0;
                }
                _ => left = 0,
            }
            // Also when there is nothing to send, since that is how a client's going shows.
            timeout(PATIENCE, sender.send_data(lines.into())).await.ok()?.ok()?;
        }
        Some(())
    }
}

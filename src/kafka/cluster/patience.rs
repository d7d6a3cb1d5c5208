//! Giving up on a commit that cannot come.
//!
//! A request that is given up on is answered by serving it again as one that is *refused*: whatever right its handler
//! asks for, it gets a retriable error. Every handler asks before it acts, and has a place in its reply for the
//! answer, so none needs a second path.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use kafka_protocol::ResponseError;
use tokio::time::{sleep, timeout};

use super::Venue;
use crate::broker::{Broker, queues_changed_at};
use crate::kafka::apis::{Api, Effect, Terms};
use crate::kafka::reply::{Awaiting, Work};
use crate::kafka::{Client, Frame, Reply, Violation};
use crate::store::Position;

/// The two together are Kafka's `offsets.commit.timeout.ms`.
const FIRST_LOOK: Duration = Duration::from_secs(1);
const COMMIT_PATIENCE: Duration = Duration::from_secs(4);
/// A larger request is not kept while it waits. If it is given up on, its connection is closed.
const MAX_KEPT_BYTES: usize = 64 << 10;

/// Answers a request with a retriable error, and with no effect.
pub fn refuse(api: &'static Api, client: &Arc<Client>, request: Bytes) -> Result<Reply, Violation> {
    let refusal = match api.venue {
        Venue::AnyNode => return Err(Violation::Uncommitted),
        Venue::GroupCoordinator | Venue::TransactionCoordinator => ResponseError::CoordinatorNotAvailable,
        Venue::Leader | Venue::FirstMaster | Venue::AskedNodeThenFirstMaster => {
            ResponseError::RequestTimedOut
        }
    };
    let terms = Terms { routing: client.service.broker.routing(), refusal: Some(refusal) };
    Ok(match api.run(client, request, terms)? {
        Reply::After(_, frame) => Reply::After(Position(0), frame),
        reply => reply,
    })
}

/// Lets a reply wait for as long as there is hope.
pub(super) fn with_patience(api: &'static Api, client: &Arc<Client>, request: &[u8], reply: Reply) -> Reply {
    let give_up = |awaited: Option<Position>| -> Work {
        // A read that waits, such as a fetch of a session, cannot be served twice.
        let is_kept = api.venue != Venue::AnyNode && (awaited.is_some() || api.effect != Effect::Reads);
        let kept = (is_kept && request.len() <= MAX_KEPT_BYTES).then(|| Bytes::copy_from_slice(request));
        let client = client.clone();
        Box::pin(async move {
            let broker = &client.service.broker;
            hopeless(broker, || awaited.unwrap_or_else(|| furthest_awaited(api, broker))).await;
            let refused = refuse(api, &client, kept.ok_or(Violation::Uncommitted)?)?;
            timeout(COMMIT_PATIENCE, refused.finish(&broker.store))
                .await
                .unwrap_or(Err(Violation::Uncommitted))
        })
    };
    let first = |work: Work| -> Work {
        let late = give_up(None);
        Box::pin(async {
            tokio::select! {
                biased;
                frame = work => frame,
                frame = late => frame,
            }
        })
    };
    match reply {
        Reply::After(position, frame) if !client.service.broker.store.is_committed(position) => {
            bounded_by(Position(0), position, frame, give_up(Some(position)))
        }
        Reply::Later(work) => Reply::Later(first(work)),
        Reply::Writing(work) => Reply::Writing(first(work)),
        reply => reply,
    }
}

/// A reply that waits for the log, unless `late` ends first with another.
pub fn bounded_by(flushed: Position, committed: Position, frame: Frame, late: Work) -> Reply {
    Reply::Awaiting(Awaiting { flushed, committed, frame, late })
}

fn furthest_awaited(api: &Api, broker: &Broker) -> Position {
    let log = broker.store.lock();
    if api.effect == Effect::Reads || api.venue == Venue::AnyNode {
        queues_changed_at(&log)
    } else {
        log.end()
    }
}

/// Waits until a position has gone uncommitted for long, on a node that is in no state to change that.
async fn hopeless(broker: &Broker, awaited: impl Fn() -> Position) {
    loop {
        sleep(FIRST_LOOK).await;
        if timeout(COMMIT_PATIENCE, broker.store.committed(awaited())).await.is_err()
            && !broker.routing().can_commit()
        {
            return;
        }
    }
}

//! What a replica set adds to Produce: only its master appends, and `acks` says how far a write must get.

use std::time::Duration;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::ProduceResponse;
use kafka_protocol::messages::produce_response::{LeaderIdAndEpoch, NodeEndpoint};
use tokio::time::{Instant, sleep_until};

use super::{ACKS_ALL, Production, bare, reject};
use crate::batch::{Batch, Rejection};
use crate::cluster::Routes;
use crate::kafka::cluster::{Address, bounded_by};
use crate::kafka::fields::text;
use crate::kafka::reply::encode;
use crate::kafka::{Frame, Reply};
use crate::store::Position;

const FIRST_WITH_LEADER: i16 = 10;

impl Production {
    /// Answers and drops the offers that this node must not append.
    pub(super) fn turn_away(&mut self) {
        let Self { call, acks, topics, offers, response, .. } = self;
        let (routing, store) = (&call.routing, &call.broker().store);
        // A full log would keep the request waiting for a commit.
        let is_stalled = !routing.can_commit() && (*acks == ACKS_ALL || !store.has_room());
        let has_too_few = |wanted: i32| {
            let in_sync = routing.in_sync_count();
            *acks == ACKS_ALL && in_sync < wanted as usize && in_sync < routing.replicas(routing.set()).len()
        };
        let (mut refusals, log) = (call.client.refusals.lock(), store.lock());
        let catalog = &log.machine().catalog;
        offers.retain(|offer| {
            let rejection = match call.require_leader(catalog, offer.queue) {
                Err(error) => bare(error),
                Ok(())
                    if is_stalled
                        || has_too_few(offer.destination(&topics.value).topic.config.min_insync_replicas) =>
                {
                    let message = format!("Only {} of the replicas keep up.", routing.in_sync_count());
                    Rejection { message, ..bare(ResponseError::NotEnoughReplicas) }
                }
                Ok(()) => return true,
            };
            let is_misled =
                rejection.code == ResponseError::NotLeaderOrFollower && call.version >= FIRST_WITH_LEADER;
            reject(offer.answer(response), rejection, call.version);
            if is_misled
                && let Some((Address { id, host, port, rack }, epoch)) = call.leader_of(catalog, offer.queue)
            {
                offer.answer(response).current_leader =
                    LeaderIdAndEpoch::default().with_leader_id(id).with_leader_epoch(epoch.0);
                if response.node_endpoints.iter().all(|it| it.node_id != id) {
                    let node = NodeEndpoint::default().with_node_id(id).with_host(host).with_port(port);
                    response.node_endpoints.push(node.with_rack(rack));
                }
            }
            // The reason may be gone by the time that the next batch in flight arrives.
            if let Ok(batch) = Batch::parse(&offer.bytes) {
                refusals.note(offer.queue, batch);
            }
            false
        });
    }

    /// Holds `frame` until the log has got as far as `acks` asks, or until it is clear that it will not.
    pub(super) fn await_replicas(self, end: Position, frame: Frame) -> Reply {
        let Self { call, acks, timeout_ms, offers, mut response, .. } = self;
        if offers.is_empty() && !call.routing.can_commit() {
            return Reply::After(Position(0), frame);
        }
        if acks == 0 {
            return bounded_by(end, Position(0), frame, Box::pin(std::future::pending()));
        }
        // The names share the request's frame, which must not stay in memory for as long as a commit takes.
        response.responses.iter_mut().for_each(|topic| topic.name = text(&topic.name).into());
        let deadline = Instant::now() + Duration::from_millis(timeout_ms.max(0) as u64);
        let (broker, version, correlation_id) =
            (call.client.service.broker.clone(), call.version, call.correlation_id);
        let late = Box::pin(async move {
            let is_stalled = |routes: &Routes| routes.mastery.as_ref().is_some_and(|it| !it.can_commit);
            let error = tokio::select! {
                biased;
                () = broker.routes_are(is_stalled), if acks == ACKS_ALL => ResponseError::NotEnoughReplicasAfterAppend,
                () = sleep_until(deadline) => ResponseError::RequestTimedOut,
            };
            encode(&given_up(response, error), version, correlation_id)
        });
        bounded_by(end, if acks == ACKS_ALL { end } else { Position(0) }, frame, late)
    }
}

/// An error that rests on earlier batches is no more committed than a success.
fn given_up(mut response: ProduceResponse, error: ResponseError) -> ProduceResponse {
    use ResponseError::{
        InvalidProducerEpoch, InvalidTxnState, OutOfOrderSequenceNumber, TransactionAbortable,
    };
    let unsettled = [InvalidProducerEpoch, InvalidTxnState, OutOfOrderSequenceNumber, TransactionAbortable];
    for answer in response.responses.iter_mut().flat_map(|topic| &mut topic.partition_responses) {
        if ResponseError::try_from_code(answer.error_code).is_none_or(|it| unsettled.contains(&it)) {
            (answer.error_code, answer.error_message) = (error.code(), None);
            (answer.base_offset, answer.log_append_time_ms) = (-1, -1);
        }
    }
    response
}

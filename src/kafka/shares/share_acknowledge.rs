//! ShareAcknowledge: says how records went, without fetching more. It may also close the share session.

use bytes::BufMut;
use kafka_protocol::protocol::VersionRange;

use super::acknowledgements::{Outcomes, acknowledge, turn_away};
use super::decoding::{FIRST_WITH_RENEWAL, ShareAcknowledgeRequest};
use super::encoder::Encoder;
use crate::acl::Kind;
use crate::acl::Operation::Read;
use crate::broker::Pending;
use crate::broker::shares::CLOSING_EPOCH;
use crate::kafka::{Call, Check, Reply, Violation};
use crate::shares::Refusal;

pub const VERSIONS: VersionRange = VersionRange { min: 1, max: 2 };
pub const CHECK: Check = Check(&[(Read, Kind::Group), (Read, Kind::Topic)]);

pub fn handle(call: Call, request: ShareAcknowledgeRequest) -> Result<Reply, Violation> {
    let served = serve(&call, &request);
    let mut out = Encoder::new(call.correlation_id);
    out.error(served.as_ref().err().copied());
    let (lock_duration_ms, outcomes) = served.unwrap_or_else(|_| (0, Pending::now(Vec::new())));
    if call.version >= FIRST_WITH_RENEWAL {
        out.fields.put_i32(lock_duration_ms);
    }
    out.partitions(outcomes.value, |out, outcome| {
        out.error(outcome.err());
        out.no_new_leader(outcome.err());
    });
    Ok(Reply::After(outcomes.after, out.finish()?))
}

/// Also returns how long the group's locks last.
fn serve(call: &Call, request: &ShareAcknowledgeRequest) -> Result<(i32, Pending<Outcomes>), Refusal> {
    let (broker, holder, epoch) = (call.broker(), request.sender.holder(call)?, request.sender.session_epoch);
    if !call.routing.is_master() {
        let topics = request.topics.iter();
        let named =
            topics.flat_map(|topic| topic.partitions.iter().map(|it| (topic.topic_id, it.partition_index)));
        return turn_away(named).map(|outcomes| (0, Pending::now(outcomes)));
    }
    let turn = broker.continue_share_session(&holder, epoch)?;
    let partitions = request.topics.iter().flat_map(|topic| {
        topic.partitions.iter().map(|partition| {
            let batches = partition.acknowledgement_batches.iter();
            let batches = batches.map(|it| (it.first_offset, it.last_offset, &it.acknowledge_types[..]));
            ((topic.topic_id, partition.partition_index), batches)
        })
    });
    let mut outcomes = acknowledge(call, &holder, request.is_renewal, false, partitions);
    if epoch == CLOSING_EPOCH {
        outcomes.after = outcomes.after.max(broker.close_share_session(&turn.session).after);
    }
    Ok((broker.share_rules(&holder.group).lock_duration_ms, outcomes))
}

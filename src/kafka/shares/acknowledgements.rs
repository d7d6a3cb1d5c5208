//! What ShareFetch and ShareAcknowledge share: who sends them, and the acknowledgements that they carry.

use foldhash::fast::RandomState;
use indexmap::IndexMap;
use kafka_protocol::ResponseError::{InvalidRequest, NotLeaderOrFollower, ShareSessionNotFound};
use uuid::Uuid;

use super::decoding::Sender;
use super::rights::require;
use crate::acl::{Operation, Resource};
use crate::batch::Offset;
use crate::broker::Pending;
use crate::broker::shares::PartitionKey;
use crate::kafka::Call;
use crate::shares::{Acknowledgement, Holder, MAX_GROUP_ID_BYTES, Refusal, Verdict, check_member_id};

/// As on the wire: the first offset, the last, and the types.
pub type Batch<'a> = (i64, i64, &'a [i8]);
pub type Outcomes = Vec<(PartitionKey, Result<(), Refusal>)>;

impl Sender {
    pub fn holder(&self, call: &Call) -> Result<Holder, Refusal> {
        let group = self.group_id.as_deref().filter(|id| id.len() <= MAX_GROUP_ID_BYTES);
        let group =
            group.ok_or(Refusal(InvalidRequest, "The group id is null, or over 1,024 bytes long."))?;
        require(call, Operation::Read, Resource::Group(group))?;
        let member = self.member_id.as_deref().unwrap_or_default();
        check_member_id(member)?;
        Ok(Holder { group: group.into(), member: member.into() })
    }
}

/// What a node that is no master says, which leads nothing and has no sessions.
pub fn turn_away(partitions: impl Iterator<Item = PartitionKey>) -> Result<Outcomes, Refusal> {
    let refusal = Refusal(NotLeaderOrFollower, "This broker does not lead the partition.");
    let outcomes: Outcomes = partitions.map(|key| (key, Err(refusal))).collect();
    if outcomes.is_empty() {
        Err(Refusal(ShareSessionNotFound, "This broker leads no partition."))
    } else {
        Ok(outcomes)
    }
}

/// Of a partition that is named twice, the last counts, as in Kafka. One that exists and has nothing to
/// acknowledge is answered only with `answers_all`.
pub fn acknowledge<'a>(
    call: &Call,
    holder: &Holder,
    is_renewal: bool,
    answers_all: bool,
    partitions: impl Iterator<Item = (PartitionKey, impl Iterator<Item = Batch<'a>>)>,
) -> Pending<Outcomes> {
    let mut last_verdict = None;
    let checked = partitions.map(|(key, batches)| {
        last_verdict.take_if(|(topic, _)| *topic != key.0);
        let (_, verdict) = *last_verdict.get_or_insert_with(|| (key.0, authorize(call, key.0)));
        (key, check(batches, is_renewal).and_then(|given| verdict.map(|()| given)))
    });
    let checked: IndexMap<_, _, RandomState> = checked.collect();
    let checked: Vec<_> = checked.into_iter().collect();
    let done = call.broker().acknowledge_shares(holder, &checked);
    done.map(|outcomes| {
        let told = checked.into_iter().zip(outcomes).filter(|((_, given), outcome)| {
            answers_all || outcome.is_err() || given.as_ref().is_ok_and(|given| !given.is_empty())
        });
        told.map(|((key, _), outcome)| (key, outcome)).collect()
    })
}

/// A topic that does not exist is refused later. No other can come to have its id.
pub fn authorize(call: &Call, topic_id: Uuid) -> Result<(), Refusal> {
    if call.client.rights().is_unlimited() {
        return Ok(());
    }
    let topic = call.broker().read_catalog(|catalog| catalog.topic_by_id(topic_id).cloned()).value;
    topic.map_or(Ok(()), |topic| require(call, Operation::Read, Resource::Topic(&topic.name)))
}

fn check<'a>(
    batches: impl Iterator<Item = Batch<'a>>,
    is_renewal: bool,
) -> Result<Vec<Acknowledgement>, Refusal> {
    let mut previous_last = -1;
    let check_one = |(first, last, types): Batch<'_>| {
        if first > last || first < std::mem::replace(&mut previous_last, last) {
            return Err(Refusal(InvalidRequest, "The acknowledged offsets do not ascend."));
        }
        if types.is_empty() || types.len() > 1 && last.abs_diff(first) != types.len() as u64 - 1 {
            return Err(Refusal(
                InvalidRequest,
                "A batch takes one type of acknowledgement, or one an offset.",
            ));
        }
        let verdicts = types.iter().map(|&code| verdict(code, is_renewal)).collect::<Result<_, _>>()?;
        Ok(Acknowledgement { offsets: Offset(first)..=Offset(last), verdicts })
    };
    batches.map(check_one).collect()
}

fn verdict(code: i8, is_renewal: bool) -> Result<Verdict, Refusal> {
    match code {
        0 => Ok(Verdict::Gap),
        1 => Ok(Verdict::Accept),
        2 => Ok(Verdict::Release),
        3 => Ok(Verdict::Reject),
        4 if is_renewal => Ok(Verdict::Renew),
        4 => Err(Refusal(InvalidRequest, "A request that renews a lock must set IsRenewAck.")),
        _ => Err(Refusal(InvalidRequest, "There is no such type of acknowledgement.")),
    }
}

//! TxnOffsetCommit: offsets that count once their producer's transaction commits.

use std::sync::Arc;

use kafka_protocol::ResponseError::{self, InvalidTxnState, TransactionAbortable};
use kafka_protocol::messages::txn_offset_commit_response::{
    TxnOffsetCommitResponsePartition, TxnOffsetCommitResponseTopic,
};
use kafka_protocol::messages::{TxnOffsetCommitRequest, TxnOffsetCommitResponse};
use kafka_protocol::protocol::VersionRange;

pub(super) use super::committing::handle;
use super::committing::{Commit, Entry, Outcomes};
use super::fields::{clip, error_code, identity};
use crate::acl::Operation::{Read, Write};
use crate::acl::{Kind, Resource};
use crate::broker::transactions::{Clearance, Inquiry, Transactor};
use crate::broker::{OffsetCommit, Pending};
use crate::groups::{Caller, Committed};
use crate::kafka::reply::encode;
use crate::kafka::{Call, Check, Frame, Violation};

pub const VERSIONS: VersionRange = VersionRange { min: 0, max: 5 };
pub const CHECK: Check = Check(&[(Write, Kind::TransactionalId), (Read, Kind::Group), (Read, Kind::Topic)]);

const FIRST_WITH_ABORTABLE: i16 = 4;
/// From here on the producer does not add the group to its transaction beforehand.
const FIRST_ENROLLING_VERSION: i16 = 5;

fn transactor(request: &TxnOffsetCommitRequest) -> Transactor<'_> {
    let (producer_id, epoch) = (request.producer_id.0, request.producer_epoch);
    Transactor { transactional_id: clip(&request.transactional_id), producer_id, epoch }
}

impl Commit for TxnOffsetCommitRequest {
    fn group(&self) -> &str {
        clip(&self.group_id)
    }

    fn authorize(&self, call: &Call) -> Result<(), ResponseError> {
        call.require(Write, Resource::TransactionalId(&self.transactional_id))?;
        call.require(Read, Resource::Group(self.group()))
    }

    fn entries(&self) -> Vec<Entry<'_>> {
        let entries = self.topics.iter().flat_map(|topic| {
            topic.partitions.iter().map(|sent| Entry {
                topic: clip(&topic.name),
                partition: sent.partition_index,
                offset: sent.committed_offset,
                leader_epoch: sent.committed_leader_epoch,
                metadata: sent.committed_metadata.as_deref().unwrap_or_default(),
            })
        });
        entries.collect()
    }

    fn inquiry(&self, call: &Call) -> Option<Inquiry> {
        let enrols = call.version >= FIRST_ENROLLING_VERSION;
        call.broker()
            .offsets_inquiry(transactor(self), self.group(), enrols)
            .filter(|_| self.authorize(call).is_ok())
    }

    fn commit(&self, call: &Call, entries: &[Entry<'_>], clearance: Option<&Clearance>) -> Pending<Outcomes> {
        let broker = call.broker();
        let group = Arc::from(self.group());
        let now_ms = broker.clock.wall_ms();
        let producer_id = self.producer_id.0;
        let commits = entries.iter().map(|&Entry { topic, partition, offset, leader_epoch, metadata }| {
            let committed = Committed::new(offset, leader_epoch, metadata, now_ms, None);
            let record =
                committed.pending_record(&group, producer_id, topic, partition, &broker.settings.groups);
            OffsetCommit { topic, partition, record }
        });
        let caller = Caller {
            group: &group,
            generation: self.generation_id,
            identity: identity(&self.member_id, &self.group_instance_id),
        };
        let enrols = call.version >= FIRST_ENROLLING_VERSION;
        broker.commit_transactional_offsets(transactor(self), (enrols, clearance), caller, commits.collect())
    }

    fn respond(&self, call: &Call, outcomes: Outcomes) -> Result<Frame, Violation> {
        let mut codes = outcomes.into_iter().map(|outcome| match outcome {
            Err(TransactionAbortable) if call.version < FIRST_WITH_ABORTABLE => InvalidTxnState.code(),
            outcome => error_code(outcome),
        });
        let topics = self.topics.iter().map(|topic| {
            let partitions = topic.partitions.iter().zip(&mut codes).map(|(partition, code)| {
                TxnOffsetCommitResponsePartition::default()
                    .with_partition_index(partition.partition_index)
                    .with_error_code(code)
            });
            TxnOffsetCommitResponseTopic::default()
                .with_name(topic.name.clone())
                .with_partitions(partitions.collect())
        });
        encode(
            &TxnOffsetCommitResponse::default().with_topics(topics.collect()),
            call.version,
            call.correlation_id,
        )
    }
}

//! The model: what a broker should hold, in plain lists and maps, and the changes that lead there.
//!
//! It knows nothing of segments, indexes or checkpoints, and takes its rules from Kafka.

use std::collections::BTreeMap;
use std::rc::Rc;

use trunkline::unstable::batch::{Epoch, Offset, Outcome, Stamp};
use trunkline::unstable::broker::{AppendError, Appended};
use trunkline::unstable::store::QueueId;
use trunkline::unstable::transactions::Producer;
use uuid::Uuid;

use super::config::Config;
use super::sharing::ShareGroup;
use super::transacting::{PendingOffsets, Transactor};

/// A group, a topic and a partition.
pub type OffsetKey = (&'static str, &'static str, i32);

#[derive(Clone, Default)]
pub struct Model {
    pub topics: BTreeMap<&'static str, Topic>,
    pub queues: BTreeMap<QueueId, Queue>,
    pub offsets: BTreeMap<OffsetKey, i64>,
    pub pending_offsets: PendingOffsets,
    pub transactors: BTreeMap<&'static str, Transactor>,
    pub share_groups: BTreeMap<&'static str, ShareGroup>,
    /// How many queues there have ever been.
    pub queues_made: u64,
    pub topics_deleted: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Topic {
    pub id: Uuid,
    pub queues: Vec<QueueId>,
    pub config: Rc<Config>,
}

#[derive(Clone, Default)]
pub struct Queue {
    /// All that were ever appended, whatever became of them.
    pub batches: Vec<Rc<Stored>>,
    pub start: i64,
    pub leaves: Vec<Leave>,
}

/// Leave to compact: the cleaner was at work while the queue's config asked for that.
#[derive(Clone, Copy, PartialEq)]
pub struct Leave {
    end: i64,
    pub now_ms: i64,
    min_lag_ms: i64,
    pub delete_retention_ms: i64,
}

impl Leave {
    pub fn covers(&self, offset: i64, record: &Record) -> bool {
        offset < self.end && (self.min_lag_ms == 0 || record.timestamp_ms + self.min_lag_ms <= self.now_ms)
    }
}

/// A batch as its producer made it.
pub struct Sent {
    pub bytes: Vec<u8>,
    pub records: Vec<Record>,
    /// Of an idempotent producer that has no transactions.
    pub sequence: Option<Sequence>,
    pub part: Option<Part>,
}

/// A batch's part in a transaction.
#[derive(Clone, Copy, PartialEq)]
pub struct Part {
    pub producer: Producer,
    pub marker: Option<Outcome>,
}

pub struct Record {
    pub timestamp_ms: i64,
    pub key: Vec<u8>,
    pub value: Option<Vec<u8>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sequence {
    pub producer: i64,
    pub epoch: i16,
    pub first: i32,
}

/// A batch in its queue.
pub struct Stored {
    pub sent: Rc<Sent>,
    pub base: i64,
    pub epoch: i32,
}

#[derive(Clone)]
pub enum Change {
    Create { name: &'static str, id: Uuid, partitions: usize, config: Rc<Config> },
    Grow { name: &'static str, partitions: usize },
    Configure { name: &'static str, config: Rc<Config> },
    Delete { name: &'static str },
    Append { queue: QueueId, batch: Rc<Stored> },
    Trim { queue: QueueId, start: i64 },
    Commit { offsets: Vec<(OffsetKey, i64)> },
    Transact { id: &'static str, transactor: Transactor },
    Hold { key: OffsetKey, offset: i64 },
    Release { group: &'static str, outcome: Outcome },
    Mark { markers: Vec<(QueueId, Rc<Stored>)> },
    Share { id: &'static str, group: Option<ShareGroup> },
    Cleaning { now_ms: i64 },
    // A catalog record that the model has no state for, such as a reservation of producer ids.
    Unseen,
    // Changes that a crash must keep or lose together.
    Unit(Vec<Change>),
}

impl Change {
    /// Whether it is on disk once acknowledged, whatever the flush mode.
    pub fn is_always_synced(&self) -> bool {
        matches!(self, Change::Trim { .. } | Change::Unseen | Change::Unit(_))
    }
}

impl Model {
    pub fn written_queues(&self) -> Vec<(QueueId, Rc<Config>)> {
        let all =
            self.topics.values().flat_map(|topic| topic.queues.iter().map(|id| (*id, topic.config.clone())));
        all.filter(|(id, _)| !self.queues[id].batches.is_empty()).collect()
    }

    pub fn apply(&mut self, change: &Change) {
        match *change {
            Change::Create { name, id, partitions, ref config } => {
                self.topics.insert(name, Topic { id, queues: Vec::new(), config: config.clone() });
                self.apply(&Change::Grow { name, partitions });
            }
            Change::Grow { name, partitions } => {
                let topic = self.topics.get_mut(name).unwrap();
                while topic.queues.len() < partitions {
                    let id = QueueId::FIRST_USER.plus(self.queues_made);
                    self.queues_made += 1;
                    self.queues.insert(id, Queue::default());
                    topic.queues.push(id);
                }
            }
            Change::Configure { name, ref config } => {
                self.topics.get_mut(name).unwrap().config = config.clone()
            }
            Change::Delete { name } => {
                self.topics_deleted += 1;
                self.share_groups.values_mut().for_each(|group| group.forget(&self.topics[name]));
                for id in self.topics.remove(name).unwrap().queues {
                    self.queues.remove(&id);
                }
                self.offsets.retain(|(_, topic, _), _| *topic != name);
                self.pending_offsets.retain(|(_, topic, _), _| *topic != name);
            }
            Change::Append { queue, ref batch } => {
                self.queues.get_mut(&queue).unwrap().batches.push(batch.clone())
            }
            Change::Commit { ref offsets } => self.offsets.extend(offsets.iter().copied()),
            Change::Transact { id, ref transactor } => _ = self.transactors.insert(id, transactor.clone()),
            Change::Hold { key, offset } => _ = self.pending_offsets.insert(key, offset),
            Change::Release { group, outcome } => {
                let released = self.pending_offsets.extract_if(.., |(holder, ..), _| *holder == group);
                self.offsets.extend(released.filter(|_| outcome == Outcome::Commit));
            }
            Change::Mark { ref markers } => markers
                .iter()
                .cloned()
                .for_each(|(queue, batch)| self.apply(&Change::Append { queue, batch })),
            Change::Share { id, group: Some(ref group) } => _ = self.share_groups.insert(id, group.clone()),
            Change::Share { id, group: None } => _ = self.share_groups.remove(id),
            Change::Trim { queue, start } => self.queues.get_mut(&queue).unwrap().start = start,
            Change::Cleaning { now_ms } => {
                for (id, config) in self.written_queues().into_iter().filter(|(_, it)| it.is_compacted()) {
                    let queue = self.queues.get_mut(&id).unwrap();
                    let leave = Leave {
                        end: queue.end(),
                        now_ms,
                        min_lag_ms: config.number("min.compaction.lag.ms"),
                        delete_retention_ms: config.number("delete.retention.ms"),
                    };
                    if queue.leaves.last() != Some(&leave) {
                        queue.leaves.push(leave);
                    }
                }
            }
            Change::Unseen => {}
            Change::Unit(ref changes) => changes.iter().for_each(|change| self.apply(change)),
        }
    }
}

impl Queue {
    pub fn end(&self) -> i64 {
        self.batches.last().map_or(0, |batch| batch.end())
    }

    /// From the start on.
    pub fn records(&self) -> impl Iterator<Item = (i64, &Record)> {
        self.batches.iter().flat_map(|batch| batch.records()).filter(|(offset, _)| *offset >= self.start)
    }

    /// The batches by which a producer is known, newest first: up to five that follow one another.
    pub fn remembered(&self, producer: i64) -> Vec<(Sequence, &Stored)> {
        let mut remembered: Vec<(Sequence, &Stored)> = Vec::new();
        for batch in self.batches.iter().rev() {
            let Some(sequence) = batch.sent.sequence.filter(|own| own.producer == producer) else { continue };
            let leads_on = remembered.last().is_none_or(|(later, _)| *later == sequence.after(&batch.sent));
            if !leads_on || remembered.len() == 5 {
                break;
            }
            remembered.push((sequence, batch));
        }
        remembered
    }

    /// The timestamp in the answer to a retry. Clients are told it only under LogAppendTime, where all of
    /// a batch's records share it, so it does not matter that compaction may lower it.
    pub fn comparable(&self, timestamp_ms: i64) -> i64 {
        if self.leaves.is_empty() { timestamp_ms } else { -1 }
    }

    /// The answers that a producer may get. There is just one, unless a rebuild from a cleaned log may have
    /// forgotten its batches below the start.
    pub fn answers(&self, sent: &Sent, may_forget: bool) -> Vec<Result<Appended, AppendError>> {
        let remembered = sent.sequence.map_or(Vec::new(), |sequence| self.remembered(sequence.producer));
        let certain = remembered.iter().filter(|(_, batch)| !may_forget || batch.end() > self.start).count();
        (certain..=remembered.len()).map(|count| self.judge(sent, &remembered[..count])).collect()
    }

    fn judge(&self, sent: &Sent, remembered: &[(Sequence, &Stored)]) -> Result<Appended, AppendError> {
        let appended = |base, sent: &Sent, is_duplicate| {
            Ok(Appended {
                base_offset: Offset(base),
                timestamp_ms: self.comparable(sent.max_timestamp_ms()),
                is_duplicate,
            })
        };
        let Some(sequence) = sent.sequence else { return appended(self.end(), sent, false) };
        let same = |(its, batch): &&(Sequence, &Stored)| {
            *its == sequence && batch.sent.records.len() == sent.records.len()
        };
        if let Some((_, first)) = remembered.iter().find(same) {
            return appended(first.base, &first.sent, true);
        }
        let expected = match remembered.first() {
            None => sequence.first,
            Some((last, _)) if sequence.epoch < last.epoch => {
                return Err(AppendError::Fenced { epoch: last.epoch });
            }
            Some((last, _)) if sequence.epoch > last.epoch => 0,
            Some((last, batch)) => last.after(&batch.sent).first,
        };
        if sequence.first == expected {
            appended(self.end(), sent, false)
        } else {
            Err(AppendError::OutOfOrder { expected })
        }
    }
}

impl Sequence {
    /// That of the batch which follows `sent`.
    pub fn after(self, sent: &Sent) -> Sequence {
        Sequence { first: self.first.wrapping_add(sent.records.len() as i32) & i32::MAX, ..self }
    }
}

impl Sent {
    pub fn max_timestamp_ms(&self) -> i64 {
        self.records.iter().map(|record| record.timestamp_ms).max().unwrap()
    }
}

impl Stored {
    pub fn end(&self) -> i64 {
        self.base + self.sent.records.len() as i64
    }

    pub fn records(&self) -> impl Iterator<Item = (i64, &Record)> {
        (self.base..).zip(&self.sent.records)
    }

    /// What a consumer should get.
    pub fn bytes(&self) -> Vec<u8> {
        let mut bytes = self.sent.bytes.clone();
        Stamp { base_offset: Offset(self.base), epoch: Epoch(self.epoch) }.apply(&mut bytes);
        bytes
    }
}

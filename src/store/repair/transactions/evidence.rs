//! What the rest of the log says of the suspects: notes of aborts, the coordinator's records, and the markers that
//! the same transactions have in other queues.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::{HashMap, HashSet};

use super::{Spot, Step, Story};
use crate::batch::{Marker, Offset, Outcome};
use crate::store::commit_log::data_file::DataFile;
use crate::store::commit_log::envelope::Entry;
use crate::store::{Aborted, Position, QueueId};

/// What a record of the coordinator says of a producer's latest transaction.
#[derive(Clone, Copy)]
pub struct TransactionStatus {
    pub producer_id: i64,
    pub started_ms: i64,
    pub stage: Stage,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    /// The producer has started afresh, and has none.
    Idle,
    Open,
    Decided(Outcome),
}

/// Of the transaction that wrote the last batch before a break.
#[derive(Clone, Copy, Default)]
pub(super) struct Testimony {
    /// Its outcome, and the first position that tells it.
    pub decision: Option<(Position, Outcome)>,
    /// The first position at which its producer has moved on.
    pub succeeded_at: Option<Position>,
    /// The coordinator has it open to this day, and will end it.
    pub is_open: bool,
}

impl Testimony {
    fn decide(&mut self, position: Position, outcome: Outcome) {
        if self.decision.is_none_or(|(earlier, _)| position < earlier) {
            self.decision = Some((position, outcome));
        }
    }
}

pub struct Evidence {
    pub(super) suspects: Vec<(QueueId, i64, Story)>,
    pub(super) listed_losses: BTreeSet<(QueueId, Offset)>,
    /// The intact notes of the suspects' queues, by marker.
    pub(super) notes: HashMap<QueueId, BTreeMap<Offset, (Aborted, Spot)>>,
    /// By producer, the last batch before each of its breaks.
    testimonies: HashMap<i64, Vec<(Step, Testimony)>>,
    /// The queues in which a producer's batches may be of two transactions, and so prove nothing.
    unreliable: HashSet<(QueueId, i64)>,
    /// In its other queues, the position and producer epoch of the first batch since its last marker.
    siblings: HashMap<(QueueId, i64), (Position, i16)>,
}

impl Evidence {
    pub(super) fn new(
        suspects: Vec<(QueueId, i64, Story)>,
        listed_losses: BTreeSet<(QueueId, Offset)>,
    ) -> Self {
        let notes = suspects.iter().map(|(queue, ..)| (*queue, BTreeMap::new())).collect();
        let (mut testimonies, mut unreliable) = (HashMap::<_, Vec<_>>::default(), HashSet::default());
        for (queue, producer_id, story) in &suspects {
            for it in &story.breaks {
                testimonies.entry(*producer_id).or_default().push((it.last, Testimony::default()));
                unreliable.insert((*queue, *producer_id));
            }
        }
        Self { suspects, listed_losses, notes, testimonies, unreliable, siblings: HashMap::default() }
    }

    /// Must meet every intact entry.
    pub fn meet(&mut self, data: &DataFile, entry: &Entry<'_>) {
        let (queue, position, batch) = (entry.envelope.queue, entry.envelope.position, entry.batch);
        if queue.is_aborts()
            && let Some(notes) = self.notes.get_mut(&queue.owner())
        {
            notes.extend(Aborted::decode(batch).map(|it| (it.marker, (it, Spot::after(data, entry)))));
        }
        let name = (queue, batch.producer_id());
        let Some(testimonies) = self.testimonies.get_mut(&name.1) else { return };
        if !batch.is_transactional() || self.unreliable.contains(&name) {
            return;
        }
        if !batch.is_control() {
            self.siblings.entry(name).or_insert((position, batch.producer_epoch()));
        } else if let Some(((began, epoch), marker)) = self.siblings.remove(&name).zip(Marker::of(batch)) {
            // A commit raises the epoch only in the protocol that has one transaction to an epoch.
            let has_own_epoch = marker.outcome == Outcome::Commit && marker.epoch > epoch;
            for (last, testimony) in testimonies {
                let is_same = began < last.spot.position || has_own_epoch && epoch == last.producer_epoch;
                if is_same && position > last.spot.position {
                    testimony.decide(position, marker.outcome);
                }
            }
        }
    }

    /// Takes in a status that held at a position. They may come in any order.
    pub fn hear(&mut self, position: Position, status: TransactionStatus) {
        let testimonies = self.testimonies.get_mut(&status.producer_id).into_iter().flatten();
        for (last, testimony) in testimonies.filter(|(last, _)| position > last.spot.position) {
            match status.stage {
                Stage::Open if status.started_ms <= last.spot.time_ms => {}
                Stage::Decided(outcome) if status.started_ms <= last.spot.time_ms => {
                    testimony.decide(position, outcome)
                }
                _ => {
                    testimony.succeeded_at =
                        Some(testimony.succeeded_at.map_or(position, |it| it.min(position)))
                }
            }
        }
    }

    /// Takes in a status that the next start will find.
    pub fn hear_final(&mut self, status: TransactionStatus) {
        for (last, testimony) in self.testimonies.get_mut(&status.producer_id).into_iter().flatten() {
            testimony.is_open |= status.stage == Stage::Open && status.started_ms <= last.spot.time_ms;
        }
    }

    pub(super) fn testimony(&self, producer_id: i64, last: &Step) -> Testimony {
        let mut all = self.testimonies.get(&producer_id).into_iter().flatten();
        all.find(|(it, _)| it.spot == last.spot).map_or(Testimony::default(), |(_, testimony)| *testimony)
    }
}

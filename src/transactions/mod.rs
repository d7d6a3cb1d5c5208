//! The transaction coordinator's state, as a state machine with no I/O and no clock.
//!
//! A request yields [`Change`]s. Before anything else touches the transactions, the caller appends them and
//! passes each to [`Transactions::apply`].
//!
//! A transaction ends in three steps, each after the last in the log: its decision, its markers, its completion.
//! Whatever a crash leaves of them, [`Transactions::advance`] goes on from there.

mod record;
mod status;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::HashMap;
use kafka_protocol::ResponseError;

pub use self::record::{Change, RecordError};
pub use self::status::{Phase, Producer, Protocol, Status, initialise};
use crate::batch::Outcome;
use crate::settings::TransactionSettings;
use crate::store::QueueId;

/// The most queues in one enrolment record, and so the most markers in one step.
pub const MAX_ENROLMENT_QUEUES: usize = 1024;

pub struct Transactions {
    id_expiration_ms: i64,
    ids: HashMap<Arc<str>, Transactor>,
    /// For each id that has a status, when it next needs [`Transactions::advance`], on the wall clock.
    deadlines: BTreeSet<(i64, Arc<str>)>,
    enrolled_count: usize,
}

/// All that is known of one transactional id. Replay may meet its enrolments before its status.
#[derive(Default)]
struct Transactor {
    status: Option<Status>,
    enrolments: BTreeMap<u32, Vec<QueueId>>,
    /// The queues of all its enrolments, each with the latest that names it: replay may meet that one before
    /// an older one is replaced. A group takes part through the queue that holds its offsets.
    queues: BTreeMap<QueueId, u32>,
}

/// The queues of a producer's open transaction, if it has one.
#[derive(Clone, Copy)]
pub struct Enrolled<'a>(Option<&'a BTreeMap<QueueId, u32>>);

impl Enrolled<'_> {
    pub fn contains(self, queue: QueueId) -> bool {
        self.0.is_some_and(|queues| queues.contains_key(&queue))
    }
}

/// What to append next for an id: the markers, and after them the changes.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Advance {
    pub markers: Option<(Producer, Outcome, Vec<QueueId>)>,
    pub changes: Vec<Change>,
}

impl Transactions {
    pub fn new(settings: &TransactionSettings) -> Transactions {
        Transactions {
            id_expiration_ms: settings.id_expiration_ms,
            ids: HashMap::default(),
            deadlines: BTreeSet::new(),
            enrolled_count: 0,
        }
    }

    /// Makes one record part of the state. A record that cannot be read changes nothing.
    pub fn apply(&mut self, key: &[u8], value: Option<&[u8]>) -> Result<(), RecordError> {
        let (id, change) = Change::decode(key, value)?;
        let (id, mut transactor) =
            self.ids.remove_entry(id).unwrap_or_else(|| (id.into(), Transactor::default()));
        self.enrolled_count -= transactor.queues.len();
        match change {
            Change::Status(status) => {
                if let Some(old) = std::mem::replace(&mut transactor.status, status) {
                    self.deadlines.remove(&(self.deadline_ms(&old), id.clone()));
                }
                if let Some(status) = status {
                    self.deadlines.insert((self.deadline_ms(&status), id.clone()));
                }
            }
            Change::Enrolment(number, queues) => {
                for queue in transactor.enrolments.remove(&number).unwrap_or_default() {
                    if transactor.queues.get(&queue) == Some(&number) {
                        transactor.queues.remove(&queue);
                    }
                }
                if let Some(queues) = queues {
                    transactor.queues.extend(queues.iter().map(|queue| (*queue, number)));
                    transactor.enrolments.insert(number, queues);
                } else if transactor.enrolments.is_empty() {
                    // An emptied tree keeps a node, and most ids are idle most of the time.
                    transactor = Transactor { status: transactor.status, ..Transactor::default() };
                }
            }
        }
        self.enrolled_count += transactor.queues.len();
        if transactor.status.is_some() || !transactor.enrolments.is_empty() {
            self.ids.insert(id, transactor);
        }
        Ok(())
    }

    fn deadline_ms(&self, status: &Status) -> i64 {
        match status.phase {
            Phase::Ongoing => status.started_ms.saturating_add(status.timeout_ms.into()),
            Phase::Ending(_) => i64::MIN,
            Phase::Empty | Phase::Ended(_) => status.changed_ms.saturating_add(self.id_expiration_ms),
        }
    }

    pub fn id_count(&self) -> usize {
        self.ids.len()
    }

    pub fn status(&self, id: &str) -> Option<Status> {
        self.ids.get(id)?.status
    }

    /// The queues that are in its transaction and have no marker yet, in order.
    pub fn queues(&self, id: &str) -> impl Iterator<Item = QueueId> {
        self.ids.get(id).into_iter().flat_map(|transactor| transactor.queues.keys().copied())
    }

    pub fn list(&self) -> impl Iterator<Item = (&Arc<str>, Status)> {
        self.ids.iter().filter_map(|(id, transactor)| Some((id, transactor.status?)))
    }

    fn find(&self, id: &str, producer: Producer) -> Result<(&Transactor, Status), ResponseError> {
        let found = self.ids.get(id).and_then(|transactor| Some((transactor, transactor.status?)));
        let (transactor, status) = found.ok_or(ResponseError::InvalidProducerIdMapping)?;
        status.check(producer).map(|()| (transactor, status))
    }

    /// The queues that this producer may write to.
    pub fn enrolled(&self, id: &str, producer: Producer) -> Result<Enrolled<'_>, ResponseError> {
        let (transactor, status) = self.find(id, producer)?;
        Ok(Enrolled((status.phase == Phase::Ongoing).then_some(&transactor.queues)))
    }

    /// How many markers are owed, by all transactions.
    pub fn enrolled_count(&self) -> usize {
        self.enrolled_count
    }

    /// Adds queues to the producer's transaction, which it opens if need be.
    pub fn enrol(
        &self,
        id: &str,
        producer: Producer,
        queues: impl IntoIterator<Item = QueueId>,
        now_ms: i64,
    ) -> Result<Vec<Change>, ResponseError> {
        let (transactor, status) = self.find(id, producer)?;
        let mut added: Vec<_> =
            queues.into_iter().filter(|queue| !transactor.queues.contains_key(queue)).collect();
        added.sort_unstable();
        added.dedup();
        let opening = (status.phase != Phase::Ongoing).then(|| Change::Status(Some(status.opened(now_ms))));
        let numbers = transactor.enrolments.last_key_value().map_or(0, |(last, _)| last + 1)..;
        let enrolments = numbers.zip(added.chunks(MAX_ENROLMENT_QUEUES));
        Ok(opening
            .into_iter()
            .chain(enrolments.map(|(number, it)| Change::Enrolment(number, Some(it.to_vec()))))
            .collect())
    }

    /// The id that next needs [`Transactions::advance`], and when.
    pub fn next_deadline(&self) -> Option<&(i64, Arc<str>)> {
        self.deadlines.first()
    }

    /// Leaves a decided transaction out of the deadlines until its status changes, or the broker is opened again.
    pub fn set_aside(&mut self, id: &str) {
        if let Some((id, Transactor { status: Some(status), .. })) = self.ids.get_key_value(id) {
            self.deadlines.remove(&(self.deadline_ms(status), id.clone()));
        }
    }

    /// Takes the next step that no request has to ask for: aborting a transaction whose time is up, writing
    /// markers, completing a transaction, or forgetting an idle id.
    pub fn advance(&self, id: &str, now_ms: i64) -> Advance {
        let Some(Transactor { status: Some(status), enrolments, .. }) = self.ids.get(id) else {
            return Advance::default();
        };
        let release = |number: &u32| Change::Enrolment(*number, None);
        let changes = match status.phase {
            _ if now_ms < self.deadline_ms(status) => Vec::new(),
            Phase::Ongoing => vec![Change::Status(Some(status.fenced(now_ms)))],
            Phase::Empty | Phase::Ended(_) => {
                enrolments.keys().map(release).chain([Change::Status(None)]).collect()
            }
            Phase::Ending(outcome) => {
                let (mut queues, mut changes) = (Vec::new(), Vec::new());
                for (number, enrolled) in enrolments {
                    if queues.len() >= MAX_ENROLMENT_QUEUES {
                        break;
                    }
                    queues.extend(enrolled);
                    changes.push(release(number));
                }
                if changes.len() == enrolments.len() {
                    changes.push(Change::Status(Some(status.ended(outcome, now_ms))));
                }
                return Advance { markers: Some((status.producer, outcome, queues)), changes };
            }
        };
        Advance { markers: None, changes }
    }
}

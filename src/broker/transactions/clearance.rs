//! Asking a transaction's coordinator whether queues take part in it.
//!
//! A write that nobody has checked could open a transaction that nobody ends. A coordinator on this set is asked under
//! the lock that appends. One on another set is asked beforehand, for a [`Clearance`], which is void if a marker of the
//! producer arrives before the append.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::Duration;

use foldhash::HashMap;
use kafka_protocol::ResponseError;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use super::{Transactor, transaction_queue, verifier};
use crate::batch::Epoch;
use crate::broker::sets::{Errand, Outbox, Question, Sender};
use crate::broker::{Broker, Sequencer};
use crate::store::QueueId;

/// Long enough for a failover. After it the producer is told to try again.
const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Clone, Serialize, Deserialize)]
pub struct Check {
    transactional_id: String,
    producer_id: i64,
    epoch: i16,
    /// Sorted, each once.
    queues: Vec<QueueId>,
    enrols: bool,
    /// When the asker's broker was started.
    started_ms: i64,
}

/// What a coordinator says of some queues.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Ruling {
    /// Each with an error code.
    refusals: Vec<(QueueId, i16)>,
    /// Those that were already in a transaction which began before the asker's broker was started.
    pub inherited: Vec<QueueId>,
}

impl Ruling {
    fn refusing(queues: &[QueueId], error: ResponseError) -> Self {
        Self { refusals: queues.iter().map(|queue| (*queue, error.code())).collect(), inherited: Vec::new() }
    }

    pub fn refusals(&self) -> impl Iterator<Item = (QueueId, ResponseError)> {
        let error = |code| ResponseError::try_from_code(code).unwrap_or(ResponseError::UnknownServerError);
        self.refusals.iter().map(move |&(queue, code)| (queue, error(code)))
    }
}

/// A question for a coordinator on another set.
pub struct Inquiry {
    set: u32,
    check: Check,
}

/// The answer to an [`Inquiry`].
pub struct Clearance {
    set: u32,
    epoch: Epoch,
    queues: Vec<QueueId>,
    ruling: Ruling,
    vigil: Arc<Vigil>,
}

type Vigils = Mutex<HashMap<i64, Weak<Vigil>>>;

/// Waits for one producer's next marker.
struct Vigil {
    all: Arc<Vigils>,
    producer_id: i64,
    /// It is set and read under the store's lock.
    has_seen_marker: AtomicBool,
}

impl Drop for Vigil {
    fn drop(&mut self) {
        let mut all = self.all.lock();
        if all.get(&self.producer_id).is_some_and(|listed| listed.strong_count() == 0) {
            all.remove(&self.producer_id);
        }
    }
}

#[derive(Default)]
pub(super) struct Clearances {
    outbox: Outbox<Check>,
    vigils: Arc<Vigils>,
}

impl Clearances {
    fn keep_vigil(&self, producer_id: i64) -> Arc<Vigil> {
        let mut all = self.vigils.lock();
        all.get(&producer_id).and_then(Weak::upgrade).unwrap_or_else(|| {
            let vigil =
                Arc::new(Vigil { all: self.vigils.clone(), producer_id, has_seen_marker: false.into() });
            all.insert(producer_id, Arc::downgrade(&vigil));
            vigil
        })
    }

    /// For whoever appends a marker, under the same hold of the store's lock.
    pub fn void(&self, producer_id: i64) {
        let listed = self.vigils.lock().remove(&producer_id);
        if let Some(vigil) = listed.as_ref().and_then(Weak::upgrade) {
            vigil.has_seen_marker.store(true, Relaxed);
        }
    }
}

impl Errand for Check {
    type Answer = Ruling;

    fn outbox(broker: &Broker) -> &Outbox<Self> {
        &broker.spread_transactions.clearances.outbox
    }

    fn size_bytes(&self) -> usize {
        size_of::<Self>() + self.transactional_id.len() + size_of_val(&self.queues[..])
    }

    fn question(checks: Vec<Self>) -> Question {
        Question::Checks(checks)
    }
}

impl Broker {
    fn other_coordinator(&self, log: &Sequencer<'_>, transactional_id: &str) -> Option<u32> {
        self.peers.as_ref()?;
        let catalog = &log.machine().catalog;
        self.other_set_of(catalog, transaction_queue(catalog, transactional_id))
    }

    /// What to ask before [`Broker::rule_on`], unless the coordinator is on this set or there are no queues.
    pub fn inquiry(
        &self,
        log: &Sequencer<'_>,
        transactor: Transactor<'_>,
        queues: impl Iterator<Item = QueueId>,
        enrols: bool,
    ) -> Option<Inquiry> {
        let Transactor { transactional_id, producer_id, epoch } = transactor;
        let set = self.other_coordinator(log, transactional_id).filter(|_| transactor.producer().is_ok())?;
        let mut queues: Vec<_> = queues.collect();
        queues.sort_unstable();
        queues.dedup();
        let (transactional_id, started_ms) = (transactional_id.to_owned(), self.started_ms);
        let check = Check { transactional_id, producer_id, epoch, queues, enrols, started_ms };
        (!check.queues.is_empty()).then_some(Inquiry { set, check })
    }

    /// `None` if the coordinator does not answer in time.
    pub async fn clear(self: &Arc<Self>, Inquiry { set, check }: Inquiry) -> Option<Clearance> {
        let vigil = self.spread_transactions.clearances.keep_vigil(check.producer_id);
        let queues = check.queues.clone();
        let (ruling, epoch) = timeout(PATIENCE, self.post(set, check)).await.ok()?;
        Some(Clearance { set, epoch, queues, ruling, vigil })
    }

    /// Checks that queues are in the producer's open transaction. With `enrols`, as in the second protocol, it opens
    /// one and adds them. The ruling holds for as long as the lock is held.
    pub fn rule_on(
        &self,
        log: &mut Sequencer<'_>,
        transactor: Transactor<'_>,
        (queues, enrols): (&[QueueId], bool),
        clearance: Option<&Clearance>,
    ) -> Ruling {
        if self.other_coordinator(log, transactor.transactional_id).is_none()
            || transactor.producer().is_err()
        {
            return self.rule_as_coordinator(log, transactor, (queues, enrols), self.started_ms);
        }
        let is_valid = |it: &&Clearance| {
            !it.vigil.has_seen_marker.load(Relaxed)
                && !log.machine().fences.is_superseded(it.set, it.epoch)
                && queues.iter().all(|queue| it.queues.binary_search(queue).is_ok())
        };
        match clearance.filter(is_valid) {
            Some(clearance) => clearance.ruling.clone(),
            None => Ruling::refusing(queues, ResponseError::CoordinatorNotAvailable),
        }
    }

    fn rule_as_coordinator(
        &self,
        log: &mut Sequencer<'_>,
        transactor: Transactor<'_>,
        (queues, enrols): (&[QueueId], bool),
        started_ms: i64,
    ) -> Ruling {
        if !enrols {
            let verify = verifier(log, transactor);
            let refusals = queues.iter().filter_map(|&queue| Some((queue, verify(queue).err()?.code())));
            return Ruling { refusals: refusals.collect(), inherited: Vec::new() };
        }
        let mut inherited = Vec::new();
        let status = log.machine().transactions.status(transactor.transactional_id);
        if status.is_some_and(|status| status.started_ms <= started_ms) {
            let verify = verifier(log, transactor);
            inherited.extend(queues.iter().copied().filter(|&queue| verify(queue).is_ok()));
        }
        match self.enrol(log, transactor, queues.iter().copied()) {
            Ok(()) => Ruling { refusals: Vec::new(), inherited },
            Err(error) => Ruling::refusing(queues, error),
        }
    }

    pub(in crate::broker) async fn answer_checks(&self, from: Sender, checks: Vec<Check>) -> Vec<Ruling> {
        // Only the catalog can say where a queue's marker must go.
        let is_known = |log: &Sequencer<'_>, check: &Check| {
            !check.enrols || check.queues.iter().all(|queue| log.machine().catalog.topic_of(*queue).is_some())
        };
        if !self.store.lock_then(|log| checks.iter().all(|check| is_known(log, check))) {
            self.catches_up_with(from).await;
        }
        self.store.room().await;
        let rulings = self.transact(|log, _| {
            let rule = |check: &Check| {
                let Check { ref transactional_id, producer_id, epoch, ref queues, enrols, started_ms } =
                    *check;
                if !is_known(log, check) || self.other_coordinator(log, transactional_id).is_some() {
                    return Ruling::refusing(queues, ResponseError::CoordinatorNotAvailable);
                }
                let transactor = Transactor { transactional_id, producer_id, epoch };
                self.rule_as_coordinator(log, transactor, (queues, enrols), started_ms)
            };
            let rulings: Vec<_> = checks.iter().map(rule).collect();
            // A refusal can end a producer, so it must not come from a master that has been replaced.
            if rulings.iter().any(|ruling| !ruling.refusals.is_empty()) {
                self.prove_mastery(log);
            }
            rulings
        });
        self.settle(rulings).await
    }
}

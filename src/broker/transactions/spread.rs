//! Ending a transaction that has queues on other sets: its decision is committed, then its markers, and only then is
//! its completion written. A new master finds the transaction still ending, and sends all the markers again.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::{Notify, watch};
use tokio::task::{JoinSet, yield_now};
use tokio::time::timeout;

use super::clearance::Clearances;
use super::{markers, needs_no_memory};
use crate::batch::{Marker, Outcome};
use crate::broker::sets::{Errand, Outbox, Question, Sender};
use crate::broker::{Broker, Sequencer};
use crate::store::{Position, QueueId};
use crate::transactions::{MAX_ENROLMENT_QUEUES, Phase};

/// How long the answer to EndTxn is held back for the markers. Its decision stands without them.
const PATIENCE: Duration = Duration::from_secs(1);

/// For queues of one set. The coordinator's epoch is the letter's.
#[derive(Clone, Serialize, Deserialize)]
pub struct Markers {
    producer_id: i64,
    epoch: i16,
    commits: bool,
    queues: Vec<QueueId>,
}

struct Ending {
    transactional_id: Arc<str>,
    marker: Marker,
    decided_at: Position,
    /// Those that lack the marker, by their set.
    queues: BTreeMap<u32, Vec<QueueId>>,
}

#[derive(Default)]
pub(in crate::broker) struct SpreadTransactions {
    pub(super) clearances: Clearances,
    outbox: Outbox<Markers>,
    decided: Mutex<Vec<Ending>>,
    has_decided: Notify,
    /// Each is dropped when its transaction is complete.
    underway: Mutex<HashMap<Arc<str>, watch::Sender<()>>>,
}

impl Errand for Markers {
    /// False if the transaction has more offsets than one step ends.
    type Answer = bool;

    fn outbox(broker: &Broker) -> &Outbox<Self> {
        &broker.spread_transactions.outbox
    }

    fn size_bytes(&self) -> usize {
        size_of::<Self>() + size_of_val(&self.queues[..])
    }

    fn question(markers: Vec<Self>) -> Question {
        Question::Markers(markers)
    }
}

impl Broker {
    /// Takes a decided transaction from the timer, if it has queues on other sets.
    pub(super) fn end_if_spread(&self, log: &mut Sequencer<'_>, id: &str, now_ms: i64) -> bool {
        let (catalog, transactions) = (&log.machine().catalog, &log.machine().transactions);
        let Some(status) = transactions.status(id).filter(|_| catalog.is_spread()) else { return false };
        let Phase::Ending(outcome) = status.phase else { return false };
        let mut queues = BTreeMap::<u32, Vec<QueueId>>::new();
        for queue in transactions.queues(id) {
            queues
                .entry(self.other_set_of(catalog, queue).unwrap_or(self.own_set()))
                .or_default()
                .push(queue);
        }
        if queues.keys().all(|set| *set == self.own_set()) {
            return false;
        }
        let (producer_id, epoch) = (status.producer.id, status.producer.epoch);
        let marker = Marker { producer_id, epoch, outcome, coordinator_epoch: log.epoch().0 };
        // This log's own markers can share the decision's commit.
        let own = queues.get(&self.own_set()).filter(|own| own.len() <= MAX_ENROLMENT_QUEUES);
        if own.is_some_and(|own| markers::append(log, marker, own, now_ms)) {
            queues.remove(&self.own_set());
        }
        log.machine_mut().transactions.set_aside(id);
        let (spread, transactional_id) = (&self.spread_transactions, Arc::<str>::from(id));
        spread.underway.lock().insert(transactional_id.clone(), watch::Sender::new(()));
        spread.decided.lock().push(Ending { transactional_id, marker, decided_at: log.end(), queues });
        spread.has_decided.notify_one();
        true
    }

    /// If the id's transaction waits for other sets, a short wait for its completion. A producer that is answered
    /// after that can begin its next at once, and its consumers see the outcome.
    pub fn completion_of(&self, transactional_id: &str) -> Option<impl Future<Output = ()> + use<>> {
        self.peers.as_ref()?;
        let mut underway = self.spread_transactions.underway.lock().get(transactional_id)?.subscribe();
        Some(async move { drop(timeout(PATIENCE, underway.changed()).await) })
    }

    pub(in crate::broker) async fn end_spread_transactions(self: Arc<Self>) {
        loop {
            self.spread_transactions.has_decided.notified().await;
            for ending in std::mem::take(&mut *self.spread_transactions.decided.lock()) {
                self.spawn_as_master(|broker| broker.end_everywhere(ending));
            }
        }
    }

    async fn end_everywhere(self: Arc<Self>, ending: Ending) {
        let Ending { transactional_id: id, marker, decided_at, queues } = ending;
        self.store.committed(decided_at).await;
        let each_set = queues.into_iter().map(|(set, queues)| self.clone().mark_set(set, marker, queues));
        let mut marking: JoinSet<()> = each_set.collect();
        while let Some(marked) = marking.join_next().await {
            // The runtime is stopping.
            if marked.is_err() {
                return;
            }
        }
        while !self.complete(&id) {
            yield_now().await;
        }
    }

    async fn mark_set(self: Arc<Self>, set: u32, marker: Marker, queues: Vec<QueueId>) {
        let Marker { producer_id, epoch, outcome, .. } = marker;
        for queues in queues.chunks(MAX_ENROLMENT_QUEUES) {
            let mut is_done = false;
            while !is_done {
                is_done = if set == self.own_set() {
                    yield_now().await;
                    self.store.room().await;
                    markers::append(&mut self.store.lock(), marker, queues, self.clock.wall_ms())
                } else {
                    let commits = outcome == Outcome::Commit;
                    self.post(set, Markers { producer_id, epoch, commits, queues: queues.to_vec() }).await.0
                };
            }
        }
    }

    /// Takes a step for a transaction that has all its markers, and says whether that was the last.
    fn complete(&self, id: &str) -> bool {
        let (mut log, now_ms) = (self.store.lock(), self.clock.wall_ms());
        let changes = log.machine().transactions.advance(id, now_ms).changes;
        self.change_transactor(&mut log, id, &changes, now_ms);
        let status = log.machine().transactions.status(id);
        let is_complete = !status.is_some_and(|status| matches!(status.phase, Phase::Ending(_)));
        if is_complete {
            self.spread_transactions.underway.lock().remove(id);
            self.transaction_timer.look_at(&log);
        }
        is_complete
    }

    /// `None` if they come late.
    pub(in crate::broker) async fn take_markers(&self, from: Sender, all: Vec<Markers>) -> Option<Vec<bool>> {
        self.store.room().await;
        let take = |Markers { producer_id, epoch, commits, mut queues }| {
            let marker =
                Marker { producer_id, epoch, outcome: Outcome::of(commits), coordinator_epoch: from.epoch.0 };
            let mut log = self.store.lock();
            self.spread_transactions.clearances.void(producer_id);
            // A queue that does not know the producer has nothing to end, and would only remember it.
            if log.queue_state_bytes() >= self.settings.producer_state_max_bytes {
                queues.retain(|&queue| needs_no_memory(&log, queue, producer_id));
            }
            markers::append(&mut log, marker, &queues, self.clock.wall_ms())
        };
        self.settle(self.obey(from, || all.into_iter().map(take).collect())).await
    }
}

//! The transaction coordinator: runs the transactions under the store's lock and appends their records.
//!
//! Within one set, decision, markers and completion lie in one log, in that order, so none of them has to wait for
//! the one before it to be durable: a transaction ends with one sync. Answers wait for the end of the log.

mod clearance;
mod markers;
mod producer_ids;
mod spread;
mod timer;

use kafka_protocol::ResponseError;

use super::catalog::group_queue;
use super::{Broker, Pending, Sequencer};
use crate::batch::{Marker, Outcome};
use crate::catalog::Catalog;
use crate::groups::partition_of;
use crate::producers;
use crate::store::{QueueId, Record};
use crate::transactions::{self, Advance, Change, Phase, Producer, Protocol, Status};
pub use clearance::{Check, Clearance, Inquiry};
pub(super) use producer_ids::ids_of_set;
pub use spread::Markers;
pub(super) use spread::SpreadTransactions;
pub(super) use timer::Timer;

/// Kafka's limit for any string.
const MAX_ID_BYTES: usize = i16::MAX as usize;

/// Who a request of a transaction says it comes from.
#[derive(Clone, Copy, Debug)]
pub struct Transactor<'a> {
    pub transactional_id: &'a str,
    pub producer_id: i64,
    pub epoch: i16,
}

impl Transactor<'_> {
    fn producer(&self) -> Result<Producer, ResponseError> {
        check_id(self.transactional_id).map(|()| Producer { id: self.producer_id, epoch: self.epoch })
    }
}

fn check_id(id: &str) -> Result<(), ResponseError> {
    (1..=MAX_ID_BYTES).contains(&id.len()).then_some(()).ok_or(ResponseError::InvalidRequest)
}

/// The queue that holds an id's records.
pub(super) fn transaction_queue(catalog: &Catalog, id: &str) -> QueueId {
    QueueId::FIRST_TRANSACTION.plus(partition_of(id, catalog.transaction_queues()).into())
}

/// What checks that a queue is in the producer's open transaction. It looks the id up only once.
pub fn verifier<'a>(
    log: &'a Sequencer<'_>,
    transactor: Transactor<'_>,
) -> impl Fn(QueueId) -> Result<(), ResponseError> + use<'a> {
    let transactions = &log.machine().transactions;
    let enrolled =
        transactor.producer().and_then(|it| transactions.enrolled(transactor.transactional_id, it));
    move |queue| enrolled?.contains(queue).then_some(()).ok_or(ResponseError::TransactionAbortable)
}

impl Broker {
    /// Gives a transactional id to a producer, and fences whoever had it.
    pub fn init_transactions(
        &self,
        id: &str,
        claimed: Option<Producer>,
        timeout_ms: i32,
    ) -> Pending<Result<Producer, ResponseError>> {
        self.transact(|log, now_ms| {
            check_id(id)?;
            if !(1..=self.settings.transactions.max_timeout_ms).contains(&timeout_ms) {
                return Err(ResponseError::InvalidTransactionTimeout);
            }
            self.check_space()?;
            let found = log.machine().transactions.status(id);
            if found.is_none() && log.machine().transactions.id_count() >= self.settings.transactions.max_ids
            {
                return Err(ResponseError::PolicyViolation);
            }
            let new_id = || self.take_producer_id(log, now_ms);
            let (status, answer) = transactions::initialise(found, claimed, timeout_ms, now_ms, new_id);
            self.settle_on(log, id, status, now_ms);
            answer
        })
    }

    /// Adds queues to a producer's transaction, which it opens if need be.
    pub fn enrol(
        &self,
        log: &mut Sequencer<'_>,
        transactor: Transactor<'_>,
        queues: impl IntoIterator<Item = QueueId>,
    ) -> Result<(), ResponseError> {
        let (id, now_ms) = (transactor.transactional_id, self.clock.wall_ms());
        let changes = log.machine().transactions.enrol(id, transactor.producer()?, queues, now_ms)?;
        if !changes.is_empty() {
            self.check_space()?;
            self.check_memory_for_markers(log, transactor.producer_id, &changes)?;
            self.change_transactor(log, id, &changes, now_ms);
            self.transaction_timer.look_at(log);
        }
        Ok(())
    }

    pub fn enrol_group(&self, transactor: Transactor<'_>, group: &str) -> Pending<Result<(), ResponseError>> {
        self.transact(|log, _| self.enrol(log, transactor, [group_queue(&log.machine().catalog, group)]))
    }

    /// What to ask of another set before offsets are committed in a transaction.
    pub fn offsets_inquiry(&self, transactor: Transactor<'_>, group: &str, enrols: bool) -> Option<Inquiry> {
        self.peers.as_ref()?;
        let log = self.store.lock();
        self.inquiry(&log, transactor, [group_queue(&log.machine().catalog, group)].into_iter(), enrols)
    }

    /// Checks that the producer's open transaction includes the group's offsets. With `enrols`, as in the
    /// second protocol, it first opens one and adds them. Its errors are those of a TxnOffsetCommit reply, and
    /// whatever the result, it may be told only once the log is committed up to its end.
    pub(super) fn admit_transactional_offsets(
        &self,
        log: &mut Sequencer<'_>,
        transactor: Transactor<'_>,
        group: &str,
        (enrols, clearance): (bool, Option<&Clearance>),
    ) -> Result<(), ResponseError> {
        let queue = group_queue(&log.machine().catalog, group);
        let ruling = self.rule_on(log, transactor, (&[queue], enrols), clearance);
        let admitted = ruling.refusals().next().map_or(Ok(()), |(_, error)| Err(error));
        admitted.map_err(|error| match error {
            ResponseError::ProducerFenced => ResponseError::InvalidProducerEpoch,
            ResponseError::ConcurrentTransactions if !enrols => ResponseError::CoordinatorLoadInProgress,
            other => other,
        })
    }

    /// Says who the producer is from now on. An open transaction ends on a full disk too, so that consumers can go on.
    pub fn end_transaction(
        &self,
        transactor: Transactor<'_>,
        outcome: Outcome,
        protocol: Protocol,
    ) -> Pending<Result<Producer, ResponseError>> {
        self.transact(|log, now_ms| {
            let (id, producer) = (transactor.transactional_id, transactor.producer()?);
            let found =
                log.machine().transactions.status(id).ok_or(ResponseError::InvalidProducerIdMapping)?;
            let (status, answer) =
                found.end(producer, outcome, protocol, now_ms, || self.take_producer_id(log, now_ms));
            if status.is_some() && found.phase != Phase::Ongoing {
                self.check_space()?;
            }
            self.settle_on(log, id, status, now_ms);
            answer
        })
    }

    /// Runs under the store's lock, with the time.
    pub fn transact<T>(&self, decide: impl FnOnce(&mut Sequencer<'_>, i64) -> T) -> Pending<T> {
        let mut log = self.store.lock();
        let value = decide(&mut log, self.clock.wall_ms());
        Pending { value, after: log.end() }
    }

    /// Writes a new status. If it decides a transaction, that ends here unless it is very large.
    fn settle_on(&self, log: &mut Sequencer<'_>, id: &str, status: Option<Status>, now_ms: i64) {
        let Some(status) = status else { return };
        self.change_transactor(log, id, &[Change::Status(Some(status))], now_ms);
        if matches!(status.phase, Phase::Ending(_)) {
            self.advance_transactor(log, id, now_ms);
        }
        self.transaction_timer.look_at(log);
    }

    fn advance_transactor(&self, log: &mut Sequencer<'_>, id: &str, now_ms: i64) {
        if self.end_if_spread(log, id, now_ms) {
            return;
        }
        let Advance { markers, changes } = log.machine().transactions.advance(id, now_ms);
        if let Some((Producer { id: producer_id, epoch }, outcome, queues)) = markers {
            let marker = Marker { producer_id, epoch, outcome, coordinator_epoch: log.epoch().0 };
            if !markers::append(log, marker, &queues, now_ms) {
                return;
            }
        }
        self.change_transactor(log, id, &changes, now_ms);
    }

    fn change_transactor(&self, log: &mut Sequencer<'_>, id: &str, changes: &[Change], now_ms: i64) {
        let queue = transaction_queue(&log.machine().catalog, id);
        let records = changes.iter().map(|change| change.encode(id));
        log.append_records(records.map(|(key, value)| Record { queue, key, value }), now_ms);
    }

    /// A marker makes its queue remember the producer, even one that wrote nothing there.
    fn check_memory_for_markers(
        &self,
        log: &Sequencer<'_>,
        producer_id: i64,
        changes: &[Change],
    ) -> Result<(), ResponseError> {
        let promised_bytes = log.machine().transactions.enrolled_count() * producers::ENTRY_BYTES;
        if log.queue_state_bytes() + promised_bytes < self.settings.producer_state_max_bytes {
            return Ok(());
        }
        let mut queues = changes.iter().flat_map(|change| match change {
            Change::Enrolment(_, Some(queues)) => &queues[..],
            _ => &[],
        });
        let is_free = queues.all(|&queue| needs_no_memory(log, queue, producer_id));
        is_free.then_some(()).ok_or(ResponseError::CoordinatorNotAvailable)
    }
}

/// Whether a queue takes a producer's marker without remembering more.
fn needs_no_memory(log: &Sequencer<'_>, queue: QueueId, producer_id: i64) -> bool {
    queue.is_group() || log.queue_state(queue).describe(producer_id, i64::MIN).is_some()
}

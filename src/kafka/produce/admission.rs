//! Letting the batches of one Produce request into their transaction.
//!
//! A transaction's first batch in a queue is checked with the coordinator, or a late one would open a transaction
//! that nobody ends. No marker may come between that check and the append: see [`Broker::rule_on`].

use foldhash::{HashMap, HashSet};
use kafka_protocol::ResponseError;

use crate::batch::Batch;
use crate::broker::transactions::{Clearance, Inquiry, Transactor};
use crate::broker::{Broker, Sequencer};
use crate::store::QueueId;

const FIRST_WITH_ABORTABLE: i16 = 11;
const FIRST_OF_SECOND_PROTOCOL: i16 = 12;

pub(super) struct Admission<'a> {
    transactor: Transactor<'a>,
    version: i16,
    live_since_ms: i64,
    /// The coordinator's refusals, of queues that hold no batch of this transaction yet.
    refusals: HashMap<QueueId, ResponseError>,
    /// Where a rebuild may have forgotten the transaction's batches, because all of them were deleted.
    forgetful: HashSet<QueueId>,
}

fn is_transactional(batch: &Batch<'_>) -> bool {
    batch.is_transactional() && batch.producer_id() >= 0
}

impl<'a> Admission<'a> {
    /// What to ask a coordinator on another set before [`Admission::begin`], if anything.
    pub fn inquiry<'b>(
        broker: &Broker,
        sender: (Option<&'a str>, i16),
        batches: impl Iterator<Item = (QueueId, Batch<'b>)> + Clone,
        now_ms: i64,
    ) -> Option<Inquiry> {
        let log = broker.store.lock();
        let (admission, new) = Self::survey(&log, sender, batches, now_ms).ok()??;
        broker.inquiry(&log, admission.transactor, new.into_iter(), admission.is_second_protocol())
    }

    /// `None` if no batch is transactional. An error is the answer for every partition.
    pub fn begin<'b>(
        broker: &Broker,
        log: &mut Sequencer<'_>,
        sender: (Option<&'a str>, i16),
        batches: impl Iterator<Item = (QueueId, Batch<'b>)> + Clone,
        (clearance, now_ms): (Option<&Clearance>, i64),
    ) -> Result<Option<Self>, ResponseError> {
        let Some((mut admission, new)) = Self::survey(log, sender, batches, now_ms)? else { return Ok(None) };
        if !new.is_empty() {
            // In the second protocol a batch adds its partition to the transaction.
            let ruling =
                broker.rule_on(log, admission.transactor, (&new, admission.is_second_protocol()), clearance);
            admission.refusals.extend(ruling.refusals());
            admission
                .forgetful
                .extend(ruling.inherited.iter().filter(|&&queue| log.queue_start(queue).0 > 0));
        }
        Ok(Some(admission))
    }

    /// Also returns the queues that hold no batch of the transaction yet.
    fn survey<'b>(
        log: &Sequencer<'_>,
        (transactional_id, version): (Option<&'a str>, i16),
        batches: impl Iterator<Item = (QueueId, Batch<'b>)> + Clone,
        now_ms: i64,
    ) -> Result<Option<(Self, Vec<QueueId>)>, ResponseError> {
        let mut flagged = batches.filter(|(_, batch)| batch.is_transactional()).peekable();
        if flagged.peek().is_none() {
            return Ok(None);
        }
        let transactional_id = transactional_id.ok_or(ResponseError::TransactionalIdAuthorizationFailed)?;
        let batches = flagged.filter(|(_, batch)| is_transactional(batch));
        let mut senders = batches.clone().map(|(_, batch)| (batch.producer_id(), batch.producer_epoch()));
        let Some((producer_id, epoch)) = senders.next() else { return Ok(None) };
        if senders.any(|other| other != (producer_id, epoch)) {
            return Err(ResponseError::InvalidProducerIdMapping);
        }
        let transactor = Transactor { transactional_id, producer_id, epoch };
        let live_since_ms = log.machine().producers_live_since_ms(log.time_ms(now_ms));
        let (refusals, forgetful) = Default::default();
        let admission = Self { transactor, version, live_since_ms, refusals, forgetful };
        let queues = batches.map(|(queue, _)| queue);
        let new: Vec<_> = queues.filter(|&queue| admission.has_begun(log, queue) == Ok(false)).collect();
        Ok(Some((admission, new)))
    }

    fn is_second_protocol(&self) -> bool {
        self.version >= FIRST_OF_SECOND_PROTOCOL
    }

    /// Whether the queue holds a batch of this transaction already.
    fn has_begun(&self, log: &Sequencer<'_>, queue: QueueId) -> Result<bool, ResponseError> {
        match log.queue_state(queue).describe(self.transactor.producer_id, self.live_since_ms) {
            Some(known) if known.epoch > self.transactor.epoch => Err(ResponseError::InvalidProducerEpoch),
            known => {
                Ok(known.is_some_and(|known| known.is_in_transaction && known.epoch == self.transactor.epoch))
            }
        }
    }

    pub fn admit(&self, log: &Sequencer<'_>, queue: QueueId, batch: Batch<'_>) -> Result<(), ResponseError> {
        if !is_transactional(&batch) || self.has_begun(log, queue)? {
            return Ok(());
        }
        if let Some(&error) = self.refusals.get(&queue) {
            return Err(self.as_known(error));
        }
        if batch.base_sequence() > 0 && self.must_be_first(log, queue) {
            return Err(ResponseError::OutOfOrderSequenceNumber);
        }
        Ok(())
    }

    /// Whether the producer can have sent no earlier batch of its epoch here, though the queue does not know it
    /// by any. In the second protocol each transaction has an epoch of its own.
    fn must_be_first(&self, log: &Sequencer<'_>, queue: QueueId) -> bool {
        let is_second = self.is_second_protocol() && !self.forgetful.contains(&queue);
        let known = log.queue_state(queue).describe(self.transactor.producer_id, self.live_since_ms);
        known.map_or(is_second, |it| it.last_sequence == -1 && (is_second || log.queue_start(queue).0 == 0))
    }

    /// The coordinator's error, as one that a client of this version handles in a Produce reply.
    fn as_known(&self, error: ResponseError) -> ResponseError {
        match error {
            ResponseError::ProducerFenced => ResponseError::InvalidProducerEpoch,
            ResponseError::TransactionAbortable if self.version < FIRST_WITH_ABORTABLE => {
                ResponseError::InvalidTxnState
            }
            ResponseError::ConcurrentTransactions if !self.is_second_protocol() => {
                ResponseError::NotEnoughReplicas
            }
            ResponseError::CoordinatorNotAvailable => ResponseError::NotEnoughReplicas,
            other => other,
        }
    }
}

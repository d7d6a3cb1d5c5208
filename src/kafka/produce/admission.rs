//! Letting the batches of one Produce request into their transaction.
//!
//! A transaction's first batch in a queue is checked with the coordinator, or a late one would open a transaction
//! that nobody ends. That happens under the lock that appends it, so no marker can come in between.

use kafka_protocol::ResponseError;

use crate::batch::Batch;
use crate::broker::transactions::{Transactor, verify};
use crate::broker::{Broker, Sequencer};
use crate::store::QueueId;

const FIRST_WITH_ABORTABLE: i16 = 11;
const FIRST_OF_SECOND_PROTOCOL: i16 = 12;

pub(super) struct Admission<'a> {
    transactor: Transactor<'a>,
    version: i16,
    live_since_ms: i64,
    /// In the second protocol, where a batch adds its partition to the transaction: how that went.
    enrolment: Option<Result<(), ResponseError>>,
}

fn is_transactional(batch: &Batch<'_>) -> bool {
    batch.is_transactional() && batch.producer_id() >= 0
}

impl<'a> Admission<'a> {
    /// `None` if no batch is transactional. An error is the answer for every partition.
    pub fn begin<'b>(
        broker: &Broker,
        log: &mut Sequencer<'_>,
        (transactional_id, version): (Option<&'a str>, i16),
        batches: impl Iterator<Item = (QueueId, Batch<'b>)> + Clone,
        now_ms: i64,
    ) -> Result<Option<Self>, ResponseError> {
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
        let mut admission = Self { transactor, version, live_since_ms, enrolment: None };
        if version >= FIRST_OF_SECOND_PROTOCOL {
            let queues = batches.map(|(queue, _)| queue);
            let new: Vec<_> = queues.filter(|&queue| admission.has_begun(log, queue) == Ok(false)).collect();
            admission.enrolment =
                Some(if new.is_empty() { Ok(()) } else { broker.enrol(log, transactor, new) });
        }
        Ok(Some(admission))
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
        self.enrolment
            .unwrap_or_else(|| verify(log, self.transactor, queue))
            .map_err(|error| self.as_known(error))?;
        if batch.base_sequence() > 0 && self.must_be_first(log, queue) {
            return Err(ResponseError::OutOfOrderSequenceNumber);
        }
        Ok(())
    }

    /// Whether the producer can have sent no earlier batch of its epoch here, though the queue does not know it
    /// by any. In the second protocol each transaction has an epoch of its own.
    fn must_be_first(&self, log: &Sequencer<'_>, queue: QueueId) -> bool {
        let is_second = self.enrolment.is_some();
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
            ResponseError::ConcurrentTransactions if self.enrolment.is_none() => {
                ResponseError::NotEnoughReplicas
            }
            ResponseError::CoordinatorNotAvailable => ResponseError::NotEnoughReplicas,
            other => other,
        }
    }
}

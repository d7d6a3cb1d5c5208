//! Letting the batches of one Produce request into their transaction.
//!
//! A transaction's first batch in a queue is checked with the coordinator, or a late one would open a transaction
//! that nobody ends. That happens under the lock that appends it, so no marker can come in between.

use foldhash::{HashMap, HashSet};
use kafka_protocol::ResponseError;

use crate::batch::Batch;
use crate::broker::transactions::{Transactor, verifier};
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
        let (refusals, forgetful) = Default::default();
        let mut admission = Self { transactor, version, live_since_ms, refusals, forgetful };
        let queues = batches.map(|(queue, _)| queue);
        let new: Vec<_> = queues.filter(|&queue| admission.has_begun(log, queue) == Ok(false)).collect();
        if new.is_empty() {
            return Ok(Some(admission));
        }
        if admission.is_second_protocol() {
            admission.enrol(broker, log, new);
        } else {
            let verify = verifier(log, transactor);
            admission
                .refusals
                .extend(new.into_iter().filter_map(|queue| Some((queue, verify(queue).err()?))));
        }
        Ok(Some(admission))
    }

    fn is_second_protocol(&self) -> bool {
        self.version >= FIRST_OF_SECOND_PROTOCOL
    }

    /// In the second protocol a batch adds its partition to the transaction.
    fn enrol(&mut self, broker: &Broker, log: &mut Sequencer<'_>, queues: Vec<QueueId>) {
        let status = log.machine().transactions.status(self.transactor.transactional_id);
        if status.is_some_and(|status| status.started_ms <= broker.started_ms) {
            let verify = verifier(log, self.transactor);
            let enrolled = queues.iter().copied().filter(|&queue| verify(queue).is_ok());
            self.forgetful.extend(enrolled.filter(|&queue| log.queue_start(queue).0 > 0));
        }
        if let Err(error) = broker.enrol(log, self.transactor, queues.iter().copied()) {
            self.refusals.extend(queues.into_iter().map(|queue| (queue, error)));
        }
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

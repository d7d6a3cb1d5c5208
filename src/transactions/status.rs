//! Where one transactional id stands, and how requests move it on. The rules are Kafka's.
//!
//! In the older protocol a producer keeps its epoch from one transaction to the next. In the second, each end
//! raises it, so a late request of one transaction cannot be taken for one of the next.

use kafka_protocol::ResponseError;

use crate::batch::Outcome;

/// A producer that holds this epoch gets a new id in place of the next. That one is kept for its last markers.
const LAST_EPOCH: i16 = i16::MAX - 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Producer {
    pub id: i64,
    pub epoch: i16,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    Older,
    Second,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Empty,
    Ongoing,
    /// The outcome is decided, and some markers may be missing.
    Ending(Outcome),
    Ended(Outcome),
}

impl Phase {
    /// In the order of their numbers in the log.
    pub const ALL: [Phase; 6] = [
        Phase::Empty,
        Phase::Ongoing,
        Phase::Ending(Outcome::Commit),
        Phase::Ending(Outcome::Abort),
        Phase::Ended(Outcome::Commit),
        Phase::Ended(Outcome::Abort),
    ];

    /// As Kafka spells it.
    pub fn name(self) -> &'static str {
        match self {
            Phase::Empty => "Empty",
            Phase::Ongoing => "Ongoing",
            Phase::Ending(Outcome::Commit) => "PrepareCommit",
            Phase::Ending(Outcome::Abort) => "PrepareAbort",
            Phase::Ended(Outcome::Commit) => "CompleteCommit",
            Phase::Ended(Outcome::Abort) => "CompleteAbort",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Status {
    /// While a transaction is ending, the one that its markers name.
    pub producer: Producer,
    /// The epoch that a retry of the request which raised it would bear, or -1.
    pub last_epoch: i16,
    /// The id before its epochs ran out, and the one that takes over when the markers are written; or -1.
    pub previous_id: i64,
    pub next_id: i64,
    pub timeout_ms: i32,
    pub phase: Phase,
    /// When the latest transaction began, or -1.
    pub started_ms: i64,
    pub changed_ms: i64,
}

/// A status to write, if any, and the answer.
pub type Decision = (Option<Status>, Result<Producer, ResponseError>);

fn refuse(error: ResponseError) -> Decision {
    (None, Err(error))
}

/// InitProducerId. `claimed` is who the sender has been so far, unless it has just started.
pub fn initialise(
    found: Option<Status>,
    claimed: Option<Producer>,
    timeout_ms: i32,
    now_ms: i64,
    new_id: impl FnOnce() -> i64,
) -> Decision {
    let fresh = |producer, last_epoch, previous_id| {
        let (phase, next_id, started_ms) = (Phase::Empty, -1, -1);
        let status = Status {
            producer,
            last_epoch,
            previous_id,
            next_id,
            timeout_ms,
            phase,
            started_ms,
            changed_ms: now_ms,
        };
        (Some(status), Ok(producer))
    };
    let Some(found) = found else { return fresh(Producer { id: new_id(), epoch: 0 }, -1, -1) };
    let Status { producer, last_epoch, previous_id, .. } = found;
    let is_known = |claimed: Producer| {
        claimed.id == producer.id || claimed.id == previous_id && claimed.epoch >= LAST_EPOCH
    };
    match found.phase {
        _ if !claimed.is_none_or(is_known) => refuse(ResponseError::ProducerFenced),
        Phase::Ending(_) => refuse(ResponseError::ConcurrentTransactions),
        Phase::Ongoing => (Some(found.fenced(now_ms)), Err(ResponseError::ConcurrentTransactions)),
        Phase::Empty | Phase::Ended(_) => match claimed.map(|claimed| claimed.epoch) {
            Some(epoch) if epoch != producer.epoch && epoch != last_epoch => {
                refuse(ResponseError::ProducerFenced)
            }
            Some(epoch) if epoch != producer.epoch && producer.epoch <= LAST_EPOCH => {
                fresh(producer, last_epoch, previous_id)
            }
            epoch if producer.epoch >= LAST_EPOCH => {
                fresh(Producer { id: new_id(), epoch: 0 }, epoch.unwrap_or(-1), producer.id)
            }
            epoch => {
                fresh(Producer { epoch: producer.epoch + 1, ..producer }, epoch.unwrap_or(-1), previous_id)
            }
        },
    }
}

impl Status {
    /// Whether this producer may add to the open transaction, or open one.
    pub fn check(&self, producer: Producer) -> Result<(), ResponseError> {
        match self.phase {
            _ if producer.id != self.producer.id => Err(ResponseError::InvalidProducerIdMapping),
            _ if producer.epoch != self.producer.epoch || producer.epoch > LAST_EPOCH => {
                Err(ResponseError::ProducerFenced)
            }
            Phase::Ending(_) => Err(ResponseError::ConcurrentTransactions),
            _ => Ok(()),
        }
    }

    pub(super) fn opened(self, now_ms: i64) -> Status {
        Status { phase: Phase::Ongoing, started_ms: now_ms, changed_ms: now_ms, ..self }
    }

    /// EndTxn. The answer is who the producer is from then on.
    pub fn end(
        self,
        producer: Producer,
        outcome: Outcome,
        protocol: Protocol,
        now_ms: i64,
        new_id: impl FnOnce() -> i64,
    ) -> Decision {
        let is_second = protocol == Protocol::Second;
        let ran_out =
            producer == Producer { id: self.previous_id, epoch: LAST_EPOCH } && self.producer.epoch == 0;
        if producer.id != self.producer.id && !(is_second && ran_out) {
            return refuse(ResponseError::InvalidProducerIdMapping);
        }
        let is_current = producer == self.producer && producer.epoch <= LAST_EPOCH;
        let is_retry = match protocol {
            Protocol::Older => is_current,
            Protocol::Second => ran_out || producer.epoch.checked_add(1) == Some(self.producer.epoch),
        };
        match self.phase {
            Phase::Ending(decided) | Phase::Ended(decided) if is_retry && decided != outcome => {
                refuse(ResponseError::InvalidTxnState)
            }
            Phase::Ending(_) if is_retry => refuse(ResponseError::ConcurrentTransactions),
            // It was aborted for its producer, in its last epoch.
            Phase::Ended(_) if is_retry && self.producer.epoch > LAST_EPOCH => {
                let status = Status { next_id: new_id(), ..self }.ended(outcome, now_ms);
                (Some(status), Ok(status.producer))
            }
            Phase::Ended(_) if is_retry => (None, Ok(self.producer)),
            Phase::Ending(_) => refuse(ResponseError::ProducerFenced),
            _ if !is_current => refuse(ResponseError::ProducerFenced),
            Phase::Ongoing => self.decide(outcome, protocol, now_ms, new_id),
            // Its producer cannot know whether a write that failed has opened a transaction.
            _ if is_second && outcome == Outcome::Abort => {
                self.opened(now_ms).decide(outcome, protocol, now_ms, new_id)
            }
            _ => refuse(ResponseError::InvalidTxnState),
        }
    }

    fn decide(
        self,
        outcome: Outcome,
        protocol: Protocol,
        now_ms: i64,
        new_id: impl FnOnce() -> i64,
    ) -> Decision {
        let mut status = Status { phase: Phase::Ending(outcome), changed_ms: now_ms, ..self };
        if protocol == Protocol::Second {
            status = status.raised();
            if self.producer.epoch == LAST_EPOCH {
                status.next_id = new_id();
            }
        }
        (Some(status), Ok(status.ended(outcome, now_ms).producer))
    }

    /// Aborts the open transaction, under an epoch that its producer does not hold.
    pub(super) fn fenced(self, now_ms: i64) -> Status {
        Status { phase: Phase::Ending(Outcome::Abort), changed_ms: now_ms, ..self.raised() }
    }

    fn raised(self) -> Status {
        let producer = Producer { epoch: self.producer.epoch.saturating_add(1), ..self.producer };
        Status { producer, last_epoch: self.producer.epoch, ..self }
    }

    pub(super) fn ended(self, outcome: Outcome, now_ms: i64) -> Status {
        let status = Status { phase: Phase::Ended(outcome), changed_ms: now_ms, next_id: -1, ..self };
        match self.next_id {
            -1 => status,
            id => Status { producer: Producer { id, epoch: 0 }, previous_id: self.producer.id, ..status },
        }
    }
}

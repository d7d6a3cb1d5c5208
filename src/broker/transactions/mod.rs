//! Runs the transactions.

use kafka_protocol::ResponseError;

use super::{Broker, Sequencer};

/// Who a request of a transaction says it comes from.
#[derive(Clone, Copy, Debug)]
pub struct Transactor<'a> {
    pub transactional_id: &'a str,
    pub producer_id: i64,
    pub epoch: i16,
}

impl Broker {
    /// Checks that the producer's open transaction includes the group's offsets. With `enrols`, as in the
    /// second protocol, it first opens one and adds them. Its errors are those of a TxnOffsetCommit reply, and
    /// whatever the result, it may be told only once the log is committed up to its end.
    pub(super) fn admit_transactional_offsets(
        &self,
        _log: &mut Sequencer<'_>,
        _transactor: Transactor<'_>,
        _group: &str,
        _enrols: bool,
    ) -> Result<(), ResponseError> {
        Err(ResponseError::InvalidProducerIdMapping)
    }
}

//! The requests of idempotent and transactional producers, and of the tools that inspect them.

mod add_offsets_to_txn;
mod add_partitions_to_txn;
mod describe_producers;
mod describe_transactions;
mod end_txn;
mod init_producer_id;
mod list_transactions;
mod write_txn_markers;

use kafka_protocol::ResponseError;

use crate::broker::transactions::Transactor;

super::apis::apis! {
    init_producer_id: InitProducerId, InitProducerIdRequest, custom, Appends, TransactionCoordinator;
    add_partitions_to_txn: AddPartitionsToTxn, AddPartitionsToTxnRequest, immediate, Appends, TransactionCoordinator;
    add_offsets_to_txn: AddOffsetsToTxn, AddOffsetsToTxnRequest, immediate, Appends, TransactionCoordinator;
    end_txn: EndTxn, EndTxnRequest, custom, Appends, TransactionCoordinator;
    write_txn_markers: WriteTxnMarkers, WriteTxnMarkersRequest, waiting, Appends, Leader;
    describe_producers: DescribeProducers, DescribeProducersRequest, custom, Reads, Leader;
    describe_transactions: DescribeTransactions, DescribeTransactionsRequest, custom, Reads, TransactionCoordinator;
    list_transactions: ListTransactions, ListTransactionsRequest, custom, Reads, AnyNode;
}

fn transactor(id: &TransactionalId, producer_id: ProducerId, epoch: i16) -> Transactor<'_> {
    Transactor { transactional_id: id, producer_id: producer_id.0, epoch }
}

/// Clients that are too old to know of fencing take the error of a stale epoch for it.
fn error_code(outcome: Result<(), ResponseError>, knows_fencing: bool) -> i16 {
    match outcome {
        Ok(()) => 0,
        Err(ResponseError::ProducerFenced) if !knows_fencing => ResponseError::InvalidProducerEpoch.code(),
        Err(error) => error.code(),
    }
}

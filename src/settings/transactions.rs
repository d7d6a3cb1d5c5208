//! The settings of transactions.

use super::schema::Kind::Int;
use super::schema::{Setting, int_from};
use super::values::Values;

pub(super) const ROWS: &[Setting] = &[
    Setting::new("transaction.max.timeout.ms", int_from(1), "900000")
        .help("The longest that a producer may ask to keep a transaction open."),
    Setting::new("transactional.id.expiration.ms", int_from(1), "604800000")
        .help("How long a transactional id without a transaction is remembered."),
    Setting::new("max.transactional.ids", int_from(1), "1000000")
        .help("The most transactional ids that are remembered."),
    Setting::new("transaction.state.log.num.partitions", Int(1, 1 << 16), "50")
        .help("The queues that hold transaction state. It is fixed when the data directory is created."),
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TransactionSettings {
    pub max_timeout_ms: i32,
    pub id_expiration_ms: i64,
    pub max_ids: usize,
    pub queues: u32,
}

impl TransactionSettings {
    pub(super) fn read(values: &Values) -> Self {
        Self {
            max_timeout_ms: values.get("transaction.max.timeout.ms"),
            id_expiration_ms: values.get("transactional.id.expiration.ms"),
            max_ids: values.get("max.transactional.ids"),
            queues: values.get("transaction.state.log.num.partitions"),
        }
    }
}

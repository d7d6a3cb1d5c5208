//! The ways in which bytes can fail to be a record batch.

use super::Codec;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BatchError {
    #[error("{0} bytes are too few for a record batch")]
    TooShort(usize),
    #[error("the batch declares {declared_bytes} bytes but has {actual_bytes}")]
    WrongLength { declared_bytes: i64, actual_bytes: usize },
    #[error("the batch has magic {0}, and only magic 2 is supported")]
    WrongMagic(i8),
    #[error("the batch names compression type {0}, which does not exist")]
    UnknownCodec(u16),
    #[error("the records are not valid {codec}: {reason}")]
    Undecodable { codec: Codec, reason: String },
    #[error("the records decompress to more than the limit of {limit_bytes} bytes")]
    TooLarge { limit_bytes: usize },
    #[error("record {index} of the batch is malformed")]
    MalformedRecord { index: i32 },
    #[error("the batch does not hold the {declared} records that it declares")]
    WrongCount { declared: i32 },
}

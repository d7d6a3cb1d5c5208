//! Kafka record batches (magic 2), read in place.
//!
//! A batch is stored and served as its producer sent it, so nothing here builds an owned copy in order to
//! read one: [`Batch`] borrows the bytes and [`Record`] borrows from those, or from their decompressed
//! form. No input causes a panic, and no length or count in it is believed before the bytes are seen.

mod builder;
mod check_records;
mod codec;
mod error;
mod filter;
mod header;
mod marker;
mod marks;
mod numbers;
mod records;
mod rewrite;
mod tags;
#[cfg(test)]
mod tests;
mod timing;
mod validate;
mod varint;

pub use builder::Builder;
pub use codec::{Codec, Levels, MAX_DECOMPRESSED_BYTES};
pub use error::BatchError;
pub use filter::{Filter, Verdict};
pub use header::{
    Batch, HEADER_BYTES, Stamp, UNCHECKED_BYTES, batches_in, reissue, set_max_timestamp, take_batch,
};
pub use marker::{Marker, Outcome};
pub use marks::{MARKS_BYTES, Marking, Marks, TAGS_BYTES, key_hash};
pub use numbers::{Epoch, Offset};
pub use records::{Header, Record, Records};
pub use rewrite::{Sifted, emptied, retain, sift};
pub use tags::{TAG_HEADER, TagFilter, TagSummary};
pub use timing::{MAX_DELAY_MS, MAX_TIME_MS, Timing};
pub use validate::{Rejection, Rules, check_start, is_framed, validate};

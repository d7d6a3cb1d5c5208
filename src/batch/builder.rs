//! Writes new batches, in the form in which a producer would send them.

use super::Levels;
use super::header::{self, MAGIC, NO_TIMESTAMP, at, put};
use super::records::put_record_prefix;
use super::{Codec, HEADER_BYTES, Header, varint};

/// A batch in the making: base offset 0, no epoch, and by default no producer and no compression.
#[derive(Clone)]
pub struct Builder {
    /// The header, then the records in their plain encoding.
    bytes: Vec<u8>,
    codec: Codec,
    timestamp_ms: i64,
    base_timestamp_ms: i64,
    max_timestamp_ms: i64,
    record_count: i32,
}

impl Builder {
    /// The most that a record takes beside its content, in a batch of one timestamp.
    pub const RECORD_OVERHEAD_BYTES: usize = 12;

    /// Starts a batch in which [`Builder::push`] gives each record this timestamp.
    pub fn new(timestamp_ms: i64) -> Builder {
        let mut bytes = vec![0; HEADER_BYTES];
        put(&mut bytes, at::EPOCH, (-1i32).to_be_bytes());
        put(&mut bytes, at::MAGIC, MAGIC.to_be_bytes());
        let builder = Builder {
            bytes,
            codec: Codec::None,
            timestamp_ms,
            base_timestamp_ms: NO_TIMESTAMP,
            max_timestamp_ms: NO_TIMESTAMP,
            record_count: 0,
        };
        builder.producer(-1, -1, -1)
    }

    #[must_use]
    pub fn producer(mut self, id: i64, epoch: i16, base_sequence: i32) -> Builder {
        put(&mut self.bytes, at::PRODUCER_ID, id.to_be_bytes());
        put(&mut self.bytes, at::PRODUCER_EPOCH, epoch.to_be_bytes());
        put(&mut self.bytes, at::BASE_SEQUENCE, base_sequence.to_be_bytes());
        self
    }

    #[must_use]
    #[cfg(feature = "unstable")]
    pub fn codec(self, codec: Codec) -> Builder {
        Builder { codec, ..self }
    }

    #[must_use]
    #[cfg(feature = "unstable")]
    pub fn transactional(self) -> Builder {
        self.attributes(header::attribute::TRANSACTIONAL)
    }

    pub(super) fn attributes(mut self, bits: u16) -> Builder {
        header::set_attributes(&mut self.bytes, bits, bits);
        self
    }

    pub fn push(&mut self, key: Option<&[u8]>, value: Option<&[u8]>) {
        self.push_record(self.timestamp_ms, key, value, &[]);
    }

    pub fn push_record(
        &mut self,
        timestamp_ms: i64,
        key: Option<&[u8]>,
        value: Option<&[u8]>,
        headers: &[Header<'_>],
    ) {
        let header_fields = headers.iter().flat_map(|header| [Some(header.key), header.value]);
        let fields = [key, value].into_iter().chain(header_fields.clone());
        let content_bytes =
            fields.map(varint::nullable_size_bytes).sum::<usize>() + varint::size_bytes(headers.len() as i64);

        self.begin_record(timestamp_ms, content_bytes);
        varint::put_nullable(&mut self.bytes, key);
        varint::put_nullable(&mut self.bytes, value);
        varint::put(&mut self.bytes, headers.len() as i64);
        header_fields.for_each(|field| varint::put_nullable(&mut self.bytes, field));
    }

    /// Adds a record with the [content](super::Record::content) of another.
    pub fn push_content(&mut self, content: &[u8]) {
        self.begin_record(self.timestamp_ms, content.len());
        self.bytes.extend_from_slice(content);
    }

    fn begin_record(&mut self, timestamp_ms: i64, content_bytes: usize) {
        if self.is_empty() {
            self.base_timestamp_ms = timestamp_ms;
        }
        let timestamp_delta_ms = timestamp_ms.wrapping_sub(self.base_timestamp_ms);
        put_record_prefix(&mut self.bytes, timestamp_delta_ms, self.record_count.into(), content_bytes);
        self.max_timestamp_ms = self.max_timestamp_ms.max(timestamp_ms);
        self.record_count += 1;
    }

    /// The size of the batch so far, before compression.
    pub fn size_bytes(&self) -> usize {
        self.bytes.len()
    }

    /// A batch without records spans no offsets, and so cannot be appended.
    pub fn is_empty(&self) -> bool {
        self.record_count == 0
    }

    pub fn finish(self) -> Vec<u8> {
        let codec = self.codec;
        self.finish_in(codec, Levels::DEFAULT)
    }

    pub fn finish_in(mut self, codec: Codec, levels: Levels) -> Vec<u8> {
        put(&mut self.bytes, at::LAST_OFFSET_DELTA, (self.record_count - 1).to_be_bytes());
        put(&mut self.bytes, at::BASE_TIMESTAMP, self.base_timestamp_ms.to_be_bytes());
        put(&mut self.bytes, at::MAX_TIMESTAMP, self.max_timestamp_ms.to_be_bytes());
        put(&mut self.bytes, at::RECORD_COUNT, self.record_count.to_be_bytes());
        header::seal(self.bytes, codec, levels)
    }
}

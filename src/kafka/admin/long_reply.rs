//! Encodes a response whose arrays may have a million elements, one element at a time.
//!
//! The protocol crate wants the whole response in memory first, at several times its encoded size. Here it
//! encodes each struct with its long array empty, and the elements are spliced in.

use bytes::BufMut;
use kafka_protocol::protocol::{Encodable, HeaderVersion};
use smallvec::{SmallVec, smallvec};

use crate::kafka::frame::put_varint;
use crate::kafka::reply::{put_header, set_length};
use crate::kafka::{Call, Frame, Violation};

/// Room for every config of 100,000 topics.
const FULL_BYTES: usize = 256 << 20;

pub struct LongReply {
    bytes: Vec<u8>,
    pub full_bytes: usize,
    version: i16,
    flexible: bool,
}

impl LongReply {
    /// The frame of `response`, filled as by [`LongReply::put_with`].
    pub fn frame<R: Encodable + HeaderVersion, T>(
        call: &Call,
        response: &R,
        bytes_after_array: usize,
        items: impl ExactSizeIterator<Item = T>,
        put_item: impl FnMut(&mut Self, T) -> Result<(), Violation>,
    ) -> Result<Frame, Violation> {
        let header_version = R::header_version(call.version);
        let full_bytes = FULL_BYTES.min(call.broker().memory.max_work_bytes() / 2);
        let mut reply =
            Self { bytes: Vec::new(), full_bytes, version: call.version, flexible: header_version >= 1 };
        put_header(&mut reply.bytes, call.correlation_id, header_version);
        reply.put_with(response, bytes_after_array, items, put_item)?;
        let frame_bytes = reply.bytes.len();
        set_length(&mut reply.bytes, frame_bytes)?;
        Ok(smallvec![reply.bytes.into()])
    }

    pub fn put(&mut self, element: &impl Encodable) -> Result<(), Violation> {
        element
            .encode(&mut self.bytes, self.version)
            .map_err(|error| Violation::Unencodable(error.to_string()))
    }

    /// Puts `outer`, with one element for each item in its last array.
    ///
    /// That array must be empty, the fields after it must take `bytes_after_array` at this version, and
    /// `outer` must have no tagged field set.
    pub fn put_with<T>(
        &mut self,
        outer: &impl Encodable,
        bytes_after_array: usize,
        mut items: impl ExactSizeIterator<Item = T>,
        mut put_item: impl FnMut(&mut Self, T) -> Result<(), Violation>,
    ) -> Result<(), Violation> {
        self.put(outer)?;
        let (empty_array, tags_bytes): (&[u8], _) = if self.flexible { (&[1], 1) } else { (&[0; 4], 0) };
        let array_end = self.bytes.len() - bytes_after_array - tags_bytes;
        let tail: SmallVec<[u8; 8]> = self.bytes.drain(array_end..).collect();
        assert!(self.bytes.ends_with(empty_array), "the array is not where it was said to be");
        self.bytes.truncate(array_end - empty_array.len());
        self.put_count(items.len() as u32);
        items.try_for_each(|item| put_item(self, item))?;
        self.bytes.put_slice(&tail);
        Ok(())
    }

    /// Whether to stop adding what a few bytes of request can multiply without end.
    pub fn is_full(&self) -> bool {
        self.size_bytes() >= self.full_bytes
    }

    pub fn size_bytes(&self) -> usize {
        self.bytes.len()
    }

    fn put_count(&mut self, count: u32) {
        if !self.flexible {
            return self.bytes.put_u32(count);
        }
        put_varint(&mut self.bytes, count as usize + 1);
    }
}

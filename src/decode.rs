//! Decodes requests and replies without believing the counts in them.
//!
//! The protocol crate reserves memory for an array from its count on the wire, so four bytes could ask for
//! a terabyte and abort the process. Here it reads through a [`Screen`], which never shows it a number
//! that is too large to be a count. The screen cannot know what a number is for, so it shows a harmless
//! one in its place and watches what the decoder does:
//!
//! | The decoder is shown | and then | so the number was |
//! |---|---|---|
//! | a length of 1 | asks for that many bytes | a length, and it gets all of the bytes |
//! | a length of 1 | asks for anything else | a count, and the message is refused |
//! | -2 | carries on | a plain field, such as a byte limit |
//! | -2 | fails on the spot | a length or a count, and the next pass tries a length of 1 |
//!
//! A varint is never a plain field, so flexible versions take one pass. Older ones take a last pass for
//! the true values if a plain field was hidden. A usual Produce request has no large number at all.
//!
//! The screen also reckons what a message costs in memory, since one byte on the wire can become a structure in the
//! request and another in its reply. Each structure and each string has a field of one byte in a flexible version.

#[cfg(test)]
mod tests;

use std::ops::Range;

use bytes::{Buf, Bytes, TryGetError};
use kafka_protocol::protocol::Decodable;
use kafka_protocol::protocol::buf::{ByteBuf, NotEnoughBytesError};

/// The longest array: twice a request for 1,000,000 partitions.
const MAX_COUNT: u64 = 2_000_000;
/// The most fields in a request, where each byte of a varint is one. A Fetch of 1,000,000 topics has
/// 10,000,000. This bounds the memory that a well-formed message expands to.
const MAX_FIELDS: usize = 12_000_000;
/// Metadata for 3,000,000 partitions with three replicas has 42,000,000.
const MAX_REPLY_FIELDS: usize = 48_000_000;
/// A number up to this is cheap to reserve for, even with no bytes behind it. Tags and timeouts fit.
const HARMLESS_COUNT: u64 = 1 << 17;
/// Neither a count nor a length, nor the -1 of a null one.
const NOT_A_COUNT: i32 = -2;
const MAX_VARINT_BYTES: usize = 5;
/// The cost of a field that may stand for a whole element.
pub const MAX_COST_A_BYTE: usize = 256;
/// That of a number in a flexible version, where it is an element only in an array of numbers.
const NUMBER_COST_BYTES: usize = 96;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    #[error("the message is malformed: {0}")]
    Malformed(String),
    #[error("the message has a count or length of {0}, beyond its size or the limit of {MAX_COUNT} elements")]
    CountTooLarge(u64),
    #[error("the message has more than the limit of {0} fields")]
    TooManyFields(usize),
    #[error("the message takes more memory than there is for it")]
    TooCostly,
}

/// Is told the cost so far, and returns the cost up to which decoding may go on.
pub type Afford<'a> = &'a mut dyn FnMut(usize) -> Option<usize>;

/// Takes one message off the front of `bytes` and leaves the rest. Its strings and records share `bytes`.
///
/// `flexible` says whether this version of the message has compact arrays and tagged fields.
pub fn decode<T: Decodable>(bytes: &mut Bytes, version: i16, flexible: bool) -> Result<T, DecodeError> {
    decode_within(bytes, (version, flexible), usize::MAX, &mut |_| None).map(|(message, _)| message)
}

/// Like [`decode`], for a broker's reply, which may be far larger than any request.
pub fn decode_reply<T: Decodable>(bytes: &mut Bytes, version: i16, flexible: bool) -> Result<T, DecodeError> {
    take(bytes, (version, flexible), MAX_REPLY_FIELDS, usize::MAX, &mut |_| None).map(|(message, _)| message)
}

/// Like [`decode`], and returns the message's cost too. To go beyond `covered_bytes`, it asks.
pub fn decode_within<T: Decodable>(
    bytes: &mut Bytes,
    (version, flexible): (i16, bool),
    covered_bytes: usize,
    afford: Afford<'_>,
) -> Result<(T, usize), DecodeError> {
    take(bytes, (version, flexible), MAX_FIELDS, covered_bytes, afford)
}

fn take<T: Decodable>(
    bytes: &mut Bytes,
    (version, flexible): (i16, bool),
    max_fields: usize,
    covered_bytes: usize,
    afford: Afford<'_>,
) -> Result<(T, usize), DecodeError> {
    let mut screen = Screen::new(bytes, flexible, max_fields, covered_bytes, afford);
    let message = loop {
        match screen.pass::<T>(version) {
            Ok(message) if screen.hidden.is_none() => break message,
            // Every count has now been seen to be small, so the plain fields can be shown.
            Ok(_) => (screen.screens_i32, screen.fields_left) = (false, max_fields),
            Err(error) => screen.retry_as_length().ok_or(error)?,
        }
    };
    let (size_bytes, cost_bytes) = (screen.at(), screen.cost_bytes);
    bytes.advance(size_bytes);
    Ok((message, cost_bytes))
}

/// A number that the decoder was not shown.
#[derive(Clone, Copy)]
struct Hidden {
    value: u64,
    /// Where it ends in the frame.
    end: usize,
}

struct Screen<'a> {
    frame: &'a Bytes,
    rest: &'a [u8],
    /// Whether a 32-bit number may be a count.
    screens_i32: bool,
    max_fields: usize,
    /// Shared by the passes that look for lengths, so that their number adds no work.
    fields_left: usize,
    /// The latest number shown as [`NOT_A_COUNT`].
    hidden: Option<Hidden>,
    /// Where the 32-bit numbers end that an earlier pass found not to be plain fields.
    length_ends: Vec<usize>,
    /// The true length, while the decoder has been shown 1 and has not asked for the bytes.
    owed_bytes: Option<u64>,
    number_cost_bytes: usize,
    /// Of this pass.
    cost_bytes: usize,
    covered_bytes: usize,
    afford: Afford<'a>,
}

impl<'a> Screen<'a> {
    fn new(
        frame: &'a Bytes,
        flexible: bool,
        max_fields: usize,
        covered_bytes: usize,
        afford: Afford<'a>,
    ) -> Screen<'a> {
        Screen {
            frame,
            rest: frame,
            screens_i32: !flexible,
            max_fields,
            fields_left: max_fields,
            hidden: None,
            length_ends: Vec::new(),
            owed_bytes: None,
            number_cost_bytes: if flexible { NUMBER_COST_BYTES } else { MAX_COST_A_BYTE },
            cost_bytes: 0,
            covered_bytes,
            afford,
        }
    }

    fn pass<T: Decodable>(&mut self, version: i16) -> Result<T, DecodeError> {
        (self.rest, self.hidden, self.cost_bytes) = (self.frame, None, 0);
        let result = T::decode(self, version);
        if self.cost_bytes > self.covered_bytes {
            return Err(DecodeError::TooCostly);
        }
        let refused_number = self.hidden_just_now().filter(|_| result.is_err()).map(|hidden| hidden.value);
        if let Some(value) = self.owed_bytes.or(refused_number) {
            return Err(DecodeError::CountTooLarge(value));
        }
        result.map_err(|error| match self.fields_left {
            0 => DecodeError::TooManyFields(self.max_fields),
            _ => DecodeError::Malformed(error.to_string().trim_end().to_owned()),
        })
    }

    /// Prepares another pass if the last one failed on a number that could be a length.
    fn retry_as_length(&mut self) -> Option<()> {
        let hidden = self.hidden_just_now().filter(|hidden| hidden.value <= self.rest.len() as u64)?;
        self.length_ends.push(hidden.end);
        (self.fields_left > 0).then_some(())
    }

    #[cold]
    fn ask_for_more(&mut self) {
        match (self.afford)(self.cost_bytes) {
            Some(covered_bytes) => self.covered_bytes = covered_bytes,
            None => self.fields_left = 0,
        }
    }

    fn hidden_just_now(&self) -> Option<Hidden> {
        self.hidden.filter(|hidden| hidden.end == self.at())
    }

    fn at(&self) -> usize {
        self.frame.len() - self.rest.len()
    }

    /// Every element takes a byte at least, so no count is larger than what is left.
    fn could_be_count(&self, value: u64) -> bool {
        value <= (self.rest.len() as u64).clamp(HARMLESS_COUNT, MAX_COUNT)
    }

    fn take_array<const N: usize>(&mut self) -> Result<[u8; N], TryGetError> {
        let available = self.remaining();
        let array = *self.chunk().first_chunk().ok_or(TryGetError { requested: N, available })?;
        self.advance(N);
        Ok(array)
    }
}

impl Buf for Screen<'_> {
    fn remaining(&self) -> usize {
        self.chunk().len()
    }

    /// Running dry is how the screen stops the decoder.
    fn chunk(&self) -> &[u8] {
        if self.fields_left == 0 || self.owed_bytes.is_some() { &[] } else { self.rest }
    }

    fn advance(&mut self, size_bytes: usize) {
        self.rest = &self.rest[size_bytes..];
        self.fields_left = self.fields_left.saturating_sub(1);
        self.cost_bytes += match size_bytes {
            1 => MAX_COST_A_BYTE,
            // An offset or a time is never an element.
            8 => 0,
            _ => self.number_cost_bytes,
        };
        if self.cost_bytes > self.covered_bytes {
            self.ask_for_more();
        }
    }

    /// Varints arrive here byte by byte, among booleans. Judging every byte as the start of a varint
    /// misses none, and refuses no good one, whose tail is smaller than the whole.
    fn try_get_u8(&mut self) -> Result<u8, TryGetError> {
        let start = self.rest;
        let [byte] = self.take_array()?;
        if byte < 0x80 {
            return Ok(byte);
        }
        let size_bytes =
            start.iter().take(MAX_VARINT_BYTES - 1).take_while(|&&byte| byte >= 0x80).count() + 1;
        let Some(varint) = start.get(..size_bytes) else { return Ok(byte) };
        // Compact counts and lengths are stored plus one, to leave zero for null.
        let value =
            varint.iter().rev().fold(0, |value, byte| value << 7 | u64::from(byte & 0x7f)).saturating_sub(1);
        // The decoder ends a varint at its fifth byte, whatever that says. Its tail would be judged with what follows.
        let value = if varint[size_bytes - 1] < 0x80 { value } else { u32::MAX.into() };
        if self.could_be_count(value) {
            return Ok(byte);
        }
        (self.rest, self.owed_bytes) = (&start[size_bytes..], Some(value));
        Ok(1 + 1)
    }

    fn try_get_i32(&mut self) -> Result<i32, TryGetError> {
        let number = i32::from_be_bytes(self.take_array()?);
        let value = u64::try_from(number).unwrap_or(0);
        if !self.screens_i32 || self.could_be_count(value) {
            Ok(number)
        } else if self.length_ends.contains(&self.at()) {
            self.owed_bytes = Some(value);
            Ok(1)
        } else {
            self.hidden = Some(Hidden { value, end: self.at() });
            Ok(NOT_A_COUNT)
        }
    }
}

impl ByteBuf for Screen<'_> {
    fn peek_bytes(&mut self, range: Range<usize>) -> Bytes {
        self.frame.slice_ref(&self.rest[range])
    }

    fn get_bytes(&mut self, size_bytes: usize) -> Bytes {
        let bytes = self.peek_bytes(0..size_bytes);
        self.rest = &self.rest[size_bytes..];
        bytes
    }

    fn try_get_bytes(&mut self, asked_bytes: usize) -> Result<Bytes, NotEnoughBytesError> {
        // A tagged field's size is not stored plus one, so there the decoder asks for 2.
        let size_bytes = self.owed_bytes.map_or(asked_bytes as u64, |owed| owed + asked_bytes as u64 - 1);
        if size_bytes > self.rest.len() as u64 {
            return Err(NotEnoughBytesError);
        }
        self.owed_bytes = None;
        Ok(self.get_bytes(size_bytes as usize))
    }
}

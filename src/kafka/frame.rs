//! What the responses that are encoded by hand share.

use bytes::{BufMut, Bytes};

use super::reply::set_length;
use super::{Frame, Violation};

/// A smaller part is cheaper to copy than to hand to the socket on its own.
const MIN_PART_BYTES: usize = 512;

#[inline]
pub fn put_varint(out: &mut Vec<u8>, mut varint: usize) {
    while varint >= 0x80 {
        out.put_u8(varint as u8 | 0x80);
        varint >>= 7;
    }
    out.put_u8(varint as u8);
}

/// Records that go to the socket from where they lie, each with the place in the other fields that it goes before.
#[derive(Default)]
pub struct Parts(Vec<(usize, Bytes)>);

impl Parts {
    pub fn with_capacity(count: usize) -> Self {
        Self(Vec::with_capacity(count))
    }

    /// Puts records after what `fields` holds so far.
    #[inline]
    pub fn put(&mut self, fields: &mut Vec<u8>, records: impl IntoIterator<Item = Bytes>) {
        for part in records {
            if part.len() < MIN_PART_BYTES {
                fields.put_slice(&part);
            } else {
                self.0.push((fields.len(), part));
            }
        }
    }

    /// `fields` must begin with the header.
    pub fn into_frame(self, mut fields: Vec<u8>) -> Result<Frame, Violation> {
        let frame_bytes = fields.len() + self.0.iter().map(|(_, part)| part.len()).sum::<usize>();
        set_length(&mut fields, frame_bytes)?;
        let (fields, mut frame, mut done) = (Bytes::from(fields), Frame::new(), 0);
        frame.reserve(self.0.len() + 1);
        for (place, part) in self.0 {
            if place > done {
                frame.push(fields.slice(done..place));
            }
            frame.push(part);
            done = place;
        }
        if done < fields.len() {
            frame.push(fields.slice(done..));
        }
        Ok(frame)
    }
}

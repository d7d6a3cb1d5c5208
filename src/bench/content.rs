//! What the records hold: a key that says which record this is, and a value that follows from the key.

use std::time::Instant;

use bytes::{Buf, BufMut};

use super::Shape;

pub const KEY_BYTES: usize = 16;

#[derive(Clone, Copy)]
pub struct Key {
    /// Counted over all of the run's topics.
    pub partition: u32,
    /// Which of the partition's producers sent it.
    pub writer: u16,
    /// Which of the request's batches held it.
    pub slot: u16,
    /// How many records this writer had sent to the partition before. It wraps.
    pub number: u32,
    /// When it was meant to be sent, by [`Content::clock_us`].
    pub due_us: u32,
}

impl Key {
    pub fn write(self, mut bytes: &mut [u8]) {
        bytes.put_u32(self.partition);
        bytes.put_u16(self.writer);
        bytes.put_u16(self.slot);
        bytes.put_u32(self.number);
        bytes.put_u32(self.due_us);
    }

    pub fn read(mut bytes: &[u8]) -> Option<Key> {
        (bytes.len() == KEY_BYTES).then(|| Key {
            partition: bytes.get_u32(),
            writer: bytes.get_u16(),
            slot: bytes.get_u16(),
            number: bytes.get_u32(),
            due_us: bytes.get_u32(),
        })
    }
}

pub struct Content {
    pub shape: Shape,
    /// The values of one request. They are random, so that compression on the way gains nothing.
    values: Vec<u8>,
    origin: Instant,
}

impl Content {
    pub fn new(shape: Shape) -> Content {
        let records = usize::from(shape.batches_per_request) * shape.records_per_batch as usize;
        let mut values = vec![0; records * shape.record_bytes as usize];
        fastrand::fill(&mut values);
        Content { shape, values, origin: Instant::now() }
    }

    /// The value of a writer's record of this number, if a request has such a slot.
    pub fn value(&self, slot: u16, number: u64) -> Option<&[u8]> {
        let (per_batch, size_bytes) =
            (u64::from(self.shape.records_per_batch), self.shape.record_bytes as usize);
        let index = u64::from(slot) * per_batch + number % per_batch;
        self.values.get(index as usize * size_bytes..)?.get(..size_bytes)
    }

    /// It wraps after 71 minutes, so only differences mean anything.
    pub fn clock_us(&self, time: Instant) -> u32 {
        (time - self.origin).as_micros() as u32
    }
}

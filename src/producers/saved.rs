//! The producers of a queue, as the checkpoint keeps them.

use serde::{Deserialize, Serialize};

use super::producer::{Last, Producer};
use super::{ENTRY_BYTES, Producers, REMEMBERED_BATCHES};
use crate::batch::Offset;
use crate::store::QueueState;

/// Its batches follow, each as its size and its distance in offset and time from the one before, which take a
/// byte or two each.
#[derive(Serialize, Deserialize)]
struct Saved {
    id: i64,
    epoch: i16,
    next_sequence: i32,
    seen_ms: i64,
    last: Last,
    coordinator_epoch: i32,
    batch_count: u8,
}

impl QueueState for Producers {
    fn save(&self, since_ms: i64, out: &mut Vec<u8>) -> postcard::Result<()> {
        let changed = || self.producers.iter().filter(|producer| producer.seen_ms >= since_ms);
        postcard::to_io(&changed().count(), &mut *out)?;
        for producer @ &Producer { id, epoch, next_sequence, seen_ms, last, coordinator_epoch, .. } in
            changed()
        {
            let batch_count = producer.batch_count() as u8;
            let saved = Saved { id, epoch, next_sequence, seen_ms, last, coordinator_epoch, batch_count };
            postcard::to_io(&saved, &mut *out)?;
            let mut previous = (0i64, seen_ms);
            for number in 0..batch_count.into() {
                let this = (producer.offsets[number].0, producer.timestamps_ms[number]);
                let saved = (
                    producer.sizes[number],
                    this.0.wrapping_sub(previous.0),
                    this.1.wrapping_sub(previous.1),
                );
                postcard::to_io(&saved, &mut *out)?;
                previous = this;
            }
        }
        postcard::to_io(&self.open, out).map(drop)
    }

    fn load<'a>(&mut self, bytes: &'a [u8]) -> postcard::Result<&'a [u8]> {
        let (count, mut bytes): (usize, _) = postcard::take_from_bytes(bytes)?;
        for _ in 0..count {
            let saved: Saved;
            (saved, bytes) = postcard::take_from_bytes(bytes)?;
            let Saved { id, epoch, next_sequence, seen_ms, last, coordinator_epoch, batch_count } = saved;
            let mut producer =
                Producer { epoch, next_sequence, seen_ms, last, coordinator_epoch, ..Producer::new(id) };
            let mut this = (0i64, seen_ms);
            for number in 0..REMEMBERED_BATCHES.min(batch_count.into()) {
                let saved: (u32, i64, i64);
                (saved, bytes) = postcard::take_from_bytes(bytes)?;
                this = (this.0.wrapping_add(saved.1), this.1.wrapping_add(saved.2));
                producer.sizes[number] = saved.0;
                (producer.offsets[number], producer.timestamps_ms[number]) = (Offset(this.0), this.1);
            }
            match self.find(id) {
                Ok(index) => self.producers[index] = producer,
                Err(_) => _ = self.insert(producer),
            }
        }
        (self.open, bytes) = postcard::take_from_bytes(bytes)?;
        Ok(bytes)
    }

    fn forget_below(&mut self, start: Offset) {
        let open = &mut self.open;
        self.producers.retain_mut(|producer| {
            if start == Offset(0) || producer.offsets[0].plus(producer.sizes[0].into()) > start {
                return true;
            }
            // Its marker may be gone too, and then it only looks open.
            open.close(producer.id);
            producer.forget_sequence();
            producer.last == Last::Marker
        });
    }

    fn first_unstable(&self) -> Option<Offset> {
        self.open.iter().next().map(|(_, first)| first)
    }

    fn heap_bytes(&self) -> usize {
        self.producers.len() * ENTRY_BYTES + self.open.heap_bytes()
    }
}

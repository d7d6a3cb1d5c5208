//! The records of internal queues, as the checkpoint keeps them.
//!
//! The state machines have no snapshot format. Their state is a function of the latest record of each
//! key, so the checkpoint stores those records and recovery applies them like any others.

use foldhash::HashMap;

use crate::store::QueueId;

type Item<'a> = (QueueId, &'a [u8], Option<&'a [u8]>);

/// Records in the order of their appends, packed into one buffer.
#[derive(Default)]
pub struct Records(Vec<u8>);

impl Records {
    pub fn from_bytes(bytes: Vec<u8>) -> Self {
        Self(bytes)
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    pub fn push(&mut self, queue: QueueId, key: &[u8], value: Option<&[u8]>) {
        // Lengths and raw bytes, because serde would pass a slice's bytes one by one.
        super::put(&mut self.0, &(queue, key.len(), value.map(<[u8]>::len)));
        self.0.extend_from_slice(key);
        self.0.extend_from_slice(value.unwrap_or_default());
    }

    pub fn extend(&mut self, later: &[u8]) {
        self.0.extend_from_slice(later);
    }

    pub fn iter(&self) -> impl Iterator<Item = Item<'_>> {
        let mut rest = &self.0[..];
        std::iter::from_fn(move || {
            let (queue, key_bytes, value_bytes): (QueueId, usize, Option<usize>);
            ((queue, key_bytes, value_bytes), rest) = postcard::take_from_bytes(rest).ok()?;
            let key = rest.split_off(..key_bytes)?;
            let value = rest.split_off(..value_bytes.unwrap_or(0))?;
            Some((queue, key, value_bytes.map(|_| value)))
        })
    }

    /// The latest record of each key. Tombstones can go only if no earlier records exist elsewhere.
    pub fn compacted(&self, keep_tombstones: bool) -> Self {
        let latest: HashMap<_, _> =
            self.iter().enumerate().map(|(number, (queue, key, _))| ((queue, key), number)).collect();
        let mut compacted = Self::default();
        for (number, (queue, key, value)) in self.iter().enumerate() {
            if latest[&(queue, key)] == number && (keep_tombstones || value.is_some()) {
                compacted.push(queue, key, value);
            }
        }
        compacted
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn compaction_keeps_the_latest_of_each_key_in_order() {
        let (one, two) = (QueueId(1), QueueId(2));
        let all: [Item<'_>; 5] = [
            (one, b"a", Some(b"1")),
            (one, b"b", Some(b"2")),
            (two, b"a", Some(b"")),
            (one, b"b", None),
            (one, b"a", Some(b"3")),
        ];
        let mut records = Records::default();
        all.iter().for_each(|&(queue, key, value)| records.push(queue, key, value));
        assert!(records.iter().eq(all));
        assert!(records.compacted(true).iter().eq([all[2], all[3], all[4]]));
        assert!(records.compacted(false).iter().eq([all[2], all[4]]));
    }
}

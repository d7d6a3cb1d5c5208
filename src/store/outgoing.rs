//! What comes with a batch on its way into the log.

use super::QueueId;
use crate::batch::Marks;

/// What validation learnt of a batch.
#[derive(Clone, Copy)]
pub struct Notes<'a> {
    pub marks: Marks,
    /// Of all its keys, or of none. They save the key index reading it.
    pub key_hashes: &'a [u32],
}

impl From<Marks> for Notes<'_> {
    fn from(marks: Marks) -> Self {
        Self { marks, key_hashes: &[] }
    }
}

/// One batch of a unit.
pub struct Outgoing {
    pub queue: QueueId,
    pub batch: Vec<u8>,
    pub marks: Marks,
}

impl Outgoing {
    /// A batch of the broker's own, which no filter or index looks at.
    pub fn plain(queue: QueueId, batch: Vec<u8>) -> Self {
        Self { queue, batch, marks: Marks::NONE }
    }
}

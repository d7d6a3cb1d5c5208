//! Delayed delivery: how far it has got, what comes next, and where a record goes.
//!
//! All delayed records of the log are delivered in one order: by due time, then queue, then offset. None is due
//! before its append, so one cursor over that order says which have been. Its record is appended in one unit with
//! the records that it passes, so a crash neither loses nor repeats any.

mod agenda;
mod placement;
#[cfg(test)]
mod tests;

use bytes::Buf;

pub use self::agenda::{Agenda, Content};
pub use self::placement::partition_in_target;
use crate::batch::Offset;
use crate::store::{QueueId, Record, Timer};

const KEY: [u8; 1] = [1];
const VERSION: u8 = 0;

#[derive(Default)]
pub struct Progress {
    /// Every timer before it has been delivered, and none from it on.
    cursor: Timer,
}

impl Progress {
    pub fn cursor(&self) -> Timer {
        self.cursor
    }

    pub fn record(cursor: Timer) -> Record {
        let fields =
            [cursor.due_ms.to_be_bytes(), cursor.queue.0.to_be_bytes(), cursor.offset.0.to_be_bytes()];
        Record {
            queue: QueueId::DELAYS,
            key: KEY.into(),
            value: Some([&[VERSION], fields.as_flattened()].concat()),
        }
    }

    pub fn apply(&mut self, key: &[u8], value: Option<&[u8]>) -> Result<(), &'static str> {
        let fields =
            value.and_then(|value| value.strip_prefix(&[VERSION])).filter(|it| key == KEY && it.len() == 24);
        let mut fields = fields.ok_or("an unknown record of delayed delivery")?;
        self.cursor = Timer {
            due_ms: fields.get_i64(),
            queue: QueueId(fields.get_u64()),
            offset: Offset(fields.get_i64()),
        };
        Ok(())
    }
}

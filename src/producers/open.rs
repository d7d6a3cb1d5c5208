//! The transactions that have batches in a queue, and no marker yet.

use serde::{Deserialize, Serialize};

use crate::batch::Offset;

/// One pointer wide, since a million queues may have one and few have anything in it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct OpenTransactions(Option<Box<Oldest>>);

/// Each one's producer id and first offset, oldest first. Never empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
struct Oldest(Vec<(i64, Offset)>);

impl OpenTransactions {
    pub fn iter(&self) -> impl Iterator<Item = (i64, Offset)> {
        self.0.iter().flat_map(|list| list.0.iter().copied())
    }

    pub fn open(&mut self, producer_id: i64, first: Offset) {
        self.0.get_or_insert_default().0.push((producer_id, first));
    }

    pub fn close(&mut self, producer_id: i64) {
        self.0.take_if(|list| {
            list.0.retain(|(id, _)| *id != producer_id);
            list.0.is_empty()
        });
    }

    pub fn heap_bytes(&self) -> usize {
        self.0.as_ref().map_or(0, |list| size_of_val(&list.0[..]))
    }
}

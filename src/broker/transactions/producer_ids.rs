//! Handing out producer ids. No id is given twice: in this run or in any other, by this set or by another.

use std::ops::Range;

use crate::broker::catalog::to_record;
use crate::broker::{Broker, Pending, Sequencer};
use crate::catalog::CatalogRecord;
use crate::store::QueueId;

/// They are reserved this many at a time, so that most are handed out without a write.
const BLOCK: i64 = 1000;
const IDS_PER_SET: i64 = 1 << 52;

/// Each set counts through a range of its own, so none has to ask another.
pub(in crate::broker) fn ids_of_set(set: u32) -> Range<i64> {
    let first = i64::from(set) * IDS_PER_SET;
    first..first + IDS_PER_SET
}

impl Broker {
    /// It may be told once the catalog is committed.
    pub(super) fn take_producer_id(&self, log: &mut Sequencer<'_>, now_ms: i64) -> i64 {
        let id = log.machine().next_producer_id.max(ids_of_set(self.own_set()).start);
        log.machine_mut().next_producer_id = id + 1;
        if id >= log.machine().catalog.producer_ids_reserved_end() {
            log.append_records([to_record(&CatalogRecord::ProducerIds { reserved_end: id + BLOCK })], now_ms);
        }
        id
    }

    pub fn new_producer_id(&self) -> Pending<i64> {
        let mut log = self.store.lock();
        let value = self.take_producer_id(&mut log, self.clock.wall_ms());
        Pending { value, after: log.changed_at(QueueId::CATALOG) }
    }
}

//! Handing out producer ids. No id is given twice, in this run or in any other.

use crate::broker::catalog::to_record;
use crate::broker::{Broker, Pending, Sequencer};
use crate::catalog::CatalogRecord;
use crate::store::QueueId;

/// They are reserved this many at a time, so that most are handed out without a write.
const BLOCK: i64 = 1000;

/// It may be told once the catalog is committed.
pub(super) fn take(log: &mut Sequencer<'_>, now_ms: i64) -> i64 {
    let id = log.machine().next_producer_id;
    log.machine_mut().next_producer_id += 1;
    if id >= log.machine().catalog.producer_ids_reserved_end() {
        log.append_records([to_record(&CatalogRecord::ProducerIds { reserved_end: id + BLOCK })], now_ms);
    }
    id
}

impl Broker {
    pub fn new_producer_id(&self) -> Pending<i64> {
        let mut log = self.store.lock();
        let value = take(&mut log, self.clock.wall_ms());
        Pending { value, after: log.changed_at(QueueId::CATALOG) }
    }
}

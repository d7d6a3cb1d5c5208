//! The state machines that the log drives, and which queue feeds which.

use std::ops::Range;

use crate::batch::Batch;
use crate::catalog::Catalog;
use crate::groups::Groups;
use crate::producers::Producers;
use crate::settings::Settings;
use crate::store::{Machine, QueueId};

pub struct State {
    pub catalog: Catalog,
    pub groups: Groups,
    /// The next id to hand out. Not durable: a start skips what is left of the reserved ones.
    pub(super) next_producer_id: i64,
    producer_expiration_ms: i64,
}

impl State {
    pub(super) fn new(settings: &Settings) -> Self {
        Self {
            catalog: Catalog::new(settings.topic_defaults.clone()),
            groups: Groups::new(&settings.groups),
            next_producer_id: 0,
            producer_expiration_ms: settings.producer_id_expiration_ms,
        }
    }

    /// At `time_ms`, producers last seen before the result have expired.
    pub(super) fn producers_live_since_ms(&self, time_ms: i64) -> i64 {
        time_ms.saturating_sub(self.producer_expiration_ms)
    }
}

impl Machine for State {
    type QueueState = Producers;

    fn apply_record(
        &mut self,
        queue: QueueId,
        key: &[u8],
        value: Option<&[u8]>,
    ) -> Result<Vec<Range<QueueId>>, String> {
        if queue == QueueId::CATALOG {
            self.catalog.apply(key, value).map_err(|error| error.to_string())
        } else if queue.is_group() {
            self.groups.apply(key, value).map(|()| Vec::new()).map_err(|error| error.to_string())
        } else {
            Err(format!("a record of internal queue {queue}"))
        }
    }

    fn apply_batch(&self, producers: &mut Producers, batch: Batch<'_>, time_ms: i64) {
        producers.apply(batch, time_ms, self.producers_live_since_ms(time_ms));
    }

    fn owns(&self, queue: QueueId) -> bool {
        self.catalog.topic_of(queue).is_some()
    }
}

//! One unit of delayed records for their targets, with the cursor that passes them.
//!
//! It is packed without the store's lock, and sent only if no topic has changed or been trimmed meanwhile.

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexMap;

use crate::batch::{Batch, Builder, Codec, Marks, Offset, Timing, set_max_timestamp};
use crate::broker::{Broker, Sequencer};
use crate::catalog::Destination;
use crate::delay::{Content, Progress, partition_in_target};
use crate::store::{Outgoing, QueueId, Timer};

pub(super) struct Parcel {
    batches: Vec<Outgoing>,
    cursor: Timer,
    revision: u64,
    now_ms: i64,
}

pub(super) enum Refusal {
    Outdated,
    DiskFull,
}

/// Where the records of one delay queue go.
struct Route {
    start: Offset,
    /// Its partition, and how many its topic has.
    partition: (i32, i32),
    target: Destination,
}

impl Route {
    /// `None` if its records go nowhere.
    fn of(log: &Sequencer<'_>, queue: QueueId) -> Option<Route> {
        let catalog = &log.machine().catalog;
        let topic = catalog.topic_of(queue)?;
        // A target cannot be deleted while records wait for it, but a repair can lose it.
        let target = catalog.chain(topic).nth(1).and_then(|target| catalog.destination(target).ok());
        if target.is_none() && log.has_pending(queue) {
            tracing::error!(topic = &*topic.name, "delayed records have no target, and are passed over");
        }
        let partition = (topic.partition_of(queue)?, topic.partition_count());
        Some(Route { start: log.queue_start(queue), partition, target: target? })
    }
}

impl Parcel {
    pub fn pack(broker: &Broker, records: Vec<(Timer, &Content)>, cursor: Timer) -> Parcel {
        let mut routes = HashMap::default();
        let (revision, now_ms) = broker.store.lock_then(|log| {
            for (timer, _) in &records {
                routes.entry(timer.queue).or_insert_with(|| Route::of(log, timer.queue));
            }
            (log.revision(), log.time_ms(broker.clock.wall_ms()))
        });
        let mut parcel = Parcel { batches: Vec::new(), cursor, revision, now_ms };
        let mut open = IndexMap::<QueueId, (Builder, &Destination), RandomState>::default();
        for (timer, content) in records {
            let Some(route) = routes[&timer.queue].as_ref().filter(|route| timer.offset >= route.start)
            else {
                continue;
            };
            let target = &route.target.topic;
            let partition = partition_in_target(route.partition, content.key_hash, target.partition_count());
            let queue = target.queue(partition).expect("the partition is below the count");
            let (builder, _) = open.entry(queue).or_insert_with(|| (Builder::new(now_ms), &route.target));
            let bytes = builder.size_bytes() + Builder::RECORD_OVERHEAD_BYTES + content.bytes.len();
            if bytes > target.config.max_message_bytes && !builder.is_empty() {
                parcel.add(queue, std::mem::replace(builder, Builder::new(now_ms)), &route.target);
            }
            builder.push_content(&content.bytes);
        }
        open.into_iter().for_each(|(queue, (builder, target))| parcel.add(queue, builder, target));
        parcel
    }

    fn add(&mut self, queue: QueueId, builder: Builder, target: &Destination) {
        let config = &target.topic.config;
        let mut batch = builder.finish_in(config.codec.unwrap_or(Codec::None), config.levels);
        if config.log_append_time {
            set_max_timestamp(&mut batch, self.now_ms, true);
        }
        let marks = Batch::parse(&batch).and_then(|batch| Marks::of(batch, target.marking(), self.now_ms));
        self.batches.push(Outgoing { queue, marks: marks.expect("its records were read before"), batch });
    }

    pub fn send(mut self, broker: &Broker) -> Result<(), Refusal> {
        let mut log = broker.store.lock();
        if log.revision() != self.revision {
            return Err(Refusal::Outdated);
        }
        if !log.has_space_for(self.batches.iter().map(|it| it.batch.len()).sum()) {
            return Err(Refusal::DiskFull);
        }
        if self.batches.iter().any(|it| matches!(it.marks.timing, Timing::Due(_))) {
            broker.delays.appended.notify_one();
        }
        self.batches.extend(log.pack([Progress::record(self.cursor)], self.now_ms));
        log.append_unit(&self.batches, self.now_ms);
        Ok(())
    }
}

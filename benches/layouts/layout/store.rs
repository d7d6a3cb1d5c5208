//! Trunkline's real store with its real threads, entered where a Produce or Fetch handler enters it.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::sync::Arc;

use tokio::runtime::{self, Runtime};
use trunkline::Settings;
use trunkline::unstable::batch::{Batch, Marks, Offset};
use trunkline::unstable::broker::{AppendError, Broker, State, SystemClock};
use trunkline::unstable::store::cleaner::Step;
use trunkline::unstable::store::fs::DiskFs;
use trunkline::unstable::store::read::{self, Limits, NeedsDisk, Reach};
use trunkline::unstable::store::{Position, QueueId, Threads};
use uuid::Uuid;

use super::{Deliver, Group, Layout, Start, Want};
use crate::case::Mode;
use crate::child::Job;

const TOPIC: &str = "layouts";
/// The Java consumer's default.
const MAX_FETCH_BYTES: usize = 50 << 20;

pub struct Trunkline {
    _threads: Threads<State>,
    broker: Broker,
    /// To wait on the store's futures, and to read ahead.
    runtime: Runtime,
    first_queue: QueueId,
    batch_bytes: usize,
}

fn open_broker(Job { case, scale, dir }: &Job, cluster_after_ms: &str) -> io::Result<Broker> {
    let settings = Settings::builder()
        .set("storePathRootDir", &*dir.to_string_lossy())
        .set("flushDiskType", if case.shape.mode == Mode::Sync { "SYNC_FLUSH" } else { "ASYNC_FLUSH" })
        .set("checkpoint.interval.bytes", &*scale.checkpoint_bytes.to_string())
        .set("log.cleaner.cluster.after.ms", cluster_after_ms)
        .build()
        .map_err(io::Error::other)?;
    Broker::open(settings, Arc::new(DiskFs), Arc::new(SystemClock::default())).map_err(io::Error::other)
}

impl Trunkline {
    pub fn open(job: &Job, start: Start) -> io::Result<Self> {
        let broker = open_broker(job, "-1")?;
        let clock = broker.clock.clone();
        let threads = Threads::start(&broker.store, move || clock.wall_ms())?;
        let runtime = runtime::Builder::new_current_thread().build()?;
        if start == Start::Create {
            let created = broker.change_catalog(|catalog| {
                let mut plan = catalog.plan(usize::MAX);
                let decided = plan.create_topic(
                    Uuid::new_v4(),
                    TOPIC,
                    job.case.shape.partitions as i32,
                    BTreeMap::new(),
                );
                (decided, plan.into_records())
            });
            runtime.block_on(broker.settle(created)).expect("the topic is valid");
        }
        // A topic that never grew has one range of queues.
        let first_queue = broker.read_catalog(|catalog| catalog.topic(TOPIC)?.queue(0)).value;
        let first_queue = first_queue.ok_or_else(|| io::Error::other("the topic is lost"))?;
        Ok(Self { _threads: threads, broker, runtime, first_queue, batch_bytes: job.case.shape.batch_bytes })
    }

    fn queue(&self, partition: u32) -> QueueId {
        self.first_queue.plus(partition.into())
    }
}

impl Layout for Trunkline {
    fn append(&self, group: &Group) -> io::Result<u64> {
        if !self.broker.store.has_room() {
            self.runtime.block_on(self.broker.store.room());
        }
        let (now_ms, mut log) = (self.broker.clock.wall_ms(), self.broker.store.lock());
        for (&partition, batch) in group.partitions.iter().zip(group.bytes.chunks(group.batch_bytes())) {
            let batch = Batch::parse(batch).map_err(io::Error::other)?;
            self.broker.append(&mut log, self.queue(partition), batch, Marks::NONE.into(), now_ms).map_err(
                |error| match error {
                    AppendError::DiskFull => ErrorKind::StorageFull.into(),
                    other => io::Error::other(other),
                },
            )?;
        }
        Ok(log.end().0)
    }

    fn wait(&self, ticket: u64) {
        self.runtime.block_on(self.broker.store.committed(Position(ticket)));
    }

    fn flush(&self) -> io::Result<()> {
        self.broker.store.sync().map_err(io::Error::other)
    }

    fn end(&self, partition: u32) -> io::Result<u64> {
        Ok(self.broker.store.lock().queue(self.queue(partition)).end().0 as u64)
    }

    fn read(&self, wants: &[Want], deliver: Deliver<'_>) -> io::Result<()> {
        let log = self.broker.store.lock();
        let wants = wants.iter().map(|want| read::Want {
            queue: log.queue(self.queue(want.partition)),
            from: Offset(want.from as i64),
            max_bytes: want.batches(self.batch_bytes, usize::MAX) * self.batch_bytes,
        });
        let (wants, view) = (wants.collect::<Vec<_>>(), log.log());
        drop(log);
        let limits = Limits { min_bytes: 1, max_bytes: MAX_FETCH_BYTES, ..Limits::default() };
        let results = match read::read(&view, &wants, limits, Reach::Memory) {
            Ok(results) => results.unwrap_or_default(),
            Err(NeedsDisk) => {
                let results = read::read(&view, &wants, limits, Reach::Disk).expect("it may use the disk");
                let results = results.unwrap_or_default();
                let ahead = read::wants_ahead(&view, wants, &results);
                if !ahead.is_empty() {
                    self.runtime.spawn_blocking(move || read::read_ahead(&view, &ahead));
                }
                results
            }
        };
        for (number, result) in results.into_iter().enumerate() {
            result.error.map_or(Ok(()), |error| Err(io::Error::other(error)))?;
            result.parts.iter().for_each(|part| deliver(number, part));
        }
        Ok(())
    }
}

/// Lets the cleaner cluster what it finds worth it in a closed store. Returns the bytes that it wrote.
pub fn cluster(job: &Job) -> io::Result<u64> {
    let Broker { store, clock, .. } = open_broker(job, "0")?;
    // The open segment is never rewritten.
    store.lock().roll();
    store.checkpoint().map_err(io::Error::other)?;
    let mut written_bytes = 0;
    loop {
        match store.clean(clock.wall_ms(), &mut ()).map_err(io::Error::other)? {
            Step::Cleaned(cleaned) => written_bytes += cleaned.written_bytes,
            Step::Rolled => {}
            Step::Idle => return store.close().map(|()| written_bytes).map_err(io::Error::other),
        }
    }
}

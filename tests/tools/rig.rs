//! A broker in this process, on a simulated disk and a clock that the test moves.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use trunkline::Settings;
use trunkline::unstable::batch::{Batch, Builder, Header, Marks, Offset, Outcome};
use trunkline::unstable::broker::transactions::Transactor;
use trunkline::unstable::broker::{Broker, Clock, NextDelivery, offline};
use trunkline::unstable::store::cleaner::Step;
use trunkline::unstable::store::fs::{Access, Fs, SimulatedFs};
use trunkline::unstable::store::offline::{Met, Selection, Stopped, Verification};
use trunkline::unstable::store::repair::Report;
use trunkline::unstable::store::{Position, QueueId, StoreError};
use trunkline::unstable::transactions::{Producer, Protocol};
use uuid::Uuid;

pub const START_MS: i64 = 1_700_000_000_000;

pub fn settings_at(root: &str) -> Settings {
    let builder = Settings::builder()
        .set("log.dirs", root)
        .set("offsets.topic.num.partitions", 1)
        .set("transaction.state.log.num.partitions", 1)
        .set("flushDiskType", "ASYNC_FLUSH");
    let mut settings = builder.build().unwrap();
    let store = settings.store_mut();
    (store.segment_bytes, store.segment_index_bytes) = (16 << 10, 16 << 10);
    (store.erase_deadline_ms, store.key_map_bytes) = (0, 4 << 10);
    settings
}

pub static SETTINGS: std::sync::LazyLock<Settings> = std::sync::LazyLock::new(|| settings_at("/data"));

pub struct Hands(AtomicI64);

impl Clock for Hands {
    fn wall_ms(&self) -> i64 {
        self.0.load(Relaxed)
    }

    fn steady_ms(&self) -> i64 {
        self.wall_ms() - START_MS
    }
}

pub struct Rig {
    pub broker: Broker,
    clock: Arc<Hands>,
}

/// A transactional producer.
pub struct Writer {
    name: &'static str,
    protocol: Protocol,
    producer: Producer,
}

impl Writer {
    fn transactor(&self) -> Transactor<'static> {
        Transactor { transactional_id: self.name, producer_id: self.producer.id, epoch: self.producer.epoch }
    }
}

impl Rig {
    pub fn open(disk: &SimulatedFs, now_ms: i64) -> Result<Rig, StoreError> {
        Rig::open_with(&SETTINGS, Arc::new(disk.clone()), now_ms)
    }

    pub fn open_with(settings: &Settings, fs: Arc<dyn Fs>, now_ms: i64) -> Result<Rig, StoreError> {
        let clock = Arc::new(Hands(now_ms.into()));
        Ok(Rig { broker: Broker::open(settings.clone(), fs, clock.clone())?, clock })
    }

    /// Returns the new time.
    pub fn pass(&self, time_ms: i64) -> i64 {
        self.clock.0.fetch_add(time_ms, Relaxed) + time_ms
    }

    pub fn create(&self, name: &str, partitions: i32, configs: &[(&str, &str)]) {
        let overrides = configs.iter().map(|&(key, value)| (key.into(), value.into())).collect();
        let id = Uuid::from_u128(crc32fast::hash(name.as_bytes()).into());
        let _ = self
            .broker
            .plan_catalog(false, |_, plan| plan.create_topic(id, name, partitions, overrides).unwrap());
    }

    pub fn delete(&self, name: &str) {
        let _ = self
            .broker
            .plan_catalog(false, |catalog, plan| plan.delete_topic(catalog.topic(name).unwrap()).unwrap());
    }

    pub fn queue(&self, topic: &str, partition: i32) -> QueueId {
        self.broker.read_catalog(|catalog| catalog.topic(topic).unwrap().queue(partition).unwrap()).value
    }

    /// Writes one record, given as `key=value` and any headers after it in the same form, with spaces between.
    pub fn write(&self, topic: &str, partition: i32, record: &str) -> Offset {
        self.append(topic, partition, record, Builder::new(self.pass(1)))
    }

    fn append(&self, topic: &str, partition: i32, record: &str, mut builder: Builder) -> Offset {
        let mut pairs = record.split(' ').map(|pair| pair.split_once('=').unwrap());
        let ((key, value), now_ms) = (pairs.next().unwrap(), self.pass(0));
        let headers = pairs.map(|(key, value)| Header { key: key.as_bytes(), value: Some(value.as_bytes()) });
        builder.push_record(now_ms, Some(key.as_bytes()), Some(value.as_bytes()), &Vec::from_iter(headers));
        let (bytes, queue) = (builder.finish(), self.queue(topic, partition));
        let destination =
            self.broker.read_catalog(|it| it.destination(it.topic(topic).unwrap())).value.unwrap();
        let batch = Batch::parse(&bytes).unwrap();
        let marks = Marks::of(batch, destination.marking(), now_ms).unwrap();
        self.broker
            .append(&mut self.broker.store.lock(), queue, batch, marks.into(), now_ms)
            .unwrap()
            .base_offset
    }

    pub fn writer(&self, name: &'static str, protocol: Protocol) -> Writer {
        Writer { name, protocol, producer: self.broker.init_transactions(name, None, 600_000).value.unwrap() }
    }

    pub fn write_as(&self, writer: &Writer, topic: &str, partition: i32, record: &str) -> Offset {
        let (queue, now_ms, Producer { id, epoch }) =
            (self.queue(topic, partition), self.pass(1), writer.producer);
        let mut log = self.broker.store.lock();
        self.broker.enrol(&mut log, writer.transactor(), [queue]).unwrap();
        let known = log.queue_state(queue).describe(id, 0).filter(|known| known.epoch == epoch);
        let sequence = known.map_or(0, |known| known.last_sequence + 1);
        drop(log);
        self.append(
            topic,
            partition,
            record,
            Builder::new(now_ms).producer(id, epoch, sequence).transactional(),
        )
    }

    pub fn end(&self, writer: &mut Writer, outcome: Outcome) {
        self.pass(1);
        writer.producer =
            self.broker.end_transaction(writer.transactor(), outcome, writer.protocol).value.unwrap();
    }

    /// Seals the open segment.
    pub fn roll(&self) {
        self.broker.store.lock().roll();
        self.broker.store.checkpoint().unwrap();
    }

    pub fn clean(&self) {
        self.broker.store.sync().unwrap();
        while self.broker.store.clean(self.pass(1), &mut ()).unwrap() != Step::Idle {}
    }

    pub fn index(&self) {
        while self.broker.store.update_indexes(&mut ()).unwrap() {}
    }

    /// Moves the clock on until every delayed record is delivered, and returns how many steps failed.
    pub fn deliver_all(&self) -> usize {
        let mut failures = 0;
        for _ in 0..100 {
            self.index();
            match self.broker.deliver_due() {
                Ok(NextDelivery::Never) => return self.broker.store.sync().map(|()| failures).unwrap(),
                Ok(NextDelivery::At(at_ms)) => _ = self.pass((at_ms - self.pass(0)).max(1)),
                Ok(NextDelivery::Now) | Err(StoreError::Interrupted) => {}
                Err(_) => {
                    failures += 1;
                    self.pass(5000);
                }
            }
        }
        panic!("deliveries never end");
    }

    pub fn close(self) {
        self.index();
        self.broker.store.close().unwrap();
    }
}

pub fn verify(fs: &(impl Fs + Clone)) -> Verification {
    let store = Stopped::open(SETTINGS.clone().store_mut(), Arc::new(fs.clone())).unwrap();
    offline::verify(&SETTINGS, &store, &mut ()).unwrap().0
}

#[track_caller]
pub fn assert_healthy(fs: &(impl Fs + Clone)) {
    let found = verify(fs);
    assert!(found.log.is_healthy() && found.findings.is_empty(), "{:?} {:?}", found.log, found.findings);
}

pub fn repair(fs: &(impl Fs + Clone)) -> Result<Report, StoreError> {
    let (mut repair, _) = offline::plan_repair(&SETTINGS, Arc::new(fs.clone()), &mut ())?;
    let report = std::mem::take(&mut repair.report);
    repair.carry_out(&mut ()).map(|_| report)
}

pub struct Located {
    pub path: PathBuf,
    pub places: Range<u64>,
    pub queue: QueueId,
    pub offset: Offset,
}

/// Every entry of a stopped store.
pub fn entries(disk: &SimulatedFs) -> Vec<Located> {
    let store = Stopped::open(SETTINGS.clone().store_mut(), Arc::new(disk.clone())).unwrap();
    let all = Selection {
        queues: Vec::from_iter(Some(QueueId(0)..QueueId(u64::MAX))),
        positions: Position(0)..=Position(u64::MAX),
        append_times_ms: i64::MIN..=i64::MAX,
    };
    let mut found = Vec::new();
    let each = |met: Met<'_>| {
        if let Met::Entry { path, places, queue, batch, .. } = met {
            found.push(Located { path: path.to_owned(), places, queue, offset: batch.base_offset() });
        }
        std::ops::ControlFlow::Continue(())
    };
    offline::walk(&SETTINGS, &store, &all, &mut (), each).unwrap();
    found
}

/// Every file under a directory, in order, with its size.
pub fn files_under(disk: &SimulatedFs, dir: &Path) -> Vec<(PathBuf, u64)> {
    let mut names = disk.list(dir).unwrap();
    names.sort();
    let visit = |path: PathBuf| match disk.list(&path) {
        Ok(_) => files_under(disk, &path),
        Err(_) => vec![(path.clone(), disk.open(&path, Access::Read).unwrap().size().unwrap())],
    };
    names.iter().map(|name| dir.join(name)).flat_map(visit).collect()
}

//! The small store that the targets start from: a clustered, a sealed and an open segment, every kind of index and
//! of internal record, and a checkpoint with an increment.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};

use trunkline::Settings;
use trunkline::unstable::broker::{Broker, Clock};
use trunkline::unstable::store::StoreError;
use trunkline::unstable::store::cleaner::Step;
use trunkline::unstable::store::fs::{Access, Fs, SimulatedFs};
use uuid::Uuid;

use super::session::Session;
use super::wire::Wire;

pub const NOW_MS: i64 = 1_700_000_000_000;
pub const COMMIT_LOG: &str = "/data/commitlog";
pub const CHECKPOINT: &str = "/data/checkpoint";
pub const INDEX_DIRS: [&str; 3] = ["/data/consumequeue", "/data/index", "/data/index/timers"];

/// Names of one letter, which a mutation can hit.
pub const TOPICS: [(&str, &[(&str, &str)]); 5] = [
    ("a", &[]),
    ("c", &[("cleanup.policy", "compact")]),
    ("d", &[("delay.target", "a")]),
    ("t", &[("ttl.enable", "true")]),
    ("v", &[("view.source", "a"), ("view.filter", "a")]),
];

pub static SETTINGS: LazyLock<Settings> = LazyLock::new(|| {
    let builder = Settings::builder()
        .set("log.dirs", "/data")
        .set("cluster.id", "AAAAAAAAAAAAAAAAAAAAAQ")
        .set("offsets.topic.num.partitions", 1)
        .set("transaction.state.log.num.partitions", 1)
        .set("group.initial.rebalance.delay.ms", 0)
        .set("authorizer.class.name", "StandardAuthorizer")
        .set("allow.everyone.if.no.acl.found", true)
        .set("max.partitions", 1000);
    let mut settings = builder.build().unwrap();
    let store = settings.store_mut();
    (store.segment_bytes, store.segment_index_bytes) = (32 << 10, 32 << 10);
    (store.erase_deadline_ms, store.key_map_bytes) = (0, 4 << 10);
    settings
});

static DISK: LazyLock<SimulatedFs> = LazyLock::new(|| {
    let disk = SimulatedFs::new(0);
    let wire = &mut Wire::open(&disk);
    let broker = wire.broker.clone();
    let _ = broker.plan_catalog(false, |_, plan| {
        for (name, configs) in TOPICS {
            let overrides = configs.iter().map(|&(key, value)| (key.into(), value.into())).collect();
            plan.create_topic(topic_id(name), name, 2, overrides).unwrap();
        }
    });
    for round in 0..2 {
        Session::new(&broker, round, 0).all().iter().flatten().for_each(|frame| _ = wire.send(frame));
        broker.store.lock().roll();
        broker.store.checkpoint().unwrap();
        while round == 0 && broker.store.clean(NOW_MS, &mut ()).unwrap() != Step::Idle {}
    }
    Session::new(&broker, 2, 0).records().iter().for_each(|frame| _ = wire.send(frame));
    while broker.store.update_indexes(&mut ()).unwrap() {}
    broker.store.close().unwrap();
    disk.fork()
});

/// The milliseconds that have passed.
#[derive(Default)]
pub struct ManualClock(pub AtomicI64);

impl Clock for ManualClock {
    fn wall_ms(&self) -> i64 {
        NOW_MS + self.steady_ms()
    }

    fn steady_ms(&self) -> i64 {
        self.0.load(Relaxed)
    }
}

pub fn topic_id(name: &str) -> Uuid {
    Uuid::from_bytes([name.as_bytes()[0]; 16])
}

/// A copy of the store.
pub fn disk() -> SimulatedFs {
    DISK.fork()
}

pub fn open(disk: &SimulatedFs, clock: Arc<ManualClock>) -> Result<Broker, StoreError> {
    Broker::open(SETTINGS.clone(), Arc::new(disk.clone()), clock)
}

/// The files of a directory that belong to segments, oldest first.
pub fn segment_files(disk: &SimulatedFs, dir: &str) -> Vec<PathBuf> {
    let names = disk.list(dir.as_ref()).unwrap().into_iter().filter(|name| name.parse::<u64>().is_ok());
    let mut paths: Vec<_> = names.map(|name| Path::new(dir).join(name)).collect();
    paths.sort();
    paths
}

pub fn remove_derived_files(disk: &SimulatedFs) {
    let indexes = INDEX_DIRS.iter().flat_map(|dir| segment_files(disk, dir));
    indexes.chain([CHECKPOINT.into()]).for_each(|path| disk.remove(&path).unwrap());
}

pub fn read(disk: &SimulatedFs, path: &Path) -> Vec<u8> {
    let file = disk.open(path, Access::Read).unwrap();
    file.read(0..file.size().unwrap()).unwrap()
}

pub fn write(disk: &SimulatedFs, path: &Path, bytes: &[u8]) {
    disk.open(path, Access::Create).unwrap().write_at(bytes, 0).unwrap();
}

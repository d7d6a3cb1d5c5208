//! One seed's world: the disk, the clock, the model and the clients, which all outlive the broker.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};

use fastrand::Rng;
use trunkline::Settings;
use trunkline::unstable::broker::{Broker, Clock, Pending};
use trunkline::unstable::settings::FlushMode;
use trunkline::unstable::store::fs::SimulatedFs;
use trunkline::unstable::store::{Position, QueueId, StoreError};

use super::expected::Sent;
use super::history::History;
use super::reader::Reader;
use super::rot::Rot;

pub const ROOT: &str = "/data";
/// Where the log is by default, and where some seeds put it, out of reach of the data directory's syncs.
const COMMIT_LOGS: [&str; 2] = ["/data/commitlog", "/other/disk/commitlog"];
pub const CONSUME_QUEUE: &str = "/data/consumequeue";
pub const CHECKPOINT: &str = "/data/checkpoint";
pub const GROUP_QUEUES: u32 = 2;

static SETTINGS: LazyLock<Settings> = LazyLock::new(|| {
    let builder = Settings::builder().set("log.dirs", ROOT).set("cluster.id", "AAAAAAAAAAAAAAAAAAAAAQ");
    let builder =
        builder.set("producer.id.expiration.ms", i32::MAX).set("transactional.id.expiration.ms", i32::MAX);
    let builder = builder.set("transaction.state.log.num.partitions", 2);
    builder.set("offsets.topic.num.partitions", GROUP_QUEUES).build().unwrap()
});

pub struct ManualClock(pub AtomicI64);

impl Clock for ManualClock {
    fn wall_ms(&self) -> i64 {
        self.0.load(Relaxed)
    }

    fn steady_ms(&self) -> i64 {
        0
    }
}

pub struct Run {
    pub rng: Rng,
    pub disk: SimulatedFs,
    pub clock: Arc<ManualClock>,
    pub settings: Settings,
    pub has_cleaner: bool,
    pub has_transactions: bool,
    pub has_shares: bool,
    pub history: History,
    /// Every batch that was ever appended, kept or not.
    pub appended: Vec<Rc<Sent>>,
    /// The checkpoint may have been lost, and with it the producers whose batches are gone.
    pub may_forget: bool,
    /// That of the last broker to have served.
    pub epoch: i32,
    /// The producer ids that clients were told, each with its present epoch.
    pub producers: BTreeMap<i64, i16>,
    pub untold_producers: Vec<Pending<i64>>,
    /// Idempotent batches that may be sent again, each with the epoch in which it was first sent.
    pub retries: Vec<(QueueId, Rc<Sent>, i32)>,
    /// Readers that have their views and have not read yet.
    pub readers: Vec<Reader>,
    pub views_taken: u64,
    pub rewrites: u64,
    /// An earlier copy of a derived file.
    pub backup: Option<(PathBuf, Vec<u8>)>,
    /// Acknowledged changes that the last power cut was free to take.
    pub at_risk: usize,
    /// The page cache holds what a killed broker left, and no recovery has finished since.
    pub is_killed: bool,
    /// The synced mark has been moved at least this far.
    pub marked: Position,
    /// A bit of the log or of `meta` that is flipped until the next start has met it.
    pub rot: Option<Rot>,
    /// The copies of torn writes that a start has told of.
    pub set_aside: BTreeSet<String>,
    /// The disk is so small that producers may be refused.
    pub is_cramped: bool,
    pub power_cuts: u64,
    /// The kinds of event that have happened.
    pub events: BTreeSet<&'static str>,
    pub is_verbose: bool,
}

impl Run {
    pub fn new(seed: u64) -> Run {
        let mut rng = Rng::with_seed(seed);
        let mut run = Run {
            disk: SimulatedFs::new(rng.u64(..)),
            rng,
            clock: Arc::new(ManualClock(AtomicI64::new(1_700_000_000_000))),
            settings: SETTINGS.clone(),
            has_cleaner: false,
            has_transactions: false,
            has_shares: false,
            history: History::default(),
            appended: Vec::new(),
            may_forget: false,
            views_taken: 0,
            rewrites: 0,
            epoch: -1,
            producers: BTreeMap::new(),
            untold_producers: Vec::new(),
            retries: Vec::new(),
            readers: Vec::new(),
            backup: None,
            at_risk: 0,
            is_killed: false,
            marked: Position(0),
            rot: None,
            set_aside: BTreeSet::new(),
            is_cramped: false,
            power_cuts: 0,
            events: BTreeSet::new(),
            is_verbose: false,
        };
        run.settings.store_mut().commit_log_dir = COMMIT_LOGS[usize::from(seed % 4 == 3)].into();
        run.choose_settings();
        run
    }

    pub fn choose_settings(&mut self) {
        let (rng, store) = (&mut self.rng, self.settings.store_mut());
        store.flush = if rng.u8(..3) == 0 { FlushMode::Async } else { FlushMode::Sync };
        store.segment_bytes = rng.choice([700, 2000, 2000, 6000, 100_000]).unwrap();
        store.segment_index_bytes = 32 * rng.choice([4, 16, 1000, 1000]).unwrap();
        store.checkpoint_bytes = rng.choice([500, 4000, 20_000, 1 << 30]).unwrap();
        store.erase_deadline_ms = rng.choice([0, 300, 30_000, 30_000]).unwrap();
        store.cluster_after_ms = rng.choice([Some(0), Some(100), None]).unwrap();
        store.key_map_bytes = rng.choice([200, 1 << 20, 1 << 20]).unwrap();
        store.retention_check_interval_ms = rng.choice([10, 300_000]).unwrap();
    }

    /// A world that goes its own way from here. No broker may be running.
    pub fn fork(&self) -> Run {
        Run {
            rng: self.rng.clone(),
            disk: self.disk.fork(),
            clock: Arc::new(ManualClock(self.clock.wall_ms().into())),
            settings: self.settings.clone(),
            history: self.history.clone(),
            appended: self.appended.clone(),
            producers: self.producers.clone(),
            untold_producers: Vec::new(),
            retries: self.retries.clone(),
            readers: Vec::new(),
            backup: None,
            rot: None,
            set_aside: self.set_aside.clone(),
            power_cuts: 0,
            events: BTreeSet::new(),
            ..*self
        }
    }

    /// Takes over the tally of a fork.
    pub fn join(&mut self, mut fork: Run) {
        self.events.append(&mut fork.events);
        self.power_cuts += fork.power_cuts;
    }

    pub fn commit_log(&mut self) -> PathBuf {
        self.settings.store_mut().commit_log_dir.clone()
    }

    pub fn open(&self, disk: &SimulatedFs) -> Result<Broker, StoreError> {
        Broker::open(self.settings.clone(), Arc::new(disk.clone()), self.clock.clone())
    }

    /// Whether the fault that this life was given has struck.
    pub fn is_stricken(&self) -> bool {
        self.disk.is_off() || self.disk.has_failed_sync() || self.disk.has_failed_write()
    }

    /// Returns whether a step succeeded. Nothing but a fault may make it fail.
    pub fn survives(&self, step: &str, result: Result<(), StoreError>) -> bool {
        self.trace(format_args!("{step}: {result:?}"));
        result.inspect_err(|error| assert!(self.is_stricken(), "{step} failed: {error}")).is_ok()
    }

    pub fn one_in(&mut self, cases: u32) -> bool {
        self.rng.u32(..cases) == 0
    }

    pub fn note(&mut self, event: &'static str) {
        self.trace(event);
        self.events.insert(event);
    }

    pub fn note_if(&mut self, happened: bool, event: &'static str) {
        if happened {
            self.note(event);
        }
    }

    pub fn trace(&self, line: impl Display) {
        if self.is_verbose {
            println!("{:5} {line}", self.disk.operations());
        }
    }
}

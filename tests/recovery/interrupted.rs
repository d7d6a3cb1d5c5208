//! Seeded damage on a simulated disk, and a repair whose power is cut at every step.

use std::collections::BTreeSet;
use std::sync::Arc;

use trunkline::Settings;
use trunkline::unstable::batch::Marks;
use trunkline::unstable::batch::{Epoch, Offset};
use trunkline::unstable::broker::{self, SystemClock};
use trunkline::unstable::store::cleaner::Step;
use trunkline::unstable::store::fs::{Access, Fs, SimulatedFs};
use trunkline::unstable::store::read::{self, Limits, Reach, Want};
use trunkline::unstable::store::{QueueId, StoreError};

use super::*;
use crate::harness::{batch_of, records_in};

const QUEUES: u64 = 4;

/// A record, by its queue and offset.
type Name = (u64, i64);

fn settings() -> Settings {
    // Segments of 32 entries.
    Settings::builder().set("log.dirs", "/data").set("mappedFileSizeConsumeQueue", 1024).build().unwrap()
}

fn open(disk: &SimulatedFs) -> Result<broker::Broker, StoreError> {
    broker::Broker::open(settings(), Arc::new(disk.clone()), Arc::new(SystemClock::default()))
}

fn repair(disk: &SimulatedFs) -> Result<bool, StoreError> {
    let (repair, _) = broker::offline::plan_repair(&settings(), Arc::new(disk.clone()), &mut ())?;
    let is_healthy = repair.report.is_healthy();
    repair.carry_out(&mut ()).map(|_| is_healthy)
}

/// Writes a topic in each of two epochs, and leaves a checkpoint at the end of either or of neither.
/// In half the cases a third topic is written and deleted, and the cleaner leaves clustered segments.
fn fill(disk: &SimulatedFs, random: &mut fastrand::Rng) {
    for (name, queues) in [("first", 2), ("second", QUEUES)] {
        let broker = open(disk).unwrap();
        let has_doomed = name == "second" && random.bool();
        let _ = broker.change_catalog(|catalog| {
            let mut plan = catalog.plan(100);
            plan.create_topic(uuid::Uuid::new_v4(), name, 2, BTreeMap::new()).unwrap();
            if has_doomed {
                plan.create_topic(uuid::Uuid::new_v4(), "doomed", 1, BTreeMap::new()).unwrap();
            }
            ((), plan.into_records())
        });
        for _ in 0..40 {
            let (queue, mut log) = (QueueId::FIRST_USER.plus(random.u64(..queues)), broker.store.lock());
            let value = format!("{queue}/{}", log.queue(queue).appended_end());
            log.append(queue, &batch_of(&[value]), Marks::NONE.into(), 0);
            if has_doomed {
                log.append(QueueId::FIRST_USER.plus(QUEUES), &batch_of(&[[1; 400]]), Marks::NONE.into(), 0);
            }
        }
        broker.store.sync().unwrap();
        broker.store.upkeep().unwrap();
        if has_doomed {
            let _ = broker.change_catalog(|catalog| {
                let mut plan = catalog.plan(100);
                plan.delete_topic(catalog.topic("doomed").unwrap()).unwrap();
                ((), plan.into_records())
            });
            broker.store.sync().unwrap();
            let clean = || broker.store.clean(broker.clock.wall_ms(), &mut ()).unwrap();
            assert!(matches!(clean(), Step::Cleaned(_)));
            while clean() != Step::Idle {}
        }
        if random.bool() {
            broker.store.close().unwrap();
        }
    }
}

/// Harms one file, and returns the records that this destroys.
fn harm(disk: &SimulatedFs, path: &Path, random: &mut fastrand::Rng) -> Vec<Name> {
    let file = disk.open(path, Access::Write).unwrap();
    let mut old = vec![0; (file.size().unwrap() as usize).min(64 << 10)];
    file.read_at(&mut old, 0).unwrap();
    let (entries, mut new) = (entries_in(&old), old.clone());
    let end = entries.last().map_or(FIRST_PLACE, |last| last.places.end);
    let start = random.usize(FIRST_PLACE - 200..end);
    match random.u8(..6) {
        0 => new.clear(),
        1 => new.truncate(start),
        2 => new[start] ^= 1 << random.u8(..8),
        3 => new[start..end.min(start + 512)].fill(0),
        4 => random.fill(&mut new[start..end.min(start + 300)]),
        _ => new[random.usize(..BLOCK_BYTES)..start].fill(0),
    }
    file.set_size(0).and_then(|()| file.write_at(&new, 0)).and_then(|()| file.sync()).unwrap();
    if new.is_empty() && random.bool() {
        disk.remove(path).unwrap();
    }
    let lost =
        entries.into_iter().filter(|entry| new.get(entry.places.clone()) != old.get(entry.places.clone()));
    lost.map(|entry| (entry.queue, entry.offset)).collect()
}

/// Starts a broker, checks its counters, and returns the records that its topics serve.
fn served(disk: &SimulatedFs) -> BTreeSet<Name> {
    let broker = open(disk).unwrap();
    let (log, mut names) = (broker.store.lock(), BTreeSet::new());
    assert!(log.epoch() > Epoch(1));
    for queue in (0..QUEUES).map(|number| QueueId::FIRST_USER.plus(number)) {
        let want = Want { queue: log.queue(queue), from: Offset(0), max_bytes: 1 << 20 };
        let limits = Limits { max_bytes: 1 << 20, ..Limits::default() };
        let batches = read::read(&log.log(), &[want], limits, Reach::Disk).unwrap().unwrap().remove(0);
        assert!(!batches.is_partial);
        for record in records_in(&batches.parts.concat()) {
            assert!(queue < log.machine().catalog.next_queue());
            assert_eq!(record.text(), format!("{queue}/{}", record.offset));
            assert!(names.last() < Some(&(queue.0, record.offset)));
            names.insert((queue.0, record.offset));
        }
    }
    names
}

/// A damaged disk, and the records that are intact on it.
fn damaged(seed: u64) -> (SimulatedFs, BTreeSet<Name>) {
    let (disk, mut random) = (SimulatedFs::new(seed), fastrand::Rng::with_seed(seed));
    fill(&disk, &mut random);
    let mut intact = served(&disk.fork());
    assert_eq!(intact.len(), 80);
    let log = Path::new("/data/commitlog");
    let mut names = disk.list(log).unwrap();
    names.sort();
    random.shuffle(&mut names);
    for name in &names[..random.usize(1..names.len())] {
        harm(&disk, &log.join(name), &mut random).iter().for_each(|lost| _ = intact.remove(lost));
        if random.bool() {
            let _ = disk.remove(&Path::new("/data/consumequeue").join(name));
        }
    }
    if random.u8(..4) == 0 {
        disk.remove(Path::new("/data/meta")).unwrap();
    }
    for dir in ["/data", "/data/commitlog", "/data/consumequeue"] {
        disk.sync_dir(Path::new(dir)).unwrap();
    }
    (disk, intact)
}

#[test]
fn after_a_repair_every_intact_record_is_served() {
    for seed in 0..200 {
        let (disk, intact) = damaged(seed);
        repair(&disk).unwrap_or_else(|error| panic!("seed {seed}: {error}"));
        disk.power_on();
        assert!(repair(&disk).unwrap(), "seed {seed}");
        assert_eq!(served(&disk), intact, "seed {seed}");
    }
}

#[test]
fn a_repair_can_be_interrupted_at_any_step_and_run_again() {
    for seed in 0..8 {
        let (damaged, intact) = damaged(seed);
        for steps in 1.. {
            let disk = damaged.fork();
            disk.cut_power_after(steps);
            if repair(&disk).is_ok() {
                break;
            }
            assert!(disk.is_off(), "seed {seed}, step {steps}");
            if steps % 3 == 0 {
                disk.kill_process()
            } else {
                disk.power_on()
            }
            // A start that comes before the second repair may refuse, but may not do harm.
            if steps % 2 == 0 {
                assert!(open(&disk).err().is_none_or(|error| error.is_damage()), "seed {seed}, step {steps}");
            }
            repair(&disk).unwrap_or_else(|error| panic!("seed {seed}, step {steps}: {error}"));
            disk.power_on();
            assert_eq!(served(&disk), intact, "seed {seed}, step {steps}");
        }
    }
}

//! A repair and a backup, each interrupted at every one of its file operations and then run again.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use trunkline::Settings;
use trunkline::unstable::broker::{Broker, offline};
use trunkline::unstable::store::backup::Copy;
use trunkline::unstable::store::fs::{Access, Fs, SimulatedFs};
use trunkline::unstable::store::{QueueId, StoreError};

use super::faults::contents;
use super::rot::{FIRST_PLACE, read_all};
use super::run::{ROOT, Run};

pub const CHANGED_BY_A_CUT: &str = "a power cut undid what was reported as done";

#[test]
fn a_repair_that_is_interrupted_ends_as_one_that_is_not() {
    super::explore(0..2, interrupted_repair, &[]);
}

#[test]
fn a_backup_is_whole_or_says_that_it_is_not() {
    super::explore(0..1, interrupted_backup, &[]);
}

/// Three segments, of which the last is open.
fn fill(run: &mut Run) -> Broker {
    let broker = run.begin();
    for _ in 0..2 {
        broker.store.lock().roll();
        (0..2).for_each(|_| run.write_durably(&broker));
    }
    broker
}

pub fn interrupted_repair(run: &mut Run) {
    fill(run).store.close().unwrap();
    run.kill();
    let (dir, disk) = (run.commit_log(), run.disk.clone());
    let segments = kept_files(&disk, &dir);
    let (path, bytes) = segments.iter().nth(run.rng.usize(1..3)).unwrap();
    disk.flip_bit(path, run.rng.usize(FIRST_PLACE..bytes.len()) as u64, 0);
    // Without its indexes, only the repair's own records say where a queue ended.
    super::faults::derived_files(&disk)
        .iter()
        .filter(|_| run.one_in(3))
        .for_each(|it| disk.remove(it).unwrap());
    if run.rng.bool() {
        disk.remove(&Path::new(ROOT).join("meta")).unwrap();
    }
    if run.rng.bool() {
        disk.open(&dir.join(format!("{:020}", 1)), Access::Create).unwrap();
    }
    [ROOT.as_ref(), &*dir].into_iter().for_each(|dir| disk.sync_dir(dir).unwrap());
    disk.power_on();

    let repair = |disk: &SimulatedFs| {
        let (repair, _) = offline::plan_repair(&run.settings, Arc::new(disk.clone()), &mut ())?;
        repair.carry_out(&mut ()).map(drop)
    };
    let expected = disk.fork();
    repair(&expected).unwrap();
    let expected = holdings(&run.open(&expected).unwrap());
    interrupt_everywhere(
        &disk,
        repair,
        |_| false,
        |disk| {
            assert!(
                holdings(&run.open(disk).unwrap()) == expected,
                "an interruption changed what a repair kept"
            );
        },
    );
}

pub fn interrupted_backup(run: &mut Run) {
    let (destination, broker) = (run.disk.fork(), fill(run));
    let mut snapshot = broker.store.snapshot();
    let bytes: Vec<_> = std::iter::from_fn(|| snapshot.read(&broker.store).unwrap()).collect();
    let mut settings = Settings::builder().set("log.dirs", "/backups/first").build().unwrap();
    let store = settings.store_mut().clone();
    let back_up = |disk: &SimulatedFs| {
        let fs = Arc::new(disk.clone());
        let mut copy = Copy::begin(&store, fs.clone(), snapshot.files.clone())?;
        bytes.iter().try_for_each(|piece| copy.write(piece).map(drop))?;
        offline::finish_backup(
            &settings,
            fs,
            copy,
            (broker.store.identity().log.clone(), snapshot.end),
            &mut (),
        )
    };
    let check = |disk: &SimulatedFs| {
        let restored = Broker::open(settings.clone(), Arc::new(disk.clone()), run.clock.clone());
        assert!(
            restored.is_ok_and(|it| holdings(&it) == holdings(&broker)),
            "a backup is neither whole nor marked"
        );
    };
    let is_whole = |disk: &SimulatedFs| {
        let is_whole = Copy::check_destination(Arc::new(disk.clone()), &store.root).is_err();
        is_whole.then(|| check(disk)).is_some()
    };
    interrupt_everywhere(&destination, back_up, is_whole, check);
}

/// Goes from the last operation to the first. `is_done` says whether an interrupted command needs no second run.
fn interrupt_everywhere(
    original: &SimulatedFs,
    command: impl Fn(&SimulatedFs) -> Result<(), StoreError>,
    is_done: impl Fn(&SimulatedFs) -> bool,
    check: impl Fn(&SimulatedFs),
) {
    let check_lasts = |disk: &SimulatedFs| {
        let before = kept_files(disk, "/".as_ref());
        disk.power_on();
        let after = kept_files(disk, "/".as_ref());
        let changed = before.keys().chain(after.keys()).find(|path| before.get(*path) != after.get(*path));
        assert_eq!(changed, None, "{CHANGED_BY_A_CUT}");
        check(disk);
    };
    let whole = original.fork();
    command(&whole).unwrap();
    let operations = whole.operations() - original.operations();
    check_lasts(&whole);
    for cut in (1..=operations).rev() {
        for restart in [SimulatedFs::kill_process, SimulatedFs::power_on] {
            let disk = original.fork();
            disk.reseed(operations * cut);
            disk.cut_power_after(cut);
            assert!(command(&disk).is_ok() || disk.is_off());
            restart(&disk);
            if !is_done(&disk) {
                command(&disk).unwrap_or_else(|error| panic!("the second run failed: {error}"));
                check_lasts(&disk);
            }
        }
    }
}

/// All files in or below a directory but the indexes, drafts, and the marks of a running process.
fn kept_files(disk: &SimulatedFs, dir: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let names = disk.list(dir).unwrap().into_iter().filter(|name| {
        !["consumequeue", "index", "lock", "abort"].contains(&name.as_str()) && !name.ends_with(".draft")
    });
    let files = names.map(|name| dir.join(name)).flat_map(|path| match contents(disk, &path) {
        // Space that was reserved ahead may stay reserved.
        Some(mut bytes) => {
            // And the synced mark may lag.
            bytes.truncate(if path.ends_with("meta") { 4096 } else { usize::MAX });
            bytes.truncate(bytes.iter().rposition(|byte| *byte != 0).map_or(0, |last| last + 1));
            BTreeMap::from([(path, bytes)])
        }
        None => kept_files(disk, &path),
    });
    files.collect()
}

/// The end and the records of the first queues.
fn holdings(broker: &Broker) -> Vec<(i64, Vec<Vec<u8>>)> {
    let queues = (0..4).map(|number| QueueId::FIRST_USER.plus(number)).map(|id| {
        let batches = read_all(broker, id);
        assert!(!batches.is_partial, "queue {id}: {:?}", batches.error);
        let filled = batches.iter().filter(|batch| batch.record_count() > 0);
        (broker.store.lock().queue_end(id).0, filled.map(|batch| batch.bytes().to_vec()).collect())
    });
    queues.collect()
}

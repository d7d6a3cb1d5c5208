//! A backup's two halves on the simulated disk: a snapshot beside the cleaner, and a copy whose power is cut.

use std::path::Path;
use std::sync::Arc;

use trunkline::unstable::broker::offline;
use trunkline::unstable::store::StoreError;
use trunkline::unstable::store::backup::{Copy, Snapshot};
use trunkline::unstable::store::cleaner::Step;
use trunkline::unstable::store::fs::SimulatedFs;

use super::rig::{self, Rig, SETTINGS, START_MS};

/// Each segment is mostly dead once the topic `doomed` is deleted.
fn origin(disk: &SimulatedFs, segments: usize) -> Rig {
    let rig = Rig::open(disk, START_MS).unwrap();
    rig.create("orders", 1, &[]);
    rig.create("doomed", 1, &[]);
    for number in 0..segments {
        rig.write("doomed", 0, &format!("a={}", "dead".repeat(1000)));
        rig.write("orders", 0, &format!("a={number}"));
        rig.roll();
    }
    rig.write("orders", 0, "b=last");
    rig.broker.store.sync().unwrap();
    rig
}

fn back_up(
    origin: &Rig,
    mut snapshot: Snapshot,
    disk: &SimulatedFs,
    mut between: impl FnMut(),
) -> Result<(), StoreError> {
    let (store, fs) = (&origin.broker.store, Arc::new(disk.clone()));
    let mut copy = Copy::begin(SETTINGS.clone().store_mut(), fs.clone(), snapshot.files.clone())?;
    while let Some(bytes) = snapshot.read(store)? {
        assert!(copy.write(&bytes)?.is_empty());
        between();
    }
    offline::finish_backup(&SETTINGS, fs, copy, (store.identity().log.clone(), snapshot.end), &mut ())
}

fn restored(disk: &SimulatedFs) -> Result<super::observe::Answers, StoreError> {
    let mut answers = Rig::open(disk, START_MS)?.observe();
    // The copy's producer ids have moved on.
    answers.remove("the state");
    Ok(answers)
}

#[test]
fn a_snapshot_is_unmoved_by_appends_rolls_and_rewrites() {
    let (disk, copy) = (SimulatedFs::new(0), SimulatedFs::new(1));
    let rig = origin(&disk, 100);
    let (expected, snapshot) = (restored(&disk.fork()).unwrap(), rig.broker.store.snapshot());
    rig.delete("doomed");
    let (mut rewrites, mut waits) = (0, 0);
    let meddle = || {
        rig.write("orders", 0, "c=late");
        rig.broker.store.sync().unwrap();
        match rig.broker.store.clean(rig.pass(1), &mut ()) {
            Ok(step) => rewrites += usize::from(matches!(step, Step::Cleaned(_))),
            Err(StoreError::Interrupted) => waits += 1,
            Err(error) => panic!("{error}"),
        }
    };
    back_up(&rig, snapshot, &copy, meddle).unwrap();
    assert!(rewrites > 2 && waits > 0, "{rewrites} rewrites and {waits} waits");
    copy.power_on();
    assert_eq!(restored(&copy).unwrap(), expected);
}

#[test]
fn a_snapshot_gives_way_when_the_disk_runs_low() {
    let disk = SimulatedFs::new(0);
    let rig = origin(&disk, 4);
    let mut snapshot = rig.broker.store.snapshot();
    rig.delete("doomed");
    rig.clean();
    let used_bytes = disk.bytes_used();
    disk.set_capacity(used_bytes + 10_000);
    rig.broker.store.upkeep().unwrap();
    assert!(matches!(snapshot.read(&rig.broker.store), Err(StoreError::SnapshotEnded)));
    rig.clean();
    assert!(disk.bytes_used() < used_bytes - 16_000);
}

#[test]
fn a_copy_that_is_cut_short_at_any_step_never_passes_for_whole() {
    let disk = SimulatedFs::new(0);
    let rig = origin(&disk, 2);
    let expected = restored(&disk.fork()).unwrap();
    for steps in 1.. {
        let copy = SimulatedFs::new(steps);
        copy.cut_power_after(steps);
        let is_done = back_up(&rig, rig.broker.store.snapshot(), &copy, || ()).is_ok();
        copy.power_on();
        if !is_done && rig::files_under(&copy, Path::new("/")).is_empty() {
            continue;
        }
        match restored(&copy.fork()) {
            Ok(answers) => assert!(answers == expected, "step {steps}"),
            Err(StoreError::Unfinished { .. }) if !is_done => {
                back_up(&rig, rig.broker.store.snapshot(), &copy, || ()).unwrap();
                assert!(restored(&copy).unwrap() == expected, "step {steps}");
            }
            Err(error) => panic!("step {steps}: {error}"),
        }
        if is_done {
            return;
        }
    }
}

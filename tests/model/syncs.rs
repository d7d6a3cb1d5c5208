//! Proof that these tests can fail: the store leaves out one sync at a time, and each must be missed.
//!
//! Random seeds meet most of these faults too, but the scenarios here go straight to them.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use trunkline::unstable::broker::Broker;
use trunkline::unstable::settings::FlushMode;
use trunkline::unstable::store::Purpose;

use super::cluster::directed::{self as member, BROKEN_PROMISE};
use super::offline::{self, CHANGED_BY_A_CUT};
use super::recovered::{COPY_LOST, RECORDS_LOST};
use super::run::Run;
use super::*;

const MAX_SEEDS: u64 = 400;
const REFUSED: &str = "is damaged";
const ANY_LOSS: &str = "records were lost|no prefix|follows|is damaged";

/// A scenario that must fail without a sync, and words of which its failure has some. `None` for one that durability does not depend on.
fn proof(purpose: Purpose) -> Option<(Scenario, &'static str)> {
    use Purpose::*;
    Some(match purpose {
        Commit | Roll | SegmentName | Root | OuterDirectory | RootNames | LogNames => (short_life, ANY_LOSS),
        SegmentBytes | MetaBytes => (cut_during_the_first_start, REFUSED),
        EpochStart => (cut_after_a_start, "follows"),
        Mark => (marks_and_a_cut, "both copies"),
        MarkAsFound => (failed_mark_and_a_cut, "both copies"),
        SetAsideDirectory | SetAsideBytes | SetAsideName => (torn_write, COPY_LOST),
        RecoveredTail => (kill_and_a_cut_during_recovery, REFUSED),
        LogBeforeCheckpoint => (cut_after_upkeep, REFUSED),
        LogBeforeSealing => (stop_without_a_checkpoint, RECORDS_LOST),
        LogBeforeRecordIndex => (features::timers_indexed_after_a_delivery, "never delivered"),
        LogBeforeRewrite => (cut_after_a_rewrite, "lost offset|cannot reach its end"),
        RewriteBytes | RewriteName | CoveredRemoved => (cut_after_a_rewrite, REFUSED),
        SuccessorBytes | SuccessorName | RepairedBytes | MetaName | CheckpointRemoved | RepairedName
        | StraysRemoved | HealthyRootNames | HealthyLogNames => {
            (offline::interrupted_repair, CHANGED_BY_A_CUT)
        }
        BackupBegun => (offline::interrupted_backup, "neither"),
        BackupDirectory | BackupBytes | BackupFinished => (offline::interrupted_backup, CHANGED_BY_A_CUT),
        Membership => (member::pledge_and_a_cut, BROKEN_PROMISE),
        LogBeforeVote => (member::vote_and_a_cut, BROKEN_PROMISE),
        CutBytes | CutNames => (member::truncation_and_a_cut, BROKEN_PROMISE),
        StagedBytes | StagedNames | AdoptedNames => (member::copy_and_a_cut, BROKEN_PROMISE),
        Seal | Mended | CleanerRoll | IndexBytes | IndexName => return None,
        SideDirectory | SideName => (controller::votes_and_cuts, controller::FORGOTTEN),
        SideBytes => (controller::votes_and_cuts, REFUSED),
        RecordIndexDirectory | RecordIndexBytes | RecordIndexName => return None,
        CheckpointBytes | CheckpointName | CheckpointIncrement => return None,
    })
}

#[test]
fn leaving_out_any_sync_that_durability_depends_on_is_noticed() {
    let (mut missed, mut controls) = (Vec::new(), BTreeSet::new());
    for &(purpose, text) in Purpose::ALL {
        assert_eq!(proof(purpose).is_none(), text.starts_with(" Not for durability: "), "{purpose:?}");
        let Some((scenario, symptom)) = proof(purpose) else { continue };
        let fails = |seed: &u64| {
            let mut run = Run::new(*seed);
            run.disk.omit(purpose);
            attempt(|| scenario(&mut run))
                .is_err_and(|failure| symptom.split('|').any(|it| failure.contains(it)))
        };
        let Some(seed) = (0..MAX_SEEDS).find(fails) else {
            missed.push(purpose);
            continue;
        };
        println!("without {purpose:?}, seed {seed} fails");
        // It is the missing sync that makes it fail.
        if controls.insert((scenario as usize, seed)) {
            scenario(&mut Run::new(seed));
        }
    }
    assert!(missed.is_empty(), "no seed misses {missed:?}");
}

/// Otherwise a new sync could hide behind the proof of another.
#[test]
fn each_sync_has_a_purpose_of_its_own() {
    let mut sources = BTreeMap::new();
    read_sources(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), &mut sources);
    for (purpose, _) in Purpose::ALL {
        let uses = sources.values().map(|text| text.matches(&format!("Purpose::{purpose:?})")).count());
        assert_eq!(uses.sum::<usize>(), 1, "the uses of {purpose:?}");
    }
    // The disk's own calls, the wrappers that take a purpose, and the thread that commits.
    let exempt = ["store/fs/", "store/files.rs", "store/commit.rs", "store/threads/", "tests"];
    for (path, text) in sources.iter().filter(|(path, _)| !exempt.iter().any(|it| path.contains(it))) {
        let calls = [".sync()", ".sync_all()", ".sync_data()"];
        assert!(!calls.iter().any(|call| text.contains(call)), "{path} has a sync without a purpose");
    }
}

fn read_sources(dir: &Path, sources: &mut BTreeMap<String, String>) {
    for path in fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            read_sources(&path, sources);
        } else if let Ok(text) = fs::read_to_string(&path) {
            sources
                .insert(path.strip_prefix(env!("CARGO_MANIFEST_DIR")).unwrap().display().to_string(), text);
        }
    }
}

impl Run {
    /// Starts a broker that no fault interrupts, and checks what it recovered.
    fn restart(&mut self) -> Broker {
        let broker = self.open(&self.disk).unwrap_or_else(|error| panic!("{error}"));
        self.check_recovery(&broker);
        broker
    }

    /// A new broker that has a topic, and rolls only when it is told to.
    pub fn begin(&mut self) -> Broker {
        let store = self.settings.store_mut();
        (store.segment_bytes, store.segment_index_bytes) = (40_000, 32_000);
        let broker = self.restart();
        self.change_topics(&broker);
        self.write_durably(&broker);
        broker
    }

    pub fn write_durably(&mut self, broker: &Broker) {
        self.produce(broker);
        self.sync_by("sync", broker, broker.store.sync());
    }

    fn cut_and_restart(&mut self) -> Broker {
        self.cut_power("power cut");
        self.restart()
    }

    fn interrupt_a_start(&mut self, max_operations: u64) {
        self.disk.cut_power_after(self.rng.u64(1..max_operations));
        let _ = self.open(&self.disk);
    }
}

/// It may be killed in the middle of a roll.
fn short_life(run: &mut Run) {
    let mut broker = run.begin();
    run.produce(&broker);
    broker.store.lock().roll();
    if run.rng.bool() {
        run.disk.cut_power_after(run.rng.u64(6..16));
        run.sync_by("sync", &broker, broker.store.sync());
        run.kill();
        broker = run.restart();
    }
    run.write_durably(&broker);
    run.cut_and_restart();
}

fn cut_during_the_first_start(run: &mut Run) {
    run.interrupt_a_start(36);
    run.cut_and_restart();
}

fn cut_after_a_start(run: &mut Run) {
    run.epoch = run.open(&run.disk).unwrap().store.lock().epoch().0;
    run.cut_and_restart();
}

fn marks_and_a_cut(run: &mut Run) {
    let broker = run.begin();
    for _ in 0..2 {
        run.write_durably(&broker);
        run.keep_up(&broker);
    }
    run.cut_and_restart();
}

fn failed_mark_and_a_cut(run: &mut Run) {
    let broker = run.begin();
    run.disk.fail_sync_after(1);
    run.keep_up(&broker);
    run.kill();
    let broker = run.open(&run.disk).unwrap();
    run.disk.cut_power_after(2);
    run.keep_up(&broker);
    run.cut_and_restart();
}

fn torn_write(run: &mut Run) {
    run.settings.store_mut().flush = FlushMode::Async;
    let broker = run.begin();
    (0..8).for_each(|_| run.produce(&broker));
    broker.store.write().unwrap();
    run.cut_and_restart();
    run.cut_and_restart();
}

fn kill_and_a_cut_during_recovery(run: &mut Run) {
    let broker = run.begin();
    run.produce(&broker);
    broker.store.write().unwrap();
    run.kill();
    run.interrupt_a_start(24);
    run.cut_and_restart();
}

fn cut_after_upkeep(run: &mut Run) {
    run.settings.store_mut().checkpoint_bytes = 1;
    let broker = run.begin();
    run.produce(&broker);
    run.keep_up(&broker);
    run.cut_and_restart();
}

fn stop_without_a_checkpoint(run: &mut Run) {
    let broker = run.begin();
    broker.store.checkpoint().unwrap();
    run.damage_the_checkpoint_in_use();
    run.write_durably(&broker);
    // After a failed attempt it is read again, to be written anew.
    run.disk.fail_write_after(1);
    broker.store.checkpoint().unwrap_err();
    run.disk.call_off_faults();
    broker.store.checkpoint().unwrap();
    run.produce(&broker);
    broker.store.close().unwrap();
    run.history.acknowledge(FlushMode::Sync, |_| true);
    run.cut_and_restart();
}

/// The order to remove the batches is not durable when the cleaner comes upon it.
fn cut_after_a_rewrite(run: &mut Run) {
    (run.has_cleaner, run.settings.store_mut().erase_deadline_ms) = (true, 0);
    let broker = run.begin();
    run.leave_small_segments(&broker);
    run.sync_by("checkpoint", &broker, broker.store.checkpoint());
    (0..3).for_each(|_| run.delete_records(&broker));
    run.clean(&broker, 0);
    run.cut_and_restart();
}

//! Seeded transactions lose entries, and a repair must leave each with the outcome that it had.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use trunkline::unstable::batch::{Offset, Outcome};
use trunkline::unstable::broker::offline;
use trunkline::unstable::store::QueueId;
use trunkline::unstable::store::fs::{Fs, SimulatedFs};
use trunkline::unstable::store::repair::{Ending, Report};
use trunkline::unstable::transactions::Protocol;

use super::rig::{self, Rig, SETTINGS, START_MS};

/// The value and the outcome of each intact record.
type Records = BTreeMap<(QueueId, Offset), (String, Outcome)>;

fn transact(rig: &Rig, random: &mut fastrand::Rng, records: &mut Records) {
    let protocols = [("one", Protocol::Older), ("two", Protocol::Second), ("three", Protocol::Older)];
    let mut writers = protocols.map(|(name, protocol)| (rig.writer(name, protocol), Vec::new()));
    for step in 0..43 {
        let (writer, open) = &mut writers[if step < 40 { random.usize(..3) } else { step - 40 }];
        if step < 40 && (open.is_empty() || random.bool()) {
            let (partition, value) = (random.i32(0..2), rig.pass(0).to_string());
            let offset = rig.write_as(writer, "orders", partition, &format!("k={value}"));
            open.push(((rig.queue("orders", partition), offset), value));
        } else if !open.is_empty() {
            let outcome = Outcome::of(random.bool());
            rig.end(writer, outcome);
            records.extend(open.drain(..).map(|(name, value)| (name, (value, outcome))));
        }
    }
}

fn damaged(seed: u64) -> (SimulatedFs, Records) {
    let (disk, mut random, mut records) =
        (SimulatedFs::new(seed), fastrand::Rng::with_seed(seed), Records::new());
    let rig = Rig::open(&disk, START_MS).unwrap();
    rig.create("orders", 2, &[]);
    rig.create("doomed", 1, &[]);
    rig.write("doomed", 0, &format!("a={}", "dead".repeat(1000)));
    transact(&rig, &mut random, &mut records);
    rig.roll();
    if random.bool() {
        // This clusters the segment, and compacts away what the coordinator had said.
        rig.delete("doomed");
        rig.clean();
    }
    transact(&rig, &mut random, &mut records);
    rig.broker.store.sync().unwrap();
    rig.broker.store.upkeep().unwrap();
    if random.bool() {
        rig.close()
    } else {
        drop(rig)
    }

    let entries = rig::entries(&disk);
    let loses_indexes = random.u8(..4) == 0;
    for _ in 0..random.u8(1..3) {
        let lost =
            entries.iter().skip(random.usize(..entries.len())).take(random.choice([1, 1, 2, 8]).unwrap());
        for entry in lost.filter(|entry| entry.queue != QueueId::CATALOG) {
            disk.flip_bit(&entry.path, random.u64(entry.places.clone()), random.u8(..8));
            records.remove(&(entry.queue, entry.offset));
        }
    }
    for (path, _) in rig::files_under(&disk, "/data/consumequeue".as_ref()).iter().filter(|_| loses_indexes) {
        disk.remove(path).unwrap();
    }
    (disk, records)
}

/// A record may differ from its outcome only as the report has warned.
fn check(disk: &SimulatedFs, records: &Records, report: &Report, context: &str) {
    let rig = Rig::open(disk, START_MS + 1_000_000).unwrap();
    // A transaction whose end is lost from the coordinator's records too has timed out by now.
    while rig.broker.advance_transactions().is_some_and(|wait_ms| wait_ms <= 0) {}
    rig.broker.store.sync().unwrap();
    for queue in [0, 1].map(|partition| rig.queue("orders", partition)) {
        let view = rig.broker.store.lock().queue(queue);
        assert_eq!(view.stable_end(), view.end(), "{context}: a transaction hangs");
        let served = BTreeSet::from_iter(rig.committed(queue).unwrap());
        for ((_, offset), (value, outcome)) in records.iter().filter(|((it, _), _)| *it == queue) {
            let mut mended =
                report.transactions.iter().filter(|it| it.queue == queue && it.offsets.contains(offset));
            let is_warned = mended.any(|it| match it.ending {
                Ending::Unknown => *outcome == Outcome::Commit,
                ending => ending == Ending::InDoubt,
            });
            let is_right = served.contains(value) == (*outcome == Outcome::Commit);
            assert!(is_right || is_warned, "{context}: {queue}/{offset} was {outcome:?}, and {report:#?}");
        }
    }
}

#[test]
fn after_a_repair_each_transaction_has_the_outcome_that_it_had() {
    let seeds = std::env::var("REPAIR_SEEDS").map_or(150, |seeds| seeds.parse().unwrap());
    let mut endings = BTreeMap::<String, usize>::new();
    for seed in 0..seeds {
        let (disk, records) = damaged(seed);
        let report = rig::repair(&disk).unwrap();
        assert!(rig::verify(&disk).log.is_healthy(), "seed {seed}");
        check(&disk, &records, &report, &format!("seed {seed}"));
        report
            .transactions
            .iter()
            .for_each(|it| *endings.entry(format!("{:?}", it.ending)).or_default() += 1);
    }
    println!("{endings:?}");
    let known = endings["Known(Abort)"] + endings["Known(Commit)"];
    assert!(known * 3 > endings.values().sum::<usize>() * 2, "too much is left open: {endings:?}");
}

#[test]
fn a_repair_of_transactions_can_be_interrupted_at_any_step() {
    let cases = (0..).map(|seed| (seed, damaged(seed)));
    let mended = cases.filter(|(_, (disk, _))| rig::verify(disk).log.transactions.len() > 1);
    for (seed, (damaged, records)) in mended.take(3) {
        for (path, _) in rig::files_under(&damaged, "/data".as_ref()) {
            damaged.sync_dir(path.parent().unwrap()).unwrap();
        }
        for steps in 1.. {
            let disk = damaged.fork();
            let mut told = rig::verify(&disk).log;
            disk.cut_power_after(steps);
            if rig::repair(&disk).is_ok() {
                break;
            }
            disk.power_on();
            told.transactions.extend(rig::repair(&disk).unwrap().transactions);
            check(&disk, &records, &told, &format!("seed {seed}, step {steps}"));
        }
    }
}

#[test]
fn a_lost_cluster_record_is_made_again_with_the_transaction_queues_of_the_settings() {
    let disk = SimulatedFs::new(0);
    let rig = Rig::open(&disk, START_MS).unwrap();
    rig.create("__consumer_offsets", 1, &[]);
    rig.close();
    let first = &rig::entries(&disk)[0];
    disk.flip_bit(&first.path, first.places.end - 2, 0);
    disk.remove("/data/checkpoint".as_ref()).unwrap();
    let (_, outlook) = offline::plan_repair(&SETTINGS, Arc::new(disk), &mut ()).unwrap();
    assert_eq!(outlook.catalog.transaction_queues(), 1);
}

//! A lone broker beside a set of three in each mode: rate, latency, and what a kill of the master loses.

use crate::figures::{Ratio, show, show_median};
use crate::gauges::wait_for_steady_disk;
use crate::generator::{Generator, SPREAD, TRICKLE};
use crate::loss::{Loss, Witness};
use crate::pace::Pace;
use crate::probe::time_succession;
use crate::produce::flat_out;
use crate::trio::{Trio, launch, start_set};

const TRICKLE_PARTITIONS: u32 = 16;
const TRICKLE_RECORDS_PER_SECOND: u64 = 4000;

pub fn run(generator: &Generator, pace: &Pace) -> Vec<Ratio> {
    let mut missing = lone(generator, pace);
    // Without this setting an `async` set waits for its master, and loses nothing.
    set(generator, &["replication.ack=async", "unclean.leader.election.enable=true"], pace);
    missing += set(generator, &["replication.ack=in-sync"], pace);
    missing += set(generator, &["replication.ack=majority"], pace);
    assert_eq!(missing, 0, "records are missing where none may be");
    Vec::new()
}

/// Returns the records that were lost.
fn lone(generator: &Generator, pace: &Pace) -> i64 {
    println!(" a lone broker, which is started again after a kill");
    let mut broker = launch().start();
    wait_for_steady_disk(&broker);
    measure(generator, &broker.address().to_string(), &[broker.process_id()], pace);
    let mut witness = Witness::new(broker.address(), pace.partitions);
    show_losses((0..pace.kills).map(|_| {
        witness.watch(broker.address(), pace, || {
            broker.kill();
            broker.restart();
            broker.address()
        })
    }))
}

/// Returns the records that were lost.
fn set(generator: &Generator, settings: &[&str], pace: &Pace) -> i64 {
    println!(" {}", settings.join(", "));
    let mut set = start_set(settings);
    wait_for_steady_disk(set.node(1));
    measure(generator, &set.bootstrap(), &set.process_ids(), pace);
    let mut witness = Witness::new(set.address(set.master()), pace.partitions);
    let mut elections_ms = Vec::new();
    let missing = show_losses((0..pace.kills).map(|_| {
        let master = set.settle();
        let loss = witness.watch(set.address(master), pace, || {
            let succession = time_succession(&mut set, master, Trio::kill);
            elections_ms.push(succession.milliseconds);
            set.address(succession.leader)
        });
        set.restart(master);
        loss
    }));
    show_median("a new master acknowledges", "ms", elections_ms);
    missing
}

/// The light load goes first, while no replica has anything to catch up on.
fn measure(generator: &Generator, bootstrap: &str, brokers: &[u32], pace: &Pace) {
    let mut trickle = generator.open(bootstrap, TRICKLE_PARTITIONS, TRICKLE);
    trickle.at_rate(pace.calm, TRICKLE_RECORDS_PER_SECOND);
    let latency = trickle.at_rate(pace.measurement, TRICKLE_RECORDS_PER_SECOND).latency_ms;
    show("at a light load, p50 and p99", format!("{:.2} and {:.2} ms", latency.p50, latency.p99));
    trickle.check();
    flat_out(generator.open(bootstrap, pace.partitions, SPREAD), brokers, pace.warm_up, pace);
}

/// Returns their sum.
fn show_losses(losses: impl Iterator<Item = Loss>) -> i64 {
    let (acknowledged, missing): (Vec<_>, Vec<_>) = losses.map(|it| (it.acknowledged, it.missing)).unzip();
    show("records acknowledged before each kill", format!("{acknowledged:?}"));
    show("those missing after it", format!("{missing:?}"));
    missing.iter().sum()
}

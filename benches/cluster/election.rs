//! Whether an election takes longer with more partitions.
//!
//! The master that is killed never leads the controllers, whose own election would drown the difference. The two sets
//! take turns, so that the disk's drift falls on both.

use crate::figures::{Ratio, Target, show_median};
use crate::generator::{Generator, ONE_EACH, Writing};
use crate::harness::Cluster;
use crate::meters::sync_disk;
use crate::pace::Pace;
use crate::probe::time_succession;
use crate::trio::{Trio, Victim, start_set};

const FEW_PARTITIONS: u32 = 10;

struct Filled<'a> {
    set: Cluster,
    writing: Writing<'a>,
    elections_ms: Vec<f64>,
}

pub fn run(generator: &Generator, pace: &Pace) -> Vec<Ratio> {
    let mut sets = [FEW_PARTITIONS, pace.many_partitions].map(|partitions| {
        let set = start_set(&[]);
        let mut writing = generator.open(&set.bootstrap(), partitions, ONE_EACH);
        writing.write_to_each();
        Filled { set, writing, elections_ms: Vec::new() }
    });
    sync_disk().unwrap();
    for _ in 0..pace.elections {
        for Filled { set, elections_ms, .. } in &mut sets {
            elections_ms.push(replace_master(set, Cluster::kill, Cluster::restart, pace));
        }
    }
    let [few_ms, many_ms] = sets.map(|Filled { mut set, writing, elections_ms }| {
        println!(" {} partitions", writing.partitions());
        let median_ms = show_median("the master is killed", "ms", elections_ms);
        // As when its machine dies, no connection closes.
        let freezes =
            (0..pace.freezes).map(|_| replace_master(&mut set, Cluster::pause, Cluster::resume, pace));
        show_median("the master freezes", "ms", freezes);
        set.settle();
        writing.check();
        median_ms
    });
    let name = "many partitions against few";
    vec![Ratio { name, value: many_ms / few_ms, target: Target::AtMost(1.5), flaw: None }]
}

/// Returns the milliseconds that it took.
fn replace_master(
    set: &mut Cluster,
    strike: fn(&mut Cluster, i32),
    revive: fn(&mut Cluster, i32),
    pace: &Pace,
) -> f64 {
    set.choose(Victim::LeaderOnly);
    pace.rest();
    let master = set.choose(Victim::LeaderOnly);
    let succession = time_succession(set, master, strike);
    revive(set, master);
    set.settle();
    succession.milliseconds
}

//! The real broker on a simulated disk, compared with a model through seeded work and seeded faults.
//!
//! A seed is one data directory and several lives of a broker on it. Each life runs on one thread, which
//! takes the store's steps itself, so a seed always unfolds the same way. `MODEL_SEEDS=17` runs one seed
//! and prints what it did; `MODEL_SEEDS=0..100000` runs a range.

mod cleaning;
mod cluster;
mod config;
mod controller;
mod directed;
mod expected;
mod faults;
mod features;
mod history;
mod isolation;
mod offline;
mod reader;
mod recovered;
mod rot;
mod run;
mod served;
mod sharing;
mod soak;
mod syncs;
mod transacting;
mod work;

use std::collections::BTreeSet;
use std::ops::Range;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Mutex;
use std::thread;

use run::Run;

type Scenario = fn(&mut Run);

fn plain(run: &mut Run) {
    run.live_and_die();
}

#[test]
fn power_cuts_lose_nothing_acknowledged() {
    explore(
        0..1000,
        plain,
        &[
            "power cut",
            "power cut during the first start",
            "power cut during recovery",
            "power cut after a kill",
            "kill",
            "failed sync",
            "failed sync during recovery",
            "short write",
            "full disk",
            "producer refused for lack of space",
            "failed write of the log",
            "failed write during recovery",
            "work resumed after a failed write",
            "flipped bit refused by a start",
            "flipped bit met by a read",
            "second fault beside a flipped bit",
            "clean stop",
            "derived file removed",
            "derived file damaged",
            "derived file put back as it once was",
            "checkpoint damaged while in use",
            "torn tail set aside",
            "unacknowledged change lost",
            "unacknowledged change kept",
            "acknowledged change lost before its sync under ASYNC_FLUSH",
            "topic grown",
            "topic deleted with its committed offsets",
            "batch larger than a segment",
            "duplicate recognised",
            "duplicate recognised after a restart",
            "lost batch sent again",
            "batch out of order",
            "producer fenced",
            "uncommitted batch hidden",
            "read from memory",
            "read that needed the disk",
            "read cut short by a limit",
            "read below its minimum",
        ],
    );
}

fn with_the_cleaner(run: &mut Run) {
    run.has_cleaner = true;
    let broker = run.live_and_die();
    run.invite_clustering(&broker);
    run.unsettle_the_cleaner(&broker);
    run.clean_up(&broker);
    run.check_cleaned(&broker);
}

#[test]
fn the_cleaner_removes_what_it_should_and_nothing_else_through_power_cuts() {
    explore(
        0..400,
        with_the_cleaner,
        &[
            "records deleted on request",
            "batch expired by time",
            "batch expired by size",
            "config changed",
            "segment rolled by the cleaner",
            "segment emptied",
            "segment rewritten at the erase deadline",
            "segment rewritten for its garbage",
            "segment compacted",
            "segment clustered",
            "small segments merged",
            "neighbours rewritten as one",
            "compaction with a tiny key map",
            "batch thinned",
            "compressed batch thinned",
            "empty batch kept",
            "tombstone removed",
            "catalog compacted",
            "start records compacted",
            "group offsets compacted",
            "a deleted topic's tombstone removed",
            "view taken during a rewrite",
            "view read after a rewrite",
            "cleaner interrupted",
            "fault in a step of the cleaner",
            "producer forgotten by a rebuild",
            "one record left for each key",
            "deleted bytes erased",
        ],
    );
}

fn with_the_cleaner_cut_everywhere(run: &mut Run) {
    run.has_cleaner = true;
    run.cut_the_cleaner_short_everywhere();
}

#[test]
fn the_cleaner_survives_a_power_cut_at_each_of_its_file_operations() {
    explore(
        0..6,
        with_the_cleaner_cut_everywhere,
        &[
            "batch expired by time",
            "segment rolled by the cleaner",
            "segment emptied",
            "segment compacted",
            "neighbours rewritten as one",
            "tombstone removed",
        ],
    );
}

fn with_share_groups(run: &mut Run) {
    (run.has_shares, run.has_cleaner) = (true, !run.one_in(3));
    let broker = run.live_and_die();
    if run.has_cleaner {
        run.unsettle_the_cleaner(&broker);
        run.clean_up(&broker);
        run.check_cleaned(&broker);
    }
}

#[test]
fn share_groups_keep_their_verdicts_through_power_cuts_and_cleaning() {
    explore(
        0..300,
        with_share_groups,
        &[
            "shared record delivered again",
            "shared record released by a session's end",
            "mixed verdicts recovered",
            "member of a share group recovered",
            "share group deleted",
            "a share group's offsets deleted",
            "share state compacted",
        ],
    );
}

fn with_transactions(run: &mut Run) {
    (run.has_transactions, run.has_cleaner) = (true, !run.one_in(3));
    let broker = run.live_and_die();
    if run.has_cleaner {
        run.unsettle_the_cleaner(&broker);
    }
    run.abandon_transactions(&broker);
    if run.has_cleaner {
        run.clean_up(&broker);
        run.check_cleaned(&broker);
    }
}

#[test]
fn transactions_stay_whole_through_power_cuts_and_cleaning() {
    explore(
        0..400,
        with_transactions,
        &[
            "transaction recovered open",
            "transaction recovered between its decision and its markers",
            "transaction recovered between its markers and its completion",
            "transaction timed out",
            "transaction aborted by a new producer",
            "offsets committed by a transaction",
            "offsets dropped by an abort",
            "consumer held back by an open transaction",
            "aborted batch hidden",
            "aborted record removed",
            "marker removed",
            "note of an abort erased",
        ],
    );
}

/// The seed moves a compacted queue's start into the first batch of an open transaction.
#[test]
fn compaction_leaves_an_open_transaction_alone_when_the_start_lies_within_its_batch() {
    let mut run = Run::new(563);
    with_transactions(&mut run);
    assert!(run.events.contains("records deleted on request"), "the seed has changed");
}

#[test]
fn a_seed_unfolds_the_same_way_each_time() {
    for seed in 0..10 {
        let [first, second] = [(); 2].map(|()| {
            let mut run = Run::new(seed);
            (run.has_cleaner, run.has_transactions) = (seed % 2 == 0, seed % 3 == 0);
            run.has_shares = seed % 4 == 1;
            run.live_and_die();
            (run.disk.operations(), run.rng.get_seed())
        });
        assert_eq!(first, second, "seed {seed}");
    }
}

/// Runs the chosen seeds, or else a sample: a third of `usual`, and as many more of them as it takes to reach all
/// of `events`. Seeds that miss one prove too little.
fn explore(usual: Range<u64>, scenario: Scenario, events: &[&str]) {
    let chosen = chosen_seeds();
    let least_end = chosen.as_ref().map_or(usual.end / 3, |seeds| seeds.end);
    let seeds = chosen.clone().unwrap_or(usual);
    let is_single = seeds.end - seeds.start == 1;
    let (seeds, reached, failures) = (Mutex::new(seeds), Mutex::new(BTreeSet::new()), Mutex::new(Vec::new()));
    let missed = || Vec::from_iter(events.iter().filter(|event| !reached.lock().unwrap().contains(*event)));
    let is_wanted =
        |seed: &u64| failures.lock().unwrap().len() < 5 && (*seed < least_end || !missed().is_empty());
    let next_seed = || seeds.lock().unwrap().next().filter(is_wanted);
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(|| {
                while let Some(seed) = next_seed() {
                    let mut run = Run::new(seed);
                    run.is_verbose = is_single;
                    if let Err(failure) = attempt(|| scenario(&mut run)) {
                        failures.lock().unwrap().push(format!("MODEL_SEEDS={seed}: {failure}"));
                    }
                    reached.lock().unwrap().append(&mut run.events);
                }
            });
        }
    });
    let (missed, failures) = (missed(), failures.into_inner().unwrap());
    assert!(failures.is_empty(), "\n{}", failures.join("\n"));
    assert!(chosen.is_some() || missed.is_empty(), "no seed reached {missed:?}");
}

fn chosen_seeds() -> Option<Range<u64>> {
    let text = std::env::var("MODEL_SEEDS").ok()?;
    let number =
        |text: &str| text.parse::<u64>().expect("MODEL_SEEDS is a number, or a range such as 0..500");
    Some(match text.split_once("..") {
        Some((first, end)) => number(first)..number(end),
        None => number(&text)..number(&text) + 1,
    })
}

/// Turns a panic, the model's or the broker's, into its message.
fn attempt(scenario: impl FnOnce()) -> Result<(), String> {
    panic::catch_unwind(AssertUnwindSafe(scenario)).map_err(|payload| {
        let literal = payload.downcast_ref::<&str>().map(ToString::to_string);
        literal.or_else(|| payload.downcast_ref::<String>().cloned()).unwrap_or_default()
    })
}

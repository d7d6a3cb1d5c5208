//! What the cleaner, or a reader catching up from the disk, does to producers at half their peak rate.
//!
//! Every trial has a new broker with the same history, none of it cached, so trials differ only in their
//! rival. The rivals take turns, in an order that rotates, so that a noisy spell hits them all.

use std::ops::Range;
use std::thread;
use std::time::{Duration, Instant};

use crate::figures::{GIB, MIB, Ratio, Target, quantile, show, show_median};
use crate::gauges::{Task, restart_cold, rewrites, wait_for_steady_disk};
use crate::harness::Broker;
use crate::launch;
use crate::load::{self, Stream, sleep_until};
use crate::reader::{Reader, spot_check};

pub struct Scale {
    segment_bytes: u64,
    /// Must be more than a rival gets through in one window.
    history_bytes: u64,
    peak_runs: usize,
    rounds: usize,
    window: Duration,
    settles: bool,
}

pub const FULL: Scale = Scale {
    segment_bytes: 256 * MIB,
    history_bytes: 3 * GIB,
    peak_runs: 3,
    rounds: 5,
    window: Duration::from_secs(2),
    settles: true,
};
pub const QUICK: Scale = Scale {
    segment_bytes: 4 * MIB,
    history_bytes: 16 * MIB,
    peak_runs: 1,
    rounds: 1,
    window: Duration::from_millis(500),
    settles: false,
};

/// How long before the window the producers start, and how long their rival does.
const WARM_UP: Duration = Duration::from_millis(600);
const HEAD_START: Duration = Duration::from_millis(200);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Rival {
    Nobody,
    Cleaner,
    ColdReader,
}

/// What a rival did in the window.
#[derive(Default)]
struct Work {
    megabytes_a_second: f64,
    ran_out: bool,
}

struct Trial {
    rival: Rival,
    latencies_ms: Vec<f64>,
    work: Work,
}

pub fn run(scale: Scale) -> Vec<Ratio> {
    let peaks = (0..scale.peak_runs).map(|_| peak_bytes_a_second(&scale) / 1e6);
    let megabytes_a_second = show_median("peak produce rate", "MB/s", peaks) / 2.0;
    show("load", format!("{megabytes_a_second:.1} MB/s, in windows of {:?}", scale.window));

    let mut rivals = [Rival::Nobody, Rival::Cleaner, Rival::ColdReader];
    let mut trials = Vec::new();
    for _ in 0..scale.rounds {
        trials.extend(rivals.map(|rival| trial(&scale, rival, megabytes_a_second * 1e6)));
        rivals.rotate_left(1);
    }

    let trials_of = |rival| trials.iter().filter(move |trial| trial.rival == rival);
    let show_p99_ms = |rival, label: &str| {
        let at = |share| trials_of(rival).map(move |trial| quantile(&trial.latencies_ms, share));
        show_median(&format!("{label}: p50"), "ms", at(0.5));
        show_median(&format!("{label}: p99"), "ms", at(0.99))
    };
    let alone_ms = show_p99_ms(Rival::Nobody, "alone");
    let compare = |rival, label: &str, verb: &str, name| {
        let p99_ms = show_p99_ms(rival, label);
        let rates = trials_of(rival).map(|trial| trial.work.megabytes_a_second);
        show_median(&format!("{label}: it {verb}"), "MB/s", rates);
        let was_idle =
            trials_of(rival).any(|Trial { work, .. }| work.ran_out || work.megabytes_a_second == 0.0);
        let flaw = was_idle.then_some("VOID: it was not at work for the whole of every window");
        Ratio { name, value: p99_ms / alone_ms, target: Target::AtMost(2.0), flaw }
    };
    vec![
        compare(Rival::Cleaner, "with the cleaner", "wrote", "p99 with the cleaner / alone"),
        compare(Rival::ColdReader, "with a cold reader", "read", "p99 with a cold reader / alone"),
    ]
}

fn peak_bytes_a_second(scale: &Scale) -> f64 {
    let broker = launch(scale.segment_bytes, &[]).start();
    let mut streams = [Stream::create(&broker, 1000, &[])];
    let bytes_a_second = load::flat_out(&broker, &mut streams, scale.history_bytes);
    spot_check(&broker, &streams[0]);
    bytes_a_second
}

fn trial(scale: &Scale, rival: Rival, bytes_a_second: f64) -> Trial {
    let mut broker = launch(scale.segment_bytes, &[]).start();
    let mut history = [Stream::create(&broker, 700, &[]), Stream::create(&broker, 300, &[])];
    load::flat_out(&broker, &mut history, scale.history_bytes);
    if rival == Rival::Cleaner {
        // Only here, where it never rests in the window: elsewhere its rounds would be a rival too.
        broker.launch = launch(scale.segment_bytes, &["log.cleaner.backoff.ms=50"]);
    }
    restart_cold(&mut broker);
    if scale.settles {
        wait_for_steady_disk(&broker);
    }

    let mut live = [Stream::create(&broker, 1000, &[])];
    let start = Instant::now();
    let window = start + WARM_UP..start + WARM_UP + scale.window;
    let (acks, work) = thread::scope(|scope| {
        let producers = scope.spawn(|| load::steady(&broker, &mut live, bytes_a_second, start, window.end));
        sleep_until(window.start - HEAD_START);
        let work = match rival {
            Rival::Nobody => Work::default(),
            Rival::Cleaner => clean(&broker, &history, scale.segment_bytes, &window),
            Rival::ColdReader => catch_up(&broker, &history, &window),
        };
        (producers.join().unwrap(), work)
    });
    spot_check(&broker, &live[0]);
    spot_check(&broker, &history[0]);

    let counted = acks.iter().filter(|ack| window.contains(&ack.due));
    Trial { rival, latencies_ms: counted.map(|ack| ack.latency.as_secs_f64() * 1e3).collect(), work }
}

/// Deletes 30% of every old segment, so that the cleaner copies the rest.
fn clean(broker: &Broker, history: &[Stream; 2], segment_bytes: u64, window: &Range<Instant>) -> Work {
    let cleaner = Task::cleaner(broker);
    broker.connect().delete_topic(&history[1].topic.name);
    let [before_bytes, after_bytes] = [window.start, window.end].map(|moment| {
        sleep_until(moment);
        cleaner.written_bytes()
    });
    let done_bytes: u64 = rewrites(broker).iter().map(|rewrite| rewrite.old_bytes).sum();
    // The last of the history shares its segment with newer data, and may not be worth a rewrite.
    let ran_out = done_bytes + segment_bytes >= history.iter().map(Stream::written_bytes).sum();
    Work { megabytes_a_second: megabytes_a_second(after_bytes - before_bytes, window), ran_out }
}

/// Reads the history once, as fast as the broker serves it, until the window ends.
fn catch_up(broker: &Broker, history: &[Stream], window: &Range<Instant>) -> Work {
    let mut fetches = history.iter().flat_map(|stream| Reader::of_all(broker, stream));
    let mut bytes = 0;
    while Instant::now() < window.end
        && let Some(fetched_bytes) = fetches.next()
    {
        if window.contains(&Instant::now()) {
            bytes += fetched_bytes;
        }
    }
    Work { megabytes_a_second: megabytes_a_second(bytes, window), ran_out: Instant::now() < window.end }
}

fn megabytes_a_second(bytes: u64, window: &Range<Instant>) -> f64 {
    bytes as f64 / 1e6 / (window.end - window.start).as_secs_f64()
}

//! What the key index takes of the rate of producers that send as fast as they can, with a key in every record.
//!
//! The clock stops only once the index has caught up, so work that it puts off still counts. Requests are encoded
//! beforehand, so the producers leave the broker as much of the processor as any could.

use std::time::Instant;

use bytes::Bytes;
use trunkline::unstable::batch::{Builder, Codec};

use crate::clients::{now_ms, produce, request};
use crate::figures::{GIB, MIB, Ratio, Target, quantile, show, show_median};
use crate::gauges::{Task, wait_for_steady_disk};
use crate::harness::{Broker, Topic};

pub struct Scale {
    /// Before compression.
    load_bytes: u64,
    rounds: usize,
}

pub const FULL: Scale = Scale { load_bytes: 9 * GIB / 2, rounds: 5 };
pub const QUICK: Scale = Scale { load_bytes: 4 * MIB, rounds: 1 };

const KEY_BYTES: usize = 16;
const REQUEST_BYTES: usize = 256 << 10;
/// How many different requests there are.
const REQUESTS: usize = 64;

struct Shape {
    name: &'static str,
    partitions: i32,
    record_bytes: usize,
    batch_records: usize,
    codec: Codec,
}

const SHAPES: [Shape; 3] = [
    Shape {
        name: "1 KiB batches of 4 records",
        partitions: 1000,
        record_bytes: 256,
        batch_records: 4,
        codec: Codec::None,
    },
    Shape {
        name: "16 KiB batches of 128 records",
        partitions: 16,
        record_bytes: 128,
        batch_records: 128,
        codec: Codec::None,
    },
    Shape {
        name: "the same in lz4",
        partitions: 16,
        record_bytes: 128,
        batch_records: 128,
        codec: Codec::Lz4,
    },
];

pub fn run(scale: Scale) -> Vec<Ratio> {
    let judge = |shape: &Shape| {
        show(shape.name, "");
        let rounds = (0..scale.rounds).map(|round| {
            // Whichever goes second meets the disk as the first left it, so they take turns.
            let mut pair = [round % 2 == 0, round % 2 == 1].map(|is_on| (is_on, trial(&scale, shape, is_on)));
            pair.sort_by_key(|(is_on, _)| *is_on);
            pair.map(|(_, trial)| trial)
        });
        let rounds: Vec<[Trial; 2]> = rounds.collect();
        for (number, side) in ["off", "on"].into_iter().enumerate() {
            show_median(
                &format!("  index {side}: rate"),
                "MB/s",
                rounds.iter().map(|it| it[number].megabytes_a_second),
            );
            show_median(
                &format!("  index {side}: broker CPU"),
                "s/GB",
                rounds.iter().map(|it| it[number].cpu_s_a_gigabyte),
            );
        }
        let shares: Vec<_> =
            rounds.iter().map(|[off, on]| on.megabytes_a_second / off.megabytes_a_second).collect();
        Ratio { name: shape.name, value: quantile(&shares, 0.5), target: Target::AtLeast(0.85), flaw: None }
    };
    SHAPES.iter().map(judge).collect()
}

struct Trial {
    megabytes_a_second: f64,
    cpu_s_a_gigabyte: f64,
}

fn trial(scale: &Scale, shape: &Shape, is_on: bool) -> Trial {
    let broker = Broker::start();
    let topic = Topic::create(&mut broker.connect(), shape.partitions, &[("index.keys", &is_on.to_string())]);
    let requests = encode(shape, &topic);
    if scale.rounds > 1 {
        wait_for_steady_disk(&broker);
    }
    let start = Instant::now();
    produce(&broker, scale.load_bytes / REQUEST_BYTES as u64, |number| {
        requests[number as usize % REQUESTS].clone()
    });
    let acknowledged_at = Instant::now();
    let end = if is_on { Task::thread(&broker, "log-index").wait_for_rest() } else { acknowledged_at };
    let megabytes = scale.load_bytes as f64 / 1e6;
    let cpu_s_a_gigabyte = Task::process(&broker).cpu_time().as_secs_f64() / megabytes * 1e3;
    Trial { megabytes_a_second: megabytes / (end - start).as_secs_f64(), cpu_s_a_gigabyte }
}

/// Keys are random, and so is half of each value.
fn encode(shape: &Shape, topic: &Topic) -> Vec<Bytes> {
    let (mut random, mut partitions) = (fastrand::Rng::with_seed(1), (0..shape.partitions).cycle());
    let mut batch = || {
        let (mut builder, mut record) =
            (Builder::new(now_ms()).codec(shape.codec), vec![0; shape.record_bytes]);
        for _ in 0..shape.batch_records {
            random.fill(&mut record[..(KEY_BYTES + shape.record_bytes) / 2]);
            builder.push(Some(&record[..KEY_BYTES]), Some(&record[KEY_BYTES..]));
        }
        (partitions.next().unwrap(), builder.finish())
    };
    let batches = REQUEST_BYTES / (shape.record_bytes * shape.batch_records);
    (0..REQUESTS).map(|_| request(topic, (0..batches).map(|_| batch()))).collect()
}

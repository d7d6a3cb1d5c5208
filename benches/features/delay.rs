//! Many pending records of 100 bytes, due at random times within a span, so that no batch is due as one. They
//! are dropped from the page cache before that, as a long wait would have them.
//!
//! Lateness runs from a record's due time until a consumer of the target has it, so it includes the sync. Memory is
//! the broker's anonymous resident memory at its highest, from the first write to the last delivery.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use hdrhistogram::Histogram;
use trunkline::unstable::batch::{Builder, Header};

use crate::clients::{consume, now_ms, produce, request};
use crate::figures::{Ratio, Target, megabytes, show};
use crate::gauges::{Task, wait_for_steady_disk};
use crate::harness::system::evict;
use crate::harness::{Broker, Topic};

pub struct Scale {
    records: u64,
    /// From the first write to the first due time, and from that to the last.
    lead_ms: i64,
    span_ms: i64,
}

pub const FULL: Scale = Scale { records: 10_000_000, lead_ms: 30_000, span_ms: 300_000 };
pub const QUICK: Scale = Scale { records: 4000, lead_ms: 500, span_ms: 1000 };

const PARTITIONS: i32 = 16;
const BATCH_RECORDS: u64 = 125;
const REQUEST_RECORDS: u64 = PARTITIONS as u64 * BATCH_RECORDS;

pub fn run(scale: Scale) -> Vec<Ratio> {
    let broker = Broker::start();
    let target = Topic::create(&mut broker.connect(), PARTITIONS, &[]);
    let later = Topic::create(&mut broker.connect(), PARTITIONS, &[("delay.target", &target.name)]);
    wait_for_steady_disk(&broker);
    let (process, is_over) = (Task::process(&broker), AtomicBool::new(false));
    let (empty_bytes, first_due_ms) = (process.memory_bytes(), now_ms() + scale.lead_ms);
    thread::scope(|scope| {
        let most_bytes = scope.spawn(|| {
            let samples = std::iter::repeat_with(|| {
                (thread::sleep(Duration::from_millis(50)), process.memory_bytes()).1
            });
            samples.take_while(|_| !is_over.load(Relaxed)).max().unwrap_or(0)
        });
        produce(&broker, scale.records / REQUEST_RECORDS, |number| {
            let mut random = fastrand::Rng::with_seed(number);
            let batch = |partition| {
                let (mut builder, first) =
                    (Builder::new(0), number * REQUEST_RECORDS + partition as u64 * BATCH_RECORDS);
                for record in first..first + BATCH_RECORDS {
                    let due = (first_due_ms + random.i64(0..scale.span_ms)).to_string();
                    let headers = [Header { key: b"deliver-at", value: Some(due.as_bytes()) }];
                    let mut value = [7; 100];
                    value[..8].copy_from_slice(&record.to_be_bytes());
                    builder.push_record(first_due_ms - scale.lead_ms, None, Some(&value), &headers);
                }
                (partition, builder.finish())
            };
            request(&later, (0..PARTITIONS).map(batch))
        });
        let flaw = (now_ms() >= first_due_ms).then_some("VOID: some were due before all were written");
        show(
            "pending",
            format!(
                "{} records, due at {} a second",
                scale.records,
                scale.records as i64 * 1000 / scale.span_ms
            ),
        );
        show(
            "memory added once they are written",
            megabytes(process.memory_bytes().saturating_sub(empty_bytes)),
        );

        evict(&broker.data_dir()).unwrap();
        let cpu_before = process.cpu_time();
        let (mut lateness_ms, mut has_arrived) =
            (Histogram::<u64>::new(3).unwrap(), vec![false; scale.records as usize]);
        consume(&broker, (&target, PARTITIONS), |record| {
            let number = u64::from_be_bytes(*record.value.unwrap().first_chunk().unwrap());
            assert!(
                !std::mem::replace(&mut has_arrived[number as usize], true),
                "record {number} came twice"
            );
            let due_ms: i64 =
                str::from_utf8(record.headers().next().unwrap().value.unwrap()).unwrap().parse().unwrap();
            lateness_ms.record(u64::try_from(now_ms() - due_ms).expect("a record came early")).unwrap();
            lateness_ms.len() == scale.records
        });
        is_over.store(true, Relaxed);
        let [median, p99, p999, most] =
            [0.5, 0.99, 0.999, 1.0].map(|share| lateness_ms.value_at_quantile(share));
        show("lateness: p50, p99, p99.9, most", format!("{median}, {p99}, {p999}, {most} ms"));
        let cores = (process.cpu_time() - cpu_before).as_millis() as f64 / scale.span_ms as f64;
        show("broker CPU while delivering", format!("{cores:.2} cores"));
        let added_bytes = most_bytes.join().unwrap().saturating_sub(empty_bytes);
        vec![
            Ratio {
                name: "memory added at the most, MB",
                value: added_bytes as f64 / 1e6,
                target: Target::AtMost(100.0),
                flaw,
            },
            Ratio { name: "lateness at p99, ms", value: p99 as f64, target: Target::AtMost(100.0), flaw },
        ]
    })
}

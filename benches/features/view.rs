//! What the disk reads for a view that matches one batch in a hundred, each batch having one tag.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use trunkline::unstable::batch::{Builder, Header};

use crate::clients::{consume, now_ms, produce, request};
use crate::figures::{Ratio, Target, megabytes, show};
use crate::gauges::{Task, restart_cold};
use crate::harness::{Broker, Topic};

const PARTITIONS: i32 = 16;
const TAGS: u32 = 100;
const RECORD_BYTES: u64 = 1024;

pub fn run(load_bytes: u64) -> Vec<Ratio> {
    let judged = [("16 KiB batches: view / source", 16), ("4 KiB batches: view / source", 4)];
    let ratios = judged.map(|(name, batch_records)| trial(name, load_bytes, batch_records));
    // The disk is read in pages, so here the matching batches alone come to nearly a twentieth.
    trial("1 KiB batches: view / source", load_bytes, 1).show("not judged");
    ratios.into()
}

fn trial(name: &'static str, load_bytes: u64, batch_records: u64) -> Ratio {
    let mut broker = Broker::start_with(&["log.cleaner.cluster.after.ms=-1"]);
    let (source, matching) = (Topic::create(&mut broker.connect(), PARTITIONS, &[]), AtomicU64::new(0));
    produce(&broker, load_bytes / (PARTITIONS as u64 * batch_records * RECORD_BYTES), |number| {
        let mut random = fastrand::Rng::with_seed(number);
        let batch = |partition| {
            let (mut builder, tag) = (Builder::new(0), format!("kind-{}", random.u32(..TAGS)));
            matching.fetch_add(u64::from(tag == "kind-0") * batch_records, Relaxed);
            let headers = [Header { key: b"tag", value: Some(tag.as_bytes()) }];
            (0..batch_records).for_each(|_| {
                builder.push_record(now_ms(), None, Some(&[7; RECORD_BYTES as usize]), &headers)
            });
            (partition, builder.finish())
        };
        request(&source, (0..PARTITIONS).map(batch))
    });
    // It is made afterwards, so all that it reads is history.
    let view =
        Topic::create(&mut broker.connect(), 1, &[("view.source", &source.name), ("view.filter", "kind-0")]);
    let mut read_cold = |label: &str, topic: &Topic| {
        restart_cold(&mut broker);
        let process = Task::process(&broker);
        let (before, start, mut records) = (process.disk_read_bytes(), Instant::now(), 0);
        let served_bytes = consume(&broker, (topic, PARTITIONS), |_| {
            records += 1;
            true
        });
        let disk_bytes = process.disk_read_bytes() - before;
        let figures = format!(
            "{} served, {} from the disk, in {:.2?}",
            megabytes(served_bytes),
            megabytes(disk_bytes),
            start.elapsed()
        );
        show(&format!("{batch_records} KiB batches: {label}"), figures);
        (records, served_bytes, disk_bytes)
    };
    let (_, source_bytes, _) = read_cold("source", &source);
    let (records, view_bytes, disk_bytes) = read_cold("view", &view);
    assert_eq!(records, matching.into_inner());
    let flaw = (disk_bytes < view_bytes / 2).then_some("VOID: the data was cached");
    Ratio { name, value: disk_bytes as f64 / source_bytes as f64, target: Target::AtMost(0.05), flaw }
}

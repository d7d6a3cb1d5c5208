//! How much faster one partition of 1,000 comes from a cold cache once its segments are clustered.

use std::time::Instant;

use crate::figures::{GIB, MIB, Ratio, Target, megabytes, show, show_median};
use crate::gauges::{Task, restart_cold, rewrites, wait_for_idle_cleaner};
use crate::harness::{Broker, wait_until};
use crate::launch;
use crate::load::{self, Stream};
use crate::reader::Reader;

pub struct Scale {
    segment_bytes: u64,
    load_bytes: u64,
}

pub const FULL: Scale = Scale { segment_bytes: 256 * MIB, load_bytes: 4 * GIB };
pub const QUICK: Scale = Scale { segment_bytes: 16 * MIB, load_bytes: 28 * MIB };

/// Between the partitions that are read, so that none brings another's data into the cache.
const STRIDE: usize = 111;

pub fn run(scale: Scale) -> Vec<Ratio> {
    let resting = launch(scale.segment_bytes, &["log.cleaner.cluster.after.ms=-1"]);
    let mut broker = resting.start();
    let mut streams = [Stream::create(&broker, 1000, &[])];
    load::flat_out(&broker, &mut streams, scale.load_bytes);
    let [stream] = &streams;
    show("produced", megabytes(stream.written_bytes()));
    show("in each partition", megabytes(stream.written_bytes() / stream.partitions as u64));
    let scattered = read_cold(&mut broker, stream, "scattered");

    broker.stop();
    // The roll lets the last of the data be clustered too.
    let settings = ["log.cleaner.cluster.after.ms=0", "log.cleaner.backoff.ms=50", "log.roll.ms=1"];
    broker.launch = launch(scale.segment_bytes, &settings);
    broker.restart();
    let start = Instant::now();
    let clustered_bytes = |broker: &Broker| -> u64 {
        rewrites(broker).iter().filter(|it| it.reason == "Cluster").map(|it| it.written_bytes).sum()
    };
    wait_until("a segment to be clustered", || clustered_bytes(&broker) > 0);
    let clustering = wait_for_idle_cleaner(&broker) - start;
    show("clustering wrote", format!("{} in {clustering:.1?}", megabytes(clustered_bytes(&broker))));

    broker.launch = resting;
    let clustered = read_cold(&mut broker, stream, "clustered");
    vec![Ratio {
        name: "clustered / scattered",
        value: clustered.megabytes_a_second / scattered.megabytes_a_second,
        target: Target::AtLeast(3.0),
        flaw: (!scattered.was_cold || !clustered.was_cold).then_some("VOID: the data was cached"),
    }]
}

struct Reading {
    megabytes_a_second: f64,
    was_cold: bool,
}

fn read_cold(broker: &mut Broker, stream: &Stream, layout: &str) -> Reading {
    restart_cold(broker);
    let process = Task::process(broker);
    let (mut rates, mut disk_shares) = (Vec::new(), Vec::new());
    for partition in (STRIDE as i32 / 2..stream.partitions).step_by(STRIDE) {
        let reader = Reader::new(broker, stream, [(partition, 0)]);
        let (disk_bytes, start) = (process.disk_read_bytes(), Instant::now());
        let bytes = reader.sum::<u64>() as f64;
        rates.push(bytes / 1e6 / start.elapsed().as_secs_f64());
        disk_shares.push((process.disk_read_bytes() - disk_bytes) as f64 / bytes);
    }
    Reading {
        megabytes_a_second: show_median(&format!("{layout}: read"), "MB/s", rates),
        was_cold: show_median(&format!("{layout}: from the disk"), "times the data", disk_shares) >= 0.9,
    }
}

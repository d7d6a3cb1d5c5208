//! Small batches over many partitions, flat out: `majority` with a sync on each disk, against Kafka with none.

use std::time::Duration;

use crate::figures::{Ratio, Target, quantile, show, show_median};
use crate::gauges::wait_for_steady_disk;
use crate::generator::{Generator, SPREAD, Writing};
use crate::harness::system::proc_number;
use crate::meters::{CpuMeter, disk_megabytes_per_second, sync_disk};
use crate::pace::Pace;
use crate::trio::{KafkaTrio, Trio, start_set};

/// Trunkline runs before Kafka and after it, since the disk drifts, and its slower run counts.
pub fn run(generator: &Generator, pace: &Pace) -> Vec<Ratio> {
    let trunkline = || {
        println!(" Trunkline");
        let set = start_set(&[]);
        wait_for_steady_disk(set.node(1));
        flat_out(
            generator.open(&set.bootstrap(), pace.partitions, SPREAD),
            &set.process_ids(),
            pace.warm_up,
            pace,
        )
    };
    let kafka = || {
        println!(" Kafka");
        let trio = KafkaTrio::start(&[], pace);
        let writing = generator.open(&trio.bootstrap(), pace.partitions, SPREAD);
        flat_out(writing, &trio.process_ids(), pace.kafka_warm_up, pace)
    };
    let (before, kafka, after) = (trunkline(), kafka(), trunkline());
    let name = "Trunkline's rate against Kafka's";
    vec![Ratio { name, value: before.min(after) / kafka, target: Target::AtLeast(2.0), flaw: None }]
}

/// Prints its figures, checks every record, and returns the median rate in MB/s.
pub fn flat_out(mut writing: Writing, brokers: &[u32], warm_up: Duration, pace: &Pace) -> f64 {
    let disk_rate = disk_megabytes_per_second(pace.disk_probe_bytes).unwrap();
    show("the raw disk, synced", format!("{disk_rate:.0} MB/s"));
    writing.flat_out(warm_up, pace.phase_bytes);
    sync_disk().unwrap();

    let meters: Vec<_> = brokers.iter().map(|id| CpuMeter::start(*id).unwrap()).collect();
    let written_before = written_bytes(brokers);
    let phases: Vec<_> =
        (0..pace.measurements).map(|_| writing.flat_out(pace.measurement, pace.phase_bytes)).collect();
    let cpu_seconds: f64 = meters.iter().map(|meter| meter.read().unwrap().seconds).sum();
    let written = written_bytes(brokers).into_iter().zip(written_before).map(|(now, before)| now - before);
    let written: Vec<_> = written.collect();

    let bytes = phases.iter().map(|it| it.throughput.bytes).sum::<u64>() as f64;
    let rate = show_median("produce", "MB/s", phases.iter().map(|it| it.throughput.megabytes_per_second));
    show_median("acknowledgement p50", "ms", phases.iter().map(|it| it.latency_ms.p50));
    show_median("acknowledgement p99", "ms", phases.iter().map(|it| it.latency_ms.p99));
    show("CPU of all brokers", format!("{:.1} s/GB", cpu_seconds / bytes * 1e9));
    // A replica that falls behind leaves the shared disk to the others, which flatters the rate.
    let (least, most) = (quantile(&written, 0.1) / bytes, quantile(&written, 1.0) / bytes);
    show("a broker's writes for each byte", format!("from {least:.2} to {most:.2}"));
    writing.check();
    rate
}

fn written_bytes(brokers: &[u32]) -> Vec<f64> {
    brokers.iter().map(|id| proc_number(format!("/proc/{id}/io"), "write_bytes:").unwrap() as f64).collect()
}

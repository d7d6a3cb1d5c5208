//! What replication costs and how soon a set fails over, beside three nodes of Apache Kafka. All run on loopback.
//!
//! `cargo bench --bench cluster [-- NAME...]` fails if a target is missed. It needs Linux, JDK 17, Maven and 25 GB
//! free under `target`. `TRUNKLINE_BIN` names another binary to measure. With `--quick` it runs on little data, only
//! to show that the benchmarks still work.

#[path = "../support/figures.rs"]
pub mod figures;
#[path = "../support/gauges.rs"]
pub mod gauges;
#[path = "../../tests/harness/mod.rs"]
pub mod harness;
#[path = "../support/java.rs"]
pub mod java;
#[path = "../support/kafka.rs"]
pub mod kafka;
#[path = "../support/meters.rs"]
pub mod meters;

mod application;
mod election;
mod failover;
mod generator;
mod loss;
mod modes;
mod pace;
mod probe;
mod produce;
mod trio;

use std::process::ExitCode;

use clap::ValueEnum;

use crate::generator::Generator;
use crate::pace::Pace;

type Outcome<T> = Result<T, Box<dyn std::error::Error>>;

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Name {
    /// From killing the leader until the Java producer writes again, against Kafka
    Failover,
    /// From killing the master until the next one acknowledges a write, with few partitions and with many
    Election,
    /// The rate of replicated, synced writes, against Kafka's unsynced ones
    Produce,
    /// A lone broker and each mode of replication: rate, latency, and what a failover loses
    Modes,
}

fn main() -> ExitCode {
    let generator = Generator::new();
    figures::judge(|name, is_quick| {
        let pace = if is_quick { &Pace::QUICK } else { &Pace::FULL };
        match name {
            Name::Failover => failover::run(pace),
            Name::Election => election::run(&generator, pace),
            Name::Produce => produce::run(&generator, pace),
            Name::Modes => modes::run(&generator, pace),
        }
    })
}

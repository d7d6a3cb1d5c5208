//! What the cleaner gains and what it costs, measured on the real binary and the real disk.
//!
//! `cargo bench --bench cleaner [-- NAME...]` fails if a target is missed. It needs Linux and 10 GB free
//! under `target`. With `--quick` it runs on little data, only to show that the benchmarks still work.

#[path = "../support/figures.rs"]
pub mod figures;
#[path = "../support/gauges.rs"]
pub mod gauges;
#[path = "../../tests/harness/mod.rs"]
pub mod harness;
#[path = "../support/wire.rs"]
mod wire;

mod cold;
mod copy;
mod latency;
mod load;
mod reader;
mod space;

use std::process::ExitCode;

use clap::ValueEnum;

use crate::harness::Launch;

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Name {
    /// Disk use after 90% of interleaved data has expired
    Space,
    /// The bytes copied to reclaim data that all has one retention
    Copy,
    /// Reading one partition from a cold cache, before and after clustering
    Cold,
    /// What the cleaner and a cold reader do to producers' latency
    Latency,
}

fn main() -> ExitCode {
    figures::judge(|name, quick| match name {
        Name::Space => space::run(if quick { space::QUICK } else { space::FULL }),
        Name::Copy => copy::run(if quick { copy::QUICK } else { copy::FULL }),
        Name::Cold => cold::run(if quick { cold::QUICK } else { cold::FULL }),
        Name::Latency => latency::run(if quick { latency::QUICK } else { latency::FULL }),
    })
}

/// A broker with the default settings but for these, so it syncs before every acknowledgement.
fn launch(segment_bytes: u64, settings: &[&str]) -> Launch {
    let launch = Launch::new().set(&format!("mappedFileSizeCommitLog={segment_bytes}"));
    settings.iter().fold(launch, |launch, setting| launch.set(setting))
}

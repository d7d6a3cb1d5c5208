//! What the cleaner gains and what it costs, measured on the real binary and the real disk.
//!
//! `cargo bench --bench cleaner [-- NAME...]` fails if a target is missed. It needs Linux and 10 GB free
//! under `target`. With `--quick` it runs on little data, only to show that the benchmarks still work.

#[path = "../../tests/harness/mod.rs"]
pub mod harness;

mod cold;
mod copy;
mod figures;
mod gauges;
mod latency;
mod load;
mod reader;
mod space;
mod wire;

use std::process::ExitCode;
use std::time::Instant;

use clap::{Parser, ValueEnum};

use crate::harness::Launch;

#[derive(Parser)]
struct Arguments {
    /// The benchmarks to run [default: all]
    names: Vec<Name>,

    /// Use little data and judge no target
    #[arg(long)]
    quick: bool,

    /// Cargo passes this to every benchmark.
    #[arg(long = "bench", hide = true)]
    _bench: bool,
}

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
    let Arguments { names, quick, .. } = Arguments::parse();
    let mut has_missed = false;
    for name in if names.is_empty() { Name::value_variants() } else { &names } {
        println!("\n{name:?}");
        let start = Instant::now();
        let ratios = match name {
            Name::Space => space::run(if quick { space::QUICK } else { space::FULL }),
            Name::Copy => copy::run(if quick { copy::QUICK } else { copy::FULL }),
            Name::Cold => cold::run(if quick { cold::QUICK } else { cold::FULL }),
            Name::Latency => latency::run(if quick { latency::QUICK } else { latency::FULL }),
        };
        for ratio in ratios {
            let failure = ratio.failure().filter(|_| !quick);
            has_missed |= failure.is_some();
            ratio.show(failure.unwrap_or(if quick { "not judged" } else { "met" }));
        }
        figures::show("took", format!("{:.0?}", start.elapsed()));
    }
    if has_missed { ExitCode::FAILURE } else { ExitCode::SUCCESS }
}

/// A broker with the default settings but for these, so it syncs before every acknowledgement.
fn launch(segment_bytes: u64, settings: &[&str]) -> Launch {
    let launch = Launch::new().set(&format!("mappedFileSizeCommitLog={segment_bytes}"));
    settings.iter().fold(launch, |launch, setting| launch.set(setting))
}

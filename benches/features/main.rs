//! What the key index, views and delay topics gain and cost, measured on the real binary and the real disk.
//!
//! `cargo bench --bench features [-- NAME...]` fails if a target is missed. It needs Linux and 10 GB free
//! under `target`. With `--quick` it runs on little data, only to show that the benchmarks still work.

#[path = "../support/figures.rs"]
pub mod figures;
#[path = "../support/gauges.rs"]
pub mod gauges;
#[path = "../../tests/harness/mod.rs"]
pub mod harness;
#[path = "../support/wire.rs"]
mod wire;

mod clients;
mod delay;
mod find;
mod index;
mod view;

use std::process::ExitCode;

use clap::ValueEnum;

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Name {
    /// Finding one key among many records, against reading them all
    Find,
    /// What indexing keys takes of the rate of producers
    Index,
    /// The bytes that a view reads to serve one batch in a hundred
    View,
    /// The memory and the punctuality of many pending records
    Delay,
}

fn main() -> ExitCode {
    figures::judge(|name, is_quick| match name {
        Name::Find => find::run(if is_quick { 50_000 } else { 50_000_000 }),
        Name::Index => index::run(if is_quick { index::QUICK } else { index::FULL }),
        Name::View => view::run(if is_quick { 16 << 20 } else { 2 << 30 }),
        Name::Delay => delay::run(if is_quick { delay::QUICK } else { delay::FULL }),
    })
}

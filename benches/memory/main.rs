//! Whether a broker with default settings keeps serving inside a control group that has 1 GiB of memory.
//!
//! `cargo bench --bench memory [-- NAME...]` needs Linux, root, a limit of 14,000 open files and 12 GB free under
//! `target`. It fails if the broker dies or a record is wrong or missing, and so does `--quick`, which uses a lower
//! cap and a smaller load.

#[path = "../support/figures.rs"]
pub mod figures;
#[path = "../../tests/harness/mod.rs"]
pub mod harness;

mod backlog;
mod cap;
mod clients;
mod crowd;
mod rogues;

use std::process::ExitCode;

use clap::ValueEnum;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use self::figures::{GIB, MIB};

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Name {
    /// Well-behaved clients beside every kind of client that takes memory
    Crowd,
    /// Writing ten times the cap with nobody reading, and then reading it all
    Backlog,
}

fn main() -> ExitCode {
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).unwrap();
    figures::judge(|name, is_quick| match name {
        Name::Crowd => crowd::run(if is_quick { crowd::QUICK } else { crowd::FULL }),
        Name::Backlog if is_quick => backlog::run(256 * MIB, 2),
        Name::Backlog => backlog::run(GIB, 10),
    })
}

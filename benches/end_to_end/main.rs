//! Runs the load generator in turns against Trunkline and a tuned Apache Kafka. See `docs/bench.md`.
//!
//! `cargo bench --bench end_to_end [-- NAME:PARTITIONS...]` needs Linux, JDK 17, Maven and 12 GB free under
//! `target`. With `--quick` it runs on little data, only to show that the benchmark still works.

#[path = "../../tests/harness/mod.rs"]
pub mod harness;
#[path = "../support/java.rs"]
mod java;
#[path = "../support/kafka.rs"]
mod kafka;
#[path = "../support/meters.rs"]
mod meters;

mod chart;
mod contender;
mod figures;
mod pace;
mod results;
mod running;
mod tools;
mod trial;
mod workload;

use std::fs;
use std::num::NonZero;
use std::path::Path;
use std::process::ExitCode;
use std::time::Instant;

use clap::Parser;
use trunkline::unstable::bench::{Interrupt, runtime};

use crate::contender::Contender;
use crate::pace::Pace;
use crate::results::{Comparison, Results};
use crate::trial::Trial;
use crate::workload::Workload;

type Outcome<T> = Result<T, Box<dyn std::error::Error>>;

#[derive(Parser)]
struct Arguments {
    /// Any of spread, topics, bulk, chatty, tail and idle, such as spread:10000 [default: one of each]
    #[arg(value_name = "NAME:PARTITIONS")]
    workloads: Vec<Workload>,

    /// The brokers to run [default: those that suit each workload]
    #[arg(long, value_delimiter = ',')]
    brokers: Vec<Contender>,

    /// Runs of each broker; the median is shown
    #[arg(long, value_name = "N", default_value = "1")]
    rounds: NonZero<u32>,

    /// Use little data and time; the figures mean nothing
    #[arg(long)]
    quick: bool,

    /// Cargo passes this to every benchmark.
    #[arg(long = "bench", hide = true)]
    _bench: bool,
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let outcome = runtime().map_err(Into::into).and_then(|runtime| {
        runtime.block_on(async {
            // Dropping a trial ends its processes and deletes its data.
            let interrupt = Interrupt::watch()?;
            interrupt.cancels(run(&arguments, &interrupt)).await
        })
    });
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(failure) => {
            eprintln!("error: {failure}");
            ExitCode::FAILURE
        }
    }
}

async fn run(arguments: &Arguments, interrupt: &Interrupt) -> Outcome<()> {
    let (pace, name) = match arguments.quick {
        true => (&Pace::QUICK, "quick"),
        false if arguments.workloads.is_empty() && arguments.brokers.is_empty() => (&Pace::FULL, "full"),
        false => (&Pace::FULL, "partial"),
    };
    if arguments.quick {
        // It is there to show that all of the benchmark works.
        java::install()?;
    }
    let directory = Path::new(env!("CARGO_TARGET_TMPDIR")).join("end_to_end").join(name);
    fs::create_dir_all(&directory)?;
    let workloads = match arguments.workloads.is_empty() {
        true => pace.workloads.iter().map(|text| text.parse()).collect::<Result<_, _>>()?,
        false => arguments.workloads.clone(),
    };
    let (mut results, start) = (Results::new(arguments.rounds.get())?, Instant::now());
    println!("{}", results.heading());
    for workload in workloads {
        let contenders = match arguments.brokers.is_empty() {
            true => workload.contenders(arguments.quick),
            false => &arguments.brokers,
        };
        let comparison = compare(workload, contenders, arguments.rounds.get(), pace, interrupt).await?;
        println!("{comparison}");
        // Saved as it grows, so that a failure loses one workload only.
        results.comparisons.push(comparison);
        fs::write(directory.join("tables.md"), results.to_string())?;
        fs::write(directory.join("figures.json"), format!("{:#}\n", results.to_json()))?;
        chart::draw(&results, &directory.join("chart.svg"))?;
    }
    eprintln!(
        "Took {:.0?}. tables.md, figures.json and chart.svg are in {}",
        start.elapsed(),
        directory.display()
    );
    Ok(())
}

async fn compare(
    workload: Workload,
    contenders: &[Contender],
    rounds: u32,
    pace: &Pace,
    interrupt: &Interrupt,
) -> Outcome<Comparison> {
    let mut comparison = Comparison::new(workload);
    for round in 1..=rounds {
        for &contender in contenders {
            if let Some(obstacle) = contender.obstacle(workload.partitions)? {
                comparison.exclude(contender, obstacle);
                continue;
            }
            let start = Instant::now();
            let figures = Trial::run(workload, contender, pace, interrupt).await;
            comparison
                .add(contender, figures.map_err(|failure| format!("{workload} on {contender}: {failure}"))?);
            // The next broker must not pay for the deletion of this one's files.
            meters::sync_disk()?;
            eprintln!("{workload} on {contender}, round {round} of {rounds}: {:.0?}", start.elapsed());
        }
    }
    Ok(comparison)
}

//! The same batches through Trunkline's store and three rival layouts, beside the raw disk.
//!
//! `cargo bench --bench layouts` saves Markdown tables, JSON and charts under `target/tmp/layouts`. It needs
//! Linux, 10 GB free and an otherwise idle disk, whose counters it reads and whose file system it syncs.
//!
//! A system limit is a result. Anything else that stops a case, such as a wrong batch, fails the run.

#[path = "../../tests/harness/system.rs"]
mod system;

mod case;
mod child;
mod figures;
mod gauges;
mod interrupt;
mod layout;
mod reading;
mod report;
mod stop;
mod sweep;
mod workload;
mod writing;

use std::error::Error;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Instant;

use clap::Parser;

use crate::report::Report;
use crate::report::tables::Tables;
use crate::stop::Stop;
use crate::sweep::Sweep;

#[derive(Parser)]
#[command(about = "Measures the shared log against other layouts")]
struct Arguments {
    #[command(flatten)]
    sweep: Sweep,

    /// A directory on the disk to measure
    #[arg(long, default_value = env!("CARGO_TARGET_TMPDIR"))]
    dir: PathBuf,

    /// Where the charts go [default: beside the tables, in target/tmp/layouts/{full,partial,quick,redrawn}]
    #[arg(long, value_name = "DIR")]
    charts: Option<PathBuf>,

    /// Measure nothing, and make the tables and charts from an earlier run's figures
    #[arg(long, value_name = "JSON", conflicts_with = "Sweep")]
    from: Option<PathBuf>,

    /// What this process has to do, when it is a case's child.
    #[arg(long, hide = true)]
    job: Option<String>,

    /// Cargo passes this to every benchmark.
    #[arg(long = "bench", hide = true)]
    _bench: bool,
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    if let Some(job) = &arguments.job {
        child::work(job);
    }
    let Err(error) = run(arguments) else { return ExitCode::SUCCESS };
    eprintln!("error: {error}");
    ExitCode::FAILURE
}

fn run(Arguments { sweep, dir, charts, from, .. }: Arguments) -> Result<(), Box<dyn Error>> {
    let name = if from.is_some() { "redrawn" } else { sweep.name() };
    let out = Path::new(env!("CARGO_TARGET_TMPDIR")).join("layouts").join(name);
    fs::create_dir_all(&out).map_err(|error| format!("cannot create {out:?}: {error}"))?;
    let report = match from {
        Some(json) => Report::load(&json).map_err(|error| format!("cannot read {json:?}: {error}"))?,
        None => measure(&sweep, &dir, &out.join("figures.json"))?,
    };
    let (tables, markdown) = (Tables(&report).to_string(), out.join("tables.md"));
    fs::write(&markdown, &tables).map_err(|error| format!("cannot write {markdown:?}: {error}"))?;
    let charts = match charts {
        Some(charts) => charts,
        // A chart of an earlier run would pass for one of this run.
        None => report::charts::erase(&out).map(|()| out.clone())?,
    };
    report::charts::draw(&report, &charts).map_err(|error| format!("cannot draw in {charts:?}: {error}"))?;
    print!("{tables}");
    eprintln!("\nThe results are in {out:?}.");

    // On little data, only a hang runs out of time.
    let is_fault =
        |stop: &Stop| matches!(stop, Stop::Failure(_)) || sweep.quick && matches!(stop, Stop::Time(_));
    match report.rows.iter().find(|row| row.stop.as_ref().is_some_and(is_fault)) {
        Some(row) => Err(format!("{}: {}", row.case, row.summary()).into()),
        None => Ok(()),
    }
}

fn measure(sweep: &Sweep, dir: &Path, json: &Path) -> Result<Report, Box<dyn Error>> {
    let cases = sweep.cases();
    if cases.is_empty() {
        return Err("no case matches these filters".into());
    }
    interrupt::defer()?;
    let mut report = Report::new(sweep.scale());
    for (number, &case) in cases.iter().enumerate() {
        let start = Instant::now();
        let rows = child::measure(case, report.scale, dir);
        let rows = rows.map_err(|error| format!("cannot measure in {dir:?}: {error}"))?;
        if interrupt::has_come() {
            return Err(format!("interrupted after {number} of {} cases", cases.len()).into());
        }
        eprintln!("[{}/{}] {case}: {} ({:.1?})", number + 1, cases.len(), rows[0].summary(), start.elapsed());
        report.rows.extend(rows);
        // After every case, so that an interrupted run keeps what it has.
        report.save(json).map_err(|error| format!("cannot write {json:?}: {error}"))?;
    }
    Ok(report)
}

//! Summing up measurements, and printing them beside their targets.

use std::fmt::{Debug, Display};
use std::process::ExitCode;
use std::time::Instant;

use clap::{Parser, ValueEnum};

pub const MIB: u64 = 1 << 20;
pub const GIB: u64 = 1 << 30;

#[derive(Clone, Copy)]
pub enum Target {
    AtMost(f64),
    AtLeast(f64),
}

/// What a benchmark is judged by.
pub struct Ratio {
    pub name: &'static str,
    pub value: f64,
    pub target: Target,
    /// Why the run did not measure what it was meant to.
    pub flaw: Option<&'static str>,
}

impl Ratio {
    pub fn failure(&self) -> Option<&'static str> {
        let is_met = match self.target {
            Target::AtMost(limit) => self.value <= limit,
            Target::AtLeast(limit) => self.value >= limit,
        };
        self.flaw.or((!is_met).then_some("MISSED"))
    }

    pub fn show(&self, verdict: &str) {
        let target = match self.target {
            Target::AtMost(limit) => format!("at most {limit}"),
            Target::AtLeast(limit) => format!("at least {limit}"),
        };
        show(self.name, format!("{:.3} (target: {target}) {verdict}", self.value));
    }
}

#[derive(Parser)]
struct Arguments<N: ValueEnum + Send + Sync + 'static> {
    /// The benchmarks to run [default: all]
    names: Vec<N>,

    /// Use little data and judge no target
    #[arg(long)]
    quick: bool,

    /// Cargo passes this to every benchmark.
    #[arg(long = "bench", hide = true)]
    _bench: bool,
}

/// Runs the benchmarks that the command line names, and fails if any misses a target.
pub fn judge<N>(run: impl Fn(N, bool) -> Vec<Ratio>) -> ExitCode
where
    N: ValueEnum + Copy + Debug + Send + Sync + 'static,
{
    let Arguments { names, quick, .. } = Arguments::<N>::parse();
    let mut has_missed = false;
    for &name in if names.is_empty() { N::value_variants() } else { &names } {
        println!("\n{name:?}");
        let start = Instant::now();
        for ratio in run(name, quick) {
            let failure = ratio.failure().filter(|_| !quick);
            has_missed |= failure.is_some();
            ratio.show(failure.unwrap_or(if quick { "not judged" } else { "met" }));
        }
        show("took", format!("{:.0?}", start.elapsed()));
    }
    if has_missed { ExitCode::FAILURE } else { ExitCode::SUCCESS }
}

pub fn show(label: &str, figure: impl Display) {
    println!("  {label:<44} {figure}");
}

pub fn megabytes(bytes: u64) -> String {
    format!("{:.2} MB", bytes as f64 / 1e6)
}

/// The smallest value that `share` of all values do not exceed.
pub fn quantile(values: &[f64], share: f64) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[(share * sorted.len() as f64).ceil() as usize - 1]
}

/// Prints the median and then every value, so that the noise shows. Returns the median.
pub fn show_median(label: &str, unit: &str, values: impl IntoIterator<Item = f64>) -> f64 {
    let values: Vec<_> = values.into_iter().collect();
    let median = quantile(&values, 0.5);
    show(label, format!("{median:.1} {unit}, the median of {values:.1?}"));
    median
}

//! A run's results. Tables and charts are made from these alone, so the JSON is enough to redraw them.

mod axis;
pub mod charts;
mod plot;
pub mod tables;

use std::collections::BTreeSet;
use std::path::Path;
use std::{fs, io, thread};

use indexmap::IndexSet;
use serde::{Deserialize, Serialize};

use crate::case::{Case, Kind, Part, Scale, Shape};
use crate::figures::{Figure, Figures};
use crate::stop::Stop;

/// A read that took less than this from the disk, for each byte, was not cold.
const MIN_COLD_AMPLIFICATION: f64 = 0.9;

#[derive(Serialize, Deserialize)]
pub struct Report {
    machine: String,
    pub scale: Scale,
    pub rows: Vec<Row>,
}

#[derive(Serialize, Deserialize)]
pub struct Row {
    pub case: Case,
    figures: Figures,
    pub stop: Option<Stop>,
}

impl Row {
    pub fn new(case: Case, outcome: Result<Figures, Stop>) -> Self {
        Self { case, stop: outcome.as_ref().err().cloned(), figures: outcome.unwrap_or_default() }
    }

    fn was_cached(&self, figure: Figure) -> bool {
        let amplification = match figure {
            Figure::OnePartitionRate => Figure::OnePartitionAmplification,
            Figure::AllPartitionsRate => Figure::AllPartitionsAmplification,
            _ => return false,
        };
        self.figures.get(&amplification).is_some_and(|&times| times < MIN_COLD_AMPLIFICATION)
    }

    pub fn summary(&self) -> String {
        let rates = [Figure::WriteRate, Figure::OnePartitionRate, Figure::AllPartitionsRate];
        let rates: Vec<_> =
            rates.iter().filter_map(|rate| self.figures.get(rate)).map(|&rate| rounded(rate)).collect();
        self.stop.as_ref().map_or_else(|| format!("{} MB/s", rates.join(" and ")), Stop::to_string)
    }
}

/// A column of a table or a line of a chart. Of several ways to run it, each figure takes the best.
#[derive(PartialEq)]
struct Series {
    name: &'static str,
    kinds: &'static [Kind],
    /// Colour-blind readers can tell these apart.
    color: (u8, u8, u8),
}

const TRUNKLINE: Series = Series { name: "Trunkline", kinds: &[Kind::Trunkline], color: (0, 90, 170) };
const CLUSTERED: Series =
    Series { name: "Trunkline, clustered", kinds: &[Kind::Clustered], color: (86, 180, 233) };
const PER_PARTITION: Series = Series {
    name: "Per-partition log",
    kinds: &[Kind::PartitionFdatasync, Kind::PartitionSyncfs, Kind::PartitionDirect],
    color: (213, 94, 0),
};
const RAW_DISK: Series =
    Series { name: "Raw disk", kinds: &[Kind::RawBuffered, Kind::RawDirect], color: (110, 110, 110) };
/// Only the tables show it.
const RAW_MAPPED: Series = Series { name: "Raw disk, mapped", kinds: &[Kind::RawMapped], ..RAW_DISK };
static SERIES: [Series; 7] = [
    TRUNKLINE,
    CLUSTERED,
    PER_PARTITION,
    Series { name: "Mapped queues", kinds: &[Kind::MappedQueues], color: (0, 158, 115) },
    Series { name: "B+ tree", kinds: &[Kind::Btree], color: (204, 121, 167) },
    RAW_DISK,
    RAW_MAPPED,
];

enum Cell<'a> {
    Value(f64),
    Stopped(&'a Stop),
    /// A read that was meant to be cold was not, so its rate is void.
    Cached,
    /// It was not run, or the figure does not apply to it.
    Empty,
}

impl Cell<'_> {
    fn value(&self) -> Option<f64> {
        if let Cell::Value(value) = self { Some(*value) } else { None }
    }
}

impl Report {
    pub fn new(scale: Scale) -> Self {
        let system = rustix::system::uname();
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let build = if cfg!(debug_assertions) { "debug" } else { "release" };
        let release = system.release().to_string_lossy();
        let version = release.split('-').next().unwrap_or_default();
        Self { machine: format!("Linux {version}, {cores} cores, {build} build"), scale, rows: Vec::new() }
    }

    pub fn load(path: &Path) -> io::Result<Self> {
        Ok(serde_json::from_slice(&fs::read(path)?)?)
    }

    pub fn save(&self, path: &Path) -> io::Result<()> {
        fs::write(path, serde_json::to_vec_pretty(self)?)
    }

    /// The raw disk has a shape of its own only where nothing else ran.
    fn shapes(&self, part: Part) -> BTreeSet<Shape> {
        let cases = || self.rows.iter().map(|row| row.case).filter(|case| case.part == part);
        let is_only_raw = cases().all(|case| case.layout.is_raw());
        cases().filter(|case| is_only_raw || !case.layout.is_raw()).map(|case| case.shape).collect()
    }

    fn cell(&self, part: Part, series: &Series, shape: Shape, figure: Figure) -> Cell<'_> {
        let shape = if series.kinds[0].is_raw() { Shape { partitions: 1, ..shape } } else { shape };
        let is_meant =
            |case: Case| case.part == part && case.shape == shape && series.kinds.contains(&case.layout);
        let rows = || self.rows.iter().filter(|row| is_meant(row.case));
        let values =
            rows().filter(|row| !row.was_cached(figure)).filter_map(|row| row.figures.get(&figure).copied());
        match (
            values.reduce(|one, other| figure.better(one, other)),
            rows().find_map(|row| row.stop.as_ref()),
        ) {
            (Some(value), _) => Cell::Value(value),
            (None, Some(stop)) => Cell::Stopped(stop),
            (None, None) if rows().any(|row| row.was_cached(figure)) => Cell::Cached,
            (None, None) => Cell::Empty,
        }
    }

    /// A sentence for each way in which a layout stopped, with the fewest partitions at which it did.
    fn stops(&self, is_shown: impl Fn(&Case) -> bool) -> IndexSet<String> {
        let stopped = || {
            self.rows
                .iter()
                .filter(|row| is_shown(&row.case))
                .filter_map(|row| Some((row.case, row.stop.as_ref()?)))
        };
        let sentences = stopped().filter_map(|(case, stop)| {
            let series = SERIES.iter().find(|series| series.kinds.contains(&case.layout))?;
            let alike = stopped().filter(|(other, its)| series.kinds.contains(&other.layout) && *its == stop);
            let partitions = alike.map(|(other, _)| other.shape.partitions).min()?;
            Some(format!("{} {stop} with {} partitions.", series.name, grouped(partitions.into())))
        });
        sentences.collect()
    }
}

/// A whole number with commas.
fn grouped(number: u64) -> String {
    if number < 1000 {
        number.to_string()
    } else {
        format!("{},{:03}", grouped(number / 1000), number % 1000)
    }
}

/// About three significant digits.
fn rounded(value: f64) -> String {
    let decimals = [100.0, 10.0, 1.0].iter().filter(|&&bound| value < bound).count();
    if decimals == 0 || value.fract() == 0.0 {
        grouped(value.round() as u64)
    } else {
        format!("{value:.decimals$}")
    }
}

//! The samples of a run, and their medians and ratios as Markdown and as JSON.

use std::collections::BTreeMap;
use std::fmt;

use comfy_table::{Table, presets};
use indexmap::IndexMap;
use serde_json::{Map, Value, json};

use crate::Outcome;
use crate::contender::Contender::{self, Kafka, KafkaFsync, Trunkline, TrunklineAsync};
use crate::figures::{Better, Figure, rounded};
use crate::harness::system::proc_number;
use crate::workload::Workload;

const RATIOS: [(Contender, Contender); 3] =
    [(Trunkline, Kafka), (TrunklineAsync, Kafka), (Trunkline, KafkaFsync)];

pub struct Results {
    /// The machine, the build and the rounds, in words.
    pub setting: String,
    pub comparisons: Vec<Comparison>,
}

/// One workload on several brokers.
pub struct Comparison {
    pub workload: Workload,
    /// With the reason for each that cannot run it.
    pub contenders: BTreeMap<Contender, Option<String>>,
    samples: IndexMap<Figure, BTreeMap<Contender, Vec<f64>>>,
}

impl Results {
    pub fn new(rounds: u32) -> Outcome<Results> {
        let cores = std::thread::available_parallelism()?;
        let gigabytes = proc_number("/proc/meminfo", "MemTotal:")? as f64 * 1024.0 / 1e9;
        let kernel = rustix::system::uname().release().to_string_lossy().into_owned();
        let build = if cfg!(debug_assertions) { "debug" } else { "release" };
        let rounds = if rounds == 1 { "one round".into() } else { format!("medians of {rounds} rounds") };
        let setting = format!("{cores} cores, {gigabytes:.0} GB, Linux {kernel}; {build} build; {rounds}");
        Ok(Results { setting, comparisons: Vec::new() })
    }

    pub fn heading(&self) -> String {
        format!("# End to end\n\n{}.\n", self.setting)
    }

    pub fn to_json(&self) -> Value {
        json!({ "setting": self.setting, "workloads": Value::from_iter(self.comparisons.iter().map(Comparison::to_json)) })
    }
}

impl fmt::Display for Results {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.heading())?;
        self.comparisons.iter().try_for_each(|comparison| write!(out, "\n{comparison}"))
    }
}

impl Comparison {
    pub fn new(workload: Workload) -> Comparison {
        Comparison { workload, contenders: BTreeMap::new(), samples: IndexMap::new() }
    }

    pub fn add(&mut self, contender: Contender, figures: Vec<(Figure, f64)>) {
        self.contenders.insert(contender, None);
        for (figure, value) in figures {
            self.samples.entry(figure).or_default().entry(contender).or_default().push(value);
        }
    }

    pub fn exclude(&mut self, contender: Contender, obstacle: String) {
        self.contenders.insert(contender, Some(obstacle));
    }

    pub fn median(&self, figure: Figure, contender: Contender) -> Option<f64> {
        let mut values = self.samples.get(&figure)?.get(&contender)?.clone();
        values.sort_by(f64::total_cmp);
        Some(values[(values.len() - 1) / 2].midpoint(values[values.len() / 2]))
    }

    fn ratio(&self, figure: Figure, (ours, theirs): (Contender, Contender)) -> Option<f64> {
        let ratio = self.median(figure, ours)? / self.median(figure, theirs)?;
        (figure.better != Better::Neither && ratio.is_finite()).then_some(ratio)
    }

    /// Those of which both brokers ran, by name.
    fn ratios(&self) -> impl Iterator<Item = (String, (Contender, Contender))> {
        let has_run = |contender| self.contenders.get(&contender) == Some(&None);
        let pairs = RATIOS.into_iter().filter(move |&(ours, theirs)| has_run(ours) && has_run(theirs));
        pairs.map(|(ours, theirs)| (format!("{ours} / {theirs}"), (ours, theirs)))
    }

    fn obstacles(&self) -> impl Iterator<Item = (Contender, &str)> {
        self.contenders.iter().filter_map(|(&contender, obstacle)| Some((contender, obstacle.as_deref()?)))
    }

    fn to_json(&self) -> Value {
        let figures = self.samples.iter().map(|(&figure, samples)| {
            let brokers = samples.iter().map(|(&contender, values)| {
                (
                    contender.to_string(),
                    json!({ "median": self.median(figure, contender), "samples": values }),
                )
            });
            let ratios =
                self.ratios().filter_map(|(name, pair)| Some((name, self.ratio(figure, pair)?.into())));
            let (brokers, ratios) = (Map::from_iter(brokers), Map::from_iter(ratios));
            json!({ "name": figure.name, "unit": figure.unit, "brokers": brokers, "ratios": ratios })
        });
        let obstacles = self.obstacles().map(|(contender, obstacle)| (contender.to_string(), obstacle));
        json!({
            "workload": self.workload.to_string(),
            "figures": Value::from_iter(figures),
            "cannot_run": Value::from_iter(obstacles),
        })
    }
}

impl fmt::Display for Comparison {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut table = Table::new();
        let names =
            self.contenders.keys().map(ToString::to_string).chain(self.ratios().map(|(name, _)| name));
        table
            .load_style(presets::ASCII_MARKDOWN)
            .set_header(Vec::from_iter(["Figure".into()].into_iter().chain(names)));
        for &figure in self.samples.keys() {
            let mut row = vec![format!("{} ({})", figure.name, figure.unit)];
            row.extend(self.contenders.iter().map(|(&contender, obstacle)| match obstacle {
                Some(_) if figure == self.workload.headline() => "cannot run".into(),
                _ => self.median(figure, contender).map(rounded).unwrap_or_default(),
            }));
            row.extend(
                self.ratios().map(|(_, pair)| self.ratio(figure, pair).map(rounded).unwrap_or_default()),
            );
            table.add_row(row);
        }
        writeln!(out, "## `{}`: {}\n\n{table}", self.workload, self.workload.description())?;
        self.obstacles()
            .try_for_each(|(contender, obstacle)| writeln!(out, "\n`{contender}` cannot run: {obstacle}."))
    }
}

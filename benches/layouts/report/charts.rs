//! Which charts there are, and which of a report's figures each shows.

use std::error::Error;
use std::path::Path;
use std::{fs, io};

use super::axis::Spacing;
use super::plot::{self, Line, Panel};
use super::{Cell, RAW_MAPPED, Report, SERIES, grouped};
use crate::case::Mode::{self, Async, Sync};
use crate::case::{MIB, Part, Shape};
use crate::figures::Figure::{self, *};
use crate::reading::replayed_bytes;

#[derive(Clone, Copy)]
enum Across {
    Partitions,
    BatchSizes,
}

struct Chart {
    file: &'static str,
    title: &'static str,
    part: Part,
    across: Across,
    spacing: Spacing,
    /// Each has a title, a unit, a flush mode and a figure.
    panels: &'static [(&'static str, &'static str, Mode, Figure)],
}

const RATE_PANELS: &[(&str, &str, Mode, Figure)] = &[
    ("Acknowledged from the disk", "MB/s", Sync, WriteRate),
    ("Acknowledged from the page cache", "MB/s", Async, WriteRate),
];

const CHARTS: [Chart; 5] = [
    Chart {
        file: "layouts-write-rate.svg",
        title: "Write rate by partition count (higher is better)",
        part: Part::Writes,
        across: Across::Partitions,
        spacing: Spacing::Linear,
        panels: RATE_PANELS,
    },
    Chart {
        file: "layouts-batch-size.svg",
        title: "Write rate by batch size (higher is better)",
        part: Part::Writes,
        across: Across::BatchSizes,
        spacing: Spacing::Linear,
        panels: RATE_PANELS,
    },
    Chart {
        file: "layouts-write-cost.svg",
        title: "The cost of a synced write (lower is better)",
        part: Part::Writes,
        across: Across::Partitions,
        spacing: Spacing::Logarithmic,
        panels: &[
            ("Median latency of a lone commit of 16 batches", "ms", Sync, LoneCommitP50Ms),
            ("Written to the device at full speed", "times the data", Sync, WriteAmplification),
        ],
    },
    Chart {
        file: "layouts-cold-reads.svg",
        title: "Reads from a cold cache (higher is better)",
        part: Part::Reads,
        across: Across::Partitions,
        spacing: Spacing::Logarithmic,
        panels: &[
            ("One partition", "MB/s", Async, OnePartitionRate),
            ("All partitions", "MB/s", Async, AllPartitionsRate),
        ],
    },
    Chart {
        file: "layouts-recovery.svg",
        title: "Recovery from a kill (lower is better)",
        part: Part::Reads,
        across: Across::Partitions,
        spacing: Spacing::Logarithmic,
        panels: &[(
            "Until every partition can be served, from a warm page cache",
            "seconds",
            Async,
            RecoverySeconds,
        )],
    },
];

impl Across {
    /// What varies along the axis, and what is held still.
    fn split(self, shape: Shape) -> (u64, u64) {
        let (partitions, batch_bytes) = (shape.partitions.into(), shape.batch_bytes as u64);
        match self {
            Self::Partitions => (partitions, batch_bytes),
            Self::BatchSizes => (batch_bytes, partitions),
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Partitions => "partitions",
            Self::BatchSizes => "bytes in a batch",
        }
    }
}

/// Leaves out the charts for which the report has no sweep.
pub fn draw(report: &Report, dir: &Path) -> Result<(), Box<dyn Error>> {
    fs::create_dir_all(dir)?;
    for chart in &CHARTS {
        let shapes = chart.longest_sweep(report);
        let panels = chart.panels(report, &shapes);
        if !panels.is_empty() {
            plot::draw(&dir.join(chart.file), chart.title, &panels, &chart.notes(report, &shapes))?;
        }
    }
    Ok(())
}

pub fn erase(dir: &Path) -> io::Result<()> {
    CHARTS.iter().map(|chart| dir.join(chart.file)).filter(|path| path.exists()).try_for_each(fs::remove_file)
}

impl Chart {
    fn longest_sweep(&self, report: &Report) -> Vec<Shape> {
        let (shapes, held) = (report.shapes(self.part), |shape| self.across.split(shape).1);
        let sweep = |&one: &Shape| shapes.iter().copied().filter(|&other| held(other) == held(one)).collect();
        shapes.iter().map(sweep).max_by_key(Vec::len).unwrap_or_default()
    }

    fn panels(&self, report: &Report, shapes: &[Shape]) -> Vec<Panel> {
        let panels = self.panels.iter().map(|&(title, unit, mode, figure)| {
            let shapes = || {
                shapes
                    .iter()
                    .filter(|shape| shape.mode == mode)
                    .map(|&shape| (self.across.split(shape).0, shape))
            };
            let lines = SERIES.iter().filter(|&series| *series != RAW_MAPPED).map(|series| {
                let mut line = Line { series, points: Vec::new(), stops: Vec::new() };
                for (x, shape) in shapes() {
                    match report.cell(self.part, series, shape, figure) {
                        Cell::Value(value) if value > 0.0 => line.points.push((x as f64, value)),
                        Cell::Stopped(_) => line.stops.push(x as f64),
                        Cell::Value(_) | Cell::Cached | Cell::Empty => {}
                    }
                }
                line
            });
            let lines = lines.filter(|line| line.points.len() + line.stops.len() > 0).collect();
            Panel {
                title,
                unit,
                spacing: self.spacing,
                across: self.across.name(),
                ticks: shapes().map(|(x, _)| x as f64).collect(),
                lines,
            }
        });
        panels
            .filter(|panel| panel.ticks.len() > 1 && panel.lines.iter().any(|line| !line.points.is_empty()))
            .collect()
    }

    fn notes(&self, report: &Report, shapes: &[Shape]) -> Vec<String> {
        let (held, scale) = (grouped(self.across.split(shapes[0]).1), &report.scale);
        let load = match self.across {
            Across::Partitions => format!("Batches of {held} bytes"),
            Across::BatchSizes => format!("{held} partitions"),
        };
        let size = match self.part {
            Part::Writes => format!("{} MiB in flight", scale.window_bytes / MIB),
            Part::Reads => {
                let (stored, replayed) = (grouped(scale.stored_bytes / MIB), replayed_bytes(scale) / MIB);
                format!("{stored} MiB in all, {replayed} MiB since the checkpoint")
            }
        };
        let stops = report.stops(|case| case.part == self.part && shapes.contains(&case.shape));
        let mut notes: Vec<_> = stops.iter().map(|sentence| format!("× {sentence}")).collect();
        let axes = match self.spacing {
            Spacing::Logarithmic => "Both axes are logarithmic.",
            Spacing::Linear => "Each panel has its own scale.",
        };
        notes.push(format!("{load}, {size}. {}. {axes}", report.machine));
        notes
    }
}

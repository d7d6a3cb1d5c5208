//! A report as Markdown: a table for each measurement, with a column for each layout.

use std::fmt::{self, Formatter};

use super::{CLUSTERED, Cell, PER_PARTITION, Report, SERIES, Series, TRUNKLINE, grouped, rounded};
use crate::case::{MIB, Part, Shape, spelling};
use crate::figures::Figure::{self, *};
use crate::figures::megabytes;
use crate::reading::replayed_bytes;

const TARGET_SHARE: f64 = 0.8;

/// A title, and the figures in each cell.
type Table = (&'static str, &'static [Figure]);

/// A heading and its cells.
type Column<'a> = (&'a str, Vec<String>);

const WRITES: &[Table] = &[
    ("Write rate, MB/s acknowledged", &[WriteRate]),
    ("Write rate, MB/s until all is on the disk", &[DrainedRate]),
    ("Commit latency at full speed, ms: p50 / p99", &[CommitP50Ms, CommitP99Ms]),
    ("Latency of a lone commit of 16 batches, ms: p50 / p99", &[LoneCommitP50Ms, LoneCommitP99Ms]),
    ("Tailing read of that commit, ms: p50 / p99", &[TailReadP50Ms, TailReadP99Ms]),
    (
        "Bytes written to the device for each byte of data: full speed / lone commits",
        &[WriteAmplification, LoneAmplification],
    ),
    ("Files: open / mapped", &[OpenFiles, MappedFiles]),
    ("Memory, MB: heap / peak resident", &[HeapMegabytes, PeakMemoryMegabytes]),
    ("Creating the partitions, seconds", &[CreateSeconds]),
];

const READS: &[Table] = &[
    ("Recovery from a kill, seconds", &[RecoverySeconds]),
    ("Cold read of one partition, MB/s", &[OnePartitionRate]),
    ("Cold read of all partitions, MB/s", &[AllPartitionsRate]),
    (
        "Bytes read from the device for each byte of data: one partition / all",
        &[OnePartitionAmplification, AllPartitionsAmplification],
    ),
];

pub struct Tables<'a>(pub &'a Report);

impl fmt::Display for Tables<'_> {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let Self(report @ Report { machine, scale, .. }) = self;
        writeln!(out, "# Layouts\n\n- {}. MB is 1,000,000 bytes of batches.", machine.escape_debug())?;
        writeln!(
            out,
            "- Each figure of the per-partition log is the better of parallel `fdatasync` and one `syncfs`, or of buffered and direct reads."
        )?;
        writeln!(
            out,
            "- The raw disk is one file. Each of its figures is the best of buffered I/O and `O_DIRECT`."
        )?;
        report.stops(|_| true).iter().try_for_each(|sentence| writeln!(out, "- {sentence}"))?;
        if !report.shapes(Part::Writes).is_empty() {
            let (mib, window_mib) = (grouped(scale.write_bytes / MIB), scale.window_bytes / MIB);
            writeln!(out, "\n## Writes\n")?;
            writeln!(
                out,
                "A case writes {mib} MiB or for {:?}, with {window_mib} MiB in flight.",
                scale.write_time
            )?;
            writeln!(out, "With asynchronous flushing, every layout still syncs in the background.")?;
            WRITES.iter().try_for_each(|table| write_figures(out, report, Part::Writes, table))?;
        }
        if !report.shapes(Part::Reads).is_empty() {
            let (mib, replayed_mib) = (grouped(scale.stored_bytes / MIB), replayed_bytes(scale) / MIB);
            writeln!(out, "\n## Reads\n")?;
            writeln!(
                out,
                "A layout holds {mib} MiB, the last {replayed_mib} MiB of it after its checkpoint."
            )?;
            writeln!(
                out,
                "A dash under \"clustered\" means that the cleaner found nothing worth rewriting."
            )?;
            writeln!(out, "A cold read stops after {:?}. One partition's is a median.", scale.read_time)?;
            READS.iter().try_for_each(|table| write_figures(out, report, Part::Reads, table))?;
            write_clustering(out, report)?;
        }
        Ok(())
    }
}

fn text(cell: &Cell<'_>) -> String {
    match cell {
        Cell::Value(value) => rounded(*value),
        Cell::Stopped(stop) => stop.label().into(),
        Cell::Cached => "not cold".into(),
        Cell::Empty => "-".into(),
    }
}

fn write_figures(
    out: &mut Formatter<'_>,
    report: &Report,
    part: Part,
    &(title, figures): &Table,
) -> fmt::Result {
    let shapes = report.shapes(part);
    let cell = |series: &Series, shape: Shape| {
        let cells: Vec<_> = figures.iter().map(|&figure| report.cell(part, series, shape, figure)).collect();
        let shown = if cells.iter().any(|cell| cell.value().is_some()) { &cells[..] } else { &cells[..1] };
        shown.iter().map(text).collect::<Vec<_>>().join(" / ")
    };
    let mut columns = Vec::new();
    if part == Part::Writes {
        columns.push(("Flush", shapes.iter().map(|shape| spelling(shape.mode)).collect()));
    }
    columns.push(("Batch bytes", shapes.iter().map(|shape| grouped(shape.batch_bytes as u64)).collect()));
    columns.push(("Partitions", shapes.iter().map(|shape| grouped(shape.partitions.into())).collect()));
    for series in &SERIES {
        let cells: Vec<_> = shapes.iter().map(|&shape| cell(series, shape)).collect();
        if cells.iter().any(|cell| *cell != text(&Cell::Empty)) {
            columns.push((series.name, cells));
        }
    }
    write_table(out, title, &columns)
}

fn write_clustering(out: &mut Formatter<'_>, report: &Report) -> fmt::Result {
    let cell = |series, shape, figure| report.cell(Part::Reads, series, shape, figure);
    let mut shapes = report.shapes(Part::Reads);
    shapes.retain(|&shape| !matches!(cell(&CLUSTERED, shape, OnePartitionRate), Cell::Empty));
    let partition_megabytes =
        |shape: Shape| megabytes(report.scale.stored_bytes) / f64::from(shape.partitions);
    let share = |series, shape| {
        let rival = cell(&PER_PARTITION, shape, OnePartitionRate);
        Some(cell(series, shape, OnePartitionRate).value()? / rival.value()?)
    };
    let percent = |series, shape| match (share(series, shape), cell(series, shape, OnePartitionRate)) {
        // Rounded down, so that a miss never reads as the target.
        (Some(share), _) => format!("{}%", (share * 100.0).floor()),
        (None, Cell::Value(_)) => "no rival".into(),
        (None, ours) => text(&ours),
    };
    let verdict = |shape| match share(&CLUSTERED, shape) {
        None => "-",
        Some(TARGET_SHARE..) => "met",
        Some(_) => "MISSED",
    };
    let column = |cell: &dyn Fn(Shape) -> String| shapes.iter().map(|&shape| cell(shape)).collect();
    let target = format!("Target of {:.0}%", TARGET_SHARE * 100.0);
    let columns = [
        ("Batch bytes", column(&|shape| grouped(shape.batch_bytes as u64))),
        ("Partitions", column(&|shape| grouped(shape.partitions.into()))),
        ("MB in each", column(&|shape| rounded(partition_megabytes(shape)))),
        ("Clustering, seconds", column(&|shape| text(&cell(&CLUSTERED, shape, ClusterSeconds)))),
        ("Scattered / per-partition", column(&|shape| percent(&TRUNKLINE, shape))),
        ("Clustered / per-partition", column(&|shape| percent(&CLUSTERED, shape))),
        (&target, column(&|shape| verdict(shape).into())),
    ];
    if shapes.is_empty() {
        return Ok(());
    }
    write_table(out, "Cold read of one partition: Trunkline / per-partition log", &columns)
}

/// Padded, so that it reads well in a terminal too.
fn write_table(out: &mut Formatter<'_>, title: &str, columns: &[Column]) -> fmt::Result {
    let width = |(heading, cells): &Column| cells.iter().map(String::len).fold(heading.len(), usize::max);
    writeln!(out, "\n### {title}\n")?;
    let mut write_line = |cell: &dyn Fn(&Column) -> String| {
        let cells: Vec<_> =
            columns.iter().map(|column| format!("{:>1$}", cell(column), width(column))).collect();
        writeln!(out, "| {} |", cells.join(" | "))
    };
    write_line(&|column| column.0.into())?;
    write_line(&|column| "-".repeat(width(column) - 1) + ":")?;
    (0..columns[0].1.len()).try_for_each(|row| write_line(&|column| column.1[row].clone()))
}

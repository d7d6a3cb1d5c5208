//! The result of `trunkline bench`, as JSON or as a table.

use std::fmt;
use std::num::NonZero;

use comfy_table::{CellAlignment, Table, presets};

use crate::bench::{Percentiles, Produced, Shape, Throughput};

/// Its fields' names, and theirs, are the JSON output, which scripts rely on.
#[derive(serde::Serialize)]
pub(super) struct Report {
    pub topic_prefix: String,
    pub topics: u32,
    /// In each topic.
    pub partitions: u32,
    #[serde(flatten)]
    pub shape: Shape,
    pub rate: Option<NonZero<u64>>,
    pub creation_seconds: f64,
    pub produce: Produced,
    pub read: Option<Throughput>,
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Report { topics, partitions, shape, creation_seconds, produce, .. } = self;
        writeln!(out, "Created {topics} topic(s) of {partitions} partition(s) in {creation_seconds:.2} s.")?;
        writeln!(
            out,
            "A request has {} batch(es) of {} record(s) of {} bytes.\n",
            shape.batches_per_request, shape.records_per_batch, shape.record_bytes
        )?;
        let mut table = Table::new();
        table.load_style(presets::ASCII_MARKDOWN);
        table.set_header(["", "records", "records/s", "MB/s", "p50 ms", "p99 ms", "p99.9 ms", "max ms"]);
        table.add_row(row("produce", Some(produce.throughput), Some(produce.latency_ms)));
        table.add_rows(produce.delivery_latency_ms.map(|latency| row("deliver", None, Some(latency))));
        table.add_rows(self.read.map(|read| row("read", Some(read), None)));
        table.column_iter_mut().skip(1).for_each(|column| column.set_cell_alignment(CellAlignment::Right));
        write!(out, "{table}")?;
        if self.read.is_some() {
            write!(out, "\n\nEvery record came back once, in order and unchanged.")?;
        }
        Ok(())
    }
}

fn row(name: &str, throughput: Option<Throughput>, latency_ms: Option<Percentiles>) -> Vec<String> {
    let rates = throughput.map(|it| {
        [
            it.records.to_string(),
            format!("{:.0}", it.records_per_second),
            format!("{:.2}", it.megabytes_per_second),
        ]
    });
    let latencies = latency_ms.map(|it| [it.p50, it.p99, it.p999, it.max].map(|value| format!("{value:.2}")));
    [name.to_owned()]
        .into_iter()
        .chain(rates.unwrap_or_default())
        .chain(latencies.unwrap_or_default())
        .collect()
}

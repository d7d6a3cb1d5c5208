//! `trunkline store dump`: prints the entries of a stopped broker's log, or their records, one to a line.

use std::ffi::OsString;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::ops::{ControlFlow, Range};
use std::process::ExitCode;

use serde::Serialize;

use super::progress::Meter;
use super::{LOG_DAMAGED, open, report, settings, unless_unread};
use crate::admin::{Data, FoundHeader};
use crate::batch::{Batch, Marker, Outcome, Record};
use crate::broker::offline;
use crate::catalog::{Catalog, may_hold_secrets};
use crate::cli::Failure;
use crate::cli::arguments::SettingsArguments;
use crate::cli::show;
use crate::cli::time::parse_time;
use crate::store::offline::{Met, Progress, Selection};
use crate::store::{Position, QueueId};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    settings: SettingsArguments,

    #[command(flatten)]
    choice: Choice,
}

#[derive(clap::Args)]
struct Choice {
    /// Only this topic
    #[arg(long)]
    topic: Option<String>,
    /// Only this partition of it
    #[arg(long, requires = "topic")]
    partition: Option<i32>,
    /// Only the queue with this id, which may be internal or of a deleted topic
    #[arg(long, value_name = "ID", conflicts_with = "topic")]
    queue: Option<u64>,
    /// Only this offset and later ones
    #[arg(long, value_name = "OFFSET")]
    from_offset: Option<i64>,
    /// Only this offset and earlier ones
    #[arg(long, value_name = "OFFSET")]
    to_offset: Option<i64>,
    /// Only entries at this position of the log or later
    #[arg(long, value_name = "POSITION")]
    from_position: Option<u64>,
    /// Only entries at this position or earlier
    #[arg(long, value_name = "POSITION")]
    to_position: Option<u64>,
    /// Only entries appended at this time or later: -2h, 2026-03-01T09:30:00+01:00, or milliseconds since 1970
    #[arg(long, value_name = "TIME", allow_hyphen_values = true, value_parser = parse_time)]
    since: Option<i64>,
    /// Only entries appended at this time or earlier
    #[arg(long, value_name = "TIME", allow_hyphen_values = true, value_parser = parse_time)]
    until: Option<i64>,
    /// Only records with this key; implies --records
    #[arg(long, allow_hyphen_values = true)]
    key: Option<OsString>,
    /// Print each entry's records too
    #[arg(long)]
    records: bool,
    /// Stop after this many entries
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(u64).range(1..))]
    limit: Option<u64>,
    /// Print one JSON object for each entry, a line each
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Line<'a> {
    position: u64,
    file: &'a str,
    place: u64,
    bytes: u64,
    queue: u64,
    topic: Option<&'a str>,
    partition: Option<i32>,
    first_offset: i64,
    last_offset: i64,
    record_count: i32,
    epoch: i32,
    append_time: i64,
    codec: String,
    producer: Option<Producer>,
    /// "commit" or "abort".
    marker: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    records: Option<Vec<ShownRecord>>,
}

#[derive(Serialize)]
struct Producer {
    id: i64,
    epoch: i16,
    sequence: i32,
    transactional: bool,
}

#[derive(Serialize)]
struct ShownRecord {
    offset: i64,
    timestamp: i64,
    key: Option<Data>,
    value: Option<Data>,
    headers: Vec<FoundHeader>,
    /// The value may be a credential, and is left out.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    withheld: bool,
}

pub fn run(Arguments { settings: arguments, choice }: Arguments) -> Result<ExitCode, Failure> {
    let settings = settings(arguments)?;
    let store = open(&settings)?;
    let catalog = offline::catalog(&settings, &store, &mut Meter::default())?;
    let selection = choice.selection(&catalog)?;
    // A bar would be drawn among the lines.
    let progress: &mut dyn Progress =
        if io::stdout().is_terminal() { &mut () } else { &mut Meter::default() };
    let mut out = BufWriter::new(io::stdout().lock());
    let (mut printed, mut left, mut is_damaged) = (Ok(()), choice.limit.unwrap_or(u64::MAX), false);
    offline::walk(&settings, &store, &selection, progress, |met| {
        if let Met::Damage(damage) = &met {
            is_damaged = true;
            printed = out.flush().and_then(|()| writeln!(io::stderr(), "{}", report::describe(damage)));
        } else if let Some(line) = choice.line(&catalog, &met) {
            left -= 1;
            printed = match choice.json {
                true => show::as_json(&line, &mut out),
                false => print(&line, &catalog, &mut out),
            };
        }
        if printed.is_ok() && left > 0 { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    })?;
    unless_unread(printed.and_then(|()| out.flush()))?;
    Ok(if is_damaged { LOG_DAMAGED } else { 0 }.into())
}

impl Choice {
    fn selection(&self, catalog: &Catalog) -> Result<Selection, Failure> {
        let positions =
            Position(self.from_position.unwrap_or(0))..=Position(self.to_position.unwrap_or(u64::MAX));
        let append_times_ms = self.since.unwrap_or(i64::MIN)..=self.until.unwrap_or(i64::MAX);
        if positions.is_empty() || append_times_ms.is_empty() || self.offsets().is_empty() {
            return crate::cli::bad_arguments("a range of offsets, positions or times ends before it begins");
        }
        Ok(Selection { queues: self.queues(catalog)?, positions, append_times_ms })
    }

    fn queues(&self, catalog: &Catalog) -> Result<Vec<Range<QueueId>>, Failure> {
        let only = |queue: QueueId| Vec::from_iter(Some(queue..QueueId(queue.0.saturating_add(1))));
        let Some(name) = &self.topic else {
            return Ok(self
                .queue
                .map(QueueId)
                .map_or(Vec::from_iter(Some(QueueId(0)..QueueId(u64::MAX))), only));
        };
        let topic =
            catalog.topic(name).ok_or_else(|| format!("there is no topic {name:?}; `export` lists them"))?;
        if let Some(source) = topic.config.role.link().filter(|_| topic.config.role.is_view()) {
            return Err(format!("{name:?} is a view, and stores nothing; dump its source {source:?}").into());
        }
        match self.partition.map(|partition| topic.queue(partition)) {
            None => Ok(topic.queue_ranges().collect()),
            Some(Some(queue)) => Ok(only(queue)),
            Some(None) => {
                Err(format!("topic {name:?} has partitions 0 to {}", topic.partition_count() - 1).into())
            }
        }
    }

    fn offsets(&self) -> std::ops::RangeInclusive<i64> {
        self.from_offset.unwrap_or(0)..=self.to_offset.unwrap_or(i64::MAX)
    }

    /// `None` unless it is an entry that is wanted.
    fn line<'a>(&self, catalog: &'a Catalog, met: &Met<'a>) -> Option<Line<'a>> {
        let &Met::Entry { path, ref places, position, queue, epoch, append_time_ms, batch } = met else {
            return None;
        };
        let (first_offset, last_offset) = (batch.base_offset().0, batch.last_offset().0);
        if last_offset < *self.offsets().start() || first_offset > *self.offsets().end() {
            return None;
        }
        let records = (self.records || self.key.is_some()).then(|| self.records_of(queue, batch));
        if self.key.is_some() && records.as_ref().is_some_and(Vec::is_empty) {
            return None;
        }
        let (topic, partition) = report::partition(catalog, queue).unzip();
        Some(Line {
            position: position.0,
            file: path.file_name()?.to_str()?,
            place: places.start,
            bytes: places.end - places.start,
            queue: queue.0,
            topic,
            partition,
            first_offset,
            last_offset,
            record_count: batch.record_count(),
            epoch: epoch.0,
            append_time: append_time_ms,
            codec: format!("{:?}", batch.codec()).to_lowercase(),
            producer: (batch.producer_id() >= 0).then(|| Producer {
                id: batch.producer_id(),
                epoch: batch.producer_epoch(),
                sequence: batch.base_sequence(),
                transactional: batch.is_transactional(),
            }),
            marker: Marker::of(batch)
                .map(|it| if it.outcome == Outcome::Commit { "commit" } else { "abort" }),
            records,
        })
    }

    fn records_of(&self, queue: QueueId, batch: Batch<'_>) -> Vec<ShownRecord> {
        let unreadable = |error: &_| tracing::warn!(%queue, offset = %batch.base_offset(), "{error}");
        let records = (!batch.is_control()).then(|| batch.records().inspect_err(unreadable).ok());
        let Some(records) = records.flatten() else { return Vec::new() };
        let is_wanted = |record: &Record<'_>| {
            self.offsets().contains(&record.offset.0)
                && self.key.as_ref().is_none_or(|key| record.key == Some(key.as_encoded_bytes()))
        };
        let shown =
            records.iter().filter_map(|it| it.inspect_err(unreadable).ok()).filter(is_wanted).map(|record| {
                let withheld = queue == QueueId::CATALOG
                    && record.value.is_some()
                    && record.key.is_none_or(may_hold_secrets);
                let headers = record
                    .headers()
                    .map(|it| FoundHeader { key: it.key.into(), value: it.value.map(Data::from) });
                ShownRecord {
                    offset: record.offset.0,
                    timestamp: record.timestamp_ms,
                    key: record.key.map(Data::from),
                    value: record.value.filter(|_| !withheld).map(Data::from),
                    headers: headers.collect(),
                    withheld,
                }
            });
        shown.collect()
    }
}

fn print(line: &Line<'_>, catalog: &Catalog, out: &mut impl Write) -> io::Result<()> {
    let Line { position, first_offset, last_offset, record_count, bytes, epoch, codec, .. } = line;
    let (time, name) = (show::time(line.append_time), report::name(catalog, QueueId(line.queue)));
    write!(out, "{position} {time} {name}, offsets {first_offset}-{last_offset}, ")?;
    match line.marker {
        Some(marker) => write!(out, "{marker} marker")?,
        None => write!(out, "{record_count} record(s)")?,
    }
    write!(out, ", {bytes} bytes, epoch {epoch}")?;
    if codec != "none" {
        write!(out, ", {codec}")?;
    }
    if let Some(Producer { id, epoch, sequence, transactional }) = line.producer {
        let kind = if transactional { "transactional producer" } else { "producer" };
        write!(out, ", {kind} {id} epoch {epoch} sequence {sequence}")?;
    }
    writeln!(out)?;
    for ShownRecord { offset, timestamp, key, value, headers, withheld } in line.records.iter().flatten() {
        write!(out, "  {offset} {} key={}", show::time(*timestamp), quoted(key.as_ref()))?;
        for header in headers {
            write!(out, " header={}:{}", quoted(Some(&header.key)), quoted(header.value.as_ref()))?;
        }
        writeln!(out, " value={}", if *withheld { "(withheld)".into() } else { quoted(value.as_ref()) })?;
    }
    Ok(())
}

/// Nothing in it can act on a terminal, or pass for another field.
fn quoted(data: Option<&Data>) -> String {
    match data {
        Some(Data::Text(text)) => format!("{text:?}"),
        Some(Data::Binary { base64 }) => format!("(base64){base64}"),
        None => "(null)".into(),
    }
}

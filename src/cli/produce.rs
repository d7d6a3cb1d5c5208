//! `trunkline produce`: writes standard input to a topic. What has been read is sent before it waits for more.

use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, IsTerminal, Read, Write};

use indicatif::ProgressBar;
use jiff::Timestamp;
use serde::Deserialize;

use super::table::{Table, row};
use super::target::{Target, key_and_value, text};
use super::{Failure, with_context};
use crate::admin::{Data, FoundHeader};
use crate::batch::{Codec, Header};
use crate::client::{Cluster, Outgoing, Producer};
use crate::progress;

const INPUT_BUFFER_BYTES: usize = 1 << 20;
/// The largest request that a broker takes by default.
const MAX_RECORD_BYTES: u64 = 100 << 20;

#[derive(clap::Args)]
pub(super) struct Arguments {
    topic: String,
    /// What standard input holds
    #[arg(long, value_enum, default_value_t)]
    input: Input,
    /// The key of every record that has none of its own
    #[arg(short, long, allow_hyphen_values = true)]
    key: Option<OsString>,
    /// Each line is a key, this text, and a value
    #[arg(short = 'K', long, value_name = "TEXT", conflicts_with_all = ["key", "input"], value_parser = separator)]
    key_separator: Option<String>,
    /// A header for every record; may be repeated
    #[arg(short = 'H', long, value_name = "KEY=VALUE", value_parser = key_and_value)]
    header: Vec<(String, String)>,
    /// [default: by the key, as Java's client chooses; without a key, each in turn]
    #[arg(short, long, value_name = "N", value_parser = clap::value_parser!(i32).range(0..))]
    partition: Option<i32>,
    /// Send an empty value as null, which deletes its key from a compacted topic
    #[arg(short = 'Z', long)]
    tombstones: bool,
    /// none, gzip, snappy, lz4 or zstd
    #[arg(short = 'z', long, value_name = "CODEC", default_value = "none", value_parser = codec)]
    compression: Codec,
    /// The most that a batch of several records holds
    #[arg(long, value_name = "BYTES", default_value_t = 256 << 10)]
    batch_size: usize,
    #[command(flatten)]
    target: Target,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
enum Input {
    /// A value on each line
    #[default]
    Lines,
    /// An object on each line, as `consume --json` prints them
    Json,
    /// One value
    Whole,
}

/// What says where a record was read is passed over, so that one topic can be piped into another.
#[derive(Deserialize)]
struct JsonRecord {
    timestamp: Option<i64>,
    key: Option<Data>,
    /// It must be there, if only as null, so that another object is not taken for a tombstone.
    #[serde(deserialize_with = "Option::deserialize")]
    value: Option<Data>,
    #[serde(default)]
    headers: Vec<FoundHeader>,
}

fn separator(given: &str) -> Result<String, &'static str> {
    Some(given.replace("\\t", "\t")).filter(|it| !it.is_empty()).ok_or("it cannot be empty")
}

fn codec(name: &str) -> Result<Codec, &'static str> {
    Codec::ALL.into_iter().find(|it| it.to_string() == name).ok_or("expected none, gzip, snappy, lz4 or zstd")
}

pub(super) async fn run(arguments: Arguments) -> Result<(), Failure> {
    let mut cluster = arguments.target.connect().await?;
    let batching = (arguments.compression, arguments.batch_size);
    let mut producer = Producer::open(&mut cluster, text(&arguments.topic), batching).await?;
    if let Some(index) = arguments.partition.filter(|it| *it >= producer.partition_count()) {
        let last = producer.partition_count() - 1;
        return Err(format!("{:?} has no partition {index}, only 0 to {last}", arguments.topic).into());
    }
    let is_typed = io::stdin().is_terminal();
    if is_typed {
        writeln!(io::stderr(), "Type the records, and end with Ctrl-D.")?;
    }
    let bar = if is_typed { ProgressBar::hidden() } else { progress::counter("producing") };
    let outcome = arguments.pump(&mut cluster, &mut producer, &bar).await;
    drop(bar);
    let count: u64 = producer.written.values().map(|it| it.records).sum();
    outcome.map_err(|failure| with_context(failure, format!("{count} record(s) were acknowledged")))?;
    if arguments.target.json || io::stdout().is_terminal() {
        let rows = producer
            .written
            .iter()
            .map(|(index, it)| row![index, it.records, it.first_offset, it.last_offset]);
        Table::new(&["partition", "records", "first_offset", "last_offset"], rows)
            .print(arguments.target.json)?;
    }
    Ok(())
}

impl Arguments {
    async fn pump(
        &self,
        cluster: &mut Cluster,
        producer: &mut Producer,
        bar: &ProgressBar,
    ) -> Result<(), Failure> {
        let (mut input, mut line) =
            (BufReader::with_capacity(INPUT_BUFFER_BYTES, io::stdin().lock()), Vec::new());
        for number in 1u64.. {
            if !input.buffer().contains(&b'\n') {
                producer.flush(cluster).await?;
                bar.set_position(number - 1);
            }
            let is_read = self.read(&mut input, &mut line, number == 1);
            let parts = match is_read.and_then(|is_read| is_read.then(|| self.parse(&line)).transpose()) {
                Ok(Some(parts)) => parts,
                Ok(None) => break,
                Err(why) => {
                    producer.flush(cluster).await?;
                    return Err(format!("line {number}: {why}").into());
                }
            };
            let own = parts.headers.iter().map(|(key, value)| Header { key, value: value.as_deref() });
            let given = self
                .header
                .iter()
                .map(|(key, value)| Header { key: key.as_bytes(), value: Some(value.as_bytes()) });
            let record = Outgoing {
                partition: self.partition,
                timestamp_ms: parts.timestamp_ms.unwrap_or_else(|| Timestamp::now().as_millisecond()),
                key: parts.key.as_deref().or(self.key.as_ref().map(|it| it.as_encoded_bytes())),
                value: parts.value.as_deref().filter(|it| !(self.tombstones && it.is_empty())),
                headers: &Vec::from_iter(own.chain(given)),
            };
            if !producer.has_room_for(&record) {
                producer.flush(cluster).await?;
            }
            producer.push(&record);
        }
        Ok(producer.flush(cluster).await?)
    }

    /// Returns false at the end of the input.
    fn read(&self, input: &mut impl BufRead, line: &mut Vec<u8>, is_first: bool) -> Result<bool, String> {
        let mut limited = input.take(MAX_RECORD_BYTES + 1);
        line.clear();
        let read = if self.input == Input::Whole {
            limited.read_to_end(line)
        } else {
            limited.read_until(b'\n', line)
        };
        let bytes = read.map_err(|error| format!("cannot read standard input: {error}"))?;
        if bytes as u64 > MAX_RECORD_BYTES {
            return Err("it is longer than 100 MiB".into());
        }
        if self.input == Input::Whole {
            return Ok(is_first);
        }
        if line.pop_if(|last| *last == b'\n').is_some() {
            line.pop_if(|last| *last == b'\r');
        }
        Ok(bytes > 0)
    }

    fn parse(&self, line: &[u8]) -> Result<Parts, String> {
        if self.input == Input::Json {
            let record: JsonRecord =
                serde_json::from_slice(line).map_err(|error| format!("it is no record: {error}"))?;
            let bytes = |data: Option<Data>| data.map(Data::into_bytes).transpose();
            let headers = record.headers.into_iter().map(|it| Ok((it.key.into_bytes()?, bytes(it.value)?)));
            let headers = headers.collect::<Result<_, &str>>()?;
            return Ok(Parts {
                timestamp_ms: record.timestamp,
                key: bytes(record.key)?,
                value: bytes(record.value)?,
                headers,
            });
        }
        let Some(separator) = &self.key_separator else {
            return Ok(Parts { value: Some(line.into()), ..Parts::default() });
        };
        let place = line.windows(separator.len()).position(|it| it == separator.as_bytes());
        let (key, rest) =
            line.split_at(place.ok_or_else(|| format!("it has no {separator:?} after its key"))?);
        Ok(Parts { key: Some(key.into()), value: Some(rest[separator.len()..].into()), ..Parts::default() })
    }
}

/// What one line says of its record.
#[derive(Default)]
struct Parts {
    timestamp_ms: Option<i64>,
    key: Option<Vec<u8>>,
    value: Option<Vec<u8>>,
    headers: Vec<(Vec<u8>, Option<Vec<u8>>)>,
}

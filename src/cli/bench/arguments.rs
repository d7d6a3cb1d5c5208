//! The options of `trunkline bench`. All are checked before anything is sent.

use std::num::NonZero;
use std::time::Duration;

use clap::value_parser;

use crate::bench::{Acks, Shape};
use crate::cli::target::addresses;

const MAX_PARTITIONS: u32 = 1_000_000;
const MAX_BATCH_BYTES: i64 = 32 << 20;
const MAX_SECONDS: f64 = 30.0 * 24.0 * 3600.0;

#[derive(clap::Args)]
pub struct Arguments {
    /// A broker of the cluster, or several with commas
    #[arg(short, long, value_name = "HOST:PORT", value_parser = addresses)]
    pub(super) bootstrap_server: String,

    /// A Kafka client's properties, with security.protocol and its ssl. and sasl. keys
    #[arg(long, value_name = "FILE")]
    pub(super) command_config: Option<std::path::PathBuf>,

    /// Topics to create
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u32).range(1..=100_000))]
    pub(super) topics: u32,

    /// Partitions in each topic; up to 1,000,000 in all
    #[arg(long, value_name = "N", default_value_t = 16)]
    #[arg(value_parser = value_parser!(u32).range(1..=i64::from(MAX_PARTITIONS)))]
    pub(super) partitions: u32,

    /// The size of a record's value; rates count only these bytes
    #[arg(long, value_name = "BYTES", default_value_t = 256)]
    #[arg(value_parser = value_parser!(u32).range(1..=MAX_BATCH_BYTES))]
    record_size: u32,

    /// A batch holds as many values as fit in this, and at least one
    #[arg(long, value_name = "BYTES", default_value_t = 1024)]
    #[arg(value_parser = value_parser!(u32).range(1..=MAX_BATCH_BYTES))]
    batch_size: u32,

    /// Batches in a request, each for another partition; fewer if a connection has fewer partitions
    #[arg(long, value_name = "N", default_value_t = 250, value_parser = value_parser!(u16).range(1..))]
    batches_per_request: u16,

    /// Connections to each leader, each with a producer of its own
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = value_parser!(u16).range(1..=4096))]
    connections: u16,

    /// Unanswered requests on each connection
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = value_parser!(u16).range(1..))]
    in_flight: u16,

    /// Whose acknowledgement to wait for
    #[arg(long, value_enum, default_value_t = Acks::All)]
    acks: Acks,

    /// Send no producer ids and sequences; implied by --acks 1 and 0
    #[arg(long)]
    no_idempotence: bool,

    /// Send this many records a second, and count latencies from the intended send time [default: flat out]
    #[arg(long, value_name = "RECORDS")]
    pub(super) rate: Option<NonZero<u64>>,

    /// How long to produce before measuring
    #[arg(long, value_name = "SECONDS", default_value = "2", value_parser = |text: &str| seconds(text, 0.0))]
    pub(super) warm_up: Duration,

    /// How long to measure
    #[arg(long, value_name = "SECONDS", default_value = "10", value_parser = |text: &str| seconds(text, 0.1))]
    pub(super) duration: Duration,

    /// Tail every partition meanwhile, and report the delivery latency
    #[arg(long)]
    follow: bool,

    /// Do not read the records back to check them
    #[arg(long)]
    pub(super) no_read_back: bool,

    /// Do not delete the topics
    #[arg(long)]
    pub(super) keep_topics: bool,

    /// Print JSON in place of a table
    #[arg(long)]
    pub(super) json: bool,
}

impl Arguments {
    pub(super) fn shape(&self) -> Result<Shape, String> {
        let partitions = self.topics.checked_mul(self.partitions).filter(|&all| all <= MAX_PARTITIONS);
        let partitions = partitions.ok_or("--topics times --partitions may be 1,000,000 at most")?;
        let shape = Shape {
            record_bytes: self.record_size,
            records_per_batch: (self.batch_size / self.record_size).max(1),
            batches_per_request: self.batches_per_request,
            connections: self.connections,
            in_flight: self.in_flight,
            acks: self.acks,
            idempotent: self.acks == Acks::All && !self.no_idempotence,
            follow: self.follow,
        };
        shape.fit(partitions)
    }
}

fn seconds(text: &str, least: f64) -> Result<Duration, String> {
    let seconds = text.parse().ok().filter(|seconds| (least..=MAX_SECONDS).contains(seconds));
    seconds
        .map(Duration::from_secs_f64)
        .ok_or_else(|| format!("expected seconds from {least} to {MAX_SECONDS}"))
}

//! The loads that are compared. All have idempotent producers, `acks=all` and values of 256 bytes.

use std::fmt;
use std::str::FromStr;

use clap::ValueEnum;
use trunkline::unstable::bench::{Acks, Shape, Topics};

use crate::contender::Contender::{self, Kafka, KafkaFsync, Trunkline, TrunklineAsync};
use crate::figures::{self, Figure};

pub const RECORD_BYTES: u32 = 256;
pub const PARTITIONS_PER_TOPIC: u32 = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Kind {
    Spread,
    Topics,
    Bulk,
    Chatty,
    Tail,
    Idle,
}

#[derive(Clone, Copy)]
pub struct Workload {
    pub kind: Kind,
    pub partitions: u32,
}

impl Workload {
    pub fn description(self) -> &'static str {
        match self.kind {
            Kind::Spread => "1 KiB batches, flat out",
            Kind::Topics => "1 KiB batches, a topic a partition",
            Kind::Bulk => "64 KiB batches, flat out",
            Kind::Chatty => "64 connections send one record and wait",
            Kind::Tail => "4,000 records a second, with a follower",
            Kind::Idle => "one record a partition, then nothing",
        }
    }

    pub fn shape(self) -> Result<Shape, String> {
        let (records_per_batch, batches_per_request, connections, in_flight) = match self.kind {
            Kind::Spread | Kind::Topics => (4, 250, 4, 5),
            Kind::Bulk => (256, 4, 4, 5),
            Kind::Chatty => (1, 1, 64, 1),
            Kind::Tail => (1, 4, 4, 5),
            Kind::Idle => (1, 250, 1, 5),
        };
        let shape = Shape {
            record_bytes: RECORD_BYTES,
            records_per_batch,
            batches_per_request,
            connections,
            in_flight,
            acks: Acks::All,
            idempotent: true,
            follow: self.kind == Kind::Tail,
        };
        shape.fit(self.partitions)
    }

    pub fn topics(self) -> Topics {
        let each = if self.kind == Kind::Topics { 1 } else { self.partitions.min(PARTITIONS_PER_TOPIC) };
        Topics::named(self.partitions / each, each)
    }

    /// A quick run starts Kafka for one workload only, since that takes most of its time.
    pub fn contenders(self, is_quick: bool) -> &'static [Contender] {
        match (self.kind, is_quick) {
            (Kind::Spread, _) | (Kind::Topics | Kind::Chatty | Kind::Tail, false) => {
                &[Trunkline, Kafka, KafkaFsync]
            }
            (Kind::Bulk, false) => &[Trunkline, TrunklineAsync, Kafka, KafkaFsync],
            (Kind::Bulk, true) => &[Trunkline, TrunklineAsync],
            (Kind::Idle, false) => &[Trunkline, Kafka],
            (_, true) => &[Trunkline],
        }
    }

    /// What the chart shows.
    pub fn headline(self) -> Figure {
        match self.kind {
            Kind::Spread | Kind::Topics | Kind::Bulk => figures::PRODUCE_RATE,
            Kind::Chatty => figures::REQUEST_RATE,
            Kind::Tail => figures::DELIVERY_P99,
            Kind::Idle => figures::MEMORY,
        }
    }
}

impl FromStr for Workload {
    type Err = String;

    fn from_str(text: &str) -> Result<Workload, String> {
        let (name, partitions) =
            text.split_once(':').ok_or("expected NAME:PARTITIONS, such as spread:1000")?;
        let kind = Kind::from_str(name, false)
            .map_err(|_| "the names are spread, topics, bulk, chatty, tail and idle")?;
        let most = if kind == Kind::Topics { 100_000 } else { 1_000_000 };
        let partitions = partitions.parse().ok().filter(|partitions| (1..=most).contains(partitions));
        let partitions: u32 = partitions.ok_or_else(|| format!("{name} takes 1 to {most} partitions"))?;
        if kind != Kind::Topics
            && partitions > PARTITIONS_PER_TOPIC
            && !partitions.is_multiple_of(PARTITIONS_PER_TOPIC)
        {
            return Err(format!(
                "above {PARTITIONS_PER_TOPIC}, partitions come in whole topics of that many"
            ));
        }
        Ok(Workload { kind, partitions })
    }
}

impl fmt::Display for Workload {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.kind.to_possible_value().expect("none is hidden");
        write!(out, "{}:{}", name.get_name(), self.partitions)
    }
}

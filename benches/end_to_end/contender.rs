//! The brokers that are compared, and their settings.

use std::{fmt, fs};

use clap::ValueEnum;
use rustix::process::{Resource, getrlimit};

use crate::{Outcome, java, kafka};

/// With threads enough to overlap the syncs.
const KAFKA_FSYNC: [&str; 2] = ["log.flush.interval.messages=1", "num.io.threads=16"];
/// The descriptors, and the mappings, that Kafka needs for its jars, threads, connections and own topics.
const KAFKA_RESERVE: u64 = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Contender {
    /// Default settings: acknowledges from the disk
    Trunkline,
    /// ASYNC_FLUSH: acknowledges from the page cache
    TrunklineAsync,
    /// Tuned: acknowledges from the page cache
    Kafka,
    /// Tuned, with flush.messages=1: acknowledges from the disk
    KafkaFsync,
}

impl Contender {
    pub fn is_kafka(self) -> bool {
        matches!(self, Contender::Kafka | Contender::KafkaFsync)
    }

    /// The other two read and restart as these do, so they only produce.
    pub fn has_default_flush(self) -> bool {
        matches!(self, Contender::Trunkline | Contender::Kafka)
    }

    /// The last value of a key counts.
    pub fn settings(self) -> Vec<&'static str> {
        match self {
            Contender::Trunkline => Vec::new(),
            Contender::TrunklineAsync => vec!["flushDiskType=ASYNC_FLUSH"],
            Contender::Kafka => kafka::TUNING.into(),
            Contender::KafkaFsync => [&kafka::TUNING[..], &KAFKA_FSYNC].concat(),
        }
    }

    /// Why it cannot hold this many partitions on this machine.
    pub fn obstacle(self, partitions: u32) -> Outcome<Option<String>> {
        // The JVM raises its soft limit to the hard one.
        let files = getrlimit(Resource::Nofile).maximum.unwrap_or(u64::MAX);
        let mappings: u64 = fs::read_to_string("/proc/sys/vm/max_map_count")?.trim().parse()?;
        let partitions = u64::from(partitions);
        Ok(if !self.is_kafka() {
            None
        } else if let Err(failure) = java::install() {
            Some(failure.to_string())
        } else if partitions + KAFKA_RESERVE > files {
            Some(format!("it keeps a file open for each partition, and the limit is {files}"))
        } else if 2 * partitions + KAFKA_RESERVE > mappings {
            Some(format!("it maps two files for each partition, and vm.max_map_count is {mappings}"))
        } else {
            None
        })
    }
}

impl fmt::Display for Contender {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.to_possible_value().expect("none is hidden").get_name())
    }
}

//! How long and how large a run is.

use std::time::Duration;

use crate::contender::Contender;
use crate::kafka;

pub struct Pace {
    /// For when the command line names none.
    pub workloads: &'static [&'static str],
    /// For a broker that is bound by the processor until its compiler has had its turn.
    jvm_warm_up: Duration,
    pub warm_up: Duration,
    pub measurement: Duration,
    /// A warm-up or a measurement also ends at this, so that a warm read finds everything in the page cache.
    pub phase_bytes: u64,
    pub disk_probe_bytes: u64,
    pub max_tool_records: u64,
    pub kafka_jvm_options: &'static str,
    pub tool_jvm_options: &'static str,
}

impl Pace {
    pub const FULL: Pace = Pace {
        workloads: &["spread:1000", "topics:100000", "bulk:16", "chatty:1000", "tail:16", "idle:1000"],
        jvm_warm_up: Duration::from_secs(20),
        warm_up: Duration::from_secs(5),
        measurement: Duration::from_secs(8),
        phase_bytes: 2 << 30,
        disk_probe_bytes: 512 << 20,
        max_tool_records: 1_000_000,
        kafka_jvm_options: kafka::JVM_OPTIONS,
        tool_jvm_options: "-Xmx1g -XX:+UseParallelGC",
    };

    pub const QUICK: Pace = Pace {
        workloads: &["spread:8", "topics:50", "bulk:4", "chatty:16", "tail:16", "idle:2000"],
        jvm_warm_up: Duration::from_millis(200),
        warm_up: Duration::from_millis(100),
        measurement: Duration::from_millis(300),
        phase_bytes: 8 << 20,
        disk_probe_bytes: 8 << 20,
        max_tool_records: 1000,
        kafka_jvm_options: kafka::BRIEF_JVM_OPTIONS,
        tool_jvm_options: kafka::BRIEF_JVM_OPTIONS,
    };

    /// With a sync after every batch, Kafka waits for the disk however well it is compiled.
    pub fn warm_up_of(&self, contender: Contender) -> Duration {
        if contender == Contender::Kafka { self.jvm_warm_up } else { self.warm_up }
    }
}

//! How long and how large a run is.

use std::time::Duration;

use crate::kafka;

pub struct Pace {
    /// Of each kind. Kafka gets fewer, since each takes it half a minute.
    pub kills: usize,
    pub kafka_kills: usize,
    /// Whether Kafka is also killed with short sessions, which a busy machine would end by itself.
    pub has_hasty_kafka: bool,
    pub elections: usize,
    pub freezes: usize,
    /// Before a kill, so that the last restart is no longer at work.
    pub calm: Duration,
    /// For the election's second set.
    pub many_partitions: u32,
    /// For a load that runs flat out.
    pub partitions: u32,
    pub warm_up: Duration,
    /// The 20 s that a lone Kafka gets, for each of the three JVMs that share the cores.
    pub kafka_warm_up: Duration,
    pub measurement: Duration,
    pub measurements: usize,
    /// A warm-up or a measurement also ends at this, which bounds the space that it takes.
    pub phase_bytes: u64,
    pub disk_probe_bytes: u64,
    pub kafka_jvm_options: &'static str,
}

impl Pace {
    pub const FULL: Pace = Pace {
        kills: 7,
        kafka_kills: 3,
        has_hasty_kafka: true,
        elections: 15,
        freezes: 3,
        calm: Duration::from_secs(1),
        many_partitions: 100_000,
        partitions: 1000,
        warm_up: Duration::from_secs(3),
        kafka_warm_up: Duration::from_secs(60),
        measurement: Duration::from_secs(5),
        measurements: 3,
        phase_bytes: 2 << 30,
        disk_probe_bytes: 256 << 20,
        kafka_jvm_options: kafka::JVM_OPTIONS,
    };

    pub const QUICK: Pace = Pace {
        kills: 1,
        kafka_kills: 1,
        has_hasty_kafka: false,
        elections: 1,
        freezes: 1,
        calm: Duration::from_millis(100),
        many_partitions: 2000,
        partitions: 12,
        warm_up: Duration::from_millis(100),
        kafka_warm_up: Duration::from_millis(200),
        measurement: Duration::from_millis(300),
        measurements: 1,
        phase_bytes: 8 << 20,
        disk_probe_bytes: 8 << 20,
        kafka_jvm_options: kafka::BRIEF_JVM_OPTIONS,
    };

    /// With a random part, so that kills do not keep step with heartbeats.
    pub fn rest(&self) {
        std::thread::sleep(self.calm.mul_f64(0.5 + fastrand::f64()));
    }
}

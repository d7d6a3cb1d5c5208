//! A contender's process and its data directory. Dropping it kills the one and deletes the other.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use trunkline::unstable::client::Cluster;

use crate::Outcome;
use crate::contender::Contender;
use crate::harness::{Broker, Launch};
use crate::kafka::{self, Kafka};
use crate::pace::Pace;

/// Kafka recovers every partition before it listens.
const START_TIMEOUT: Duration = Duration::from_secs(900);

pub enum Running {
    Trunkline(Broker),
    Kafka(Kafka),
}

impl Running {
    /// It may not be listening yet.
    pub fn start(contender: Contender, pace: &Pace) -> Outcome<Running> {
        let settings = contender.settings();
        if !contender.is_kafka() {
            return Ok(Running::Trunkline(settings.into_iter().fold(Launch::new(), Launch::set).start()));
        }
        Ok(Running::Kafka(Kafka::start(kafka::free_ports(1)?, &settings, pace.kafka_jvm_options)?))
    }

    /// `kill -9`.
    pub fn kill(&mut self) {
        match self {
            Running::Trunkline(broker) => broker.kill(),
            Running::Kafka(kafka) => kafka.kill(),
        }
    }

    pub fn restart(&mut self) -> Outcome<()> {
        match self {
            Running::Trunkline(broker) => broker.restart(),
            Running::Kafka(kafka) => kafka.restart()?,
        }
        Ok(())
    }

    /// Waits until the broker answers.
    pub async fn connect(&mut self) -> Outcome<Cluster> {
        let start = Instant::now();
        loop {
            match (Cluster::connect(Default::default(), &self.address()).await, &mut *self) {
                (Err(_), Running::Kafka(kafka)) if start.elapsed() < START_TIMEOUT => {
                    kafka.check_alive()?;
                    tokio::time::sleep(Duration::from_millis(20)).await;
                }
                (outcome, _) => return Ok(outcome?),
            }
        }
    }

    pub fn address(&self) -> String {
        match self {
            Running::Trunkline(broker) => broker.address().to_string(),
            Running::Kafka(kafka) => kafka.address().to_string(),
        }
    }

    pub fn process_id(&self) -> u32 {
        match self {
            Running::Trunkline(broker) => broker.process_id(),
            Running::Kafka(kafka) => kafka.process_id(),
        }
    }

    pub fn data_dir(&self) -> PathBuf {
        match self {
            Running::Trunkline(broker) => broker.data_dir(),
            Running::Kafka(kafka) => kafka.data_dir().into(),
        }
    }
}

//! A contender's process and its data directory. Dropping it kills the one and deletes the other.

use std::net::{Ipv4Addr, TcpListener};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use tempfile::TempDir;
use trunkline::unstable::client::Cluster;

use crate::Outcome;
use crate::contender::Contender;
use crate::harness::{Broker, Launch};
use crate::java::Java;
use crate::pace::Pace;

/// Kafka recovers every partition before it listens.
const START_TIMEOUT: Duration = Duration::from_secs(900);

pub enum Running {
    Trunkline(Broker),
    Kafka(Kafka),
}

pub struct Kafka {
    /// Declared before the directory, so that it ends first.
    process: Option<Java>,
    directory: TempDir,
    port: u16,
    settings: Vec<&'static str>,
    jvm_options: &'static str,
}

impl Running {
    /// It may not be listening yet.
    pub fn start(contender: Contender, pace: &Pace) -> Outcome<Running> {
        let settings = contender.settings();
        if !contender.is_kafka() {
            return Ok(Running::Trunkline(settings.into_iter().fold(Launch::new(), Launch::set).start()));
        }
        let directory = TempDir::new_in(env!("CARGO_TARGET_TMPDIR"))?;
        let kafka = Kafka {
            process: None,
            directory,
            port: free_ports()?,
            settings,
            jvm_options: pace.kafka_jvm_options,
        };
        let mut running = Running::Kafka(kafka);
        running.restart()?;
        Ok(running)
    }

    /// `kill -9`.
    pub fn kill(&mut self) {
        match self {
            Running::Trunkline(broker) => broker.kill(),
            Running::Kafka(kafka) => kafka.process = None,
        }
    }

    pub fn restart(&mut self) -> Outcome<()> {
        match self {
            Running::Trunkline(broker) => broker.restart(),
            Running::Kafka(Kafka { process, directory, port, settings, jvm_options }) => {
                let (directory, port) = (directory.path().to_string_lossy(), port.to_string());
                *process =
                    Some(Java::start(jvm_options, &[&["serve", &directory, &port], &settings[..]].concat())?);
            }
        }
        Ok(())
    }

    /// Waits until the broker answers.
    pub async fn connect(&mut self) -> Outcome<Cluster> {
        let start = Instant::now();
        loop {
            match (Cluster::connect(Default::default(), &self.address()).await, &mut *self) {
                (Err(_), Running::Kafka(Kafka { process: Some(java), .. }))
                    if start.elapsed() < START_TIMEOUT =>
                {
                    java.check_alive()?;
                    tokio::time::sleep(Duration::from_millis(20)).await;
                }
                (outcome, _) => return Ok(outcome?),
            }
        }
    }

    pub fn address(&self) -> String {
        match self {
            Running::Trunkline(broker) => broker.address().to_string(),
            Running::Kafka(kafka) => format!("{}:{}", Ipv4Addr::LOCALHOST, kafka.port),
        }
    }

    pub fn process_id(&self) -> u32 {
        match self {
            Running::Trunkline(broker) => broker.process_id(),
            Running::Kafka(kafka) => kafka.process.as_ref().expect("Kafka is running").process_id(),
        }
    }

    pub fn data_dir(&self) -> PathBuf {
        match self {
            Running::Trunkline(broker) => broker.data_dir(),
            Running::Kafka(kafka) => kafka.directory.path().into(),
        }
    }
}

/// The first of two free neighbours. They lie below the ephemeral range, so that no outgoing connection
/// takes one during a restart.
fn free_ports() -> Outcome<u16> {
    let is_free = |port| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok();
    let mut candidates = (0..100).map(|_| fastrand::u16(20_000..32_000));
    Ok(candidates.find(|&port| is_free(port) && is_free(port + 1)).ok_or("found no free port")?)
}

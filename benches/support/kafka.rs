//! One node of Apache Kafka, and how it is tuned. Dropping it kills the process and deletes the directory.

use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::Path;

use tempfile::TempDir;

use crate::Outcome;
use crate::java::Java;

/// The fastest that were found for two cores.
pub const TUNING: [&str; 5] = [
    "num.network.threads=2",
    "num.io.threads=2",
    "num.recovery.threads.per.data.dir=8",
    "socket.receive.buffer.bytes=-1",
    "socket.send.buffer.bytes=-1",
];
pub const JVM_OPTIONS: &str = "-Xmx4g -XX:+UseParallelGC";
/// For a JVM that should start soon, and need not be fast.
pub const BRIEF_JVM_OPTIONS: &str = "-Xmx1g -XX:+UseSerialGC -XX:TieredStopAtLevel=1";
/// One for clients, and the next for the controller.
pub const PORTS_PER_NODE: u16 = 2;

pub struct Kafka {
    /// Declared before the directory, so that it ends first.
    process: Option<Java>,
    directory: TempDir,
    port: u16,
    settings: Vec<String>,
    jvm_options: &'static str,
}

impl Kafka {
    /// It may not be listening yet. Of the `KEY=VALUE` settings, the last for a key counts.
    pub fn start(port: u16, settings: &[&str], jvm_options: &'static str) -> Outcome<Kafka> {
        let directory = TempDir::new_in(env!("CARGO_TARGET_TMPDIR"))?;
        let settings = settings.iter().map(|&setting| setting.to_owned()).collect();
        let mut kafka = Kafka { process: None, directory, port, settings, jvm_options };
        kafka.restart()?;
        Ok(kafka)
    }

    /// `kill -9`.
    pub fn kill(&mut self) {
        self.process = None;
    }

    pub fn restart(&mut self) -> Outcome<()> {
        let (directory, port) = (self.data_dir().to_string_lossy(), self.port.to_string());
        let mut arguments = vec!["serve", &directory, &port];
        arguments.extend(self.settings.iter().map(String::as_str));
        self.process = Some(Java::start(self.jvm_options, &arguments)?);
        Ok(())
    }

    pub fn check_alive(&mut self) -> Outcome<()> {
        self.process.as_mut().ok_or("Kafka was killed")?.check_alive()
    }

    pub fn address(&self) -> SocketAddr {
        (Ipv4Addr::LOCALHOST, self.port).into()
    }

    pub fn process_id(&self) -> u32 {
        self.process.as_ref().expect("Kafka is running").process_id()
    }

    pub fn data_dir(&self) -> &Path {
        self.directory.path()
    }
}

/// The first of enough free neighbours for this many nodes. They lie below the ephemeral range, so that no outgoing
/// connection takes one during a restart.
pub fn free_ports(nodes: u16) -> Outcome<u16> {
    let is_free = |port| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok();
    let mut candidates = (0..100).map(|_| fastrand::u16(20_000..32_000));
    let first = candidates.find(|&port| (port..port + nodes * PORTS_PER_NODE).all(is_free));
    Ok(first.ok_or("found no free port")?)
}

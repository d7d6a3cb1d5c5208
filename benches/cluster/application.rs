//! A real client: Kafka's Java producer with its default settings, writing 100 records a second.
//!
//! It is Kafka's `VerifiableProducer`, which prints a line of JSON with the time of each acknowledgement.

use std::io::Write;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::Deserialize;
use tempfile::NamedTempFile;

use crate::harness::{PROBE_TOPIC, wait_for};
use crate::java::{self, Java};
use crate::kafka::BRIEF_JVM_OPTIONS;

/// The tool turns retries off, and idempotence with them.
const DEFAULTS: &str = "retries=2147483647\nenable.idempotence=true\n";
const PAUSE: Duration = Duration::from_millis(100);

pub struct Application {
    java: Java,
    _settings: NamedTempFile,
}

#[derive(Deserialize)]
struct Acknowledgement {
    timestamp: u64,
    offset: i64,
}

impl Application {
    /// Returns once it is writing.
    pub fn start(bootstrap: &str) -> Application {
        java::install().unwrap();
        let mut settings = NamedTempFile::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        settings.write_all(DEFAULTS.as_bytes()).unwrap();
        let words = format!(
            "org.apache.kafka.tools.VerifiableProducer --bootstrap-server {bootstrap} --topic {PROBE_TOPIC} \
             --acks -1 --throughput 100 --command-config"
        );
        let arguments: Vec<_> = words.split_whitespace().chain(settings.path().to_str()).collect();
        let java = Java::start(BRIEF_JVM_OPTIONS, &arguments).unwrap();
        let mut application = Application { java, _settings: settings };
        application.first_write_after(100);
        application
    }

    /// Waits until it has had a write acknowledged at a later offset, and returns when it first did.
    pub fn first_write_after(&mut self, offset: i64) -> SystemTime {
        let first = wait_for("the Java producer to write", || {
            std::thread::sleep(PAUSE);
            self.java.check_alive().unwrap();
            let printed = self.java.printed().unwrap();
            assert_eq!(printed.lines().find(|line| line.contains("producer_send_error")), None);
            let latest = printed.lines().rev().filter_map(|line| serde_json::from_str(line).ok());
            latest.take_while(|it: &Acknowledgement| it.offset > offset).last()
        });
        // Its clock is rounded down.
        UNIX_EPOCH + Duration::from_millis(first.timestamp + 1)
    }
}

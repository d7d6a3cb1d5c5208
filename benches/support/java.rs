//! Apache Kafka and its tools, as processes that `compat-tests/kafka` starts.

use std::fs;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::NamedTempFile;

use crate::Outcome;

const SUITE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/compat-tests");
const TOOL_TIMEOUT: Duration = Duration::from_secs(300);

/// Dropping it is a `kill -9`.
pub struct Java {
    process: Child,
    log: NamedTempFile,
}

/// Fetches the jars if this machine lacks them, which no figure should include.
pub fn install() -> Outcome<()> {
    static INSTALLED: OnceLock<bool> = OnceLock::new();
    let install = || {
        let status =
            Command::new(Path::new(SUITE).join("install")).arg("jars").stdout(Stdio::null()).status();
        status.is_ok_and(|status| status.success())
    };
    match INSTALLED.get_or_init(install) {
        true => Ok(()),
        false => Err("cannot install Apache Kafka's jars, which takes JDK 17 and Maven".into()),
    }
}

impl Java {
    pub fn start(jvm_options: &str, arguments: &[&str]) -> Outcome<Java> {
        let log = NamedTempFile::new_in(env!("CARGO_TARGET_TMPDIR"))?;
        let mut command = Command::new(Path::new(SUITE).join("kafka"));
        // A killed JVM would leave its performance counters in /tmp. The tools print numbers by the locale.
        command
            .env("JAVA_OPTS", format!("{jvm_options} -XX:-UsePerfData -Duser.language=en -Duser.country=US"));
        command.args(arguments).stdin(Stdio::null());
        command.stdout(log.as_file().try_clone()?).stderr(log.as_file().try_clone()?);
        Ok(Java { process: command.spawn()?, log })
    }

    /// The launcher becomes the JVM, so this stays the same.
    pub fn process_id(&self) -> u32 {
        self.process.id()
    }

    pub fn check_alive(&mut self) -> Outcome<()> {
        self.process.try_wait()?.map_or(Ok(()), |status| Err(self.failure(status).into()))
    }

    /// What it has printed so far. The last line may be unfinished.
    pub fn printed(&self) -> Outcome<String> {
        Ok(fs::read_to_string(&self.log)?)
    }

    /// Waits for a tool to succeed, and returns what it printed.
    pub async fn output(mut self) -> Outcome<String> {
        let start = Instant::now();
        while start.elapsed() < TOOL_TIMEOUT {
            match self.process.try_wait()? {
                Some(status) if status.success() => return self.printed(),
                Some(status) => return Err(self.failure(status).into()),
                None => tokio::time::sleep(Duration::from_millis(50)).await,
            }
        }
        Err(format!("a tool did not end within {TOOL_TIMEOUT:?}").into())
    }

    fn failure(&self, status: ExitStatus) -> String {
        let log = self.printed().unwrap_or_default();
        let last: Vec<_> = log.lines().skip(log.lines().count().saturating_sub(20)).collect();
        format!("Java ended with {status}, after printing {last:#?}")
    }
}

impl Drop for Java {
    /// Each step fails only if its process is already gone.
    fn drop(&mut self) {
        if !matches!(self.process.try_wait(), Ok(None)) {
            return;
        }
        // The launcher may still be running the JVM that formats the directory. Stopped, it starts no other.
        let id = self.process.id();
        let _ = kill_process(Pid::from_child(&self.process), Signal::STOP);
        let children = fs::read_to_string(format!("/proc/{id}/task/{id}/children")).unwrap_or_default();
        for child in children.split_whitespace().filter_map(|child| Pid::from_raw(child.parse().ok()?)) {
            let _ = kill_process(child, Signal::KILL);
        }
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

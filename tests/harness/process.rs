//! Starts, stops and kills broker processes, each with a temporary directory and a port of its own.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Output, Stdio};

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, waitid};
use tempfile::TempDir;

use super::{Client, wait_for};

/// How to run `trunkline serve`. It can start a broker any number of times.
#[derive(Clone, Default)]
pub struct Launch {
    binary: Option<PathBuf>,
    arguments: Vec<OsString>,
    environment: Vec<(String, String)>,
    listen: Option<String>,
    has_own_listeners: bool,
    has_default_admin: bool,
    data_dir: Option<PathBuf>,
    /// Shell commands that prepare the process.
    preparations: Vec<String>,
}

impl Launch {
    pub fn new() -> Launch {
        Launch::default()
    }

    /// Overrides a setting, given as `KEY=VALUE`.
    pub fn set(self, setting: &str) -> Launch {
        self.argument("--override").argument(setting)
    }

    pub(super) fn has_setting(&self, key: &str) -> bool {
        self.arguments.iter().any(|it| it.to_string_lossy().starts_with(&format!("{key}=")))
    }

    pub fn argument(mut self, argument: impl AsRef<OsStr>) -> Launch {
        self.arguments.push(argument.as_ref().into());
        self
    }

    pub fn environment(mut self, name: &str, value: &str) -> Launch {
        self.environment.push((name.into(), value.into()));
        self
    }

    /// Replaces the default, a free port on loopback.
    pub fn listen(self, address: impl ToString) -> Launch {
        Launch { listen: Some(address.to_string()), ..self }
    }

    /// Sets `listeners`, in place of one that is plain text. The broker's address is that of the first.
    pub fn listeners(self, listeners: &str) -> Launch {
        Launch { has_own_listeners: true, ..self.set(&format!("listeners={listeners}")) }
    }

    /// Leaves `admin.listener` unset, where it would be a free port on loopback.
    pub fn default_admin_listener(self) -> Launch {
        Launch { has_default_admin: true, ..self }
    }

    /// Replaces the default, a directory that goes when the broker is dropped.
    pub fn data_dir(self, path: impl AsRef<Path>) -> Launch {
        Launch { data_dir: Some(path.as_ref().into()), ..self }
    }

    /// Replaces the default, the one that Cargo built.
    pub fn binary(self, path: impl AsRef<Path>) -> Launch {
        Launch { binary: Some(path.as_ref().into()), ..self }
    }

    /// Lowers the soft and the hard limit.
    pub fn open_file_limit(mut self, limit: u32) -> Launch {
        self.preparations.push(format!("ulimit -n {limit}"));
        self
    }

    pub fn soft_open_file_limit(mut self, limit: u32) -> Launch {
        self.preparations.push(format!("ulimit -S -n {limit}"));
        self
    }

    /// Starts the broker inside the control group that has this directory.
    pub fn control_group(mut self, path: &Path) -> Launch {
        self.preparations.push(format!("echo $$ > '{}/cgroup.procs'", path.display()));
        self
    }

    /// Returns once the broker is ready.
    pub fn start(&self) -> Broker {
        let mut broker = Broker::not_started(self.clone());
        broker.restart();
        broker
    }

    /// Does not wait for it.
    pub fn spawn(&self) -> Broker {
        let mut broker = Broker::not_started(self.clone());
        broker.spawn();
        broker
    }

    /// Expects the broker to exit with an error before it is ready, and returns what it printed.
    pub fn refusal(&self) -> String {
        Broker::not_started(self.clone()).refusal()
    }

    fn program(&self) -> &Path {
        self.binary.as_deref().unwrap_or(Path::new(env!("CARGO_BIN_EXE_trunkline")))
    }

    fn command(&self, subcommand: &[&str], data_dir: &Path) -> Command {
        let binary = self.program();
        let mut command = Command::new(binary);
        if !self.preparations.is_empty() {
            command = Command::new("sh");
            command
                .args(["-c", &format!("{} && exec \"$@\"", self.preparations.join(" && ")), "sh"])
                .arg(binary);
        }
        command.args(subcommand).arg("--data-dir").arg(data_dir).args(&self.arguments);
        // The broker would read the developer's own variables as settings.
        for (name, _) in
            std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"KAFKA_"))
        {
            command.env_remove(name);
        }
        command.envs(self.environment.iter().cloned());
        command
    }
}

/// A broker's directory and, while it runs, its process. Dropping it kills the process.
pub struct Broker {
    /// Used by the next start.
    pub launch: Launch,
    scratch: TempDir,
    process: Option<Child>,
    address: Option<SocketAddr>,
}

impl Broker {
    pub fn start() -> Broker {
        Launch::new().start()
    }

    /// Starts with `KEY=VALUE` overrides.
    pub fn start_with(settings: &[&str]) -> Broker {
        settings.iter().fold(Launch::new(), |launch, setting| launch.set(setting)).start()
    }

    pub fn not_started(launch: Launch) -> Broker {
        // The system's temporary directory may be in memory, where a sync costs nothing.
        let scratch = TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        Broker { launch, scratch, process: None, address: None }
    }

    /// The port changes with each start.
    pub fn address(&self) -> SocketAddr {
        self.address.expect("the broker is not running")
    }

    pub fn admin_address(&self) -> Option<SocketAddr> {
        ready_address(&self.log(), "admin=")
    }

    /// Runs `trunkline find` against this broker, and returns what it printed or else its refusal.
    pub fn find(&self, arguments: &[&str]) -> Result<String, String> {
        self.ask(&[&["find"], arguments].concat())
    }

    /// The same for any command that speaks to the admin listener.
    pub fn ask(&self, arguments: &[&str]) -> Result<String, String> {
        let mut command = Command::new(self.launch.program());
        outcome(command.args(arguments).args(["--admin", &self.admin_address().unwrap().to_string()]))
    }

    pub fn connect(&self) -> Client {
        Client::connect(self.address())
    }

    pub fn data_dir(&self) -> PathBuf {
        self.launch.data_dir.clone().unwrap_or_else(|| self.scratch.path().join("data"))
    }

    pub fn process_id(&self) -> u32 {
        self.process.as_ref().expect("the broker is not running").id()
    }

    /// What the broker has written to stderr since its latest start.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.log_path()).unwrap_or_default()).into_owned()
    }

    /// Sends SIGTERM and expects a clean exit.
    pub fn stop(&mut self) {
        let status = self.end_with(Signal::TERM);
        assert!(status.success(), "the broker did not stop cleanly: {status}");
    }

    /// `kill -9`.
    pub fn kill(&mut self) {
        let status = self.end_with(Signal::KILL);
        assert_eq!(status.code(), None, "the broker had already exited");
    }

    /// Sends a signal and waits for the exit.
    pub fn end_with(&mut self, signal: Signal) -> ExitStatus {
        self.signal(signal);
        self.wait_for_exit()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(self.process.as_ref().expect("the broker is not running")), signal)
            .unwrap();
    }

    /// Returns once every thread has stopped, which is some time after the signal is sent.
    pub fn pause(&self) {
        self.signal(Signal::STOP);
        let id = Pid::from_child(self.process.as_ref().expect("the broker is not running"));
        waitid(WaitId::Pid(id), WaitIdOptions::STOPPED).unwrap();
    }

    pub fn wait_for_exit(&mut self) -> ExitStatus {
        wait_for("the broker to exit", || self.exit_status())
    }

    /// Whether it was started, and has not been seen to end.
    pub fn is_running(&self) -> bool {
        self.process.is_some()
    }

    /// Starts a stopped or killed broker again on the same directory.
    pub fn restart(&mut self) {
        if let Err(status) = self.try_start() {
            panic!("the broker did not start: {status}");
        }
    }

    /// Like [`Launch::refusal`], for the directory of a stopped or killed broker.
    pub fn refusal(&mut self) -> String {
        let status = self.try_start().expect_err("the broker started");
        let log = self.log();
        assert!(status.code().is_some_and(|code| code != 0), "a refusal is an exit with an error: {status}");
        assert!(!log.contains("panicked"), "a refusal is no panic");
        log
    }

    /// Runs `trunkline store repair` with the broker's settings, and returns its report or else its refusal.
    pub fn repair(&self) -> Result<String, String> {
        outcome(&mut self.command(&["store", "repair", "--yes"]))
    }

    /// A command that takes the broker's settings.
    pub fn command(&self, arguments: &[&str]) -> Command {
        self.launch.command(arguments, &self.data_dir())
    }

    fn try_start(&mut self) -> Result<(), ExitStatus> {
        self.spawn();
        self.wait_until_ready()
    }

    /// Starts the process and does not wait for it, since a node of a cluster may be waiting for others.
    pub fn spawn(&mut self) {
        assert!(self.process.is_none(), "stop or kill the broker first");
        let listen = self.launch.listen.as_deref().unwrap_or("127.0.0.1:0");
        let mut serve = vec!["serve"];
        if !self.launch.has_own_listeners {
            serve.extend(["--listen", listen]);
        }
        if !self.launch.has_default_admin {
            serve.extend(["--override", "admin.listener=127.0.0.1:0"]);
        }
        let mut command = self.launch.command(&serve, &self.data_dir());
        command.stdin(Stdio::null()).stderr(File::create(self.log_path()).unwrap());
        self.process = Some(command.spawn().unwrap());
    }

    /// An error is how it exited instead.
    pub fn wait_until_ready(&mut self) -> Result<(), ExitStatus> {
        self.address = Some(wait_for("the broker to be ready", || match self.exit_status() {
            Some(status) => Some(Err(status)),
            None => ready_address(&self.log(), "address=").map(Ok),
        })?);
        Ok(())
    }

    fn exit_status(&mut self) -> Option<ExitStatus> {
        let status = self.process.as_mut()?.try_wait().unwrap()?;
        (self.process, self.address) = (None, None);
        Some(status)
    }

    fn log_path(&self) -> PathBuf {
        self.scratch.path().join("log")
    }
}

impl Drop for Broker {
    fn drop(&mut self) {
        if let Some(mut process) = self.process.take() {
            // Both fail only if the process is already gone.
            let _ = process.kill();
            let _ = process.wait();
        }
        let log = self.log();
        if std::thread::panicking() || log.contains("panicked") {
            let lines: Vec<_> = log.lines().collect();
            eprintln!("The broker's log ends:\n{}", lines[lines.len().saturating_sub(40)..].join("\n"));
            // A debug build outlives a panic in one of its tasks.
            assert!(std::thread::panicking(), "the broker panicked");
        }
    }
}

fn outcome(command: &mut Command) -> Result<String, String> {
    verdict(command.output().unwrap())
}

/// What a command printed, or else its refusal.
pub(super) fn verdict(output: Output) -> Result<String, String> {
    match output.status.code() {
        Some(0) => Ok(String::from_utf8(output.stdout).unwrap()),
        Some(1 | 2) => Err(String::from_utf8(output.stderr).unwrap()),
        _ => panic!("the command crashed: {output:?}"),
    }
}

fn ready_address(log: &str, field: &str) -> Option<SocketAddr> {
    let mut whole_lines = log.split_inclusive('\n').filter(|line| line.ends_with('\n'));
    let line = whole_lines.find(|line| line.split_whitespace().any(|word| word == "ready"))?;
    line.split_whitespace().find_map(|word| word.strip_prefix(field)?.parse().ok())
}

//! The command line: starting, stopping, and refusing to start.

use std::collections::BTreeMap;
use std::fs;
use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use kafka_protocol::messages::MetadataRequest;
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use crate::harness::{Broker, Client, Launch, wait_for};

fn scratch() -> TempDir {
    TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap()
}

/// The program with exactly these arguments, where the harness would add an address and a directory.
struct Program(Child);

impl Program {
    fn start(directory: &Path, arguments: &[&str]) -> Program {
        let mut command = Command::new(env!("CARGO_BIN_EXE_trunkline"));
        command.args(arguments).current_dir(directory).env_clear().stderr(Stdio::piped());
        Program(command.spawn().unwrap())
    }

    /// The line that says it is ready, or why not. Closes the pipe that it logs to.
    fn verdict(&mut self) -> String {
        let mut lines = BufReader::new(self.0.stderr.take().unwrap()).lines().map(Result::unwrap);
        lines.find(|line| line.contains(" ready ") || line.starts_with("error: ")).unwrap()
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        // Both fail only if the process is already gone.
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[track_caller]
fn assert_one_error_line(log: &str, parts: &[&str]) {
    assert!(log.starts_with("error: ") && log.lines().count() == 1, "{log}");
    assert!(parts.iter().all(|part| log.contains(part)), "{log}");
}

/// The value of a `name=value` field in a log line.
fn field<'a>(line: &'a str, name: &str) -> &'a str {
    line.split_whitespace().find_map(|word| word.strip_prefix(name)?.strip_prefix('=')).expect(line)
}

/// Every file and directory under `directory`, with each file's bytes.
fn contents(directory: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let mut found = BTreeMap::new();
    for path in fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            found.extend(contents(&path));
        }
        found.insert(path.clone(), fs::read(&path).unwrap_or_default());
    }
    found
}

/// The broker's id, host, port and rack, as a client is told them.
fn advertised(client: &mut Client) -> (i32, String, i32, Option<String>) {
    let broker = client.call(12, &MetadataRequest::default()).brokers.remove(0);
    (broker.node_id.0, broker.host.to_string(), broker.port, broker.rack.map(|rack| rack.to_string()))
}

#[test]
fn with_no_settings_it_takes_port_9092_on_loopback() {
    let directory = scratch();
    let verdict = Program::start(directory.path(), &["serve"]).verdict();
    // A developer's own broker may hold the port.
    let is_ready = verdict.contains("ready address=127.0.0.1:9092 ");
    assert!(is_ready || verdict.contains("127.0.0.1:9092") && verdict.contains("in use"), "{verdict}");
}

#[test]
fn by_default_it_syncs_and_keeps_data_in_the_working_directory() {
    let directory = scratch();
    let verdict = Program::start(directory.path(), &["serve", "--listen", "127.0.0.1:0"]).verdict();
    assert_eq!(field(&verdict, "flush"), "SYNC_FLUSH");
    assert!(directory.path().join("data/commitlog").is_dir());
}

#[test]
fn a_first_start_logs_one_line() {
    let broker = Broker::start_with(&["flushDiskType=ASYNC_FLUSH"]);
    let log = broker.log();
    assert_eq!((log.lines().count(), field(&log, "flush")), (1, "ASYNC_FLUSH"), "{log}");
}

#[test]
fn sigterm_and_ctrl_c_stop_it_cleanly_with_a_client_connected() {
    for signal in [Signal::TERM, Signal::INT] {
        let mut broker = Broker::start();
        let mut client = broker.connect();
        let topic_id = client.create_topic("kept", 1);
        assert!(broker.data_dir().join("abort").exists());
        assert!(broker.end_with(signal).success());
        assert!(!broker.data_dir().join("abort").exists());
        broker.restart();
        assert_eq!(broker.connect().describe_topic("kept").topic_id, topic_id);
    }
}

#[test]
fn a_closed_log_pipe_does_not_disturb_it() {
    let directory = scratch();
    let mut program = Program::start(directory.path(), &["serve", "--listen", "127.0.0.1:0"]);
    program.verdict();
    kill_process(Pid::from_child(&program.0), Signal::TERM).unwrap();
    assert!(wait_for("the broker to exit", || program.0.try_wait().unwrap()).success());
}

#[test]
fn a_taken_port_is_named() {
    let holder = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = holder.local_addr().unwrap().to_string();
    assert_one_error_line(&Launch::new().listen(&address).refusal(), &[&address, "in use"]);
}

#[test]
fn a_locked_directory_is_named_and_its_broker_carries_on() {
    let first = Broker::start();
    let refusal = Launch::new().data_dir(first.data_dir()).refusal();
    assert_one_error_line(&refusal, &[first.data_dir().to_str().unwrap(), "lock"]);
    first.connect().create_topic("still-here", 1);
}

#[test]
fn a_bad_value_gets_one_line_and_creates_nothing() {
    let directory = scratch();
    let launch = || Launch::new().data_dir(directory.path().join("data"));
    for (launch, message) in [
        (launch().set("num.partitions=many"), r#"num.partitions="many""#),
        (launch().set("num.partitions"), "--override takes KEY=VALUE"),
        (launch().set("authorizer.class.name=Acl"), "StandardAuthorizer switches on the built-in ACLs"),
        (launch().environment("KAFKA_NODE_ID", "-1"), "KAFKA_NODE_ID"),
        (launch().listen("9092"), "--listen takes HOST:PORT"),
        (launch().data_dir(""), "--data-dir takes a path"),
        (launch().argument(directory.path().join("absent.properties")), "absent.properties"),
    ] {
        assert_one_error_line(&launch.refusal(), &[message]);
    }
    assert!(contents(directory.path()).is_empty());
}

#[test]
fn another_brokers_directory_is_refused_untouched() {
    let kafka: &[&str] = &["meta.properties", "orders-0/00000000000000000000.log"];
    let rocketmq: &[&str] = &[
        "abort",
        "checkpoint",
        "lock",
        "config/topics.json",
        "commitlog/00000000000000000000",
        "consumequeue/orders/0/00000000000000000000",
    ];
    for (owner, files) in [("Kafka", kafka), ("RocketMQ", rocketmq)] {
        let directory = scratch();
        for path in files.iter().map(|file| directory.path().join(file)) {
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, [0xda, 0xa3, 0x20, 0xa7].repeat(1024)).unwrap();
        }
        let before = contents(directory.path());
        assert_one_error_line(&Launch::new().data_dir(directory.path()).refusal(), &[owner]);
        assert!(contents(directory.path()) == before, "{owner}'s files changed");
    }
}

#[test]
fn flags_beat_the_environment_which_beats_the_file() {
    let directory = scratch();
    let file = directory.path().join("server.properties");
    let unused = directory.path().join("unused");
    let properties = "node.id=1\nbroker.rack=file\nadvertised.listeners=PLAINTEXT://file.test:1";
    fs::write(&file, format!("{properties}\nlog.dirs={}", unused.display())).unwrap();
    let launch = Launch::new().argument(&file).set("node.id=3");
    let broker =
        launch.environment("KAFKA_NODE_ID", "2").environment("KAFKA_BROKER_RACK", "variable").start();
    assert_eq!(advertised(&mut broker.connect()), (3, "file.test".into(), 1, Some("variable".into())));
    assert!(!unused.exists());
}

#[test]
fn keys_without_effect_from_every_layer_share_one_warning() {
    let directory = scratch();
    let file = directory.path().join("server.properties");
    fs::write(&file, "ssl.key.password=hunter2").unwrap();
    let launch = Launch::new().argument(&file).environment("KAFKA_NUM_IO_THREADS", "8");
    let log = launch.set("num.partition=3").start().log();
    let warnings: Vec<_> = log.lines().filter_map(|line| Some(line.split_once(" WARN ")?.1)).collect();
    let keys = "num.io.threads, num.partition (did you mean num.partitions?), ssl.key.password";
    assert_eq!(warnings, [format!("these settings have no effect: {keys}")]);
}

#[test]
fn each_listener_advertises_itself_and_a_controllers_stays_shut() {
    // Held here, so that the broker would fail if it tried to open the controller's port.
    let controller = TcpListener::bind("127.0.0.1:0").unwrap();
    let directory = scratch();
    let properties = format!(
        "listeners=A://127.0.0.1:0,CONTROLLER://{},B://127.0.0.1:0
         advertised.listeners=B://b.test:2
         controller.listener.names=CONTROLLER
         listener.security.protocol.map=A:PLAINTEXT,B:PLAINTEXT,CONTROLLER:PLAINTEXT",
        controller.local_addr().unwrap()
    );
    fs::write(directory.path().join("server.properties"), properties).unwrap();
    let mut program = Program::start(directory.path(), &["serve", "server.properties"]);
    let verdict = program.verdict();
    let [first, second] = ["address", "also"].map(|name| field(&verdict, name).parse().unwrap());
    assert_eq!(advertised(&mut Client::connect(first)), (1, "127.0.0.1".into(), first.port().into(), None));
    assert_eq!(advertised(&mut Client::connect(second)), (1, "b.test".into(), 2, None));
}

#[test]
fn the_stores_paths_can_lie_apart() {
    let (log, queues) = (scratch(), TempDir::new().unwrap());
    let mut broker = Broker::start_with(&[
        &format!("storePathCommitLog={}", log.path().display()),
        &format!("storePathConsumeQueue={}/queues", queues.path().display()),
        &format!("storeCheckpoint={}/checkpoint", queues.path().display()),
        &format!("abortFile={}/abort", queues.path().display()),
    ]);
    let topic_id = broker.connect().create_topic("kept", 1);
    assert!(queues.path().join("abort").exists());
    broker.stop();
    assert!(log.path().join("00000000000000000000").exists() && queues.path().join("checkpoint").exists());
    assert!(!broker.data_dir().join("commitlog").exists());
    broker.restart();
    assert_eq!(broker.connect().describe_topic("kept").topic_id, topic_id);
}

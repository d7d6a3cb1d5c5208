//! `trunkline cluster`, against real processes.

use std::fs::{self, File};
use std::net::{SocketAddr, TcpListener};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process, test_kill_process};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::load::Load;
use super::*;
use crate::harness::{Broker, Cluster, Layout, assert_says, column, free_address, wait_for, wait_until};
use crate::security::Files;

/// Runs `trunkline cluster` against one node's admin listener.
pub fn command(cluster: &Cluster, node: i32, words: &str) -> Result<String, String> {
    cluster.node(node).ask(&Vec::from_iter(["cluster"].into_iter().chain(words.split(' '))))
}

/// Waits for a status of which something holds.
pub fn await_status(cluster: &Cluster, node: i32, holds: impl Fn(&Value) -> bool) -> Value {
    let status = || serde_json::from_str(&command(cluster, node, "status --json").ok()?).ok();
    wait_for("the status to change", || status().filter(&holds))
}

/// One field of each member of the first set.
pub fn members(status: &Value, field: &str) -> Value {
    column(&status["sets"][0]["members"], field)
}

#[test]
fn status_shows_roles_epochs_and_lag() {
    let mut cluster = Layout::one_set(3).separate_controllers(1).set(PATIENT).start();
    let (master, replicas) = (cluster.master(), cluster.replicas());
    let client = &mut cluster.connect(master);
    let topic = Topic::create(client, 1, &[]);
    let status = await_status(&cluster, replicas[0], |it| members(it, "lag_bytes") == json!([0, 0, 0]));
    let (set, epoch) = (&status["sets"][0], topic.leader_epoch(client));
    assert_eq!([&set["master"], &set["epoch"], &set["quorum"]], [master, epoch, 2]);
    assert_eq!(members(&status, "is_in_sync"), json!([true, true, true]));
    assert_eq!(members(&status, "role")[master as usize - 1], "master");
    assert_eq!(column(&status["controllers"], "standing"), json!(["leader"]));
    let text = command(&cluster, master, "status").unwrap();
    assert_says(text, &format!("Set 0: master {master}, epoch {epoch}, majority with a quorum of 2"));

    let slow = replicas[1] as usize - 1;
    cluster.pause(replicas[1]);
    client.produce(&topic.name, 0, &[&"x".repeat(50_000)]);
    await_status(&cluster, master, |it| members(it, "lag_bytes")[slow].as_u64() > Some(50_000));
    cluster.kill(replicas[1]);
    let status = await_status(&cluster, master, |it| members(it, "is_in_sync")[slow] == false);
    assert_eq!(members(&status, "is_alive")[slow], false);
    assert_says(command(&cluster, master, "status").unwrap(), "| down ");
    let promote = format!("promote {} --accept-loss", replicas[1]);
    assert_says(command(&cluster, master, &promote).unwrap_err(), "is not running");
    assert_says(command(&cluster, master, "remove 17").unwrap_err(), "no set has a node 17");
}

#[test]
fn a_lone_broker_says_that_it_is_in_no_cluster() {
    let broker = Broker::start();
    for words in [&["cluster", "status"][..], &["cluster", "promote", "1"]] {
        assert_says(broker.ask(words).unwrap_err(), "This is a lone broker");
    }
}

#[test]
fn promote_hands_over_under_load_even_when_the_old_master_is_asked() {
    for layout in [Layout::one_set(3), Layout::with_roles(3, "SYNC_MASTER")] {
        let cluster = layout.set(PATIENT).start();
        let load = Load::start(&cluster, true);
        for _ in 0..2 {
            cluster.wait_for_full_isr();
            let (master, heir) = (cluster.master(), cluster.replicas()[1]);
            let said = command(&cluster, master, &format!("promote {heir}")).unwrap();
            assert!(
                said.starts_with(&format!("Node {heir} is the master of set 0")) && !said.contains("lost")
            );
            assert_eq!(cluster.master(), heir);
            load.await_progress();
        }
        load.finish(&cluster);
    }
}

#[test]
fn a_promotion_that_may_lose_records_must_say_so_and_is_remembered() {
    let by_controller = Layout::one_set(2).separate_controllers(1).set("replication.ack=async");
    for layout in [by_controller, Layout::with_roles(2, "ASYNC_MASTER")] {
        let mut cluster = layout.start();
        let (master, replica) = (cluster.master(), cluster.replicas()[0]);
        cluster.kill(master);
        await_status(&cluster, replica, |it| it["sets"][0]["is_serving"] == false);
        assert_says(command(&cluster, replica, &format!("promote {replica}")).unwrap_err(), "--accept-loss");
        let said = command(&cluster, replica, &format!("promote {replica} --accept-loss")).unwrap();
        assert_says(said, "Records that it lacked are lost.");
        assert_says(command(&cluster, replica, "status").unwrap(), "may have lost records: 1");
        let log = cluster.node(replica).log();
        assert!(log.contains("had a lossy election") || log.contains("writes may be lost"), "{log}");
        cluster.restart(master);
        cluster.wait_for_full_isr();
        assert_eq!(cluster.master(), replica);
    }
}

#[test]
fn a_master_whose_replicas_are_gone_for_good_can_be_told_to_go_on_alone() {
    for (ack, restarts) in [("replication.ack=majority", false), ("replication.ack=in-sync", true)] {
        let mut cluster = Layout::one_set(3).separate_controllers(1).set(ack).start();
        let (master, replicas) = (cluster.master(), cluster.replicas());
        let topic = Topic::create(&mut cluster.connect(master), 1, &[]);
        assert_eq!(write(&mut cluster.connect(master), &one(&topic, -1, "before")), Ok(0));
        let promote = format!("promote {master} --accept-loss");
        assert!(!command(&cluster, master, &promote).unwrap().contains("lost"), "{ack}");

        replicas.iter().for_each(|&replica| cluster.kill(replica));
        if restarts {
            cluster.kill(master);
            cluster.node_mut(master).spawn();
            cluster.node_mut(master).wait_until_ready().unwrap();
        }
        await_status(&cluster, master, |it| {
            replicas.iter().all(|&id| members(it, "is_alive")[id as usize - 1] == false)
                && it["sets"][0]["master"] == master
        });
        command(&cluster, master, &promote).unwrap();
        await_status(&cluster, master, |it| {
            it["sets"][0]["quorum"] == 1 && it["sets"][0]["is_serving"] == true
        });
        wait_until("a write", || {
            let answer = Client::try_connect(cluster.address(master))
                .and_then(|mut client| client.try_call(12, &one(&topic, -1, "after")));
            answer.is_some_and(|it| produced(it)[0].error_code == 0)
        });
        assert_eq!(cluster.connect(master).read_texts(&topic.name, 0)[..2], ["before", "after"], "{ack}");
        for replica in replicas {
            command(&cluster, master, &format!("remove {replica}")).unwrap();
        }
    }
}

#[test]
fn without_a_controller_a_master_that_cannot_commit_is_reported_as_such() {
    let mut cluster = Layout::with_roles(2, "SYNC_MASTER").start();
    let (master, replica) = (cluster.master(), cluster.replicas()[0]);
    assert!(!command(&cluster, master, "status").unwrap().contains("NOTHING"));
    cluster.kill(replica);
    assert_says(command(&cluster, master, "status").unwrap(), "needs 2 running members to commit, and has 1");
    let refusal =
        command(&cluster, master, &format!("promote {master} --accept-loss --timeout 1")).unwrap_err();
    assert_says(refusal, "restart the master without them in replication.members");
}

#[test]
fn nodes_are_added_replaced_and_removed_under_load() {
    let mut cluster = Layout::one_set(3).separate_controllers(1).set(PATIENT).prepare();
    let spare = cluster.add_broker(0);
    (1..=3).chain([101]).for_each(|id| cluster.node_mut(id).spawn());
    (1..=3).for_each(|id| cluster.node_mut(id).wait_until_ready().unwrap());
    (1..=3).for_each(|id| _ = cluster.connect(id));
    let load = Load::start(&cluster, true);

    cluster.restart(spare);
    assert_says(command(&cluster, 1, "add 4").unwrap(), "Node 4 is a member of set 0, and in sync");
    assert_eq!(await_status(&cluster, 1, |_| true)["sets"][0]["quorum"], 3);

    let replaced = cluster.replicas()[0];
    cluster.kill(replaced);
    cluster.wipe(replaced);
    cluster.restart(replaced);
    command(&cluster, spare, &format!("add {replaced}")).unwrap();
    await_status(&cluster, spare, |it| members(it, "node") == json!([1, 2, 3, 4]));
    load.await_progress();

    // It hands over first. It stays out for as long as it runs, until it is added again.
    let removed = cluster.master();
    assert_says(command(&cluster, removed, &format!("remove {removed}")).unwrap(), "no longer a member");
    let is_out = |it: &Value| members(it, "role")[3] == "removed" && members(it, "node")[3] == removed;
    assert_eq!(await_status(&cluster, replaced, is_out)["sets"][0]["quorum"], 2);
    load.await_progress();
    command(&cluster, replaced, &format!("add {removed}")).unwrap();

    cluster.kill(removed);
    command(&cluster, replaced, &format!("remove {removed}")).unwrap();
    // Two of the three that are left make a quorum.
    cluster.kill(cluster.master());
    load.finish(&cluster);
}

#[test]
fn without_a_controller_members_come_from_the_settings() {
    let cluster = Layout::with_roles(2, "SYNC_MASTER").start();
    assert_says(command(&cluster, 2, "remove 2").unwrap_err(), "replication.members");
    let text = command(&cluster, 2, "status").unwrap();
    assert!(
        text.starts_with("No controller") && text.contains("master 1") && text.contains("in-sync"),
        "{text}"
    );
}

#[test]
fn with_a_nodes_settings_a_command_asks_the_controllers_while_no_broker_serves() {
    const SECRET: &str = "cluster.secret=twenty characters or so";
    let mut cluster = Layout::one_set(3).separate_controllers(1).set(SECRET).prepare();
    [1, 101].into_iter().for_each(|id| cluster.node_mut(id).spawn());
    let files = Files::new();
    let status = |secret| {
        let (id, voter) = (Cluster::ID, cluster.peer_address(101));
        let text = format!(
            "cluster.id={id}\ncontroller.quorum.voters=101@{voter}\ncluster.listener=localhost:1\n{secret}"
        );
        let output =
            trunkline(&["cluster", "status", "--node-config", &files.put("node", text)]).output().unwrap();
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    };
    wait_until("the new set", || status(SECRET).contains("Set 0: new, and waiting for 3 nodes"));
    assert_says(status("cluster.secret=twenty other characters"), "differ in cluster.secret");
}

#[test]
fn a_secured_cluster_replicates_and_takes_orders_only_from_those_with_the_right() {
    let (files, authority) = (Files::new(), crate::security::certificates::Authority::new());
    let users = r#"user_admin="admin-secret" user_alice="alice-secret""#;
    let settings = [
        PATIENT,
        "cluster.secret=twenty characters or so",
        &format!(
            "listener.name.cluster.ssl.keystore.location={}",
            files.put("keys", authority.keystore("node"))
        ),
        &format!(
            "listener.name.cluster.ssl.truststore.location={}",
            files.put("trust", authority.truststore())
        ),
        "listener.security.protocol.map=MAIN:SASL_PLAINTEXT",
        "sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-512",
        &format!("listener.name.main.plain.sasl.jaas.config=PlainLoginModule required {users};"),
        "authorizer.class.name=StandardAuthorizer",
        "super.users=User:admin",
    ];
    let mut cluster = settings.iter().fold(Layout::one_set(3), |layout, it| layout.set(it)).prepare();
    for id in 1..=3 {
        let listeners = format!("MAIN://{}", cluster.address(id));
        let node = cluster.node_mut(id);
        node.launch = node.launch.clone().listeners(&listeners);
        node.spawn();
    }
    (1..=3).for_each(|id| cluster.node_mut(id).wait_until_ready().unwrap());
    let ask = |user: &str, words: &str| {
        let login = format!(r#"PlainLoginModule required username="{user}" password="{user}-secret";"#);
        let text =
            format!("security.protocol=SASL_PLAINTEXT\nsasl.mechanism=PLAIN\nsasl.jaas.config={login}");
        command(&cluster, 3, &format!("{words} --command-config {}", files.put(user, text)))
    };
    assert_says(command(&cluster, 3, "status").unwrap_err(), "Give a user and a password");
    assert_says(ask("alice", "status").unwrap_err(), "lacks the right Describe on the cluster");
    assert_says(ask("alice", "remove 1").unwrap_err(), "lacks the right Alter on the cluster");

    wait_until("the nodes to take clients", || {
        (1..=3).all(|id| Client::try_connect(cluster.address(id)).is_some())
    });
    // Salts that differed would show that the user does not exist.
    let salts = [1, 2, 3].map(|id| Client::connect(cluster.address(id)).salt_and_count("nobody"));
    assert!(salts[0] == salts[1] && salts[1] == salts[2], "{salts:?}");
    let lead = |id: i32| {
        ask("admin", &format!("add {id}")).unwrap();
        ask("admin", &format!("promote {id}")).unwrap();
        Client::connect(cluster.address(id)).log_in("PLAIN", "admin", "admin-secret")
    };
    let client = &mut lead(1);
    let topic = Topic::create(client, 1, &[]);
    client.produce(&topic.name, 0, &["a"]);
    assert_eq!(lead(2).read_texts(&topic.name, 0), ["a"]);
    assert!((1..=3).all(|id| !cluster.node(id).log().contains("twenty characters")));
}

fn trunkline(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_trunkline"));
    command.args(arguments).env_clear();
    command
}

/// `trunkline cluster local`. Dropping it kills it.
struct Local {
    process: Child,
    scratch: TempDir,
    nodes: Vec<Pid>,
}

impl Local {
    fn start(data: &Path, port: u16) -> Local {
        let scratch = TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let output = File::create(scratch.path().join("output")).unwrap();
        let mut command = trunkline(&["cluster", "local", "--port", &port.to_string(), "--data-dir"]);
        command.arg(data).args(["--override", "admin.listener=127.0.0.1:0"]).env("KAFKA_NODE_ID", "7");
        command.stdin(Stdio::null()).stdout(output.try_clone().unwrap()).stderr(output);
        let mut local = Local { process: command.spawn().unwrap(), scratch, nodes: Vec::new() };
        wait_until("the cluster to be ready", || {
            assert_eq!(local.process.try_wait().unwrap(), None, "{}", local.output());
            local.output().contains("bootstrap.servers=")
        });
        let process =
            |line: &str| Pid::from_raw(line.split_once(": process ")?.1.split(',').next()?.parse().ok()?);
        local.nodes = local.output().lines().filter_map(process).collect();
        local
    }

    fn output(&self) -> String {
        fs::read_to_string(self.scratch.path().join("output")).unwrap()
    }

    fn end_with(&mut self, signal: Signal) -> bool {
        kill_process(Pid::from_child(&self.process), signal).unwrap();
        wait_for("the command to end", || self.process.try_wait().unwrap()).success()
    }
}

impl Drop for Local {
    fn drop(&mut self) {
        let _ = (self.process.kill(), self.process.wait());
        if std::thread::panicking() {
            eprintln!("{}", self.output());
        }
    }
}

#[test]
fn a_local_cluster_outlives_its_master_stops_on_a_signal_and_starts_again() {
    let scratch = TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let addresses: [SocketAddr; 3] = wait_for("three ports in a row", || {
        Some([(); 3].map(|()| free_address())).filter(|it| it[0].port() + 2 == it[2].port())
    });
    let (data, port) = (scratch.path().join("a cluster"), addresses[0].port());
    let leader = |not: usize| {
        wait_for("a leader", || {
            let asked = &mut Client::try_connect(addresses[(not + 1) % 3])?;
            let index = usize::try_from(asked.try_partitions("t")?.first()?.leader_id.0 - 1).ok()?;
            let mut client = Client::try_connect(addresses[index]).filter(|_| index != not)?;
            (client.try_partitions("t")?.first()?.leader_id.0 == index as i32 + 1).then_some((index, client))
        })
    };

    let taken = TcpListener::bind(addresses[1]).unwrap();
    let refused =
        trunkline(&["cluster", "local", "--port", &port.to_string(), "--data-dir"]).arg(&data).output();
    assert_says(String::from_utf8(refused.unwrap().stderr).unwrap(), "choose other ports with --port");
    drop(taken);

    let mut local = Local::start(&data, port);
    Client::connect(addresses[0]).create_topic("t", 1);
    let (master, mut client) = leader(3);
    client.produce("t", 0, &["a"]);
    kill_process(local.nodes[master], Signal::KILL).unwrap();
    leader(master).1.produce("t", 0, &["b"]);
    wait_until("the news", || {
        local.output().contains("To start it again, with your --override flags: trunkline serve '")
    });
    assert!(local.end_with(Signal::INT));
    assert!(local.nodes.iter().all(|it| test_kill_process(*it).is_err()));
    assert_eq!(local.output().matches("INFO stopped").count(), 2);

    let mut local = Local::start(&data, port);
    assert_eq!(leader(3).1.read_texts("t", 0), ["a", "b"]);
    assert!(!local.end_with(Signal::KILL));
    wait_until("the nodes to end", || addresses.iter().all(|it| Client::try_connect(*it).is_none()));
}

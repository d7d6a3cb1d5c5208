//! The controller as a real process: where it runs, and what a cluster does when it is stopped or loses its files.

use std::fs;

use serde_json::json;

use super::commands::{await_status, command, members};
use super::load::Load;
use super::*;
use crate::harness::column;
use crate::harness::{Cluster, Launch, Layout, wait_until};

fn await_all_controllers(cluster: &Cluster, asked: i32) -> i32 {
    let status = await_status(cluster, asked, |it| {
        it["controllers"]
            .as_array()
            .unwrap()
            .iter()
            .all(|it| it["standing"] == "leader" || it["standing"] == "follower")
    });
    let leader = status["controllers"].as_array().unwrap().iter().find(|it| it["standing"] == "leader");
    leader.unwrap()["node"].as_i64().unwrap() as i32
}

#[test]
fn a_set_keeps_serving_while_all_controllers_are_stopped_and_fails_over_when_they_are_back() {
    let mut cluster = Layout::one_set(3).separate_controllers(3).start();
    let (load, master) = (Load::start(&cluster, true), cluster.master());
    cluster.controllers().into_iter().for_each(|id| cluster.stop(id));
    // This takes longer than a session.
    assert!(command(&cluster, master, "status").unwrap_err().contains("no controller leads"));
    load.await_progress();
    cluster.kill(cluster.replicas()[0]);
    load.await_progress();

    cluster.restart(101);
    cluster.restart(103);
    let status = await_status(&cluster, master, |_| true);
    assert_eq!(status["sets"][0]["master"], master);
    assert_eq!(column(&status["controllers"], "standing")[1], "silent");
    cluster.start_all();
    cluster.wait_for_full_isr();
    cluster.kill(master);
    load.finish(&cluster);
}

#[test]
fn writes_resume_when_the_master_that_dies_led_the_controllers_too() {
    let mut cluster = Cluster::start_with(&[]);
    let load = Load::start(&cluster, true);
    let leader = await_all_controllers(&cluster, 1);
    command(&cluster, 1, &format!("promote {leader}")).unwrap();
    cluster.wait_for_full_isr();
    cluster.kill(leader);
    let killed = std::time::Instant::now();
    load.await_progress();
    println!("writes resumed after {:?}", killed.elapsed());
    load.finish(&cluster);
}

#[test]
fn each_node_in_turn_loses_its_disk_with_its_vote_and_nothing_is_lost() {
    let mut cluster = Cluster::start_with(&[]);
    let load = Load::start(&cluster, true);
    for id in 1..=3 {
        cluster.kill(id);
        cluster.wipe(id);
        cluster.restart(id);
        command(&cluster, id, &format!("add {id}")).unwrap();
        await_status(&cluster, id, |it| members(it, "node") == json!([1, 2, 3]));
        await_all_controllers(&cluster, id);
        load.await_progress();
    }
    load.finish(&cluster);
}

#[test]
fn a_cluster_that_has_lost_every_controllers_file_starts_again_from_its_longest_log() {
    let mut cluster = Cluster::start_with(&[]);
    let (master, replicas) = (cluster.master(), cluster.replicas());
    let client = &mut cluster.connect(master);
    let topic = Topic::create(client, 1, &[]);
    client.produce(&topic.name, 0, &["a"]);
    cluster.kill(replicas[0]);
    client.produce(&topic.name, 0, &["b"]);
    let epoch = topic.leader_epoch(client);
    [master, replicas[1]].into_iter().for_each(|id| cluster.kill(id));

    let state = cluster.node(1).data_dir().join("controller/state");
    fs::write(&state, "not what it was").unwrap();
    assert!(cluster.node_mut(1).refusal().contains("controller/state\" is damaged"));
    (1..=3).for_each(|id| fs::remove_dir_all(cluster.node(id).data_dir().join("controller")).unwrap());
    cluster.start_all();
    cluster.wait_for_full_isr();
    let client = &mut cluster.connect(cluster.master());
    assert_eq!(client.read_texts(&topic.name, 0), ["a", "b"]);
    assert!(topic.leader_epoch(client) > epoch);
}

#[test]
fn a_lone_brokers_directory_becomes_the_first_member_as_it_is() {
    let mut cluster = Layout::one_set(3).prepare();
    let lone = Launch::new().data_dir(cluster.node(2).data_dir()).set("node.id=2");
    let mut broker = lone.set(&format!("cluster.id={}", Cluster::ID)).start();
    let client = &mut broker.connect();
    let topic = Topic::create(client, 1, &[]);
    client.produce(&topic.name, 0, &["a", "b"]);
    assert_eq!(commit_offset(client, "g", &topic, 1), Ok(()));
    broker.stop();

    cluster.start_all();
    cluster.wait_for_full_isr();
    await_status(&cluster, 1, |it| members(it, "is_in_sync") == json!([true, true, true]));
    assert_eq!(cluster.master(), 2);
    cluster.kill(2);
    let client = &mut cluster.connect(cluster.master());
    client.produce(&topic.name, 0, &["c"]);
    assert_eq!(client.read_texts(&topic.name, 0), ["a", "b", "c"]);
    assert_eq!(committed_offset(client, "g", &topic), Ok(1));
}

#[test]
fn a_node_of_another_cluster_is_refused_and_both_say_why() {
    let mut cluster = Layout::one_set(1).separate_controllers(1).set_on(2, "cluster.id=another").start();
    let stranger = cluster.add_broker(0);
    cluster.node_mut(stranger).spawn();
    for id in [stranger, 101] {
        wait_until("the refusal", || cluster.node(id).log().contains("belongs to another cluster"));
    }
    assert_eq!(members(&await_status(&cluster, 1, |_| true), "node"), json!([1]));
    assert_eq!(cluster.node(101).log().matches("refused a link").count(), 1);
}

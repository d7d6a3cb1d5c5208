//! What clients keep when a master dies, and what they notice when it steps down.

use kafka_protocol::ResponseError::*;
use kafka_protocol::messages::offset_for_leader_epoch_request::{
    OffsetForLeaderPartition, OffsetForLeaderTopic,
};
use kafka_protocol::messages::{DescribeGroupsRequest, OffsetForLeaderEpochRequest};

use super::load::Load;
use super::*;
use crate::features::batch;
use crate::harness::{Cluster, Layout, fetched, wait_for, wait_until};
use crate::transactions::producer::{PROTOCOLS, Producer};
use crate::transactions::reader::committed;

#[test]
fn records_offsets_transactions_and_delayed_records_outlive_the_master() {
    for ack in ["replication.ack=majority", "replication.ack=in-sync"] {
        let mut cluster = Cluster::start_with(&[ack]);
        let master = cluster.master();
        let client = &mut cluster.connect(master);
        let [plain, ledger, target] = [(); 3].map(|()| Topic::create(client, 1, &[]));
        let later = Topic::create(client, 1, &[("delay.target", &target.name)]);
        client.produce(&plain.name, 0, &["a", "b"]);
        assert_eq!(commit_offset(client, "g", &plain, 1), Ok(()));
        let [mut older, mut newer] = PROTOCOLS.map(|protocol| Producer::new(client, protocol));
        older.write(client, &ledger, "k=committed");
        older.commit(client);
        newer.write(client, &ledger, "k=aborted");
        newer.abort(client);
        older.write(client, &ledger, "k=doomed");
        newer.write(client, &ledger, "k=open");
        assert_eq!(newer.send_offsets(client, "in-transaction", &plain, 1, 2), [0]);
        assert_eq!(later.offer(client, batch(&["k=soon delay-ms:1"])).error_code, 0);
        wait_until("the first delivery", || client.read(&target.name, 0).len() == 1);
        let old_epoch = plain.leader_epoch(client);
        assert_eq!(later.offer(client, batch(&["k=late delay-ms:2000"])).error_code, 0);

        cluster.kill(master);
        let client = &mut cluster.connect(cluster.master());
        assert_eq!(client.read_texts(&plain.name, 0), ["a", "b"]);
        assert_eq!(committed_offset(client, "g", &plain), Ok(1));
        assert_eq!(committed(client, &ledger), ["k=committed"]);
        assert_eq!(committed_offset(client, "in-transaction", &plain), Ok(-1));
        older.abort(client);
        newer.write(client, &ledger, "k=continued");
        newer.commit(client);
        assert_eq!(committed(client, &ledger), ["k=committed", "k=open", "k=continued"]);
        assert_eq!(committed_offset(client, "in-transaction", &plain), Ok(2));
        wait_until("the second delivery", || client.read(&target.name, 0).len() >= 2);
        assert_eq!(client.read_texts(&target.name, 0), ["soon", "late"]);
        assert!(Producer::new(client, PROTOCOLS[0]).id > older.id.max(newer.id));

        let mut stale = plain.fetch(&[(0, 0)]);
        stale.topics[0].partitions[0].current_leader_epoch = old_epoch;
        assert_eq!(error(fetched(client.call(12, &stale))[0].error_code), Some(FencedLeaderEpoch));
    }
}

#[test]
fn what_only_a_dead_master_had_is_gone_and_a_consumer_can_tell() {
    let mut cluster = Layout::one_set(3).separate_controllers(1).start();
    let (master, replicas) = (cluster.master(), cluster.replicas());
    let client = &mut cluster.connect(master);
    let topic = Topic::create(client, 1, &[]);
    let old_epoch = topic.leader_epoch(client);
    assert_eq!(write(client, &one(&topic, -1, "kept")), Ok(0));
    replicas.iter().for_each(|&replica| cluster.kill(replica));
    assert_eq!(write(client, &one(&topic, 1, "lost")), Ok(1));
    cluster.kill(master);

    replicas.iter().for_each(|&replica| cluster.node_mut(replica).spawn());
    let client = &mut cluster.connect(cluster.master());
    assert_eq!(write(client, &one(&topic, -1, "next")), Ok(1));
    let partitions = vec![OffsetForLeaderPartition::default().with_leader_epoch(old_epoch)];
    let wanted =
        OffsetForLeaderTopic::default().with_topic(topic_name(&topic.name)).with_partitions(partitions);
    let ends = client.call(4, &OffsetForLeaderEpochRequest::default().with_topics(vec![wanted]));
    assert_eq!(ends.topics[0].partitions[0].end_offset, 1);

    // The old master comes back, and then is needed.
    cluster.restart(master);
    cluster.wait_for_full_isr();
    cluster.kill(cluster.master());
    let client = &mut cluster.connect(cluster.master());
    assert_eq!(write(client, &one(&topic, -1, "last")), Ok(2));
    assert_eq!(client.read_texts(&topic.name, 0), ["kept", "next", "last"]);
}

#[test]
fn an_async_set_that_accepts_the_loss_fails_over_by_itself_and_counts_it() {
    let mut cluster = Cluster::start_with(&["replication.ack=async", "unclean.leader.election.enable=true"]);
    let old = cluster.master();
    cluster.kill(old);
    let new = cluster.master();
    let client = &mut cluster.connect(new);
    let topic = Topic::create(client, 1, &[]);
    assert_eq!(write(client, &one(&topic, -1, "later")), Ok(0));
    assert_eq!(cluster.node(new).metric("set_lossy_elections"), Some(1.0));
}

#[test]
fn a_master_that_wakes_up_deposed_acknowledges_nothing() {
    let mut cluster = Cluster::start_with(&[]);
    let master = cluster.master();
    let stale = &mut cluster.connect(master);
    let topic = Topic::create(stale, 1, &[]);
    cluster.pause(master);
    let sent = stale.send(12, &one(&topic, -1, "stale"));
    assert_eq!(write(&mut cluster.connect(cluster.master()), &one(&topic, -1, "fresh")), Ok(0));
    cluster.resume(master);
    let answer = stale.try_receive(sent).map(|it| error(produced(it)[0].error_code));
    assert!(answer.is_none_or(|error| error.is_some_and(|it| it.is_retriable())), "{answer:?}");
    cluster.wait_for_full_isr();
    assert_eq!(cluster.connect(cluster.master()).read_texts(&topic.name, 0), ["fresh"]);
}

#[test]
fn kills_under_load_lose_and_repeat_nothing() {
    let mut cluster = Cluster::start_with(&[]);
    let load = Load::start(&cluster, true);
    for _ in 0..3 {
        let master = cluster.master();
        cluster.kill(master);
        load.await_progress();
        cluster.restart(master);
        cluster.wait_for_full_isr();
    }
    load.finish(&cluster);
}

#[test]
fn a_master_that_is_stopped_answers_all_that_it_appended() {
    let mut cluster = Cluster::start_with(&[PATIENT]);
    let load = Load::start(&cluster, false);
    for _ in 0..3 {
        let master = cluster.master();
        cluster.stop(master);
        load.await_progress();
        cluster.restart(master);
        cluster.wait_for_full_isr();
    }
    load.finish(&cluster);
}

#[test]
fn a_master_that_is_stopped_wakes_those_who_wait() {
    let mut cluster = Cluster::start_with(&[PATIENT, "group.initial.rebalance.delay.ms=600000"]);
    let master = cluster.master();
    let [mut client, mut consumer, mut member] = [(); 3].map(|()| cluster.connect(master));
    let topic = Topic::create(&mut client, 1, &[]);
    // The second fetch of a session names no partition.
    let session_id = consumer.call(12, &topic.fetch(&[(0, 0)]).with_session_epoch(0)).session_id;
    let polling = consumer.send(12, &topic.poll(&[]).with_session_id(session_id).with_session_epoch(1));
    let joining = member.send(3, &join_request("g"));
    let describe = DescribeGroupsRequest::default().with_groups(vec![text("g").into()]);
    wait_for("the member to be parked", || client.call(4, &describe).groups[0].members.pop());

    cluster.stop(master);
    assert_eq!(error(fetched(consumer.receive(polling))[0].error_code), Some(NotLeaderOrFollower));
    assert_eq!(error(member.receive(joining).error_code), Some(NotCoordinator));
}

#[test]
fn a_rolling_restart_under_load_loses_nothing() {
    for ack in ["replication.ack=majority", "replication.ack=in-sync", "replication.ack=async"] {
        let mut cluster = Cluster::start_with(&[PATIENT, ack]);
        let load = Load::start(&cluster, true);
        for node in cluster.brokers() {
            cluster.stop(node);
            load.await_progress();
            cluster.restart(node);
            cluster.wait_for_full_isr();
        }
        load.finish(&cluster);
    }
}

#[test]
fn a_replica_has_its_master_search_and_takes_no_backup() {
    let mut cluster = Layout::one_set(3).separate_controllers(1).set(PATIENT).start();
    let (master, replicas) = (cluster.master(), cluster.replicas());
    let client = &mut cluster.connect(master);
    let topic = Topic::create(client, 1, &[]);
    assert_eq!(write(client, &one(&topic, -1, "kept")), Ok(0));
    cluster.leader_of(&topic.name, 0);
    assert!(cluster.node(replicas[0]).find(&[&topic.name]).unwrap().contains("kept"));
    let copy = cluster.node(replicas[0]).data_dir().with_file_name("copy");
    let refusal = cluster.node(replicas[0]).ask(&["store", "backup", copy.to_str().unwrap()]).unwrap_err();
    assert!(refusal.contains(&format!("Ask node {master}")), "{refusal}");

    // It starts again with a record that was never committed, and no master to say so.
    replicas.iter().for_each(|&replica| cluster.kill(replica));
    assert_eq!(write(client, &one(&topic, 1, "unsure")), Ok(1));
    cluster.kill(master);
    cluster.node_mut(master).spawn();
    cluster.node_mut(master).wait_until_ready().unwrap();
    assert!(cluster.node(master).find(&[&topic.name]).is_err());
}

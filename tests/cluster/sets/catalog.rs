//! Placing partitions, and copying the catalog.

use std::collections::BTreeSet;

use kafka_protocol::ResponseError;
use trunkline::unstable::acl::Operation;

use super::*;
use crate::acls::deny;
use crate::cluster::{commit_offset, committed_offset, one, write};
use crate::harness::Launch;
use crate::harness::wait_for;
use crate::transactions::producer::{PROTOCOLS, Producer};

fn topics_at(cluster: &Cluster, node: i32) -> BTreeSet<(String, uuid::Uuid, usize)> {
    let topics = cluster.connect(node).list_topics().into_iter();
    topics.map(|it| (it.name.unwrap().to_string(), it.topic_id, it.partitions.len())).collect()
}

fn wait_for_one_catalog(cluster: &Cluster) {
    let wanted = topics_at(cluster, cluster.master());
    for node in cluster.running() {
        wait_until("the catalogs to agree", || topics_at(cluster, node) == wanted);
    }
}

#[test]
fn partitions_and_coordinators_are_spread_and_each_is_served_by_its_own_set() {
    let cluster = pair();
    let topic = Topic::create(&mut cluster.connect(2), 4, &[]);
    assert_eq!(cluster.placement(&topic), [0, 0, 1, 1]);
    assert_eq!(
        write(&mut cluster.connect(2), &one(&topic, -1, "a")),
        Err(ResponseError::NotLeaderOrFollower)
    );
    for (node, partition) in [(1, 0), (2, 3)] {
        cluster.connect(node).produce(&topic.name, partition, &["a", "b"]);
        assert_eq!(cluster.connect(node).read_texts(&topic.name, partition), ["a", "b"]);
    }
    let group = cluster.id_on(GROUP, 1);
    assert_eq!(commit_offset(&mut cluster.connect(1), &group, &topic, 1), Err(ResponseError::NotCoordinator));
    commit_offset(&mut cluster.connect(2), &group, &topic, 2).unwrap();
    assert_eq!(committed_offset(&mut cluster.connect(2), &group, &topic), Ok(2));
}

#[test]
fn a_deleted_topic_leaves_no_records_or_offsets_on_another_set() {
    let cluster = pair();
    let (old, group, client) = (cluster.topic(2, &[]), cluster.id_on(GROUP, 1), &mut cluster.connect(2));
    client.produce(&old.name, 1, &["old"]);
    commit_offset(client, &group, &old, 7).unwrap();
    client.delete_topic(&old.name);
    client.create_topic(&old.name, 2);
    assert_eq!(committed_offset(client, &group, &old), Ok(-1));
    assert_eq!(client.produce(&old.name, 1, &["new"]), 0);
}

#[test]
fn a_set_that_is_added_live_gets_new_partitions_and_no_others() {
    let mut cluster = layout(&[1]).set(PATIENT).start();
    let (old, gone) = (cluster.topic(2, &[]), cluster.topic(1, &[]));
    let client = &mut cluster.connect(1);
    client.produce(&old.name, 1, &["before"]);
    client.delete_topic(&gone.name);
    let node = cluster.add_broker(1);
    cluster.restart(node);
    assert_eq!(topics_at(&cluster, node), topics_at(&cluster, 1), "it serves before it has the catalog");

    cluster.master_of(1);
    client.try_to_grow(&old.name, 2, 2);
    wait_for_one_catalog(&cluster);
    assert_eq!(cluster.placement(&old), [0, 0, 0, 1]);
    assert_eq!(cluster.connect(node).produce(&old.name, 3, &["after"]), 0);
    assert_eq!(client.read_texts(&old.name, 1), ["before"]);
}

#[test]
fn a_set_that_was_away_while_the_catalog_was_compacted_catches_up_and_keeps_its_data() {
    let eager = layout(&[1, 1]).set("mappedFileSizeCommitLog=4194304").set("log.cleaner.backoff.ms=20");
    let mut cluster = eager.set("log.retention.check.interval.ms=50").start();
    let (kept, replaced) = (cluster.topic(2, &[]), cluster.topic(2, &[]));
    for topic in [&kept, &replaced] {
        cluster.connect(2).produce(&topic.name, 1, &["old"]);
    }
    cluster.stop(2);

    let client = &mut cluster.connect(1);
    wait_until("the catalog to be compacted", || {
        for _ in 0..20 {
            client.delete_topic(&replaced.name);
            client.create_topic(&replaced.name, 2);
        }
        let filler = Topic::create(client, 2, &[]);
        (0..10).for_each(|_| _ = client.produce(&filler.name, 0, &[vec![0; 500_000]]));
        client.delete_topic(&filler.name);
        cluster.node(1).log().contains("reason=Compact")
    });

    cluster.restart(2);
    wait_for_one_catalog(&cluster);
    let client = &mut cluster.at_master(1);
    assert_eq!(client.read_texts(&kept.name, 1), ["old"]);
    let leader = &mut cluster.connect(cluster.leader_of(&replaced.name, 1));
    assert_eq!(leader.produce(&replaced.name, 1, &["new"]), 0);
}

#[test]
fn the_copy_goes_on_through_a_failover_of_either_set() {
    let mut cluster = layout(&[3, 3]).start();
    for set in [1, 0, 1] {
        let doomed = cluster.topic(2, &[]);
        let master = cluster.master_of(set);
        cluster.kill(master);
        let client = &mut cluster.at_master(0);
        client.delete_topic(&doomed.name);
        client.create_topic(&doomed.name, 4);
        cluster.restart(master);
        cluster.wait_for_full_isr();
        wait_for_one_catalog(&cluster);
        // A set that is between masters gets no new partitions.
        for (partition, set) in (0..).zip(cluster.placement(&doomed)) {
            assert_eq!(cluster.at_master(set).produce(&doomed.name, partition, &["a"]), 0);
        }
    }
}

#[test]
fn a_set_serves_its_partitions_while_the_first_is_down_even_after_a_restart() {
    let mut cluster = pair();
    let topic = cluster.topic_on(1);
    cluster.kill(1);
    cluster.kill(2);
    cluster.restart(2);
    let offset = wait_for("a master", || write(&mut cluster.connect(2), &one(&topic, -1, "a")).ok());
    assert_eq!(offset, 0);
}

#[test]
fn a_first_set_that_may_lose_writes_keeps_all_partitions() {
    let cluster = layout(&[1, 1]).set_on(1, "replication.ack=async").set(PATIENT);
    let mut cluster = cluster.prepare();
    cluster.start_all();
    assert_eq!(cluster.placement(&cluster.topic(4, &[])), [0; 4]);
}

#[test]
fn acls_hold_on_a_set_from_its_first_client_and_follow_changes() {
    let acls = layout(&[1]).set(PATIENT).set("authorizer.class.name=StandardAuthorizer");
    let mut cluster = acls.set("allow.everyone.if.no.acl.found=true").start();
    let early = cluster.topic(1, &[]);
    deny(&mut cluster.connect(1), Operation::Write, &early.name);
    let newcomer = cluster.add_broker(1);
    cluster.restart(newcomer);
    let refusal = |topic| write(&mut cluster.connect(newcomer), &one(topic, -1, "a")).err();
    assert_eq!(refusal(&early), Some(ResponseError::TopicAuthorizationFailed));

    cluster.wait_for_full_isr();
    let late = cluster.topic_on(1);
    assert_eq!(refusal(&late), None);
    deny(&mut cluster.connect(1), Operation::Write, &late.name);
    wait_until("the ACL to be copied", || refusal(&late) == Some(ResponseError::TopicAuthorizationFailed));
}

#[test]
fn a_set_that_is_stopped_gets_no_new_partitions() {
    let mut cluster = pair();
    cluster.kill(2);
    wait_until("a topic that lies on the first set alone", || {
        let topic = Topic::create(&mut cluster.connect(1), 4, &[]);
        let partitions = cluster.connect(1).describe_topic(&topic.name).partitions;
        partitions.iter().all(|it| it.leader_id.0 == 1)
    });
}

#[test]
fn the_directory_of_one_set_among_several_serves_as_a_lone_broker() {
    let mut cluster = pair();
    let topic = cluster.topic(2, &[]);
    cluster.id_on(GROUP, 1);
    for node in [1, 2] {
        cluster.connect(node).produce(&topic.name, node - 1, &["kept"]);
    }
    for node in [1, 2] {
        cluster.stop(node);
        assert!(cluster.node(node).command(&["store", "detach"]).output().unwrap().status.success());
        let lone =
            Launch::new().data_dir(cluster.node(node).data_dir()).set(&format!("node.id={node}")).start();
        let client = &mut lone.connect();
        assert_eq!(client.read_texts(&topic.name, node - 1), ["kept"]);
        assert_eq!(lone.find(&[&topic.name, "--json"]).unwrap().lines().count(), 1);
        let fresh = Topic::create(client, 1, &[]);
        let mut producer = Producer::new(client, PROTOCOLS[0]);
        for written in [&topic, &fresh] {
            producer.write(client, written, "k=new");
            producer.commit(client);
            let read = lone.run(&format!("consume {}:0 --from end-2", written.name)).unwrap();
            assert_eq!(read, "new\n");
        }
    }
}

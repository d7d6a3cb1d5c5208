//! What groups keep when the broker dies.

use super::*;

#[test]
fn a_stable_group_carries_on_after_a_kill_without_a_rebalance() {
    let mut broker = start();
    broker.connect().create_topic("orders", 2);
    let mut leader = Member::new(&broker, "g").found();
    let mut follower = Member::new_static(&broker, "g", "host").join_beside(&mut leader);
    leader.sync(5, &[(&leader.id.clone(), "p0"), (&follower.id, "p1")]);
    let noted = at(1, 42).with_committed_leader_epoch(0).with_committed_metadata(Some(text("note")));
    assert_eq!(follower.commit_all(9, &[("orders", vec![noted])]), [0]);

    crash(&mut broker, &mut [&mut leader, &mut follower]);
    assert_eq!((leader.heartbeat(4), follower.heartbeat(4)), (0, 0));
    assert_eq!(follower.sync(5, &[]).assignment, "p1");
    assert_eq!(leader.commit(9, "orders", 0, 7), 0);
    assert_eq!(leader.fetch(9, None), [plain("orders", 0, 7), ("orders".into(), 1, 42, 0, "note".into())]);

    let mut returned = Member::new_static(&broker, "g", "host");
    assert_eq!(returned.join(9).generation_id, 2);
    crash(&mut broker, &mut [&mut follower, &mut returned]);
    assert_eq!((follower.heartbeat(4), returned.heartbeat(4)), (FENCED_INSTANCE_ID, 0));
}

#[test]
fn a_member_that_does_not_come_back_after_a_kill_times_out() {
    let mut broker = start();
    let mut member = Member::new(&broker, "g");
    member.join_with(3, &member.join_request().with_session_timeout_ms(2_000));
    member.sync(5, &[]);
    crash(&mut broker, &mut [&mut member]);
    wait_until("the session to end", || member.state() == "Empty");

    crash(&mut broker, &mut [&mut member]);
    assert_eq!(member.state(), "Empty");
    assert_eq!(Member::new(&broker, "g").found().generation, 3);
}

#[test]
fn groups_come_back_from_a_checkpoint_and_from_the_log_alone() {
    let mut broker = start();
    let mut member = Member::new(&broker, "g").found();
    for topic in ["doomed", "spared"] {
        member.client.create_topic(topic, 1);
        assert_eq!(member.commit(9, topic, 0, 1), 0);
        assert_eq!(member.commit(9, topic, 0, 2), 0);
    }
    member.client.delete_topic("doomed");
    member.client.create_topic("doomed", 1);
    let described = member.describe(6);

    for loses_derived_files in [false, true] {
        broker.stop();
        if loses_derived_files {
            std::fs::remove_dir_all(broker.data_dir().join("consumequeue")).unwrap();
            std::fs::remove_file(broker.data_dir().join("checkpoint")).unwrap();
        }
        broker.restart();
        member.client = broker.connect();
        assert_eq!(member.describe(6), described);
        assert_eq!(member.fetch(9, None), [plain("spared", 0, 2)]);
    }
}

#[test]
fn a_commit_larger_than_a_segment_survives_a_kill_and_goes_with_its_topic() {
    const PARTITIONS: i32 = 50_000;
    let mut broker = Broker::start_with(&["mappedFileSizeCommitLog=4194304"]);
    let topic = "wide".repeat(25);
    let mut tool = Member::new(&broker, "g");
    tool.client.create_topic(&topic, PARTITIONS);
    let offsets = (0..PARTITIONS).map(|partition| at(partition, partition.into())).collect();
    assert!(tool.commit_all(9, &[(&topic, offsets)]).iter().all(|&error| error == 0));

    crash(&mut broker, &mut [&mut tool]);
    let expected = (0..PARTITIONS).map(|partition| plain(&topic, partition, partition.into()));
    assert!(tool.fetch(9, None).into_iter().eq(expected));

    tool.client.delete_topic(&topic);
    crash(&mut broker, &mut [&mut tool]);
    assert_eq!(tool.fetch(9, None).len(), 0);
}

#[test]
fn a_parked_join_does_not_hold_up_a_clean_stop() {
    let mut broker = start();
    let mut leader = Member::new(&broker, "g").found();
    let mut parked = Member::new(&broker, "g");
    parked.client.send(3, &parked.join_request());
    wait_until("the rebalance to start", || leader.heartbeat(4) == REBALANCE_IN_PROGRESS);
    broker.stop();
    broker.restart();
    leader.client = broker.connect();
    assert_eq!(leader.heartbeat(4), 0);
}

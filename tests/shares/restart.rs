use std::fs;

use ResponseError::{NonEmptyGroup, ShareSessionNotFound};

use super::*;

fn crash(broker: &mut Broker) {
    broker.kill();
    broker.restart();
}

#[test]
fn verdicts_and_counts_outlast_a_kill_and_a_rebuild() {
    let mut broker = Broker::start();
    let topic = queue(&broker, 0..=4);
    let mut member = Member::new(&broker, "a", &topic);
    member.take();
    assert_eq!(member.acknowledge(0..=0, &[ACCEPT]), None);
    assert_eq!(member.acknowledge(2..=3, &[RELEASE, REJECT]), None);
    let expected = [got([1], 1), got([2], 2), got([4], 1)].concat();

    crash(&mut broker);
    member.client = broker.connect();
    assert_eq!(member.acknowledge(1..=1, &[ACCEPT]), Some(ShareSessionNotFound));
    member.session_epoch = 0;
    assert_eq!(member.take(), expected);

    broker.kill();
    fs::remove_dir_all(broker.data_dir().join("consumequeue")).unwrap();
    let _ = fs::remove_file(broker.data_dir().join("checkpoint"));
    broker.restart();
    assert_eq!(Member::new(&broker, "b", &topic).take(), expected);
}

#[test]
fn a_clean_stop_does_not_count_a_last_delivery() {
    let mut broker = Broker::start_with(&["group.share.delivery.count.limit=2"]);
    let topic = queue(&broker, 0..=0);
    let mut member = Member::new(&broker, "a", &topic);
    assert_eq!(member.take(), got([0], 1));
    assert_eq!(member.acknowledge(0..=0, &[RELEASE]), None);
    assert_eq!(member.take(), got([0], 2));

    broker.stop();
    broker.restart();
    assert_eq!(Member::new(&broker, "b", &topic).fetch(0), got([0], 2));
}

#[test]
fn a_member_and_its_start_outlast_a_kill() {
    let mut broker = Broker::start();
    let topic = Topic::create(&mut broker.connect(), 1, &[]);
    let mut member = Member::new(&broker, "a", &topic);
    member.join(&topic);
    assert_eq!(member.fetch(0), []);
    let epoch = member.epoch;

    crash(&mut broker);
    (member.client, member.session_epoch) = (broker.connect(), 0);
    write(&mut member.client, &topic, 0..=1);
    let beat = member.beat(None);
    assert_eq!((error(beat.error_code), beat.member_epoch, beat.assignment), (None, epoch, None));
    assert_eq!(member.take(), got(0..=1, 1));
    assert_eq!(move_to(&mut member.client, &topic, 0), Some(NonEmptyGroup));
}

#[test]
fn what_was_deleted_stays_deleted() {
    let mut broker = Broker::start();
    let (gone, kept) = (queue(&broker, 0..=0), queue(&broker, 0..=0));
    broker.connect().delete_topic(&gone.name);
    crash(&mut broker);
    let mut client = broker.connect();
    assert_eq!(known_topics(&mut client), [kept.name]);
    let listed = client.call(5, &ListGroupsRequest::default()).groups;
    assert_eq!(
        listed.iter().map(|it| (&**it.group_id, &*it.group_type)).collect::<Vec<_>>(),
        [(GROUP, "share")]
    );
    let deletion = DeleteGroupsRequest::default().with_groups_names(vec![group_id()]);
    assert_eq!(error(client.call(2, &deletion).results[0].error_code), None);

    crash(&mut broker);
    let mut client = broker.connect();
    assert_eq!(client.call(5, &ListGroupsRequest::default()).groups, []);
    assert_eq!(known_topics(&mut client), [""; 0]);
}

use std::thread;

use ResponseError::{InvalidRecordState, InvalidRequest, ShareSessionLimitReached};

use super::*;

#[test]
fn a_new_group_starts_at_the_end_and_a_write_wakes_it() {
    let broker = Broker::start();
    let mut client = broker.connect();
    let topic = Topic::create(&mut client, 1, &[]);
    write(&mut client, &topic, 0..=2);
    let mut member = Member::new(&broker, "a", &topic);
    member.join(&topic);
    assert_eq!(member.fetch(0), []);
    let request = member.request(FOR_EVER_MS);
    let parked = member.client.send(1, &request);
    write(&mut client, &topic, 3..=4);
    assert_eq!(acquired(member.client.receive(parked)), got(3..=4, 1));
}

#[test]
fn only_released_records_come_again() {
    let broker = Broker::start();
    let topic = queue(&broker, 0..=2);
    let [mut first, mut second] = ["a", "b"].map(|id| Member::new(&broker, id, &topic));
    assert_eq!(first.take(), got(0..=2, 1));
    assert_eq!(second.fetch(0), []);
    assert_eq!(second.acknowledge(0..=2, &[ACCEPT]), Some(InvalidRecordState));
    let request = second.request(FOR_EVER_MS);
    let parked = second.client.send(1, &request);
    assert_eq!(first.acknowledge(0..=2, &[ACCEPT, RELEASE, REJECT]), None);
    assert_eq!(acquired(second.client.receive(parked)), got([1], 2));
    assert_eq!(second.acknowledge(1..=1, &[ACCEPT]), None);
    assert_eq!(first.fetch(0), []);
}

#[test]
fn a_record_goes_to_another_member_when_its_lock_ends() {
    let broker = Broker::start_with(&[
        "group.share.min.record.lock.duration.ms=1000",
        "group.share.record.lock.duration.ms=1000",
    ]);
    let topic = queue(&broker, 0..=1);
    let [mut first, mut second] = ["a", "b"].map(|id| Member::new(&broker, id, &topic));
    assert_eq!(first.take(), got(0..=1, 1));
    assert_eq!(second.take(), got(0..=1, 2));
    assert_eq!(first.acknowledge(0..=1, &[ACCEPT]), Some(InvalidRecordState));
}

#[test]
fn a_record_is_given_up_at_the_delivery_limit() {
    let broker = Broker::start_with(&["group.share.delivery.count.limit=3"]);
    let topic = queue(&broker, 0..=0);
    let mut member = Member::new(&broker, "a", &topic);
    for deliveries in 1..=3 {
        assert_eq!(member.take(), got([0], deliveries));
        assert_eq!(member.acknowledge(0..=0, &[RELEASE]), None);
    }
    write(&mut broker.connect(), &topic, 1..=1);
    assert_eq!(member.take(), got([1], 1));
}

#[test]
fn a_lost_connection_frees_its_records_and_its_session() {
    let broker = Broker::start_with(&[
        "group.share.max.size=1",
        "group.share.max.share.sessions=1",
        "group.share.max.record.lock.duration.ms=3600000",
        "group.share.record.lock.duration.ms=3600000",
    ]);
    let topic = queue(&broker, 0..=1);
    let [mut first, mut second] = ["a", "b"].map(|id| Member::new(&broker, id, &topic));
    assert_eq!(first.take(), got(0..=1, 1));
    let opening = second.request(0);
    assert_eq!(error(second.client.call(1, &opening).error_code), Some(ShareSessionLimitReached));
    let request = first.request(FOR_EVER_MS);
    first.client.send(1, &request);
    drop(first);
    let response =
        wait_for("a session", || Some(second.client.call(1, &opening)).filter(|it| it.error_code == 0));
    assert_eq!(acquired(response), got(0..=1, 2));
}

#[test]
fn offsets_at_the_ends_of_their_range_change_nothing() {
    let broker = Broker::start();
    let topic = queue(&broker, 0..=1);
    let mut member = Member::new(&broker, "a", &topic);
    member.take();
    for offsets in [i64::MIN..=i64::MAX, -1..=i64::MAX, 0..=i64::MAX, i64::MAX..=i64::MAX] {
        assert_eq!(member.acknowledge(offsets.clone(), &[ACCEPT]), Some(InvalidRequest));
        assert_eq!(member.acknowledge(offsets, &[ACCEPT, ACCEPT]), Some(InvalidRequest));
    }
    assert_eq!(member.acknowledge(0..=1, &[RELEASE]), None);
    assert_eq!(member.take(), got(0..=1, 2));
    assert_eq!(move_to(&mut member.client, &topic, i64::MAX), None);
    assert_eq!(member.fetch(0), []);
}

#[test]
fn members_that_compete_get_each_record_once() {
    let broker = Broker::start();
    let topic = queue(&broker, 0..=4);
    let mut client = broker.connect();
    (1..200).for_each(|batch| write(&mut client, &topic, batch * 5..=batch * 5 + 4));
    let work = |mut member: Member| {
        let mut all = Vec::new();
        while let some @ [(first, ..), .., (last, ..)] = &member.fetch(0)[..] {
            assert_eq!(member.acknowledge(*first..=*last, &[ACCEPT]), None);
            all.extend_from_slice(some);
        }
        all
    };
    let workers = ["a", "b", "c", "d"]
        .map(|id| Member::new(&broker, id, &topic))
        .map(|it| thread::spawn(move || work(it)));
    let mut all = workers.map(|worker| worker.join().unwrap()).concat();
    all.sort();
    assert_eq!(all, got(0..1000, 1));
}

#[test]
fn one_group_shares_a_topic_and_its_view_apart() {
    let broker = Broker::start();
    let client = &mut broker.connect();
    let source = queue(&broker, 0..=24);
    let view = Topic::create(client, 1, &[("view.source", &source.name), ("view.filter", "paid")]);
    assert_eq!(move_to(client, &view, 0), None);
    let mut member = Member::new(&broker, "of-view", &view);
    let request = member.request(FOR_EVER_MS);
    let parked = member.client.send(1, &request);
    client.produce_all([(&*source.name, 0, crate::features::batch(&["a=25 tag:new", "b=26 tag:paid"]))]);
    assert_eq!(acquired(member.client.receive(parked)), got([26], 1));
    assert_eq!(Member::new(&broker, "of-source", &source).take()[..25], got(0..=24, 1));
}

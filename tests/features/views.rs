//! Reading through a view.

use std::fs;

use kafka_protocol::ResponseError::{InvalidTopicException, UnknownTopicOrPartition};
use kafka_protocol::messages::offset_commit_request::{
    OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use kafka_protocol::messages::{GroupId, OffsetCommitRequest, OffsetFetchRequest};

use super::*;
use crate::harness::{Broker, fetched, offsets_in, text};
use crate::transactions::producer::{Producer, Protocol};
use crate::transactions::reader;

fn commit(client: &mut Client, topic: &Topic, offset: i64) {
    let partition =
        OffsetCommitRequestPartition::default().with_committed_offset(offset).with_committed_leader_epoch(0);
    let topic = OffsetCommitRequestTopic::default()
        .with_name(topic_name(&topic.name))
        .with_partitions(vec![partition]);
    let request =
        OffsetCommitRequest::default().with_group_id(GroupId(text("group"))).with_topics(vec![topic]);
    assert_eq!(client.call(8, &request).topics[0].partitions[0].error_code, 0);
}

/// With its leader epoch.
fn committed(client: &mut Client, topic: &Topic) -> (i64, i32) {
    let request = OffsetFetchRequest::default().with_group_id(GroupId(text("group"))).with_topics(None);
    let topics = client.call(7, &request).topics;
    let partition = &topics.iter().find(|it| *it.name.0 == *topic.name).unwrap().partitions[0];
    (partition.committed_offset, partition.committed_leader_epoch)
}

#[test]
fn a_batch_of_mixed_tags_keeps_its_range_and_its_codec() {
    let broker = Broker::start();
    let client = &mut broker.connect();
    for codec in Codec::ALL {
        let source = Topic::create(client, 1, &[]);
        let records =
            ["a=1 tag:new", "b=2 tag:paid", "c=3", "d=4 tag:new tag:shipped", "e=5 tag:Paid kind:paid"];
        offer(client, &source, filled(fresh(codec), now_ms(), &records)).unwrap();
        let view = view(client, &source, "paid || shipped");
        assert_eq!(client.table(&view.name), ["1:b=2", "3:d=4"]);
        let batches = client.batches(&view.name);
        assert_eq!((batches.len(), batches[0].offsets.clone(), batches[0].codec), (1, 0..5, codec));
    }
}

#[test]
fn a_stretch_without_a_match_comes_as_one_empty_batch_and_is_never_read() {
    let mut broker = Broker::start();
    let client = &mut broker.connect();
    let source = Topic::create(client, 1, &[]);
    let by_zone = Topic::create(
        client,
        1,
        &[("view.source", &source.name), ("view.header", "zone"), ("view.filter", "north")],
    );
    write(client, &source, &["a=1 tag:paid zone:north trace:1"]);
    for _ in 0..3 {
        write(client, &source, &["b=UNREAD tag:new zone:south trace:2", "c=UNREAD"]);
    }
    broker.stop();
    let path = broker.data_dir().join("commitlog/00000000000000000000");
    let mut bytes = fs::read(&path).unwrap();
    while let Some(at) = bytes.windows(6).position(|it| it == b"UNREAD") {
        bytes[at] ^= 1;
    }
    fs::write(path, bytes).unwrap();
    broker.restart();
    let client = &mut broker.connect();
    for view in [view(client, &source, "paid"), by_zone] {
        let shapes: Vec<_> =
            client.batches(&view.name).into_iter().map(|it| (it.offsets, it.records.len())).collect();
        assert_eq!(shapes, [(0..1, 1), (5..7, 0)]);
    }
    assert_ne!(fetched(client.call(12, &source.fetch(&[(0, 1)])))[0].error_code, 0);
}

#[test]
fn a_view_on_another_header_sees_what_was_written_before_it() {
    let broker = Broker::start();
    let client = &mut broker.connect();
    let source = Topic::create(client, 1, &[]);
    let on = |client: &mut Client, header| {
        Topic::create(
            client,
            1,
            &[("view.source", &source.name), ("view.header", header), ("view.filter", "\"a|b\"")],
        )
    };
    write(client, &source, &["a=1 zone:a|b kind:a|b", "b=2 zone:c"]);
    let by_zone = on(client, "zone");
    write(client, &source, &["c=3 zone:c kind:a|b"]);
    let by_kind = on(client, "kind");
    assert_eq!(client.table(&by_zone.name), ["0:a=1"]);
    assert_eq!(client.table(&by_kind.name), ["0:a=1", "2:c=3"]);
    configure(client, &by_zone.name, "view.filter", Some("c")).unwrap();
    assert_eq!(client.table(&by_zone.name), ["1:b=2", "2:c=3"]);
}

#[test]
fn a_write_wakes_a_fetch_of_the_source_and_its_view_and_a_deletion_ends_it() {
    let broker = Broker::start();
    let (client, consumer) = (&mut broker.connect(), &mut broker.connect());
    let source = Topic::create(client, 1, &[]);
    let view = view(client, &source, "paid");
    let mut both = view.poll(&[(0, 0)]).with_session_epoch(0).with_max_wait_ms(0);
    both.topics.extend(source.fetch(&[(0, 0)]).topics);
    let session_id = consumer.call(12, &both).session_id;
    let parked = consumer.send(12, &view.poll(&[]).with_session_id(session_id).with_session_epoch(1));
    write(client, &source, &["a=1 tag:new", "b=2 tag:paid"]);
    let mut served: Vec<_> = fetched(consumer.receive(parked)).iter().map(offsets_in).collect();
    served.sort();
    assert_eq!(served, [vec![0, 1], vec![1]]);

    let parked = consumer.send(12, &view.poll(&[(0, 2)]));
    client.delete_topic(&view.name);
    assert_eq!(error(fetched(consumer.receive(parked))[0].error_code), Some(UnknownTopicOrPartition));
}

#[test]
fn a_view_takes_no_records_and_follows_its_sources_start() {
    let broker = Broker::start();
    let client = &mut broker.connect();
    let source = Topic::create(client, 1, &[]);
    let view = view(client, &source, "*");
    write(client, &source, &["a=1"]);
    write(client, &source, &["b=2"]);
    assert_refused(
        offer(client, &view, batch(&["c=3"])),
        InvalidTopicException,
        &format!("Write to '{}'", source.name),
    );
    assert_eq!(client.trim(&view.name, 0, 1), Err(InvalidTopicException));
    assert_eq!(client.trim(&source.name, 0, 1), Ok(1));
    assert_eq!((client.bounds(&view.name), client.table(&view.name)), ((1, 2), vec!["1:b=2".to_owned()]));
}

#[test]
fn transactions_hold_through_a_view() {
    let broker = Broker::start();
    let client = &mut broker.connect();
    let source = Topic::create(client, 1, &[]);
    let view = view(client, &source, "paid");
    let mut producer = Producer::new(client, Protocol::Second);
    for (records, commits) in
        [(["a=1 tag:paid", "b=2 tag:new"], false), (["c=3 tag:new", "d=4 tag:paid"], true)]
    {
        for record in records {
            producer
                .send_with(client, &source, &[0], |builder| filled(builder, now_ms(), &[record]))
                .unwrap();
        }
        producer.try_end(client, commits).unwrap();
    }
    producer
        .send_with(client, &source, &[0], |builder| filled(builder, now_ms(), &["e=5 tag:paid"]))
        .unwrap();
    assert_eq!(reader::committed(client, &view), ["d=4"]);
    assert_eq!(reader::stored(client, &view), ["a=1", "abort", "d=4", "commit", "e=5"]);
}

#[test]
fn an_offset_after_which_nothing_matches_is_told_as_the_end() {
    let broker = Broker::start();
    let client = &mut broker.connect();
    let source = Topic::create(client, 1, &[]);
    let view = view(client, &source, "paid");
    write(client, &source, &["a=1 tag:paid", "b=2 tag:paid", "c=3 tag:new"]);
    write(client, &source, &["d=4 tag:new"]);
    commit(client, &source, 2);
    for (offset, told) in [(1, (1, 0)), (4, (4, 0)), (9, (9, 0)), (2, (4, -1))] {
        commit(client, &view, offset);
        assert_eq!(committed(client, &view), told);
    }
    write(client, &source, &["e=5 tag:paid"]);
    assert_eq!((committed(client, &view), committed(client, &source)), ((2, 0), (2, 0)));
}

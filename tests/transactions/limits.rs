//! Transactions that are very large, or that meet the broker's bounds.

use kafka_protocol::ResponseError::{CoordinatorNotAvailable, NotEnoughReplicas};
use kafka_protocol::messages::OffsetFetchRequest;
use kafka_protocol::messages::offset_fetch_request::OffsetFetchRequestTopic;

use super::producer::{Producer, Protocol};
use super::reader::stored;
use crate::harness::{Broker, Topic, text, topic_name, wait_until};

#[test]
fn offsets_of_many_steps_all_count_and_each_partition_gets_one_marker() {
    const PARTITIONS: i32 = 200;
    let broker = Broker::start();
    let client = &mut broker.connect();
    let (topic, group) = (Topic::create(client, PARTITIONS, &[]), "g".repeat(30_000));
    let mut producer = Producer::new(client, Protocol::Second);
    for (offset, commits) in [(5, true), (6, false)] {
        producer.write(client, &topic, "a=1");
        assert_eq!(
            producer.send_offsets(client, &group, &topic, PARTITIONS, offset),
            [0; PARTITIONS as usize]
        );
        producer.try_end(client, commits).unwrap();
        wait_until("the end", || producer.describe(client).transaction_state.starts_with("Complete"));

        let asked = OffsetFetchRequestTopic::default()
            .with_name(topic_name(&topic.name))
            .with_partition_indexes((0..PARTITIONS).collect());
        let request =
            OffsetFetchRequest::default().with_group_id(text(&group).into()).with_require_stable(true);
        let answers = client.call(7, &request.with_topics(Some(vec![asked]))).topics.remove(0).partitions;
        let found: Vec<_> = answers.iter().map(|it| (it.error_code, it.committed_offset)).collect();
        assert_eq!(found, [(0, 5); PARTITIONS as usize]);
    }
    assert_eq!(stored(client, &topic), ["a=1", "commit", "a=1", "abort"]);
}

#[test]
fn partitions_that_are_only_added_count_against_the_memory_of_producers() {
    let broker = Broker::start_with(&["producer.state.max.bytes=1048576"]);
    let client = &mut broker.connect();
    let (topic, partitions) = (Topic::create(client, 10_000, &[]), Vec::from_iter(0..10_000));
    let [mut known, greedy, late] = [(); 3].map(|()| Producer::new(client, Protocol::Older));
    let mut second = Producer::new(client, Protocol::Second);
    known.write(client, &topic, "a=1");
    known.commit(client);

    greedy.add(client, &topic, &partitions).unwrap();
    assert_eq!(late.add(client, &topic, &[0]), Err(CoordinatorNotAvailable));
    assert_eq!(second.send(client, &topic, &[0], "b=1"), Err(NotEnoughReplicas));
    known.write(client, &topic, "a=2");
    known.commit(client);
}

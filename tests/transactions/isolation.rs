//! What consumers see of open, committed and aborted transactions.

use super::producer::{PROTOCOLS, Producer, Protocol};
use super::reader::{aborted, committed, fetch, stored};
use crate::harness::{Broker, Topic, fetched, offsets_in, wait_until};

#[test]
fn the_oldest_open_transaction_hides_all_that_follows_it() {
    let broker = Broker::start();
    let client = &mut broker.connect();
    for protocol in PROTOCOLS {
        let topic = Topic::create(client, 1, &[]);
        let [mut slow, mut quick] = [(); 2].map(|()| Producer::new(client, protocol));
        quick.write(client, &topic, "a=1");
        quick.commit(client);
        slow.write(client, &topic, "b=1");
        quick.write(client, &topic, "c=1");
        quick.commit(client);
        let data = fetch(client, &topic, 0, 1, 1 << 20);
        assert_eq!((data.last_stable_offset, data.high_watermark), (2, 5));
        assert_eq!(committed(client, &topic), ["a=1"]);

        slow.abort(client);
        assert_eq!(committed(client, &topic), ["a=1", "c=1"]);
        assert_eq!(stored(client, &topic), ["a=1", "commit", "b=1", "c=1", "commit", "abort"]);
    }
}

#[test]
fn a_reply_lists_the_aborts_that_overlap_it_and_no_others() {
    let broker = Broker::start();
    let client = &mut broker.connect();
    let topic = Topic::create(client, 1, &[]);
    let [mut long, mut short] = [(); 2].map(|()| Producer::new(client, Protocol::Second));
    long.write(client, &topic, "long=1");
    // More notes than one read of them takes.
    for _ in 0..100 {
        short.write(client, &topic, "short=1");
        short.abort(client);
    }
    long.abort(client);
    short.write(client, &topic, "last=1");
    short.commit(client);

    assert_eq!(aborted(&fetch(client, &topic, 0, 1, 1)), [(long.id, 0)]);
    assert_eq!(aborted(&fetch(client, &topic, 6, 1, 1)), [(short.id, 5), (long.id, 0)]);
    assert_eq!(aborted(&fetch(client, &topic, 0, 1, 1 << 20)).len(), 101);
    assert_eq!(aborted(&fetch(client, &topic, 202, 1, 1 << 20)), []);
    assert_eq!(fetch(client, &topic, 0, 0, 1 << 20).aborted_transactions, None);
    assert_eq!(committed(client, &topic), ["last=1"]);
}

#[test]
fn a_waiting_fetch_is_woken_by_the_marker() {
    let broker = Broker::start();
    let (client, consumer) = (&mut broker.connect(), &mut broker.connect());
    let topic = Topic::create(client, 1, &[]);
    let mut producer = Producer::new(client, Protocol::Second);
    let waiting = consumer.send(12, &topic.poll(&[(0, 0)]).with_isolation_level(1));
    producer.write(client, &topic, "a=1");
    producer.write(client, &topic, "a=2");
    assert!(!consumer.is_readable());
    producer.commit(client);
    assert_eq!(offsets_in(&fetched(consumer.receive(waiting))[0]), [0, 1, 2]);
}

#[test]
fn a_session_that_turns_to_uncommitted_records_gets_those_it_was_held_back_from() {
    let broker = Broker::start();
    let client = &mut broker.connect();
    let topic = Topic::create(client, 1, &[]);
    Producer::new(client, Protocol::Second).write(client, &topic, "a=1");
    let opened = client.call(12, &topic.fetch(&[(0, 0)]).with_isolation_level(1).with_session_epoch(0));
    let next = topic.fetch(&[]).with_session_id(opened.session_id).with_session_epoch(1);
    assert_eq!(offsets_in(&fetched(opened)[0]), [0; 0]);
    assert_eq!(offsets_in(&fetched(client.call(12, &next))[0]), [0]);
}

#[test]
fn a_transaction_over_thousands_of_partitions_ends_in_all_of_them() {
    let broker = Broker::start();
    let client = &mut broker.connect();
    let partitions = Vec::from_iter(0..5000);
    let topic = Topic::create(client, partitions.len() as i32, &[]);
    let mut producer = Producer::new(client, Protocol::Second);
    producer.try_write(client, &topic, &partitions, "a=1").unwrap();
    assert_eq!(producer.describe(client).topics[0].partitions, partitions);
    producer.commit(client);
    wait_until("the completion", || producer.describe(client).transaction_state == *"CompleteCommit");
    let ends = Vec::from_iter(partitions.iter().map(|&partition| (partition, 2)));
    let found = fetched(client.call(12, &topic.fetch(&ends)));
    assert!(found.iter().all(|data| (data.last_stable_offset, data.high_watermark) == (2, 2)));
}

#[test]
fn a_transaction_ends_though_one_of_its_topics_was_deleted() {
    let broker = Broker::start();
    let client = &mut broker.connect();
    let [kept, deleted] = [(); 2].map(|()| Topic::create(client, 1, &[]));
    let mut producer = Producer::new(client, Protocol::Older);
    producer.write(client, &kept, "a=1");
    producer.write(client, &deleted, "b=1");
    client.delete_topic(&deleted.name);
    client.create_topic(&deleted.name, 1);
    producer.commit(client);
    assert_eq!(committed(client, &kept), ["a=1"]);
    assert_eq!(stored(client, &deleted), [""; 0]);
}

//! Producers that are replaced, too slow, or late.

use kafka_protocol::ResponseError::*;

use super::producer::{PROTOCOLS, Producer, Protocol};
use super::reader::{committed, stored};
use crate::harness::{Broker, Topic, error, wait_until};

#[test]
fn a_new_instance_aborts_the_transaction_of_the_old_and_fences_it() {
    let broker = Broker::start();
    let client = &mut broker.connect();
    for protocol in PROTOCOLS {
        let topic = Topic::create(client, 2, &[]);
        let mut old = Producer::start(client, &topic.name, protocol, 600_000);
        old.write(client, &topic, "old=1");
        let mut new = Producer::start(client, &topic.name, protocol, 600_000);
        assert_eq!((new.id, new.epoch), (old.id, old.epoch + 2));
        for partition in [0, 1] {
            assert_eq!(old.send(client, &topic, &[partition], "old=2"), Err(InvalidProducerEpoch));
        }
        assert_eq!(old.try_end(client, true), Err(ProducerFenced));
        new.write(client, &topic, "new=1");
        new.commit(client);
        assert_eq!(stored(client, &topic), ["old=1", "abort", "new=1", "commit"]);
    }
}

#[test]
fn a_batch_that_arrives_after_its_transaction_has_ended_is_refused() {
    let broker = Broker::start();
    let client = &mut broker.connect();
    for (protocol, refusal) in [(Protocol::Older, InvalidTxnState), (Protocol::Second, InvalidProducerEpoch)]
    {
        let topic = Topic::create(client, 1, &[]);
        let mut producer = Producer::new(client, protocol);
        producer.write(client, &topic, "a=1");
        let mut late = producer.clone();
        producer.abort(client);
        assert_eq!(late.send(client, &topic, &[0], "a=2"), Err(refusal));
        assert_eq!(stored(client, &topic), ["a=1", "abort"]);
    }
}

#[test]
fn a_transaction_is_aborted_at_its_timeout_though_a_longer_one_began_before_it() {
    let broker = Broker::start();
    let client = &mut broker.connect();
    let [other, topic] = [(); 2].map(|()| Topic::create(client, 1, &[]));
    Producer::new(client, Protocol::Second).write(client, &other, "a=1");
    let mut slow = Producer::start(client, "slow", Protocol::Second, 50);
    slow.write(client, &topic, "a=1");
    wait_until("the abort", || stored(client, &topic) == ["a=1", "abort"]);
    assert!(slow.try_end(client, true).is_err());
    assert_eq!(committed(client, &topic), [""; 0]);
    assert_eq!(stored(client, &other), ["a=1"]);
}

#[test]
fn an_idle_id_is_forgotten() {
    let broker = Broker::start_with(&["transactional.id.expiration.ms=50"]);
    let client = &mut broker.connect();
    let mut idle = Producer::start(client, "idle", Protocol::Older, 1000);
    wait_until("the expiry", || error(idle.describe(client).error_code) == Some(TransactionalIdNotFound));
    assert_eq!(idle.try_end(client, true), Err(InvalidProducerIdMapping));
    assert_ne!(Producer::start(client, "idle", Protocol::Older, 1000).id, idle.id);
}

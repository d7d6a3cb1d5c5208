//! Repairs that lose the broker's own records.

use kafka_protocol::messages::DeleteRecordsRequest;
use kafka_protocol::messages::delete_records_request::{DeleteRecordsPartition, DeleteRecordsTopic};

use super::*;

/// Makes a change, and returns the catalog's last entry after it.
fn entry_of<T>(broker: &Broker, change: impl FnOnce(&mut Client) -> T) -> (T, Entry) {
    let result = change(&mut broker.connect());
    let entry = entries(&segments(broker)[0]).into_iter().rfind(|entry| entry.queue == CATALOG_QUEUE);
    (result, entry.unwrap())
}

fn repair_without(broker: &mut Broker, lost: &[Entry], keeps_checkpoint: bool) -> String {
    broker.stop();
    for entry in lost {
        flip(&segments(broker)[0], entry.places.end - 1);
    }
    if !keeps_checkpoint {
        remove_checkpoint(broker);
    }
    let report = broker.repair().unwrap();
    broker.restart();
    report
}

#[test]
fn lost_records_that_the_checkpoint_holds_are_restored() {
    let mut broker = launch().start();
    let (id, created) = entry_of(&broker, |client| client.create_topic("orders", 2));
    broker.connect().create_topic("doomed", 1);
    let ((), deleted) = entry_of(&broker, |client| client.delete_topic("doomed"));
    broker.connect().produce("orders", 1, &["kept"]);
    commit(&mut broker.connect(), "billing", "orders", 1, 0);
    commit(&mut broker.connect(), "billing", "orders", 1, 1);
    let offset = entries(&segments(&broker)[0]).pop().unwrap();

    let report = repair_without(&mut broker, &[created, deleted, offset], true);
    assert_mentions(&report, &["of the catalog", "__consumer_offsets", "from the checkpoint"]);
    let mut client = broker.connect();
    assert_eq!(client.describe_topic("orders").topic_id, id);
    assert_eq!(client.read_texts("orders", 1), ["kept"]);
    assert_ne!(client.describe_topic("doomed").error_code, 0);
    assert_eq!(committed(&mut client, "billing"), [(("orders".into(), 1), 1)].into());
}

#[test]
fn the_records_of_a_lost_topic_are_served_under_a_new_name_and_never_by_a_new_topic() {
    let mut broker = launch().start();
    broker.connect().create_topic("doomed", 1);
    broker.connect().produce("doomed", 0, &["deleted"]);
    broker.connect().delete_topic("doomed");
    let (_, created) = entry_of(&broker, |client| client.create_topic("orders", 3));
    broker.connect().produce("orders", 0, &["first"]);
    broker.connect().produce("orders", 2, &["third"]);

    let found = format!("lost-and-found-{}", FIRST_USER_QUEUE + 1);
    assert_mentions(&repair_without(&mut broker, &[created], false), &[&found]);
    assert_eq!(broker.connect().list_topics().len(), 1);
    broker.connect().create_topic("orders", 3);
    broker.stop();
    remove_checkpoint(&broker);
    broker.restart();
    for (partition, values) in (0..).zip([&["first"][..], &[], &["third"]]) {
        assert_eq!(broker.connect().read_texts(&found, partition), values);
        assert_eq!(broker.connect().read("orders", partition), []);
    }
}

#[test]
fn a_lost_deletion_leaves_the_name_to_the_later_topic() {
    for keeps_checkpoint in [true, false] {
        let mut broker = launch().start();
        broker.connect().create_topic("a.b", 1);
        broker.connect().produce("a.b", 0, &["old"]);
        let ((), deleted) = entry_of(&broker, |client| client.delete_topic("a.b"));
        let id = broker.connect().create_topic("a_b", 1);
        broker.connect().produce("a_b", 0, &["new"]);

        repair_without(&mut broker, &[deleted], keeps_checkpoint);
        let topics = broker.connect().list_topics();
        assert_eq!(topics.iter().map(|topic| topic.topic_id).collect::<Vec<_>>(), [id]);
        assert_eq!(broker.connect().read_texts("a_b", 0), ["new"]);
    }
}

#[test]
fn neither_the_epoch_nor_the_producer_ids_go_back() {
    for is_tail_lost in [true, false] {
        let mut broker = launch().start();
        let topic = Topic::create(&mut broker.connect(), 1, &[]);
        let mut lost = Vec::new();
        for _ in 0..3 {
            broker.stop();
            broker.restart();
            lost.push(entry_of(&broker, |_| ()).1);
        }
        let (producer_id, reserved) = entry_of(&broker, new_producer_id);
        lost.push(reserved);
        if !is_tail_lost {
            broker.connect().produce(&topic.name, 0, &["witness"]);
        }
        let epoch = topic.leader_epoch(&mut broker.connect());

        repair_without(&mut broker, &lost, false);
        assert!(topic.leader_epoch(&mut broker.connect()) > epoch);
        assert!(new_producer_id(&mut broker.connect()) > producer_id);
    }
}

#[test]
fn producer_ids_do_not_go_back_after_a_client_has_made_up_the_highest() {
    let mut broker = launch().start();
    broker.connect().create_topic("orders", 1);
    let mut batch = trunkline::unstable::batch::Builder::new(1).producer(i64::MAX, 0, 0);
    batch.push(None, Some(b"made up"));
    broker.connect().produce_all([("orders", 0, batch.finish())]);
    let [first, second] = [(); 2].map(|()| {
        broker.connect().produce("orders", 0, &["lost"]);
        let segment = segments(&broker).pop().unwrap();
        broker.stop();
        flip(&segment, entries(&segment).pop().unwrap().places.start + 70);
        broker.repair().unwrap();
        broker.restart();
        new_producer_id(&mut broker.connect())
    });
    assert!(second > first + (1 << 31), "{first}, then {second}");
}

#[test]
fn deleted_records_stay_deleted_when_the_order_is_lost() {
    let mut broker = launch().start();
    let mut client = broker.connect();
    let topic = Topic::create(&mut client, 1, &[]);
    client.produce(&topic.name, 0, &["deleted", "kept"]);
    let trimmed = DeleteRecordsTopic::default().with_name(topic_name(&topic.name));
    let trimmed = trimmed.with_partitions(vec![DeleteRecordsPartition::default().with_offset(1)]);
    client.call(2, &DeleteRecordsRequest::default().with_topics(vec![trimmed]));
    let order = entries(&segments(&broker)[0]).pop().unwrap();

    assert_mentions(&repair_without(&mut broker, &[order], true), &["of the log start offsets"]);
    assert_eq!(fetched(broker.connect().call(12, &topic.fetch(&[(0, 1)])))[0].log_start_offset, 1);
}

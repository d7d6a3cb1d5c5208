//! Clusters that are unlike a lone Trunkline: with two brokers, older, slow to settle, or no Kafka at all.

use std::collections::BTreeSet;
use std::io::{Read, Write};
use std::net::TcpListener;
use std::sync::Arc;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::*;
use parking_lot::Mutex;

use super::{LIGHT, assert_fails, bench, failure, proxy, report, topic_names};
use crate::harness::{Broker, text};

#[test]
fn requests_go_to_the_leaders_and_the_controller() {
    let broker = Broker::start();
    let seen = Arc::new(Mutex::new(BTreeSet::new()));
    let noted = seen.clone();
    let address = proxy::start(&broker, move |reply| {
        let node = reply.node;
        let note = |request, index| _ = noted.lock().insert((request, index, node));
        reply.edit::<CreateTopicsRequest>(|_| note("create", 0));
        reply.edit::<ProduceRequest>(|produced| {
            produced.responses[0].partition_responses.iter().for_each(|it| note("produce", it.index));
        });
        reply.edit::<FetchRequest>(|fetched| {
            fetched.responses[0].partitions.iter().for_each(|it| note("fetch", it.partition_index));
        });
    });
    report(address, LIGHT);
    let led = ["produce", "fetch"]
        .into_iter()
        .flat_map(|request| (0..4).map(move |index| (request, index, index % 2)));
    assert_eq!(*seen.lock(), led.chain([("create", 0, proxy::CONTROLLER)]).collect());
}

#[test]
fn an_old_broker_is_spoken_to_in_its_versions() {
    // Those of Kafka 1.0.
    const NEWEST: [(ApiKey, i16); 8] = [
        (ApiKey::ApiVersions, 1),
        (ApiKey::Produce, 5),
        (ApiKey::Fetch, 6),
        (ApiKey::ListOffsets, 2),
        (ApiKey::Metadata, 5),
        (ApiKey::CreateTopics, 2),
        (ApiKey::DeleteTopics, 1),
        (ApiKey::InitProducerId, 0),
    ];
    let newest = |key| NEWEST.iter().find(|(api, _)| *api as i16 == key).map_or(-1, |(_, version)| *version);
    let broker = Broker::start();
    let address = proxy::start(&broker, move |reply| {
        assert!(reply.version <= newest(reply.key));
        reply.edit::<ApiVersionsRequest>(|served| {
            served.api_keys.iter_mut().for_each(|api| api.max_version = newest(api.api_key));
        });
    });
    report(address, &format!("{LIGHT} --topics 2 --follow"));
    assert!(topic_names(&broker).is_empty());

    let address = proxy::start(&broker, |reply| {
        reply.edit::<ApiVersionsRequest>(|served| {
            served.api_keys.retain(|api| api.api_key != ApiKey::Produce as i16)
        });
    });
    assert_fails(address, LIGHT, "serves no version of ProduceRequest");
}

#[test]
fn new_topics_are_given_time_to_settle() {
    let broker = Broker::start();
    let troubles = Arc::new(Mutex::new(BTreeSet::from(["unknown", "leaderless", "unopened", "loading"])));
    let left = troubles.clone();
    let address = proxy::start(&broker, move |reply| {
        let once = |trouble| left.lock().remove(trouble);
        reply.edit::<MetadataRequest>(|metadata| match metadata.topics.first_mut() {
            Some(topic) if once("unknown") => {
                topic.error_code = ResponseError::UnknownTopicOrPartition.code()
            }
            Some(topic) if once("leaderless") => topic.partitions[1].leader_id = (-1).into(),
            _ => {}
        });
        reply.edit::<ListOffsetsRequest>(|listed| {
            if once("unopened") {
                listed.topics[0].partitions[0].error_code = ResponseError::NotLeaderOrFollower.code();
            }
        });
        reply.edit::<InitProducerIdRequest>(|given| {
            if once("loading") {
                given.error_code = ResponseError::CoordinatorLoadInProgress.code();
            }
        });
    });
    report(address, LIGHT);
    assert!(troubles.lock().is_empty());
}

#[test]
fn a_topic_that_was_there_already_is_not_deleted_and_the_brokers_words_are_escaped() {
    let broker = Broker::start();
    let address = proxy::start(&broker, |reply| {
        reply.edit::<CreateTopicsRequest>(|created| {
            created.topics[0].error_code = ResponseError::TopicAlreadyExists.code();
            created.topics[0].error_message = Some(text("taken\n\x1b[2J"));
        });
    });
    assert_fails(address, "--topics 3", r#"TopicAlreadyExists (error 36): "taken\n\u{1b}[2J""#);
    assert_eq!(topic_names(&broker).len(), 1);
}

#[test]
fn a_reply_about_other_partitions_is_an_error() {
    let broker = Broker::start();
    type Change = fn(&mut proxy::Reply);
    let changes: [(&str, Change); 3] = [
        ("have gaps", |reply| {
            reply.edit::<MetadataRequest>(|it| {
                it.topics.iter_mut().for_each(|it| it.partitions[0].partition_index = -1)
            });
        }),
        ("answers for 0 of 2 batches", |reply| reply.edit::<ProduceRequest>(|it| it.responses.clear())),
        ("not asked for", |reply| {
            reply.edit::<FetchRequest>(|it| it.responses[0].partitions[0].partition_index = -1)
        }),
    ];
    for (reason, change) in changes {
        assert_fails(proxy::start(&broker, change), LIGHT, reason);
    }
}

#[test]
fn a_peer_that_is_no_broker_is_an_error() {
    let answers: [(&[u8], &str); 5] = [
        (b"", "the peer closed it"),
        (b"HTTP/1.1 400 Bad Request\r\n\r\n", "is this a plaintext Kafka listener?"),
        (&[0, 0, 0, 1, 0], "malformed"),
        (&[0, 0, 0, 4, 0, 0, 0, 9], "it answers another request"),
        (&[0, 0, 0, 10, 0, 0, 0, 0, 0, 0, 0x7f, 0xff, 0xff, 0xff], "a count or length of 2147483647"),
    ];
    for (answer, reason) in answers {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let run = bench(listener.local_addr().unwrap(), "").spawn().unwrap();
        let (mut peer, _) = listener.accept().unwrap();
        assert!(peer.read(&mut [0; 100]).unwrap() > 0);
        peer.write_all(answer).unwrap();
        drop(peer);
        let line = failure(run.wait_with_output().unwrap());
        assert!(line.contains(reason), "{line}");
    }
}

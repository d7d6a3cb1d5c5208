//! ApiVersions, DescribeCluster and FindCoordinator.

use kafka_protocol::messages::*;

use super::{metadata_for, shapes};
use crate::harness::{Broker, Client, text, versions};

#[test]
fn the_advertised_versions_are_those_that_the_codec_knows() {
    let broker = Broker::start();
    let request = ApiVersionsRequest::default()
        .with_client_software_name(text("harness"))
        .with_client_software_version(text("1"));
    // The codec's table goes one version beyond its own messages for these.
    let overstated = [ApiKey::OffsetCommit, ApiKey::OffsetFetch, ApiKey::InitProducerId];
    let first = broker.connect().call(0, &request).api_keys;
    assert!(first.is_sorted_by(|one, next| one.api_key < next.api_key));
    for api in &first {
        let key = ApiKey::try_from(api.api_key).unwrap();
        let known = key.valid_versions();
        let expected = match key {
            // Like Kafka: librdkafka before 2.11.1 compresses only for a broker that claims Produce 0.
            ApiKey::Produce => (0, known.max),
            // Their newest versions are written by hand.
            ApiKey::DescribeShareGroupOffsets => (known.min, 1),
            ApiKey::ShareFetch | ApiKey::ShareAcknowledge => (known.min, 2),
            _ => (known.min, known.max - i16::from(overstated.contains(&key))),
        };
        assert_eq!((api.min_version, api.max_version), expected, "{key:?}");
    }
    for version in versions::<ApiVersionsRequest>() {
        let response = broker.connect().call(version, &request);
        assert_eq!((response.error_code, &response.api_keys), (0, &first));
    }
}

#[test]
fn every_version_describes_the_cluster_as_metadata_does() {
    let broker = Broker::start_with(&["node.id=7", "broker.rack=r1"]);
    let mut client = broker.connect();
    let cluster_id = client.call(12, &metadata_for(&[])).cluster_id.unwrap();
    for version in versions::<DescribeClusterRequest>() {
        for (asked, operations) in [(false, i32::MIN), (true, 8096)] {
            let request = DescribeClusterRequest::default().with_include_cluster_authorized_operations(asked);
            let response = client.call(version, &request);
            assert_eq!((response.error_code, &response.error_message, response.endpoint_type), (0, &None, 1));
            assert_eq!((&response.cluster_id, response.controller_id.0), (&cluster_id, 7));
            assert_eq!(response.cluster_authorized_operations, operations);
            let [node] = &response.brokers[..] else { panic!("{response:?}") };
            assert_eq!(
                (node.broker_id.0, node.host.as_str(), node.rack.as_deref()),
                (7, "127.0.0.1", Some("r1"))
            );
            assert_eq!((node.port, node.is_fenced), (broker.address().port().into(), false));
        }
    }
    for (endpoint_type, error) in [(2, 114), (0, 115), (9, 115)] {
        let response = client.call(2, &DescribeClusterRequest::default().with_endpoint_type(endpoint_type));
        assert_eq!((response.error_code, response.controller_id.0, response.brokers.len()), (error, -1, 0));
    }
}

/// The error and `node@host:port` of the coordinator of each of two keys, or of one before version 4.
fn find(client: &mut Client, version: i16, key_type: i8) -> Vec<(i16, String)> {
    let request = FindCoordinatorRequest::default().with_key_type(key_type);
    if version < 4 {
        let found = client.call(version, &request.with_key(text("a")));
        return vec![(found.error_code, format!("{}@{}:{}", found.node_id.0, found.host, found.port))];
    }
    let found = client.call(version, &request.with_coordinator_keys(vec![text("a"), text("")])).coordinators;
    assert_eq!(Vec::from_iter(found.iter().map(|found| found.key.as_str())), ["a", ""]);
    found
        .iter()
        .map(|found| (found.error_code, format!("{}@{}:{}", found.node_id.0, found.host, found.port)))
        .collect()
}

/// Kafka answers error 15 until its offsets topic is ready.
#[test]
fn this_broker_coordinates_every_group_and_the_offsets_topic_appears() {
    let broker = Broker::start_with(&["node.id=7", "auto.create.topics.enable=false"]);
    let mut client = broker.connect();
    assert_eq!(client.list_topics(), []);
    for version in versions::<FindCoordinatorRequest>() {
        for found in find(&mut client, version, 0) {
            assert_eq!(found, (0, format!("7@{}", broker.address())));
        }
        assert_eq!(shapes(&mut client), ["__consumer_offsets:50"]);
    }
}

#[test]
fn transactions_are_coordinated_here_and_a_key_of_no_kind_is_refused() {
    let broker = Broker::start();
    let mut client = broker.connect();
    for version in versions::<FindCoordinatorRequest>().skip(1) {
        for found in find(&mut client, version, 1) {
            assert_eq!(found, (0, format!("1@{}", broker.address())));
        }
        // Neither key names a share partition (2).
        for found in [2, 9].into_iter().flat_map(|key_type| find(&mut client, version, key_type)) {
            assert_eq!(found, (42, "-1@:-1".into()));
        }
    }
    assert_eq!(client.list_topics(), []);
}

#[test]
fn clients_are_given_the_advertised_address() {
    let broker = Broker::start_with(&["node.id=1", "advertised.listeners=PLAINTEXT://localhost:1234"]);
    let mut client = broker.connect();
    let node = client.call(12, &metadata_for(&[])).brokers.remove(0);
    assert_eq!((node.host.as_str(), node.port), ("localhost", 1234));
    let node = client.call(2, &DescribeClusterRequest::default()).brokers.remove(0);
    assert_eq!((node.host.as_str(), node.port), ("localhost", 1234));
    assert_eq!(find(&mut client, 3, 0), [(0, "1@localhost:1234".into())]);
}

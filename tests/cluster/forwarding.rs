//! Admin requests at a node that must pass them on.

use kafka_protocol::ResponseError::*;
use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::incremental_alter_configs_request::{AlterConfigsResource, AlterableConfig};
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::*;
use trunkline::unstable::acl::Operation;

use super::*;
use crate::acls::deny;
use crate::features::{configure, create};
use crate::harness::{Cluster, wait_for};

const TOPIC: i8 = 2;
const BROKER: i8 = 4;
const LOGGER: i8 = 8;

fn config(client: &mut Client, kind: i8, name: &str, key: &str) -> String {
    let resource = DescribeConfigsResource::default().with_resource_type(kind).with_resource_name(text(name));
    let resources = vec![resource.with_configuration_keys(Some(vec![text(key)]))];
    let described = client.call(4, &DescribeConfigsRequest::default().with_resources(resources));
    described.results[0].configs[0].value.as_ref().unwrap().to_string()
}

#[test]
fn a_client_reads_its_own_changes_on_the_node_that_it_asked() {
    let cluster = Cluster::start_with(&[PATIENT]);
    let mut producer_ids = std::collections::BTreeSet::new();
    for round in 0..30 {
        let (client, name) = (&mut cluster.connect(1 + round % 3), format!("topic-{round}"));
        let id = client.create_topic(&name, 2);
        assert_eq!(client.describe_topic(&name).topic_id, id);
        configure(client, &name, "retention.ms", Some("77777")).unwrap();
        assert_eq!(config(client, TOPIC, &name, "retention.ms"), "77777");
        client.delete_topic(&name);
        assert_eq!(error(client.describe_topic(&name).error_code), Some(UnknownTopicOrPartition));

        let wanted = vec![MetadataRequestTopic::default().with_name(Some(topic_name(&name)))];
        let made = client.call(12, &MetadataRequest::default().with_topics(Some(wanted))).topics.remove(0);
        assert_eq!((made.error_code, made.partitions.len()), (0, 1));

        let given = client.call(4, &InitProducerIdRequest::default().with_transactional_id(None));
        assert!(given.error_code == 0 && producer_ids.insert(given.producer_id.0), "{given:?}");
    }
}

#[test]
fn a_nodes_own_configs_are_changed_through_that_node() {
    let cluster = Cluster::start_with(&[PATIENT]);
    let (master, replica, key) = (cluster.master(), cluster.replicas()[0], "log.retention.ms");
    let client = &mut cluster.connect(replica);
    let change = |kind, node: i32, key: &str, value: &str| {
        let configs = vec![AlterableConfig::default().with_name(text(key)).with_value(Some(text(value)))];
        let resource = AlterConfigsResource::default().with_resource_type(kind).with_configs(configs);
        resource.with_resource_name(text(&node.to_string()))
    };
    let changes = vec![
        change(BROKER, master, key, "11111"),
        change(BROKER, replica, key, "22222"),
        change(LOGGER, replica, "root", "WARN"),
    ];
    let responses =
        client.call(1, &IncrementalAlterConfigsRequest::default().with_resources(changes)).responses;
    assert_eq!(
        Vec::from_iter(responses.iter().map(|it| error(it.error_code))),
        [Some(InvalidRequest), None, None]
    );
    assert_eq!(config(client, BROKER, &replica.to_string(), key), "22222");
    assert_eq!(config(client, LOGGER, &replica.to_string(), "root"), "WARN");
    assert_eq!(config(&mut cluster.connect(master), LOGGER, &master.to_string(), "root"), "INFO");
}

#[test]
fn the_master_judges_a_request_by_the_rights_of_its_sender() {
    let jaas = "listener.name.plaintext.plain.sasl.jaas.config=PlainLoginModule required user_ann=\"a\" user_bob=\"b\";";
    let layout = crate::harness::Layout::one_set(3).set(PATIENT).set(jaas);
    let settings = [
        "listener.security.protocol.map=PLAINTEXT:SASL_PLAINTEXT",
        "sasl.enabled.mechanisms=PLAIN",
        "authorizer.class.name=StandardAuthorizer",
        "super.users=User:ann",
        "cluster.secret=twenty characters or so",
    ];
    let mut cluster = settings.iter().fold(layout, |layout, it| layout.set(it)).prepare();
    for id in 1..=3 {
        let (listeners, node) = (format!("PLAINTEXT://{}", cluster.address(id)), cluster.node_mut(id));
        node.launch = node.launch.clone().listeners(&listeners);
        node.spawn();
    }
    (1..=3).for_each(|node| cluster.node_mut(node).wait_until_ready().unwrap());
    for node in 1..=3 {
        let log_in = |user, password| {
            wait_for("clients to be taken", || Client::try_connect(cluster.address(node)))
                .log_in("PLAIN", user, password)
        };
        assert_eq!(create(&mut log_in("ann", "a"), &format!("ann-{node}"), &[]), Ok(()));
        let (error, message) = create(&mut log_in("bob", "b"), "bobs", &[]).unwrap_err();
        assert!(error == TopicAuthorizationFailed && message.contains("bob"), "{error:?}: {message}");
    }
}

#[test]
fn an_acl_made_on_a_replica_holds_there_at_once_and_on_the_master() {
    let acls = ["authorizer.class.name=StandardAuthorizer", "allow.everyone.if.no.acl.found=true", PATIENT];
    let cluster = Cluster::start_with(&acls);
    let client = &mut cluster.connect(cluster.replicas()[0]);
    let topic = Topic::create(client, 1, &[]);
    deny(client, Operation::Write, &topic.name);
    for client in [client, &mut cluster.connect(cluster.master())] {
        assert_eq!(write(client, &one(&topic, -1, "a")), Err(TopicAuthorizationFailed));
    }
}

#[test]
fn a_request_waits_for_the_next_master() {
    let mut cluster = Cluster::start_with(&[]);
    let (master, client) = (cluster.master(), &mut cluster.connect(cluster.replicas()[0]));
    cluster.pause(master);
    let topic = Topic::create(client, 1, &[]);
    assert_ne!(cluster.leader_of(&topic.name, 0), master);
}

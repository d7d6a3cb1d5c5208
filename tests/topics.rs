//! Topics and the cluster as clients see them, at every version. Expected values are Apache Kafka 4.4's,
//! except where a test says otherwise. Results come in the request's order, where Kafka keeps none.

mod change;
mod cluster;
mod configs;
mod create;
mod metadata;

use kafka_protocol::messages::MetadataRequest;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;

use crate::harness::{Client, topic_name};

const OFFSETS_TOPIC: &str = "__consumer_offsets";

/// A request for these topics that allows their creation.
fn metadata_for(names: &[&str]) -> MetadataRequest {
    let topic = |name: &&str| MetadataRequestTopic::default().with_name(Some(topic_name(name)));
    MetadataRequest::default().with_topics(Some(names.iter().map(topic).collect()))
}

/// Every topic as `name:partitions`, sorted.
fn shapes(client: &mut Client) -> Vec<String> {
    let topics = client.list_topics().into_iter();
    topics.map(|topic| format!("{}:{}", topic.name.unwrap().as_str(), topic.partitions.len())).collect()
}

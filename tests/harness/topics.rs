//! Shorthands for making, finding and deleting topics. Each expects success.

use kafka_protocol::messages::create_partitions_request::CreatePartitionsTopic;
use kafka_protocol::messages::create_topics_request::{CreatableTopic, CreatableTopicConfig};
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::metadata_response::{MetadataResponsePartition, MetadataResponseTopic};
use kafka_protocol::messages::{
    CreatePartitionsRequest, CreateTopicsRequest, DeleteTopicsRequest, MetadataRequest,
};
use uuid::Uuid;

use super::{Client, text, topic_name};

pub fn new_topic(name: &str, partitions: i32, configs: &[(&str, &str)]) -> CreatableTopic {
    let config = |&(name, value): &(&str, &str)| {
        CreatableTopicConfig::default().with_name(text(name)).with_value(Some(text(value)))
    };
    CreatableTopic::default()
        .with_name(topic_name(name))
        .with_num_partitions(partitions)
        .with_replication_factor(1)
        .with_configs(configs.iter().map(config).collect())
}

impl Client {
    /// Returns the topic's id.
    #[track_caller]
    pub fn create_topic(&mut self, name: &str, partitions: i32) -> Uuid {
        self.create_topic_with(name, partitions, &[])
    }

    #[track_caller]
    pub fn create_topic_with(&mut self, name: &str, partitions: i32, configs: &[(&str, &str)]) -> Uuid {
        let request = CreateTopicsRequest::default().with_topics(vec![new_topic(name, partitions, configs)]);
        let created = self.call(7, &request).topics.remove(0);
        assert_eq!(created.error_code, 0, "{:?}", created.error_message);
        created.topic_id
    }

    #[track_caller]
    pub fn delete_topic(&mut self, name: &str) {
        let request = DeleteTopicsRequest::default().with_topic_names(vec![topic_name(name)]);
        let deleted = self.call(5, &request.with_timeout_ms(60_000)).responses.remove(0);
        assert_eq!(deleted.error_code, 0, "{:?}", deleted.error_message);
    }

    /// A topic's metadata, which may hold an error. It never creates the topic.
    pub fn describe_topic(&mut self, name: &str) -> MetadataResponseTopic {
        let topics = vec![MetadataRequestTopic::default().with_name(Some(topic_name(name)))];
        let request =
            MetadataRequest::default().with_topics(Some(topics)).with_allow_auto_topic_creation(false);
        self.call(12, &request).topics.remove(0)
    }

    /// No partitions if there is no such topic, and `None` if the connection is closed.
    pub fn try_partitions(&mut self, name: &str) -> Option<Vec<MetadataResponsePartition>> {
        let topics = vec![MetadataRequestTopic::default().with_name(Some(topic_name(name)))];
        let request =
            MetadataRequest::default().with_topics(Some(topics)).with_allow_auto_topic_creation(false);
        Some(self.try_call(12, &request)?.topics.remove(0).partitions)
    }

    /// Asks for more partitions, or for the topic if it has none. Only its metadata tells what came of that.
    pub fn try_to_grow(&mut self, name: &str, partitions: i32, more: i32) {
        if partitions == 0 {
            let request = CreateTopicsRequest::default().with_topics(vec![new_topic(name, more, &[])]);
            self.try_call(7, &request);
        } else {
            let topic = CreatePartitionsTopic::default().with_name(topic_name(name)).with_assignments(None);
            let topics = vec![topic.with_count(partitions + more)];
            self.try_call(3, &CreatePartitionsRequest::default().with_topics(topics));
        }
    }

    /// The metadata of every topic, sorted by name.
    pub fn list_topics(&mut self) -> Vec<MetadataResponseTopic> {
        let mut topics = self.call(12, &MetadataRequest::default().with_topics(None)).topics;
        topics.sort_by(|one, other| one.name.cmp(&other.name));
        topics
    }
}

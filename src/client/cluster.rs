//! Finding the brokers of a cluster: its controller, and the leaders of partitions.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use foldhash::HashMap;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::{BrokerId, MetadataRequest, MetadataResponse, TopicName};
use uuid::Uuid;

use super::{ClientError, Connection, Connector};

pub struct Cluster {
    pub connector: Arc<Connector>,
    bootstrap: Connection,
    /// By address.
    connections: HashMap<Arc<str>, Connection>,
}

/// A topic all of whose partitions have a leader.
pub struct Described {
    /// Nil if the cluster is too old for topic ids.
    pub id: Uuid,
    /// The address of each partition's leader.
    pub leaders: Vec<Arc<str>>,
}

impl Cluster {
    /// Tries a list of `HOST:PORT` with commas, in order, and gives the last one's error if none answers.
    pub async fn connect(connector: Arc<Connector>, bootstrap_servers: &str) -> Result<Cluster, ClientError> {
        let (first, others) = bootstrap_servers.split_once(',').unzip();
        let mut outcome = Connection::open(&connector, first.unwrap_or(bootstrap_servers)).await;
        for address in others.into_iter().flat_map(|others| others.split(',')) {
            if outcome.is_err() {
                outcome = Connection::open(&connector, address).await;
            }
        }
        Ok(Cluster { connector, bootstrap: outcome?, connections: HashMap::default() })
    }

    /// A connection that is kept for the next call.
    pub async fn broker(&mut self, address: &Arc<str>) -> Result<&mut Connection, ClientError> {
        Ok(match self.connections.entry(address.clone()) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => entry.insert(Connection::open(&self.connector, address).await?),
        })
    }

    pub(super) async fn controller(&mut self) -> Result<&mut Connection, ClientError> {
        let metadata = self.metadata(&[]).await?;
        let absent = || ClientError::refused("find the controller".into(), ResponseError::NotController);
        let address = addresses(&metadata).remove(&metadata.controller_id).ok_or_else(absent)?;
        self.broker(&address).await
    }

    /// Describes the topics in the order given. A topic that has not settled is a passing refusal.
    pub async fn describe(&mut self, names: &[TopicName]) -> Result<Vec<Described>, ClientError> {
        let metadata = self.metadata(names).await?;
        let addresses = addresses(&metadata);
        let topics: HashMap<_, _> =
            metadata.topics.iter().map(|topic| (topic.name.as_ref(), topic)).collect();
        let describe = |name: &TopicName| {
            let action = || format!("find the leaders of {:?}", name.as_str());
            let topic =
                topics.get(&Some(name)).ok_or_else(|| self.bootstrap.replies.bad("it lacks a topic"))?;
            ClientError::check(topic.error_code, None, action)?;
            let mut leaders = vec![None; topic.partitions.len()];
            for partition in &topic.partitions {
                let leader = leaders.get_mut(partition.partition_index as usize);
                *leader.ok_or_else(|| self.bootstrap.replies.bad("its partitions have gaps"))? =
                    addresses.get(&partition.leader_id).cloned();
            }
            let leaders = leaders.into_iter().collect::<Option<_>>();
            let leaders =
                leaders.ok_or_else(|| ClientError::refused(action(), ResponseError::LeaderNotAvailable))?;
            Ok(Described { id: topic.topic_id, leaders })
        };
        names.iter().map(describe).collect()
    }

    async fn metadata(&mut self, names: &[TopicName]) -> Result<MetadataResponse, ClientError> {
        let topics = names.iter().map(|name| MetadataRequestTopic::default().with_name(Some(name.clone())));
        let request = MetadataRequest::default()
            .with_topics(Some(topics.collect()))
            .with_allow_auto_topic_creation(false);
        let metadata = self.bootstrap.call(&request).await?;
        ClientError::check(metadata.error_code, None, || "describe the cluster".into())?;
        Ok(metadata)
    }
}

fn addresses(metadata: &MetadataResponse) -> HashMap<BrokerId, Arc<str>> {
    let brokers = metadata.brokers.iter().map(|broker| {
        let (host, port) = (broker.host.as_str(), broker.port);
        let is_bare_ipv6 = host.contains(':') && !host.starts_with('[');
        let address = if is_bare_ipv6 { format!("[{host}]:{port}") } else { format!("{host}:{port}") };
        (broker.node_id, address.into())
    });
    brokers.collect()
}

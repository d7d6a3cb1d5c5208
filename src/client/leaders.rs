//! Finding the leaders of partitions, and sorting work by them.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::TopicName;
use uuid::Uuid;

use super::cluster::addresses;
use super::{ClientError, Cluster};

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Partition {
    pub topic: TopicName,
    pub index: i32,
}

impl fmt::Display for Partition {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "partition {} of {:?}", self.index, self.topic.as_str())
    }
}

pub(super) struct Leaders {
    id: Uuid,
    addresses: Vec<Option<Arc<str>>>,
}

/// A topic all of whose partitions have a leader.
pub struct Described {
    /// Nil if the cluster is too old for topic ids.
    pub id: Uuid,
    /// The address of each partition's leader.
    pub leaders: Vec<Arc<str>>,
}

/// What one request says of one topic, for each partition.
pub(super) struct Share<T> {
    pub name: TopicName,
    pub id: Uuid,
    pub partitions: Vec<(i32, T)>,
}

fn leaderless(name: &TopicName) -> ClientError {
    ClientError::refused(
        format!("find the leaders of {:?}", name.as_str()),
        ResponseError::LeaderNotAvailable,
    )
}

impl Cluster {
    /// Describes the topics in the order given. A topic that has not settled is a passing refusal.
    pub async fn describe(&mut self, names: &[TopicName]) -> Result<Vec<Described>, ClientError> {
        self.topics.clear();
        self.learn(names.iter()).await?;
        let describe = |name: &TopicName| {
            let Leaders { id, addresses } = &*self.topics[name];
            Ok(Described {
                id: *id,
                leaders: addresses.iter().cloned().collect::<Option<_>>().ok_or_else(|| leaderless(name))?,
            })
        };
        names.iter().map(describe).collect()
    }

    /// All partitions of these topics.
    pub async fn partitions(&mut self, names: &[TopicName]) -> Result<Vec<Partition>, ClientError> {
        self.persist(async |cluster| cluster.learn(names.iter()).await).await?;
        let of_topic = |name: &TopicName| {
            let (count, topic) = (self.topics[name].addresses.len() as i32, name.clone());
            (0..count).map(move |index| Partition { topic: topic.clone(), index })
        };
        Ok(names.iter().flat_map(of_topic).collect())
    }

    /// Those of the partitions that exist and have a leader.
    pub async fn led(&mut self, partitions: &BTreeSet<Partition>) -> Result<Vec<Partition>, ClientError> {
        let mut names = Vec::from_iter(partitions.iter().map(|it| it.topic.clone()));
        names.dedup();
        let metadata = self.persist(async |cluster| cluster.metadata(Some(&names)).await).await?;
        let all = metadata.topics.into_iter().flat_map(|topic| {
            let name = topic.name.unwrap_or_default();
            let led = topic.partitions.into_iter().filter(|it| it.leader_id.0 >= 0);
            led.map(move |it| Partition { topic: name.clone(), index: it.partition_index })
        });
        Ok(all.filter(|it| partitions.contains(it)).collect())
    }

    /// Asks about those that are not known. After this, all are.
    async fn learn(&mut self, names: impl Iterator<Item = &TopicName>) -> Result<(), ClientError> {
        let mut unknown: Vec<_> = names.filter(|name| !self.topics.contains_key(*name)).cloned().collect();
        unknown.dedup();
        if unknown.is_empty() {
            return Ok(());
        }
        let metadata = self.metadata(Some(&unknown)).await?;
        let brokers = addresses(&metadata);
        for topic in metadata.topics {
            let name = topic.name.unwrap_or_default();
            ClientError::check(topic.error_code, None, || format!("find the topic {:?}", name.as_str()))?;
            let mut addresses = vec![None; topic.partitions.len()];
            for partition in &topic.partitions {
                let Some(address) = addresses.get_mut(partition.partition_index as usize) else {
                    return Err(self.any().await?.replies.bad("its partitions have gaps"));
                };
                *address = brokers.get(&partition.leader_id).cloned();
            }
            self.topics.insert(name, Arc::new(Leaders { id: topic.topic_id, addresses }));
        }
        match unknown.iter().all(|name| self.topics.contains_key(name)) {
            true => Ok(()),
            false => Err(self.any().await?.replies.bad("it lacks a topic")),
        }
    }

    /// By the leader's address. The partitions of a topic must come together.
    pub(super) async fn by_leader<'a, T>(
        &mut self,
        work: impl Iterator<Item = (&'a Partition, T)> + Clone,
    ) -> Result<BTreeMap<Arc<str>, Vec<Share<T>>>, ClientError> {
        self.learn(work.clone().map(|(partition, _)| &partition.topic)).await?;
        let mut requests = BTreeMap::<_, Vec<Share<T>>>::new();
        for (partition @ Partition { topic, index }, item) in work {
            let Leaders { id, addresses } = &*self.topics[topic];
            let absent =
                || ClientError::refused(format!("find {partition}"), ResponseError::UnknownTopicOrPartition);
            let leader = addresses.get(*index as usize).ok_or_else(absent)?;
            let shares = requests.entry(leader.clone().ok_or_else(|| leaderless(topic))?).or_default();
            match shares.last_mut() {
                Some(last) if last.name == *topic => last.partitions.push((*index, item)),
                _ => shares.push(Share { name: topic.clone(), id: *id, partitions: vec![(*index, item)] }),
            }
        }
        Ok(requests)
    }
}

//! A run's own topics: naming them, making them, waiting until they serve, and deleting them.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashSet;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kafka_protocol::messages::{ListOffsetsRequest, TopicName};
use kafka_protocol::protocol::StrBytes;

use super::lifecycle::{create_topics, delete_topics};
use super::patience::Patience;
use super::{BenchError, Interrupt, Placement};
use crate::client::{ClientError, Cluster, Connector, Described};
use crate::progress;

/// Topics go into a request until they have this many partitions. Kafka refuses to create over 10,000.
const PARTITIONS_PER_REQUEST: u32 = 1000;
const LATEST_TIMESTAMP: i64 = -1;
const CONSUMER_REPLICA_ID: i32 = -1;

pub struct Topics {
    prefix: String,
    names: Vec<TopicName>,
    partitions_each: u32,
    /// Only these are ever deleted.
    made: HashSet<TopicName>,
}

impl Topics {
    /// Picks names that no other run has, and makes nothing yet.
    pub fn named(count: u32, partitions_each: u32) -> Topics {
        let prefix = format!("trunkline-bench-{:012x}-", uuid::Uuid::new_v4().as_u128() >> 80);
        let names =
            (0..count).map(|number| StrBytes::from_string(format!("{prefix}{number}")).into()).collect();
        Topics { prefix, names, partitions_each, made: HashSet::default() }
    }

    /// A topic's name is this and a number, counted from 0.
    pub fn prefix(&self) -> &str {
        &self.prefix
    }

    /// An interrupt takes effect between requests, because a deletion could overtake one in flight.
    pub async fn create(&mut self, cluster: &mut Cluster, interrupt: &Interrupt) -> Result<(), BenchError> {
        let bar = progress::bar("creating", self.names.len() as u64);
        for names in self.names.chunks(self.topics_per_request()) {
            interrupt.check()?;
            create_topics(cluster, names, self.partitions_each.cast_signed(), &mut self.made).await?;
            bar.inc(names.len() as u64);
        }
        Ok(())
    }

    /// Waits until every partition has a leader that answers for it.
    pub async fn locate(&self, cluster: &mut Cluster) -> Result<Arc<Placement>, BenchError> {
        let bar = progress::bar("settling", self.names.len() as u64);
        let mut placement = Placement::new(cluster.connector.clone(), self.partitions_each);
        for names in self.names.chunks(self.topics_per_request()) {
            let mut patience = Patience::default();
            let topics = loop {
                match self.probe(cluster, names).await {
                    Ok(topics) => break topics,
                    Err(failure) => patience.outlast(failure).await?,
                }
            };
            names.iter().zip(topics).for_each(|(name, topic)| placement.push(name.clone(), topic));
            bar.inc(names.len() as u64);
        }
        Ok(Arc::new(placement))
    }

    /// Metadata names a leader before that broker has opened the partition, so each leader is asked too.
    async fn probe(&self, cluster: &mut Cluster, names: &[TopicName]) -> Result<Vec<Described>, ClientError> {
        let topics = cluster.describe(names).await?;
        let mut questions: BTreeMap<_, Vec<ListOffsetsTopic>> = BTreeMap::new();
        for (name, topic) in names.iter().zip(&topics) {
            if topic.leaders.len() != self.partitions_each as usize {
                let action = format!("find all partitions of {:?}", name.as_str());
                return Err(ClientError::refused(action, ResponseError::UnknownTopicOrPartition));
            }
            for (index, leader) in (0..).zip(&topic.leaders) {
                let partition = ListOffsetsPartition::default()
                    .with_partition_index(index)
                    .with_timestamp(LATEST_TIMESTAMP);
                let asked = questions.entry(leader).or_default();
                match asked.last_mut() {
                    Some(last) if last.name == *name => last.partitions.push(partition),
                    _ => asked.push(
                        ListOffsetsTopic::default().with_name(name.clone()).with_partitions(vec![partition]),
                    ),
                }
            }
        }
        for (leader, asked) in questions {
            let request =
                ListOffsetsRequest::default().with_replica_id(CONSUMER_REPLICA_ID.into()).with_topics(asked);
            for topic in cluster.broker(leader).await?.call(&request).await?.topics {
                for partition in &topic.partitions {
                    let action = || {
                        format!("use partition {} of {:?}", partition.partition_index, topic.name.as_str())
                    };
                    ClientError::check(partition.error_code, None, action)?;
                }
            }
        }
        Ok(topics)
    }

    /// Connects afresh, since the run may have left its connections idle for long, or in mid-frame.
    pub async fn delete(
        &self,
        connector: Arc<Connector>,
        bootstrap_servers: &str,
    ) -> Result<(), ClientError> {
        let made: Vec<_> = self.made.iter().cloned().collect();
        if made.is_empty() {
            return Ok(());
        }
        let mut cluster = Cluster::connect(connector, bootstrap_servers).await?;
        let bar = progress::bar("deleting", made.len() as u64);
        for names in made.chunks(self.topics_per_request()) {
            delete_topics(&mut cluster, names).await?;
            bar.inc(names.len() as u64);
        }
        Ok(())
    }

    fn topics_per_request(&self) -> usize {
        PARTITIONS_PER_REQUEST.div_ceil(self.partitions_each) as usize
    }
}

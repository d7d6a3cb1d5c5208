//! DescribeLogDirs: the one log's directory, its file system's room, and the share of each partition in it.
//!
//! A partition's size is that of the batches that a consumer can read. Deleted bytes that the cleaner has
//! not yet given back belong to no partition.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_log_dirs_request::DescribableLogDirTopic;
use kafka_protocol::messages::describe_log_dirs_response::{
    DescribeLogDirsPartition, DescribeLogDirsResult, DescribeLogDirsTopic,
};
use kafka_protocol::messages::{DescribeLogDirsRequest, DescribeLogDirsResponse, TopicName};
use kafka_protocol::protocol::VersionRange;

use crate::acl::Operation::Describe;
use crate::acl::{Kind, Resource};
use crate::broker::{Broker, Pending, queues_changed_at};
use crate::catalog::Topic;
use crate::cluster::FIRST_SET;
use crate::kafka::apis::waiting;
use crate::kafka::{Call, Check, Reply, Violation};
use crate::store::StoreError;
use crate::store::read::search::live_bytes;

pub const VERSIONS: VersionRange = VersionRange { min: 1, max: 4 };
pub const CHECK: Check = Check(&[(Describe, Kind::Cluster)]);

/// Producers wait while the store's lock is held, so a long request takes it several times.
const PARTITIONS_PER_LOCK: usize = 1024;
/// About what each takes until the reply is encoded.
const PARTITION_BYTES: usize = 100;
const TOPIC_BYTES: usize = 300;

pub fn handle(call: Call, request: DescribeLogDirsRequest) -> Result<Reply, Violation> {
    if let Err(error) = call.require(Describe, Resource::Cluster) {
        return Reply::now(&call, &DescribeLogDirsResponse::default().with_error_code(error.code()));
    }
    if request.topics.is_none() {
        let all = call.broker().read_catalog(|catalog| (catalog.topics().len(), catalog.user_partitions()));
        let (topics, partitions) = all.value;
        call.afford_reply(topics * TOPIC_BYTES + partitions as usize * PARTITION_BYTES)?;
    }
    waiting(call, request, answer)
}

async fn answer(call: Call, request: DescribeLogDirsRequest) -> DescribeLogDirsResponse {
    let broker = call.client.service.broker.clone();
    let described = Broker::off_runtime(move || describe(&broker, request.topics.as_deref())).await;
    DescribeLogDirsResponse::default().with_results(vec![call.broker().settle(described).await])
}

fn describe(broker: &Broker, wanted: Option<&[DescribableLogDirTopic]>) -> Pending<DescribeLogDirsResult> {
    let root = &broker.settings.store.root;
    let log_dir = std::path::absolute(root).unwrap_or_else(|_| root.clone()).display().to_string();
    let result = DescribeLogDirsResult::default().with_log_dir(log_dir.into());
    let mut topics = wanted.map_or_else(|| all_partitions(broker), |wanted| named_partitions(broker, wanted));
    topics.retain_mut(|(topic, indexes)| {
        let holder = broker.read_catalog(|catalog| catalog.holder(topic).unwrap_or(topic).clone()).value;
        indexes.retain(|&index| holder.set_of(index).unwrap_or(FIRST_SET) == broker.store.identity().log.set);
        !indexes.is_empty()
    });
    let value = match measure(broker, &topics).and_then(|topics| Ok((topics, broker.store.disk_space()?))) {
        Ok((topics, space)) => result
            .with_topics(topics)
            .with_total_bytes(space.total_bytes.try_into().unwrap_or(i64::MAX))
            .with_usable_bytes(space.free_bytes.try_into().unwrap_or(i64::MAX)),
        Err(error) => {
            tracing::error!("the log could not be measured: {error}");
            result.with_error_code(ResponseError::KafkaStorageError.code())
        }
    };
    Pending { value, after: queues_changed_at(&broker.store.lock()) }
}

type Partitions = Vec<(Arc<Topic>, Vec<i32>)>;

fn all_partitions(broker: &Broker) -> Partitions {
    let topics = broker.read_catalog(|catalog| Vec::from_iter(catalog.topics().cloned())).value;
    let with_partitions = |topic: Arc<Topic>| {
        let partitions = (0..topic.partition_count()).collect();
        (topic, partitions)
    };
    topics.into_iter().map(with_partitions).collect()
}

/// As in Kafka, what does not exist is left out without an error.
fn named_partitions(broker: &Broker, wanted: &[DescribableLogDirTopic]) -> Partitions {
    let mut distinct = BTreeMap::<&str, BTreeSet<i32>>::new();
    for topic in wanted {
        distinct.entry(&topic.topic).or_default().extend(&topic.partitions);
    }
    let existing = distinct.into_iter().filter_map(|(name, indexes)| {
        let topic = broker.read_catalog(|catalog| catalog.topic(name).cloned()).value?;
        let partitions: Vec<_> = indexes.range(0..topic.partition_count()).copied().collect();
        (!partitions.is_empty()).then_some((topic, partitions))
    });
    existing.collect()
}

fn measure(broker: &Broker, topics: &Partitions) -> Result<Vec<DescribeLogDirsTopic>, StoreError> {
    let queues = topics.iter().flat_map(|(topic, indexes)| indexes.iter().filter_map(|&it| topic.queue(it)));
    let mut sizes = Vec::new();
    for ids in Vec::from_iter(queues).chunks(PARTITIONS_PER_LOCK) {
        let (log, queues) = {
            let log = broker.store.lock();
            (log.log(), Vec::from_iter(ids.iter().map(|&id| log.queue(id))))
        };
        for queue in &queues {
            sizes.push(live_bytes(&log, queue)? as i64);
        }
    }
    let mut sizes = sizes.into_iter();
    let described = topics.iter().map(|(topic, indexes)| {
        let partitions = indexes.iter().zip(&mut sizes).map(|(&index, size)| {
            DescribeLogDirsPartition::default().with_partition_index(index).with_partition_size(size)
        });
        let name = TopicName(topic.name.to_string().into());
        DescribeLogDirsTopic::default().with_name(name).with_partitions(partitions.collect())
    });
    Ok(described.collect())
}

//! DescribeTopicPartitions: what Metadata tells of topics, in pages and in the order of their names.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_topic_partitions_response::{
    Cursor, DescribeTopicPartitionsResponsePartition, DescribeTopicPartitionsResponseTopic,
};
use kafka_protocol::messages::{DescribeTopicPartitionsRequest, DescribeTopicPartitionsResponse, TopicName};
use kafka_protocol::protocol::VersionRange;

use super::metadata::error_of_missing;
use super::topic_changes::TOPICS_PER_UNIT;
use crate::acl::Operation::Describe;
use crate::acl::{Kind, Resource};
use crate::broker::{Broker, Pending};
use crate::catalog::{Catalog, Topic, is_internal_name};
use crate::kafka::cluster::Leaders;
use crate::kafka::{Call, Check};

pub const VERSIONS: VersionRange = VersionRange { min: 0, max: 0 };
pub const CHECK: Check = Check(&[(Describe, Kind::Topic)]);

/// A topic, or the name that found none.
type Found<'a> = Result<Arc<Topic>, &'a str>;

#[derive(Default)]
struct Page<'a> {
    topics: Vec<(Found<'a>, Range<i32>)>,
    next: Option<Cursor>,
}

pub fn handle(
    call: &Call,
    request: DescribeTopicPartitionsRequest,
) -> Pending<DescribeTopicPartitionsResponse> {
    let (broker, cursor) = (call.broker(), request.cursor.as_ref());
    let start = cursor.map_or(("", 0), |cursor| (cursor.topic_name.as_str(), cursor.partition_index));
    let names = BTreeSet::from_iter(request.topics.iter().map(|topic| topic.name.as_str()));
    if start.1 < 0 || (cursor.is_some() && !names.is_empty() && !names.contains(start.0)) {
        let refused =
            request.topics.iter().map(|topic| named(&topic.name, ResponseError::InvalidRequest.code()));
        return Pending::now(DescribeTopicPartitionsResponse::default().with_topics(refused.collect()));
    }
    let limit = request.response_partition_limit.clamp(1, broker.settings.partitions_per_page);
    let (page, denied) = if names.is_empty() {
        let topics =
            topics_from(broker, start.0).filter(|it| call.has_right(Describe, Resource::Topic(&it.name)));
        (page(topics.map(Ok), start, limit), Vec::new())
    } else {
        let (allowed, denied): (Vec<&str>, _) =
            names.range(start.0..).partition(|name| call.may(Describe, Resource::Topic(name)));
        let find = |name| broker.read_catalog(|catalog| catalog.topic(name).cloned()).value.ok_or(name);
        (page(allowed.into_iter().map(find), start, limit), denied)
    };
    // Read last, so that the reply waits for all that was read before.
    let existing = page.topics.iter().filter_map(|(found, _)| found.as_ref().ok());
    broker.read_catalog(|catalog| Leaders::read(call, catalog, existing)).map(|leaders| {
        let partition = |topic: &Topic, index| {
            let led = leaders.of(topic, index);
            DescribeTopicPartitionsResponsePartition::default()
                .with_partition_index(index)
                .with_leader_id(led.leader)
                .with_leader_epoch(led.epoch)
                .with_replica_nodes(led.replicas.clone())
                .with_isr_nodes(led.in_sync.clone())
                .with_offline_replicas(led.offline.clone())
                .with_eligible_leader_replicas(Some(Vec::new()))
                .with_last_known_elr(Some(Vec::new()))
        };
        let topics = page.topics.into_iter().map(|(found, indexes)| {
            let topic = match &found {
                Ok(topic) => named(&topic.name, 0).with_topic_id(topic.id),
                Err(name) => named(name, error_of_missing(name).code()),
            };
            topic
                .with_is_internal(is_internal_name(name_of(&found)))
                .with_topic_authorized_operations(
                    call.client.rights().operations_on(Resource::Topic(name_of(&found))),
                )
                .with_partitions(
                    indexes.filter_map(|index| Some(partition(found.as_ref().ok()?, index))).collect(),
                )
        });
        let topics = topics
            .chain(denied.iter().map(|name| named(name, ResponseError::TopicAuthorizationFailed.code())));
        DescribeTopicPartitionsResponse::default().with_topics(topics.collect()).with_next_cursor(page.next)
    })
}

/// A client may be allowed to see few of many topics, so the store's lock is held for a slice of them at a time.
fn topics_from<'a>(broker: &'a Broker, first: &str) -> impl Iterator<Item = Arc<Topic>> + use<'a> {
    let mut next: Option<Arc<str>> = Some(first.into());
    let slices = std::iter::from_fn(move || {
        let first = next.take()?;
        let read = |catalog: &Catalog| {
            Vec::from_iter(catalog.topics_from(&first).take(TOPICS_PER_UNIT + 1).cloned())
        };
        let mut slice = broker.read_catalog(read).value;
        next = slice.get(TOPICS_PER_UNIT).map(|topic| topic.name.clone());
        slice.truncate(TOPICS_PER_UNIT);
        Some(slice)
    });
    slices.flatten()
}

fn page<'a>(topics: impl Iterator<Item = Found<'a>>, start: (&str, i32), mut room: i32) -> Page<'a> {
    let mut page = Page::default();
    for found in topics {
        let name = name_of(&found);
        let count = found.as_ref().map_or(0, |topic| topic.partition_count());
        let first = if name == start.0 { start.1.min(count) } else { 0 };
        let end = count.min(first.saturating_add(room));
        if room == 0 || end < count {
            let name = TopicName(name.to_owned().into());
            page.next = Some(Cursor::default().with_topic_name(name).with_partition_index(end));
        }
        if room > 0 {
            page.topics.push((found, first..end));
        }
        if page.next.is_some() {
            break;
        }
        room -= end - first;
    }
    page
}

fn name_of<'a>(found: &'a Found<'_>) -> &'a str {
    found.as_ref().map_or_else(|name| *name, |topic| &topic.name)
}

fn named(name: &str, error_code: i16) -> DescribeTopicPartitionsResponseTopic {
    let name = TopicName(name.to_owned().into());
    DescribeTopicPartitionsResponseTopic::default().with_name(Some(name)).with_error_code(error_code)
}

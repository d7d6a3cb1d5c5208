//! Metadata: this broker, and the topics that it leads, which are all of them.
//!
//! A topic that is created on demand is described in the same reply, where Kafka has the client retry.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use foldhash::fast::RandomState;
use indexmap::IndexSet;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::metadata_response::{
    MetadataResponseBroker, MetadataResponsePartition, MetadataResponseTopic,
};
use kafka_protocol::messages::{BrokerId, MetadataRequest, MetadataResponse, TopicName};
use kafka_protocol::protocol::{StrBytes, VersionRange};
use uuid::Uuid;

use super::create_topics::create_default;
use super::describe_cluster::cluster_operations;
use super::long_reply::LongReply;
use super::topic_changes::decide_each;
use crate::acl::Operation::{Create, Describe};
use crate::acl::{Kind, Resource};
use crate::broker::Broker;
use crate::catalog::{Catalog, Topic, check_topic_name, is_internal_name};
use crate::kafka::{Call, Check, Reply, Violation};

pub const VERSIONS: VersionRange = VersionRange { min: 0, max: 13 };
pub const CHECK: Check = Check(&[
    (Describe, Kind::Topic),
    (Create, Kind::Topic),
    (Create, Kind::Cluster),
    (Describe, Kind::Cluster),
]);

/// What a partition takes in the reply, in the longest version.
const MAX_PARTITION_BYTES: usize = 34;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Key<'a> {
    Name(&'a TopicName),
    Id(Uuid),
}

/// Why a topic is not described.
enum Absence<'a> {
    Unknown(Key<'a>),
    /// The client may not learn whether it exists.
    Hidden(Key<'a>),
    /// It does not exist, and the client may not create it.
    Uncreatable(&'a TopicName),
}

type Found<'a> = Result<Arc<Topic>, Absence<'a>>;

pub fn handle(call: Call, request: MetadataRequest) -> Result<Reply, Violation> {
    let broker = call.broker();
    let keys = match request.topics.as_deref() {
        None => None,
        Some([]) if call.version == 0 => None,
        Some(topics) => match keys(topics, call.version) {
            None => return refuse(&call, topics),
            keys => keys,
        },
    };
    let creates = request.allow_auto_topic_creation && broker.settings.auto_create_topics;
    let read = || {
        let found = broker.read_catalog(|catalog| (find(catalog, keys.as_ref()), catalog.epoch()));
        found.map(|(topics, epoch)| (authorize(&call, topics, keys.as_ref(), creates), epoch))
    };
    let mut pending = read();
    if creates && create_missing(broker, &pending.value.0) {
        pending = read();
    }
    let (topics, epoch) = pending.value;

    let partitions: usize = topics.iter().flatten().map(|topic| topic.partition_count() as usize).sum();
    call.afford_reply(partitions * MAX_PARTITION_BYTES)?;

    let node = BrokerId(broker.settings.node_id);
    let mut partition = MetadataResponsePartition::default()
        .with_leader_id(node)
        .with_leader_epoch(epoch.map_or(-1, |epoch| epoch.0))
        .with_replica_nodes(vec![node])
        .with_isr_nodes(vec![node]);
    let (bytes_after_topics, bytes_after_partitions) = match call.version {
        ..8 => (0, 0),
        8..=10 => (4, 4),
        11 | 12 => (0, 4),
        13.. => (2, 4),
    };
    let response = describe_cluster(&call, &request);
    let frame = LongReply::frame(&call, &response, bytes_after_topics, topics.iter(), |reply, found| {
        let partitions = found.as_ref().map_or(0, |topic| topic.partition_count());
        reply.put_with(
            &describe_topic(&call, found, &request),
            bytes_after_partitions,
            0..partitions,
            |reply, index| {
                partition.partition_index = index;
                reply.put(&partition)
            },
        )
    })?;
    Ok(Reply::After(pending.after, frame))
}

/// The distinct topics that a request asks for, or `None` if it is invalid. Names count only if it has no id.
fn keys(topics: &[MetadataRequestTopic], version: i16) -> Option<IndexSet<Key<'_>, RandomState>> {
    let mut ids = topics.iter().map(|topic| topic.topic_id).filter(|id| !id.is_nil()).peekable();
    if ids.peek().is_some() {
        // Versions 10 and 11 have the field, but no way to answer for an unknown id.
        return (version >= 12).then(|| ids.map(Key::Id).collect());
    }
    topics.iter().map(|topic| topic.name.as_ref().map(Key::Name)).collect()
}

fn find<'a>(catalog: &Catalog, keys: Option<&IndexSet<Key<'a>, RandomState>>) -> Vec<Found<'a>> {
    let Some(keys) = keys else { return catalog.topics().cloned().map(Ok).collect() };
    let find = |&key: &Key<'a>| match key {
        Key::Name(name) => catalog.topic(name).cloned().ok_or(Absence::Unknown(key)),
        Key::Id(id) => catalog.topic_by_id(id).cloned().ok_or(Absence::Unknown(key)),
    };
    keys.iter().map(find).collect()
}

fn authorize<'a>(
    call: &Call,
    mut topics: Vec<Found<'a>>,
    keys: Option<&IndexSet<Key<'a>, RandomState>>,
    creates: bool,
) -> Vec<Found<'a>> {
    let Some(keys) = keys else {
        topics.retain(|found| {
            found.as_ref().is_ok_and(|it| call.has_right(Describe, Resource::Topic(&it.name)))
        });
        return topics;
    };
    for (found, &key) in topics.iter_mut().zip(keys) {
        let resource = match (&*found, key) {
            (Ok(topic), _) => Resource::Topic(&topic.name),
            (Err(_), Key::Name(name)) => Resource::Topic(name),
            (Err(_), Key::Id(_)) => continue,
        };
        if !call.may(Describe, resource) {
            *found = Err(Absence::Hidden(key));
        } else if let (Err(_), Key::Name(name), true) = (&*found, key, creates)
            && call.require_either((Create, Resource::Cluster), (Create, resource)).is_err()
        {
            *found = Err(Absence::Uncreatable(name));
        }
    }
    topics
}

/// Returns whether there was anything to try.
fn create_missing(broker: &Broker, topics: &[Found<'_>]) -> bool {
    static REFUSALS: AtomicU64 = AtomicU64::new(0);
    let missing = topics.iter().filter_map(|found| match found {
        Err(Absence::Unknown(Key::Name(name))) if check_topic_name(name).is_ok() => Some(*name),
        _ => None,
    });
    let missing: Vec<_> = missing.collect();
    let outcomes = decide_each(broker, &missing, false, |catalog, plan, name| {
        create_default(broker, catalog, plan, name)
    });
    for (name, outcome) in missing.iter().zip(outcomes.value) {
        // The reply has no room for the reason. The client keeps asking, so say it ever more rarely.
        if let Err(refusal) = outcome
            && refusal.error != ResponseError::TopicAlreadyExists
            && (REFUSALS.fetch_add(1, Ordering::Relaxed) + 1).is_power_of_two()
        {
            tracing::warn!(topic = name.as_str(), "cannot create a topic on demand: {}", refusal.message);
        }
    }
    !missing.is_empty()
}

fn describe_cluster(call: &Call, request: &MetadataRequest) -> MetadataResponse {
    let settings = &call.broker().settings;
    let node = MetadataResponseBroker::default()
        .with_node_id(BrokerId(settings.node_id))
        .with_host(call.client.advertised_host.clone())
        .with_port(call.client.advertised_port.into())
        .with_rack(settings.rack.clone().map(StrBytes::from_string));
    let mut response = MetadataResponse::default()
        .with_cluster_id(Some(call.broker().cluster_id().to_owned().into()))
        .with_controller_id(node.node_id)
        .with_brokers(vec![node]);
    if request.include_cluster_authorized_operations {
        response.cluster_authorized_operations = cluster_operations(call);
    }
    response
}

/// Everything but the partitions.
fn describe_topic(call: &Call, found: &Found<'_>, request: &MetadataRequest) -> MetadataResponseTopic {
    let denial = ResponseError::TopicAuthorizationFailed;
    let failed = |key: Key<'_>, error: ResponseError| {
        let topic = MetadataResponseTopic::default().with_error_code(error.code());
        match key {
            Key::Name(name) => topic.with_name(Some(name.clone())),
            Key::Id(id) => topic.with_name(None).with_topic_id(id),
        }
    };
    let (name, topic): (&str, _) = match *found {
        Ok(ref found) => {
            let name = Some(TopicName(found.name.to_string().into()));
            (&found.name, MetadataResponseTopic::default().with_name(name).with_topic_id(found.id))
        }
        Err(Absence::Unknown(key @ Key::Name(name))) => (name, failed(key, error_of_missing(name))),
        Err(Absence::Unknown(key)) => return failed(key, ResponseError::UnknownTopicId),
        Err(Absence::Hidden(key)) => return failed(key, denial),
        Err(Absence::Uncreatable(name)) => {
            return failed(Key::Name(name), denial).with_is_internal(is_internal_name(name));
        }
    };
    let mut topic = topic.with_is_internal(is_internal_name(name));
    if request.include_topic_authorized_operations {
        topic.topic_authorized_operations = call.client.rights().operations_on(Resource::Topic(name));
    }
    topic
}

pub fn error_of_missing(name: &str) -> ResponseError {
    match check_topic_name(name) {
        Ok(()) => ResponseError::UnknownTopicOrPartition,
        Err(_) => ResponseError::InvalidTopicException,
    }
}

fn refuse(call: &Call, topics: &[MetadataRequestTopic]) -> Result<Reply, Violation> {
    // From version 12 the only fault is a topic with neither name nor id, for which Kafka has no error of its own.
    let error =
        if call.version >= 12 { ResponseError::UnknownServerError } else { ResponseError::InvalidRequest };
    let error = error.code();
    let topics = topics.iter().map(|topic| {
        let name = topic.name.clone().unwrap_or_default();
        MetadataResponseTopic::default()
            .with_name(Some(name))
            .with_topic_id(topic.topic_id)
            .with_error_code(error)
    });
    let response = MetadataResponse::default().with_topics(topics.collect()).with_error_code(error);
    Reply::now(call, &response)
}

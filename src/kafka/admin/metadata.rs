//! Metadata: the brokers, the topics, and who leads each partition.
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
use kafka_protocol::messages::{MetadataRequest, MetadataResponse, TopicName};
use kafka_protocol::protocol::VersionRange;
use uuid::Uuid;

use super::create_topics::create_default;
use super::describe_cluster::cluster_operations;
use super::long_reply::LongReply;
use super::topic_changes::decide_each;
use crate::acl::Operation::{Create, Describe};
use crate::acl::{Kind, Resource};
use crate::broker::Pending;
use crate::catalog::{Catalog, Topic, check_topic_name, is_internal_name};
use crate::kafka::cluster::{Address, Leaders};
use crate::kafka::{Call, Check, Reply, Violation};

pub const VERSIONS: VersionRange = VersionRange { min: 0, max: 13 };
pub const CHECK: Check = Check(&[
    (Describe, Kind::Topic),
    (Create, Kind::Topic),
    (Create, Kind::Cluster),
    (Describe, Kind::Cluster),
]);

/// What a partition takes in the reply, in the longest version, and what each of its replicas adds.
const MAX_PARTITION_BYTES: usize = 26;
const REPLICA_BYTES: usize = 8;
const FIRST_WITH_OFFLINE: i16 = 5;
const FIRST_WITH_LISTENER_ERROR: i16 = 6;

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
    /// It is to be created, and that cannot be done now.
    Awaited(&'a TopicName),
}

type Found<'a> = Result<Arc<Topic>, Absence<'a>>;

/// What a request asks for, and the leaders of those that exist.
type Survey<'a> = Pending<(Vec<Found<'a>>, Leaders)>;

pub fn handle(call: Call, request: MetadataRequest) -> Result<Reply, Violation> {
    let Some(mut found) = survey(&call, &request) else {
        return refuse(&call, request.topics.as_deref().unwrap_or_default());
    };
    let missing: Vec<_> = found.value.0.iter().filter_map(|it| to_create(&call, &request, it)).collect();
    if missing.is_empty() {
        return respond(&call, &request, found, true);
    }
    if !call.routing.leads_catalog() {
        let topics =
            missing.iter().map(|&name| MetadataRequestTopic::default().with_name(Some(name.clone())));
        let creation = MetadataRequest::default().with_topics(Some(topics.collect()));
        drop(found);
        return call.after_master(&creation, move |call, was_tried| {
            respond(call, &request, survey(call, &request).expect("it was valid"), was_tried)
        });
    }
    if call.routing.can_commit() {
        create_missing(&call, &missing);
        found = survey(&call, &request).expect("it was valid");
    }
    respond(&call, &request, found, call.routing.can_commit())
}

fn creates(call: &Call, request: &MetadataRequest) -> bool {
    request.allow_auto_topic_creation && call.broker().settings.auto_create_topics
}

fn to_create<'a>(call: &Call, request: &MetadataRequest, found: &Found<'a>) -> Option<&'a TopicName> {
    match *found {
        Err(Absence::Unknown(Key::Name(name))) if creates(call, request) => {
            check_topic_name(name).ok().map(|()| name)
        }
        _ => None,
    }
}

/// `None` if the request is invalid.
fn survey<'a>(call: &Call, request: &'a MetadataRequest) -> Option<Survey<'a>> {
    let keys = match request.topics.as_deref() {
        None => None,
        Some([]) if call.version == 0 => None,
        Some(topics) => Some(keys(topics, call.version)?),
    };
    let found = call.broker().read_catalog(|catalog| {
        let topics = find(catalog, keys.as_ref());
        let leaders = Leaders::read(call, catalog, topics.iter().flatten());
        (topics, leaders)
    });
    Some(
        found.map(|(topics, leaders)| {
            (authorize(call, topics, keys.as_ref(), creates(call, request)), leaders)
        }),
    )
}

/// `was_tried` says whether the missing topics have had their chance of being created.
fn respond(
    call: &Call,
    request: &MetadataRequest,
    found: Survey<'_>,
    was_tried: bool,
) -> Result<Reply, Violation> {
    let Pending { value: (mut topics, leaders), after } = found;
    for found in topics.iter_mut().filter(|_| !was_tried) {
        if let Some(name) = to_create(call, request, found) {
            *found = Err(Absence::Awaited(name));
        }
    }
    let partitions: usize = topics.iter().flatten().map(|topic| topic.partition_count() as usize).sum();
    let replicas = leaders.sets().map(|led| led.replicas.len()).max().unwrap_or(0);
    call.afford_reply(partitions * (MAX_PARTITION_BYTES + replicas * REPLICA_BYTES))?;

    let of_sets = leaders.sets().map(|led| {
        let error = led.error.map(|error| match call.version {
            FIRST_WITH_LISTENER_ERROR.. => error,
            _ => ResponseError::LeaderNotAvailable,
        });
        MetadataResponsePartition::default()
            .with_error_code(error.map_or(0, |error| error.code()))
            .with_leader_id(led.leader)
            .with_leader_epoch(led.epoch)
            .with_replica_nodes(led.replicas.clone())
            .with_isr_nodes(led.in_sync.clone())
            .with_offline_replicas(if call.version >= FIRST_WITH_OFFLINE {
                led.offline.clone()
            } else {
                Vec::new()
            })
    });
    let mut of_sets: Vec<_> = of_sets.collect();
    let (bytes_after_topics, bytes_after_partitions) = match call.version {
        ..8 => (0, 0),
        8..=10 => (4, 4),
        11 | 12 => (0, 4),
        13.. => (2, 4),
    };
    let response = describe_cluster(call, request);
    let frame = LongReply::frame(call, &response, bytes_after_topics, topics.iter(), |reply, found| {
        let partitions = found.as_ref().map_or(0, |topic| topic.partition_count());
        reply.put_with(
            &describe_topic(call, found, request),
            bytes_after_partitions,
            0..partitions,
            |reply, index| {
                let partition =
                    &mut of_sets[found.as_ref().map_or(0, |topic| leaders.place_of(topic, index))];
                partition.partition_index = index;
                reply.put(partition)
            },
        )
    })?;
    Ok(Reply::After(after, frame))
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

fn create_missing(call: &Call, missing: &[&TopicName]) {
    static REFUSALS: AtomicU64 = AtomicU64::new(0);
    let outcomes = decide_each(call.broker(), missing, false, |catalog, plan, name| {
        create_default(call, catalog, plan, name)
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
}

fn describe_cluster(call: &Call, request: &MetadataRequest) -> MetadataResponse {
    let serving = call.brokers().filter(|it| call.routing.is_serving(it.id.0));
    let brokers = serving.map(|Address { id, host, port, rack }| {
        MetadataResponseBroker::default().with_node_id(id).with_host(host).with_port(port).with_rack(rack)
    });
    let mut response = MetadataResponse::default()
        .with_cluster_id(Some(call.broker().cluster_id().to_owned().into()))
        .with_controller_id(call.controller())
        .with_brokers(brokers.collect());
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
        Err(Absence::Awaited(name)) => (name, failed(Key::Name(name), ResponseError::LeaderNotAvailable)),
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

//! CreateTopics. Each topic succeeds or fails alone, and its faults are found in Kafka's order.

use std::collections::BTreeMap;
use std::iter::successors;

use foldhash::HashMap;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::create_topics_request::{CreatableReplicaAssignment, CreatableTopic};
use kafka_protocol::messages::create_topics_response::{CreatableTopicConfigs, CreatableTopicResult};
use kafka_protocol::messages::{CreateTopicsRequest, CreateTopicsResponse};
use kafka_protocol::protocol::{StrBytes, VersionRange};
use uuid::Uuid;

use super::describe_configs::wire_name;
use super::long_reply::LongReply;
use super::topic_changes::{authorize_link, check_replicas, decide_each, refuse_repeats};
use crate::acl::Operation::{Create, DescribeConfigs, Read, Write};
use crate::acl::{Kind, Resource};
use crate::catalog::{Catalog, MAX_LINKS, OFFSETS_TOPIC, Plan, Refusal};
use crate::kafka::fields::code_and_message;
use crate::kafka::{Call, Check, Reply, Violation};
use crate::settings::{BrokerConfig, Role};

pub const VERSIONS: VersionRange = VersionRange { min: 2, max: 7 };
pub const CHECK: Check = Check(&[
    (Create, Kind::Topic),
    (Create, Kind::Cluster),
    (DescribeConfigs, Kind::Topic),
    (Read, Kind::Topic),
    (Write, Kind::Topic),
]);

/// As a number of partitions or a replication factor, it asks for the broker's default.
const UNSET: i16 = -1;

struct Created {
    id: Uuid,
    partitions: i32,
    overrides: BTreeMap<String, String>,
}

pub fn handle(call: Call, request: CreateTopicsRequest) -> Result<Reply, Violation> {
    let broker = call.broker();
    let mut topics = refuse_repeats(&request.topics, |topic| &topic.name);
    let links: HashMap<_, _> =
        request.topics.iter().filter_map(|it| Some((it.name.as_str(), link_of(it)?))).collect();
    // A view or a delay topic may come in one request with the topic that it needs.
    topics.sort_by_cached_key(|(topic, _)| {
        successors(Some(topic.name.as_str()), |name| links.get(name).copied()).take(MAX_LINKS + 1).count()
    });
    let outcomes = decide_each(broker, &topics, request.validate_only, |catalog, plan, (topic, verdict)| {
        verdict.clone()?;
        if !call.has_right(Create, Resource::Cluster) {
            call.require_telling(Create, Resource::Topic(&topic.name))?;
        }
        create(&call, catalog, plan, topic, |role| authorize_link(&call, role))
    });

    let config = broker.read_catalog(|catalog| catalog.broker_config().clone());
    // Most topics override nothing, so their configs are described once.
    let plain_configs = configs(&config.value, &BTreeMap::new());
    let copies = call.routing.copies();
    let results = topics.iter().map(|(topic, _)| topic.name.clone()).zip(outcomes.value);
    let frame =
        LongReply::frame(&call, &CreateTopicsResponse::default(), 0, results, |reply, (name, outcome)| {
            let mut result = CreatableTopicResult::default().with_name(name);
            if let Ok(Created { id, partitions, overrides }) = &outcome
                && call.version >= 5
            {
                let is_told = call.has_right(DescribeConfigs, Resource::Topic(&result.name));
                result.topic_id = *id;
                if is_told {
                    (result.num_partitions, result.replication_factor) = (*partitions, copies as i16);
                }
                if !is_told {
                    result.topic_config_error_code = ResponseError::TopicAuthorizationFailed.code();
                } else if reply.is_full() {
                    result.topic_config_error_code = ResponseError::PolicyViolation.code();
                } else if overrides.is_empty() {
                    result.configs = Some(plain_configs.clone());
                } else {
                    result.configs = Some(configs(&config.value, overrides));
                }
            }
            (result.error_code, result.error_message) = code_and_message(outcome);
            reply.put(&result)
        })?;
    Ok(Reply::After(config.after, frame))
}

fn link_of(topic: &CreatableTopic) -> Option<&str> {
    let link = topic.configs.iter().rfind(|config| Role::LINK_KEYS.contains(&config.name.as_str()));
    link?.value.as_deref().map(str::trim)
}

/// Creates a topic with the broker's defaults.
pub fn create_default(
    call: &Call,
    catalog: &Catalog,
    plan: &mut Plan<'_>,
    name: &StrBytes,
) -> Result<(), Refusal> {
    let topic = CreatableTopic::default().with_name(name.clone().into()).with_num_partitions(UNSET.into());
    create(call, catalog, plan, &topic.with_replication_factor(UNSET), |_| Ok(())).map(drop)
}

fn create(
    call: &Call,
    catalog: &Catalog,
    plan: &mut Plan<'_>,
    topic: &CreatableTopic,
    check_role: impl FnOnce(&Role) -> Result<(), Refusal>,
) -> Result<Created, Refusal> {
    plan.check_new_name(&topic.name)?;
    let overrides = overrides(topic)?;
    check_role(&plan.check_overrides(&overrides)?.role)?;
    let partitions = if topic.assignments.is_empty() {
        counted_partitions(call, catalog, topic)?
    } else if topic.num_partitions != i32::from(UNSET) || topic.replication_factor != UNSET {
        let message = "With an assignment, the number of partitions and the replication factor must be -1.";
        return Err(Refusal::new(ResponseError::InvalidRequest, message));
    } else {
        assigned_partitions(call, &topic.assignments)?
    };
    let id = Uuid::new_v4();
    plan.create_topic(id, &topic.name, partitions, overrides.clone())?;
    let partitions = plan.topic(&topic.name).map_or(partitions, |created| created.partition_count());
    Ok(Created { id, partitions, overrides })
}

fn overrides(topic: &CreatableTopic) -> Result<BTreeMap<String, String>, Refusal> {
    let pairs = topic.configs.iter().map(|config| match &config.value {
        Some(value) => Ok((config.name.to_string(), value.to_string())),
        None => {
            let message = format!("The topic config {:?} has a null value.", config.name.as_str());
            Err(Refusal::new(ResponseError::InvalidConfig, message))
        }
    });
    pairs.collect()
}

fn counted_partitions(call: &Call, catalog: &Catalog, topic: &CreatableTopic) -> Result<i32, Refusal> {
    let (settings, copies) = (&call.broker().settings, call.routing.copies() as i16);
    let factor = match topic.replication_factor {
        UNSET if !call.routing.is_alone() => copies,
        UNSET => settings.default_replication_factor,
        factor => factor,
    };
    let partitions = match topic.num_partitions {
        -1 if topic.name.as_str() == OFFSETS_TOPIC => catalog.group_queues() as i32,
        -1 => settings.num_partitions,
        partitions => partitions,
    };
    // A count below one is the plan's to refuse, and goes before too large a factor.
    if factor < 1 || (factor > copies && partitions >= 1 && !settings.caps_replication_factor) {
        let message = if call.routing.is_alone() {
            format!(
                "The replication factor must be 1, not {factor}: this cluster has one broker. For development, \
                 replication.factor.cap.enable=true accepts a higher one and keeps one copy."
            )
        } else {
            format!(
                "The replication factor must be from 1 to {copies}, not {factor}: each member of a replica set holds \
                 one copy, and the smallest set has {copies}."
            )
        };
        return Err(Refusal::new(ResponseError::InvalidReplicationFactor, message));
    }
    Ok(partitions)
}

fn assigned_partitions(call: &Call, assignments: &[CreatableReplicaAssignment]) -> Result<i32, Refusal> {
    assignments.iter().try_for_each(|assignment| check_replicas(&call.routing, &assignment.broker_ids))?;
    let mut indexes: Vec<_> = assignments.iter().map(|assignment| assignment.partition_index).collect();
    indexes.sort_unstable();
    let partitions = assignments.len() as i32;
    if !indexes.into_iter().eq(0..partitions) {
        let message = "An assignment must name each partition once, counting from 0.";
        return Err(Refusal::new(ResponseError::InvalidReplicaAssignment, message));
    }
    Ok(partitions)
}

fn configs(config: &BrokerConfig, overrides: &BTreeMap<String, String>) -> Vec<CreatableTopicConfigs> {
    let mut described = config.describe_new_topic(overrides);
    described.sort_unstable_by(|one, other| one.name.cmp(&other.name));
    let configs = described.into_iter().map(|config| {
        CreatableTopicConfigs::default()
            .with_name(wire_name(config.name))
            .with_value(config.value.map(StrBytes::from_string))
            .with_config_source(config.source as i8)
    });
    configs.collect()
}

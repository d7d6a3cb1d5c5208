//! What the type and name of a resource in a config request stand for.

use kafka_protocol::ResponseError;

use crate::acl::{self, Operation};
use crate::catalog::{Refusal, Resource, ResourceKind, check_topic_name};
use crate::kafka::Call;
use crate::settings::Scope;

pub const TOPIC: i8 = 2;
pub const BROKER: i8 = ResourceKind::Broker as i8;
pub const BROKER_LOGGER: i8 = 8;
pub const CLIENT_METRICS: i8 = ResourceKind::Subscription as i8;
pub const GROUP: i8 = ResourceKind::Group as i8;
pub const TYPES: [i8; 5] = [TOPIC, BROKER, BROKER_LOGGER, CLIENT_METRICS, GROUP];

/// The longest string of Kafka's protocol.
const MAX_NAME_BYTES: usize = i16::MAX as usize;

pub enum Target {
    /// Its name is valid, but it may not exist.
    Topic,
    Broker(Scope, Resource),
    Logger,
    Subscription(Resource),
    Group(Resource),
}

impl Target {
    /// `node_id` is that of the broker that was asked.
    pub fn find(node_id: i32, kind: i8, name: &str) -> Result<Self, Refusal> {
        let resource = |kind, name: &str| Resource { kind, name: name.into() };
        match kind {
            _ if !TYPES.contains(&kind) => Err(invalid(format!("The resource type {kind} is unknown."))),
            BROKER if name.is_empty() => Ok(Self::Broker(Scope::Cluster, resource(ResourceKind::Broker, ""))),
            _ if name.is_empty() => Err(invalid("The resource needs a name.")),
            TOPIC => check_name_of_topic(name).map(|()| Self::Topic),
            _ if name.len() > MAX_NAME_BYTES => {
                Err(invalid(format!("A resource's name may have {MAX_NAME_BYTES} bytes at most.")))
            }
            BROKER | BROKER_LOGGER if name.parse() != Ok(node_id) => {
                Err(invalid(format!("This is broker {node_id}, not {name:?}.")))
            }
            // One spelling is stored, so that "01" and "1" are the same broker.
            BROKER => Ok(Self::Broker(Scope::Node, resource(ResourceKind::Broker, &node_id.to_string()))),
            BROKER_LOGGER => Ok(Self::Logger),
            CLIENT_METRICS => Ok(Self::Subscription(resource(ResourceKind::Subscription, name))),
            _ => Ok(Self::Group(resource(ResourceKind::Group, name))),
        }
    }
}

/// A type that is unknown is left for [`Target::find`] to refuse.
pub fn authorize(call: &Call, operation: Operation, kind: i8, name: &str) -> Result<(), Refusal> {
    match kind {
        TOPIC => call.require_telling(operation, acl::Resource::Topic(name)),
        GROUP => call.require_telling(operation, acl::Resource::Group(name)),
        _ if TYPES.contains(&kind) => call.require_telling(operation, acl::Resource::Cluster),
        _ => Ok(()),
    }
}

pub fn check_name_of_topic(name: &str) -> Result<(), Refusal> {
    check_topic_name(name).map_err(|message| Refusal::new(ResponseError::InvalidTopicException, message))
}

pub fn invalid(message: impl Into<String>) -> Refusal {
    Refusal::new(ResponseError::InvalidRequest, message)
}

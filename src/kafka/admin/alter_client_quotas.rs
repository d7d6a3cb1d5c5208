//! AlterClientQuotas. Each entity's changes are made together or not at all.

use std::collections::BTreeMap;
use std::net::IpAddr;

use foldhash::HashSet;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::alter_client_quotas_request::{EntryData, OpData};
use kafka_protocol::messages::alter_client_quotas_response as answer;
use kafka_protocol::messages::{AlterClientQuotasRequest, AlterClientQuotasResponse};
use kafka_protocol::protocol::{StrBytes, VersionRange};

use super::config_resource::invalid;
use super::topic_changes::{decide_each, refuse_repeats};
use crate::acl::Operation::AlterConfigs;
use crate::acl::{Kind, Resource};
use crate::broker::Pending;
use crate::catalog::Refusal;
use crate::kafka::fields::code_and_message;
use crate::kafka::{Call, Check};
use crate::quotas::{Entity, Name, Rate};

pub const VERSIONS: VersionRange = VersionRange { min: 0, max: 1 };
pub const CHECK: Check = Check(&[(AlterConfigs, Kind::Cluster)]);

/// Kafka's quotas on the time of its request threads and on its controller's work.
const UNENFORCED_KEYS: [&str; 2] = ["request_percentage", "controller_mutation_rate"];
/// The longest string that a reply can carry.
const MAX_NAME_BYTES: usize = i16::MAX as usize;

/// Of a type that is named twice, the last counts.
type Parts<'a> = BTreeMap<&'a StrBytes, &'a Option<StrBytes>>;

pub fn handle(call: &Call, request: AlterClientQuotasRequest) -> Pending<AlterClientQuotasResponse> {
    if let Err(refusal) = call.require_telling(AlterConfigs, Resource::Cluster) {
        let entries = request.entries.iter().map(|entry| answer(&parts(entry), Err(refusal.clone())));
        return Pending::now(AlterClientQuotasResponse::default().with_entries(entries.collect()));
    }
    let entries = refuse_repeats(&request.entries, parts);
    let outcomes =
        decide_each(call.broker(), &entries, request.validate_only, |_, plan, (entry, verdict)| {
            verdict.clone().map_err(|_| invalid("The request names this entity more than once."))?;
            let entity = entity(&parts(entry))?;
            plan.change_quotas(&entity, &changes(&entity, &entry.ops)?)
        });
    outcomes.map(|outcomes| {
        let entries =
            entries.iter().zip(outcomes).map(|((entry, _), outcome)| answer(&parts(entry), outcome));
        AlterClientQuotasResponse::default().with_entries(entries.collect())
    })
}

fn parts(entry: &EntryData) -> Parts<'_> {
    entry.entity.iter().map(|part| (&part.entity_type, &part.entity_name)).collect()
}

fn answer(parts: &Parts<'_>, outcome: Result<(), Refusal>) -> answer::EntryData {
    let parts = parts.iter().map(|(&kind, &name)| {
        answer::EntityData::default().with_entity_type(kind.clone()).with_entity_name(name.clone())
    });
    let (code, message) = code_and_message(outcome);
    answer::EntryData::default()
        .with_entity(parts.collect())
        .with_error_code(code)
        .with_error_message(message)
}

/// The one spelling of an address.
pub fn address(text: &str) -> Option<String> {
    text.parse().ok().map(|address: IpAddr| address.to_canonical().to_string())
}

fn entity(parts: &Parts<'_>) -> Result<Entity, Refusal> {
    let mut entity = Entity::default();
    for (kind, name) in parts {
        let part = Entity::TYPES.iter().position(|known| *known == kind.as_str());
        let part = part.ok_or_else(|| invalid("An entity's types are user, client-id and ip."))?;
        entity.0[part] = match name.as_deref() {
            None => Name::Default,
            Some(text) if part == Entity::IP => Name::Given(
                address(text).ok_or_else(|| invalid("An ip must be an address, not a host name."))?.into(),
            ),
            Some(text) if (1..=MAX_NAME_BYTES).contains(&text.len()) => Name::Given(text.into()),
            Some(_) => return Err(invalid("An entity's name takes 1 to 32,767 bytes.")),
        };
    }
    if parts.is_empty() || entity.0[Entity::IP] != Name::Absent && parts.len() > 1 {
        return Err(invalid("An entity is a user, a client id, both, or an ip."));
    }
    Ok(entity)
}

fn changes(entity: &Entity, operations: &[OpData]) -> Result<Vec<(Rate, Option<f64>)>, Refusal> {
    let is_address = entity.0[Entity::IP] != Name::Absent;
    let (mut keys, mut changes) = (HashSet::default(), Vec::new());
    for OpData { key, value, remove, .. } in operations {
        if !keys.insert(key) {
            return Err(invalid("A quota is changed twice."));
        }
        let mut rates = Rate::ALL.into_iter().filter(|&rate| (rate == Rate::Connect) == is_address);
        match rates.find(|rate| rate.key() == key.as_str()) {
            Some(rate) if *remove => changes.push((rate, None)),
            Some(rate) => changes.push((rate, Some(whole_number(rate, *value)?))),
            None if *remove => {}
            None if !is_address && UNENFORCED_KEYS.contains(&key.as_str()) => {
                let message = format!("This broker cannot enforce {key}, so it does not accept it.");
                return Err(Refusal::new(ResponseError::InvalidRequest, message));
            }
            None if is_address => return Err(invalid("The quota of an ip is connection_creation_rate.")),
            None => {
                return Err(invalid("The quotas of clients are producer_byte_rate and consumer_byte_rate."));
            }
        }
    }
    Ok(changes)
}

fn whole_number(rate: Rate, value: f64) -> Result<f64, Refusal> {
    let max = if rate == Rate::Connect { i32::MAX.into() } else { i64::MAX };
    let is_valid = value > 0.5 && value <= max as f64 && (value - value.round()).abs() <= 1e-6;
    is_valid
        .then_some(value)
        .ok_or_else(|| invalid(format!("{} must be a whole number from 1 to {max}.", rate.key())))
}

//! DescribeClientQuotas: the quotas of the entities that a filter matches.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_client_quotas_response::{EntityData, EntryData, ValueData};
use kafka_protocol::messages::{DescribeClientQuotasRequest, DescribeClientQuotasResponse};
use kafka_protocol::protocol::{StrBytes, VersionRange};

use super::alter_client_quotas::address;
use super::config_resource::invalid;
use crate::acl::Operation::DescribeConfigs;
use crate::acl::{Kind, Resource};
use crate::broker::Pending;
use crate::catalog::Refusal;
use crate::kafka::fields::code_and_message;
use crate::kafka::{Call, Check};
use crate::quotas::{Entity, Name, Rate};

pub const VERSIONS: VersionRange = VersionRange { min: 0, max: 1 };
pub const CHECK: Check = Check(&[(DescribeConfigs, Kind::Cluster)]);

const EXACT: i8 = 0;
const DEFAULT: i8 = 1;
const ANY: i8 = 2;

/// What a filter asks of one part of an entity.
enum Wanted {
    Just(Name),
    Any,
}

pub fn handle(call: &Call, request: DescribeClientQuotasRequest) -> Pending<DescribeClientQuotasResponse> {
    let mut response = DescribeClientQuotasResponse::default().with_entries(None);
    let filter = call.require_telling(DescribeConfigs, Resource::Cluster).and_then(|()| filter(&request));
    let outcome = filter.map(|filter| {
        let found = call.broker().quotas.find(|entity| {
            filter.iter().zip(&entity.0).all(|(wanted, name)| match wanted {
                Some(Wanted::Just(wanted)) => wanted == name,
                Some(Wanted::Any) => *name != Name::Absent,
                None => *name == Name::Absent || !request.strict,
            })
        });
        response.entries = Some(found.chunk_by(|one, next| one.0 == next.0).map(entry).collect());
    });
    (response.error_code, response.error_message) = code_and_message(outcome);
    // Asked afterwards, so that the reply waits for whatever it shows.
    call.broker().read_catalog(|_| response)
}

fn filter(request: &DescribeClientQuotasRequest) -> Result<[Option<Wanted>; 3], Refusal> {
    let mut filter = [None, None, None];
    for component in &request.components {
        let kind = component.entity_type.as_str();
        let Some(part) = Entity::TYPES.iter().position(|known| *known == kind) else {
            let error = if kind.is_empty() {
                ResponseError::InvalidRequest
            } else {
                ResponseError::UnsupportedVersion
            };
            return Err(Refusal::new(error, "An entity's types are user, client-id and ip."));
        };
        let wanted = match (component.match_type, component._match.as_deref()) {
            (EXACT, Some(text)) => {
                let address = address(text).filter(|_| part == Entity::IP);
                Wanted::Just(Name::Given(address.as_deref().unwrap_or(text).into()))
            }
            (DEFAULT, None) => Wanted::Just(Name::Default),
            (ANY, None) => Wanted::Any,
            _ => {
                return Err(invalid(
                    "A match is exact and has a name, or is for the default or any and has none.",
                ));
            }
        };
        if filter[part].replace(wanted).is_some() {
            return Err(invalid("A filter names each type at most once."));
        }
    }
    if filter[Entity::IP].is_some() && request.components.len() > 1 {
        return Err(invalid("A filter for an ip can have no other type."));
    }
    Ok(filter)
}

/// For the quotas of one entity.
fn entry(quotas: &[(Entity, Rate, f64)]) -> EntryData {
    let parts = Entity::TYPES.into_iter().zip(&quotas[0].0.0).filter_map(|(kind, name)| {
        let name = match name {
            Name::Absent => return None,
            Name::Default => None,
            Name::Given(text) => Some(text.to_string().into()),
        };
        Some(EntityData::default().with_entity_type(StrBytes::from_static_str(kind)).with_entity_name(name))
    });
    let values = quotas.iter().map(|&(_, rate, value)| {
        ValueData::default().with_key(StrBytes::from_static_str(rate.key())).with_value(value)
    });
    EntryData::default().with_entity(parts.collect()).with_values(values.collect())
}

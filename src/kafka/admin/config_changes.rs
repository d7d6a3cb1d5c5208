//! What AlterConfigs and IncrementalAlterConfigs share. Only topics have configs that can change.
//!
//! Each resource changes wholly or not at all, and its faults are found in Kafka's order.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use kafka_protocol::ResponseError;

use super::describe_configs::{BROKER, BROKER_LOGGER, CLIENT_METRICS, GROUP, TOPIC};
use super::topic_changes::{decide_each, unknown_topic};
use crate::broker::{Broker, Pending};
use crate::catalog::{Catalog, Plan, Refusal, check_topic_name};
use crate::settings::{Edit, Settings};

/// One resource of a request.
pub struct Change<'a> {
    pub kind: i8,
    pub name: &'a str,
    pub edits: Result<Vec<(&'a str, Edit<'a>)>, Refusal>,
    /// Whether the overrides that it does not name stay.
    pub is_incremental: bool,
}

pub fn invalid(message: impl Into<String>) -> Refusal {
    Refusal::new(ResponseError::InvalidRequest, message)
}

pub fn null_value(key: &str) -> Refusal {
    invalid(format!("The config {key:?} has a null value."))
}

/// One outcome for each change.
pub fn alter(
    broker: &Broker,
    changes: &[Change<'_>],
    validate_only: bool,
) -> Pending<Vec<Result<(), Refusal>>> {
    let mut mentions = HashMap::<_, usize>::default();
    for change in changes {
        *mentions.entry((change.kind, change.name)).or_default() += 1;
    }
    let checked = changes.iter().map(|change| match mentions[&(change.kind, change.name)] {
        1 => check(&broker.settings, change).map(|edits| (change, edits)),
        _ => Err(invalid("The request names this resource more than once.")),
    });
    decide_each(broker, &Vec::from_iter(checked), validate_only, |catalog, plan, checked| {
        let (change, edits) = checked.clone()?;
        if change.kind == TOPIC {
            alter_topic(&broker.settings, catalog, plan, change, edits)
        } else {
            Ok(())
        }
    })
}

/// The checks that need no lock. A resource other than a topic passes only if nothing is asked of it.
fn check<'a>(settings: &Settings, change: &'a Change<'_>) -> Result<&'a [(&'a str, Edit<'a>)], Refusal> {
    let edits = change.edits.as_deref().map_err(Clone::clone)?;
    let mut keys = HashSet::default();
    if let Some((key, _)) = edits.iter().find(|(key, _)| !keys.insert(*key)) {
        return Err(invalid(format!("The request names the config {key:?} more than once.")));
    }
    let name = change.name;
    match change.kind {
        TOPIC if name.is_empty() => Err(invalid("The resource needs a name.")),
        TOPIC => check_topic_name(name)
            .map(|()| edits)
            .map_err(|message| Refusal::new(ResponseError::InvalidTopicException, message)),
        BROKER if !name.is_empty() && name.parse() != Ok(settings.node_id) => {
            Err(invalid(format!("This is broker {}, not {name:?}.", settings.node_id)))
        }
        BROKER => edits.first().map_or(Ok(edits), |(key, _)| {
            Err(invalid(format!(
                "{key:?} cannot be changed while the broker runs: all broker configs are read-only. \
                 Change the settings and restart, or set a topic's own config."
            )))
        }),
        BROKER_LOGGER | CLIENT_METRICS | GROUP => {
            Err(invalid("Loggers, client metrics and groups have no configs on this broker."))
        }
        kind => Err(invalid(format!("The resource type {kind} is unknown."))),
    }
}

fn alter_topic(
    settings: &Settings,
    catalog: &Catalog,
    plan: &mut Plan<'_>,
    change: &Change<'_>,
    edits: &[(&str, Edit<'_>)],
) -> Result<(), Refusal> {
    let topic = catalog.topic(change.name);
    let kept = topic.filter(|_| change.is_incremental);
    let mut overrides = kept.map_or_else(BTreeMap::new, |topic| topic.overrides.clone());
    for &(key, edit) in edits {
        settings
            .edit_overrides(&mut overrides, key, edit)
            .map_err(|message| Refusal::new(ResponseError::InvalidConfig, message))?;
    }
    match topic {
        Some(topic) => plan.configure_topic(topic, overrides),
        None => plan.check_overrides(&overrides).and(Err(unknown_topic())),
    }
}

//! What AlterConfigs and IncrementalAlterConfigs share.
//!
//! Each resource changes wholly or not at all, and its faults are found in Kafka's order.

use foldhash::{HashMap, HashSet};
use kafka_protocol::ResponseError;
use kafka_protocol::protocol::Request;

use super::config_resource::{BROKER, Target, authorize, invalid};
use super::topic_changes::{authorize_link, decide_each, unknown_topic};
use crate::acl::Operation::{AlterConfigs, Read, Write};
use crate::acl::{self, Kind};
use crate::broker::{Broker, Pending};
use crate::catalog::{Catalog, Plan, Refusal, Resource, Topic, check_config_sizes};
use crate::kafka::reply::encode;
use crate::kafka::{Call, Check, Reply, Violation};
use crate::security::check_stores;
use crate::settings::{Edit, Overrides, Role, Scope, logger, subscription};
use crate::store::Position;

pub const CHECK: Check = Check(&[
    (AlterConfigs, Kind::Topic),
    (AlterConfigs, Kind::Group),
    (AlterConfigs, Kind::Cluster),
    (Read, Kind::Topic),
    (Write, Kind::Topic),
]);

type Edits<'a> = [(&'a str, Edit<'a>)];

/// One resource of a request.
pub struct Change<'a> {
    pub kind: i8,
    pub name: &'a str,
    pub edits: Result<Vec<(&'a str, Edit<'a>)>, Refusal>,
    /// Whether the overrides that it does not name stay.
    pub is_incremental: bool,
}

pub fn null_value(key: &str) -> Refusal {
    invalid(format!("The config {key:?} has a null value."))
}

fn invalid_config(message: impl Into<String>) -> Refusal {
    Refusal::new(ResponseError::InvalidConfig, message)
}

/// What [`serve`] needs of either request.
pub trait Alteration: Request<Response: Send> + Send + 'static {
    fn changes(&self) -> Vec<Change<'_>>;
    fn only_validates(&self) -> bool;
    fn respond(&self, outcomes: Vec<Result<(), Refusal>>) -> Self::Response;
}

/// A change to a broker may read its TLS files, so a request that has one is served off the runtime.
pub fn serve(call: Call, request: impl Alteration) -> Result<Reply, Violation> {
    if !request.changes().iter().any(|change| change.kind == BROKER) {
        return decide(&call, &request);
    }
    let broker = call.client.service.broker.clone();
    Ok(Reply::Writing(Box::pin(async move {
        Broker::off_runtime(move || decide(&call, &request)).await?.finish(&broker.store).await
    })))
}

fn decide(call: &Call, request: &impl Alteration) -> Result<Reply, Violation> {
    let changes = request.changes();
    let checked = check(call, &changes, request.only_validates());
    let needs_catalog = checked.iter().flatten().any(|(_, target, _)| !matches!(target, Target::Logger));
    if needs_catalog && !call.routing.leads_catalog() {
        let refused = checked.into_iter().enumerate().filter_map(|(number, it)| Some((number, it.err()?)));
        let findings = refused.map(|(number, it)| (number, it.error.code(), it.message));
        return call.forward(request, findings.collect());
    }
    let Pending { value, after } = alter(call, &checked, request.only_validates());
    let after = if call.is_turned_away() { Position(0) } else { after };
    Ok(Reply::After(after, encode(&request.respond(value), call.version, call.correlation_id)?))
}

type Checked<'a> = Result<(&'a Change<'a>, Target, &'a Edits<'a>), Refusal>;

/// Does what needs no lock. The part that concerns one node is done by the node that was asked, and not again.
fn check<'a>(call: &Call, changes: &'a [Change<'a>], validate_only: bool) -> Vec<Checked<'a>> {
    let (broker, origin) = (call.broker(), call.client.origin.as_deref());
    let mut mentions = HashMap::<_, usize>::default();
    for change in changes {
        *mentions.entry((change.kind, change.name)).or_default() += 1;
    }
    let mut findings = origin.into_iter().flat_map(|origin| &origin.findings).peekable();
    let checked = changes.iter().enumerate().map(|(number, change)| {
        if let Some((_, code, message)) = findings.next_if(|finding| finding.0 == number) {
            let error = ResponseError::try_from_code(*code).unwrap_or(ResponseError::UnknownServerError);
            return Err(Refusal::new(error, message));
        }
        if mentions[&(change.kind, change.name)] > 1 {
            return Err(invalid("The request names this resource more than once."));
        }
        let edits = check_edits(change)?;
        authorize(call, AlterConfigs, change.kind, change.name)?;
        let target =
            Target::find(origin.map_or(broker.settings.node_id, |it| it.node), change.kind, change.name)?;
        match target {
            Target::Subscription(_) => check_subscription(edits)?,
            _ if origin.is_some() => {}
            Target::Logger => alter_logger(change, edits, validate_only)?,
            Target::Broker(Scope::Node, ref resource) => {
                check_tls_files(broker, &target, resource, change, edits)?
            }
            _ => {}
        }
        Ok((change, target, edits))
    });
    checked.collect()
}

/// One outcome for each change.
fn alter(call: &Call, checked: &[Checked<'_>], validate_only: bool) -> Pending<Vec<Result<(), Refusal>>> {
    decide_each(call.broker(), checked, validate_only, |catalog, plan, checked| {
        let (change, target, edits) = checked.as_ref().map_err(Clone::clone)?;
        match target {
            Target::Logger => Ok(()),
            Target::Topic => alter_topic(call, catalog, plan, change, edits),
            Target::Broker(_, resource) | Target::Group(resource) | Target::Subscription(resource) => {
                plan.configure(resource.clone(), edit_resource(catalog, target, resource, change, edits)?)
            }
        }
    })
}

/// Also bounds the work that is done under the store's lock.
fn check_edits<'a>(change: &'a Change<'_>) -> Result<&'a Edits<'a>, Refusal> {
    let edits = change.edits.as_deref().map_err(Clone::clone)?;
    let mut keys = HashSet::default();
    if let Some((key, _)) = edits.iter().find(|(key, _)| !keys.insert(*key)) {
        return Err(invalid(format!("The request names the config {key:?} more than once.")));
    }
    check_config_sizes(edits.iter().flat_map(|(key, edit)| [key.len(), edit.text().len()]))?;
    Ok(edits)
}

fn alter_logger(change: &Change<'_>, edits: &Edits<'_>, validate_only: bool) -> Result<(), Refusal> {
    if !change.is_incremental {
        return Err(invalid("A log level can be changed only by IncrementalAlterConfigs."));
    }
    let prepared = edits.iter().map(|&(name, edit)| match edit {
        Edit::Set(_) | Edit::Delete if name != logger::ROOT => {
            Err(invalid_config(format!("The only logger is {:?}, not {name:?}.", logger::ROOT)))
        }
        Edit::Set(level) => logger::prepare(level).map_err(invalid_config),
        _ => Err(invalid("The level of the root logger can only be set.")),
    });
    for set_level in prepared.collect::<Result<Vec<_>, _>>()?.into_iter().filter(|_| !validate_only) {
        set_level();
    }
    Ok(())
}

/// Patterns are slow to compile, so values are checked here, outside the lock.
fn check_subscription(edits: &Edits<'_>) -> Result<(), Refusal> {
    for &(key, edit) in edits {
        if let Edit::Set(text) = edit {
            subscription::check_override(key, text)
                .map_err(|(error, message)| Refusal::new(error, message))?;
        }
    }
    Ok(())
}

/// Files are slow to read, so they are checked here, outside the lock.
fn check_tls_files(
    broker: &Broker,
    target: &Target,
    resource: &Resource,
    change: &Change<'_>,
    edits: &Edits<'_>,
) -> Result<(), Refusal> {
    let read = |catalog: &Catalog| {
        (catalog.broker_config().clone(), edit_resource(catalog, target, resource, change, edits))
    };
    let (old, overrides) = broker.read_catalog(read).value;
    let new = old.with(Scope::Node, overrides?.into());
    // To set a store to the path that it has is how Kafka's users ask for a reload.
    let is_asked = edits.iter().any(|(key, _)| key.contains(".ssl."));
    check_stores(&broker.settings, &new, (!is_asked).then_some(&old))
        .map_err(|error| invalid(format!("{error}.")))
}

fn edited(
    present: Option<&Overrides>,
    change: &Change<'_>,
    edits: &Edits<'_>,
    inherited_list: impl Fn(&str) -> Option<String>,
) -> Result<Overrides, Refusal> {
    let mut overrides = present.filter(|_| change.is_incremental).cloned().unwrap_or_default();
    for &(key, edit) in edits {
        edit.apply(&mut overrides, key, &inherited_list).map_err(invalid_config)?;
    }
    Ok(overrides)
}

fn alter_topic(
    call: &Call,
    catalog: &Catalog,
    plan: &mut Plan<'_>,
    change: &Change<'_>,
    edits: &Edits<'_>,
) -> Result<(), Refusal> {
    let topic = catalog.topic(change.name);
    let inherited_list = |key: &str| catalog.broker_config().inherited_topic_list(key);
    let overrides = edited(topic.map(|topic| &topic.overrides), change, edits, inherited_list)?;
    let Some(topic) = topic else { return plan.check_overrides(&overrides).and(Err(unknown_topic())) };
    if !call.client.rights().is_unlimited() {
        authorize_new_role(call, topic, &plan.check_overrides(&overrides)?.role)?;
    }
    plan.configure_topic(topic, overrides)
}

/// A new filter can show more of a view's source. A new target takes the topic's records somewhere else, so it
/// must not serve to read them.
fn authorize_new_role(call: &Call, topic: &Topic, role: &Role) -> Result<(), Refusal> {
    let old = &topic.config.role;
    if matches!(role, Role::Delay { .. }) && old.link() != role.link() {
        call.require_telling(Read, acl::Resource::Topic(&topic.name))?;
    }
    if old == role { Ok(()) } else { authorize_link(call, role) }
}

fn edit_resource(
    catalog: &Catalog,
    target: &Target,
    resource: &Resource,
    change: &Change<'_>,
    edits: &Edits<'_>,
) -> Result<Overrides, Refusal> {
    let (config, present) = (catalog.broker_config(), Some(&**catalog.overrides(resource)));
    match target {
        Target::Broker(scope, _) => {
            let overrides = edited(present, change, edits, |key| config.inherited_broker_list(*scope, key))?;
            for (key, text) in edits.iter().filter_map(|(key, _)| overrides.get_key_value(*key)) {
                config.check_override(*scope, key, text).map_err(invalid)?;
            }
            Ok(overrides)
        }
        Target::Group(_) => {
            let overrides = edited(present, change, edits, |key| config.inherited_group_list(key))?;
            config.check_group(&overrides).map_err(invalid_config)?;
            Ok(overrides)
        }
        // Kafka lets a subscription's lists only be set whole.
        _ => edited(present, change, edits, |_| None),
    }
}

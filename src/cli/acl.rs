//! `trunkline acl`. The three commands take the same flags, and in a filter a flag that is left out matches all.

use std::fmt::Debug;

use kafka_protocol::messages::create_acls_request::AclCreation;
use kafka_protocol::messages::delete_acls_request::DeleteAclsFilter;
use kafka_protocol::messages::{CreateAclsRequest, DeleteAclsRequest, DescribeAclsRequest};
use kafka_protocol::protocol::StrBytes;

use super::table::{Table, row};
use super::target::{Target, text};
use super::{Failure, bad_arguments};
use crate::acl::{Kind, Operation, PatternType, Permission, Resource};
use crate::client::{ClientError, Cluster};

/// In a filter, for any of the four codes.
const ANY: i8 = 1;

#[derive(clap::Args)]
pub(super) struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    target: Target,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the ACLs that match
    #[command(alias = "ls")]
    List(Flags),
    /// Allow each principal each operation on each resource, or with --deny forbid it
    Create(Flags),
    /// Delete the ACLs that match, and list them
    Delete(Flags),
}

#[derive(clap::Args)]
struct Flags {
    /// A user's name, User:NAME, or User:* for all; may be repeated, as may the resources
    #[arg(long, alias = "user", value_name = "NAME")]
    principal: Vec<String>,
    /// A topic's name, or * for all
    #[arg(long, value_name = "NAME")]
    topic: Vec<String>,
    /// A group's id, or * for all
    #[arg(long, value_name = "ID")]
    group: Vec<String>,
    /// A transactional id, or * for all
    #[arg(long, value_name = "ID")]
    transactional_id: Vec<String>,
    /// The cluster itself
    #[arg(long)]
    cluster: bool,
    /// The names are prefixes
    #[arg(long)]
    prefixed: bool,
    /// With commas: all, read, write, create, delete, alter, describe, describe-configs, alter-configs, cluster-action
    #[arg(long, value_delimiter = ',', value_parser = operation)]
    operation: Vec<Operation>,
    /// An address or a range such as 10.0.0.0/8 [default: any]
    #[arg(long)]
    host: Option<String>,
    /// ACLs that forbid
    #[arg(long)]
    deny: bool,
    /// ACLs that allow, which are what `create` makes by default
    #[arg(long, conflicts_with = "deny")]
    allow: bool,
}

/// An ACL, or with `None` and [`ANY`] a filter, in the order in which it is shown.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Binding {
    principal: Option<StrBytes>,
    permission: i8,
    operation: i8,
    kind: i8,
    name: Option<StrBytes>,
    pattern: i8,
    host: Option<StrBytes>,
}

fn operation(name: &str) -> Result<Operation, &'static str> {
    let is_meant = |it: &Operation| format!("{it:?}").eq_ignore_ascii_case(&name.replace(['-', '_'], ""));
    (0..i8::MAX)
        .filter_map(Operation::from_code)
        .find(is_meant)
        .ok_or("expected an operation such as read, write or all")
}

pub(super) async fn run(Arguments { command, target }: Arguments) -> Result<(), Failure> {
    let (Command::List(flags) | Command::Create(flags) | Command::Delete(flags)) = &command;
    let mut bindings = flags.bindings();
    let first = &bindings[0];
    match command {
        Command::Create(_) if first.principal.is_none() || first.name.is_none() || first.operation == ANY => {
            return bad_arguments(
                "an ACL needs --principal, --operation, and --topic, --group, --transactional-id or --cluster",
            );
        }
        Command::Delete(_) if first.principal.is_none() && first.name.is_none() => {
            return bad_arguments(
                "give --principal or a resource; `trunkline acl list` with the same flags shows what would go",
            );
        }
        _ => {}
    }
    let cluster = &mut target.connect().await?;
    bindings = match command {
        Command::List(_) => list(cluster, bindings).await?,
        Command::Create(_) => create(cluster, bindings).await?,
        Command::Delete(_) => delete(cluster, bindings).await?,
    };
    bindings.sort_unstable();
    bindings.dedup();
    fn word<T: Debug>(code: i8, known: fn(i8) -> Option<T>) -> String {
        known(code).map_or(code.to_string(), |it| format!("{it:?}"))
    }
    let rows = bindings.iter().map(|it| {
        let (permission, operation) =
            (word(it.permission, Permission::from_code), word(it.operation, Operation::from_code));
        let (kind, pattern) = (word(it.kind, Kind::from_code), word(it.pattern, PatternType::from_code));
        row![
            it.principal.as_deref(),
            permission,
            operation,
            kind,
            it.name.as_deref(),
            pattern,
            it.host.as_deref()
        ]
    });
    let columns =
        &["principal", "permission", "operation", "resource_type", "resource_name", "pattern_type", "host"];
    Ok(Table::new(columns, rows).print(target.json)?)
}

impl Flags {
    /// Every combination. There is at least one.
    fn bindings(&self) -> Vec<Binding> {
        fn or_any<T>(given: impl Iterator<Item = T>, any: T) -> Vec<T> {
            Some(Vec::from_iter(given)).filter(|it| !it.is_empty()).unwrap_or(vec![any])
        }
        let principal = |name: &String| {
            Some(text(&if name.contains(':') { name.clone() } else { format!("User:{name}") }))
        };
        let kinds = [
            (Kind::Topic, &self.topic),
            (Kind::Group, &self.group),
            (Kind::TransactionalId, &self.transactional_id),
        ];
        let pattern = if self.prefixed { PatternType::Prefixed as i8 } else { ANY };
        let named = kinds
            .into_iter()
            .flat_map(|(kind, names)| names.iter().map(move |it| (kind as i8, Some(text(it)), pattern)));
        let cluster = self.cluster.then(|| (Kind::Cluster as i8, Some(text(Resource::Cluster.name())), ANY));
        let resources = or_any(named.chain(cluster), (ANY, None, pattern));
        let permission = match (self.deny, self.allow) {
            (true, _) => Permission::Deny as i8,
            (_, true) => Permission::Allow as i8,
            _ => ANY,
        };
        let (host, mut bindings) = (self.host.as_deref().map(text), Vec::new());
        for principal in or_any(self.principal.iter().map(principal), None) {
            for operation in or_any(self.operation.iter().map(|it| *it as i8), ANY) {
                bindings.extend(resources.iter().cloned().map(|(kind, name, pattern)| Binding {
                    principal: principal.clone(),
                    permission,
                    operation,
                    kind,
                    name,
                    pattern,
                    host: host.clone(),
                }));
            }
        }
        bindings
    }
}

/// The two requests that take a filter have the same fields, in types of their own.
macro_rules! filter {
    ($type:ident, $binding:expr) => {
        $type::default()
            .with_principal_filter($binding.principal)
            .with_permission_type($binding.permission)
            .with_operation($binding.operation)
            .with_resource_type_filter($binding.kind)
            .with_resource_name_filter($binding.name)
            .with_pattern_type_filter($binding.pattern)
            .with_host_filter($binding.host)
    };
}

/// From what a reply says of a resource, and of an entry for it.
macro_rules! binding {
    ($resource:expr, $entry:expr) => {
        Binding {
            principal: Some($entry.principal.clone()),
            permission: $entry.permission_type,
            operation: $entry.operation,
            kind: $resource.resource_type,
            name: Some($resource.resource_name.clone()),
            pattern: $resource.pattern_type,
            host: Some($entry.host.clone()),
        }
    };
}

async fn list(cluster: &mut Cluster, filters: Vec<Binding>) -> Result<Vec<Binding>, ClientError> {
    let mut found = Vec::new();
    for filter in filters {
        let reply = cluster.ask_controller(&filter!(DescribeAclsRequest, filter)).await?;
        ClientError::check(reply.error_code, reply.error_message.as_ref(), || "list the ACLs".into())?;
        found.extend(
            reply.resources.iter().flat_map(|resource| resource.acls.iter().map(|it| binding!(resource, it))),
        );
    }
    Ok(found)
}

async fn create(cluster: &mut Cluster, mut acls: Vec<Binding>) -> Result<Vec<Binding>, ClientError> {
    let or = |code, default| if code == ANY { default } else { code };
    let creations = acls.iter_mut().map(|acl| {
        (acl.permission, acl.pattern) =
            (or(acl.permission, Permission::Allow as i8), or(acl.pattern, PatternType::Literal as i8));
        AclCreation::default()
            .with_principal(acl.principal.clone().unwrap_or_default())
            .with_permission_type(acl.permission)
            .with_operation(acl.operation)
            .with_resource_type(acl.kind)
            .with_resource_name(acl.name.clone().unwrap_or_default())
            .with_resource_pattern_type(acl.pattern)
            .with_host(acl.host.get_or_insert(text("*")).clone())
    });
    let results = cluster
        .ask_controller(&CreateAclsRequest::default().with_creations(creations.collect()))
        .await?
        .results;
    results.iter().try_for_each(|it| {
        ClientError::check(it.error_code, it.error_message.as_ref(), || "create an ACL".into())
    })?;
    Ok(acls)
}

async fn delete(cluster: &mut Cluster, filters: Vec<Binding>) -> Result<Vec<Binding>, ClientError> {
    let request = DeleteAclsRequest::default()
        .with_filters(filters.into_iter().map(|it| filter!(DeleteAclsFilter, it)).collect());
    let (action, mut deleted) = (|| "delete ACLs".to_owned(), Vec::new());
    for result in cluster.ask_controller(&request).await?.filter_results {
        ClientError::check(result.error_code, result.error_message.as_ref(), action)?;
        for acl in result.matching_acls {
            ClientError::check(acl.error_code, acl.error_message.as_ref(), action)?;
            deleted.push(binding!(acl, acl));
        }
    }
    Ok(deleted)
}

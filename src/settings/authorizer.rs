//! The settings of ACLs.

use super::SettingsError;
use super::layers::Given;
use super::schema::Kind::{Boolean, Text};
use super::schema::{Setting, quoted};
use super::values::Values;

const CLASS: &str = "authorizer.class.name";
const SUPER_USERS: &str = "super.users";
const ALLOW_EVERYONE: &str = "allow.everyone.if.no.acl.found";

/// Kafka's own authorizers, with and without ZooKeeper. They decide alike.
const CLASSES: [&str; 2] =
    ["org.apache.kafka.metadata.authorizer.StandardAuthorizer", "kafka.security.authorizer.AclAuthorizer"];

pub(super) const ROWS: &[Setting] = &[
    Setting::new(CLASS, Text, "").help(
        "org.apache.kafka.metadata.authorizer.StandardAuthorizer, or just StandardAuthorizer, switches ACLs on.",
    ),
    Setting::new(SUPER_USERS, Text, "")
        .help("The principals that no ACL binds, with semicolons between them, as in User:admin;User:ops."),
    Setting::new(ALLOW_EVERYONE, Boolean, "false")
        .help("Whether a resource to which no ACL applies is open to everyone."),
];

/// Whether whoever set this expects some users to be denied.
pub(super) fn is_restriction(Given { key, text, .. }: &Given) -> bool {
    key == SUPER_USERS || key == ALLOW_EVERYONE && text.eq_ignore_ascii_case("false")
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AuthorizerSettings {
    pub super_users: Vec<String>,
    /// Whether a resource to which no ACL applies is open to everyone.
    pub allows_unguarded: bool,
}

impl AuthorizerSettings {
    /// `None` if ACLs are switched off.
    pub(super) fn read(values: &Values) -> Result<Option<Self>, SettingsError> {
        let class: String = values.get(CLASS);
        if class.is_empty() {
            return Ok(None);
        }
        if !CLASSES.iter().any(|known| *known == class || known.rsplit('.').next() == Some(&class)) {
            let why = format!("there are no Java plugins; {} switches on the built-in ACLs", CLASSES[0]);
            return Err(values.invalid(CLASS, &why));
        }
        let users = values.text(SUPER_USERS).unwrap_or_default().split(';').map(str::trim);
        let super_users: Vec<String> = users.filter(|user| !user.is_empty()).map(str::to_owned).collect();
        let is_one = |user: &str| user.starts_with("User:") && user.matches("User:").count() == 1;
        if let Some(user) = super_users.iter().find(|user| !is_one(user)) {
            let why = format!("expected User:NAME, with semicolons between several, not {}", quoted(user));
            return Err(values.invalid(SUPER_USERS, &why));
        }
        Ok(Some(Self { super_users, allows_unguarded: values.get(ALLOW_EVERYONE) }))
    }
}

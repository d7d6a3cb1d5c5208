//! Changing one of a resource's overrides. Whether the result is valid is decided elsewhere.

use indexmap::IndexSet;

use super::schema::{Overrides, Setting, ValueType, bare, items};
use super::values::Values;
use super::{BrokerConfig, Scope, broker, group, topic};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Edit<'a> {
    Set(&'a str),
    /// Back to the broker's default.
    Delete,
    /// Adds to a list those of these items that it lacks.
    Append(&'a str),
    Subtract(&'a str),
}

impl<'a> Edit<'a> {
    /// The value or the items that came with it.
    pub fn text(self) -> &'a str {
        match self {
            Edit::Set(text) | Edit::Append(text) | Edit::Subtract(text) => text,
            Edit::Delete => "",
        }
    }

    /// `inherited` gives the key's list where it is not overridden, or `None` if the key is no list.
    /// The error is a message for INVALID_CONFIG.
    pub fn apply(
        self,
        overrides: &mut Overrides,
        key: &str,
        inherited: impl Fn(&str) -> Option<String>,
    ) -> Result<(), String> {
        let present_list = || match inherited(key) {
            Some(list) => Ok(overrides.get(key).cloned().unwrap_or(list)),
            None => Err(format!("{} is not a list that can be appended to or subtracted from", bare(key))),
        };
        let value = match self {
            Edit::Delete => {
                overrides.remove(key);
                return Ok(());
            }
            Edit::Set(value) => value.to_owned(),
            Edit::Append(added) => {
                let list = present_list()?;
                Vec::from_iter(items(&list).chain(items(added)).collect::<IndexSet<_>>()).join(",")
            }
            Edit::Subtract(removed) => {
                let list = present_list()?;
                let removed: IndexSet<_> = items(removed).collect();
                Vec::from_iter(items(&list).filter(|item| !removed.contains(item))).join(",")
            }
        };
        overrides.insert(key.to_owned(), value);
        Ok(())
    }
}

/// The lists that edits start from. Kafka starts from the built-in default whatever the broker's is, so
/// there, adding `compact` to a topic that inherits `compact` turns deletion on.
impl BrokerConfig {
    pub fn inherited_topic_list(&self, key: &str) -> Option<String> {
        let setting = topic::TABLE.iter().find(|setting| setting.name == key).filter(is_list)?;
        Some(self.in_force.inherited(setting).unwrap_or_default())
    }

    pub fn inherited_group_list(&self, key: &str) -> Option<String> {
        group::find(key).filter(is_list).map(|setting| self.group_default(setting).to_owned())
    }

    pub fn inherited_broker_list(&self, scope: Scope, key: &str) -> Option<String> {
        let setting = broker::find(key).filter(is_list)?;
        let list = |values: &Values| values.text(setting.name).unwrap_or_default().to_owned();
        let of_cluster = self.cluster.get(key).filter(|_| scope == Scope::Node);
        Some(of_cluster.cloned().unwrap_or_else(|| list(&self.started)))
    }
}

fn is_list(setting: &&Setting) -> bool {
    setting.kind.value_type() == ValueType::List
}

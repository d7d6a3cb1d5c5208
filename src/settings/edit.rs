//! Changing one of a topic's overrides. Whether the result is valid is for `TopicConfig` to say.

use std::collections::BTreeMap;

use indexmap::IndexSet;

use super::schema::{ValueType, bare, items};
use super::{Settings, topic};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Edit<'a> {
    Set(&'a str),
    /// Back to the broker's default.
    Delete,
    /// Adds to a list those of these items that it lacks.
    Append(&'a str),
    Subtract(&'a str),
}

impl Settings {
    /// The error is a message for INVALID_CONFIG.
    pub(crate) fn edit_overrides(
        &self,
        overrides: &mut BTreeMap<String, String>,
        key: &str,
        edit: Edit<'_>,
    ) -> Result<(), String> {
        let value = match edit {
            Edit::Delete => {
                overrides.remove(key);
                return Ok(());
            }
            Edit::Set(value) => value.to_owned(),
            Edit::Append(added) => {
                let list = self.present_list(overrides, key)?;
                Vec::from_iter(items(&list).chain(items(added)).collect::<IndexSet<_>>()).join(",")
            }
            Edit::Subtract(removed) => {
                let list = self.present_list(overrides, key)?;
                let removed: IndexSet<_> = items(removed).collect();
                Vec::from_iter(items(&list).filter(|item| !removed.contains(item))).join(",")
            }
        };
        overrides.insert(key.to_owned(), value);
        Ok(())
    }

    /// The list in effect. Kafka starts from the built-in default whatever the broker's is, so there,
    /// adding `compact` to a topic that inherits `compact` turns deletion on.
    fn present_list(&self, overrides: &BTreeMap<String, String>, key: &str) -> Result<String, String> {
        let mut lists = topic::TABLE.iter().filter(|setting| setting.kind.value_type() == ValueType::List);
        let setting = lists.find(|setting| setting.name == key).ok_or_else(|| {
            format!("{} is not a list, so nothing can be appended to it or subtracted from it", bare(key))
        })?;
        Ok(overrides.get(key).cloned().or_else(|| self.values.inherited(setting)).unwrap_or_default())
    }
}

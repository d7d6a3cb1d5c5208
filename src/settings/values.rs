//! The checked value of each broker key: what the layers gave, or else the table's default.

use std::collections::BTreeMap;
use std::str::FromStr;

use super::layers::Given;
use super::schema::{Effect, Overrides, Setting, typed};
use super::{SettingsError, broker, cluster, scoped, security};

/// Holds only keys of the table, so that a password under some other key goes no further.
#[derive(Clone, Debug, Default)]
pub(super) struct Values {
    given: BTreeMap<&'static str, Given>,
    /// By folded scope and key.
    pub scoped: BTreeMap<(String, &'static str), Given>,
}

impl Values {
    /// Checks the keys that the table knows, and caps a lone broker's counts of copies.
    pub fn check(merged: &BTreeMap<String, Given>) -> Result<Self, SettingsError> {
        let mut values = Self::default();
        let is_alone = !cluster::is_wanted(|key| merged.get(key).map(|given| given.text.clone()));
        for (name, given) in merged {
            let Some(setting) = scoped::row(name) else { continue };
            given.refuse_shell_syntax()?;
            let Some(mut text) = setting.kind.normalize(&given.text) else {
                return Err(given.invalid(&format!("expected {}", setting.kind.expected())));
            };
            if setting.effect == Effect::Capped && is_alone {
                text = "1".to_owned();
            }
            let given = Given { text, ..given.clone() };
            match scoped::find(name) {
                Some((scope, _)) => _ = values.scoped.insert((scope, setting.name), given),
                None => values.set(setting, given),
            }
        }
        Ok(values)
    }

    fn set(&mut self, setting: &Setting, given: Given) {
        // Templates leave optional keys blank.
        if given.text.is_empty() && setting.default.is_none() {
            self.given.remove(setting.name);
        } else {
            self.given.insert(setting.name, given);
        }
    }

    /// These values under those of one listener, or of one `LISTENER.MECHANISM`.
    pub fn within(&self, scope: &str) -> Self {
        let (mut values, scope) = (self.clone(), scoped::fold(scope));
        for ((_, name), given) in self.scoped.iter().filter(|((own, _), _)| *own == scope) {
            values.set(broker::find(name).expect("the key is in the table"), given.clone());
        }
        values
    }

    /// These values under keys that were set while running. A key that cannot be set so is passed over.
    pub fn under(mut self, overrides: &Overrides) -> Self {
        for (name, text) in overrides {
            if let Some((scope, setting)) = scoped::find(name).filter(|(_, row)| security::is_reloadable(row))
            {
                self.scoped.insert((scope, setting.name), Given::new(name, text, "set while running".into()));
            }
            if let Some((scope, setting)) = scoped::find(name).filter(|(_, row)| row.is_dynamic)
                && let Some(text) = setting.kind.normalize(text)
            {
                self.scoped.insert((scope, setting.name), Given::new(name, &text, String::new()));
            }
            let Some(setting) = broker::find(name).filter(|setting| setting.is_dynamic) else { continue };
            if let Some(text) = setting.kind.normalize(text) {
                self.given.insert(setting.name, Given::new(name, &text, String::new()));
            }
        }
        self
    }

    /// Like `text`, for a key of Kafka's that the table may lack.
    pub fn lookup(&self, name: &str) -> Option<&str> {
        broker::find(name).and_then(|setting| self.text(setting.name))
    }

    pub fn given(&self, name: &str) -> Option<&Given> {
        self.given.get(name)
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        match self.given(name) {
            Some(given) => Some(&given.text),
            None => broker::find(name).expect("the key is in the table").default,
        }
    }

    pub fn optional<T: FromStr>(&self, name: &str) -> Option<T> {
        self.text(name).map(typed)
    }

    pub fn get<T: FromStr>(&self, name: &str) -> T {
        self.optional(name).expect("the key has a default")
    }

    /// The first of a key's fallbacks that was given, with its unit.
    pub fn strongest(&self, setting: &Setting) -> Option<(&Given, i64)> {
        setting.fallbacks.iter().find_map(|&(name, factor)| Some((self.given(name)?, factor)))
    }

    /// A topic key's value where the topic does not set it.
    pub fn inherited(&self, topic_key: &Setting) -> Option<String> {
        match self.strongest(topic_key) {
            Some((given, 1)) => Some(given.text.clone()),
            // -1 means "for ever" in any unit.
            Some((given, factor)) => Some((typed::<i64>(&given.text) * factor).max(-1).to_string()),
            None => topic_key.default.map(str::to_owned),
        }
    }

    pub fn require_order(&self, lower: &str, upper: &str) -> Result<(), SettingsError> {
        let (low, high): (i64, i64) = (self.get(lower), self.get(upper));
        if low <= high {
            return Ok(());
        }
        Err(match self.given(lower) {
            Some(given) => given.invalid(&format!("it must not exceed {upper}, which is {high}")),
            None => self.invalid(upper, &format!("it must not be below {lower}, which is {low}")),
        })
    }

    pub fn require_below(&self, lower: &str, upper: &str) -> Result<(), SettingsError> {
        let (low, high): (i64, i64) = (self.get(lower), self.get(upper));
        if low < high {
            return Ok(());
        }
        Err(match self.given(lower) {
            Some(given) => given.invalid(&format!("it must be below {upper}, which is {high}")),
            None => self.invalid(upper, &format!("it must exceed {lower}, which is {low}")),
        })
    }

    /// An error about the key's value, with the place where it was set.
    pub fn invalid(&self, name: &str, why: &str) -> SettingsError {
        match self.given(name) {
            Some(given) => given.invalid(why),
            None => SettingsError::new(format!("{name}: {why}")),
        }
    }
}

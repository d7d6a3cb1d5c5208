//! Settings as DescribeConfigs reports them: each value with where it came from.

use std::collections::BTreeMap;

use super::schema::{Setting, ValueType};
use super::{Settings, broker, topic};

/// Where a value came from. The discriminant is its code in DescribeConfigs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(i8)]
pub enum Source {
    Topic = 1,
    StaticBroker = 4,
    Default = 5,
}

/// One key and its effective value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Described {
    pub name: &'static str,
    pub value: Option<String>,
    pub value_type: ValueType,
    pub help: &'static str,
    pub source: Source,
    /// Every value that could apply, strongest first.
    pub synonyms: Vec<Synonym>,
}

/// A value for a described key, under the name and in the unit that it was given.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Synonym {
    pub name: &'static str,
    pub value: String,
    pub source: Source,
}

impl Settings {
    /// Every broker key.
    pub(crate) fn describe_broker(&self) -> Vec<Described> {
        let describe = |setting: &Setting| {
            let synonyms = match setting.fallbacks {
                [] => self.synonyms([setting.name]),
                fallbacks => self.synonyms(fallbacks.iter().map(|(name, _)| *name)),
            };
            let source = self.values.given(setting.name).map_or(Source::Default, |_| Source::StaticBroker);
            described(setting, self.values.optional(setting.name), source, synonyms)
        };
        broker::all().iter().map(describe).collect()
    }

    /// Every key of a topic that has these overrides.
    pub(crate) fn describe_topic(&self, overrides: &BTreeMap<String, String>) -> Vec<Described> {
        let describe = |setting: &Setting| {
            let own = overrides.get(setting.name).and_then(|text| setting.kind.normalize(text));
            let mut synonyms = self.synonyms(setting.fallbacks.iter().map(|(name, _)| *name));
            if let Some(value) = own.clone() {
                synonyms.insert(0, Synonym { name: setting.name, value, source: Source::Topic });
            }
            // Only Kafka's internal keys lack a default, and it too hides them until they are set.
            let value = own.or_else(|| self.values.inherited(setting))?;
            let source = synonyms.first().map_or(Source::Default, |synonym| synonym.source);
            Some(described(setting, Some(value), source, synonyms))
        };
        topic::TABLE.iter().filter_map(describe).collect()
    }

    /// What was given for these broker keys, and then their defaults.
    fn synonyms(&self, names: impl IntoIterator<Item = &'static str> + Clone) -> Vec<Synonym> {
        let given = names.clone().into_iter().filter_map(|name| {
            Some(Synonym { name, value: self.values.given(name)?.text.clone(), source: Source::StaticBroker })
        });
        let defaults = names.into_iter().filter_map(|name| {
            Some(Synonym { name, value: broker::find(name)?.default?.to_owned(), source: Source::Default })
        });
        given.chain(defaults).collect()
    }
}

fn described(setting: &Setting, value: Option<String>, source: Source, synonyms: Vec<Synonym>) -> Described {
    let Setting { name, kind, help, .. } = *setting;
    Described { name, value, value_type: kind.value_type(), help, source, synonyms }
}

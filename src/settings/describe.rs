//! Configs as DescribeConfigs reports them: each value with where it came from.

use std::borrow::Cow;
use std::collections::BTreeSet;

use super::schema::{Overrides, Setting, ValueType};
use super::{BrokerConfig, Scope, broker, group, scoped, security, topic};

/// Where a value came from. The discriminant is its code in DescribeConfigs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(i8)]
pub enum Source {
    Topic = 1,
    Node = 2,
    Cluster = 3,
    StaticBroker = 4,
    Default = 5,
    Logger = 6,
    Subscription = 7,
    Group = 8,
}

/// One key and its effective value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Described {
    pub name: Cow<'static, str>,
    pub value: Option<String>,
    pub value_type: ValueType,
    pub help: &'static str,
    pub source: Source,
    pub is_read_only: bool,
    /// Whether the value is withheld.
    pub is_sensitive: bool,
    /// Every value that could apply, strongest first.
    pub synonyms: Vec<Synonym>,
}

/// A value for a described key, under the name and in the unit that it was given.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Synonym {
    pub name: Cow<'static, str>,
    pub value: Option<String>,
    pub source: Source,
}

impl Described {
    /// Its source is that of the strongest synonym.
    pub(super) fn new(setting: &Setting, value: Option<String>, mut synonyms: Vec<Synonym>) -> Self {
        let is_sensitive = setting.is_secret();
        synonyms.iter_mut().filter(|_| is_sensitive).for_each(|synonym| synonym.value = None);
        Self {
            name: setting.name.into(),
            value: value.filter(|_| !is_sensitive),
            value_type: setting.kind.value_type(),
            help: setting.help,
            source: synonyms.first().map_or(Source::Default, |synonym| synonym.source),
            is_read_only: false,
            is_sensitive,
            synonyms,
        }
    }
}

impl Synonym {
    pub(super) fn new(name: impl Into<Cow<'static, str>>, value: &str, source: Source) -> Self {
        Self { name: name.into(), value: Some(value.to_owned()), source }
    }
}

impl BrokerConfig {
    /// Every key of this broker, or only those that were set for the whole cluster.
    pub fn describe_broker(&self, scope: Scope) -> Vec<Described> {
        let is_shown = |synonym: &Synonym| scope == Scope::Node || synonym.source == Source::Cluster;
        let known = broker::all().iter().filter_map(|setting| {
            let coarser = setting.fallbacks.iter().skip(1).map(|(name, _)| *name);
            let synonyms = self.synonyms([setting.name].into_iter().chain(coarser)).into_iter();
            let synonyms = synonyms.filter(is_shown).skip_while(|synonym| synonym.name != setting.name);
            let value = match scope {
                Scope::Cluster => Some(self.cluster.get(setting.name)?.clone()),
                Scope::Node if setting.is_hidden => Some(self.in_force.given(setting.name)?.text.clone()),
                Scope::Node if self.is_displaced(setting.name) => setting.default.map(str::to_owned),
                Scope::Node => self.in_force.optional(setting.name),
            };
            Some(Described {
                is_read_only: !setting.is_dynamic,
                ..Described::new(setting, value, synonyms.collect())
            })
        });
        let names = self.cluster.keys().chain(self.node.keys()).filter(|name| scoped::row(name).is_none());
        let unknown = BTreeSet::from_iter(names).into_iter().filter_map(|name| {
            // Like Kafka, take what nobody knows for a password.
            let withheld = |synonym| Synonym { value: None, ..synonym };
            let set = self.dynamic().filter(|(overrides, _)| overrides.contains_key(name));
            let synonyms = set.map(|(_, source)| withheld(Synonym::new(name.clone(), "", source)));
            let synonyms = Vec::from_iter(synonyms.filter(is_shown));
            Some(Described {
                name: name.clone().into(),
                value: None,
                value_type: ValueType::Unknown,
                help: "",
                source: synonyms.first()?.source,
                is_read_only: true,
                is_sensitive: true,
                synonyms,
            })
        });
        known.chain(self.describe_listeners(scope)).chain(unknown).collect()
    }

    /// The keys that were set for one listener, as they were spelt.
    fn describe_listeners(&self, scope: Scope) -> impl Iterator<Item = Described> {
        self.in_force.scoped.iter().filter_map(move |(key @ (_, name), given)| {
            let setting = broker::find(name)?;
            let dynamic = self.dynamic().filter_map(|(overrides, source)| {
                Some(Synonym::new(given.key.clone(), overrides.get(&given.key)?, source))
            });
            let started = self
                .started
                .scoped
                .get(key)
                .map(|it| Synonym::new(it.key.clone(), &it.text, Source::StaticBroker));
            let synonyms = dynamic.chain(started).chain(self.synonyms([*name]));
            let synonyms =
                synonyms.filter(|it| scope == Scope::Node || it.source == Source::Cluster).collect();
            let value = if scope == Scope::Node { &given.text } else { self.cluster.get(&given.key)? };
            Some(Described {
                name: given.key.clone().into(),
                is_read_only: !security::is_reloadable(setting) && !setting.is_dynamic,
                ..Described::new(setting, Some(value.clone()), synonyms)
            })
        })
    }

    /// Every key of a topic that has these overrides.
    pub fn describe_topic(&self, overrides: &Overrides) -> Vec<Described> {
        let describe = |setting: &Setting| {
            let own = overrides.get(setting.name).and_then(|text| setting.kind.normalize(text));
            let mut synonyms = self.synonyms(setting.fallbacks.iter().map(|(name, _)| *name));
            // Kafka starts at the first value in the key's own unit. So `log.retention.hours` shows as a default.
            let own_unit = synonyms.iter().position(|synonym| synonym.name == setting.fallbacks[0].0);
            synonyms.drain(..own_unit.unwrap_or(synonyms.len()));
            if let Some(value) = &own {
                synonyms.insert(0, Synonym::new(setting.name, value, Source::Topic));
            }
            // A key without a default is hidden until it is set, as Kafka's internal ones are.
            let value = own.or_else(|| self.in_force.inherited(setting))?;
            Some(Described::new(setting, Some(value), synonyms))
        };
        topic::TABLE.iter().filter_map(describe).collect()
    }

    /// As Kafka's CreateTopics tells them: overrides as they were spelt, and the source in whatever unit.
    pub fn describe_new_topic(&self, overrides: &Overrides) -> Vec<Described> {
        let mut all = self.describe_topic(overrides);
        for described in &mut all {
            if let Some(text) = overrides.get(&*described.name) {
                described.value = Some(text.clone());
                continue;
            }
            let setting = topic::TABLE.iter().filter(|setting| setting.name == described.name);
            let synonyms = self.synonyms(setting.flat_map(|it| it.fallbacks).map(|(name, _)| *name));
            described.source = synonyms.first().map_or(Source::Default, |synonym| synonym.source);
        }
        all
    }

    /// Whether a key in a coarser unit has given way to a finer one that was set while the broker ran.
    fn is_displaced(&self, name: &str) -> bool {
        topic::TABLE.iter().filter_map(|setting| setting.fallbacks.split_first()).any(
            |((finest, _), coarser)| {
                coarser.iter().any(|(other, _)| *other == name)
                    && self.dynamic().any(|(overrides, _)| overrides.contains_key(*finest))
            },
        )
    }

    /// Every key of a group that has these overrides.
    pub fn describe_group(&self, overrides: &Overrides) -> Vec<Described> {
        let describe = |setting: &Setting| {
            let broker_key = setting.fallbacks.first().map(|(name, _)| *name);
            let mut synonyms = self.synonyms(broker_key);
            if synonyms.is_empty() {
                let name = broker_key.unwrap_or(setting.name);
                synonyms.extend(setting.default.map(|default| Synonym::new(name, default, Source::Default)));
            }
            let value = match self.group_override(setting, overrides) {
                Some(own) => {
                    synonyms.insert(0, Synonym::new(setting.name, &own, Source::Group));
                    own
                }
                None if setting.is_hidden => return None,
                None => self.group_default(setting).to_owned(),
            };
            Some(Described::new(setting, Some(value), synonyms))
        };
        group::TABLE.iter().filter_map(describe).collect()
    }

    fn dynamic(&self) -> impl Iterator<Item = (&Overrides, Source)> {
        [(&*self.node, Source::Node), (&*self.cluster, Source::Cluster)].into_iter()
    }

    /// What was given for these broker keys, from the strongest source down to their defaults.
    fn synonyms(&self, names: impl IntoIterator<Item = &'static str> + Clone) -> Vec<Synonym> {
        let mut synonyms = Vec::new();
        let mut add = |source, value_of: &dyn Fn(&str) -> Option<String>| {
            let values = names.clone().into_iter().filter_map(|name| Some((name, value_of(name)?)));
            synonyms.extend(values.map(|(name, value)| Synonym::new(name, &value, source)));
        };
        for (overrides, source) in self.dynamic() {
            add(source, &|name| overrides.get(name).cloned());
        }
        add(Source::StaticBroker, &|name| Some(self.started.given(name)?.text.clone()));
        add(Source::Default, &|name| Some(broker::find(name)?.default?.to_owned()));
        synonyms
    }
}

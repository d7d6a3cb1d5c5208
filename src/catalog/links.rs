//! Links between topics: from a view to its source, and from a delay topic to its target.
//!
//! A link is a name in a topic's config, so each record still stands alone, and records may be applied in any
//! order. A view has queues of its own. They are never written, and give its partitions an identity.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::HashMap;

use super::{Catalog, Topic};
use crate::batch::{Marking, TAG_HEADER};
use crate::settings::Role;
use crate::store::{Lens, QueueId};

/// The most links that lead on from one topic.
pub const MAX_LINKS: usize = 8;
/// Views on further headers read each batch to find out.
const MAX_SUMMARISED_HEADERS: usize = 8;

/// The topics that link to each name.
#[derive(Default)]
pub(super) struct Links(HashMap<Arc<str>, Dependants>);

#[derive(Default)]
struct Dependants {
    names: BTreeSet<Arc<str>>,
    /// The headers other than `tag` that views filter by, with how many do, and the first few of those.
    headers: BTreeMap<Arc<str>, usize>,
    summarised: Arc<[Arc<str>]>,
}

impl Links {
    pub fn set(&mut self, topic: &Topic, is_linked: bool) {
        let Some(other) = topic.config.role.link() else { return };
        let dependants = self.0.entry(other.clone()).or_default();
        if is_linked {
            dependants.names.insert(topic.name.clone());
        } else {
            dependants.names.remove(&topic.name);
        }
        if let Role::View { filter: Some(filter), .. } = &topic.config.role
            && filter.header() != TAG_HEADER
        {
            let count = dependants.headers.entry(filter.header().into()).or_default();
            *count = if is_linked { *count + 1 } else { *count - 1 };
            if *count == 0 {
                dependants.headers.remove(filter.header());
            }
            dependants.summarised = dependants.headers.keys().take(MAX_SUMMARISED_HEADERS).cloned().collect();
        }
        if dependants.names.is_empty() {
            self.0.remove(other);
        }
    }
}

/// A topic, and what its links ask of the batches that are written to it.
#[derive(Clone)]
pub struct Destination {
    pub topic: Arc<Topic>,
    headers: Option<Arc<[Arc<str>]>>,
    /// The topics that its records go on to, in order.
    pub targets: Vec<Arc<Topic>>,
}

impl Destination {
    pub fn marking(&self) -> Marking<'_> {
        Marking {
            headers: self.headers.as_deref().unwrap_or_default(),
            delay_ms: self.topic.config.role.delay_ms(),
        }
    }

    /// Where its records end up.
    pub fn last(&self) -> &Topic {
        self.targets.last().unwrap_or(&self.topic)
    }
}

impl Catalog {
    /// The views of a topic, and the delay topics that deliver to it.
    pub(super) fn dependants<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a Arc<Topic>> + use<'a> {
        self.links.0.get(name).into_iter().flat_map(|it| &it.names).filter_map(|name| self.topic(name))
    }

    /// The topic, the one that it links to, and so on, as far as those exist.
    pub fn chain<'a>(&'a self, topic: &'a Arc<Topic>) -> impl Iterator<Item = &'a Arc<Topic>> {
        std::iter::successors(Some(topic), |topic| self.topic(topic.config.role.link()?)).take(MAX_LINKS + 1)
    }

    /// The topic that holds a topic's records: itself, unless it is a view.
    pub fn holder<'a>(&'a self, topic: &'a Arc<Topic>) -> Option<&'a Arc<Topic>> {
        self.chain(topic).find(|topic| !topic.config.role.is_view())
    }

    /// The error tells a producer why the topic takes no records.
    pub fn destination(&self, topic: &Arc<Topic>) -> Result<Destination, String> {
        let headers = self.links.0.get(&topic.name).map(|it| it.summarised.clone());
        let targets = self.chain(topic).skip(1).cloned().collect();
        let destination = Destination { topic: topic.clone(), headers, targets };
        let name = &topic.name;
        match (&topic.config.role, &destination.last().config.role) {
            (Role::View { source, .. }, _) => Err(format!("Topic '{name}' is a view. Write to '{source}'.")),
            _ if destination.targets.iter().any(|target| target.config.role.is_view()) => {
                Err(format!("The delay target of '{name}' is a view, which takes no records."))
            }
            (_, Role::Delay { target, .. }) => Err(format!(
                "The records of '{name}' cannot reach '{target}'. Create it, or change delay.target."
            )),
            _ => Ok(destination),
        }
    }

    pub fn lens(&self, queue: QueueId) -> Option<Lens> {
        let topic = self.topic_of(queue).filter(|topic| topic.is_filtered())?;
        let holder = self.holder(topic)?;
        let filters = self.chain(topic).map_while(|topic| match &topic.config.role {
            Role::View { filter, .. } => Some(filter.clone()),
            _ => None,
        });
        Some(Lens {
            source: holder.queue(topic.partition_of(queue)?)?,
            tags: filters.flatten().collect(),
            expires_records: holder.config.expires_records,
        })
    }
}

//! Quotas: the rates that users, client ids and addresses are allowed, and how far each is ahead of its rate.
//!
//! It has no I/O and no clock. The rates are records of the catalog. What has been used is in memory only.

mod meter;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::RwLock;

pub use self::meter::{Allowance, Bucket, Meter};

/// What a quota limits. The discriminant is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Rate {
    Produce = 1,
    Fetch = 2,
    Connect = 3,
}

impl Rate {
    pub const ALL: [Rate; 3] = [Rate::Produce, Rate::Fetch, Rate::Connect];

    pub fn key(self) -> &'static str {
        match self {
            Rate::Produce => "producer_byte_rate",
            Rate::Fetch => "consumer_byte_rate",
            Rate::Connect => "connection_creation_rate",
        }
    }
}

/// One part of an [`Entity`].
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Name {
    #[default]
    Absent,
    /// Each one that has no quota of its own.
    Default,
    Given(Arc<str>),
}

/// Whom a quota is for: a user, a client id, both, or an address.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Entity(pub [Name; 3]);

impl Entity {
    /// Kafka's words for the parts, in their order.
    pub const TYPES: [&str; 3] = ["user", "client-id", "ip"];
    pub const IP: usize = 2;

    /// About the memory that one of its quotas takes.
    pub fn size_bytes(&self) -> usize {
        let text_bytes = |name: &Name| if let Name::Given(text) = name { text.len() } else { 0 };
        256 + self.0.iter().map(text_bytes).sum::<usize>()
    }
}

/// A handle to the quotas in force. They change only under the store's lock.
#[derive(Clone, Default)]
pub struct Quotas(Arc<Shared>);

#[derive(Default)]
struct Shared {
    table: RwLock<Table>,
    /// Zero while there is no quota.
    revision: AtomicU64,
}

#[derive(Default)]
struct Table {
    rates: BTreeMap<(Entity, Rate), f64>,
    size_bytes: usize,
    changes: u64,
}

impl Quotas {
    /// A number that changes whenever they do, or `None` if there are none.
    pub fn revision(&self) -> Option<u64> {
        Some(self.0.revision.load(Relaxed)).filter(|&revision| revision > 0)
    }

    pub fn size_bytes(&self) -> usize {
        self.0.table.read().size_bytes
    }

    pub fn get(&self, entity: &Entity, rate: Rate) -> Option<f64> {
        self.0.table.read().rates.get(&(entity.clone(), rate)).copied()
    }

    /// In the order of their entities.
    pub fn find(&self, is_wanted: impl Fn(&Entity) -> bool) -> Vec<(Entity, Rate, f64)> {
        let table = self.0.table.read();
        let wanted = table.rates.iter().filter(|((entity, _), _)| is_wanted(entity));
        wanted.map(|((entity, rate), value)| (entity.clone(), *rate, *value)).collect()
    }

    /// Applies a record, which sets a quota or removes it.
    pub fn apply(&mut self, entity: Entity, rate: Rate, value: Option<f64>) {
        let (mut table, size_bytes) = (self.0.table.write(), entity.size_bytes());
        let old = match value {
            Some(value) => table.rates.insert((entity, rate), value),
            None => table.rates.remove(&(entity, rate)),
        };
        table.size_bytes += value.map_or(0, |_| size_bytes);
        table.size_bytes -= old.map_or(0, |_| size_bytes);
        table.changes += 1;
        self.0.revision.store(if table.rates.is_empty() { 0 } else { table.changes }, Relaxed);
    }

    /// The quota that names the user most closely, and of those the one that names the client id most closely.
    pub fn of_client(&self, rate: Rate, user: &str, client_id: &str) -> Option<Allowance> {
        let choices = |name: &str| [Name::Given(name.into()), Name::Default, Name::Absent];
        let client_ids = choices(client_id);
        let entities = choices(user).into_iter().flat_map(|user| {
            client_ids.iter().map(move |client_id| Entity([user.clone(), client_id.clone(), Name::Absent]))
        });
        self.first_of(entities, rate, [user, client_id, ""])
    }

    pub fn of_address(&self, address: IpAddr) -> Option<Allowance> {
        let text = address.to_canonical().to_string();
        let entities = [Name::Given(text.as_str().into()), Name::Default];
        let entities = entities.map(|name| Entity([Name::Absent, Name::Absent, name]));
        self.first_of(entities, Rate::Connect, ["", "", &text])
    }

    /// Clients share an allowance if they agree in the parts that its entity has.
    fn first_of(
        &self,
        entities: impl IntoIterator<Item = Entity>,
        rate: Rate,
        names: [&str; 3],
    ) -> Option<Allowance> {
        let (per_second, entity) =
            entities.into_iter().find_map(|entity| Some((self.get(&entity, rate)?, entity)))?;
        let sharers: [_; 3] =
            std::array::from_fn(|part| (entity.0[part] != Name::Absent).then_some(names[part]));
        Some(Allowance::new(per_second, (rate, sharers), (rate, &entity, sharers[0])))
    }
}

//! The brokers and the leaders that a client is told of.
//!
//! A partition's leader, replicas and epoch are those of its set. A broker's address is that of its listener with the
//! name of the one that the client came in on.

use std::sync::Arc;

use foldhash::HashMap;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::BrokerId;
use kafka_protocol::protocol::StrBytes;
use uuid::Uuid;

use crate::batch::Epoch;
use crate::broker::Leadership;
use crate::catalog::{Catalog, Topic};
use crate::cluster::FIRST_SET;
use crate::kafka::Call;
use crate::store::QueueId;

#[derive(Clone)]
pub struct Address {
    pub id: BrokerId,
    pub host: StrBytes,
    pub port: i32,
    pub rack: Option<StrBytes>,
}

impl Call {
    /// `None` if the node has no listener for this client.
    pub(in crate::kafka) fn address_of(&self, node: i32) -> Option<Address> {
        let (id, client) = (BrokerId(node), &self.client);
        if node == self.routing.node() && client.origin.is_none() {
            let rack = self.broker().settings.rack.clone().map(StrBytes::from_string);
            return Some(Address {
                id,
                host: client.advertised_host.clone(),
                port: client.advertised_port.into(),
                rack,
            });
        }
        let known = self.routing.routes()?.view.nodes.get(&node)?;
        let endpoint =
            known.endpoints.iter().find(|it| it.listener.eq_ignore_ascii_case(client.listener()))?;
        let (host, rack) = (endpoint.host.clone().into(), known.rack.clone().map(Into::into));
        Some(Address { id, host, port: endpoint.port.into(), rack })
    }

    /// All that the client could reach, whether or not they serve, by ascending id.
    pub(in crate::kafka) fn brokers(&self) -> impl Iterator<Item = Address> {
        let known = self.routing.routes().into_iter().flat_map(|it| it.view.nodes.keys().copied());
        let ids: std::collections::BTreeSet<_> = known.chain([self.routing.node()]).collect();
        ids.into_iter().filter_map(|node| self.address_of(node))
    }

    /// Where clients send admin requests. Any node takes them, and the first set's master saves a hop.
    pub(in crate::kafka) fn controller(&self) -> BrokerId {
        let master = self.routing.leader_of(FIRST_SET).and_then(|(node, _)| self.address_of(node));
        master.map_or(BrokerId(self.routing.node()), |it| it.id)
    }

    /// A queue's leader and its epoch, if there is one that the client can reach.
    pub(in crate::kafka) fn leader_of(&self, catalog: &Catalog, queue: QueueId) -> Option<(Address, Epoch)> {
        let (node, epoch) = match self.routing.is_alone() {
            true => (self.routing.node(), catalog.epoch()?),
            false => self.routing.leader_of(catalog.set_of(queue))?,
        };
        Some((self.address_of(node)?, epoch))
    }
}

/// Who leads the partitions of some topics. It is read under the store's lock, and used without.
pub struct Leaders {
    /// Never empty. The last is for a set that this node has yet to hear of.
    sets: Vec<(u32, Led)>,
    /// The source of each view, by the view's id.
    sources: HashMap<Uuid, Arc<Topic>>,
    is_spread: bool,
}

/// A set's leadership, as on the wire.
pub struct Led {
    pub error: Option<ResponseError>,
    pub leader: BrokerId,
    pub epoch: i32,
    pub replicas: Vec<BrokerId>,
    pub in_sync: Vec<BrokerId>,
    pub offline: Vec<BrokerId>,
}

impl Leaders {
    pub fn read<'a>(call: &Call, catalog: &Catalog, topics: impl Iterator<Item = &'a Arc<Topic>>) -> Self {
        let is_spread = catalog.is_spread();
        let views = is_spread.then_some(topics).into_iter().flatten().filter(|it| it.config.role.is_view());
        let sources = views.filter_map(|view| Some((view.id, catalog.holder(view)?.clone()))).collect();
        let sets = call.routing.sets().into_iter().chain([u32::MAX]);
        let sets = sets.map(|set| (set, Led::new(call, call.routing.leadership(catalog, set)))).collect();
        Self { sets, sources, is_spread }
    }

    /// The sets, in the order in which [`Leaders::place_of`] counts them.
    pub fn sets(&self) -> impl Iterator<Item = &Led> {
        self.sets.iter().map(|(_, led)| led)
    }

    pub fn place_of(&self, topic: &Topic, partition: i32) -> usize {
        let holder = || self.sources.get(&topic.id).map_or(topic, |it| it);
        let set = self.is_spread.then(|| holder().set_of(partition)).flatten().unwrap_or(FIRST_SET);
        self.sets.binary_search_by_key(&set, |(set, _)| *set).unwrap_or(self.sets.len() - 1)
    }

    pub fn of(&self, topic: &Topic, partition: i32) -> &Led {
        &self.sets[self.place_of(topic, partition)].1
    }
}

impl Led {
    fn new(call: &Call, Leadership { leader, epoch, replicas, in_sync, offline }: Leadership) -> Self {
        let ids = |nodes: Vec<i32>| nodes.into_iter().map(BrokerId).collect();
        let reached = leader
            .ok_or(ResponseError::LeaderNotAvailable)
            .and_then(|node| call.address_of(node).ok_or(ResponseError::ListenerNotFound));
        Self {
            error: reached.as_ref().err().copied(),
            leader: reached.map_or(BrokerId(-1), |it| it.id),
            epoch: epoch.0,
            replicas: ids(replicas),
            in_sync: ids(in_sync),
            offline: ids(offline),
        }
    }
}

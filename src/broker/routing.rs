//! Who leads what. A lone broker leads everything, and answers each of these questions with one comparison.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::Broker;
use super::catalog::group_queue;
use super::transactions::transaction_queue;
use crate::batch::Epoch;
use crate::catalog::Catalog;
use crate::cluster::{FIRST_SET, Mastery, Routes};
use crate::store::QueueId;

/// The cluster as this node saw it at one moment. Take one for a whole request: that costs a reference count.
#[derive(Clone, Debug)]
pub struct Routing {
    node: i32,
    set: u32,
    /// `None` for a lone broker.
    routes: Option<Arc<Routes>>,
}

/// A set, in the words that Kafka has for a partition.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Leadership {
    pub leader: Option<i32>,
    /// Without a leader, the epoch before the one that the next leader will have. Clients take the word with the
    /// later epoch, so a node that has yet to hear of an election's end cannot undo what another has told them.
    pub epoch: Epoch,
    /// The leader comes first, where Kafka has the preferred one: a set is content with whichever it has.
    pub replicas: Vec<i32>,
    pub in_sync: Vec<i32>,
    pub offline: Vec<i32>,
}

/// What has a coordinator, by its id.
#[derive(Clone, Copy, Debug)]
pub enum Coordinated<'a> {
    /// A share group too.
    Group(&'a str),
    Transaction(&'a str),
}

impl Coordinated<'_> {
    /// Its coordinator is this queue's leader.
    pub fn queue(self, catalog: &Catalog) -> QueueId {
        match self {
            Self::Group(id) => group_queue(catalog, id),
            Self::Transaction(id) => transaction_queue(catalog, id),
        }
    }
}

impl Broker {
    pub fn routing(&self) -> Routing {
        Routing {
            node: self.settings.node_id,
            set: self.store.identity().log.set,
            routes: self.peers.as_ref().map(|peers| peers.routes.borrow().clone()),
        }
    }

    /// Waits until the routes are as wanted. A lone broker has none, and waits for ever.
    pub async fn routes_are(&self, wanted: impl Fn(&Routes) -> bool) {
        if let Some(peers) = &self.peers
            && peers.routes.clone().wait_for(|routes| wanted(routes)).await.is_ok()
        {
            return;
        }
        std::future::pending().await
    }

    /// Waits until this node is not a master.
    pub async fn deposed(&self) {
        self.routes_are(|routes| routes.mastery.is_none()).await;
    }

    /// Waits until this node is not a master whose appends can be committed.
    pub async fn unable_to_commit(&self) {
        self.routes_are(|routes| routes.mastery.as_ref().is_none_or(|it| !it.can_commit)).await;
    }

    /// Runs work that appends of its own accord, from when this node is a master until it no longer is.
    pub fn spawn_as_master<F: Future + Send + 'static>(self: &Arc<Self>, work: impl FnOnce(Arc<Self>) -> F) {
        let (broker, work) = (self.clone(), work(self.clone()));
        tokio::spawn(async move {
            if broker.peers.is_some() {
                broker.routes_are(|routes| routes.mastery.is_some()).await;
            }
            tokio::select! {
                biased;
                () = broker.deposed() => {}
                _ = work => {}
            }
        });
    }
}

impl Routing {
    pub fn node(&self) -> i32 {
        self.node
    }

    pub fn is_alone(&self) -> bool {
        self.routes.is_none()
    }

    /// This node's set.
    pub fn set(&self) -> u32 {
        self.set
    }

    /// `None` for a lone broker.
    pub fn routes(&self) -> Option<&Routes> {
        self.routes.as_deref()
    }

    fn mastery(&self) -> Option<&Mastery> {
        self.routes()?.mastery.as_ref()
    }

    /// Whether this node may append. A request that found it so may rely on it to its end.
    pub fn is_master(&self) -> bool {
        self.routes().is_none_or(|routes| routes.mastery.is_some())
    }

    pub fn leads_set(&self, set: u32) -> bool {
        self.is_alone() || set == self.set && self.is_master()
    }

    pub fn leads_catalog(&self) -> bool {
        self.leads_set(FIRST_SET)
    }

    pub fn leads(&self, catalog: &Catalog, queue: QueueId) -> bool {
        self.routes.is_none() || self.leads_set(catalog.set_of(queue))
    }

    pub fn coordinates(&self, catalog: &Catalog, what: Coordinated<'_>) -> bool {
        self.routes.is_none() || catalog.is_initialised() && self.leads(catalog, what.queue(catalog))
    }

    /// Whether this node is a master whose appends can be committed now.
    pub fn can_commit(&self) -> bool {
        self.routes.is_none() || self.mastery().is_some_and(|it| it.can_commit)
    }

    /// Whether this node is a master that has too few replicas.
    pub fn is_stalled(&self) -> bool {
        self.mastery().is_some_and(|it| !it.can_commit)
    }

    /// How many members keep up with this node, itself included. None do with a replica.
    pub fn in_sync_count(&self) -> usize {
        self.routes().map_or(1, |routes| routes.mastery.as_ref().map_or(0, |it| it.in_sync.len()))
    }

    /// A set's master and its epoch, if one is known to serve. Not for a lone broker.
    pub fn leader_of(&self, set: u32) -> Option<(i32, Epoch)> {
        let recorded = self.routes()?.view.sets.get(&set);
        match self.mastery().filter(|_| set == self.set) {
            Some(own) if recorded.is_none_or(|it| it.epoch <= own.epoch) => Some((self.node, own.epoch)),
            // The view names a master a moment before it serves, and this node knows that it does not.
            _ => recorded.and_then(|it| Some((it.master?.node, it.epoch))).filter(|it| it.0 != self.node),
        }
    }

    /// Those of a set, by ascending id, with those that are still joining or leaving.
    pub fn replicas(&self, set: u32) -> Vec<i32> {
        let Some(routes) = self.routes() else { return vec![self.node] };
        let members =
            routes.view.sets.get(&set).into_iter().flat_map(|it| it.roster.members.union(&it.wanted));
        let leader = self.leader_of(set).map(|(node, _)| node);
        Vec::from_iter(members.map(|it| it.node).chain(leader).collect::<BTreeSet<_>>())
    }

    /// This node's, and the others that have ever had a master.
    pub fn sets(&self) -> BTreeSet<u32> {
        let recorded = self.routes().into_iter().flat_map(|routes| &routes.view.sets);
        recorded
            .filter(|(_, it)| it.master.or(it.former).is_some())
            .map(|(set, _)| *set)
            .chain([self.set])
            .collect()
    }

    /// How many copies a new partition has, whichever set it is placed on.
    pub fn copies(&self) -> usize {
        let is_open = |set: &u32| {
            let master = self.routes().and_then(|it| it.view.master_of(*set));
            [FIRST_SET, self.set].contains(set) || master.is_some_and(|(_, node)| node.is_serving)
        };
        self.sets().into_iter().filter(is_open).map(|set| self.replicas(set).len()).min().unwrap_or(1)
    }

    /// It allocates, so ask once for each set, and not for each partition.
    pub fn leadership(&self, catalog: &Catalog, set: u32) -> Leadership {
        let Some(Routes { view, .. }) = self.routes() else {
            let (epoch, alone) = (catalog.epoch().unwrap_or(Epoch(-1)), vec![self.node]);
            let (leader, offline) = (Some(self.node), Vec::new());
            return Leadership { leader, epoch, replicas: alone.clone(), in_sync: alone, offline };
        };
        let (recorded, led) = (view.sets.get(&set), self.leader_of(set));
        let leader = led.map(|(node, _)| node);
        let mut replicas = self.replicas(set);
        let own_word = self.mastery().filter(|_| leader == Some(self.node));
        let is_in_sync = |node: &i32| match own_word {
            Some(mastery) => mastery.in_sync.contains(node),
            None => {
                let is_listed =
                    recorded.is_some_and(|it| it.roster.in_sync.iter().any(|it| it.node == *node));
                is_listed && self.is_serving(*node)
            }
        };
        let in_sync: Vec<i32> = replicas.iter().copied().filter(is_in_sync).collect();
        let is_offline = |node: &i32| !self.is_serving(*node) && !in_sync.contains(node);
        let offline = replicas.iter().copied().filter(is_offline).collect();
        replicas.sort_by_key(|node| Some(*node) != leader);
        Leadership {
            leader,
            epoch: led.map_or(Epoch(recorded.map_or(0, |it| it.epoch.0) - 1), |(_, epoch)| epoch),
            offline,
            replicas,
            in_sync,
        }
    }

    /// Whether clients are told of a broker. A master that only the controller has lost goes on serving.
    pub fn is_serving(&self, node: i32) -> bool {
        let known = self.routes().and_then(|routes| routes.view.nodes.get(&node));
        node == self.node
            || known.is_some_and(|it| it.is_serving || self.leader_of(it.set).is_some_and(|it| it.0 == node))
    }
}

//! Runs several broker processes as one cluster, on loopback. Node ids count from 1.

use std::collections::BTreeMap;
use std::fs;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use kafka_protocol::messages::metadata_response::MetadataResponsePartition;
use kafka_protocol::messages::{FindCoordinatorRequest, MetadataRequest};
use rustix::process::Signal;

use super::{Broker, Client, Launch, text, wait_for, wait_until};

/// A topic that [`Cluster::master`] and [`Cluster::wait_for_full_isr`] ask about, and make if they must. It has a
/// partition for each set.
pub const PROBE_TOPIC: &str = "cluster-probe";

/// Which nodes a cluster has, and their settings.
#[derive(Clone)]
pub struct Layout {
    /// The set of each broker.
    sets: BTreeMap<i32, u32>,
    /// Empty where the settings give the roles.
    voters: Vec<i32>,
    launch: Launch,
    own_settings: Vec<(i32, String)>,
}

impl Layout {
    /// One set of brokers, of which the first three are the controllers too.
    pub fn one_set(size: i32) -> Layout {
        Layout::sets(&[size])
    }

    /// Sets of these sizes, numbered from 0. The first three brokers are the controllers too.
    pub fn sets(sizes: &[i32]) -> Layout {
        let sets = (0..).zip(sizes).flat_map(|(set, size)| (0..*size).map(move |_| set));
        let sets: BTreeMap<i32, u32> = (1..).zip(sets).collect();
        let voters = sets.keys().copied().take(3).collect();
        Layout { sets, voters, launch: Launch::new(), own_settings: Vec::new() }
    }

    /// One set with no controller, in which node 1 has this `brokerRole` and the others are `SLAVE`.
    pub fn with_roles(size: i32, master_role: &str) -> Layout {
        let layout = Layout { voters: Vec::new(), ..Layout::one_set(size) };
        let role = |node| format!("brokerRole={}", if node == 1 { master_role } else { "SLAVE" });
        (1..=size).fold(layout, |layout, node| layout.set_on(node, &role(node)))
    }

    /// Moves the controller to nodes of its own, whose ids count from 101.
    pub fn separate_controllers(self, count: i32) -> Layout {
        Layout { voters: (101..101 + count).collect(), ..self }
    }

    /// Replaces what all nodes are started with, and so whatever [`Layout::set`] has given.
    pub fn launched_as(self, launch: Launch) -> Layout {
        Layout { launch, ..self }
    }

    /// Overrides a setting on every node, given as `KEY=VALUE`.
    pub fn set(self, setting: &str) -> Layout {
        Layout { launch: self.launch.set(setting), ..self }
    }

    pub fn set_on(mut self, node: i32, setting: &str) -> Layout {
        self.own_settings.push((node, setting.to_owned()));
        self
    }

    /// Returns once every broker takes clients and is in sync.
    pub fn start(self) -> Cluster {
        let mut cluster = self.prepare();
        cluster.start_all();
        cluster.wait_for_full_isr();
        cluster
    }

    /// Gives each node its ports and its directory, and starts none.
    pub fn prepare(self) -> Cluster {
        let ids = self.sets.keys().chain(&self.voters);
        let peer_addresses = ids.map(|id| (*id, free_address())).collect();
        let mut cluster = Cluster { layout: self, peer_addresses, nodes: BTreeMap::new() };
        for id in cluster.peer_addresses.keys().copied().collect::<Vec<_>>() {
            cluster.make_node(id);
        }
        cluster
    }
}

/// Dropping it kills its processes.
pub struct Cluster {
    layout: Layout,
    peer_addresses: BTreeMap<i32, SocketAddr>,
    nodes: BTreeMap<i32, Node>,
}

struct Node {
    process: Broker,
    /// Of its Kafka listener. It is the same at each start.
    address: SocketAddr,
    is_paused: bool,
}

impl Cluster {
    pub const ID: &str = "dHJ1bmtsaW5lLXRlc3RzIQ";

    /// Three brokers with the controller inside them, and `KEY=VALUE` overrides.
    pub fn start_with(settings: &[&str]) -> Cluster {
        settings.iter().fold(Layout::one_set(3), |layout, setting| layout.set(setting)).start()
    }

    fn make_node(&mut self, id: i32) {
        let Layout { sets, voters, launch, own_settings } = &self.layout;
        let list = |ids: Vec<i32>| {
            ids.iter().map(|id| format!("{id}@{}", self.peer_addresses[id])).collect::<Vec<_>>().join(",")
        };
        let mut settings = vec![
            format!("node.id={id}"),
            format!("cluster.id={}", Self::ID),
            format!("cluster.listener={}", self.peer_addresses[&id]),
        ];
        settings.push(match voters[..] {
            [] => format!("replication.members={}", list(sets.keys().copied().collect())),
            _ => format!("controller.quorum.voters={}", list(voters.clone())),
        });
        match sets.get(&id) {
            Some(set) => settings.extend([
                format!("replication.set={set}"),
                format!("replication.set.size={}", sets.values().filter(|it| *it == set).count()),
            ]),
            None => settings.push("process.roles=controller".to_owned()),
        }
        // A lone voter would be taken for a lone broker.
        if voters[..] == [id] && sets.contains_key(&id) && !launch.has_setting("replication.ack") {
            settings.push("replication.ack=majority".to_owned());
        }
        settings.extend(own_settings.iter().filter(|it| it.0 == id).map(|it| it.1.clone()));
        let address = free_address();
        let launch = settings.iter().fold(launch.clone().listen(address), |launch, it| launch.set(it));
        self.nodes.insert(id, Node { process: Broker::not_started(launch), address, is_paused: false });
    }

    /// Prepares one more broker for a set, which may be new, and returns its id. [`Cluster::restart`] starts it.
    pub fn add_broker(&mut self, set: u32) -> i32 {
        let id = self.layout.sets.keys().max().unwrap() + 1;
        self.layout.sets.insert(id, set);
        self.peer_addresses.insert(id, free_address());
        self.make_node(id);
        id
    }

    pub fn node(&self, id: i32) -> &Broker {
        &self.nodes[&id].process
    }

    pub fn node_mut(&mut self, id: i32) -> &mut Broker {
        &mut self.nodes.get_mut(&id).unwrap().process
    }

    /// The ids of all brokers, running or not.
    pub fn brokers(&self) -> Vec<i32> {
        self.layout.sets.keys().copied().collect()
    }

    pub fn members_of(&self, set: u32) -> Vec<i32> {
        self.brokers().into_iter().filter(|id| self.layout.sets[id] == set).collect()
    }

    pub fn controllers(&self) -> Vec<i32> {
        self.layout.voters.clone()
    }

    /// The brokers that are neither ended nor paused.
    pub fn running(&self) -> Vec<i32> {
        let runs = |id: &i32| self.nodes[id].process.is_running() && !self.nodes[id].is_paused;
        self.brokers().into_iter().filter(runs).collect()
    }

    /// Of a broker's Kafka listener.
    pub fn address(&self, id: i32) -> SocketAddr {
        self.nodes[&id].address
    }

    /// Of a node's cluster listener.
    pub fn peer_address(&self, id: i32) -> SocketAddr {
        self.peer_addresses[&id]
    }

    /// For `bootstrap.servers`.
    pub fn bootstrap(&self) -> String {
        self.brokers().iter().map(|id| self.address(*id).to_string()).collect::<Vec<_>>().join(",")
    }

    /// Waits until the broker takes clients, which it does not for a moment after it has stepped down.
    pub fn connect(&self, id: i32) -> Client {
        wait_for(&format!("node {id} to take clients"), || {
            let mut client = Client::try_connect(self.address(id))?;
            let nothing = MetadataRequest::default().with_topics(Some(Vec::new()));
            client.try_call(12, &nothing).map(|_| client)
        })
    }

    /// Starts every node that is not running, all at once, and waits until the brokers take clients.
    pub fn start_all(&mut self) {
        for node in self.nodes.values_mut().filter(|it| !it.process.is_running()) {
            node.process.spawn();
        }
        self.running().into_iter().for_each(|id| self.wait_until_ready(id));
    }

    /// Starts a node. If it is a broker, this waits until it takes clients, for which its set must have a master.
    pub fn restart(&mut self, id: i32) {
        self.node_mut(id).spawn();
        if self.layout.sets.contains_key(&id) {
            self.wait_until_ready(id);
        }
    }

    fn wait_until_ready(&mut self, id: i32) {
        if let Err(status) = self.node_mut(id).wait_until_ready() {
            panic!("node {id} did not start: {status}");
        }
        self.connect(id);
    }

    /// `kill -9`.
    pub fn kill(&mut self, id: i32) {
        self.node_mut(id).kill();
        self.nodes.get_mut(&id).unwrap().is_paused = false;
    }

    /// Sends SIGTERM and expects a clean exit.
    pub fn stop(&mut self, id: i32) {
        self.node_mut(id).stop();
    }

    /// Freezes the process. Its connections stay open, and say nothing.
    pub fn pause(&mut self, id: i32) {
        self.node(id).pause();
        self.nodes.get_mut(&id).unwrap().is_paused = true;
    }

    pub fn resume(&mut self, id: i32) {
        self.node(id).signal(Signal::CONT);
        self.nodes.get_mut(&id).unwrap().is_paused = false;
    }

    /// Gives a stopped or killed node a new, empty disk.
    pub fn wipe(&mut self, id: i32) {
        assert!(!self.node(id).is_running(), "stop or kill node {id} first");
        fs::remove_dir_all(self.node(id).data_dir()).unwrap();
    }

    /// Waits until all running brokers name the same running leader for a partition, and returns it.
    pub fn leader_of(&self, topic: &str, partition: i32) -> i32 {
        let pick = |it: &MetadataResponsePartition| it.partition_index == partition;
        self.agreed(topic, "a leader", pick, |_| true).leader_id.0
    }

    /// The master of the first set, once all running brokers name it.
    pub fn master(&self) -> i32 {
        self.master_of(0)
    }

    pub fn master_of(&self, set: u32) -> i32 {
        self.probe(set, "a master", |_| true).leader_id.0
    }

    /// The running members of the first set that are not its master.
    pub fn replicas(&self) -> Vec<i32> {
        let (master, running) = (self.master(), self.running());
        self.members_of(0).into_iter().filter(|id| *id != master && running.contains(id)).collect()
    }

    /// Waits until each set has a master, and its running members and no others are in sync.
    pub fn wait_for_full_isr(&self) {
        let running = self.running();
        for set in 0..self.set_count() {
            let members = self.members_of(set).into_iter().filter(|id| running.contains(id));
            self.probe(set, "a full ISR", |it| it.isr_nodes.iter().map(|id| id.0).eq(members.clone()));
        }
    }

    /// Waits for a running coordinator. `key_type` is 0 for a group and 1 for a transaction.
    pub fn coordinator(&self, key_type: i8, key: &str) -> i32 {
        let request = FindCoordinatorRequest::default().with_key_type(key_type).with_key(text(key));
        wait_for("a coordinator", || {
            let found = Client::try_connect(self.address(self.running()[0]))?.try_call(3, &request)?;
            Some(found.node_id.0).filter(|id| found.error_code == 0 && self.running().contains(id))
        })
    }

    fn set_count(&self) -> u32 {
        self.layout.sets.values().max().unwrap() + 1
    }

    fn probe(
        &self,
        set: u32,
        what: &str,
        holds: impl Fn(&MetadataResponsePartition) -> bool,
    ) -> MetadataResponsePartition {
        let is_of_set = |it: &MetadataResponsePartition| {
            it.replica_nodes.iter().any(|id| self.layout.sets.get(&id.0) == Some(&set))
        };
        wait_until("the probe topic to reach the set", || {
            let Some(mut client) = Client::try_connect(self.address(self.running()[0])) else { return false };
            let Some(partitions) = client.try_partitions(PROBE_TOPIC) else { return false };
            let is_there = partitions.iter().any(is_of_set);
            // Each try adds partitions, and one of them is placed on the set in the end.
            if !is_there {
                client.try_to_grow(PROBE_TOPIC, partitions.len() as i32, self.set_count() as i32);
            }
            is_there
        });
        self.agreed(PROBE_TOPIC, what, is_of_set, holds)
    }

    /// The first partition that is picked, once it `holds` on every running broker and its leader serves.
    fn agreed(
        &self,
        topic: &str,
        what: &str,
        pick: impl Fn(&MetadataResponsePartition) -> bool,
        holds: impl Fn(&MetadataResponsePartition) -> bool,
    ) -> MetadataResponsePartition {
        let running = self.running();
        let ask = |id: &i32| {
            let partitions = Client::try_connect(self.address(*id))?.try_partitions(topic)?;
            partitions.into_iter().find(&pick).filter(|it| running.contains(&it.leader_id.0) && holds(it))
        };
        wait_for(what, || {
            let mut answers = running.iter().map(ask).collect::<Option<Vec<_>>>()?;
            let last = answers.pop()?;
            let agrees = |it: &MetadataResponsePartition| {
                (it.leader_id, it.leader_epoch) == (last.leader_id, last.leader_epoch)
            };
            answers.iter().all(agrees).then_some(last)
        })
    }
}

/// A port that stays free while its node is down: it lies below those that the kernel hands out, and each process
/// of tests begins at a different one.
pub fn free_address() -> SocketAddr {
    const PORTS: std::ops::Range<u32> = 10_000..32_000;
    static TAKEN: AtomicU32 = AtomicU32::new(0);
    wait_for("a free port", || {
        let number = std::process::id().wrapping_mul(1009).wrapping_add(TAKEN.fetch_add(1, Relaxed));
        let port = PORTS.start + number % PORTS.len() as u32;
        TcpListener::bind((Ipv4Addr::LOCALHOST, port as u16)).ok()?.local_addr().ok()
    })
}

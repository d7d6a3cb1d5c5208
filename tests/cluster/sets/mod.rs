//! Several replica sets as one cluster.

mod catalog;
mod features;
mod letters;
mod masters;
mod shares;
mod transactions;

use super::{PATIENT, outcome};
use crate::harness::{Client, Cluster, Layout, Topic, wait_until};

const GROUP: i8 = 0;
const TRANSACTION: i8 = 1;

/// Sets of these sizes, with a controller that no test disturbs.
fn layout(sizes: &[i32]) -> Layout {
    Layout::sets(sizes).separate_controllers(1).set("replication.ack=majority")
}

/// Two sets of one node each: node 1 and node 2.
fn pair() -> Cluster {
    layout(&[1, 1]).set(PATIENT).start()
}

impl Cluster {
    fn at_master(&self, set: u32) -> Client {
        self.connect(self.master_of(set))
    }

    fn set_of(&self, node: i32) -> u32 {
        (0..).find(|set| self.members_of(*set).contains(&node)).unwrap()
    }

    /// The set of each partition.
    fn placement(&self, topic: &Topic) -> Vec<u32> {
        self.leader_of(&topic.name, 0);
        let partitions = self.connect(self.running()[0]).describe_topic(&topic.name).partitions;
        partitions.iter().map(|it| self.set_of(it.replica_nodes[0].0)).collect()
    }

    /// A topic that every running node knows.
    fn topic(&self, partitions: i32, configs: &[(&str, &str)]) -> Topic {
        let topic = Topic::create(&mut self.connect(self.running()[0]), partitions, configs);
        self.leader_of(&topic.name, 0);
        topic
    }

    /// A topic whose one partition is on a set.
    fn topic_on(&self, set: u32) -> Topic {
        std::iter::repeat_with(|| self.topic(1, &[])).take(20).find(|it| self.placement(it) == [set]).unwrap()
    }

    /// A new id of a group or a transaction, which a set coordinates and knows that it does.
    fn id_on(&self, key_type: i8, set: u32) -> String {
        let ids = std::iter::repeat_with(|| uuid::Uuid::new_v4().to_string());
        let id = ids.take(100).find(|id| self.set_of(self.coordinator(key_type, id)) == set).unwrap();
        self.leader_of("__consumer_offsets", 0);
        id
    }
}

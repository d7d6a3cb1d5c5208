//! Three nodes of Apache Kafka in KRaft mode, whose topics have three copies and need two.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use kafka_protocol::messages::alter_partition_reassignments_request::{
    ReassignablePartition, ReassignableTopic,
};
use kafka_protocol::messages::describe_quorum_request::{PartitionData, TopicData};
use kafka_protocol::messages::elect_leaders_request::TopicPartitions;
use kafka_protocol::messages::{
    AlterPartitionReassignmentsRequest, BrokerId, CreateTopicsRequest, DescribeQuorumRequest,
    ElectLeadersRequest,
};

use super::{NODES, Trio};
use crate::harness::{Client, PROBE_TOPIC, new_topic, topic_name, wait_for};
use crate::java;
use crate::kafka::{self, Kafka, PORTS_PER_NODE};
use crate::pace::Pace;

const REPLICATION: [&str; 3] =
    ["default.replication.factor=3", "min.insync.replicas=2", "replica.socket.receive.buffer.bytes=-1"];
/// Between questions, which would otherwise take the cores from a JVM that starts.
const PAUSE: Duration = Duration::from_millis(100);

pub struct KafkaTrio([Kafka; 3]);

impl KafkaTrio {
    /// Tuned, and with these `KEY=VALUE` overrides.
    pub fn start(settings: &[&str], pace: &Pace) -> KafkaTrio {
        java::install().unwrap();
        let first_port = kafka::free_ports(3).unwrap();
        let port = |node: i32| first_port + (node as u16 - 1) * PORTS_PER_NODE;
        let voters = NODES.map(|node| format!("{node}@{}:{}", Ipv4Addr::LOCALHOST, port(node) + 1));
        let voters = format!("controller.quorum.voters={}", voters.join(","));
        let mut trio = KafkaTrio(NODES.map(|node| {
            let id = format!("node.id={node}");
            let settings = [&kafka::TUNING[..], &REPLICATION, &[&id, &voters], settings].concat();
            Kafka::start(port(node), &settings, pace.kafka_jvm_options).unwrap()
        }));
        let topic = new_topic(PROBE_TOPIC, 1, &[]).with_replication_factor(3);
        let request = CreateTopicsRequest::default().with_topics(vec![topic]);
        trio.wait_for("Kafka to create a topic", |trio| {
            let mut client = Client::try_connect(trio.address(1))?;
            client.try_call(7, &request)?;
            client.try_partitions(PROBE_TOPIC)?.pop()
        });
        trio.settle();
        trio
    }

    fn wait_for<T>(&mut self, what: &str, probe: impl Fn(&Self) -> Option<T>) -> T {
        wait_for(what, || {
            std::thread::sleep(PAUSE);
            self.0.iter_mut().for_each(|node| node.check_alive().unwrap());
            probe(self)
        })
    }
}

fn index(node: i32) -> usize {
    node as usize - 1
}

impl Trio for KafkaTrio {
    fn address(&self, node: i32) -> SocketAddr {
        self.0[index(node)].address()
    }

    fn process_id(&self, node: i32) -> u32 {
        self.0[index(node)].process_id()
    }

    fn settle(&mut self) -> i32 {
        self.wait_for("Kafka to be in sync", |trio| {
            let [first, second, third] = NODES.map(|node| {
                let partition =
                    Client::try_connect(trio.address(node))?.try_partitions(PROBE_TOPIC)?.pop()?;
                (partition.isr_nodes.len() == NODES.len()).then_some(partition.leader_id.0)
            });
            first.filter(|_| first == second && first == third)
        })
    }

    fn controller(&self) -> i32 {
        let topic = TopicData::default().with_topic_name(topic_name("__cluster_metadata"));
        let topics = vec![topic.with_partitions(vec![PartitionData::default()])];
        let request = DescribeQuorumRequest::default().with_topics(topics);
        wait_for("an active controller", || {
            let quorum = Client::connect(self.address(1)).call(1, &request).topics.pop()?.partitions.pop()?;
            (quorum.error_code == 0).then_some(quorum.leader_id.0)
        })
    }

    /// Puts the node first among the replicas, which makes it the preferred leader.
    fn promote(&self, node: i32) {
        let mut replicas = NODES.map(BrokerId);
        replicas.rotate_left(index(node));
        let mut client = Client::connect(self.address(node));
        let partition = ReassignablePartition::default().with_replicas(Some(replicas.into()));
        let topic =
            ReassignableTopic::default().with_name(topic_name(PROBE_TOPIC)).with_partitions(vec![partition]);
        client.call(0, &AlterPartitionReassignmentsRequest::default().with_topics(vec![topic]));
        let topic = TopicPartitions::default().with_topic(topic_name(PROBE_TOPIC)).with_partitions(vec![0]);
        client.call(2, &ElectLeadersRequest::default().with_topic_partitions(Some(vec![topic])));
    }

    fn kill(&mut self, node: i32) {
        self.0[index(node)].kill();
    }

    fn restart(&mut self, node: i32) {
        self.0[index(node)].restart().unwrap();
    }
}

//! What kind of set a seed has, and each node's settings.

use fastrand::Rng;
use trunkline::Settings;
use trunkline::unstable::cluster::member::Safeguard;
use trunkline::unstable::settings::Ack;

pub const SESSION_MS: i64 = 400;
/// Its place among the ends of links.
pub const CONTROLLER: i32 = 0;
pub const MAX_NODES: i32 = 5;

#[derive(Clone, Copy, Debug)]
pub struct Plan {
    pub ack: Ack,
    pub min_in_sync: usize,
    pub has_controller: bool,
    /// Elections may lose what was committed, so only the end is checked.
    pub accepts_loss: bool,
    pub size: i32,
    /// The first node begins as a lone broker.
    pub was_lone: bool,
    pub omitted: Option<Safeguard>,
}

/// Nothing listens there.
pub fn address(node: i32) -> String {
    format!("127.0.0.1:{}", 9000 + node)
}

pub fn node_at(address: &str) -> i32 {
    address.rsplit_once(':').unwrap().1.parse::<i32>().unwrap() - 9000
}

impl Plan {
    pub fn choose(rng: &mut Rng) -> Plan {
        let ack = rng.choice([Ack::Async, Ack::InSync, Ack::InSync, Ack::Majority, Ack::Majority]).unwrap();
        let has_controller = rng.u8(..4) > 0;
        Plan {
            ack,
            min_in_sync: rng.choice([1, 2, 2]).unwrap(),
            has_controller,
            accepts_loss: has_controller && ack == Ack::Async && rng.bool(),
            size: rng.choice([2, 3, 3, 3, 3, 5]).unwrap(),
            was_lone: rng.u8(..5) == 0,
            omitted: None,
        }
    }

    pub fn settings(&self, node: i32, rng: &mut Rng) -> Settings {
        let builder = Settings::builder()
            .set("log.dirs", "/data")
            .set("cluster.id", "AAAAAAAAAAAAAAAAAAAAAQ")
            .set("node.id", node)
            .set("offsets.topic.num.partitions", 2)
            .set("transaction.state.log.num.partitions", 2)
            .set("replication.ack", self.ack.name())
            .set("min.insync.replicas", self.min_in_sync)
            .set("broker.session.timeout.ms", SESSION_MS)
            .set("replica.lag.time.max.ms", 2 * SESSION_MS)
            .set("replication.spare.bytes", rng.choice([0, 3000, 1 << 30]).unwrap());
        let builder = if self.has_controller {
            builder
                .set("controller.quorum.voters", format!("100@{}", address(CONTROLLER)))
                .set("cluster.listener", address(node))
                .set("replication.set.size", self.size)
                .set("unclean.leader.election.enable", self.accepts_loss)
        } else {
            let members: Vec<_> = (1..=self.size).map(|node| format!("{node}@{}", address(node))).collect();
            let master = if self.ack == Ack::Async { "ASYNC_MASTER" } else { "SYNC_MASTER" };
            builder
                .set("replication.members", members.join(","))
                .set("brokerRole", if node == 1 { master } else { "SLAVE" })
        };
        let mut settings = builder.build().unwrap();
        let store = settings.store_mut();
        store.segment_bytes = rng.choice([1500, 4000, 100_000]).unwrap();
        store.segment_index_bytes = 32 * rng.choice([16, 1000]).unwrap();
        store.checkpoint_bytes = rng.choice([1000, 10_000, 1 << 30]).unwrap();
        store.erase_deadline_ms = rng.choice([0, 30_000]).unwrap();
        store.cluster_after_ms = rng.choice([Some(0), None]).unwrap();
        store.key_map_bytes = 1 << 12;
        settings
    }
}

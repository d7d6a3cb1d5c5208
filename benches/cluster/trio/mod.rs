//! Three nodes of either broker, each of which is a controller too. Their ids are [`NODES`].
//!
//! Both have [`PROBE_TOPIC`](crate::harness::PROBE_TOPIC), with one partition on all three nodes.

mod kafka;
mod trunkline;

use std::net::SocketAddr;

pub use self::kafka::KafkaTrio;
pub use self::trunkline::{launch, start_set};

pub const NODES: [i32; 3] = [1, 2, 3];

/// What a node does besides leading the partition.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Victim {
    LeaderOnly,
    ControllerToo,
}

pub trait Trio {
    fn address(&self, node: i32) -> SocketAddr;

    fn process_id(&self, node: i32) -> u32;

    /// Waits until all three are in sync, and returns the partition's leader.
    fn settle(&mut self) -> i32;

    /// The node that leads the controllers.
    fn controller(&self) -> i32;

    /// Asks that a node lead the partition. That may come to nothing.
    fn promote(&self, node: i32);

    /// `kill -9`.
    fn kill(&mut self, node: i32);

    fn restart(&mut self, node: i32);

    fn bootstrap(&self) -> String {
        NODES.map(|node| self.address(node).to_string()).join(",")
    }

    fn process_ids(&self) -> Vec<u32> {
        NODES.map(|node| self.process_id(node)).into()
    }

    /// Moves the partition until its leader is of this kind, and returns that.
    fn choose(&mut self, victim: Victim) -> i32 {
        crate::harness::wait_for("the right node to lead", || {
            let (leader, controller) = (self.settle(), self.controller());
            if (leader == controller) == (victim == Victim::ControllerToo) {
                return Some(leader);
            }
            self.promote(if leader == controller { leader % 3 + 1 } else { controller });
            None
        })
    }
}

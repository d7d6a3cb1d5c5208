//! One replica set of Trunkline.

use std::net::SocketAddr;

use super::{NODES, Trio};
use crate::harness::{Cluster, Launch, Layout, wait_for};

pub fn launch() -> Launch {
    std::env::var_os("TRUNKLINE_BIN").into_iter().fold(Launch::new(), Launch::binary)
}

/// With `KEY=VALUE` overrides.
pub fn start_set(settings: &[&str]) -> Cluster {
    Layout::one_set(3).launched_as(settings.iter().copied().fold(launch(), Launch::set)).start()
}

impl Trio for Cluster {
    fn address(&self, node: i32) -> SocketAddr {
        Cluster::address(self, node)
    }

    fn process_id(&self, node: i32) -> u32 {
        self.node(node).process_id()
    }

    fn settle(&mut self) -> i32 {
        self.wait_for_full_isr();
        self.master()
    }

    fn controller(&self) -> i32 {
        let leads = |node: &i32| {
            let log = self.node(*node).log();
            log.rfind("this node leads the controllers") > log.rfind("no longer leads the controllers")
        };
        wait_for("a leader of the controllers", || NODES.into_iter().find(leads))
    }

    fn promote(&self, node: i32) {
        let _ = self.node(node).ask(&["cluster", "promote", &node.to_string()]);
    }

    fn kill(&mut self, node: i32) {
        Cluster::kill(self, node);
    }

    fn restart(&mut self, node: i32) {
        Cluster::restart(self, node);
    }
}

//! What befalls a set: the faults, and what its operator does meanwhile.

use trunkline::unstable::batch::Epoch;
use trunkline::unstable::cluster::controller::Order;
use trunkline::unstable::cluster::member::Host;
use trunkline::unstable::cluster::{Members, ReplicaSet};
use trunkline::unstable::settings::Ack;

use super::plan::{CONTROLLER, MAX_NODES, SESSION_MS};
use super::world::World;

impl World {
    pub fn master(&mut self) -> Option<i32> {
        let epochs =
            self.nodes.iter_mut().filter_map(|(id, node)| Some((node.member.as_mut()?.host().mastery?, *id)));
        epochs.max().map(|(_, id)| id)
    }

    pub fn set(&self) -> Option<&ReplicaSet> {
        self.controller.view.sets.get(&0)
    }

    pub fn strike(&mut self) {
        let any = self.rng.choice(self.nodes.keys().copied().collect::<Vec<_>>()).unwrap();
        let victim = self.master().filter(|_| self.rng.bool()).unwrap_or(any);
        let until_ms = self.now_ms + self.rng.i64(0..3 * SESSION_MS);
        let (kind, node) = (self.rng.u8(..32), self.nodes.get_mut(&victim).unwrap());
        let event = match kind {
            0..5 => {
                node.keeps_page_cache = kind < 2;
                node.machine.disk.cut_power_after(self.rng.u64(0..12));
                if kind < 2 { "kill" } else { "power cut" }
            }
            5 => {
                self.nodes.values().for_each(|it| it.machine.disk.cut_power_after(self.rng.u64(0..4)));
                "power cut everywhere"
            }
            6..8 => {
                node.rests_until_ms = until_ms;
                "pause"
            }
            8..10 => {
                node.disk_busy_until_ms = until_ms;
                "slow disk"
            }
            10..12 => {
                node.member.iter_mut().for_each(|it| it.leave());
                "stop"
            }
            12..18 => self.cut_links(victim),
            18..23 => {
                self.network.cuts.clear();
                "links mended"
            }
            23 => {
                self.network.max_delay_ms = self.rng.choice([0, 10, 40, SESSION_MS / 2]).unwrap();
                self.network.mishap_odds = self.rng.choice([0, 0, 200, 20]).unwrap();
                "links changed"
            }
            24 if self.plan.has_controller => {
                self.controller.conductor = None;
                "controller down"
            }
            25 => {
                node.member.iter_mut().for_each(|it| it.host().store().set_needs_copy(true));
                "damage beyond mending"
            }
            26..28 => self.lose_disk(victim),
            28..30 if self.plan.has_controller => self.change_members(victim),
            _ => self.promote(any),
        };
        self.events.insert(event);
        self.trace(format_args!("fault {kind} at node {victim}; cuts {:?}", self.network.cuts));
        if self.plan.has_controller && self.controller.conductor.is_none() && self.rng.bool() {
            self.elect_a_controller();
        }
    }

    fn cut_links(&mut self, victim: i32) -> &'static str {
        let mut others: Vec<_> =
            self.nodes.keys().copied().chain([CONTROLLER]).filter(|it| *it != victim).collect();
        self.rng.shuffle(&mut others);
        if self.rng.bool() {
            others.truncate(self.rng.usize(1..=others.len()));
        }
        let (is_mute, is_deaf) =
            self.rng.choice([(true, true), (true, true), (true, false), (false, true)]).unwrap();
        for other in others {
            self.network.cuts.extend(
                is_mute.then_some((victim, other)).into_iter().chain(is_deaf.then_some((other, victim))),
            );
        }
        if is_mute && is_deaf { "partition" } else { "one-way partition" }
    }

    /// If a master from before its vote still runs, the two then reach each other and nobody else. Only the fence keeps
    /// them from committing, and chance alone seldom brings this about.
    pub fn leave_with_old_master(&mut self, voter: i32, fence: Option<Epoch>) {
        let is_outvoted = |epoch| Some(epoch) < fence;
        let old_master = self.nodes.iter_mut().find_map(|(id, node)| {
            node.member.as_mut()?.host().mastery.is_some_and(is_outvoted).then_some(*id)
        });
        // One that can hear the others will learn of the election in time.
        let Some(old_master) = old_master.filter(|it| self.network.cuts.contains(&(voter, *it))) else {
            return;
        };
        let others = self.nodes.keys().copied().chain([CONTROLLER]).filter(|it| *it != old_master);
        self.network.cuts = others
            .flat_map(|other| [(voter, other), (other, voter), (old_master, other), (other, old_master)])
            .collect();
        self.note("voter left with the old master");
    }

    pub fn promote(&mut self, node: i32) -> &'static str {
        if self.plan.has_controller {
            self.order(Order::Promote { node, accepts_loss: false });
        } else if let Some(member) = &mut self.nodes.get_mut(&node).unwrap().member {
            member.promote(false);
        }
        "promotion"
    }

    /// Whether no change of members is under way, and no lost disk is yet to be made up for.
    fn is_settled(&mut self) -> bool {
        if !self.plan.has_controller {
            let mut members = self.nodes.values_mut().map(|node| node.member.as_mut());
            return members.all(|it| it.is_some_and(|it| it.host().store().pledge().was_current));
        }
        let present: Members = self.nodes.values().map(|node| node.id).collect();
        let is_whole =
            |set: &ReplicaSet| set.wanted == set.roster.members && set.wanted == &present - &set.removed;
        self.controller.is_idle() && self.set().is_some_and(is_whole)
    }

    /// One at a time, and only where each commit is on two.
    fn lose_disk(&mut self, victim: i32) -> &'static str {
        let size = self.set().map_or(self.nodes.len(), |set| set.wanted.len());
        let is_doubled = match self.plan.ack {
            Ack::Async => false,
            Ack::InSync => self.plan.min_in_sync > 1 && size > 1,
            Ack::Majority => size > 2,
        };
        if !is_doubled || !self.is_settled() {
            return "nothing";
        }
        self.give_new_disk(victim);
        "disk lost"
    }

    fn change_members(&mut self, victim: i32) -> &'static str {
        if !self.is_settled() {
            return "nothing";
        }
        let (set, newcomer) = (self.set().unwrap().clone(), self.nodes.len() as i32 + 1);
        let removed = set.removed.iter().find(|it| self.nodes[&it.node].id == **it);
        match (self.rng.u8(..4), removed) {
            (0, Some(removed)) if self.order(Order::Add { node: removed.node }) => "node added again",
            (0 | 1, _) if newcomer <= MAX_NODES => {
                self.give_new_disk(newcomer);
                // Both at once is how a node is replaced.
                if self.rng.bool() && set.wanted.len() > 1 {
                    self.order(Order::Remove { node: victim });
                }
                "node added"
            }
            _ if self.order(Order::Remove { node: victim }) => "node removed",
            _ => "nothing",
        }
    }
}

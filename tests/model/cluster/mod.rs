//! A replica set under a seed: real members, stores and conductor, on simulated disks, links and time.
//!
//! Each seed is a storm of faults and then a calm. At every moment, nothing that was acknowledged or readable may be
//! lost or changed, and no two masters may commit. In the calm the set must heal by itself, and all logs must agree.

mod controller;
pub mod directed;
mod faults;
mod host;
mod ledger;
mod network;
mod plan;
mod world;

use std::collections::BTreeSet;
use std::ops::Range;

use trunkline::unstable::cluster::Stance;
use trunkline::unstable::cluster::member::{Host, Safeguard};
use trunkline::unstable::settings::Ack;

use self::ledger::{LOST, TWO_MASTERS, visible};
use self::plan::SESSION_MS;
use self::world::World;
use super::{attempt, chosen_seeds};

const STORM_MS: i64 = 25 * SESSION_MS;
const MAX_CALM_MS: i64 = 60 * SESSION_MS;

const EVENTS: &[&str] = &[
    "kill",
    "power cut",
    "power cut everywhere",
    "pause",
    "slow disk",
    "partition",
    "one-way partition",
    "voter left with the old master",
    "controller down",
    "disk lost",
    "node added",
    "node removed",
    "node stopped in order",
    "lone broker joined",
    "master deposed while it ran",
    "segment rewritten",
    "tail cut",
    "log copied",
];

impl World {
    fn live(&mut self) {
        self.found();
        self.is_stormy = true;
        let odds = self.rng.choice([15, 40, 100]).unwrap();
        while self.now_ms < STORM_MS {
            if self.one_in(odds) {
                self.strike();
            }
            self.tick();
        }
        self.calm_down();
        let acknowledged = self.ledger.acknowledged;
        self.wait_until("commits again", |world| world.ledger.acknowledged > acknowledged + 5);
        self.has_clients = false;
        self.wait_until("has one log", |world| world.has_converged());
        self.compare_logs();
    }

    fn calm_down(&mut self) {
        self.trace("calm");
        self.is_stormy = false;
        self.network.cuts.clear();
        (self.network.mishap_odds, self.network.max_delay_ms) = (0, 5);
        self.nodes.values().for_each(|node| node.machine.disk.call_off_faults());
        // A refusal during the storm is out of date.
        self.nodes.values_mut().flat_map(|node| &mut node.member).for_each(|it| _ = it.take_promotion());
        if self.plan.has_controller && self.controller.conductor.is_none() {
            self.elect_a_controller();
        }
    }

    fn wait_until(&mut self, what: &str, condition: impl Fn(&mut World) -> bool) {
        let (deadline_ms, mut visit_ms) = (self.now_ms + MAX_CALM_MS, self.now_ms + 6 * SESSION_MS);
        while !condition(self) {
            assert!(self.now_ms < deadline_ms, "the set never {what}: {:?}", self.set());
            self.tick();
            if self.now_ms >= visit_ms {
                visit_ms += 2 * SESSION_MS;
                self.send_for_the_operator((visit_ms / (2 * SESSION_MS)) as i32 % self.plan.size + 1);
            }
        }
    }

    /// Does only what the runbook says an operator has to.
    fn send_for_the_operator(&mut self, candidate: i32) {
        if !self.plan.has_controller && self.master().is_none() && !self.vouch_for_an_empty_log() {
            self.promote(candidate);
        }
        // A master that was removed stays while it has the only sound log.
        let set = self.set().filter(|set| set.master.is_some_and(|it| !set.wanted.contains(&it)));
        let heir = set.and_then(|set| set.roster.in_sync.intersection(&set.wanted).next()).map(|it| it.node);
        let is_damaged = |node: &i32| {
            self.nodes.get_mut(node).unwrap().member.as_mut().is_some_and(|it| it.host().store().needs_copy())
        };
        if let Some(node) = heir.filter(is_damaged) {
            self.promote(node);
        }
        let is_foreign = |stance: &Stance| matches!(stance, Stance::Replica { trouble: Some(why), .. } if why.contains("its set never had"));
        let stranger =
            self.nodes.values().find(|it| it.reported.as_ref().is_some_and(|it| is_foreign(&it.0.stance)));
        if let Some(node) = stranger.filter(|_| self.plan.accepts_loss).map(|it| it.id.node) {
            self.give_new_disk(node);
        }
    }

    /// A candidate cannot tell a member that never got anything from one that committed alone and lost its disk. The
    /// operator can, and the ledger still allows no loss.
    fn vouch_for_an_empty_log(&mut self) -> bool {
        self.nodes.values_mut().filter_map(|node| node.member.as_mut()).any(|member| {
            let is_in_doubt =
                matches!(member.take_promotion(), Some(Err(why)) if why.contains("has an empty log"));
            if is_in_doubt {
                member.promote(true);
            }
            is_in_doubt
        })
    }

    fn members(&self) -> Vec<i32> {
        let is_member = |id| self.set().is_none_or(|set| !set.removed.contains(id));
        self.nodes.values().filter(|node| is_member(&node.id)).map(|node| node.id.node).collect()
    }

    fn has_converged(&mut self) -> bool {
        let (members, is_staffed) =
            (self.members(), self.set().is_none_or(|set| set.roster.in_sync == set.wanted));
        let mut ends = BTreeSet::new();
        let are_current = members.iter().all(|id| {
            let Some(host) = self.nodes.get_mut(id).unwrap().member.as_mut().map(|it| it.host()) else {
                return false;
            };
            let end = host.store().lock().end();
            ends.insert((host.epochs().last().map(|it| it.epoch), end));
            host.is_serving && host.store().is_committed(end)
        });
        is_staffed && are_current && ends.len() == 1 && self.master().is_some_and(|it| members.contains(&it))
    }

    fn compare_logs(&mut self) {
        for id in self.members() {
            let host = self.nodes.get_mut(&id).unwrap().member.as_mut().unwrap().host();
            self.ledger.check_whole(id, visible(host.broker()).unwrap());
        }
    }
}

/// Returns the kinds of event that happened, and how many writes were acknowledged.
fn explore(seeds: Range<u64>) -> (BTreeSet<&'static str>, u64) {
    let (mut events, mut acknowledged, mut failures) = (BTreeSet::new(), 0, Vec::new());
    for seed in seeds.clone() {
        let mut world = World::new(seed);
        world.is_verbose = seeds.end - seeds.start == 1;
        if let Err(failure) = attempt(|| world.live()) {
            failures.push(format!("MODEL_SEEDS={seed} {:?}: {failure}", world.plan));
        }
        events.append(&mut world.events);
        acknowledged += world.ledger.acknowledged;
        if failures.len() >= 8 {
            break;
        }
    }
    assert!(failures.is_empty(), "\n{}", failures.join("\n"));
    (events, acknowledged)
}

#[test]
fn a_set_loses_nothing_acknowledged_and_heals() {
    let (events, _) = explore(chosen_seeds().unwrap_or(0..100));
    let missed: Vec<_> = EVENTS.iter().filter(|event| !events.contains(*event)).collect();
    assert!(chosen_seeds().is_some() || missed.is_empty(), "no seed reached {missed:?}");
}

/// In each, every member that could take over is damaged.
#[test]
fn a_master_does_not_hand_over_to_itself_for_ever() {
    for seed in [1178, 3066, 8681] {
        let (events, _) = explore(seed..seed + 1);
        assert!(events.contains("damage beyond mending"), "seed {seed} has changed");
    }
}

#[test]
#[ignore = "takes long: cargo test --profile soak --test main ten_thousand -- --ignored --nocapture"]
fn ten_thousand_sets_lose_nothing_acknowledged_and_heal() {
    let seeds = chosen_seeds().unwrap_or(0..10_000);
    let (events, acknowledged) = explore(seeds.clone());
    println!("seeds {seeds:?}: {acknowledged} writes acknowledged, through {events:?}");
}

#[test]
fn leaving_out_the_fence_or_the_truncation_is_noticed() {
    for safeguard in [Safeguard::Fence, Safeguard::Truncation] {
        // Here a single voter is enough for an old master to commit with.
        let is_at_risk = |seed: &u64| {
            let plan = World::new(*seed).plan;
            plan.has_controller && plan.ack == Ack::Majority && plan.size == 3
        };
        let loses_data = |seed: &u64| {
            let mut world = World::new(*seed);
            world.plan.omitted = Some(safeguard);
            attempt(|| world.live())
                .is_err_and(|failure| failure.contains(LOST) || failure.contains(TWO_MASTERS))
        };
        let seed = (0..400).filter(is_at_risk).find(loses_data);
        let seed = seed.unwrap_or_else(|| panic!("no seed misses the {safeguard:?}"));
        println!("without the {safeguard:?}, seed {seed} fails");
        World::new(seed).live();
    }
}

//! One seed's set: its nodes, their links and their controller, moved on a few milliseconds at a time.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use fastrand::Rng;
use trunkline::unstable::broker::Broker;
use trunkline::unstable::cluster::member::{Host, Input, Member, Profile};
use trunkline::unstable::cluster::{self, MemberId, Report};
use trunkline::unstable::store::StoreError;
use trunkline::unstable::store::cleaner::{Pace, Step};
use trunkline::unstable::store::fs::SimulatedFs;

use super::controller::Controller;
use super::host::{Machine, SimulatedHost};
use super::ledger::{Ledger, visible};
use super::network::{Network, Parcel};
use super::plan::{CONTROLLER, Plan, SESSION_MS, address};
use crate::model::run::ManualClock;

const WALL_START_MS: i64 = 1_700_000_000_000;

pub struct Node {
    pub id: MemberId,
    pub machine: Machine,
    /// `None` while it is down.
    pub member: Option<Member<SimulatedHost>>,
    /// It is down, or paused, until then.
    pub rests_until_ms: i64,
    /// Its disk syncs nothing until then.
    pub disk_busy_until_ms: i64,
    /// What a cut of its power amounts to.
    pub keeps_page_cache: bool,
    pub reported: Option<(Report, i64)>,
}

pub struct World {
    pub rng: Rng,
    pub plan: Plan,
    pub now_ms: i64,
    pub nodes: BTreeMap<i32, Node>,
    pub network: Network,
    pub controller: Controller,
    pub ledger: Ledger,
    pub has_clients: bool,
    pub is_stormy: bool,
    /// The kinds of event that have happened.
    pub events: BTreeSet<&'static str>,
    pub is_verbose: bool,
    clock: Arc<ManualClock>,
}

struct Unhurried;

impl Pace for Unhurried {
    fn rest(&mut self) -> Result<(), StoreError> {
        Ok(())
    }
}

impl World {
    pub fn new(seed: u64) -> World {
        let mut rng = Rng::with_seed(seed);
        World {
            plan: Plan::choose(&mut rng),
            rng,
            now_ms: 0,
            nodes: BTreeMap::new(),
            network: Network::default(),
            controller: Controller::default(),
            ledger: Ledger::default(),
            has_clients: true,
            is_stormy: false,
            events: BTreeSet::new(),
            is_verbose: false,
            clock: Arc::new(ManualClock(WALL_START_MS.into())),
        }
    }

    pub fn found(&mut self) {
        self.trace(format_args!("{:?}", self.plan));
        (1..=self.plan.size).for_each(|node| self.give_new_disk(node));
        if self.plan.was_lone {
            let Machine { disk, settings, clock } = self.nodes[&1].machine.clone();
            let broker = Broker::open(settings, Arc::new(disk), clock).unwrap();
            let writes: Vec<_> =
                (0..20).flat_map(|_| self.ledger.write(&broker, &mut self.rng, WALL_START_MS)).collect();
            broker.store.sync().unwrap();
            writes.into_iter().for_each(|write| self.ledger.acknowledge(write));
            self.note("lone broker joined");
        }
        if self.plan.has_controller {
            self.elect_a_controller();
        }
    }

    pub fn give_new_disk(&mut self, node: i32) {
        let (disk, settings) = (SimulatedFs::new(self.rng.u64(..)), self.plan.settings(node, &mut self.rng));
        let new = Node {
            id: MemberId { node, disk: self.rng.u128(1..1_000_000) },
            machine: Machine { disk, settings, clock: self.clock.clone() },
            member: None,
            rests_until_ms: 0,
            disk_busy_until_ms: 0,
            keeps_page_cache: false,
            reported: None,
        };
        self.nodes.insert(node, new);
    }

    pub fn one_in(&mut self, odds: u32) -> bool {
        self.rng.u32(..odds) == 0
    }

    pub fn trace(&self, what: impl Display) {
        if self.is_verbose {
            println!("{:6} {what}", self.now_ms);
        }
    }

    pub fn note(&mut self, event: &'static str) {
        self.trace(event);
        self.events.insert(event);
    }

    pub fn tick(&mut self) {
        self.now_ms += self.rng.i64(1..=SESSION_MS / 25);
        self.clock.0.store(WALL_START_MS + self.now_ms, Relaxed);
        self.run_controller();
        for id in self.nodes.keys().copied().collect::<Vec<_>>() {
            let mut node = self.nodes.remove(&id).unwrap();
            if self.now_ms >= node.rests_until_ms {
                let result = self.run_node(&mut node);
                self.post(&mut node);
                if node.machine.disk.is_off() {
                    self.bring_down(&mut node);
                } else if let Err(error) = result {
                    panic!("node {id} fails on a sound disk: {error}");
                }
            } else if node.member.is_none() {
                while self.network.receive(id, self.now_ms).is_some() {}
            }
            self.nodes.insert(id, node);
        }
    }

    fn bring_down(&mut self, node: &mut Node) {
        node.member = None;
        node.rests_until_ms = self.now_ms + self.rng.choice([0, 50, SESSION_MS, 4 * SESSION_MS]).unwrap();
        self.trace(format_args!("{} is down until {}", node.id, node.rests_until_ms));
        if std::mem::take(&mut node.keeps_page_cache) {
            node.machine.disk.kill_process();
            for &other in self.nodes.keys() {
                let lost = Parcel::ForMember(Input::Lost(node.id.node));
                self.network.send(&mut self.rng, self.now_ms, (node.id.node, other), lost);
            }
            self.network.send(&mut self.rng, self.now_ms, (node.id.node, CONTROLLER), Parcel::Lost(node.id));
        } else {
            node.machine.disk.power_on();
        }
    }

    fn start(&mut self, node: &Node) -> Result<Member<SimulatedHost>, StoreError> {
        let described = cluster::Node {
            disk: node.id.disk,
            set: 0,
            address: address(node.id.node),
            endpoints: Vec::new(),
            rack: None,
            is_serving: false,
        };
        let host = SimulatedHost::open(&node.machine, self.plan.omitted)?;
        let mut profile =
            Profile::new(node.id.node, described, node.machine.settings.cluster().unwrap().clone());
        profile.piece_bytes = self.rng.choice([300, 1000, 1 << 20]).unwrap();
        Ok(Member::new(host, profile, self.now_ms))
    }

    fn run_node(&mut self, node: &mut Node) -> Result<(), StoreError> {
        let (id, now_ms) = (node.id.node, self.now_ms);
        let member = match &mut node.member {
            Some(member) => member,
            None => {
                let member = self.start(node)?;
                node.member.insert(member)
            }
        };
        while let Some(Parcel::ForMember(input)) = self.network.receive(id, now_ms) {
            let host = member.host();
            let (reopenings, end, was_master) =
                (host.reopenings, host.store().lock().end(), host.mastery.is_some());
            member.take(input, now_ms)?;
            let host = member.host();
            if host.reopenings > reopenings && host.store().lock().end() != end {
                let is_cut = host.store().lock().end() < end;
                self.note(if is_cut { "tail cut" } else { "log copied" });
                if self.is_stormy && self.one_in(4) {
                    node.machine.disk.cut_power_after(self.rng.u64(0..10));
                }
            }
            if was_master && host.mastery.is_none() {
                self.note("master deposed while it ran");
            }
        }
        self.step(id, member)?;
        let host = member.host();
        if host.mastery.is_some() && self.has_clients && host.store().has_room() && self.one_in(3) {
            for _ in 0..self.rng.u8(1..4) {
                let write = self.ledger.write(host.broker(), &mut self.rng, WALL_START_MS + now_ms);
                host.waiting.extend(write);
            }
        }
        host.store().write()?;
        self.step(id, member)?;
        if now_ms >= node.disk_busy_until_ms && !self.one_in(3) {
            self.keep_store(member.host())?;
            self.step(id, member)?;
        }
        if member.has_left() {
            self.note("node stopped in order");
            member.host().store().close()?;
            node.keeps_page_cache = true;
            node.machine.disk.cut_power_after(0);
        }
        Ok(())
    }

    /// Lets the member act, and hears what its clients would.
    fn step(&mut self, id: i32, member: &mut Member<SimulatedHost>) -> Result<(), StoreError> {
        for _ in 0..8 {
            let pause_ms = member.step(self.now_ms)?;
            let host = member.host();
            let committed = host.store().committed_position();
            let acknowledged: Vec<_> = host.waiting.extract_if(.., |write| write.end <= committed).collect();
            if self.plan.accepts_loss {
                self.ledger.acknowledged += acknowledged.len() as u64;
            } else {
                if let Some(epoch) = host.mastery.filter(|_| std::mem::take(&mut host.is_new_master)) {
                    self.trace(format_args!("node {id} serves in epoch {epoch}"));
                    self.ledger.welcome_master(id, epoch, host.broker());
                }
                acknowledged.into_iter().for_each(|write| self.ledger.acknowledge(write));
            }
            if pause_ms > 0 {
                break;
            }
        }
        Ok(())
    }

    /// What the store's threads would do.
    fn keep_store(&mut self, host: &SimulatedHost) -> Result<(), StoreError> {
        let store = host.store();
        store.sync()?;
        let result = match self.rng.u8(..100) {
            0..10 => store.upkeep(),
            10..13 => store.clean(WALL_START_MS + self.now_ms, &mut Unhurried).map(|step| {
                if matches!(step, Step::Cleaned(_)) {
                    self.events.insert("segment rewritten");
                }
            }),
            13..16
                if !self.plan.accepts_loss
                    && (host.mastery.is_some() || store.is_committed(store.written_position())) =>
            {
                self.ledger.see(visible(host.broker()).into_iter().flatten());
                Ok(())
            }
            _ => Ok(()),
        };
        if matches!(result, Err(StoreError::Interrupted)) { Ok(()) } else { result }
    }

    fn post(&mut self, node: &mut Node) {
        let (id, now_ms) = (node.id.node, self.now_ms);
        let Some(host) = node.member.as_mut().map(Member::host) else { return };
        for (to, letter, payload) in host.outbox.drain(..) {
            self.network.send(
                &mut self.rng,
                now_ms,
                (id, to),
                Parcel::ForMember(Input::Letter(letter, payload)),
            );
        }
        let Some(report) = &host.report else { return };
        let is_news = node.reported.as_ref().is_none_or(|(earlier, _)| report.is_news_after(earlier));
        if is_news || node.reported.as_ref().is_some_and(|(_, ms)| now_ms - ms >= SESSION_MS / 10) {
            if is_news {
                self.trace(format_args!("node {id}: {:?} {:?}", report.ballot, report.stance));
            }
            node.reported = Some((report.clone(), now_ms));
            self.network.send(&mut self.rng, now_ms, (id, CONTROLLER), Parcel::Report(report.clone()));
            // The moments after a vote, a proposal or a takeover are those in which a fault does most harm.
            if is_news && self.is_stormy && self.one_in(25) {
                node.machine.disk.cut_power_after(self.rng.u64(0..6));
            }
            if is_news && self.is_stormy && self.one_in(2) {
                self.leave_with_old_master(id, report.ballot.fence);
            }
        }
    }
}

//! Scenarios that go straight to what a member's own syncs are for, with the power cut at any point.

use std::sync::Arc;

use trunkline::unstable::batch::Epoch;
use trunkline::unstable::broker::Broker;
use trunkline::unstable::cluster::member::{Host, Input, Member, Profile};
use trunkline::unstable::store::fs::SimulatedFs;
use trunkline::unstable::store::{Pledge, Position, Staging};

use super::host::{Machine, SimulatedHost};
use super::ledger::{Ledger, visible};
use super::plan::Plan;
use super::world::World;
use crate::model::run::Run;

pub const BROKEN_PROMISE: &str = "a member's promise is broken|is damaged";
const BROKEN: &str = "a member's promise is broken";

fn machine(run: &mut Run, disk: SimulatedFs) -> Machine {
    let plan = Plan { has_controller: true, ..Plan::choose(&mut run.rng) };
    let mut settings = plan.settings(1, &mut run.rng);
    settings.store_mut().segment_bytes = 1500;
    Machine { disk, settings, clock: run.clock.clone() }
}

fn open(machine: &Machine) -> Broker {
    machine.open().unwrap_or_else(|error| panic!("{error}"))
}

/// Writes as a master that commits nothing. Returns the end of the log.
fn write(run: &mut Run, broker: &Broker) -> Position {
    let mut ledger = Ledger::default();
    (0..20).for_each(|_| _ = ledger.write(broker, &mut run.rng, 0));
    broker.store.write().unwrap();
    broker.store.lock().end()
}

fn lead(run: &mut Run, machine: &Machine) -> Broker {
    let broker = open(machine);
    broker.begin_epoch(Epoch(0)).unwrap();
    write(run, &broker);
    broker.store.sync().unwrap();
    broker
}

/// The start that carries out an order may be cut short, and the power is cut again after one that was not.
fn carry_out(run: &mut Run, machine: &Machine) -> Broker {
    if run.rng.bool() {
        machine.disk.power_on();
        machine.disk.cut_power_after(run.rng.u64(1..60));
        let _ = machine.open();
        machine.disk.power_on();
    }
    machine.disk.kill_process();
    // A start syncs the directories for its own ends, so only a cut before that shows what the order left unsynced.
    machine.disk.cut_power_after(run.rng.u64(1..60));
    let _ = machine.open();
    machine.disk.power_on();
    open(machine)
}

pub fn pledge_and_a_cut(run: &mut Run) {
    let machine = machine(run, run.disk.clone());
    let pledge = Pledge { fence: Some(Epoch(7)), ..Pledge::default() };
    open(&machine).store.set_pledge(pledge).unwrap();
    machine.disk.power_on();
    assert_eq!(open(&machine).store.pledge(), pledge, "{BROKEN}");
}

pub fn vote_and_a_cut(run: &mut Run) {
    let mut world = World::new(0);
    world.plan.has_controller = true;
    world.found();
    while world.set().is_none() {
        world.tick();
    }
    let (view, machine) = (world.controller.view, machine(run, run.disk.clone()));
    let host = SimulatedHost::open(&machine, None).unwrap();
    host.broker().begin_epoch(Epoch(0)).unwrap();
    write(run, host.broker());
    let profile = Profile::new(1, view.nodes[&1].clone(), machine.settings.cluster().unwrap().clone());
    let mut member = Member::new(host, profile, 0);
    member.take(Input::View(Arc::new(view)), 0).unwrap();
    let vote = member.host().report.clone().unwrap().ballot;
    assert!(vote.fence.is_some() && vote.end == member.host().store().lock().end());
    machine.disk.power_on();
    assert_eq!(open(&machine).store.lock().end(), vote.end, "{BROKEN}");
}

pub fn truncation_and_a_cut(run: &mut Run) {
    let machine = machine(run, run.disk.clone());
    let broker = lead(run, &machine);
    let kept = broker.store.lock().end();
    write(run, &broker);
    broker.store.sync().unwrap();
    assert!(broker.store.order_cut(kept).unwrap());
    assert_eq!(carry_out(run, &machine).store.lock().end(), kept, "{BROKEN}");
}

pub fn copy_and_a_cut(run: &mut Run) {
    let (source, machine) = (machine(run, SimulatedFs::new(0)), machine(run, run.disk.clone()));
    let (master, replica) = (lead(run, &source), lead(run, &machine));
    let mut snapshot = master.store.snapshot();
    let mut staging = Staging::begin(&replica.store, snapshot.files.clone()).unwrap().unwrap();
    while let Some(bytes) = snapshot.read(&master.store).unwrap() {
        staging.write(&replica.store, &bytes).unwrap();
    }
    staging.order_switch(&replica.store, snapshot.end, Position(0)).unwrap();
    let replica = carry_out(run, &machine);
    [&master, &replica].into_iter().for_each(|it| it.store.limit_commits(snapshot.end));
    assert_eq!((replica.epochs(), visible(&replica)), (master.epochs(), visible(&master)), "{BROKEN}");
}

#[test]
fn a_member_keeps_its_promises_through_power_cuts() {
    for scenario in [pledge_and_a_cut, vote_and_a_cut, truncation_and_a_cut, copy_and_a_cut] {
        (0..40).for_each(|seed| scenario(&mut Run::new(seed)));
    }
}

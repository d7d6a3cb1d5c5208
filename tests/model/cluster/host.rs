//! A real broker on a simulated disk, as a member's host.

use std::sync::Arc;

use bytes::Bytes;
use tokio::sync::watch;
use trunkline::Settings;
use trunkline::unstable::batch::Epoch;
use trunkline::unstable::broker::{Broker, State};
use trunkline::unstable::cluster::link::{Caller, Dialer};
use trunkline::unstable::cluster::member::{Host, Letter, Safeguard};
use trunkline::unstable::cluster::{Peers, Report, Routes};
use trunkline::unstable::store::fs::SimulatedFs;
use trunkline::unstable::store::{EpochStart, Store, StoreError};

use super::ledger::Unacknowledged;
use super::plan::node_at;
use crate::model::run::ManualClock;

/// What outlasts a process.
#[derive(Clone)]
pub struct Machine {
    pub disk: SimulatedFs,
    pub settings: Settings,
    pub clock: Arc<ManualClock>,
}

impl Machine {
    pub fn open(&self) -> Result<Broker, StoreError> {
        let caller = Arc::new(Caller::new(Arc::new(Dialer::new(&self.settings).unwrap())));
        let peers = Peers { routes: watch::channel(Arc::default()).1, caller };
        Broker::open_member(self.settings.clone(), Arc::new(self.disk.clone()), self.clock.clone(), peers)
    }
}

pub struct SimulatedHost {
    machine: Machine,
    broker: Option<Broker>,
    omitted: Option<Safeguard>,
    /// The epoch in which it takes writes.
    pub mastery: Option<Epoch>,
    /// It has taken over, and the world has yet to look at its log.
    pub is_new_master: bool,
    pub is_serving: bool,
    pub waiting: Vec<Unacknowledged>,
    pub report: Option<Report>,
    pub outbox: Vec<(i32, Letter, Bytes)>,
    pub reopenings: u32,
}

impl SimulatedHost {
    pub fn open(machine: &Machine, omitted: Option<Safeguard>) -> Result<Self, StoreError> {
        Ok(Self {
            broker: Some(machine.open()?),
            machine: machine.clone(),
            omitted,
            mastery: None,
            is_new_master: false,
            is_serving: false,
            waiting: Vec::new(),
            report: None,
            outbox: Vec::new(),
            reopenings: 0,
        })
    }

    pub fn broker(&self) -> &Broker {
        self.broker.as_ref().unwrap()
    }
}

impl Host for SimulatedHost {
    type Machine = State;

    fn store(&self) -> &Store<State> {
        &self.broker().store
    }

    fn epochs(&self) -> Vec<EpochStart> {
        self.broker().epochs()
    }

    fn begin_epoch(&mut self, epoch: Epoch) -> Result<(), StoreError> {
        self.broker().begin_epoch(epoch)
    }

    fn publish(&mut self, report: Report, routes: Routes, is_current: bool) {
        let mastery = routes.mastery.map(|it| it.epoch);
        if self.mastery.is_none() && mastery.is_some() {
            self.broker().take_over();
            self.is_new_master = true;
        }
        (self.mastery, self.is_serving, self.report) = (mastery, is_current, Some(report));
    }

    fn is_serving(&self) -> bool {
        self.is_serving
    }

    fn is_drained(&self) -> bool {
        self.waiting.is_empty()
    }

    fn stop_serving(&mut self) {
        (self.mastery, self.is_serving, self.is_new_master) = (None, false, false);
        self.waiting.clear();
    }

    fn reopen(&mut self) -> Result<(), StoreError> {
        self.stop_serving();
        self.reopenings += 1;
        self.broker.take().unwrap().store.close()?;
        self.broker = Some(self.machine.open()?);
        Ok(())
    }

    fn send(&mut self, address: &str, letter: Letter, payload: Bytes) {
        if !self.machine.disk.is_off() {
            self.outbox.push((node_at(address), letter, payload));
        }
    }

    fn omits(&self, safeguard: Safeguard) -> bool {
        self.omitted == Some(safeguard)
    }
}

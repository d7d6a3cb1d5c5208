//! What a [`Member`](crate::cluster::member::Member) acts through in a real process.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::watch;

use super::doors::Doors;
use super::error::Cause;
use super::life::Life;
use crate::batch::Epoch;
use crate::broker::{Broker, Clock, State};
use crate::cluster::courier::Courier;
use crate::cluster::link::{Caller, Channel, Dialer, Link};
use crate::cluster::member::{Host, Letter};
use crate::cluster::{Desk, Inbox, Peers, Report, Routes, mending};
use crate::kafka::Service;
use crate::settings::Settings;
use crate::store::fs::DiskFs;
use crate::store::{EpochStart, Store, StoreError, Wound};

/// Passes the links that concern the broker to its present life, so that they end with it.
#[derive(Default)]
pub(super) struct Hatch(Mutex<Option<Receivers>>);

type Receivers = (Handle, Arc<Service>, Arc<Broker>);

impl Hatch {
    pub fn pass(&self, link: Link) {
        let Some((handle, service, broker)) = &*self.0.lock() else { return };
        match link.channel {
            Channel::Forward => _ = handle.spawn(service.clone().serve_forwarded(link)),
            Channel::Sets => _ = handle.spawn(broker.clone().serve_set_link(link)),
            Channel::Mending => _ = handle.spawn(mending::answer(link, broker.store.clone())),
            _ => {}
        }
    }
}

/// What outlasts a life.
pub(super) struct Fittings {
    pub settings: Settings,
    pub clock: Arc<dyn Clock>,
    pub dialer: Arc<Dialer>,
    /// The runtime that the node's links are on.
    pub links: Handle,
    pub doors: Doors,
    pub courier: Courier,
    pub inbox: Arc<Inbox>,
    pub hatch: Arc<Hatch>,
    pub reports: watch::Sender<Option<Report>>,
}

pub(super) struct NodeHost {
    pub fittings: Fittings,
    /// `None` only while it is opened anew.
    tenure: Option<Tenure>,
}

struct Tenure {
    life: Life,
    routes: watch::Sender<Arc<Routes>>,
    is_serving: bool,
    has_stopped: bool,
    is_drained: Arc<AtomicBool>,
}

impl Fittings {
    /// Damage that recovery meets is mended from a peer, if one can help.
    fn recover(&self, peers: &Peers) -> Result<Broker, Cause> {
        let mut last = None;
        loop {
            let error = match Broker::open_member(
                self.settings.clone(),
                Arc::new(DiskFs),
                self.clock.clone(),
                peers.clone(),
            ) {
                Err(error) if error.is_damage() => error,
                other => return Ok(other?),
            };
            let wound = Wound::of(&error).filter(|wound| last.replace(wound.clone()).as_ref() != Some(wound));
            if wound.map(|wound| self.links.block_on(self.mend(&wound))).transpose()?.flatten().is_none() {
                return Err(Cause::Unmended(error));
            }
        }
    }

    async fn mend(&self, wound: &Wound) -> Result<Option<usize>, StoreError> {
        let cluster = self.settings.cluster.as_ref().expect("a member has a cluster");
        let caller = Arc::new(Caller::new(self.dialer.clone()));
        let view = Desk::new(cluster, caller.clone()).overview().await.unwrap_or_default().view;
        mending::mend(wound, &caller, &view.addresses_beside(self.settings.node_id, cluster.set)).await
    }

    fn open(&mut self, routes: Routes) -> Result<Tenure, Cause> {
        let routes = watch::Sender::new(Arc::new(routes));
        let peers = Peers { routes: routes.subscribe(), caller: Arc::new(Caller::new(self.dialer.clone())) };
        let broker = self.recover(&peers)?;
        let inbox = self.inbox.clone();
        broker.store.observe(move || inbox.ring());
        let life = Life::begin(broker, self.clock.clone())?;
        life.handle.spawn(mending::watch(life.broker.store.clone(), peers));
        self.doors.open_to_operators(&life, Some(self.reports.subscribe()))?;
        *self.hatch.0.lock() = Some((life.handle.clone(), life.service.clone(), life.broker.clone()));
        Ok(Tenure { life, routes, is_serving: false, has_stopped: false, is_drained: Arc::default() })
    }
}

/// What would have kept the node from starting has come about while it ran.
fn give_up(cause: Cause) -> ! {
    tracing::error!("stopping: {cause}");
    std::process::exit(1)
}

impl NodeHost {
    pub fn open(mut fittings: Fittings) -> Result<Self, Cause> {
        Ok(Self { tenure: Some(fittings.open(Routes::default())?), fittings })
    }

    fn tenure(&self) -> &Tenure {
        self.tenure.as_ref().expect("the broker is open")
    }

    fn broker(&self) -> &Broker {
        &self.tenure().life.broker
    }
}

impl Host for NodeHost {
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

    fn publish(&mut self, mut report: Report, routes: Routes, is_current: bool) {
        let tenure = self.tenure.as_mut().expect("the broker is open");
        let (life, earlier) = (&tenure.life, tenure.routes.borrow().clone());
        let turn = (earlier.mastery.is_some(), routes.mastery.is_some());
        if turn == (false, true) {
            life.broker.take_over();
        }
        if !Arc::ptr_eq(&earlier.view, &routes.view) || earlier.mastery != routes.mastery {
            tenure.routes.send_replace(Arc::new(routes));
        }
        match turn {
            (false, true) => life.spawn_timers(),
            (true, false) => {
                let (service, is_drained) = (life.service.clone(), tenure.is_drained.clone());
                life.handle.spawn(async move {
                    service.drain().await;
                    is_drained.store(true, SeqCst);
                });
            }
            _ => {}
        }
        // A set other than the first has no catalog until its master has copied it.
        let has_catalog = || life.broker.read_catalog(|catalog| catalog.is_initialised()).value;
        if is_current && !tenure.is_serving && !tenure.has_stopped && has_catalog() {
            self.fittings.doors.open_to_clients(life).unwrap_or_else(|cause| give_up(cause));
            tracing::info!("this node has caught up with its set, and takes clients");
            (tenure.is_serving, report.node.is_serving) = (true, true);
        }
        self.fittings.reports.send_replace(Some(report));
    }

    fn is_serving(&self) -> bool {
        self.tenure().is_serving
    }

    fn is_drained(&self) -> bool {
        self.tenure().is_drained.load(SeqCst)
    }

    fn stop_serving(&mut self) {
        *self.fittings.hatch.0.lock() = None;
        if let Some(tenure) = &mut self.tenure {
            (tenure.is_serving, tenure.has_stopped) = (false, true);
            tenure.life.stop_serving();
        }
    }

    fn reopen(&mut self) -> Result<(), StoreError> {
        self.stop_serving();
        let view = self.tenure().routes.borrow().view.clone();
        self.tenure = None;
        self.tenure =
            Some(self.fittings.open(Routes { view, mastery: None }).unwrap_or_else(|cause| give_up(cause)));
        Ok(())
    }

    fn send(&mut self, address: &str, letter: Letter, payload: Bytes) {
        self.fittings.courier.send(address, letter, payload);
    }
}

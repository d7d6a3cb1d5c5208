//! A node of a cluster: its listener for other nodes, its controller if it has one, and its member's thread.
//!
//! All links run on a runtime of their own, which lasts as long as the node, so clients cannot starve them.

use std::net::SocketAddr;
use std::sync::Arc;
use std::thread::JoinHandle;

use tokio::runtime::Runtime;
use tokio::sync::{Semaphore, watch};

use super::doors::Doors;
use super::error::{Cause, taken};
use super::host::{Fittings, Hatch, NodeHost};
use crate::broker::{Clock, SystemClock};
use crate::cluster::controller::{Controller, attend};
use crate::cluster::courier::Courier;
use crate::cluster::link::{Channel, Dialer, Link};
use crate::cluster::member::{Host, Input, Member, Profile};
use crate::cluster::{Event, Inbox, Node, desk};
use crate::server::Bound;
use crate::settings::{Authority, ClusterSettings, Settings};
use crate::store::fs::{DiskFs, Urgency};

/// The most links that other nodes may hold to this one.
const MAX_LINKS: usize = 4096;
const LINK_THREADS: usize = 2;

/// Dropping it hands over whatever the node leads, and blocks until that is done or given up.
pub(super) struct ClusterNode {
    /// Of the Kafka listeners; or of the cluster listener, if it is only a controller.
    pub addresses: Vec<SocketAddr>,
    pub admin_address: Option<SocketAddr>,
    switchboard: Switchboard,
    member: Option<JoinHandle<Member<NodeHost>>>,
    runtime: Option<Runtime>,
}

/// Takes each link to what it is meant for.
#[derive(Clone)]
struct Switchboard {
    controller: Option<Arc<Controller>>,
    inbox: Arc<Inbox>,
    hatch: Arc<Hatch>,
    is_under_operator: bool,
}

impl Switchboard {
    async fn connect(self, link: Link) {
        match (link.channel, self.controller) {
            (Channel::Shipping, _) => self.inbox.take_letters(link).await,
            (Channel::Orders, _) if self.is_under_operator => desk::answer(link, &self.inbox).await,
            (Channel::Raft | Channel::Heartbeat | Channel::Orders, Some(controller)) => {
                controller.serve(link).await
            }
            _ => self.hatch.pass(link),
        }
    }
}

impl ClusterNode {
    pub fn start(settings: Settings, cluster: ClusterSettings) -> Result<Self, Cause> {
        let taken = taken(&cluster.host, cluster.port, "`cluster.listener`");
        let bound = Bound::new(&cluster.host, cluster.port).map_err(&taken)?;
        let doors = cluster.is_broker.then(|| Doors::bind(&settings)).transpose()?;
        let dialer = Arc::new(Dialer::new(&settings)?);
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .thread_name("links")
            .worker_threads(LINK_THREADS)
            .on_thread_start(|| Urgency::Awaited.adopt())
            .enable_all()
            .build()?;
        let handle = runtime.handle().clone();
        let is_under_operator = matches!(cluster.authority, Authority::Operator { .. });
        let mut node = Self {
            addresses: vec![bound.address()?],
            admin_address: None,
            switchboard: Switchboard {
                controller: None,
                inbox: Arc::default(),
                hatch: Arc::default(),
                is_under_operator,
            },
            member: None,
            runtime: Some(runtime),
        };
        // The broker comes first, since it refuses a directory that is another's, or in use.
        if let Some(doors) = doors {
            node.start_member(&settings, &cluster, doors, &dialer)?;
        }
        if cluster.is_voter {
            let controller =
                handle.block_on(Controller::start(&settings, Arc::new(DiskFs), dialer.clone()))?;
            node.switchboard.controller = Some(controller);
        }
        let (switchboard, _entered) = (node.switchboard.clone(), handle.enter());
        let (listening, _) = bound.listen().map_err(&taken)?;
        listening.accept(Arc::new(Semaphore::new(MAX_LINKS)), move |stream, _| {
            let (switchboard, dialer) = (switchboard.clone(), dialer.clone());
            async move {
                if let Ok(link) = dialer.accept(stream).await {
                    switchboard.connect(link).await;
                }
            }
        });
        Ok(node)
    }

    fn start_member(
        &mut self,
        settings: &Settings,
        cluster: &ClusterSettings,
        doors: Doors,
        dialer: &Arc<Dialer>,
    ) -> Result<(), Cause> {
        let handle = self.runtime.as_ref().expect("it has just started").handle().clone();
        let (inbox, clock) = (self.switchboard.inbox.clone(), Arc::new(SystemClock::default()));
        let (reports, reported) = watch::channel(None);
        let host = NodeHost::open(Fittings {
            settings: settings.clone(),
            clock: clock.clone(),
            dialer: dialer.clone(),
            links: handle.clone(),
            doors,
            courier: Courier::new(dialer.clone(), handle.clone(), cluster.session_ms),
            inbox: inbox.clone(),
            hatch: self.switchboard.hatch.clone(),
            reports,
        })?;
        let doors = &host.fittings.doors;
        (self.addresses, self.admin_address) = (doors.addresses.clone(), doors.admin_address);
        let node = Node {
            disk: host.store().identity().disk_id,
            set: cluster.set,
            address: cluster.advertised.clone(),
            endpoints: doors.endpoints(settings),
            rack: settings.rack.clone(),
            is_serving: false,
        };
        if let Authority::Controller { voters } = &cluster.authority {
            let inbox = inbox.clone();
            let on_view = move |view| inbox.put(Event::Input(Input::View(view)));
            handle.spawn(attend(dialer.clone(), voters.clone(), cluster.session_ms, reported, on_view));
        }
        let member =
            Member::new(host, Profile::new(settings.node_id, node, cluster.clone()), clock.steady_ms());
        let run = move || inbox.drive(member, || clock.steady_ms());
        self.member = Some(std::thread::Builder::new().name("member".to_owned()).spawn(run)?);
        Ok(())
    }
}

impl Drop for ClusterNode {
    fn drop(&mut self) {
        self.switchboard.inbox.put(Event::Leave);
        let mut member = self.member.take().and_then(|thread| thread.join().ok());
        member.iter_mut().for_each(|it| it.host().stop_serving());
        // The others go on without this node once its links end, and need not wait for its store to close.
        if let Some((runtime, controller)) = self.runtime.take().zip(self.switchboard.controller.take()) {
            runtime.block_on(controller.stop());
        }
        drop(member);
    }
}

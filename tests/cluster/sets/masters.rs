//! Two masters in this process. The test publishes their routes, and decides when a link is served.

use std::sync::Arc;
use std::time::Duration;

use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use trunkline::Settings;
use trunkline::unstable::batch::Epoch;
use trunkline::unstable::broker::{Broker, Clock, State};
use trunkline::unstable::cluster::link::{Caller, Dialer, Link};
use trunkline::unstable::cluster::{Mastery, MemberId, Node, Peers, ReplicaSet, Roster, Routes, Rules, View};
use trunkline::unstable::settings::Ack;
use trunkline::unstable::store::fs::SimulatedFs;
use trunkline::unstable::store::{Position, Threads};

use crate::harness::Cluster;

pub struct Master {
    pub broker: Arc<Broker>,
    pub disk: SimulatedFs,
    pub clock: Arc<Hands>,
    pub epoch: Epoch,
    routes: watch::Sender<Arc<Routes>>,
    dialer: Arc<Dialer>,
    listener: TcpListener,
    _threads: Threads<State>,
}

/// It stands still.
#[derive(Default)]
pub struct Hands(pub std::sync::atomic::AtomicI64);

impl Clock for Hands {
    fn wall_ms(&self) -> i64 {
        1_700_000_000_000 + self.steady_ms()
    }

    fn steady_ms(&self) -> i64 {
        self.0.load(std::sync::atomic::Ordering::Relaxed)
    }
}

/// Fails in place of waiting for ever.
pub async fn soon<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(60), work).await.expect("it never happened")
}

impl Master {
    pub async fn open(set: u32, epoch: i32, disk: SimulatedFs) -> Master {
        let settings = Settings::builder()
            .set("log.dirs", "/data")
            .set("node.id", set + 1)
            .set("cluster.id", Cluster::ID)
            .set("controller.quorum.voters", "101@127.0.0.1:1")
            .set("cluster.listener", "127.0.0.1:2")
            .set("replication.set", set)
            .set("replication.ack", "majority")
            .set("offsets.topic.num.partitions", 2)
            .set("mappedFileSizeCommitLog", 4 << 20)
            .set("log.cleaner.backoff.ms", 10)
            .build()
            .unwrap();
        let (dialer, clock) = (Arc::new(Dialer::new(&settings).unwrap()), Arc::<Hands>::default());
        let (routes, epoch) = (watch::Sender::default(), Epoch(epoch));
        let peers = Peers { routes: routes.subscribe(), caller: Arc::new(Caller::new(dialer.clone())) };
        let broker =
            Arc::new(Broker::open_member(settings, Arc::new(disk.clone()), clock.clone(), peers).unwrap());
        broker.store.limit_commits(Position(u64::MAX));
        broker.begin_epoch(epoch).unwrap();
        broker.take_over();
        let time = clock.clone();
        let _threads = Threads::start(&broker.store, move || time.wall_ms()).unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        Master { broker, disk, clock, epoch, routes, dialer, listener, _threads }
    }

    /// Tells it that these are the masters, in the order of their sets.
    pub fn see(&self, masters: [&Master; 2]) {
        let mut view = View::default();
        for (set, master) in (0..).zip(masters) {
            let (node, address) = (set as i32 + 1, master.listener.local_addr().unwrap().to_string());
            let (member, endpoints) = (MemberId { node, disk: 0 }, Vec::new());
            view.nodes.insert(node, Node { disk: 0, set, address, endpoints, rack: None, is_serving: true });
            let rules = Rules { ack: Ack::Majority, min_in_sync: 1, accepts_loss: false };
            let roster = Roster { version: 0, rules, members: [member].into(), in_sync: [member].into() };
            let recorded = ReplicaSet {
                epoch: master.epoch,
                master: Some(member),
                former: None,
                successor: None,
                wanted: roster.members.clone(),
                roster,
                removed: Default::default(),
                lossy_elections: 0,
                last_lossy_epoch: None,
            };
            view.sets.insert(set, recorded);
        }
        let mastery = Some(Mastery { epoch: self.epoch, in_sync: Vec::new(), can_commit: true });
        self.routes.send_replace(Arc::new(Routes { view: Arc::new(view), mastery }));
    }

    /// The next link that another master opens. Its letter waits until the link is served.
    pub async fn accept(&self) -> Link {
        let (stream, _) = soon(self.listener.accept()).await.unwrap();
        self.dialer.accept(stream).await.unwrap()
    }

    /// The same, once its letter has arrived.
    pub async fn accept_with_letter(&self) -> Link {
        let socket = soon(self.listener.accept()).await.unwrap().0.into_std().unwrap();
        let [own, twin] = [socket.try_clone().unwrap(), socket].map(|it| TcpStream::from_std(it).unwrap());
        let link = self.dialer.accept(own).await.unwrap();
        soon(twin.peek(&mut [0])).await.unwrap();
        link
    }

    pub async fn serve_next(&self) -> tokio::task::JoinHandle<()> {
        tokio::spawn(self.broker.clone().serve_set_link(self.accept().await))
    }

    /// Moves it to a new address, for which the others give up on what they have sent to the old.
    pub async fn move_on(&mut self) {
        self.listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    }
}

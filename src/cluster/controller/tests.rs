//! Real controllers on loopback and simulated disks, attended by brokers that only report.

use std::collections::BTreeMap;
use std::net::TcpListener as StdListener;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::{JoinHandle, JoinSet};

use super::attendance::Attendance;
use super::inquiry::Standing;
use super::*;
use crate::cluster::link::{Caller, Dialer};
use crate::cluster::{Ballot, MemberId, Node, Report, Rules, Stance, View};
use crate::settings::{Ack, Addresses, Settings};
use crate::store::Position;
use crate::store::fs::SimulatedFs;

const SESSION_MS: i64 = 1000;

async fn eventually<T>(what: &str, mut attempt: impl AsyncFnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(60);
    loop {
        if let Some(found) = attempt().await {
            return found;
        }
        assert!(Instant::now() < deadline, "waited in vain for {what}");
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

/// Of a broker whose set is never founded, so that the view changes only as the test says.
fn report(node: i32, rack: &str) -> Report {
    let (address, rack) = (format!("127.0.0.1:{node}"), Some(rack.to_owned()));
    Report {
        id: MemberId { node, disk: 1 },
        node: Node { disk: 1, set: 0, address, endpoints: Vec::new(), rack, is_serving: true },
        rules: Rules { ack: Ack::Majority, min_in_sync: 2, accepts_loss: false },
        set_size: 9,
        ballot: Ballot { fence: None, last_epoch: None, end: Position(0), was_cut: false },
        stance: Stance::Replica { is_forsaken: false, trouble: None },
        is_leaving: false,
    }
}

struct Broker {
    node: i32,
    reports: watch::Sender<Option<Report>>,
    views: watch::Receiver<Arc<View>>,
    _task: JoinSet<()>,
}

impl Broker {
    /// Makes a change to the view, and waits until it has come back.
    async fn move_to(&self, rack: &str) {
        // It is news, and so is sent at once.
        let is_leaving = self.reports.borrow().as_ref().is_some_and(|it| !it.is_leaving);
        self.reports.send_replace(Some(Report { is_leaving, ..report(self.node, rack) }));
        eventually("the view", async || {
            (rack_of(&self.views.borrow(), self.node) == Some(rack)).then_some(())
        })
        .await;
    }
}

fn rack_of(view: &View, node: i32) -> Option<&str> {
    view.nodes.get(&node)?.rack.as_deref()
}

struct Place {
    /// It stays bound, so that nobody else gets the port.
    listener: StdListener,
    disk: SimulatedFs,
    task: JoinHandle<()>,
    controller: Option<Arc<Controller>>,
}

struct Quorum {
    places: BTreeMap<i32, Place>,
    /// What the next node to start has in its settings.
    listed: Vec<i32>,
}

impl Quorum {
    fn of(listed: &[i32]) -> Self {
        let place = |node| {
            let listener = StdListener::bind("127.0.0.1:0").unwrap();
            listener.set_nonblocking(true).unwrap();
            let task = serve(&listener, None);
            (node, Place { listener, disk: SimulatedFs::new(node as u64), task, controller: None })
        };
        Self { places: (1..=4).map(place).collect(), listed: listed.to_vec() }
    }

    async fn started(listed: &[i32]) -> Self {
        let mut quorum = Self::of(listed);
        for node in listed {
            quorum.start(*node).await;
        }
        quorum.settled().await;
        quorum
    }

    fn voters(&self) -> Addresses {
        self.listed
            .iter()
            .map(|node| (*node, self.places[node].listener.local_addr().unwrap().to_string()))
            .collect()
    }

    fn settings(&self, node: i32) -> Settings {
        let voters: Vec<_> =
            self.voters().iter().map(|(node, address)| format!("{node}@{address}")).collect();
        let builder =
            Settings::builder().set("controller.quorum.voters", voters.join(",")).set("node.id", node);
        let builder = builder.set("cluster.id", "one").set("cluster.listener", "127.0.0.1:1");
        let builder = builder.set("log.dirs", "/data").set("replication.ack", "majority");
        builder.set("broker.session.timeout.ms", SESSION_MS).build().unwrap()
    }

    fn dialer(&self, node: i32) -> Arc<Dialer> {
        Arc::new(Dialer::new(&self.settings(node)).unwrap())
    }

    async fn start(&mut self, node: i32) {
        let (settings, dialer) = (self.settings(node), self.dialer(node));
        let place = self.places.get_mut(&node).unwrap();
        let controller =
            Controller::start(&settings, Arc::new(place.disk.clone()), dialer.clone()).await.unwrap();
        place.controller = Some(controller.clone());
        std::mem::replace(&mut place.task, serve(&place.listener, Some((controller, dialer)))).abort();
    }

    /// It says no goodbye, and its power is cut.
    async fn crash(&mut self, node: i32) {
        let place = self.places.get_mut(&node).unwrap();
        std::mem::replace(&mut place.task, serve(&place.listener, None)).abort();
        place.controller.take().unwrap().halt().await;
        place.disk.power_on();
    }

    async fn wipe(&mut self, node: i32) {
        self.crash(node).await;
        self.places.get_mut(&node).unwrap().disk = SimulatedFs::new(0);
    }

    fn controller(&self, node: i32) -> &Controller {
        self.places[&node].controller.as_ref().unwrap()
    }

    fn broker(&self, node: i32) -> Broker {
        let ((reports, watched), (sender, views)) = (watch::channel(None), watch::channel(Arc::default()));
        let mut task = JoinSet::new();
        let on_view = move |view| _ = sender.send_replace(view);
        task.spawn(attend(self.dialer(node), self.voters(), SESSION_MS, watched, on_view));
        Broker { node, reports, views, _task: task }
    }

    async fn inspect(&self) -> Result<Overview, String> {
        inspect(&Caller::new(self.dialer(99)), &self.voters()).await
    }

    /// Waits until the voters are those that are listed, and each that runs has its vote under its present id.
    async fn settled(&self) -> Overview {
        eventually("the quorum to settle", async || {
            let overview = self.inspect().await.ok()?;
            let metrics = self.places[&overview.leader?].controller.as_ref()?.metrics();
            let [voters] = &metrics.committed_membership_config.membership().get_joint_config()[..] else {
                return None;
            };
            let mut running = self.listed.iter().filter_map(|node| self.places[node].controller.as_ref());
            let is_listed = voters.iter().map(|it| it.node).eq(self.listed.iter().copied());
            let has_all = |it: &Arc<Controller>| it.metrics().last_log_index == metrics.last_log_index;
            (is_listed && running.all(|it| voters.contains(&it.id) && has_all(it))).then_some(overview)
        })
        .await
    }
}

/// Without a controller, it hangs up on everyone.
fn serve(listener: &StdListener, served: Option<(Arc<Controller>, Arc<Dialer>)>) -> JoinHandle<()> {
    let listener = TcpListener::from_std(listener.try_clone().unwrap()).unwrap();
    tokio::spawn(async move {
        let mut links = JoinSet::new();
        while let Ok((stream, _)) = listener.accept().await {
            let Some((controller, dialer)) = served.clone() else { continue };
            links.spawn(async move {
                if let Ok(link) = dialer.accept(stream).await {
                    controller.serve(link).await;
                }
            });
        }
    })
}

#[tokio::test]
async fn the_first_start_needs_every_voter_and_later_ones_a_majority() {
    let mut quorum = Quorum::of(&[1, 2, 3]);
    quorum.start(1).await;
    quorum.start(2).await;
    let why = quorum.inspect().await.unwrap_err();
    assert!(why.starts_with("no controller leads") && why.contains("it is new"), "{why}");
    quorum.start(3).await;
    quorum.settled().await;
    quorum.broker(10).move_to("a").await;
    for node in 1..=3 {
        quorum.crash(node).await;
    }
    quorum.start(2).await;
    quorum.start(3).await;
    let overview = quorum.settled().await;
    assert_eq!((rack_of(&overview.view, 10), overview.voters[0].standing), (Some("a"), Standing::Silent));
}

#[tokio::test]
async fn a_broker_follows_each_new_leader_and_one_that_was_away_gets_a_snapshot() {
    let mut quorum = Quorum::started(&[1, 2, 3]).await;
    let broker = quorum.broker(10);
    for round in 0..3 {
        let leader = quorum.settled().await.leader.unwrap();
        quorum.crash(leader).await;
        let crashed = Instant::now();
        broker.move_to(&format!("after {round}")).await;
        println!("a change was committed {:?} after the leader's crash", crashed.elapsed());
        for step in 0..50 {
            broker.move_to(&step.to_string()).await;
        }
        quorum.start(leader).await;
        let returned = quorum.controller(leader);
        eventually("it to catch up", async || {
            (*returned.views.borrow() == *broker.views.borrow()).then_some(())
        })
        .await;
        assert!(returned.metrics().snapshot.is_some());
    }
}

#[tokio::test]
async fn a_voter_that_lost_its_disk_has_no_vote_until_a_majority_of_the_others_takes_it_in() {
    let mut quorum = Quorum::started(&[1, 2, 3]).await;
    let broker = quorum.broker(10);
    quorum.crash(3).await;
    broker.move_to("known to 1 and 2").await;
    quorum.crash(2).await;
    quorum.wipe(1).await;
    quorum.start(1).await;
    quorum.start(3).await;
    // With the vote of 1, node 3 would lead without that change.
    let why = quorum.inspect().await.unwrap_err();
    assert!(why.contains("has lost its file") && why.contains("waits for a majority"), "{why}");

    quorum.start(2).await;
    assert_eq!(rack_of(&quorum.settled().await.view, 10), Some("known to 1 and 2"));
    quorum.crash(2).await;
    broker.move_to("known to 1 and 3").await;
}

#[tokio::test]
async fn the_voters_become_those_that_the_settings_list() {
    let mut quorum = Quorum::started(&[1]).await;
    let broker = quorum.broker(10);
    broker.move_to("a").await;
    for listed in [[1, 2, 3], [2, 3, 4]] {
        quorum.listed = listed.into();
        for node in listed {
            if quorum.places[&node].controller.is_some() {
                quorum.crash(node).await;
            }
            quorum.start(node).await;
        }
        if listed[0] != 1 {
            quorum.crash(1).await;
        }
        assert_eq!(rack_of(&quorum.settled().await.view, 10), Some("a"));
        quorum.broker(11).move_to(&format!("{listed:?}")).await;
    }
}

#[tokio::test]
async fn a_broker_finds_a_leader_that_its_settings_do_not_list() {
    let mut quorum = Quorum::started(&[1, 2, 3]).await;
    quorum.listed = vec![quorum.settled().await.leader.unwrap() % 3 + 1];
    quorum.broker(10).move_to("a").await;
    let refusal = send_order(&Caller::new(quorum.dialer(99)), &quorum.voters(), Order::Add { node: 7 }).await;
    assert!(refusal.unwrap_err().contains("node 7"));
}

#[tokio::test]
async fn a_running_broker_and_a_quorum_that_was_founded_anew_ignore_each_other() {
    let mut quorum = Quorum::started(&[1]).await;
    let old = quorum.broker(10);
    old.move_to("a").await;
    quorum.wipe(1).await;
    quorum.start(1).await;
    let new = quorum.broker(11);
    // Its revisions pass the old ones, while the old broker has time to report.
    let began = Instant::now();
    while began.elapsed().as_millis() < SESSION_MS as u128 || new.views.borrow().revision < 10 {
        new.move_to(&format!("{:?}", began.elapsed())).await;
    }
    assert_eq!(Vec::from_iter(quorum.settled().await.view.nodes.into_keys()), [11]);
    assert_eq!(Vec::from_iter(old.views.borrow().nodes.keys().copied()), [10]);
}

#[tokio::test]
async fn a_broker_whose_link_ends_is_no_longer_serving() {
    let quorum = Quorum::started(&[1]).await;
    let (staying, going) = (quorum.broker(10), quorum.broker(11));
    staying.move_to("a").await;
    going.move_to("a").await;
    drop(going);
    let has_gone = |view: &View| view.nodes.get(&11).is_some_and(|it| !it.is_serving);
    eventually("the view", async || has_gone(&staying.views.borrow()).then_some(())).await;
}

#[test]
fn a_pause_of_the_controller_is_not_taken_for_a_brokers_silence() {
    let (session, mut now, mut view) = (Duration::from_secs(2), Instant::now(), View::default());
    let mut attendance = Attendance::new(session, now);
    attendance.take_lead(now);
    assert!(attendance.hear(5, report(10, "a"), now));
    assert!(!attendance.hear(4, report(10, "from an earlier link"), now));
    view.apply(attendance.decide(&view, now).unwrap());
    assert_eq!(rack_of(&view, 10), Some("a"));
    now += session * 100;
    assert_eq!(attendance.decide(&view, now), None);
    let change = (0..20).find_map(|_| {
        now += session / 20;
        attendance.decide(&view, now)
    });
    view.apply(change.unwrap());
    assert!(!view.nodes[&10].is_serving);
}

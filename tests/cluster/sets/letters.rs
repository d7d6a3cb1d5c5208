//! What masters send each other, when it comes late or out of turn.

use std::sync::atomic::Ordering::Relaxed;

use kafka_protocol::ResponseError;
use trunkline::unstable::batch::{Epoch, Offset, Outcome, Record};
use trunkline::unstable::broker::Coordinated;
use trunkline::unstable::broker::transactions::{Clearance, Transactor};
use trunkline::unstable::cluster::link::Link;
use trunkline::unstable::store::fs::SimulatedFs;
use trunkline::unstable::store::read::{Want, read_one};
use trunkline::unstable::store::{Position, QueueId};
use trunkline::unstable::transactions::{Phase, Protocol};
use uuid::Uuid;

use super::masters::{Master, soon};

/// A coordinator on the first set, and a partition on the second.
struct Scene {
    first: Master,
    second: Master,
    feed: tokio::task::JoinHandle<()>,
    queue: QueueId,
    transactor: Transactor<'static>,
}

fn create(master: &Master, name: &str) -> QueueId {
    let created = master.broker.plan_catalog(false, |_, plan| {
        plan.create_topic(Uuid::new_v4(), name, 2, Default::default()).unwrap();
        plan.topic(name).unwrap().queue(1).unwrap()
    });
    created.value
}

fn topics(master: &Master) -> Vec<String> {
    master.broker.read_catalog(|it| it.topics_from("a").map(|topic| topic.name.to_string()).collect()).value
}

async fn until(mut holds: impl FnMut() -> bool) {
    soon(async {
        while !holds() {
            tokio::time::sleep(std::time::Duration::from_millis(2)).await;
        }
    })
    .await;
}

impl Scene {
    async fn new() -> Scene {
        let first = Master::open(0, 1, SimulatedFs::new(0)).await;
        let second = Master::open(1, 1, SimulatedFs::new(0)).await;
        for master in [&first, &second] {
            master.see([&first, &second]);
            master.broker.spawn_timers();
        }
        let _ = first.broker.ensure_offsets_topic();
        let queue = create(&first, "orders");
        let is_on_first = |id: &&str| {
            first.broker.read_catalog(|it| it.set_of(Coordinated::Transaction(id).queue(it))).value == 0
        };
        let transactional_id = ["a", "b", "c", "d", "e"].into_iter().find(is_on_first).unwrap();
        let producer = first.broker.init_transactions(transactional_id, None, 600_000).value.unwrap();
        let transactor = Transactor { transactional_id, producer_id: producer.id, epoch: producer.epoch };
        let scene = Scene { feed: first.serve_next().await, first, second, queue, transactor };
        scene.copied().await;
        scene
    }

    async fn copied(&self) {
        self.first.broker.settle(self.first.broker.read_catalog(|_| ())).await;
        soon(self.second.broker.catalog_reached(self.first.broker.catalog_mark())).await;
    }

    fn begin(&self) {
        self.first.broker.enrol(&mut self.first.broker.store.lock(), self.transactor, [self.queue]).unwrap();
    }

    fn commit(&self) {
        self.first.broker.end_transaction(self.transactor, Outcome::Commit, Protocol::Older).value.unwrap();
    }

    async fn completed(&self) {
        let status =
            || self.first.broker.store.lock().machine().transactions.status(self.transactor.transactional_id);
        until(|| status().unwrap().phase == Phase::Ended(Outcome::Commit)).await;
    }

    fn markers(&self) -> Offset {
        self.second.broker.store.lock().queue_end(self.queue)
    }

    /// Returns a link that holds a marker, on which its sender has given up.
    async fn strand_a_marker(&mut self) -> Link {
        self.begin();
        self.commit();
        let stranded = self.second.accept_with_letter().await;
        self.second.move_on().await;
        stranded
    }

    async fn clearance(&self) -> Option<Clearance> {
        let broker = &self.second.broker;
        let inquiry = broker.inquiry(&broker.store.lock(), self.transactor, [self.queue].into_iter(), false);
        broker.clear(inquiry.unwrap()).await
    }

    fn refusal(&self, clearance: &Option<Clearance>) -> Option<ResponseError> {
        let (broker, queues) = (&self.second.broker, (&[self.queue][..], false));
        let ruling = broker.rule_on(&mut broker.store.lock(), self.transactor, queues, clearance.as_ref());
        ruling.refusals().next().map(|(_, error)| error)
    }
}

#[tokio::test]
async fn a_marker_that_comes_after_its_repeat_is_refused() {
    let mut scene = Scene::new().await;
    let stranded = scene.strand_a_marker().await;
    scene.first.see([&scene.first, &scene.second]);
    scene.second.serve_next().await;
    scene.completed().await;
    soon(scene.second.broker.clone().serve_set_link(stranded)).await;
    assert_eq!(scene.markers(), Offset(1));
}

#[tokio::test]
async fn a_marker_of_an_earlier_coordinator_is_refused_by_a_master_that_knows_only_the_log() {
    let mut scene = Scene::new().await;
    let stranded = scene.strand_a_marker().await;
    scene.first.broker.begin_epoch(Epoch(2)).unwrap();
    scene.first.see([&scene.first, &scene.second]);
    scene.second.serve_next().await;
    scene.completed().await;

    // It is in the same epoch only so that the stranded letter is for it.
    scene.second = Master::open(1, 1, scene.second.disk.fork()).await;
    scene.second.see([&scene.first, &scene.second]);
    soon(scene.second.broker.clone().serve_set_link(stranded)).await;
    assert_eq!(scene.markers(), Offset(1));
}

#[tokio::test]
async fn a_marker_for_an_earlier_master_is_refused() {
    let mut scene = Scene::new().await;
    let stranded = scene.strand_a_marker().await;
    scene.second.epoch = Epoch(2);
    [&scene.first, &scene.second].into_iter().for_each(|it| it.see([&scene.first, &scene.second]));
    soon(scene.second.broker.clone().serve_set_link(stranded)).await;
    assert_eq!(scene.markers(), Offset(0));
}

#[tokio::test]
async fn no_marker_leaves_before_its_decision_is_committed() {
    let scene = Scene::new().await;
    scene.begin();
    let store = &scene.first.broker.store;
    store.limit_commits(store.lock_then(|log| log.end()));
    scene.commit();
    let end = store.lock().end();
    store.flushed(end).await;
    let early = tokio::time::timeout(std::time::Duration::from_millis(100), scene.second.accept()).await;
    assert!(early.is_err());
    store.limit_commits(Position(u64::MAX));
    scene.second.serve_next().await;
    scene.completed().await;
}

#[tokio::test]
async fn a_marker_voids_the_check_that_came_before_it() {
    let scene = Scene::new().await;
    scene.begin();
    let (clearance, _) = tokio::join!(scene.clearance(), scene.first.serve_next());
    assert_eq!(scene.refusal(&clearance), None);
    assert_eq!(scene.refusal(&None), Some(ResponseError::CoordinatorNotAvailable));
    scene.commit();
    scene.second.serve_next().await;
    scene.completed().await;
    assert_eq!(scene.refusal(&clearance), Some(ResponseError::CoordinatorNotAvailable));
    assert_eq!(scene.refusal(&scene.clearance().await), Some(ResponseError::TransactionAbortable));
    scene.begin();
    assert_eq!(scene.refusal(&scene.clearance().await), None);
}

#[tokio::test]
async fn a_deletion_is_copied_even_when_its_tombstone_is_gone() {
    let scene = Scene::new().await;
    let (first, broker) = (&scene.first, &scene.first.broker);
    create(first, "kept");
    scene.copied().await;
    scene.feed.abort();
    let _ = broker.plan_catalog(false, |it, plan| plan.delete_topic(it.topic("orders").unwrap()).unwrap());
    let replacement = create(first, "orders");
    until(|| {
        first.clock.0.fetch_add(86_400_000, Relaxed);
        // Only what follows a segment seals it.
        let _ = broker.init_transactions("filler", None, 1000);
        broker.store.lock().roll();
        let (log, queue) = broker.store.lock_then(|log| (log.log(), log.queue(QueueId::CATALOG)));
        let batches = read_one(&log, Want { queue, from: Offset(0), max_bytes: 1 << 20 }).unwrap();
        let is_tombstone = |it: Record<'_>| it.value.is_none();
        !batches.iter().any(|batch| batch.records().unwrap().iter().flatten().any(is_tombstone))
            && broker.store.is_committed(broker.read_catalog(|_| ()).after)
    })
    .await;
    first.serve_next().await;
    scene.copied().await;
    assert_eq!(topics(&scene.second), ["kept", "orders"]);
    let known = |queue| scene.second.broker.read_catalog(|it| it.topic_of(queue).is_some()).value;
    assert_eq!((known(scene.queue), known(replacement)), (false, true));
}

#[tokio::test]
async fn a_first_set_that_has_lost_records_is_not_copied() {
    let mut scene = Scene::new().await;
    let backup = scene.first.disk.fork();
    create(&scene.first, "precious");
    scene.copied().await;
    for disk in [backup, SimulatedFs::new(1)] {
        scene.first = Master::open(0, 2, disk).await;
        ["x", "y", "z"].into_iter().for_each(|name| _ = create(&scene.first, name));
        scene.second = Master::open(1, scene.second.epoch.0 + 1, scene.second.disk.fork()).await;
        [&scene.first, &scene.second].into_iter().for_each(|it| it.see([&scene.first, &scene.second]));
        scene.second.broker.spawn_timers();
        soon(scene.first.serve_next().await).await.unwrap();
        assert_eq!(topics(&scene.second), ["orders", "precious"]);
    }
}

#[tokio::test]
async fn a_first_set_that_has_lost_no_topic_is_copied_again() {
    let mut scene = Scene::new().await;
    let backup = scene.first.disk.fork();
    let _ = scene.first.broker.new_producer_id();
    scene.copied().await;
    scene.first = Master::open(0, 2, backup).await;
    create(&scene.first, "later");
    scene.second = Master::open(1, scene.second.epoch.0 + 1, scene.second.disk.fork()).await;
    [&scene.first, &scene.second].into_iter().for_each(|it| it.see([&scene.first, &scene.second]));
    scene.second.broker.spawn_timers();
    until(|| scene.first.broker.store.is_committed(scene.first.broker.read_catalog(|_| ()).after)).await;
    scene.first.serve_next().await;
    until(|| topics(&scene.second) == ["later", "orders"]).await;
}

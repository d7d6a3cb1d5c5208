//! Every request that the broker advertises, sent to a replica. It finds a handler that appends where it must not, so
//! a new request needs nothing here.

use std::sync::Arc;

use fastrand::Rng;
use kafka_protocol::messages::ApiKey;
use tokio::sync::watch;
use trunkline::Settings;
use trunkline::unstable::broker::Broker;
use trunkline::unstable::cluster::link::{Caller, Dialer};
use trunkline::unstable::cluster::{Mastery, Peers, Routes};

use super::fixture::{self, ManualClock};
use super::request::seeds;
use super::sample::{mutate, mutations};
use super::sealing::take_piece;
use super::wire::Wire;

/// The fixture's broker, which could append, and is told that it is this.
fn told(mastery: Option<Mastery>) -> Wire {
    let clock = Arc::new(ManualClock::default());
    let mut broker: Broker = fixture::open(&fixture::disk(), clock.clone()).unwrap();
    // It knows no other node, so it dials none.
    let (_, routes) = watch::channel(Arc::new(Routes { view: Arc::default(), mastery }));
    let member = Settings::builder().set("replication.members", "1@127.0.0.1:1,2@127.0.0.1:2");
    let member = member.set("cluster.id", "one").set("brokerRole", "SLAVE").build().unwrap();
    let caller = Arc::new(Caller::new(Arc::new(Dialer::new(&member).unwrap())));
    broker.peers = Some(Peers { routes, caller });
    Wire::over(broker, clock)
}

fn assert_appends_nothing(mut wire: Wire, may_append: &[ApiKey]) {
    let (end, mut frames, mut rng) = (wire.broker.store.lock().end(), Vec::new(), Rng::with_seed(0));
    for input in seeds() {
        let mut rest = &input[..];
        frames.extend(std::iter::from_fn(|| (!rest.is_empty()).then(|| take_piece(&mut rest).to_vec())));
    }
    let mutants = (0..mutations(2000)).map(|_| mutate(rng.choice(&frames).unwrap().clone(), &mut rng));
    for frame in frames.iter().cloned().chain(mutants) {
        let [_, key, _, version, _, _, _, _, ..] = frame[..] else { continue };
        // A login that fails is answered after some real time.
        if may_append.iter().chain([&ApiKey::SaslHandshake]).all(|it| *it as u8 != key) {
            let _ = wire.send(&frame);
            wire.forget_parked();
            assert_eq!(wire.broker.store.lock().end(), end, "request {key} v{version} was appended");
        }
    }
}

#[test]
fn no_request_makes_a_replica_append() {
    assert_appends_nothing(told(None), &[]);
}

#[test]
fn a_master_that_cannot_commit_appends_only_records_and_heartbeats() {
    let epoch = trunkline::unstable::batch::Epoch(1);
    let wire = told(Some(Mastery { epoch, in_sync: vec![1], can_commit: false }));
    assert_appends_nothing(
        wire,
        &[ApiKey::Produce, ApiKey::ConsumerGroupHeartbeat, ApiKey::ShareGroupHeartbeat],
    );
}

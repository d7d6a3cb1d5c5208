//! Every request that the broker advertises, from a client that may do nothing. It finds a handler that declares a
//! right and does not ask for it, so a new request needs nothing here.

use std::sync::Arc;

use fastrand::Rng;
use kafka_protocol::messages::ApiKey;
use trunkline::unstable::acl::{Acl, Kind, Operation, PatternType, Permission};
use trunkline::unstable::store::fs::SimulatedFs;

use super::fixture::{self, TOPICS, topic_id};
use super::request::seeds;
use super::sample::{mutate, mutations};
use super::sealing::take_piece;
use super::wire::Wire;

fn deny_all(disk: &SimulatedFs) -> Wire {
    let wire = Wire::open(disk);
    let _ = wire.broker.plan_catalog(false, |_, plan| {
        for kind in [Kind::Topic, Kind::Group, Kind::Cluster, Kind::TransactionalId] {
            let acl = Acl {
                name: "*".into(),
                kind,
                pattern_type: PatternType::Literal,
                principal: "User:*".into(),
                host: "*".into(),
                operation: Operation::All,
                permission: Permission::Deny,
            };
            plan.create_acl(acl).unwrap();
        }
    });
    wire
}

/// As in Kafka, an id, which cannot be guessed, is denied if it exists and is unknown otherwise. So this has the
/// fixture's topic ids, and nothing else of it.
fn other_disk() -> SimulatedFs {
    let disk = SimulatedFs::new(0);
    let broker = fixture::open(&disk, Arc::default()).unwrap();
    let _ = broker.plan_catalog(false, |_, plan| {
        for (name, _) in TOPICS {
            plan.create_topic(topic_id(name), &format!("other-{name}"), 1, Default::default()).unwrap();
        }
    });
    broker.store.close().unwrap();
    disk.fork()
}

#[test]
fn a_client_without_rights_changes_nothing_and_cannot_tell_one_broker_from_another() {
    let mut wires = [fixture::disk(), other_disk()].map(|disk| deny_all(&disk));
    let end = wires[0].broker.store.lock().end();
    let (mut frames, mut rng) = (Vec::new(), Rng::with_seed(0));
    for input in seeds() {
        let mut rest = &input[..];
        frames.extend(std::iter::from_fn(|| (!rest.is_empty()).then(|| take_piece(&mut rest).to_vec())));
    }
    let mutants = (0..mutations(10_000)).map(|_| mutate(rng.choice(&frames).unwrap().clone(), &mut rng));
    // A login that fails is answered after some real time.
    let is_no_login = |frame: &Vec<u8>| frame.get(1) != Some(&(ApiKey::SaslHandshake as u8));
    for frame in frames.iter().cloned().chain(mutants).filter(is_no_login) {
        let [_, key, _, version, _, _, _, _, ..] = frame[..] else { continue };
        let [one, other] = wires.each_mut().map(|wire| {
            // The ids of fetch sessions are random.
            fastrand::seed(0);
            wire.send(&frame).ok()
        });
        assert_eq!(wires[0].broker.store.lock().end(), end, "request {key} v{version} was appended");
        assert_eq!(one, other, "request {key} v{version}: {frame:?}");
    }
}

//! The controller's file, by itself. `tests/model/controller.rs` cuts its power.

use std::collections::BTreeSet;
use std::sync::Arc;

use openraft::StorageError;
use openraft::storage::{RaftLogStorage, RaftLogStorageExt};
use openraft::testing::log::{StoreBuilder, Suite};
use openraft::{EntryPayload, StoredMembership};

use super::format::State;
use super::*;
use crate::batch::Epoch;
use crate::cluster::controller::change::Edit;
use crate::cluster::{Endpoint, MemberId, Members, Node, ReplicaSet, Roster, Rules, View};
use crate::settings::{Ack, StoreSettings};
use crate::store::fs::SimulatedFs;

impl From<u64> for VoterId {
    fn from(node: u64) -> Self {
        Self { node: node as i32, file: 0 }
    }
}

fn open(disk: &SimulatedFs, cluster_id: &str, node: i32) -> Result<StateFile, FileError> {
    StateFile::open(Arc::new(disk.clone()), &StoreSettings::at("/data"), cluster_id, node)
}

struct Fresh;

impl StoreBuilder<Types, StateFile, Machine> for Fresh {
    async fn build(&self) -> Result<((), StateFile, Machine), StorageError<Types>> {
        let file = open(&SimulatedFs::new(0), "one", 1).unwrap();
        Ok(((), file.clone(), Machine::new(file)))
    }
}

#[tokio::test]
async fn the_store_passes_the_suite_of_openraft() {
    Suite::test_all(Fresh).await.unwrap();
}

fn log_id(index: u64) -> LogId {
    LogId::new(Vote::new(3, 2.into()).leader_id, index)
}

/// No two of its fields are alike, so that a change of their order shows.
fn replica_set(ack: Ack) -> ReplicaSet {
    let member = |node| MemberId { node, disk: 100 + node as u128 };
    let only = |node| Members::from([member(node)]);
    let rules = Rules { ack, min_in_sync: 2, accepts_loss: true };
    ReplicaSet {
        epoch: Epoch(11),
        master: Some(member(1)),
        former: Some(member(2)),
        successor: Some(3),
        roster: Roster { version: 12, rules, members: only(4), in_sync: only(5) },
        wanted: only(6),
        removed: only(7),
        lossy_elections: 13,
        last_lossy_epoch: Some(Epoch(9)),
    }
}

/// It has something of each kind.
fn sample() -> State {
    let post = Post { address: "b:1".into(), origin: 9 };
    let posts = std::collections::BTreeMap::from([(2.into(), post)]);
    let quorum = Membership::new(vec![BTreeSet::from([2.into()])], posts).unwrap();
    let endpoints = vec![Endpoint { listener: "L".into(), host: "h".into(), port: 14 }];
    let node =
        Node { disk: 15, set: 2, address: "a:2".into(), endpoints, rack: Some("r".into()), is_serving: true };
    let sets = [(0, replica_set(Ack::InSync)), (1, replica_set(Ack::Majority))].into();
    let view = View { revision: 4, nodes: [(8, node)].into(), sets };
    let payloads = [
        EntryPayload::Blank,
        EntryPayload::Normal(Edit::Node(7, None).on(&view)),
        EntryPayload::Membership(quorum.clone()),
        EntryPayload::Normal(Edit::of_set(2, replica_set(Ack::Async)).on(&view)),
    ];
    let entries =
        (6..).zip(payloads).map(|(index, payload)| (index, Entry { log_id: log_id(index), payload }));
    let last_membership = StoredMembership::new(Some(log_id(1)), quorum);
    State {
        vote: Some(Vote::new_committed(3, 2.into())),
        purged: Some(log_id(5)),
        entries: entries.collect(),
        snapshot: Some(Snapshot {
            meta: SnapshotMeta { last_log_id: Some(log_id(5)), last_membership },
            snapshot: view,
        }),
        ..State::new("one".into(), VoterId { node: 1, file: 77 })
    }
}

#[test]
fn the_format_of_version_1_stays_as_it_is() {
    let bytes = sample().encode();
    let hex: String = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
    assert_eq!(
        hex,
        "036f6e65024d01030400010103040005040304000600030400070104000e0003040008020101040001040003623a3109\
         03040009010401021601026501046601060c000201010868010a69010c6a010e6b0d0112010103040005010304000101\
         01040001040003623a31090401100f0203613a3201014c01680e0101720102001601026501046601060c010201010868\
         010a69010c6a010e6b0d0112011601026501046601060c020201010868010a69010c6a010e6b0d0112"
    );
    assert_eq!(format!("{:?}", State::decode(&bytes).unwrap()), format!("{:?}", sample()));
}

#[test]
fn a_flipped_bit_anywhere_is_refused() {
    let disk = SimulatedFs::new(0);
    let bytes = open(&disk, "one", 1).unwrap().state().encode().len() as u64;
    for at in (0..32).chain(4090..4096 + bytes) {
        disk.flip_bit("/data/controller/state", at, at as u8 % 8);
        let refusal = open(&disk, "one", 1).err().unwrap().to_string();
        assert!(refusal.contains("is damaged") && refusal.contains("Do not restore it"), "{refusal}");
        disk.flip_bit("/data/controller/state", at, at as u8 % 8);
    }
}

#[test]
fn a_file_that_is_in_use_or_another_nodes_is_refused() {
    let disk = SimulatedFs::new(0);
    let refusal = |cluster_id, node| open(&disk, cluster_id, node).err().unwrap().to_string();
    let file = open(&disk, "one", 1).unwrap();
    assert!(refusal("one", 1).contains("locked by another process"));
    file.close();
    assert!(refusal("two", 1).ends_with(r#"belongs to cluster "one", not "two""#));
    assert!(refusal("one", 2).ends_with(r#"belongs to node "1", not "2""#));
    assert_eq!(open(&disk, "one", 1).unwrap().id(), file.id());
}

#[tokio::test]
async fn a_full_disk_holds_a_write_up_until_there_is_room() {
    let disk = SimulatedFs::new(0);
    let mut file = open(&disk, "one", 1).unwrap();
    disk.set_capacity(disk.bytes_used());
    let before = disk.operations();
    let mut writer = file.clone();
    let write = tokio::spawn(async move { writer.save_vote(&Vote::new(3, 2.into())).await });
    while disk.operations() < before + 10 {
        assert!(!write.is_finished());
        tokio::time::sleep(std::time::Duration::from_millis(10)).await;
    }
    disk.set_capacity(1 << 30);
    write.await.unwrap().unwrap();
    file.blocking_append([Entry { log_id: log_id(0), payload: EntryPayload::Blank }]).await.unwrap();
    file.close();
    assert!(open(&disk, "one", 1).unwrap().has_log());
}

//! A damaged delayed record on the master of a set waits for its peers, but not without end.

use std::path::Path;
use std::sync::Arc;

use trunkline::unstable::batch::{Epoch, Offset};
use trunkline::unstable::store::fs::{Access, Fs, SimulatedFs};
use trunkline::unstable::store::{Position, Sparing, StoreError, Wound};

use super::rig::{self, Rig, START_MS};

struct Damaged {
    rig: Rig,
    disk: SimulatedFs,
    /// What a peer has, from the damaged entry on.
    sound: Vec<u8>,
}

/// Three records that are due, in a sealed segment. The second is damaged.
fn damaged(has_timer_index: bool) -> Damaged {
    let disk = SimulatedFs::new(0);
    let rig = Rig::open(&disk, START_MS).unwrap();
    rig.create("target", 1, &[]);
    rig.create("later", 1, &[("delay.target", "target"), ("delay.ms", "60000")]);
    for record in ["k=first", "k=second", "k=third"] {
        rig.write("later", 0, record);
    }
    let queue = rig.queue("later", 0);
    rig.roll();
    rig.close();
    let bad = rig::entries(&disk).into_iter().find(|it| (it.queue, it.offset) == (queue, Offset(1))).unwrap();
    let file = disk.open(&bad.path, Access::Read).unwrap();
    let sound = file.read(bad.places.start..file.size().unwrap()).unwrap();
    disk.flip_bit(&bad.path, bad.places.end - 2, 0);
    if !has_timer_index {
        disk.remove(&Path::new("/data/index/timers").join(bad.path.file_name().unwrap())).unwrap();
    }

    let rig = Rig::open(&disk, START_MS + 70_000).unwrap();
    rig.broker.store.join(Sparing { max_bytes: 0, max_age_ms: 0 }).unwrap();
    rig.broker.store.limit_commits(Position(u64::MAX));
    rig.broker.begin_epoch(Epoch(10)).unwrap();
    Damaged { rig, disk, sound }
}

impl Damaged {
    /// Indexes and delivers as far as that goes, which must end at the damage.
    fn meet_wound(&self) -> Wound {
        let (broker, store) = (&self.rig.broker, &self.rig.broker.store);
        let outcome = store.update_indexes(&mut ()).and_then(|_| broker.deliver_due());
        assert!(matches!(outcome, Err(StoreError::Interrupted)), "{outcome:?}");
        store.take_wounds().pop().unwrap()
    }

    fn delivered(&self) -> Vec<String> {
        assert_eq!(self.rig.deliver_all(), 0);
        self.rig.committed(self.rig.queue("target", 0)).unwrap()
    }
}

#[test]
fn a_delayed_record_that_a_peer_mends_is_delivered() {
    for set in [true, false].map(damaged) {
        let wound = set.meet_wound();
        assert!(wound.dress(Arc::new(set.disk.clone()), &set.sound).unwrap().is_some());
        set.rig.broker.store.note_mending(&wound, true);
        assert_eq!(set.delivered(), ["first", "second", "third"]);
    }
}

#[test]
fn a_delayed_record_that_no_peer_can_mend_is_passed_over() {
    for set in [true, false].map(damaged) {
        set.rig.broker.store.note_mending(&set.meet_wound(), false);
        assert_eq!(set.delivered(), ["first", "third"]);
    }
}

#[test]
fn a_delayed_record_that_stays_damaged_after_sixteen_mendings_is_passed_over() {
    for set in [true, false].map(damaged) {
        (0..16).for_each(|_| set.rig.broker.store.note_mending(&set.meet_wound(), true));
        assert_eq!(set.delivered(), ["first", "third"]);
    }
}

//! Does with a store whatever a broker would, so that all that was read from its files is put to use.
//!
//! A file whose checksums hold can still lie, so any step may fail. But none may panic or go on for ever.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock};

use trunkline::unstable::batch::{Batch, Builder, Epoch, Marking, Marks};
use trunkline::unstable::broker::find::Query;
use trunkline::unstable::broker::{Broker, Clock};
use trunkline::unstable::store::cleaner::Step;
use trunkline::unstable::store::fs::SimulatedFs;
use trunkline::unstable::store::read::{self, Want, search};
use trunkline::unstable::store::{QueueId, StoreError};

use super::batch::example;
use super::fixture::{self, ManualClock, NOW_MS};

const MAX_STEPS: usize = 1000;

/// Batches, each with its queue.
pub type Served = BTreeSet<(QueueId, Vec<u8>)>;

/// All that the fixture serves.
pub static INTACT: LazyLock<Served> = LazyLock::new(|| exercise(&fixture::disk()).unwrap());

/// Returns what the topics of users served at first, or why the broker did not start.
pub fn exercise(disk: &SimulatedFs) -> Result<Served, StoreError> {
    let clock = Arc::new(ManualClock::default());
    let broker = fixture::open(disk, clock.clone())?;
    let store = &broker.store;
    let topics = broker.read_catalog(|catalog| Vec::from_iter(catalog.topics_from("").cloned())).value;
    let queues = topics.iter().flat_map(|topic| (0..2).filter_map(|partition| topic.queue(partition)));
    let queues: Vec<_> = queues.filter(|id| !id.is_internal()).collect();

    let _ = (0..MAX_STEPS).find(|_| !store.update_indexes(&mut ()).unwrap_or(false));
    let served =
        queues.iter().flat_map(|&id| consume(&broker, id).into_iter().map(move |it| (id, it))).collect();
    find(&broker, "a");

    let bytes = example(Builder::new(0)).finish();
    let batch = Batch::parse(&bytes).unwrap();
    let marks = Marks::of(batch, Marking::default(), NOW_MS).unwrap();
    for &id in queues.iter().take(3) {
        let _ = broker.append(&mut store.lock(), id, batch, marks.into(), NOW_MS);
    }
    let _ = broker.new_producer_id();
    clock.0.store(3_600_000, Relaxed);
    store.sync().unwrap();
    let _ = broker.deliver_due();
    broker.advance_transactions();
    store.lock().roll();
    let _ = store.checkpoint();
    let _ = store.enforce_retention(clock.wall_ms(), &mut ());
    let _ = (0..3).find(|_| store.clean(clock.wall_ms(), &mut ()).is_ok_and(|step| step == Step::Idle));
    Ok(served)
}

fn consume(broker: &Broker, id: QueueId) -> Vec<Vec<u8>> {
    let (log, stored, filtered) =
        broker.store.lock_then(|log| (log.log(), log.queue(id), log.served_queue(id, NOW_MS + 45)));
    let _ = search::largest_timestamp(&log, &stored);
    let _ = search::end_of_epoch(&log, &stored, Epoch(0));
    let _ = search::live_bytes(&log, &stored);
    let [_, batches] = [filtered.up_to_stable(), stored].map(|queue| {
        let result = read::read_one(&log, Want { from: queue.start(), queue, max_bytes: 1 << 20 });
        let result = result.unwrap_or_default();
        assert!(result.iter().all(|batch| batch.crc_is_valid()), "queue {id} serves a damaged batch");
        result.iter().map(|batch| batch.bytes().to_vec()).collect()
    });
    batches
}

fn find(broker: &Broker, topic: &str) {
    let query = Query { key: Some(b"k".into()), timestamps_ms: i64::MIN..=i64::MAX, from: None };
    let Ok(mut search) = broker.find(topic, query).value else { return };
    let mut goes_on = || search.step(broker, |_, record| assert_eq!(record.key, Some(&b"k"[..]))).value;
    assert!((0..MAX_STEPS).any(|_| !goes_on().unwrap_or(false)), "a search never ends");
}

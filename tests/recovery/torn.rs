//! Bad bytes past the synced mark: a write that a crash tore.

use super::*;

/// Leaves "one" synced, and after it "two", "six" and "ten" as if the power had failed while they were
/// being written. Returns the segment and the three entries.
fn stop_with_unsynced_tail(broker: &mut Broker) -> (PathBuf, Vec<Entry>) {
    broker.connect().create_topic("orders", 1);
    broker.connect().produce("orders", 0, &["one"]);
    broker.stop();
    let synced = ["meta", "checkpoint"].map(|name| broker.data_dir().join(name));
    let synced = synced.map(|path| (fs::read(&path).unwrap(), path));
    broker.restart();
    for value in ["two", "six", "ten"] {
        broker.connect().produce("orders", 0, &[value]);
    }
    broker.kill();
    for (bytes, path) in synced {
        fs::write(path, bytes).unwrap();
    }
    let segment = segments(broker).remove(0);
    let tail =
        entries(&segment).into_iter().filter(|entry| entry.queue == FIRST_USER_QUEUE).skip(1).collect();
    (segment, tail)
}

#[test]
fn a_torn_tail_is_copied_reported_and_cut() {
    for flush in ["flushDiskType=SYNC_FLUSH", "flushDiskType=ASYNC_FLUSH"] {
        let mut broker = launch().set(flush).start();
        let (segment, tail) = stop_with_unsynced_tail(&mut broker);
        let torn = &tail[2];
        edit(&segment, |bytes| bytes.truncate(torn.places.end - 2));
        let bytes = fs::read(&segment).unwrap().split_off(torn.places.start);
        assert_mentions(&broker.repair().unwrap(), &["no damage"]);

        broker.restart();
        let position = format!("position={}", torn.position);
        assert_mentions(&broker.log(), &["cut off", segment.to_str().unwrap(), &position, "set-aside"]);
        assert_eq!(copies(&broker), [bytes]);
        assert_eq!(broker.connect().read_texts("orders", 0), ["one", "two", "six"]);
        assert_eq!(broker.connect().produce("orders", 0, &["new"]), 3);
    }
}

#[test]
fn whole_entries_beyond_a_torn_one_never_return() {
    let mut broker = launch().start();
    let (segment, tail) = stop_with_unsynced_tail(&mut broker);
    // With the second start's epoch record torn, the third start's takes its place, and a new record
    // ends exactly where the stale "six" begins.
    flip(&segment, tail[0].places.start - 1);
    broker.restart();
    broker.connect().produce("orders", 0, &["new"]);
    assert_eq!(entries(&segment).last().unwrap().places, tail[0].places);

    broker.kill();
    broker.restart();
    assert_eq!(broker.connect().read_texts("orders", 0), ["one", "new"]);
    assert_eq!(copies(&broker).len(), 1);
}

#[test]
fn a_repair_of_earlier_damage_brings_nothing_back_from_beyond_a_torn_entry() {
    let mut broker = launch().start();
    let (segment, tail) = stop_with_unsynced_tail(&mut broker);
    let one = entries(&segment).into_iter().find(|entry| entry.queue == FIRST_USER_QUEUE).unwrap();
    flip(&segment, one.places.end - 1);
    flip(&segment, tail[1].places.end - 1);
    broker.repair().unwrap();
    broker.restart();
    assert_eq!(broker.connect().read_texts("orders", 0), ["two"]);
    assert_eq!(copies(&broker).len(), 2);
}

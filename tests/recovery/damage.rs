//! Bad or missing bytes before the synced mark: refused at a start, contained in a read, given up by a repair.

use kafka_protocol::ResponseError::CorruptMessage;

use super::*;
use crate::harness::error;

/// Checks that a start refuses, says where and what to do, and changes nothing.
#[track_caller]
fn assert_refused(broker: &mut Broker, path: &Path, position: Option<u64>) {
    let before = fingerprint(&broker.data_dir());
    let position = position.map_or(String::new(), |position| format!("at position {position}:"));
    assert_mentions(&broker.refusal(), &[path.to_str().unwrap(), &position, "`trunkline store repair`"]);
    assert_eq!(fingerprint(&broker.data_dir()), before);
}

/// Returns the report.
#[track_caller]
fn assert_repaired(filled: &mut Filled, lost: &[Entry]) -> String {
    let report = filled.broker.repair().unwrap();
    assert_mentions(&report, &["Repaired."]);
    assert_mentions(&filled.broker.repair().unwrap(), &["no damage"]);
    filled.broker.restart();
    filled.assert_serves_all_but(lost);
    assert_eq!(filled.broker.connect().produce("orders", 0, &["new"]), Filled::BATCHES);
    filled.broker.kill();
    filled.broker.restart();
    assert_eq!(filled.broker.connect().read_texts("orders", 0).pop().unwrap(), "new");
    report
}

#[test]
fn bad_bytes_before_the_mark_are_refused_until_a_repair_sets_them_aside() {
    // A checksum, each of the two lengths, and a record.
    for (number, place) in [(0, 0), (1, 5), (2, 6), (2, ENVELOPE_BYTES + 10), (2, 50_000)] {
        let mut filled = Filled::stopped();
        let segment = segments(&filled.broker).remove(number);
        let bad = entries(&segment).remove(7);
        flip(&segment, bad.places.start + place);
        let bytes = fs::read(&segment).unwrap()[bad.places.clone()].to_vec();
        remove_checkpoint(&filled.broker);
        assert_refused(&mut filled.broker, &segment, Some(bad.position));

        let report = assert_repaired(&mut filled, std::slice::from_ref(&bad));
        let (offset, partition) = (bad.offset, bad.queue - FIRST_USER_QUEUE);
        let parts = [
            segment.to_str().unwrap(),
            &format!("is damaged for {} bytes", bytes.len()),
            &format!("positions {} to", bad.position),
            &format!("Lost offsets {offset} to {offset} of topic \"orders\" partition {partition}."),
            &format!("set-aside/{:020}.0", bad.position),
        ];
        assert_mentions(&report, &parts);
        assert!(copies(&filled.broker) == [bytes]);
    }
}

#[test]
fn a_missing_segment_is_refused_until_a_repair_leaves_an_empty_one() {
    for number in 0..3 {
        let mut filled = Filled::stopped();
        let segment = segments(&filled.broker).remove(number);
        let lost = entries(&segment);
        fs::remove_file(&segment).unwrap();
        assert_refused(&mut filled.broker, &segment, Some(lost[0].position));
        let report = assert_repaired(&mut filled, &lost);
        assert_mentions(&report, &[segment.to_str().unwrap(), "the file is missing", "Lost offsets"]);
        assert_eq!(fs::metadata(&segment).unwrap().len(), FIRST_PLACE as u64);
    }
}

#[test]
fn a_segment_that_ends_early_is_refused_until_a_repair() {
    for number in [1, 2] {
        let mut filled = Filled::stopped();
        let segment = segments(&filled.broker).remove(number);
        let lost = entries(&segment).split_off(5);
        edit(&segment, |bytes| bytes.truncate(lost[0].places.start + 100));
        assert_refused(&mut filled.broker, &segment, Some(lost[0].position + 100));
        assert_repaired(&mut filled, &lost);
    }
}

#[test]
fn a_bad_header_or_seal_is_made_again_and_costs_no_entry() {
    for (number, places) in [(0, 0..FIRST_PLACE), (1, 20..21), (2, 0..8), (2, BLOCK_BYTES..BLOCK_BYTES + 9)] {
        let mut filled = Filled::stopped();
        let segment = segments(&filled.broker).remove(number);
        edit(&segment, |bytes| bytes[places].fill(0xff));
        assert_refused(&mut filled.broker, &segment, None);
        assert_repaired(&mut filled, &[]);
    }
}

#[test]
fn a_lost_or_bad_meta_is_made_again_for_the_same_cluster() {
    let harms: [fn(&Path); 3] = [
        |meta| fs::remove_file(meta).unwrap(),
        |meta| flip(meta, 100),
        |meta| edit(meta, |bytes| bytes[BLOCK_BYTES..].fill(0)),
    ];
    for harm in harms {
        let mut filled = Filled::stopped();
        let meta = filled.broker.data_dir().join("meta");
        let old = fs::read(&meta).unwrap();
        harm(&meta);
        assert_refused(&mut filled.broker, &meta, None);
        assert_mentions(&assert_repaired(&mut filled, &[]), &["`meta` is missing or damaged"]);
        let (new, disk_id) = (fs::read(&meta).unwrap(), 44..60);
        assert_eq!(new[..disk_id.start], old[..disk_id.start]);
        assert_ne!(new[disk_id.clone()], old[disk_id]);
    }
}

#[test]
fn a_store_that_lost_meta_and_its_first_header_is_not_taken_for_rocketmq() {
    let mut filled = Filled::stopped();
    let meta = filled.broker.data_dir().join("meta");
    fs::remove_file(&meta).unwrap();
    flip(&segments(&filled.broker)[0], 0);
    assert_refused(&mut filled.broker, &meta, None);
    assert_repaired(&mut filled, &[]);
}

#[test]
fn damage_met_by_a_read_fails_that_partition_alone() {
    for number in [0, 2] {
        let mut filled = Filled::new(launch());
        let segment = segments(&filled.broker).remove(number);
        let bad =
            entries(&segment).into_iter().filter(|entry| entry.queue == FIRST_USER_QUEUE).nth(2).unwrap();
        flip(&segment, bad.places.start + 1000);

        let mut client = filled.broker.connect();
        let mut fetch = |offset| fetched(client.call(12, &filled.topic.fetch(&[(0, offset), (1, offset)])));
        for _ in 0..2 {
            let answers = fetch(bad.offset);
            assert_eq!((error(answers[0].error_code), answers[1].error_code), (Some(CorruptMessage), 0));
            assert_eq!(offsets_in(&answers[1])[0], bad.offset);
        }
        assert_eq!(offsets_in(&fetch(bad.offset - 1)[0]), [bad.offset - 1]);
        assert_eq!(offsets_in(&fetch(bad.offset + 1)[0])[0], bad.offset + 1);
        let log = filled.broker.log();
        assert_mentions(&log, &[segment.to_str().unwrap(), &format!("at position {}:", bad.position)]);
        assert_eq!(log.matches("is damaged").count(), 1);

        filled.broker.stop();
        assert_repaired(&mut filled, &[bad]);
    }
}

/// An entry for the first user's queue, whole and in its right place if it is stored at `position`.
fn forged_entry(position: u64, offset: i64) -> Vec<u8> {
    let mut batch = crate::harness::batch_of(&["forged"]);
    batch[..8].copy_from_slice(&offset.to_be_bytes());
    let length = ((ENVELOPE_BYTES + batch.len()) as u32).to_le_bytes();
    let queue = &FIRST_USER_QUEUE.to_le_bytes()[..6];
    let checked = [&length[..], &[35, 1, 0], &position.to_le_bytes(), queue, &[0; 10], &batch].concat();
    [&crc32fast::hash(&checked[..52]).to_le_bytes()[..], &checked].concat()
}

#[test]
fn an_entry_inside_a_damaged_record_is_not_taken_for_one_of_the_log() {
    // Each case leaves one witness against it: the envelope, a length, the index, or its own position.
    for (harmed, is_sealed, shift) in
        [(60..61, false, 0), (4..8, false, 0), (43..47, false, 0), (0..80, true, 0), (0..80, false, 1)]
    {
        let mut broker = launch().start();
        let mut client = broker.connect();
        client.create_topic("orders", 1);
        let stand_in = forged_entry(0, 1);
        client.produce("orders", 0, &[&stand_in]);
        let segment = segments(&broker).remove(0);
        let first = entries(&segment).pop().unwrap();
        // The value is followed only by the record's count of headers.
        let position = first.position + (2 * first.places.len() - 1 - stand_in.len()) as u64;
        let forged = forged_entry(position + shift, 1);
        client.produce("orders", 0, &[&forged]);
        client.produce("orders", 0, &["after"]);
        if is_sealed {
            client.create_topic("filler", 1);
            (0..5).for_each(|_| _ = client.produce("filler", 0, &[vec![1; 1_000_000]]));
        }
        broker.stop();
        assert!(fs::read(&segment).unwrap()[FIRST_PLACE + position as usize..].starts_with(&forged));

        edit(&segment, |bytes| bytes[first.places.end..][harmed].fill(0xff));
        broker.repair().unwrap();
        broker.restart();
        let offsets: Vec<_> = broker.connect().read("orders", 0).iter().map(|record| record.offset).collect();
        assert_eq!(offsets, [0, 2]);
    }
}

#[test]
fn a_repair_of_a_healthy_store_changes_nothing() {
    let mut filled = Filled::new(launch());
    assert_mentions(&filled.broker.repair().unwrap_err(), &["locked by another process"]);
    for end in [Broker::kill, Broker::stop] {
        end(&mut filled.broker);
        let before = fingerprint(&filled.broker.data_dir());
        assert_mentions(&filled.broker.repair().unwrap(), &["in 3 segment(s)", "nothing was changed"]);
        assert_eq!(fingerprint(&filled.broker.data_dir()), before);
        filled.broker.restart();
    }
}

#[test]
fn a_repair_refuses_a_directory_that_is_not_a_store() {
    let mut broker = launch().start();
    broker.stop();
    let (dir, before) = (broker.data_dir(), fingerprint(&broker.data_dir()));
    broker.launch = launch().set(&format!("storePathCommitLog={}", dir.join("unmounted").display()));
    assert_mentions(&broker.repair().unwrap_err(), &["unmounted"]);
    assert_eq!(fingerprint(&dir), before);

    broker.launch = launch();
    fs::remove_dir_all(&dir).unwrap();
    assert_mentions(&broker.repair().unwrap_err(), &["holds no Trunkline data"]);
    assert!(!dir.exists());
    fs::create_dir_all(dir.join("commitlog")).unwrap();
    for (name, owner) in [("commitlog/00000000000000000000", "RocketMQ"), ("meta.properties", "Apache Kafka")]
    {
        fs::write(dir.join(name), [7; 10_000]).unwrap();
        let before = fingerprint(&dir);
        assert_mentions(&broker.repair().unwrap_err(), &[owner]);
        assert_eq!(fingerprint(&dir), before);
    }
}

use Verdict::{Accept, Release};

use super::*;

#[test]
fn a_restart_keeps_verdicts_and_counts_and_drops_locks() {
    let mut bench = Bench::with_batches(&[5]);
    bench.fetch("a", 10);
    bench.acknowledge("a", &[(0..1, Accept), (2..3, Release), (3..4, Accept)]).unwrap();
    bench.restart();
    assert_eq!(bench.fetch("b", 10), [(1..2, 1), (2..3, 2), (4..5, 1)]);
}

#[test]
fn the_log_may_be_compacted_from_any_point() {
    let mut bench = Bench::with_batches(&[4]);
    for is_deleted in [true, false] {
        bench.beat("a", &["t"]).unwrap();
        bench.beat("b", &["t"]).unwrap();
        bench.fetch("a", 10);
        bench.acknowledge("a", &[(1..2, Accept), (2..3, Release)]).unwrap();
        bench.beat_at("a", -1, &[]).unwrap();
        if is_deleted {
            bench.beat_at("b", -1, &[]).unwrap();
            bench.append(bench.shares.delete(GROUP).unwrap());
            assert!(!bench.shares.contains(GROUP));
            bench.move_to(1);
        }
    }
    let state = |shares: &Shares| (shares.describe(GROUP), shares.ledger(GROUP, TOPIC, 0, QUEUE));
    for point in 0..=bench.log.len() {
        let is_kept = |(place, record): &(usize, &ShareRecord)| {
            *place < point || bench.log[place + 1..].iter().all(|later| later.key != record.key)
        };
        let kept = bench.log.iter().enumerate().filter(is_kept).map(|(_, record)| record);
        assert_eq!(state(&replayed(kept)), state(&bench.shares), "from record {point}");
    }
}

#[test]
fn a_ledger_keeps_its_bytes() {
    let mut bench = Bench::with_batches(&[5]);
    bench.fetch("a", 10);
    bench.acknowledge("a", &[(0..1, Accept), (1..3, Release), (3..4, Accept)]).unwrap();
    let (key, value) = (vec![4, 1, b'g', 0x88, 0x27], Some(vec![0, 2, 0, 0, 2, 2, 1, 1, 1, 0]));
    assert_eq!(bench.log.last(), Some(&ShareRecord { key, value }));
}

#[test]
fn records_of_a_newer_or_broken_form_are_refused() {
    let mut bench = Bench::with_batches(&[]);
    bench.beat("a", &["t"]).unwrap();
    assert_eq!(bench.shares.apply(&[9], None), Err(RecordError::UnknownType(9)));
    for ShareRecord { key, value } in &bench.log {
        let value = value.as_ref().unwrap();
        assert_eq!(bench.shares.apply(key, Some(&[1])), Err(RecordError::UnknownVersion(1)));
        for length in 0..value.len() {
            assert_eq!(bench.shares.apply(key, Some(&value[..length])), Err(RecordError::Malformed));
        }
    }
}

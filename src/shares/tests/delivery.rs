use ResponseError::{InvalidRecordState, InvalidRequest};
use Verdict::{Accept, Reject, Release, Renew};

use super::*;

#[test]
fn a_record_is_held_by_one_member_until_it_says_how_it_went() {
    let mut bench = Bench::with_batches(&[3, 3]);
    assert_eq!(bench.fetch("a", 1), [(0..3, 1)]);
    assert_eq!(bench.fetch("b", 10), [(3..6, 1)]);
    assert_eq!(bench.fetch("c", 10), []);
    bench.acknowledge("a", &[(0..1, Accept), (1..2, Release), (2..3, Reject)]).unwrap();
    assert_eq!(bench.woken, ["c".into()]);
    assert_eq!(bench.fetch("c", 10), [(1..2, 2)]);
    assert_eq!(bench.ledger().start, Offset(1));
}

#[test]
fn acknowledgements_are_taken_all_or_none() {
    let mut bench = Bench::with_batches(&[2, 2]);
    bench.fetch("a", 1);
    bench.fetch("b", 1);
    assert_eq!(bench.acknowledge("a", &[(0..2, Accept), (2..3, Accept)]), Err(InvalidRecordState));
    assert_eq!(bench.acknowledge("a", &[(0..2, Accept), (4..i64::MAX, Accept)]), Err(InvalidRequest));
    assert_eq!(bench.acknowledge("a", &[(0..2, Release)]), Ok(()));
    assert_eq!(bench.fetch("a", 10), [(0..2, 2)]);
}

#[test]
fn a_lock_ends_unless_it_is_renewed() {
    let mut bench = Bench::with_batches(&[2]);
    bench.fetch("a", 10);
    bench.pass(LOCK_MS - 1);
    bench.acknowledge("a", &[(1..2, Renew)]).unwrap();
    assert_eq!(bench.fetch("b", 10), []);
    bench.pass(1);
    assert_eq!(bench.fetch("b", 10), [(0..1, 2)]);
    assert_eq!(bench.acknowledge("a", &[(0..1, Accept)]), Err(InvalidRecordState));
    bench.pass(LOCK_MS - 1);
    assert_eq!(bench.fetch("b", 10), [(1..2, 2)]);
}

#[test]
fn failing_records_come_ever_fewer_at_a_time_and_then_no_more() {
    let mut bench = Bench::with_batches(&[8]);
    let mut seen = Vec::new();
    while let [(offsets, deliveries)] = &bench.fetch("a", 100)[..] {
        seen.push((offsets.end - offsets.start, *deliveries));
        bench.acknowledge("a", &[(offsets.clone(), Release)]).unwrap();
    }
    assert_eq!(seen[..5], [(8, 1), (8, 2), (8, 3), (4, 4), (1, 5)]);
    assert_eq!(seen.iter().map(|(records, _)| records).sum::<i64>(), 8 * 5);
    assert_eq!(bench.ledger().start, Offset(8));
}

#[test]
fn a_strict_limit_cuts_a_batch() {
    let mut bench = Bench::with_batches(&[5]);
    let ask = Ask { max_records: 2, lot_records: 2, is_strict: true };
    assert_eq!([(); 3].map(|()| bench.ask("a", ask)), [[(0..2, 1)], [(2..4, 1)], [(4..5, 1)]]);
}

#[test]
fn the_oldest_unfinished_record_holds_the_window() {
    let mut bench = Bench::with_batches(&[60; 4]);
    bench.rules.max_in_flight = 100;
    assert_eq!(bench.fetch("a", 500), [(0..120, 1)]);
    bench.acknowledge("a", &[(1..120, Accept)]).unwrap();
    assert_eq!(bench.fetch("b", 500), []);
    bench.acknowledge("a", &[(0..1, Accept)]).unwrap();
    assert_eq!(bench.woken, ["b".into()]);
    assert_eq!(bench.fetch("b", 500), [(120..240, 1)]);
}

#[test]
fn aborted_compacted_and_deleted_records_are_passed() {
    let mut bench = Bench::with_batches(&[2; 6]);
    bench.bounds.start = Offset(2);
    bench.batches.drain(..2);
    bench.aborted.push(bench.batches[1].clone());
    assert_eq!(bench.fetch("a", 100), [(4..6, 1), (8..12, 1)]);
    bench.acknowledge("a", &[(4..6, Accept), (8..12, Accept)]).unwrap();
    assert_eq!((bench.ledger().start, bench.ledger().runs), (Offset(12), vec![]));
}

#[test]
fn moving_the_start_forgets_locks_and_deliveries() {
    let mut bench = Bench::with_batches(&[4]);
    bench.fetch("a", 10);
    bench.acknowledge("a", &[(0..2, Accept), (2..3, Release)]).unwrap();
    bench.move_to(1);
    assert_eq!(bench.shares.next_deadline(), None);
    assert_eq!(bench.fetch("b", 10), [(1..4, 1)]);
}

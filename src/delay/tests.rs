use std::collections::BTreeSet;
use std::convert::Infallible;

use super::placement::key_hash;
use super::*;

#[test]
fn the_cursor_has_the_documented_bytes_and_no_others_are_read() {
    let cursor = Timer { due_ms: 0x0102, queue: QueueId(0x0304), offset: Offset(5) };
    let Record { key, value, .. } = Progress::record(cursor);
    let value = value.unwrap();
    assert_eq!(key, [1]);
    assert_eq!(value, [0, 0, 0, 0, 0, 0, 0, 1, 2, 0, 0, 0, 0, 0, 0, 3, 4, 0, 0, 0, 0, 0, 0, 0, 5]);
    let mut progress = Progress::default();
    progress.apply(&key, Some(&value)).unwrap();
    assert_eq!(progress.cursor(), cursor);
    let newer = [&[1], &value[1..]].concat();
    for (key, value) in
        [(&[2][..], Some(&value[..])), (&key, None), (&key, Some(&newer)), (&key, Some(&value[..9]))]
    {
        assert!(progress.apply(key, value).is_err());
    }
}

/// The values are those of `Utils.murmur2` in Kafka's Java client.
#[test]
fn keys_hash_as_in_the_java_client() {
    let known: [(&str, i32); 4] = [
        ("21", -973932308),
        ("foobar", -790332482),
        ("a-little-bit-long-string", -985981536),
        ("abc", 479470107),
    ];
    for (key, hash) in known {
        assert_eq!(key_hash(key.as_bytes()), (hash & i32::MAX) as u32, "{key}");
    }
}

#[test]
fn a_record_keeps_its_partition_unless_the_counts_differ_and_it_has_a_key() {
    assert_eq!(partition_in_target((2, 4), Some(7), 4), 2);
    assert_eq!(partition_in_target((2, 4), Some(7), 6), 1);
    assert_eq!(partition_in_target((3, 4), None, 2), 1);
}

#[test]
fn the_agenda_misses_no_timer_however_they_arrive_and_stays_bounded() {
    let mut rng = fastrand::Rng::with_seed(1);
    let (mut agenda, mut index, mut cursor) = (Agenda::default(), BTreeSet::new(), Timer::default());
    let (mut offsets, mut most) = (0.., 0);
    for now_ms in (1..120).map(|step| step * 500) {
        let count = if now_ms == 5000 { 150_000 } else { rng.usize(..50) };
        let new = offsets.by_ref().take(count).map(|offset| {
            let reach_ms = if count > 50 { 5000 } else { 30_000 };
            Timer { due_ms: now_ms + rng.i64(0..reach_ms), queue: QueueId(9), offset: Offset(offset) }
        });
        let new: BTreeSet<_> = new.collect();
        let _ = new.iter().try_for_each(|timer| agenda.offer(*timer, now_ms));
        index.extend(new);
        most = most.max(agenda.from(cursor).count());
        while cursor < Timer::first_at(now_ms) {
            let Ok(()) = agenda.refill::<Infallible>(now_ms, |from, each| {
                let _ = index.range(from..).copied().try_for_each(each);
                Ok(())
            });
            let limit = agenda.end().min(Timer::first_at(now_ms));
            let due = agenda.from(cursor).map(|(timer, _)| timer).take_while(|timer| *timer < limit);
            assert!(due.eq(index.range(cursor..limit).copied()), "at {now_ms}");
            cursor = limit;
            agenda.pass(cursor);
        }
    }
    assert_eq!(most, 1 << 17);
}

#[test]
fn a_clock_that_steps_back_strands_no_timer_beyond_the_agendas_end() {
    let mut agenda = Agenda::default();
    let Ok(()) = agenda.refill::<Infallible>(0, |_, _| Ok(()));
    assert!(agenda.offer(Timer::first_at(59_000), 50_000).is_continue());
    assert!(agenda.offer(Timer::first_at(55_000), 40_000).is_break());
    assert_eq!((agenda.end(), agenda.next_to_read()), (Timer::first_at(55_000), None));
}

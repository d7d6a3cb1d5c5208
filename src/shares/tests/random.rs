//! Seeded work on one partition, against a model that keeps each offset apart.

use fastrand::Rng;

use super::*;

const MEMBERS: [&str; 3] = ["a", "b", "c"];

#[derive(Clone, Copy, Default)]
struct Slot {
    lock: Option<(&'static str, i64)>,
    deliveries: u8,
    is_finished: bool,
}

impl Slot {
    fn release(&mut self, limit: u8) {
        (self.lock, self.is_finished) = (None, self.deliveries >= limit);
    }

    fn is_held_by(&self, member: &str) -> bool {
        self.lock.is_some_and(|(owner, _)| owner == member)
    }
}

/// Says whether it got anything.
fn fetch(bench: &mut Bench, slots: &mut [Slot], member: &'static str, rng: &mut Rng) -> bool {
    let ask = Ask { max_records: rng.i64(1..12), lot_records: rng.i64(0..6), is_strict: rng.bool() };
    let got = bench.ask(member, ask);
    let records: i64 = got.iter().map(|(offsets, _)| offsets.end - offsets.start).sum();
    assert!(!ask.is_strict || records <= ask.max_records);
    for (offsets, deliveries) in got {
        for slot in &mut slots[offsets.start as usize..offsets.end as usize] {
            assert!(slot.lock.is_none() && !slot.is_finished && deliveries == slot.deliveries + 1);
            (slot.lock, slot.deliveries) = (Some((member, bench.now_ms + LOCK_MS)), deliveries);
        }
    }
    records > 0
}

fn acknowledge(bench: &mut Bench, slots: &mut [Slot], member: &'static str, rng: &mut Rng) {
    let held: Vec<_> = (0..slots.len()).filter(|&offset| slots[offset].lock.is_some()).collect();
    let Some(first) = rng.choice(held) else { return };
    let end = slots.len().min(first + rng.usize(1..4));
    let verdict = rng.choice([Verdict::Accept, Verdict::Release, Verdict::Release, Verdict::Renew]).unwrap();
    let outcome = bench.acknowledge(member, &[(first as i64..end as i64, verdict)]);
    assert_eq!(outcome.is_ok(), slots[first..end].iter().all(|slot| slot.is_held_by(member)));
    for slot in slots[first..end].iter_mut().filter(|_| outcome.is_ok()) {
        match verdict {
            Verdict::Renew => slot.lock = Some((member, bench.now_ms + LOCK_MS)),
            Verdict::Release => slot.release(bench.rules.delivery_limit),
            _ => (slot.lock, slot.is_finished) = (None, true),
        }
    }
}

fn pass(bench: &mut Bench, slots: &mut [Slot], duration_ms: i64) {
    bench.pass(duration_ms);
    let ended =
        slots.iter_mut().filter(|slot| slot.lock.is_some_and(|(_, until_ms)| until_ms <= bench.now_ms));
    ended.for_each(|slot| slot.release(bench.rules.delivery_limit));
}

#[test]
fn no_record_is_lost_held_twice_or_delivered_past_the_limit() {
    for seed in 0..300 {
        let (mut rng, mut bench, mut slots) = (Rng::with_seed(seed), Bench::with_batches(&[]), Vec::new());
        (bench.rules.delivery_limit, bench.rules.max_in_flight) = (rng.u8(2..7), rng.i64(5..40));
        for _ in 0..150 {
            let member = MEMBERS[rng.usize(..MEMBERS.len())];
            match rng.u8(..20) {
                0..3 => {
                    bench.write(rng.i64(1..7));
                    slots.resize(bench.bounds.end.0 as usize, Slot::default());
                }
                3..8 => _ = fetch(&mut bench, &mut slots, member, &mut rng),
                8..17 => acknowledge(&mut bench, &mut slots, member, &mut rng),
                17..19 => pass(&mut bench, &mut slots, rng.i64(0..LOCK_MS)),
                _ => {
                    bench.restart();
                    slots.iter_mut().for_each(|slot| slot.deliveries -= u8::from(slot.lock.take().is_some()));
                }
            }
            let ledger = bench.ledger();
            for (offset, slot) in slots.iter().enumerate() {
                let ended = slot.deliveries - u8::from(slot.lock.is_some());
                let fate = if slot.is_finished { Fate::Finished } else { Fate::Pending(ended) };
                assert_eq!(ledger.fate_of(Offset(offset as i64)), fate, "seed {seed}, offset {offset}");
            }
        }
        pass(&mut bench, &mut slots, LOCK_MS);
        while fetch(&mut bench, &mut slots, "a", &mut rng) {
            pass(&mut bench, &mut slots, LOCK_MS);
        }
        assert!(slots.iter().all(|slot| slot.is_finished), "seed {seed}");
    }
}

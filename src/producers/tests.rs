use super::*;
use crate::batch::{Builder, Epoch, Stamp};
use crate::store::QueueState;

/// A queue that does as its verdicts say.
#[derive(Default)]
struct Queue {
    producers: Producers,
    end: Offset,
    now_ms: i64,
}

const EXPIRY_MS: i64 = 1000;

impl Queue {
    fn send(&mut self, id: i64, epoch: i16, sequence: i32, records: usize) -> Verdict {
        let mut builder = Builder::new(self.now_ms).producer(id, epoch, sequence);
        for _ in 0..records {
            builder.push(None, Some(b"value"));
        }
        let mut bytes = builder.finish();
        Stamp { base_offset: self.end, epoch: Epoch(0) }.apply(&mut bytes);
        let batch = Batch::parse(&bytes).unwrap();
        let verdict = self.producers.check(batch, self.now_ms - EXPIRY_MS);
        if matches!(verdict, Verdict::Append | Verdict::AppendFirst) {
            self.producers.apply(batch, self.now_ms, self.now_ms - EXPIRY_MS);
            self.end = batch.last_offset().next();
        }
        verdict
    }
}

fn duplicate(offset: i64, timestamp_ms: i64) -> Verdict {
    Verdict::Duplicate { base_offset: Offset(offset), timestamp_ms }
}

#[test]
fn a_retry_of_any_of_the_last_five_batches_gets_its_first_answer() {
    let mut queue = Queue::default();
    for number in 0..6 {
        queue.now_ms = number.into();
        queue.send(7, 0, number * 2, 2);
        queue.send(-1, -1, -1, 1);
    }
    for number in 1..6 {
        assert_eq!(queue.send(7, 0, number * 2, 2), duplicate(i64::from(number) * 3, number.into()));
    }
    assert_eq!(queue.send(7, 0, 0, 2), Verdict::OutOfOrder { expected: 12 });
    assert_eq!(queue.send(7, 0, 10, 1), Verdict::OutOfOrder { expected: 12 });
    assert_eq!(queue.send(7, 0, 13, 1), Verdict::OutOfOrder { expected: 12 });
}

#[test]
fn a_higher_epoch_starts_at_zero_and_fences_the_lower() {
    let mut queue = Queue::default();
    assert_eq!(queue.send(7, 1, 40, 1), Verdict::AppendFirst);
    assert_eq!(queue.send(7, 2, 41, 1), Verdict::OutOfOrder { expected: 0 });
    assert_eq!(queue.send(7, 2, 0, 1), Verdict::Append);
    assert_eq!(queue.send(7, 1, 40, 1), Verdict::Fenced { epoch: 2 });
}

#[test]
fn sequences_wrap_to_zero() {
    let mut queue = Queue::default();
    queue.send(7, 0, i32::MAX - 1, 3);
    assert_eq!(queue.send(7, 0, 1, 1), Verdict::Append);
    assert_eq!(queue.send(7, 0, i32::MAX - 1, 3), duplicate(0, 0));
}

#[test]
fn an_expired_producer_may_resume_anywhere_and_makes_room_for_newcomers() {
    let mut queue = Queue::default();
    queue.send(7, 0, 0, 1);
    queue.now_ms = EXPIRY_MS;
    assert_eq!(queue.send(7, 0, 9, 1), Verdict::OutOfOrder { expected: 1 });
    queue.now_ms += 1;
    assert_eq!(queue.send(7, 0, 9, 1), Verdict::Append);
    for id in 100..200 {
        queue.now_ms += EXPIRY_MS + 1;
        queue.send(id, 0, 0, 1);
    }
    assert_eq!(queue.producers.heap_bytes(), 128);
}

#[test]
fn increments_merge_into_the_same_state() {
    let (mut queue, mut loaded, mut random) =
        (Queue::default(), Producers::default(), fastrand::Rng::with_seed(1));
    let mut sequences = [0; 8];
    for _ in 0..50 {
        let since_ms = queue.now_ms;
        for _ in 0..random.usize(..6) {
            let (id, records) = (random.usize(..8), random.usize(1..4));
            queue.now_ms += random.i64(0..3);
            queue.send(id as i64, 0, sequences[id], records);
            sequences[id] += records as i32;
        }
        let mut bytes = Vec::new();
        queue.producers.save(since_ms, &mut bytes).unwrap();
        assert!(loaded.load(&bytes).unwrap().is_empty());
        assert_eq!(loaded, queue.producers);
    }
}

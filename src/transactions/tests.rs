use std::collections::BTreeMap;

use ResponseError::*;

use super::*;
use crate::batch::Outcome::{Abort, Commit};

const ID: &str = "orders";
const TIMEOUT_MS: i32 = 100;
const EXPIRATION_MS: i64 = 1000;

type Record = (Vec<u8>, Option<Vec<u8>>);

/// One transactional id, whose records are applied as they are made.
struct Coordinator {
    transactions: Transactions,
    log: Vec<Record>,
    markers: Vec<(Producer, Outcome, QueueId)>,
    now_ms: i64,
    next_id: i64,
}

fn empty() -> Transactions {
    Transactions::new(&TransactionSettings {
        max_timeout_ms: 1000,
        id_expiration_ms: EXPIRATION_MS,
        max_ids: usize::MAX,
        queues: 1,
    })
}

fn producer(id: i64, epoch: i16) -> Producer {
    Producer { id, epoch }
}

impl Coordinator {
    fn new() -> Self {
        Self { transactions: empty(), log: Vec::new(), markers: Vec::new(), now_ms: 0, next_id: 7 }
    }

    fn at_epoch(epoch: i16) -> Self {
        let mut coordinator = Self::new();
        coordinator.init(None).unwrap();
        let status = Status { producer: producer(7, epoch), ..coordinator.status() };
        coordinator.write([Change::Status(Some(status))]);
        coordinator
    }

    fn write(&mut self, changes: impl IntoIterator<Item = Change>) {
        for (key, value) in changes.into_iter().map(|change| change.encode(ID)) {
            self.transactions.apply(&key, value.as_deref()).unwrap();
            self.log.push((key, value));
        }
    }

    fn status(&self) -> Status {
        self.transactions.status(ID).unwrap()
    }

    fn decide(
        &mut self,
        decide: impl FnOnce(Option<Status>, i64, &mut dyn FnMut() -> i64) -> status::Decision,
    ) -> Result<Producer, ResponseError> {
        let next_id = &mut self.next_id;
        let (status, answer) = decide(self.transactions.status(ID), self.now_ms, &mut || {
            std::mem::replace(next_id, *next_id + 1)
        });
        self.write(status.map(|status| Change::Status(Some(status))));
        answer
    }

    fn init(&mut self, claimed: Option<Producer>) -> Result<Producer, ResponseError> {
        self.decide(|found, now_ms, new_id| initialise(found, claimed, TIMEOUT_MS, now_ms, new_id))
    }

    fn end(&mut self, by: Producer, outcome: Outcome, protocol: Protocol) -> Result<Producer, ResponseError> {
        self.decide(|found, now_ms, new_id| match found {
            Some(found) => found.end(by, outcome, protocol, now_ms, new_id),
            None => (None, Err(InvalidProducerIdMapping)),
        })
    }

    fn enrol(&mut self, by: Producer, queues: std::ops::Range<u64>) -> Result<(), ResponseError> {
        let changes = self.transactions.enrol(ID, by, queues.map(QueueId), self.now_ms)?;
        self.write(changes);
        Ok(())
    }

    fn advance(&mut self) {
        let Advance { markers, changes } = self.transactions.advance(ID, self.now_ms);
        if let Some((producer, outcome, queues)) = markers {
            self.markers.extend(queues.into_iter().map(|queue| (producer, outcome, queue)));
        }
        self.write(changes);
    }

    fn settle(&mut self) {
        while self.transactions.next_deadline().is_some_and(|(deadline_ms, _)| *deadline_ms <= self.now_ms) {
            self.advance();
        }
    }
}

#[test]
fn a_retry_of_a_request_for_the_next_epoch_gets_the_same_one() {
    let mut it = Coordinator::new();
    assert_eq!(it.init(None), Ok(producer(7, 0)));
    for _ in 0..2 {
        assert_eq!(it.init(Some(producer(7, 0))), Ok(producer(7, 1)));
    }
    assert_eq!(it.init(None), Ok(producer(7, 2)));
    for stale in [producer(7, 1), producer(7, 3), producer(8, 2)] {
        assert_eq!(it.init(Some(stale)), Err(ProducerFenced));
    }
}

#[test]
fn in_the_older_protocol_an_end_can_be_repeated_and_not_reversed() {
    let mut it = Coordinator::at_epoch(3);
    assert_eq!(it.end(producer(7, 3), Abort, Protocol::Older), Err(InvalidTxnState));
    it.enrol(producer(7, 3), 0..2).unwrap();
    assert_eq!(it.end(producer(7, 3), Commit, Protocol::Older), Ok(producer(7, 3)));
    assert_eq!(it.end(producer(7, 3), Commit, Protocol::Older), Err(ConcurrentTransactions));
    assert_eq!(it.enrol(producer(7, 3), 0..2), Err(ConcurrentTransactions));
    it.settle();
    assert_eq!(it.markers, [0, 1].map(|queue| (producer(7, 3), Commit, QueueId(queue))));
    assert_eq!(it.end(producer(7, 3), Commit, Protocol::Older), Ok(producer(7, 3)));
    assert_eq!(it.end(producer(7, 3), Abort, Protocol::Older), Err(InvalidTxnState));
}

#[test]
fn in_the_second_protocol_a_late_end_cannot_end_the_next_transaction() {
    let mut it = Coordinator::at_epoch(3);
    it.enrol(producer(7, 3), 0..1).unwrap();
    for _ in 0..2 {
        assert_eq!(it.end(producer(7, 3), Commit, Protocol::Second), Ok(producer(7, 4)));
        it.settle();
    }
    assert_eq!(it.markers, [(producer(7, 4), Commit, QueueId(0))]);
    assert_eq!(it.end(producer(7, 4), Commit, Protocol::Second), Err(InvalidTxnState));
    it.enrol(producer(7, 4), 0..1).unwrap();
    assert_eq!(it.end(producer(7, 3), Commit, Protocol::Second), Err(ProducerFenced));
    assert_eq!(it.status().phase, Phase::Ongoing);
}

#[test]
fn a_producer_whose_epochs_run_out_gets_a_new_id() {
    let last = producer(7, i16::MAX - 1);
    let mut it = Coordinator::at_epoch(last.epoch);
    it.enrol(last, 0..1).unwrap();
    for _ in 0..2 {
        assert_eq!(it.end(last, Commit, Protocol::Second), Ok(producer(8, 0)));
        it.settle();
    }
    assert_eq!(it.markers, [(producer(7, i16::MAX), Commit, QueueId(0))]);

    let mut it = Coordinator::at_epoch(last.epoch);
    for _ in 0..2 {
        assert_eq!(it.init(Some(last)), Ok(producer(8, 0)));
    }

    for claimed in [None, Some(last)] {
        let mut it = Coordinator::at_epoch(last.epoch);
        it.enrol(last, 0..1).unwrap();
        assert_eq!(it.init(claimed), Err(ConcurrentTransactions));
        it.settle();
        assert_eq!(it.init(claimed), Ok(producer(8, 0)));
    }
}

#[test]
fn a_producer_whose_last_epoch_timed_out_is_not_given_the_one_kept_for_markers() {
    let last = producer(7, i16::MAX - 1);
    let mut it = Coordinator::at_epoch(last.epoch);
    it.enrol(last, 0..1).unwrap();
    it.now_ms += i64::from(TIMEOUT_MS);
    it.settle();
    assert_eq!(it.end(last, Abort, Protocol::Second), Ok(producer(8, 0)));
    assert_eq!(it.enrol(producer(8, 0), 0..1), Ok(()));
}

#[test]
fn a_transaction_is_aborted_at_its_timeout_and_its_id_forgotten_later() {
    let mut it = Coordinator::at_epoch(0);
    it.enrol(producer(7, 0), 0..1).unwrap();
    it.now_ms = i64::from(TIMEOUT_MS) - 1;
    it.enrol(producer(7, 0), 1..2).unwrap();
    it.settle();
    assert_eq!(it.markers, []);
    it.now_ms += 1;
    it.settle();
    assert_eq!(it.markers, [0, 1].map(|queue| (producer(7, 1), Abort, QueueId(queue))));
    assert_eq!(it.end(producer(7, 0), Commit, Protocol::Older), Err(ProducerFenced));
    it.now_ms += EXPIRATION_MS;
    it.settle();
    assert!(it.transactions.ids.is_empty() && it.transactions.deadlines.is_empty());
}

#[test]
fn a_large_transaction_ends_in_steps_of_bounded_size() {
    let mut it = Coordinator::at_epoch(0);
    it.enrol(producer(7, 0), 0..5000).unwrap();
    it.end(producer(7, 0), Commit, Protocol::Older).unwrap();
    it.advance();
    assert_eq!((it.markers.len(), it.status().phase), (MAX_ENROLMENT_QUEUES, Phase::Ending(Commit)));
    it.settle();
    assert!(it.markers.iter().map(|(.., queue)| queue.0).eq(0..5000));
    assert_eq!(it.status().phase, Phase::Ended(Commit));
}

#[test]
fn the_latest_record_of_each_key_gives_the_same_state() {
    for seed in 0..200 {
        let (mut it, mut random) = (Coordinator::at_epoch(i16::MAX - 12), fastrand::Rng::with_seed(seed));
        for _ in 0..60 {
            let Some(Status { producer, .. }) = it.transactions.status(ID) else { break };
            let protocol = if random.bool() { Protocol::Older } else { Protocol::Second };
            let first = random.u64(..6);
            match random.u8(..10) {
                0 => drop(it.init(random.bool().then_some(producer))),
                1..5 => drop(it.enrol(producer, first..first + 2)),
                5..7 => drop(it.end(producer, Outcome::of(random.bool()), protocol)),
                7 => it.now_ms += 60,
                _ => it.advance(),
            }
            let latest: BTreeMap<_, _> = it.log.iter().enumerate().map(|(at, (key, _))| (key, at)).collect();
            // What lies before this is in a checkpoint, or has not been compacted yet.
            let (mut rebuilt, kept) = (empty(), random.usize(..=it.log.len()));
            for (_, (key, value)) in
                it.log.iter().enumerate().filter(|(at, (key, _))| *at < kept || latest[key] == *at)
            {
                rebuilt.apply(key, value.as_deref()).unwrap();
            }
            let outline =
                |all: &Transactions| (all.status(ID), Vec::from_iter(all.queues(ID)), all.deadlines.clone());
            assert_eq!(outline(&rebuilt), outline(&it.transactions), "seed {seed}");
        }
    }
}

#[test]
fn records_keep_their_bytes() {
    let status = Status {
        producer: producer(1, 2),
        last_epoch: 3,
        previous_id: 4,
        next_id: 5,
        timeout_ms: 6,
        phase: Phase::Ending(Abort),
        started_ms: 7,
        changed_ms: 8,
    };
    let long = |last: u8| vec![0, 0, 0, 0, 0, 0, 0, last];
    let value = [vec![0, 3], long(1), vec![0, 2, 0, 3], long(4), long(5), vec![0, 0, 0, 6], long(7), long(8)]
        .concat();
    assert_eq!(Change::Status(Some(status)).encode("t"), (b"\x01t".to_vec(), Some(value)));
    let enrolment = Change::Enrolment(9, Some(vec![QueueId(1), QueueId(2)]));
    assert_eq!(
        enrolment.encode("t"),
        (b"\x02\0\0\0\x09t".to_vec(), Some([vec![0], long(1), long(2)].concat()))
    );
}

#[test]
fn a_record_of_a_later_release_is_refused() {
    assert_eq!(empty().apply(b"\x03t", Some(&[0])), Err(RecordError::UnknownType(3)));
    assert_eq!(empty().apply(b"\x01t", Some(&[1])), Err(RecordError::UnknownVersion(1)));
    assert_eq!(empty().apply(b"\x02\0\0\0\0t", Some(&[0, 1])), Err(RecordError::Malformed));
}

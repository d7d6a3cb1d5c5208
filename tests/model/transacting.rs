//! Transactional producers at work, and what the model makes of each step that the coordinator appends.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;

use trunkline::unstable::batch::{Builder, Codec, Marker, Outcome};
use trunkline::unstable::broker::transactions::Transactor as Sender;
use trunkline::unstable::broker::{Broker, Clock, OffsetCommit, State};
use trunkline::unstable::groups::{self, Caller, Committed, Groups, Identity};
use trunkline::unstable::store::QueueId;
use trunkline::unstable::transactions::{Phase, Producer, Protocol};

use super::expected::{Change, OffsetKey, Part, Record, Sent, Stored};
use super::run::{GROUP_QUEUES, Run};
use super::work::{GROUP_SETTINGS, TOPICS};

/// Each also names the group that it commits offsets for.
pub const TRANSACTIONAL_IDS: [&str; 3] = ["x", "y", "z"];
const LONGEST_TIMEOUT_MS: i32 = 900_000;

#[derive(Clone, Debug, PartialEq)]
pub struct Transactor {
    pub producer: Producer,
    pub phase: Phase,
    pub queues: BTreeSet<QueueId>,
}

/// The offsets that open transactions have committed.
pub type PendingOffsets = BTreeMap<OffsetKey, i64>;

/// As the broker has them: it shows them only in the records with which it would commit them.
pub fn pending_offsets(state: &State) -> PendingOffsets {
    let (mut copy, mut pending) = (Groups::new(&GROUP_SETTINGS), PendingOffsets::new());
    for id in TRANSACTIONAL_IDS {
        let Some(status) = state.transactions.status(id) else { continue };
        for record in state.groups.end_transaction(status.producer.id, true, |_| true).flatten() {
            copy.apply(&record.key, record.value.as_deref()).unwrap();
        }
        for (topic, partitions) in copy.offsets(id).into_iter().flat_map(|offsets| offsets.topics()) {
            let topic = TOPICS.into_iter().find(|known| *known == topic).unwrap();
            pending.extend(partitions.map(|(number, committed)| ((id, topic, number), committed.offset)));
        }
    }
    pending
}

impl Transactor {
    pub fn of_broker(state: &State, id: &str) -> Option<Transactor> {
        let status = state.transactions.status(id)?;
        Some(Transactor {
            producer: status.producer,
            phase: status.phase,
            queues: state.transactions.queues(id).collect(),
        })
    }

    fn sender(&self, transactional_id: &'static str) -> Sender<'static> {
        Sender { transactional_id, producer_id: self.producer.id, epoch: self.producer.epoch }
    }

    fn fenced(self) -> Transactor {
        let producer = Producer { epoch: self.producer.epoch + 1, ..self.producer };
        Transactor { producer, phase: Phase::Ending(Outcome::Abort), ..self }
    }
}

impl Run {
    pub fn transact(&mut self, broker: &Broker) {
        let id = self.rng.choice(TRANSACTIONAL_IDS).unwrap();
        let Some(known) = self.history.latest.transactors.get(id).cloned() else {
            return self.initialise(broker, id, None);
        };
        match (self.rng.u8(..100), known.phase) {
            (0..8, _) | (_, Phase::Ending(_)) => _ = self.advance_transactions(broker),
            (8..12, _) => self.initialise(broker, id, Some(known)),
            (12..42, Phase::Ongoing) => self.end_transaction(broker, id, known),
            (42..54, _) => self.commit_offsets_in_transaction(broker, id, known),
            _ => self.write_in_transaction(broker, id, known),
        }
    }

    /// Lets every transaction time out.
    pub fn abandon_transactions(&mut self, broker: &Broker) {
        self.clock.0.fetch_add(i64::from(LONGEST_TIMEOUT_MS) + 1000, Relaxed);
        while self.advance_transactions(broker) {}
        let mut phases = self.history.latest.transactors.values().map(|it| it.phase);
        assert!(phases.all(|phase| matches!(phase, Phase::Empty | Phase::Ended(_))), "a transaction hangs");
        assert_eq!(self.history.latest.pending_offsets, PendingOffsets::new());
    }

    fn note_transactor(&mut self, broker: &Broker, id: &'static str, transactor: Transactor) {
        self.trace(format_args!("{id} is {transactor:?}"));
        self.history.push(Change::Transact { id, transactor }, broker.store.lock().end());
    }

    fn initialise(&mut self, broker: &Broker, id: &'static str, known: Option<Transactor>) {
        let timeout_ms = self.rng.choice([200, LONGEST_TIMEOUT_MS]).unwrap();
        match (broker.init_transactions(id, None, timeout_ms).value, known) {
            (Err(_), Some(open @ Transactor { phase: Phase::Ongoing, .. })) => {
                self.note("transaction aborted by a new producer");
                self.note_transactor(broker, id, open.fenced());
                self.note_ending(broker, id);
            }
            (given, known) => {
                let producer = given.unwrap();
                assert!(known.is_none_or(|it| producer == Producer { epoch: it.producer.epoch + 1, ..it.producer }));
                self.note_transactor(
                    broker,
                    id,
                    Transactor { producer, phase: Phase::Empty, queues: BTreeSet::new() },
                );
            }
        }
    }

    fn enrol(&mut self, broker: &Broker, id: &'static str, mut known: Transactor, queue: QueueId) {
        broker.enrol(&mut broker.store.lock(), known.sender(id), [queue]).unwrap();
        known.phase = Phase::Ongoing;
        known.queues.insert(queue);
        self.note_transactor(broker, id, known);
    }

    fn write_in_transaction(&mut self, broker: &Broker, id: &'static str, known: Transactor) {
        let (_, _, queue) = self.choose_partition();
        let producer = known.producer;
        self.enrol(broker, id, known, queue);
        let part = Part { producer, marker: None };
        let own = self.history.latest.queues[&queue].batches.iter().filter(|it| it.sent.part == Some(part));
        let sequence = own.map(|it| it.sent.records.len() as i32).sum();
        let codec = if self.one_in(4) { self.rng.choice(Codec::ALL).unwrap() } else { Codec::None };
        let builder =
            Builder::new(0).producer(producer.id, producer.epoch, sequence).transactional().codec(codec);
        let count = self.rng.usize(1..4);
        let (bytes, records) = self.fill(builder, count, 40);
        self.send_new(broker, queue, &Rc::new(Sent { bytes, records, sequence: None, part: Some(part) }));
    }

    fn commit_offsets_in_transaction(&mut self, broker: &Broker, id: &'static str, known: Transactor) {
        let sender = known.sender(id);
        self.enrol(
            broker,
            id,
            known,
            QueueId::FIRST_GROUP.plus(groups::partition_of(id, GROUP_QUEUES).into()),
        );
        let (topic, partition, _) = self.choose_partition();
        let (partition, offset) = (partition as i32, self.rng.i64(0..));
        let committed = Committed::new(offset, -1, "", self.clock.wall_ms(), None);
        let record =
            committed.pending_record(&id.into(), sender.producer_id, topic, partition, &GROUP_SETTINGS);
        let caller =
            Caller { group: id, generation: -1, identity: Identity { member_id: "", instance_id: None } };
        let done = broker.commit_transactional_offsets(
            sender,
            (false, None),
            caller,
            vec![OffsetCommit { topic, partition, record }],
        );
        assert_eq!(done.value, [Ok(())]);
        self.history.push(Change::Hold { key: (id, topic, partition), offset }, done.after);
    }

    fn end_transaction(&mut self, broker: &Broker, id: &'static str, known: Transactor) {
        let outcome = Outcome::of(!self.one_in(3));
        let protocol = if self.rng.bool() { Protocol::Older } else { Protocol::Second };
        let producer = broker.end_transaction(known.sender(id), outcome, protocol).value.unwrap();
        self.note_transactor(broker, id, Transactor { producer, phase: Phase::Ending(outcome), ..known });
        self.note_ending(broker, id);
    }

    /// Takes a step of the coordinator's timer, and returns whether one was due.
    fn advance_transactions(&mut self, broker: &Broker) -> bool {
        let next = broker.store.lock().machine().transactions.next_deadline().cloned();
        let Some((_, id)) = next.filter(|(deadline_ms, _)| *deadline_ms <= self.clock.wall_ms()) else {
            return false;
        };
        let id = TRANSACTIONAL_IDS.into_iter().find(|known| **known == *id).unwrap();
        let known = self.history.latest.transactors[id].clone();
        broker.advance_transactions();
        if known.phase == Phase::Ongoing {
            self.note("transaction timed out");
            self.note_transactor(broker, id, known.fenced());
        } else {
            self.note_ending(broker, id);
        }
        true
    }

    /// What follows a decision. A crash may come between any two of these changes.
    fn note_ending(&mut self, broker: &Broker, id: &'static str) {
        let known = self.history.latest.transactors[id].clone();
        let Phase::Ending(outcome) = known.phase else { panic!("{id} is not ending: {known:?}") };
        let (after, time_ms) = {
            let log = broker.store.lock();
            (log.end(), log.time_ms(self.clock.wall_ms()))
        };
        let holds_offsets = self.history.latest.pending_offsets.keys().any(|(group, ..)| *group == id);
        self.note_if(holds_offsets && outcome == Outcome::Commit, "offsets committed by a transaction");
        self.note_if(holds_offsets && outcome == Outcome::Abort, "offsets dropped by an abort");
        self.history.push(Change::Release { group: id, outcome }, after);

        let Producer { id: producer_id, epoch } = known.producer;
        let bytes = Marker { producer_id, epoch, outcome, coordinator_epoch: self.epoch }.encode(time_ms);
        let value = Some([&[0, 0][..], &self.epoch.to_be_bytes()].concat());
        let records = vec![Record { timestamp_ms: time_ms, key: vec![0, 0, 0, outcome as u8], value }];
        let part = Some(Part { producer: known.producer, marker: Some(outcome) });
        let sent = Rc::new(Sent { bytes, records, sequence: None, part });
        let markers = known.queues.iter().filter_map(|queue| {
            let base = self.history.latest.queues.get(queue)?.end();
            Some((*queue, Rc::new(Stored { sent: sent.clone(), base, epoch: self.epoch })))
        });
        self.history.push(Change::Mark { markers: markers.collect() }, after);
        self.note_transactor(
            broker,
            id,
            Transactor { phase: Phase::Ended(outcome), queues: BTreeSet::new(), ..known },
        );
    }

    /// Notes in which step a recovery has found each transaction.
    pub fn note_recovered_transactions(&mut self) {
        for Transactor { producer, phase, queues } in self.history.latest.transactors.clone().into_values() {
            let marker = |outcome| Some(Part { producer, marker: Some(outcome) });
            let mut lasts = queues.iter().filter_map(|id| self.history.latest.queues.get(id)?.batches.last());
            match phase {
                Phase::Ongoing => self.note("transaction recovered open"),
                Phase::Ending(outcome) if lasts.any(|last| last.sent.part == marker(outcome)) => {
                    self.note("transaction recovered between its markers and its completion")
                }
                Phase::Ending(_) => self.note("transaction recovered between its decision and its markers"),
                _ => {}
            }
        }
    }
}

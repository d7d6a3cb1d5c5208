//! What clients and the store's threads do to a running broker, one seeded step at a time.

use std::rc::Rc;
use std::sync::LazyLock;
use std::sync::atomic::Ordering::Relaxed;

use trunkline::unstable::batch::{Batch, Builder, Codec, Marking, Marks};
use trunkline::unstable::broker::{AppendError, Appended, Broker, Clock};
use trunkline::unstable::groups::{self, Committed};
use trunkline::unstable::settings::GroupSettings;
use trunkline::unstable::store::{self, QueueId, StoreError};
use uuid::Uuid;

use super::config::Config;
use super::expected::{Change, Record, Sent, Sequence, Stored};
use super::reader::Reader;
use super::recovered::Outline;
use super::run::{GROUP_QUEUES, Run};

pub const TOPICS: [&str; 3] = ["red", "green", "blue"];
pub const GROUPS: [&str; 3] = ["a", "b", "c"];

pub static GROUP_SETTINGS: LazyLock<GroupSettings> = LazyLock::new(GroupSettings::default);

pub fn builder(sequence: Option<Sequence>) -> Builder {
    match sequence {
        Some(Sequence { producer, epoch, first }) => Builder::new(0).producer(producer, epoch, first),
        None => Builder::new(0),
    }
}

impl Run {
    pub fn work(&mut self, broker: &Broker) {
        if self.has_cleaner && !self.history.latest.topics.is_empty() && self.one_in(5) {
            self.work_around_the_cleaner(broker);
            self.acknowledge(broker);
        } else {
            self.serve(broker);
        }
    }

    pub fn serve(&mut self, broker: &Broker) {
        // The wall clock also stands still and jumps back.
        self.clock.0.fetch_add(self.rng.choice([0, 0, 1, 20, 50, -30]).unwrap(), Relaxed);
        let (store, transacts) = (&broker.store, self.has_transactions && self.rng.bool());
        let shares = self.has_shares && self.rng.bool();
        match self.rng.u8(..100) {
            _ if self.history.latest.topics.is_empty() => self.change_topics(broker),
            _ if transacts => self.transact(broker),
            _ if shares => self.share(broker),
            0..6 => self.change_topics(broker),
            6..9 => self.ask_for_producer_id(broker),
            9..44 => self.produce(broker),
            44..51 => self.retry(broker),
            51..58 => self.commit_offsets(broker),
            58..63 => self.read(broker),
            63 if self.one_in(4) => self.damage_the_checkpoint_in_use(),
            63 => self.back_up_a_derived_file(),
            64 => {
                store.lock().roll();
                self.trace("roll");
            }
            65 if self.one_in(8) => self.produce_a_burst(broker),
            65..76 => _ = self.survives("write", store.write()),
            76..88 => self.sync_by("sync", broker, store.sync()),
            88..98 => self.keep_up(broker),
            _ => self.sync_by("checkpoint", broker, store.checkpoint()),
        }
        self.acknowledge(broker);
    }

    pub fn keep_up(&mut self, broker: &Broker) {
        let synced = broker.store.synced_position();
        if self.survives("upkeep", broker.store.upkeep()) {
            self.marked = synced;
        }
    }

    /// Takes note of a step that promises to leave everything committed and on disk.
    pub fn sync_by(&mut self, step: &str, broker: &Broker, result: Result<(), StoreError>) {
        self.acknowledge(broker);
        if self.survives(step, result) {
            assert_eq!(self.history.unacknowledged().count(), 0, "{step} left changes uncommitted");
            self.history.synced();
        }
    }

    pub fn acknowledge(&mut self, broker: &Broker) {
        let is_committed = |position| broker.store.is_committed(position);
        self.history.acknowledge(self.settings.store_mut().flush, is_committed);
        for id in self.untold_producers.extract_if(.., |id| is_committed(id.after)) {
            assert!(self.producers.insert(id.value, 0).is_none(), "producer id {} was given twice", id.value);
        }
    }

    /// One request, which may create, change and delete several topics as a unit.
    pub fn change_topics(&mut self, broker: &Broker) {
        let mut names = TOPICS;
        self.rng.shuffle(&mut names);
        let mut changes = Vec::new();
        for &name in &names[..if self.one_in(4) { 2 } else { 1 }] {
            // A wide topic spreads over more than one page of queue heads.
            let partitions = if self.one_in(30) { 65 } else { self.rng.usize(1..3) };
            let config =
                Rc::new(if self.has_cleaner { Config::choose(&mut self.rng) } else { Config::default() });
            changes.push(match self.history.latest.topics.get(name) {
                None => Change::Create { name, id: Uuid::from_u128(self.rng.u128(..)), partitions, config },
                Some(_) if self.has_cleaner && self.rng.bool() => Change::Configure { name, config },
                Some(topic) if self.rng.bool() => {
                    Change::Grow { name, partitions: topic.queues.len() + partitions }
                }
                Some(_) => Change::Delete { name },
            });
        }
        self.request(broker, changes);
    }

    pub fn request(&mut self, broker: &Broker, changes: Vec<Change>) {
        let pending = broker.change_catalog(|catalog| {
            let mut plan = catalog.plan(usize::MAX);
            for change in &changes {
                let decided = match *change {
                    Change::Create { name, id, partitions, ref config } => {
                        plan.create_topic(id, name, partitions as i32, config.0.clone())
                    }
                    Change::Configure { name, ref config } => {
                        plan.configure_topic(catalog.topic(name).unwrap(), config.0.clone())
                    }
                    Change::Grow { name, partitions } => {
                        plan.grow_topic(catalog.topic(name).unwrap(), partitions as i32)
                    }
                    Change::Delete { name } => plan.delete_topic(catalog.topic(name).unwrap()),
                    _ => unreachable!(),
                };
                decided.unwrap();
            }
            ((), plan.into_records())
        });
        self.note_if(changes.iter().any(|change| matches!(change, Change::Grow { .. })), "topic grown");
        self.note_if(
            changes.iter().any(|change| matches!(change, Change::Configure { .. })),
            "config changed",
        );
        let offsets_before = self.history.latest.offsets.len();
        self.history.push(Change::Unit(changes), pending.after);
        self.note_if(
            self.history.latest.offsets.len() < offsets_before,
            "topic deleted with its committed offsets",
        );
        self.trace(format_args!("topics before {}: {:?}", pending.after, self.history.latest.topics));
    }

    fn ask_for_producer_id(&mut self, broker: &Broker) {
        let end = broker.store.lock().end();
        let id = broker.new_producer_id();
        if id.after > end {
            self.history.push(Change::Unseen, id.after);
        }
        self.untold_producers.push(id);
    }

    /// A topic and one of its first or last partitions, so that even those of a wide topic fill up.
    pub fn choose_partition(&mut self) -> (&'static str, usize, QueueId) {
        let (name, topic) = self.rng.choice(&self.history.latest.topics).unwrap();
        let partition = self.rng.choice([0, 0, 1, usize::MAX]).unwrap().min(topic.queues.len() - 1);
        (name, partition, topic.queues[partition])
    }

    pub fn produce(&mut self, broker: &Broker) {
        let (_, _, id) = self.choose_partition();
        let sequence = self.choose_sequence(id);
        let value_bytes = match self.rng.u8(..60) {
            0 => 9000,
            1..6 => 900,
            _ => 60,
        };
        let codec = if self.one_in(4) { self.rng.choice(Codec::ALL).unwrap() } else { Codec::None };
        let count = self.rng.usize(1..5);
        let sent = self.make_batch(sequence, codec, count, value_bytes);
        let is_oversized = sent.bytes.len() as u64 > self.settings.store_mut().segment_bytes;
        if self.send(broker, id, &sent) == Ok(false) {
            self.note_if(is_oversized, "batch larger than a segment");
        }
        if sequence.is_some() {
            self.retries.push((id, sent, self.epoch));
        }
    }

    /// Enough batches for an index of several pages, or a chain with several skips.
    fn produce_a_burst(&mut self, broker: &Broker) {
        let (_, _, id) = self.choose_partition();
        let store = self.settings.store_mut();
        let is_roomy = store.segment_bytes > 50_000 && store.segment_index_bytes > 10_000;
        for _ in 0..if is_roomy { 300 } else { 20 } {
            let sent = self.make_batch(None, Codec::None, 1, 4);
            self.send_new(broker, id, &sent);
        }
    }

    fn choose_sequence(&mut self, id: QueueId) -> Option<Sequence> {
        let producer = *self.rng.choice(self.producers.keys().take(3)).filter(|_| self.rng.u8(..3) > 0)?;
        let bump = self.one_in(15);
        let epoch = self.producers.get_mut(&producer).unwrap();
        *epoch += i16::from(bump);
        let fresh = Sequence { producer, epoch: *epoch, first: 0 };
        Some(match self.history.latest.queues[&id].remembered(producer).first() {
            Some((last, batch)) if last.epoch == fresh.epoch => last.after(&batch.sent),
            None if self.rng.u8(..4) == 0 => Sequence { first: i32::MAX - 3, ..fresh },
            _ => fresh,
        })
    }

    pub fn make_batch(
        &mut self,
        sequence: Option<Sequence>,
        codec: Codec,
        count: usize,
        value_bytes: usize,
    ) -> Rc<Sent> {
        let (bytes, records) = self.fill(builder(sequence).codec(codec), count, value_bytes);
        Rc::new(Sent { bytes, records, sequence, part: None })
    }

    pub fn fill(&mut self, mut batch: Builder, count: usize, value_bytes: usize) -> (Vec<u8>, Vec<Record>) {
        let mut records = Vec::new();
        for _ in 0..count {
            let mut value = vec![0; self.rng.usize(..value_bytes)];
            // A tail of zeros looks like space that was never written.
            if !self.one_in(8) {
                self.rng.fill(&mut value);
            }
            let timestamp_ms = self.clock.wall_ms() + self.rng.i64(-300..100);
            let record = Record {
                timestamp_ms,
                key: vec![self.rng.u8(..8)],
                value: (!self.one_in(5)).then_some(value),
            };
            batch.push_record(timestamp_ms, Some(&record.key), record.value.as_deref(), &[]);
            records.push(record);
        }
        (batch.finish(), records)
    }

    fn retry(&mut self, broker: &Broker) {
        self.retries.retain(|(id, ..)| self.history.latest.queues.contains_key(id));
        let recent = &self.retries[self.retries.len().saturating_sub(10)..];
        let Some((id, sent, epoch)) = self.rng.choice(recent).cloned() else { return };
        let event = match self.send(broker, id, &sent) {
            Ok(true) if epoch < self.epoch => "duplicate recognised after a restart",
            Ok(true) => "duplicate recognised",
            Ok(false) => "lost batch sent again",
            Err(AppendError::Fenced { .. }) => "producer fenced",
            Err(AppendError::DiskFull) => return,
            Err(_) => "batch out of order",
        };
        self.note(event);
    }

    pub fn send_new(&mut self, broker: &Broker, id: QueueId, sent: &Rc<Sent>) {
        assert!(matches!(self.send(broker, id, sent), Ok(false) | Err(AppendError::DiskFull)));
    }

    /// Returns whether it was a duplicate.
    pub fn send(&mut self, broker: &Broker, id: QueueId, sent: &Rc<Sent>) -> Result<bool, AppendError> {
        let mut log = broker.store.lock();
        let (batch, now_ms) = (Batch::parse(&sent.bytes).unwrap(), self.clock.wall_ms());
        let answer = broker.append(
            &mut log,
            id,
            batch,
            Marks::of(batch, Marking::default(), now_ms).unwrap().into(),
            now_ms,
        );
        self.trace(format_args!("{:?} to queue {id} before {}: {answer:?}", sent.sequence, log.end()));
        if self.is_cramped && answer == Err(AppendError::DiskFull) {
            self.note("producer refused for lack of space");
            return Err(AppendError::DiskFull);
        }
        let queue = &self.history.latest.queues[&id];
        let answer = answer.map(|it| Appended { timestamp_ms: queue.comparable(it.timestamp_ms), ..it });
        let allowed = queue.answers(sent, self.may_forget);
        assert!(
            allowed.contains(&answer),
            "{:?} in queue {id} got {answer:?}, not {allowed:?}",
            sent.sequence
        );
        let appended = answer?;
        if !appended.is_duplicate {
            let batch =
                Rc::new(Stored { sent: sent.clone(), base: appended.base_offset.0, epoch: self.epoch });
            self.appended.push(sent.clone());
            self.history.push(Change::Append { queue: id, batch }, log.end());
        }
        Ok(appended.is_duplicate)
    }

    /// Commits for several groups at once, so that the unit spans queues.
    pub fn commit_offsets(&mut self, broker: &Broker) {
        let (mut offsets, mut records, now_ms) = (Vec::new(), Vec::new(), self.clock.wall_ms());
        for _ in 0..self.rng.u8(1..4) {
            let (topic, partition, _) = self.choose_partition();
            let (group, partition, offset) =
                (self.rng.choice(GROUPS).unwrap(), partition as i32, self.rng.i64(0..));
            let committed = Committed::new(offset, -1, "", now_ms, None);
            let record = committed.record(&group.into(), topic, partition, &GROUP_SETTINGS).unwrap();
            let queue = QueueId::FIRST_GROUP.plus(groups::partition_of(group, GROUP_QUEUES).into());
            records.push(store::Record { queue, key: record.key, value: record.value });
            offsets.push(((group, topic, partition), offset));
        }
        let mut log = broker.store.lock();
        log.append_records(records, now_ms);
        self.trace(format_args!("offsets before {}: {offsets:?}", log.end()));
        self.history.push(Change::Commit { offsets }, log.end());
    }

    pub fn read(&mut self, broker: &Broker) {
        assert_eq!(Outline::of_broker(broker), Outline::of_model(&self.history.latest));
        if self.history.latest.topics.is_empty() {
            return;
        }
        let ids: Vec<_> = (0..self.rng.u8(1..4)).map(|_| self.choose_partition().2).collect();
        let reader = Reader::new(self, broker, &ids);
        self.readers.push(reader);
        while self.readers.len() > self.rng.usize(..3) {
            self.readers.remove(0).check(self);
        }
    }
}

//! Delay topics, views, time to live and the key index, through power cuts and cleaning.
//!
//! Every record has a number as its value. The model is what each queue was sent, cut back after each recovery to
//! what the broker kept.

mod checks;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;

use trunkline::unstable::batch::{Batch, Builder, Codec, Header, Marks, key_hash};
use trunkline::unstable::broker::{Broker, Clock, NextDelivery};
use trunkline::unstable::settings::FlushMode;
use trunkline::unstable::store::cleaner::Step;
use trunkline::unstable::store::fs::{Access, Fs};
use trunkline::unstable::store::{Notes, Position, StoreError};
use uuid::Uuid;

use super::explore;
use super::faults::derived_files;
use super::run::Run;

type Configs = &'static [(&'static str, &'static str)];

/// In the order of their creation.
const TOPICS: [(&str, i32, Configs); 7] = [
    ("orders", 2, &[("retention.ms", "-1")]),
    ("later", 3, &[("delay.target", "orders"), ("retention.ms", "100"), ("segment.ms", "150")]),
    ("latest", 2, &[("delay.target", "later"), ("retention.bytes", "0")]),
    ("fresh", 1, &[("ttl.enable", "true"), ("retention.ms", "-1"), ("segment.ms", "150")]),
    ("paid", 1, &[("view.source", "orders"), ("view.filter", "a || b")]),
    ("north", 1, &[("view.source", "paid"), ("view.header", "zone"), ("view.filter", "a")]),
    ("fresh-paid", 1, &[("view.source", "fresh"), ("view.filter", "a")]),
];
const INDEX_DIRS: [&str; 2] = ["/data/index", "/data/index/timers"];

pub fn scenario(run: &mut Run) {
    run.has_cleaner = !run.one_in(3);
    World::new(run).live_and_die();
}

/// A rewritten segment's timers are indexed again just after a delivery, which a power cut may then undo.
pub fn timers_indexed_after_a_delivery(run: &mut Run) {
    let store = run.settings.store_mut();
    (store.segment_bytes, store.segment_index_bytes, store.erase_deadline_ms) = (100_000, 32_000, 0);
    let mut world = World::new(run);
    let broker = world.begin();
    let index = || while broker.store.update_indexes(&mut ()).unwrap() {};
    (0..15).for_each(|_| world.produce(&broker));
    broker.store.lock().roll();
    broker.store.checkpoint().unwrap();
    index();
    world.deliver(&broker).unwrap();
    world.pass_time(400);
    while broker.store.clean(world.now_ms(), &mut ()).unwrap() != Step::Idle {}
    world.deliver(&broker).unwrap();
    index();
    world.run.cut_power("power cut");
    let broker = world.run.open(&world.run.disk).unwrap();
    world.drain(&broker);
}

#[test]
fn each_delayed_record_is_delivered_once_and_never_early_through_power_cuts() {
    explore(
        0..300,
        scenario,
        &[
            "delivery lost with its cursor",
            "power cut during recovery",
            "failed sync during recovery",
            "due while the broker was down",
            "pending record kept past its retention",
            "delivered batch reclaimed behind a pending one",
            "delivery while a rewritten segment's index is stale",
            "index file damaged",
            "index file removed",
            "index file written",
            "expired record reclaimed",
            "found by key in a batch from while the index was off",
            "view passed a stretch with no match",
        ],
    );
}

/// A producer can append between a survey and the delivery that follows it, which one thread's seeds never do.
#[test]
fn nothing_that_is_appended_after_a_survey_is_due_before_its_horizon() {
    let run = Run::new(0);
    let (broker, received_ms) = (run.open(&run.disk).unwrap(), run.clock.wall_ms());
    let horizon_ms = broker.store.survey_timers(received_ms + 70).unwrap().horizon_ms;
    assert_eq!(broker.store.lock().time_ms(received_ms), horizon_ms);
}

#[derive(Clone, Debug, PartialEq)]
struct Record {
    number: u32,
    key: Option<u8>,
    tag: Option<u8>,
    zone: Option<u8>,
    /// When it may be delivered at the earliest, or else when it expires.
    time_ms: Option<i64>,
}

struct Sent {
    record: Record,
    after: Position,
    is_durable: bool,
    was_indexed: bool,
}

struct World<'a> {
    run: &'a mut Run,
    /// By topic and partition, in the order of appends. Deliveries are not among them.
    queues: BTreeMap<(&'static str, i32), Vec<(i64, Sent)>>,
    numbers: u32,
    /// The furthest that the clock has been, and the furthest at which anything was delivered.
    latest_ms: i64,
    delivered_at_ms: i64,
}

impl World<'_> {
    fn new(run: &mut Run) -> World<'_> {
        World { run, queues: BTreeMap::new(), numbers: 0, latest_ms: 0, delivered_at_ms: 0 }
    }

    fn now_ms(&self) -> i64 {
        self.run.clock.wall_ms()
    }

    fn pass_time(&mut self, by_ms: i64) {
        self.run.clock.0.fetch_add(by_ms, Relaxed);
        self.latest_ms = self.latest_ms.max(self.now_ms());
    }

    fn begin(&mut self) -> Broker {
        let broker = self.run.open(&self.run.disk).unwrap();
        self.run.epoch = 0;
        let created = broker.plan_catalog(false, |_, plan| {
            for (number, (name, partitions, configs)) in (1..).zip(TOPICS) {
                let overrides = configs.iter().map(|&(key, value)| (key.into(), value.into())).collect();
                plan.create_topic(Uuid::from_u128(number), name, partitions, overrides).unwrap();
            }
        });
        broker.store.sync().unwrap();
        assert!(broker.store.is_committed(created.after));
        broker
    }

    fn live_and_die(&mut self) {
        let mut broker = self.begin();
        for _ in 0..self.run.rng.u8(2..6) {
            (0..self.run.rng.u32(..80)).for_each(|_| self.work(&broker));
            match self.run.rng.u8(..8) {
                0 => self.run.disk.fail_sync_after(self.run.rng.u64(1..15)),
                1 => self.run.disk.fail_write_after(self.run.rng.u64(1..30)),
                _ => self.run.disk.cut_power_after(self.run.rng.u64(1..60)),
            }
            for _ in 0..self.run.rng.u32(..60) {
                if !self.run.is_stricken() {
                    self.work(&broker);
                }
            }
            let cursor = broker.store.lock().machine().delays.cursor();
            drop(broker);
            broker = self.restart();
            let is_behind = broker.store.lock().machine().delays.cursor() < cursor;
            self.run.note_if(is_behind, "delivery lost with its cursor");
        }
        self.drain(&broker);
    }

    fn restart(&mut self) -> Broker {
        if self.run.one_in(4) {
            self.run.kill()
        } else {
            self.run.cut_power("power cut")
        }
        if self.run.one_in(3) {
            self.meddle();
        }
        if self.run.one_in(4) {
            self.run.choose_settings();
        }
        let (stopped_ms, down_ms) = (self.now_ms(), self.run.rng.choice([0, -200, 50, 2000]).unwrap());
        self.pass_time(down_ms);
        let broker = self.run.open_through_faults().unwrap();
        for (&(name, partition), sent) in &mut self.queues {
            let log = broker.store.lock();
            let end = log.queue_end(log.machine().catalog.topic(name).unwrap().queue(partition).unwrap());
            for (_, lost) in sent.extract_if(.., |(offset, _)| *offset >= end.0) {
                assert!(
                    !lost.is_durable,
                    "record {} of {name} was acknowledged, and is lost",
                    lost.record.number
                );
            }
            sent.iter_mut().for_each(|(_, sent)| sent.is_durable = true);
        }
        let was_missed =
            |it: &Record| it.time_ms.is_some_and(|ms| (stopped_ms..stopped_ms + down_ms).contains(&ms));
        let missed = self.sent_to("later").any(was_missed);
        self.run.note_if(missed, "due while the broker was down");
        self.check(&broker);
        broker
    }

    fn meddle(&mut self) {
        let disk = self.run.disk.clone();
        let listed = INDEX_DIRS.map(|dir| {
            disk.list(dir.as_ref()).unwrap_or_default().into_iter().map(|it| Path::new(dir).join(it))
        });
        let mut indexes: Vec<_> =
            listed.into_iter().flatten().filter(|path| !path.ends_with("timers")).collect();
        indexes.sort();
        for path in indexes {
            let size = disk.open(&path, Access::Read).unwrap().size().unwrap();
            match self.run.rng.u8(..4) {
                0 => self.run.note_if(disk.remove(&path).is_ok(), "index file removed"),
                1 if size > 0 => {
                    disk.flip_bit(&path, self.run.rng.u64(..size), 3);
                    self.run.note("index file damaged");
                }
                _ => {}
            }
        }
        for path in derived_files(&disk) {
            if self.run.one_in(3) {
                disk.remove(&path).unwrap();
            }
        }
    }

    fn work(&mut self, broker: &Broker) {
        let by_ms = self.run.rng.choice([0, 0, 1, 20, 50, -30]).unwrap();
        self.pass_time(by_ms);
        let (store, now_ms) = (&broker.store, self.now_ms());
        let (step, result) = match self.run.rng.u8(..100) {
            0..32 => return self.produce(broker),
            32..35 => return self.configure(broker),
            35..52 => ("deliver", self.deliver(broker).map(drop)),
            52..58 => ("write", store.write()),
            58..70 => ("sync", store.sync()),
            70..78 => ("upkeep", store.upkeep()),
            78..80 => ("checkpoint", store.checkpoint()),
            80..86 => ("index", store.update_indexes(&mut ()).map(drop)),
            86..89 if !self.run.is_stricken() => return self.check(broker),
            89..92 if self.run.has_cleaner => {
                ("retention", store.enforce_retention(now_ms, &mut ()).map(drop))
            }
            92.. if self.run.has_cleaner => {
                let step = store.clean(now_ms, &mut ());
                if matches!(step, Ok(Step::Cleaned(_))) && self.run.rng.bool() {
                    let before = store.lock().end();
                    let _ = self.deliver(broker);
                    self.run.note_if(
                        store.lock().end() > before,
                        "delivery while a rewritten segment's index is stale",
                    );
                }
                ("clean", step.map(drop))
            }
            _ => return,
        };
        // A damaged index file ends a step in this way.
        self.run.survives(step, if matches!(result, Err(StoreError::Interrupted)) { Ok(()) } else { result });
        let is_async = self.run.settings.store_mut().flush == FlushMode::Async;
        for (_, sent) in self.queues.values_mut().flatten() {
            sent.is_durable |=
                if is_async { store.synced_position() >= sent.after } else { store.is_committed(sent.after) };
        }
        let has_file = self.run.disk.list(INDEX_DIRS[1].as_ref()).is_ok_and(|names| !names.is_empty());
        self.run.note_if(has_file, "index file written");
    }

    fn deliver(&mut self, broker: &Broker) -> Result<NextDelivery, StoreError> {
        let before = broker.store.lock().end();
        let next = broker.deliver_due();
        if broker.store.lock().end() > before {
            self.delivered_at_ms = self.delivered_at_ms.max(self.now_ms());
        }
        next
    }

    /// Neither change may touch what was written before it.
    fn configure(&mut self, broker: &Broker) {
        let (name, key, value) = match self.run.rng.bool() {
            true => ("later", "delay.ms", self.run.rng.u32(..400).to_string()),
            false => ("orders", "index.keys", (!self.run.one_in(3)).to_string()),
        };
        let _ = broker.plan_catalog(false, |catalog, plan| {
            let topic = catalog.topic(name).unwrap();
            let mut overrides = topic.overrides.clone();
            overrides.insert(key.into(), value);
            plan.configure_topic(topic, overrides).unwrap();
        });
    }

    fn produce(&mut self, broker: &Broker) {
        let name =
            self.run.rng.choice(["orders", "later", "later", "later", "latest", "fresh", "fresh"]).unwrap();
        let destination = broker.read_catalog(|it| it.destination(it.topic(name).unwrap())).value.unwrap();
        // A request may wait between its validation and its append.
        let received_ms = self.now_ms() - self.run.rng.choice([0, 0, 70]).unwrap();
        let mut builder = Builder::new(0).codec(self.run.rng.choice(Codec::ALL).unwrap());
        let (mut records, shared_tag) =
            (Vec::new(), self.run.rng.bool().then(|| self.run.rng.u8(b'a'..b'e')));
        for _ in 0..self.run.rng.u8(1..6) {
            let rng = &mut self.run.rng;
            let mut letter = || (rng.u8(..5) > 0).then(|| rng.u8(b'a'..b'e'));
            let (key, tag, zone) = (letter(), shared_tag.or(letter()), letter());
            let span_ms = rng.choice([0, 10, 100, 300, 1500, 20_000]).unwrap();
            let (header, time_ms) = match (name, rng.u8(..4)) {
                ("orders", _) | ("fresh", 0) => (None, None),
                ("fresh", _) => (Some(("ttl-ms", span_ms)), Some(received_ms + span_ms)),
                (_, 0) => (None, destination.marking().delay_ms.map(|delay_ms| received_ms + delay_ms)),
                (_, 1) => {
                    (Some(("deliver-at", received_ms + span_ms - 50)), Some(received_ms + span_ms - 50))
                }
                _ => (Some(("delay-ms", span_ms)), Some(received_ms + span_ms)),
            };
            self.numbers += 1;
            let record = Record { number: self.numbers, key, tag, zone, time_ms };
            let timed = header.map(|(name, number)| (name, number.to_string().into_bytes()));
            let named = [tag.map(|it| ("tag", vec![it])), zone.map(|it| ("zone", vec![it])), timed];
            let headers = named
                .iter()
                .flatten()
                .map(|(name, value)| Header { key: name.as_bytes(), value: Some(value) });
            let key = record.key.as_ref().map(std::slice::from_ref);
            builder.push_record(
                received_ms,
                key,
                Some(&record.number.to_be_bytes()),
                &Vec::from_iter(headers),
            );
            records.push(record);
        }
        let (bytes, topic) = (builder.finish(), &destination.topic);
        let (batch, partition) =
            (Batch::parse(&bytes).unwrap(), self.run.rng.i32(0..topic.partition_count()));
        let marks = Marks::of(batch, destination.marking(), received_ms).unwrap();
        let are_hashed = topic.config.indexes_keys && self.run.rng.bool();
        let keys = records.iter().filter_map(|record| record.key).filter(|_| are_hashed);
        let key_hashes: Vec<_> = keys.map(|key| key_hash(topic.key_space().0, &[key])).collect();
        let mut log = broker.store.lock();
        let first = broker
            .append(
                &mut log,
                topic.queue(partition).unwrap(),
                batch,
                Notes { marks, key_hashes: &key_hashes },
                received_ms,
            )
            .unwrap()
            .base_offset;
        self.run.trace(format_args!("{name}/{partition} from {first} at {}: {records:?}", self.now_ms()));
        let (after, was_indexed) = (log.end(), topic.config.indexes_keys);
        let sent = records.into_iter().map(|record| Sent { record, after, is_durable: false, was_indexed });
        self.queues.entry((name, partition)).or_default().extend((first.0..).zip(sent));
    }

    fn sent_to(&self, name: &str) -> impl Iterator<Item = &Record> {
        let queues = self.queues.iter().filter(move |((other, _), _)| *other == name);
        queues.flat_map(|(_, sent)| sent).map(|(_, sent)| &sent.record)
    }

    /// Lets all time pass, and then nothing may be missing or left over.
    fn drain(&mut self, broker: &Broker) {
        let store = &broker.store;
        for round in 0.. {
            assert!(round < 1000, "deliveries never end");
            store.sync().unwrap();
            let _ = store.update_indexes(&mut ());
            match self.deliver(broker) {
                Ok(NextDelivery::Never) if store.is_committed(store.lock().end()) => break,
                Ok(NextDelivery::At(at_ms)) => self.pass_time((at_ms - self.now_ms()).max(1)),
                Ok(_) | Err(StoreError::Interrupted) => {}
                Err(error) => panic!("{error}"),
            }
        }
        self.check_all_delivered(broker);
        if self.run.has_cleaner {
            for _ in 0..3 {
                self.pass_time(400_000);
                store.enforce_retention(self.now_ms(), &mut ()).unwrap();
                store.checkpoint().unwrap();
                let is_idle = |_| store.clean(self.now_ms(), &mut ()).unwrap() == Step::Idle;
                assert!((0..1000).any(is_idle), "the cleaner never rests");
            }
            self.check_all_reclaimed(broker);
        }
        self.check(broker);
    }
}

//! One share group at work, on a bench that plays the broker and keeps the log.

mod delivery;
mod durability;
mod membership;
mod random;

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ops::Range;

use uuid::Uuid;

use super::window::Prospect;
use super::*;
use crate::batch::{Epoch, Offset};
use crate::settings::GroupConfig;

const GROUP: &str = "g";
const TOPIC: Uuid = Uuid::from_u128(1);
const QUEUE: QueueId = QueueId(5000);
const LOCK_MS: i64 = 30_000;

/// An acquired range and its count of deliveries.
type Got = (Range<i64>, u8);

#[derive(Default)]
struct Catalog {
    topics: BTreeMap<&'static str, TopicShape>,
    changed: Vec<&'static str>,
    lookups: Cell<usize>,
}

impl Topics for Catalog {
    fn find(&self, name: &str) -> Option<TopicShape> {
        self.lookups.set(self.lookups.get() + 1);
        self.topics.get(name).copied()
    }

    fn stamp(&self) -> u64 {
        self.changed.len() as u64
    }

    fn changed_since(&self, stamp: u64) -> Option<impl Iterator<Item = &str>> {
        Some(self.changed[stamp as usize..].iter().copied())
    }
}

struct Bench {
    shares: Shares,
    rules: Rules,
    catalog: Catalog,
    now_ms: i64,
    log: Vec<ShareRecord>,
    woken: Vec<Arc<str>>,
    epochs: BTreeMap<&'static str, i32>,
    /// The batches in partition 0 of topic `t`.
    batches: Vec<Range<Offset>>,
    aborted: Vec<Range<Offset>>,
    bounds: Range<Offset>,
}

fn holder(member: &str) -> Holder {
    Holder { group: GROUP.into(), member: member.into() }
}

fn replayed<'a>(records: impl IntoIterator<Item = &'a ShareRecord>) -> Shares {
    let mut shares = Shares::new(&ShareSettings { max_size: 3, ..ShareSettings::default() });
    records.into_iter().for_each(|record| shares.apply(&record.key, record.value.as_deref()).unwrap());
    shares
}

impl Bench {
    fn new() -> Bench {
        let rules = Rules::new(&ShareSettings::default(), &GroupConfig::default(), Epoch(0));
        let (catalog, log, woken, epochs, batches, aborted, bounds) = Default::default();
        let rules = Rules { assignment_interval_ms: 0, ..rules };
        let shares = replayed([]);
        let mut bench =
            Bench { shares, rules, catalog, now_ms: 0, log, woken, epochs, batches, aborted, bounds };
        bench.set_topic("t", TOPIC, 1);
        bench
    }

    /// The group has no members and starts at offset 0, where batches of these sizes lie.
    fn with_batches(sizes: &[i64]) -> Bench {
        let mut bench = Bench::new();
        bench.move_to(0);
        sizes.iter().for_each(|&size| bench.write(size));
        bench
    }

    fn set_topic(&mut self, name: &'static str, id: Uuid, partitions: i32) {
        self.catalog.topics.insert(name, TopicShape { id, partitions });
        self.catalog.changed.push(name);
    }

    fn commit(&mut self, effects: Effects) {
        self.woken.extend(effects.wakes.into_iter().map(|(member, _)| member));
        self.append(effects.records);
    }

    fn append(&mut self, records: Vec<ShareRecord>) {
        records.iter().for_each(|record| self.shares.apply(&record.key, record.value.as_deref()).unwrap());
        self.log.extend(records);
    }

    fn restart(&mut self) {
        self.shares = replayed(&self.log);
        self.shares.resume(self.now_ms, |_| self.rules);
    }

    fn pass(&mut self, duration_ms: i64) {
        self.now_ms += duration_ms;
        while self.shares.next_deadline().is_some_and(|(deadline_ms, _)| deadline_ms <= self.now_ms) {
            let effects = self.shares.expire(self.now_ms, &self.rules, &self.catalog);
            self.commit(effects);
        }
    }

    fn beat_at(&mut self, member: &'static str, epoch: i32, topics: &[&str]) -> Result<Beat, ResponseError> {
        let topics = (!topics.is_empty()).then(|| topics.iter().map(|&name| name.into()).collect());
        let beat = Heartbeat { group: GROUP, member, epoch, topics, ..Heartbeat::default() };
        let outcome = self.shares.heartbeat(beat, &self.rules, &self.catalog, self.now_ms);
        let (beat, effects) = outcome.map_err(|refusal| refusal.0)?;
        self.commit(effects);
        self.epochs.insert(member, beat.epoch.max(0));
        Ok(beat)
    }

    fn beat(&mut self, member: &'static str, topics: &[&str]) -> Result<Beat, ResponseError> {
        self.beat_at(member, self.epochs.get(member).copied().unwrap_or(0), topics)
    }

    fn move_to(&mut self, start: i64) {
        let restart = Restart { partition: 0, queue: QUEUE, start: Offset(start) };
        let records = self.shares.restart(GROUP, TOPIC, &[restart]);
        self.append(records);
    }

    fn write(&mut self, records: i64) {
        self.batches.push(self.bounds.end..self.bounds.end.plus(records));
        self.bounds.end = self.bounds.end.plus(records);
    }

    fn fetch(&mut self, member: &str, max_records: i64) -> Vec<Got> {
        self.ask(member, Ask { max_records, lot_records: 500, is_strict: false })
    }

    fn ask(&mut self, member: &str, ask: Ask) -> Vec<Got> {
        let (holder, rules) = (holder(member), self.rules);
        loop {
            let mut effects = Effects::default();
            let standing = self.shares.open(GROUP, TOPIC, 0, QUEUE, &rules, &mut effects);
            assert!(matches!(standing, Standing::Open { .. }) && effects.records.is_empty());
            let prospect = self.shares.prospect(&holder, QUEUE, self.bounds.clone(), ask.max_records, &rules);
            let Some(Prospect { offsets, .. }) = prospect.unwrap() else { return Vec::new() };
            let within = |all: &[Range<Offset>]| -> Vec<_> {
                all.iter()
                    .filter(|batch| batch.end > offsets.start && batch.start < offsets.end)
                    .cloned()
                    .collect()
            };
            let batches = within(&self.batches);
            let gap =
                offsets.start..batches.first().map_or(offsets.end, |first| first.start.max(offsets.start));
            let read = Read { gap, batches, aborted: within(&self.aborted) };
            let acquired = self.shares.acquire(&holder, QUEUE, &read, ask, &rules, self.now_ms, &mut effects);
            self.commit(effects);
            if !acquired.is_empty() {
                return acquired
                    .iter()
                    .map(|it| (it.offsets.start.0..it.offsets.end.0, it.deliveries))
                    .collect();
            }
        }
    }

    fn acknowledge(&mut self, member: &str, parts: &[(Range<i64>, Verdict)]) -> Result<(), ResponseError> {
        let acknowledgement = |(offsets, verdict): &(Range<i64>, Verdict)| Acknowledgement {
            offsets: Offset(offsets.start)..=Offset(offsets.end - 1),
            verdicts: vec![*verdict],
        };
        let (all, mut effects) = (parts.iter().map(acknowledgement).collect::<Vec<_>>(), Effects::default());
        let outcome =
            self.shares.acknowledge(&holder(member), QUEUE, &all, &self.rules, self.now_ms, &mut effects);
        self.commit(effects);
        outcome.map_err(|refusal| refusal.0)
    }

    fn ledger(&self) -> Ledger {
        self.shares.ledger(GROUP, TOPIC, 0, QUEUE).unwrap()
    }
}

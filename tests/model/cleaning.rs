//! The cleaner's steps, with clients at work whenever it rests, and what it must have done in the end.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering::Relaxed;

use trunkline::unstable::batch::{Codec, Offset};
use trunkline::unstable::broker::{Broker, Clock};
use trunkline::unstable::store::cleaner::{Pace, Reason, Step};
use trunkline::unstable::store::fs::Fs;
use trunkline::unstable::store::read::{self, Reach, Want};
use trunkline::unstable::store::{QueueId, StoreError};

use super::expected::Change;
use super::faults::contents;
use super::isolation::Fate;
use super::reader::{NO_LIMITS, Reader};
use super::run::Run;

/// Longer than every retention, lag and deadline that a seed can choose.
const LONG_MS: i64 = 60_000;
/// Internal queues keep their tombstones for this long.
const DAY_MS: i64 = 86_400_000;

/// Stands in for the other threads.
struct Meanwhile<'a> {
    run: &'a mut Run,
    broker: &'a Broker,
    now_ms: i64,
    /// Something happens in one rest of this many, or in none if it is zero.
    odds: u32,
}

impl Pace for Meanwhile<'_> {
    fn rest(&mut self) -> Result<(), StoreError> {
        let Meanwhile { run, broker, now_ms, odds } = self;
        if *odds == 0 || run.is_stricken() || !run.one_in(*odds) {
            return Ok(());
        }
        run.acknowledge(broker);
        match run.rng.u8(..20) {
            0 => return Err(StoreError::Interrupted),
            1..5 => run.change_topics(broker),
            5..9 => run.read(broker),
            _ => run.serve(broker),
        }
        run.give_leave(broker, *now_ms);
        Ok(())
    }
}

impl Run {
    /// The work that only seeds with a cleaner have.
    pub fn work_around_the_cleaner(&mut self, broker: &Broker) {
        let odds = self.rng.choice([0, 0, 12, 3]).unwrap();
        match self.rng.u8(..100) {
            0..14 => self.delete_records(broker),
            14..36 => self.enforce_retention(broker, odds),
            36..94 => {
                for _ in 0..self.rng.u8(1..4) {
                    self.clean(broker, odds);
                }
            }
            94 => _ = self.clock.0.fetch_add(DAY_MS, Relaxed),
            95 => self.reveal_the_offsets_topic(broker),
            96 if self.one_in(2) => self.interleave_partitions(broker),
            97 if self.one_in(4) => self.leave_small_segments(broker),
            _ => _ = self.clock.0.fetch_add(500, Relaxed),
        }
    }

    pub fn delete_records(&mut self, broker: &Broker) {
        let (_, _, id) = self.choose_partition();
        let queue = &self.history.latest.queues[&id];
        let wanted = self.rng.i64(0..=queue.end() + 1);
        let start = wanted.min(self.history.committed_end(id));
        let mut log = broker.store.lock();
        log.trim([(id, Offset(wanted))], self.clock.wall_ms());
        if start > queue.start {
            self.trace(format_args!("queue {id} starts at {start}"));
            self.history.push(Change::Trim { queue: id, start }, log.end());
            self.note("records deleted on request");
        }
    }

    fn reveal_the_offsets_topic(&mut self, broker: &Broker) {
        let end = broker.store.lock().end();
        let after = broker.ensure_offsets_topic().after;
        if after > end {
            self.history.push(Change::Unseen, after);
        }
    }

    /// Makes a segment that is worth clustering, if there are enough partitions that live long.
    fn interleave_partitions(&mut self, broker: &Broker) {
        let ids: Vec<_> = self.history.latest.queues.keys().copied().take(6).collect();
        broker.store.lock().roll();
        for &id in ids.iter().cycle().take(9 * ids.len()) {
            let sent = self.make_batch(None, Codec::None, 1, 4);
            self.send_new(broker, id, &sent);
        }
        broker.store.lock().roll();
    }

    /// Random work seldom leaves a segment alone for long enough.
    pub fn invite_clustering(&mut self, broker: &Broker) {
        let store = self.settings.store_mut();
        if store.cluster_after_ms.is_some() && store.segment_bytes > 2000 {
            self.interleave_partitions(broker);
            self.clock.0.fetch_add(100, Relaxed);
            self.sync_by("checkpoint", broker, broker.store.checkpoint());
            while self.clean(broker, 0) {}
        }
    }

    pub fn leave_small_segments(&mut self, broker: &Broker) {
        for _ in 0..18 {
            self.produce(broker);
            broker.store.lock().roll();
        }
    }

    pub fn give_leave(&mut self, broker: &Broker, now_ms: i64) {
        self.history.push(Change::Cleaning { now_ms }, broker.store.lock().end());
    }

    /// Takes a step of the cleaner, and returns its result unless it was cut short.
    fn step<T>(
        &mut self,
        broker: &Broker,
        odds: u32,
        step: impl FnOnce(i64, &mut dyn Pace) -> Result<T, StoreError>,
    ) -> Option<T> {
        let now_ms = self.clock.wall_ms();
        self.give_leave(broker, now_ms);
        let result = step(now_ms, &mut Meanwhile { run: self, broker, now_ms, odds });
        self.acknowledge(broker);
        match result {
            Ok(value) => return Some(value),
            Err(StoreError::Interrupted) => self.note("cleaner interrupted"),
            Err(error) => {
                self.survives("the cleaner", Err(error));
                self.note("fault in a step of the cleaner");
            }
        }
        None
    }

    /// Returns whether there may be more to do.
    pub fn clean(&mut self, broker: &Broker, odds: u32) -> bool {
        if self.is_stricken() {
            return false;
        }
        let views_before = self.views_taken;
        self.trace("cleaning");
        let step = self.step(broker, odds, |now_ms, pace| broker.store.clean(now_ms, pace));
        self.trace(format_args!("{step:?}"));
        self.note_if(step == Some(Step::Rolled), "segment rolled by the cleaner");
        if let Some(Step::Cleaned(cleaned)) =
            step.filter(|step| !matches!(step, Step::Cleaned(it) if it.segments == 0))
        {
            self.rewrites += 1;
            self.note(match cleaned.reason {
                Reason::Empty => "segment emptied",
                Reason::EraseDeadline => "segment rewritten at the erase deadline",
                Reason::Garbage => "segment rewritten for its garbage",
                Reason::Compact => "segment compacted",
                Reason::Merge => "small segments merged",
                Reason::Cluster => "segment clustered",
            });
            let is_compaction = cleaned.reason == Reason::Compact;
            let is_map_tiny = self.settings.store_mut().key_map_bytes < 1000;
            self.note_if(cleaned.segments > 1 && !is_compaction, "neighbours rewritten as one");
            self.note_if(is_compaction && is_map_tiny, "compaction with a tiny key map");
            self.note_if(self.views_taken > views_before, "view taken during a rewrite");
        }
        step != Some(Step::Idle)
    }

    /// Retention may choose its moment, so the model learns each new start, and judges it.
    fn enforce_retention(&mut self, broker: &Broker, odds: u32) {
        let now_ms = self.clock.wall_ms();
        self.step(broker, odds, |now_ms, pace| broker.store.enforce_retention(now_ms, pace));
        let mut trims = Vec::new();
        for (id, config) in self.history.latest.written_queues() {
            let start = broker.store.lock().queue_start(id).0;
            if start == self.history.latest.queues[&id].start {
                continue;
            }
            self.trace(format_args!("retention starts queue {id} at {start}"));
            trims.push(Change::Trim { queue: id, start });
            // The model still has the old start, and the batches below the new one are still on disk.
            let served = Reader::new(self, broker, &[id]).read_all(self).map(|mut all| all.remove(0));
            let Some(served) = served else { continue };
            assert!(
                served.iter().any(|batch| batch.end == start),
                "queue {id} starts within a batch, at {start}"
            );
            let mut later_bytes: usize = served.iter().map(|batch| batch.bytes.len()).sum();
            for batch in served.iter().take_while(|batch| batch.base < start) {
                later_bytes -= batch.bytes.len();
                let has_expired = config.has_expired(batch.max_timestamp_ms, now_ms);
                assert!(
                    has_expired || config.is_surplus(later_bytes),
                    "queue {id} lost offset {} unexpired",
                    batch.base
                );
                self.events.insert(if has_expired {
                    "batch expired by time"
                } else {
                    "batch expired by size"
                });
            }
        }
        if !trims.is_empty() {
            self.history.push(Change::Unit(trims), broker.store.lock().end());
        }
    }

    /// Changes configs under the cleaner's feet, so that what it remembers has every chance to go stale.
    pub fn unsettle_the_cleaner(&mut self, broker: &Broker) {
        (0..30).for_each(|_| self.work(broker));
        self.sync_by("checkpoint", broker, broker.store.checkpoint());
        for _ in 0..3 {
            self.change_topics(broker);
            self.clean(broker, 2);
        }
    }

    /// Lets time pass, and the cleaner work undisturbed until it has nothing left to do or a fault strikes.
    pub fn clean_up(&mut self, broker: &Broker) {
        // Dead bytes must first be noticed, and then pass the erase deadline.
        for _ in 0..3 {
            self.clock.0.fetch_add(LONG_MS, Relaxed);
            self.sync_by("sync", broker, broker.store.sync());
            self.survives("upkeep", broker.store.upkeep());
            self.enforce_retention(broker, 0);
            self.clean_until_idle(broker);
        }
    }

    pub fn clean_until_idle(&mut self, broker: &Broker) {
        let is_idle = (0..1000).any(|_| {
            self.clock.0.fetch_add(1, Relaxed);
            !self.clean(broker, 0)
        });
        assert!(is_idle, "the cleaner never comes to rest");
    }

    /// Checks that a quiet broker has done all that its topics' configs promise.
    pub fn check_cleaned(&mut self, broker: &Broker) {
        self.sync_by("sync", broker, broker.store.sync());
        let now_ms = self.clock.wall_ms();
        for (id, config) in self.history.latest.written_queues() {
            let served = Reader::new(self, broker, &[id]).read_all(self).unwrap().remove(0);
            let Some((first, later)) = served.split_first() else { continue };
            let later_bytes = later.iter().map(|batch| batch.bytes.len()).sum();
            let is_overdue =
                config.has_expired(first.max_timestamp_ms, now_ms) || config.is_surplus(later_bytes);
            assert!(!is_overdue, "queue {id} keeps offset {} beyond its retention", first.base);
            if config.is_compacted_promptly() {
                let fates = self.history.latest.queues[&id].fates();
                let offsets = served.iter().flat_map(|it| &it.records).map(|it| it.offset.0);
                let present: BTreeSet<_> = offsets.filter(|it| fates[*it as usize] != Fate::Marker).collect();
                assert!(
                    present.iter().all(|it| fates[*it as usize] == Fate::Counts),
                    "queue {id} keeps aborted records"
                );
                let records =
                    self.history.latest.queues[&id].records().filter(|(offset, _)| present.contains(offset));
                let keys: BTreeSet<_> = records.map(|(_, record)| &record.key).collect();
                assert_eq!(keys.len(), present.len(), "queue {id} has several records for a key");
                self.note("one record left for each key");
            }
        }
        self.check_erased();
        self.check_notes_of_aborts(broker);
        self.check_rebuild(broker);

        for (id, event) in [
            (QueueId::CATALOG, "catalog compacted"),
            (QueueId::STARTS, "start records compacted"),
            (QueueId::FIRST_GROUP, "group offsets compacted"),
            (QueueId::FIRST_SHARE, "share state compacted"),
        ] {
            let (records, tombstones) = count_records(broker, id);
            self.note_if(records < broker.store.lock().queue(id).end().0, event);
            let is_forgotten = id == QueueId::CATALOG && tombstones < self.history.latest.topics_deleted;
            self.note_if(is_forgotten, "a deleted topic's tombstone removed");
        }
    }

    /// A note must go with its marker's offset, and with its topic.
    fn check_notes_of_aborts(&mut self, broker: &Broker) {
        for id in (0..self.history.latest.queues_made).map(|number| QueueId::FIRST_USER.plus(number)) {
            let queue = self.history.latest.queues.get(&id);
            let live = queue.map_or(0, |it| {
                it.fates()[it.start as usize..].iter().filter(|it| **it == Fate::Marker).count()
            });
            let (notes, _) = count_records(broker, id.aborts());
            assert!(notes <= live as i64, "queue {id} keeps {notes} notes for {live} markers");
            self.note_if(
                notes == 0 && broker.store.lock().queue_end(id.aborts()).0 > 0,
                "note of an abort erased",
            );
        }
    }

    /// No data file may hold a batch that lies below its queue's start, or whose topic was deleted.
    fn check_erased(&mut self) {
        // A batch is known by its magic, its checksum and the header fields after them.
        let mark = |bytes: &[u8]| <[u8; 27]>::try_from(&bytes[16..43]).unwrap();
        let mut dead: BTreeSet<_> = self.appended.iter().map(|sent| mark(&sent.bytes)).collect();
        for queue in self.history.latest.queues.values() {
            for batch in queue.batches.iter().filter(|batch| batch.end() > queue.start) {
                dead.remove(&mark(&batch.sent.bytes));
            }
        }
        let dir = self.commit_log();
        for name in self.disk.list(&dir).unwrap() {
            let bytes = contents(&self.disk, &dir.join(&name)).unwrap();
            let holds_dead = bytes[8192..].windows(43).any(|it| it[16] == 2 && dead.contains(&mark(it)));
            assert!(!holds_dead, "segment {name} still holds a deleted batch");
        }
        self.note_if(!dead.is_empty(), "deleted bytes erased");
    }
}

/// How many records a queue holds, and how many of them are tombstones.
fn count_records(broker: &Broker, id: QueueId) -> (i64, u64) {
    let log = broker.store.lock();
    let want = Want { queue: log.queue(id), from: Offset(0), max_bytes: usize::MAX };
    let bytes = read::read(&log.log(), &[want], NO_LIMITS, Reach::Disk).unwrap().unwrap()[0].parts.concat();
    let (mut records, mut tombstones) = (0, 0);
    for batch in super::served::split(&bytes) {
        records += i64::from(batch.record_count());
        tombstones +=
            batch.records().unwrap().iter().filter(|it| it.as_ref().unwrap().value.is_none()).count() as u64;
    }
    (records, tombstones)
}

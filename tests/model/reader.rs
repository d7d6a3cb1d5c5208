//! A reader: views of some queues at one moment, and what the model held at that moment.
//!
//! It may read at once or much later, and must get the same answers either way.

use std::sync::Arc;

use trunkline::unstable::batch::{Epoch, Offset};
use trunkline::unstable::broker::Broker;
use trunkline::unstable::store::read::search;
use trunkline::unstable::store::read::{self, Batches, EmptyBatches, Limits, Reach, Want};
use trunkline::unstable::store::{LogView, QueueId, QueueView, StoreError};

use super::expected::Queue;
use super::isolation;
use super::run::Run;
use super::served::{self, Served, split};

pub const NO_LIMITS: Limits =
    Limits { min_bytes: 0, max_bytes: usize::MAX, empty_batches: EmptyBatches::All };

pub struct Reader {
    log: Arc<LogView>,
    /// Each with only its committed batches.
    queues: Vec<(QueueView, Queue)>,
    /// How many rewrites there had been.
    rewrites: u64,
}

impl Reader {
    pub fn new(run: &mut Run, broker: &Broker, ids: &[QueueId]) -> Reader {
        run.views_taken += 1;
        let log = broker.store.lock();
        let queues = ids.iter().map(|&id| {
            let (view, mut queue) = (log.queue(id), run.history.latest.queues[&id].clone());
            let end = run.history.committed_end(id);
            assert_eq!((view.end().0, view.appended_end().0), (end, queue.end()), "the ends of queue {id}");
            run.note_if(end < queue.end(), "uncommitted batch hidden");
            queue.batches.retain(|batch| batch.base < end);
            isolation::check_stable_end(&view, &queue);
            (view, queue)
        });
        Reader { queues: queues.collect(), log: log.log(), rewrites: run.rewrites }
    }

    /// Gives up if a fault strikes, which it can because a read may rebuild an index.
    pub fn check(&self, run: &mut Run) -> Option<Vec<Vec<Served>>> {
        run.note_if(run.rewrites > self.rewrites, "view read after a rewrite");
        let served = self.read_all(run)?;
        for ((view, _), served) in self.queues.iter().zip(&served) {
            self.check_lookups(run, view, served)?;
        }
        (0..2).try_for_each(|_| self.check_limited_read(run, &served))?;
        if run.has_transactions {
            self.queues.iter().try_for_each(|(view, queue)| self.check_committed_reads(run, view, queue))?;
        }
        Some(served)
    }

    fn check_committed_reads(&self, run: &mut Run, view: &QueueView, queue: &Queue) -> Option<()> {
        let (mut from, end) = (view.start(), view.stable_end());
        run.note_if(end < view.end(), "consumer held back by an open transaction");
        while from < end {
            let max_bytes = run.rng.choice([1, 300, 1 << 20]).unwrap();
            let want = Want { queue: view.clone().up_to_stable(), from, max_bytes };
            let reply = self.read(run, &[want], NO_LIMITS)?.unwrap().remove(0);
            assert!(reply.error.is_none(), "queue {} from {from}: {:?}", view.id, reply.error);
            assert!(reply.bytes > 0, "a consumer of queue {} cannot get from {from} to {end}", view.id);
            assert!(
                split(&reply.parts.concat()).all(|batch| batch.base_offset() < end),
                "queue {} serves past its stable offset",
                view.id
            );
            isolation::check_reply(run, view, queue, &reply);
            from = reply.next;
        }
        Some(())
    }

    fn read(&self, run: &mut Run, wants: &[Want], limits: Limits) -> Option<Option<Vec<Batches>>> {
        let mut results = read::read(&self.log, wants, limits, Reach::Memory);
        run.events.insert(if results.is_ok() { "read from memory" } else { "read that needed the disk" });
        if results.is_err() || run.one_in(4) {
            results = read::read(&self.log, wants, limits, Reach::Disk);
        }
        let results = results.expect("a read that may use the disk needs nothing more");
        (!run.is_stricken()).then_some(results)
    }

    pub fn read_all(&self, run: &mut Run) -> Option<Vec<Vec<Served>>> {
        let served = self.queues.iter().map(|(view, queue)| {
            let want = Want { queue: view.clone(), from: Offset(queue.start), max_bytes: usize::MAX };
            let result = self.read(run, &[want], NO_LIMITS)?.unwrap().remove(0);
            assert!(
                result.error.is_none() && !result.is_partial,
                "reading queue {}: {:?}",
                view.id,
                result.error
            );
            Some(served::check(run, view.id, queue, &result.parts.concat()))
        });
        served.collect()
    }

    fn check_limited_read(&self, run: &mut Run, served: &[Vec<Served>]) -> Option<()> {
        let size = |run: &mut Run| run.rng.choice([0, 1, 150, 400, 1500, 30_000, 1 << 30]).unwrap();
        let limits = Limits {
            min_bytes: if run.one_in(3) { size(run) } else { 0 },
            max_bytes: size(run),
            ..NO_LIMITS
        };
        let wants = self.queues.iter().map(|(view, _)| {
            let from = Offset(run.rng.i64(view.start().0..=view.end().0));
            Want { queue: view.clone(), from, max_bytes: size(run) }
        });
        let wants: Vec<_> = wants.collect();

        // Kafka's rule: whole batches that fit both limits, and the very first whatever its size.
        let mut total_bytes = 0;
        let expected = wants.iter().zip(served).map(|(want, served)| {
            let mut bytes = Vec::new();
            for batch in served.iter().filter(|batch| batch.end > want.from.0) {
                let size = batch.bytes.len();
                if total_bytes > 0
                    && (bytes.len() + size > want.max_bytes || total_bytes + size > limits.max_bytes)
                {
                    return (bytes, true);
                }
                bytes.extend_from_slice(&batch.bytes);
                total_bytes += size;
            }
            (bytes, false)
        });
        let expected: Vec<_> = expected.collect();
        let is_cut_short = expected.iter().any(|(_, is_partial)| *is_partial);
        let is_too_little = total_bytes < limits.min_bytes && !is_cut_short;
        run.note_if(is_cut_short, "read cut short by a limit");
        run.note_if(is_too_little, "read below its minimum");

        let results = self.read(run, &wants, limits)?;
        assert_eq!(
            results.is_none(),
            is_too_little,
            "{total_bytes} bytes, with a minimum of {}",
            limits.min_bytes
        );
        for ((result, want), (bytes, is_partial)) in results.iter().flatten().zip(&wants).zip(expected) {
            let (id, from) = (want.queue.id, want.from);
            assert!(result.error.is_none(), "queue {id} from {from}: {:?}", result.error);
            assert_eq!(
                (result.bytes, result.is_partial),
                (bytes.len(), is_partial),
                "queue {id} from {from}"
            );
            assert!(result.parts.concat() == bytes, "queue {id} from {from} gives the wrong batches");
        }
        Some(())
    }

    fn check_lookups(&self, run: &mut Run, view: &QueueView, served: &[Served]) -> Option<()> {
        let (log, id, start, end) = (&self.log, view.id, view.start().0, view.end().0);
        let records: Vec<_> = served.iter().flat_map(|batch| &batch.records).copied().collect();
        let first_at = |time_ms| records.iter().copied().find(|record| record.timestamp_ms >= time_ms);

        let time_ms = run.rng.choice(&records).map_or(0, |record| record.timestamp_ms) + run.rng.i64(-1..=1);
        let found = answer(run, search::first_at_or_after(log, view, time_ms))?;
        assert_eq!(found, first_at(time_ms), "time {time_ms} in queue {id}");

        let largest_ms = records.iter().map(|record| record.timestamp_ms).max();
        let found = answer(run, search::largest_timestamp(log, view))?;
        assert_eq!(found, largest_ms.and_then(first_at), "the largest timestamp in queue {id}");

        let offset = run.rng.i64(start..=end);
        let found = answer(run, search::epoch_at(log, view, Offset(offset)))?;
        let holder = served.iter().find(|batch| batch.end > offset);
        assert_eq!(found, holder.map(|batch| Epoch(batch.epoch)), "the epoch at {offset} in queue {id}");

        let epoch = run.rng.i32(-1..=run.epoch);
        let found = answer(run, search::end_of_epoch(log, view, Epoch(epoch)))?;
        let later = served.iter().position(|batch| batch.epoch > epoch);
        let expected = later.map_or(end, |number| served[number].base.max(start));
        // An epoch that ended below the start ends at the start, even if compaction left a gap there.
        let ended_before = later == Some(0) && found.0 == start;
        assert!(
            found.0 == expected || ended_before,
            "epoch {epoch} of queue {id} ends at {expected}, not {found}"
        );

        let live_bytes = answer(run, search::live_bytes(log, view))?;
        assert_eq!(
            live_bytes,
            served.iter().map(|batch| batch.bytes.len() as u64).sum::<u64>(),
            "the size of queue {id}"
        );
        Some(())
    }
}

fn answer<T>(run: &Run, result: Result<T, StoreError>) -> Option<T> {
    (!run.is_stricken()).then(|| result.unwrap_or_else(|error| panic!("a lookup failed: {error}")))
}

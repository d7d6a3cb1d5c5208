//! Measuring partitions for operators: where they start and end, and how far a group is behind in them.
//!
//! Only indexes are read, but for a view's. A partition that this node does not lead is measured by the one that does.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Broker;
use super::sets::Question;
use crate::batch::Offset;
use crate::store::read::search;
use crate::store::{LogView, QueueId, QueueView};

const PATIENCE: Duration = Duration::from_secs(2);
/// The lock is held for so many partitions at a time.
const SLICE: usize = 256;
/// What finding out whether a group has caught up with a view may take, for each partition.
const FILTERED_READS: usize = 3;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Measurement {
    /// Each with the offset that a consumer group has committed.
    pub queues: Vec<(QueueId, Option<Offset>)>,
    /// Its progress lies with the partitions.
    pub share_group: Option<String>,
    pub wants_bytes: bool,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Extent {
    pub start: Offset,
    pub end: Offset,
    pub bytes: Option<u64>,
    pub lag: Option<Lag>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Lag {
    /// Where the group stands.
    pub offset: Offset,
    pub records: i64,
    /// Of the newest record in the first batch that the group has yet to finish, by its timestamp.
    pub age_ms: i64,
}

impl Broker {
    /// `None` for a partition whose master does not answer.
    pub async fn measure(self: &Arc<Self>, mut wanted: Measurement) -> Vec<Option<Extent>> {
        if wanted.queues.is_empty() {
            return Vec::new();
        }
        if self.peers.is_none() {
            return self.measure_here(wanted).await.into_iter().map(Some).collect();
        }
        let queues = std::mem::take(&mut wanted.queues);
        let (mut sets, mut extents) = (BTreeMap::<_, Vec<usize>>::new(), vec![None; queues.len()]);
        for first in (0..queues.len()).step_by(SLICE) {
            self.store.lock_then(|log| {
                for (number, (queue, _)) in queues.iter().enumerate().skip(first).take(SLICE) {
                    sets.entry(self.set_to_ask(&log.machine().catalog, *queue)).or_default().push(number);
                }
            });
            tokio::task::yield_now().await;
        }
        for (set, numbers) in sets {
            let part =
                Measurement { queues: numbers.iter().map(|it| queues[*it]).collect(), ..wanted.clone() };
            let measured = match set {
                None => self.measure_here(part).await,
                Some(set) => {
                    self.ask(set, &Question::Measure(part), PATIENCE).await.map_or(Vec::new(), |it| it.0)
                }
            };
            numbers.into_iter().zip(measured).for_each(|(number, extent)| extents[number] = Some(extent));
        }
        extents
    }

    pub(super) async fn measure_here(self: &Arc<Self>, wanted: Measurement) -> Vec<Extent> {
        let broker = self.clone();
        let slices =
            move || wanted.queues.chunks(SLICE).flat_map(|it| broker.measure_slice(it, &wanted)).collect();
        let extents = Self::off_runtime(slices).await;
        let read_at = self.store.lock().end();
        self.store.committed(read_at).await;
        extents
    }

    fn measure_slice(&self, queues: &[(QueueId, Option<Offset>)], wanted: &Measurement) -> Vec<Extent> {
        let now_ms = self.clock.wall_ms();
        let (log, seen) = self.store.lock_then(|log| {
            let state = log.machine();
            let see = |&(id, offset): &(QueueId, Option<Offset>)| {
                let (queue, topic) = (log.served_queue(id, now_ms), state.catalog.topic_of(id));
                let shared = wanted.share_group.as_ref().zip(topic).and_then(|(group, topic)| {
                    let progress =
                        state.shares.progress(group, topic.id, topic.partition_of(id)?, id, queue.end())?;
                    Some((progress.start, progress.lag?))
                });
                let committed =
                    offset.map(|offset| (offset, (queue.end().0 - offset.max(queue.start()).0).max(0)));
                (queue, shared.or(committed), topic.is_some_and(|it| it.is_filtered()))
            };
            (log.log(), queues.iter().map(see).collect::<Vec<_>>())
        });
        let extents = seen.into_iter().map(|(queue, standing, is_filtered)| Extent {
            start: queue.start(),
            end: queue.end(),
            bytes: wanted.wants_bytes.then(|| search::live_bytes(&log, &queue).ok()).flatten(),
            lag: standing.map(|standing| self.lag_in(&log, &queue, standing, is_filtered)),
        });
        extents.collect()
    }

    fn lag_in(
        &self,
        log: &LogView,
        queue: &QueueView,
        (offset, records): (Offset, i64),
        is_filtered: bool,
    ) -> Lag {
        if records == 0
            || is_filtered && self.end_if_caught_up(queue.id, offset, &mut { FILTERED_READS }).is_some()
        {
            return Lag { offset, records: 0, age_ms: 0 };
        }
        let next_ms = search::time_of_next_batch(log, queue, offset.max(queue.start())).ok().flatten();
        Lag {
            offset,
            records,
            age_ms: next_ms.map_or(0, |ms| self.clock.wall_ms().saturating_sub(ms).max(0)),
        }
    }
}

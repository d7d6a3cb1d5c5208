//! The log's segments as an operator sees them. Nothing here waits for the cleaner, which may be busy for long.

use std::collections::BTreeMap;
use std::ops::Range;

use foldhash::HashMap;
use parking_lot::Mutex;

use super::census::Censuses;
use crate::store::commit_log::header::FIRST_PLACE;
use crate::store::error::Result;
use crate::store::machine::Machine;
use crate::store::segments::{LogView, Segment};
use crate::store::{Position, QueueId, Store};

pub struct SegmentOutline {
    pub positions: Range<Position>,
    pub is_open: bool,
    /// It was rewritten, so each queue's batches lie together.
    pub is_clustered: bool,
    /// Of its entries.
    pub bytes: u64,
    pub batches: u64,
    pub oldest_ms: i64,
    pub newest_ms: i64,
    pub finding: Finding,
}

/// What the cleaner saw when it last looked. Until it has, all is taken for live.
#[derive(Clone, Copy, Default)]
pub struct Finding {
    pub dead_bytes: u64,
    /// What would gain from being clustered.
    pub scattered_bytes: u64,
    pub is_damaged: bool,
}

/// By a segment's first position and its generation.
#[derive(Default)]
pub(in crate::store) struct Findings(Mutex<BTreeMap<(Position, u64), Finding>>);

fn key_of(segment: Segment<'_>) -> (Position, u64) {
    (segment.base(), segment.data().header.generation)
}

impl Findings {
    pub(super) fn publish(&self, log: &LogView, censuses: &Censuses) {
        let findings = Segment::all(log).map(|segment| {
            let census = censuses.of(segment.base());
            let (scattered_bytes, is_damaged) = (census.scattered_bytes, census.is_damaged);
            (key_of(segment), Finding { dead_bytes: census.dead_bytes(), scattered_bytes, is_damaged })
        });
        *self.0.lock() = findings.collect();
    }
}

impl<M: Machine> Store<M> {
    /// Oldest first.
    pub fn outline(&self) -> Vec<SegmentOutline> {
        let (log, end) = self.lock_then(|log| (log.log(), log.end()));
        let findings = self.findings.0.lock();
        let ends = Segment::all(&log).skip(1).map(Segment::base).chain([end]);
        let outline = |(segment, end): (Segment<'_>, Position)| {
            let (bytes, batches) = match segment {
                Segment::Sealed(it) => (it.seal.end_place - FIRST_PLACE, it.summary().entry_count.into()),
                Segment::Unsealed(it) => (end.since(segment.base()), it.index.entry_count() as u64),
            };
            SegmentOutline {
                positions: segment.base()..end,
                is_open: matches!(segment, Segment::Unsealed(_)),
                is_clustered: !segment.data().header.is_original(),
                bytes,
                batches,
                oldest_ms: segment.times().oldest_ms,
                newest_ms: segment.times().newest_ms,
                finding: findings.get(&key_of(segment)).copied().unwrap_or_default(),
            }
        };
        Segment::all(&log).zip(ends).map(outline).collect()
    }

    /// What lies at or after the queues' starts in the segment that begins here, by each topic's first queue. It reads
    /// the segment's whole directory, and may wait for the disk.
    pub fn bytes_by_topic(&self, base: Position) -> Result<Option<HashMap<QueueId, u64>>> {
        let (log, mut topics) = (self.lock().log(), HashMap::default());
        let Some(segment) = Segment::all(&log).find(|it| it.base() == base) else { return Ok(None) };
        segment.visit(self, segment.version(), 0, &mut (), |seen| {
            if let Some((standing, part)) = seen.live {
                *topics.entry(standing.policy.key_space).or_default() += part.bytes;
            }
            Ok(())
        })?;
        Ok(Some(topics))
    }
}

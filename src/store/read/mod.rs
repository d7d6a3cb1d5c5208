//! Reading batches for many queues at once: plan from the indexes, then gather in the order of the file.
//!
//! Every batch is verified before it is served. Damage fails the queue that meets it and no other.

mod gather;
pub mod search;
pub(super) mod spans;

use std::ops::ControlFlow;
use std::sync::Arc;

use bytes::Bytes;

use self::spans::Piece;
use super::consume_queue::lookup::{QueueView, walk_from};
use super::error::StoreError;
use super::segments::LogView;
use crate::batch::Offset;

/// The most that one read returns, apart from a first batch that is larger. It bounds a fetch's memory.
pub const MAX_READ_BYTES: usize = 8 << 20;
/// A read above this is worth a thread of its own, because verifying it takes a while.
const MAX_INLINE_BYTES: usize = 1 << 20;
const MIN_SHARE_BYTES: usize = 16 << 10;

/// Whether a read may wait for the disk. One on a runtime thread may not.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    Memory,
    Disk,
}

/// The read must be made again with [`Reach::Disk`].
#[derive(Debug)]
pub struct NeedsDisk;

#[derive(Clone, Copy)]
pub struct Limits {
    pub min_bytes: usize,
    pub max_bytes: usize,
}

pub struct Want {
    pub queue: QueueView,
    pub from: Offset,
    pub max_bytes: usize,
}

/// What was read for one [`Want`].
#[derive(Default)]
pub struct Batches {
    /// Whole batches, one after the other. A part may hold several.
    pub parts: Vec<Bytes>,
    pub bytes: usize,
    /// A limit left committed batches unread.
    pub is_partial: bool,
    /// Why the first batch could not be read. Damage further on only ends the read early.
    pub error: Option<Arc<StoreError>>,
}

struct Plan<'a> {
    /// By want, then by offset.
    pieces: Vec<Piece<'a>>,
    /// For each want: how many of the pieces are its own, and what it gets.
    counts: Vec<usize>,
    results: Vec<Batches>,
    bytes: usize,
    is_held_by_share: bool,
}

/// Reads committed batches, from the one that holds each wanted offset or the next after it.
///
/// Limits are Kafka's: wants are served in order, and the very first batch is returned whatever its size.
/// But when it is our own limit that binds, it is shared out evenly. Queues that were written together
/// lie together, so a little of each is a few long reads, where much of a few would be many short ones.
///
/// `None` means that all there is to read comes to less than `min_bytes`.
pub fn read(
    log: &LogView,
    wants: &[Want],
    limits: Limits,
    reach: Reach,
) -> Result<Option<Vec<Batches>>, NeedsDisk> {
    let results = attempt(log, wants, limits, reach)?;
    // A batch that is not where the index says may be the index's fault.
    let mut has_suspect = false;
    for error in results.iter().flatten().filter_map(|result| result.error.as_deref()) {
        if let StoreError::Damaged { path, .. } | StoreError::Io { path, .. } = error
            && let Some(segment) = log.sealed.iter().find(|segment| segment.data.path == *path)
        {
            segment.distrust_index();
            has_suspect = true;
        }
    }
    if has_suspect { attempt(log, wants, limits, reach) } else { Ok(results) }
}

fn attempt(
    log: &LogView,
    wants: &[Want],
    Limits { min_bytes, max_bytes }: Limits,
    reach: Reach,
) -> Result<Option<Vec<Batches>>, NeedsDisk> {
    let budget = max_bytes.min(MAX_READ_BYTES);
    let behind = wants.iter().filter(|want| want.from < want.queue.end()).count();
    let mut share = if max_bytes > budget { (budget / behind.max(1)).max(MIN_SHARE_BYTES) } else { budget };
    let plan = loop {
        let plan = Plan::new(log, wants, budget, share, reach)?;
        if !plan.is_held_by_share || plan.bytes >= budget / 2 {
            break plan;
        }
        share *= 4;
    };
    let mut results = plan.results;
    if plan.bytes < min_bytes && !results.iter().any(|result| result.is_partial) {
        return Ok(None);
    }
    gather::gather(&plan.pieces, &plan.counts, &mut results, reach)?;
    Ok(Some(results))
}

impl<'a> Plan<'a> {
    fn new(
        log: &'a LogView,
        wants: &'a [Want],
        budget: usize,
        share: usize,
        reach: Reach,
    ) -> Result<Self, NeedsDisk> {
        let mut plan = Self {
            pieces: Vec::new(),
            counts: Vec::new(),
            results: Vec::new(),
            bytes: 0,
            is_held_by_share: false,
        };
        let mut is_spent = false;
        for want in wants {
            let earlier_pieces = plan.pieces.len();
            let mut result = Batches { is_partial: want.from < want.queue.end(), ..Batches::default() };
            if result.is_partial && !is_spent {
                let walk = walk_from(log, &want.queue, want.from);
                if reach == Reach::Memory && walk.needs_disk() {
                    return Err(NeedsDisk);
                }
                let mut taken = 0;
                let stopped = walk.visit(
                    |_, _| true,
                    |data, entry| {
                        if entry.last_offset() < want.from {
                            return ControlFlow::Continue(());
                        }
                        let bytes = entry.batch_bytes();
                        let fits = taken + bytes <= want.max_bytes && plan.bytes + bytes <= budget;
                        let is_over_share = taken > 0 && taken + bytes > share;
                        if !plan.pieces.is_empty() && (!fits || is_over_share) {
                            plan.is_held_by_share |= fits;
                            // With thousands of queues behind, do not look into each for a batch that fits.
                            is_spent = plan.bytes + bytes > budget && plan.bytes >= MAX_READ_BYTES / 2;
                            return ControlFlow::Break(());
                        }
                        plan.pieces.push(Piece { queue: want.queue.id, data, entry });
                        (taken, plan.bytes) = (taken + bytes, plan.bytes + bytes);
                        if reach == Reach::Memory && plan.bytes > MAX_INLINE_BYTES {
                            return ControlFlow::Break(());
                        }
                        ControlFlow::Continue(())
                    },
                );
                if reach == Reach::Memory && plan.bytes > MAX_INLINE_BYTES {
                    return Err(NeedsDisk);
                }
                result.is_partial = !matches!(stopped, Ok(None));
                result.error = stopped.err().filter(|_| taken == 0).map(Arc::new);
            }
            plan.counts.push(plan.pieces.len() - earlier_pieces);
            plan.results.push(result);
        }
        Ok(plan)
    }
}

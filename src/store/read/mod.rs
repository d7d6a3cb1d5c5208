//! Reading batches for many queues at once: plan from the indexes, then gather in the order of the file.
//!
//! Every batch is verified before it is served. Damage fails the queue that meets it and no other.

pub mod aborted;
pub(super) mod cold;
mod gather;
mod plan;
pub mod search;
mod sift;
pub(super) mod spans;

use std::sync::Arc;

use bytes::Bytes;

use self::plan::{Allowance, Plan};
use super::Aborted;
use super::consume_queue::lookup::QueueView;
use super::error::StoreError;
use super::segments::LogView;
use crate::batch::{Batch, HEADER_BYTES, Offset, batches_in};

/// The most that one read returns, apart from a first batch that is larger. It bounds a fetch's memory.
pub const MAX_READ_BYTES: usize = 8 << 20;
const MIN_SHARE_BYTES: usize = 4 << 10;
/// A read up to this size leaves the disk idle for most of the time between fetches, unless we read ahead.
const MAX_SHALLOW_BYTES: usize = 2 << 20;

/// Whether a read may wait for the disk. One on a runtime thread may not.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    Memory,
    Disk,
}

/// The read must be made again with [`Reach::Disk`].
#[derive(Debug)]
pub struct NeedsDisk;

#[derive(Clone, Copy, Default)]
pub struct Limits {
    pub min_bytes: usize,
    pub max_bytes: usize,
    pub empty_batches: EmptyBatches,
}

/// Which to serve of the batches that the cleaner or a filter has left without records.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum EmptyBatches {
    #[default]
    All,
    /// Of several in a row only the last, which moves a consumer just as far.
    LastOfEachRow,
    None,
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
    /// The offset after the last batch that was planned.
    pub next: Offset,
    /// A limit left committed batches unread.
    pub is_partial: bool,
    /// The read went past the page cache, so the next probably will too.
    pub was_direct: bool,
    /// For a queue that is read up to its last stable offset: the aborted transactions that overlap these batches.
    pub aborted: Vec<Aborted>,
    /// Why the first batch could not be read. Damage further on only ends the read early.
    pub error: Option<Arc<StoreError>>,
}

impl Batches {
    /// The offset after its last batch.
    pub fn end(&self) -> Option<Offset> {
        self.iter().last().map(|last| last.last_offset().next())
    }

    pub fn iter(&self) -> impl Iterator<Item = Batch<'_>> {
        self.parts.iter().flat_map(|part| batches_in(part))
    }
}

/// Reads committed batches, from the one that holds each wanted offset or the next after it.
///
/// Limits are Kafka's: wants are served in order, and the very first batch is returned whatever its size.
/// But when it is our own limit that binds, it is shared out. Queues that were written together
/// lie together, so a little of each is a few long reads, where much of a few would be many short ones.
///
/// `None` means that all there is to read comes to less than `min_bytes`.
pub fn read(
    log: &LogView,
    wants: &[Want],
    limits: Limits,
    reach: Reach,
) -> Result<Option<Vec<Batches>>, NeedsDisk> {
    let mut results = attempt(log, wants, limits, reach)?;
    if limits.empty_batches == EmptyBatches::None {
        results = results.map(|results| persist(log, wants, results, limits, reach)).transpose()?;
    }
    let is_enough = |results: &Vec<Batches>| {
        results.iter().any(|result| result.is_partial)
            || results.iter().map(|result| result.bytes).sum::<usize>() >= limits.min_bytes
    };
    results = results.filter(is_enough);
    for (want, result) in wants.iter().zip(results.iter_mut().flatten()) {
        if want.queue.is_stable_only && result.bytes > 0 {
            aborted::attach(log, want, result, reach)?;
        }
    }
    Ok(results)
}

/// Reads one queue, and may wait for the disk.
pub fn read_one(log: &LogView, want: Want) -> Result<Batches, Arc<StoreError>> {
    let limits = Limits { max_bytes: MAX_READ_BYTES, ..Limits::default() };
    let results =
        read(log, &[want], limits, Reach::Disk).expect("a read that may use the disk does not ask for it");
    let mut result = results.and_then(|mut all| all.pop()).expect("any size will do");
    result.error.take().map_or(Ok(result), Err)
}

/// A reader that takes no empty batch can be moved on only by a record. So while filters have left it none, this
/// reads on.
fn persist(
    log: &LogView,
    wants: &[Want],
    mut results: Vec<Batches>,
    limits: Limits,
    reach: Reach,
) -> Result<Vec<Batches>, NeedsDisk> {
    let is_fruitless = |result: &Batches| result.bytes == 0 && result.error.is_none();
    while results.iter().all(is_fruitless) && results.iter().any(|result| result.is_partial) {
        let onward = wants.iter().zip(&results).map(|(want, result)| {
            let from = if result.is_partial { want.from.max(result.next) } else { want.queue.end() };
            Want { queue: want.queue.clone(), from, max_bytes: want.max_bytes }
        });
        let onward: Vec<_> = onward.collect();
        results = attempt(log, &onward, Limits { min_bytes: 0, ..limits }, reach)?.expect("any size will do");
        results.iter_mut().zip(onward).for_each(|(result, want)| result.next = result.next.max(want.from));
    }
    Ok(results)
}

/// What the reader that got `results` will want next, if reading that ahead is worth while. Commits come first.
pub fn wants_ahead(log: &LogView, wants: Vec<Want>, results: &[Batches]) -> Vec<Want> {
    let bytes: usize = results.iter().map(|result| result.bytes).sum();
    if bytes > MAX_SHALLOW_BYTES || log.open_segment().data.is_disk_busy() {
        return Vec::new();
    }
    let unfinished = wants
        .into_iter()
        .zip(results)
        .filter(|(_, result)| result.is_partial && result.bytes > 0 && !result.was_direct);
    unfinished.map(|(want, result)| Want { from: result.next, max_bytes: 2 * result.bytes, ..want }).collect()
}

/// Starts bringing batches into the page cache. The kernel cannot, since it does not know where a queue
/// goes on. May wait for the disk.
pub fn read_ahead(log: &LogView, wants: &[Want]) {
    let allowance = Allowance {
        budget: MAX_READ_BYTES,
        share: MAX_READ_BYTES,
        scale: 1,
        empty_batches: EmptyBatches::All,
    };
    if let Ok(plan) = Plan::new(log, wants, allowance, Reach::Disk) {
        spans::advise(&plan.pieces);
    }
}

fn attempt(
    log: &LogView,
    wants: &[Want],
    Limits { min_bytes, max_bytes, empty_batches }: Limits,
    reach: Reach,
) -> Result<Option<Vec<Batches>>, NeedsDisk> {
    let budget = max_bytes.min(MAX_READ_BYTES);
    let behind = wants.iter().filter(|want| want.from < want.queue.end()).count();
    let mut share = if max_bytes > budget { (budget / behind.max(1)).max(MIN_SHARE_BYTES) } else { budget };
    let scale = max_bytes.div_ceil(MAX_READ_BYTES).max(1);
    let plan = loop {
        let plan = Plan::new(log, wants, Allowance { budget, share, scale, empty_batches }, reach)?;
        if !plan.is_held_by_share || plan.bytes >= budget / 2 {
            break plan;
        }
        share *= 4;
    };
    let mut results = plan.results;
    let most_bytes = plan.bytes + plan.siftings.len() * HEADER_BYTES;
    if most_bytes < min_bytes && !results.iter().any(|result| result.is_partial) {
        return Ok(None);
    }
    gather::gather(&plan.pieces, &plan.counts, &mut results, reach)?;
    let (mut pieces, mut counted, mut work_bytes) = (&plan.pieces[..], 0, 0);
    for (number, sifting) in plan.siftings {
        pieces = &pieces[plan.counts[counted..number].iter().sum()..];
        counted = number;
        let filter = wants[number].queue.filter.as_deref().expect("only a filter asks for sifting");
        sifting.apply(
            (filter, empty_batches),
            &pieces[..plan.counts[number]],
            &mut results[number],
            &mut work_bytes,
        );
    }
    Ok(Some(results))
}

//! Ending again the transactions that have lost their marker, or the note of their abort.
//!
//! Without its note an aborted transaction looks committed, and without its marker any transaction shares the fate
//! of its producer's next one. The first reading of the log finds the suspects. A second one, made only if there are
//! any, gathers what the rest of the log says of them. What is missing is then put back where it belongs.

mod evidence;
mod verdict;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use foldhash::HashMap;

pub use self::evidence::{Evidence, Stage, TransactionStatus};
pub use self::verdict::Losses;
use crate::batch::{Batch, Epoch, Marker, Offset, Outcome};
use crate::store::commit_log::data_file::DataFile;
use crate::store::commit_log::envelope::Entry;
use crate::store::consume_queue::IndexEntry;
use crate::store::{Position, QueueId};

/// Just after an intact entry. One that is put there takes that entry's position, epoch and time.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Spot {
    base: Position,
    place: u64,
    position: Position,
    epoch: Epoch,
    time_ms: i64,
}

impl Spot {
    fn after(data: &DataFile, Entry { envelope, place, size, .. }: &Entry<'_>) -> Self {
        let (base, place) = (data.header.base, place + *size as u64);
        Self { base, place, position: envelope.position, epoch: envelope.epoch, time_ms: envelope.time_ms }
    }
}

/// An intact batch or marker of a transaction.
#[derive(Clone, Copy)]
struct Step {
    offset: Offset,
    spot: Spot,
    producer_epoch: i16,
    /// If it is a marker.
    outcome: Option<Outcome>,
}

/// Offsets that a queue lost between two steps of what looks like one transaction.
struct Break {
    last: Step,
    gaps: Vec<(Range<Offset>, Spot)>,
    next: Option<Step>,
}

/// A producer's batches in one queue up to its next intact marker: one transaction, unless it has breaks.
struct Story {
    first: Offset,
    last: Step,
    breaks: Vec<Break>,
}

/// A queue that has open transactions.
#[derive(Default)]
struct Book {
    open: BTreeMap<i64, Story>,
    end: Spot,
}

#[derive(Default)]
pub struct Transactions {
    books: HashMap<QueueId, Book>,
    /// By queue and marker, the aborts of which only one half has been met. Either may come first.
    notes: BTreeSet<(QueueId, Offset)>,
    unnoted: BTreeMap<(QueueId, Offset), (i64, Story)>,
    /// Stories with breaks, each with its queue and producer.
    suspects: Vec<(QueueId, i64, Story)>,
    /// The markers and the notes that an index lists among the damaged bytes.
    listed_losses: BTreeSet<(QueueId, Offset)>,
}

impl Transactions {
    pub fn meet(&mut self, data: &DataFile, entry: &Entry<'_>) {
        let (queue, batch) = (entry.envelope.queue, entry.batch);
        let name = (queue.owner(), batch.base_offset());
        if queue.is_aborts() {
            if self.unnoted.remove(&name).is_none() {
                self.notes.insert(name);
            }
            return;
        }
        let spot = Spot::after(data, entry);
        if let Some(book) = self.books.get_mut(&queue) {
            book.end = spot;
        }
        if batch.is_transactional() {
            self.meet_step(queue, batch, spot);
        }
    }

    fn meet_step(&mut self, queue: QueueId, batch: Batch<'_>, spot: Spot) {
        let (offset, producer_id) = (batch.base_offset(), batch.producer_id());
        let outcome = Marker::of(batch).map(|marker| marker.outcome);
        let step = Step { offset, spot, producer_epoch: batch.producer_epoch(), outcome };
        let book = self.books.entry(queue).or_insert_with(|| Book { open: BTreeMap::new(), end: spot });
        if !batch.is_control() && batch.record_count() > 0 {
            book.open.entry(producer_id).or_insert(Story { first: offset, last: step, breaks: Vec::new() });
        }
        if let Some(story) = book.open.get_mut(&producer_id) {
            story.last = step;
            story.breaks.last_mut().into_iter().for_each(|last| _ = last.next.get_or_insert(step));
        }
        if batch.is_control() {
            let is_noted = self.notes.remove(&(queue, offset));
            match book.open.remove(&producer_id) {
                Some(story) if !story.breaks.is_empty() => self.suspects.push((queue, producer_id, story)),
                Some(story) if outcome == Some(Outcome::Abort) && !is_noted => {
                    self.unnoted.insert((queue, offset), (producer_id, story));
                }
                _ => {}
            }
        }
        if book.open.is_empty() {
            self.books.remove(&queue);
        }
    }

    /// Notes offsets that may have been lost after the queue's latest entry.
    pub fn meet_gap(&mut self, queue: QueueId, offsets: Range<Offset>) {
        let Some(book) = self.books.get_mut(&queue) else { return };
        for story in book.open.values_mut() {
            let gap = (offsets.clone(), book.end);
            match story.breaks.last_mut() {
                Some(Break { gaps, next: None, .. }) => gaps.push(gap),
                _ => story.breaks.push(Break { last: story.last, gaps: vec![gap], next: None }),
            }
        }
    }

    pub fn note_listed_loss(&mut self, queue: QueueId, entry: &IndexEntry) {
        if entry.is_control() || queue.is_aborts() {
            self.listed_losses.insert((queue, entry.first_offset));
        }
    }

    /// Ends the first reading. `None` if every transaction is whole.
    pub fn into_evidence(mut self) -> Option<Evidence> {
        for (queue, book) in self.books {
            let broken = book.open.into_iter().filter(|(_, story)| !story.breaks.is_empty());
            self.suspects.extend(broken.map(|(producer_id, story)| (queue, producer_id, story)));
        }
        let unnoted = self.unnoted.into_iter();
        self.suspects.extend(unnoted.map(|((queue, _), (producer_id, story))| (queue, producer_id, story)));
        self.suspects.sort_by_key(|(queue, _, story)| (*queue, story.first));
        (!self.suspects.is_empty()).then(|| Evidence::new(self.suspects, self.listed_losses))
    }
}

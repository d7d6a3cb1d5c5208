//! The timers of the next few seconds, with those of their records that have been read.
//!
//! It is a window on the timer index, so that memory follows the rate of deliveries and not the backlog. A batch
//! that is opened for one record leaves its other records here, if they are due soon too.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use super::placement::key_hash;
use crate::batch::Record;
use crate::store::Timer;

const MAX_TIMERS: usize = 1 << 17;
const MAX_CONTENT_BYTES: usize = 16 << 20;
/// How far ahead it reaches, and how far at the least before it asks for more.
const REACH_MS: i64 = 10_000;
const MIN_REACH_MS: i64 = 8_000;
/// How many timers it takes from the index at a time.
const REFILL_TIMERS: usize = 1 << 13;
/// A record is read this long before it is due.
const READ_AHEAD_MS: i64 = 2_000;
/// How many records the disk is asked for at once.
const ANNOUNCED_TIMERS: usize = 128;
const NEVER: Timer = Timer::first_at(i64::MAX);

/// A record's key, value and headers.
pub struct Content {
    pub bytes: Box<[u8]>,
    pub key_hash: Option<u32>,
}

enum Entry {
    Unread,
    Read(Box<Content>),
    /// It was deleted, or is damaged.
    Gone,
}

impl Entry {
    fn bytes(&self) -> usize {
        // About what its two allocations take beyond the content.
        if let Entry::Read(content) = self { content.bytes.len() + 48 } else { 0 }
    }
}

#[derive(Default)]
pub struct Agenda {
    entries: BTreeMap<Timer, Entry>,
    /// It holds every timer before this one that has been offered to it and not passed.
    end: Timer,
    /// Reading ahead has got this far.
    read_to: Timer,
    /// The disk has been asked for the records up to this one.
    announced_to: Timer,
    content_bytes: usize,
}

impl Agenda {
    pub fn end(&self) -> Timer {
        self.end
    }

    /// Forgets the timers before the cursor.
    pub fn pass(&mut self, cursor: Timer) {
        while let Some(first) = self.entries.first_entry().filter(|first| *first.key() < cursor) {
            self.content_bytes -= first.remove().bytes();
        }
        self.end = self.end.max(cursor);
    }

    /// Takes in a timer that may be new to the index. They must come in order, until it breaks.
    pub fn offer(&mut self, timer: Timer, now_ms: i64) -> ControlFlow<()> {
        if timer >= self.end || timer.due_ms >= now_ms + REACH_MS {
            self.end_at(timer);
            return ControlFlow::Break(());
        }
        self.entries.entry(timer).or_insert(Entry::Unread);
        if let Some((&last, _)) = self.entries.last_key_value().filter(|_| self.entries.len() > MAX_TIMERS) {
            self.end_at(last);
        }
        ControlFlow::Continue(())
    }

    /// Moves the end back. What it held from there on comes again with a refill.
    fn end_at(&mut self, end: Timer) {
        self.end = self.end.min(end);
        (self.read_to, self.announced_to) = (self.read_to.min(self.end), self.announced_to.min(self.end));
        while let Some(last) = self.entries.last_entry().filter(|last| *last.key() >= self.end) {
            self.content_bytes -= last.remove().bytes();
        }
    }

    /// When it next wants the timers from its end on.
    fn refill_ms(&self) -> Option<i64> {
        (self.end < NEVER && self.entries.len() + REFILL_TIMERS <= MAX_TIMERS)
            .then(|| self.end.due_ms - MIN_REACH_MS)
    }

    /// If it is time, has `visit` go through all timers from one on, until it is told to break.
    pub fn refill<E>(
        &mut self,
        now_ms: i64,
        visit: impl FnOnce(Timer, &mut dyn FnMut(Timer) -> ControlFlow<()>) -> Result<(), E>,
    ) -> Result<(), E> {
        if self.refill_ms().is_none_or(|refill_ms| refill_ms > now_ms) {
            return Ok(());
        }
        let (mut room, mut end) = (REFILL_TIMERS, NEVER);
        visit(self.end, &mut |timer| {
            if room == 0 || timer.due_ms >= now_ms + REACH_MS {
                end = timer;
                return ControlFlow::Break(());
            }
            self.entries.entry(timer).or_insert(Entry::Unread);
            room -= 1;
            ControlFlow::Continue(())
        })
        .inspect_err(|_| self.end_at(NEVER))?;
        self.end = end;
        Ok(())
    }

    /// The timers from one on, each with its record. `Err` is one that is yet to be read.
    pub fn from(&self, first: Timer) -> impl Iterator<Item = (Timer, Result<Option<&Content>, ()>)> {
        self.entries.range(first..).map(|(timer, entry)| match entry {
            Entry::Unread => (*timer, Err(())),
            Entry::Read(content) => (*timer, Ok(Some(&**content))),
            Entry::Gone => (*timer, Ok(None)),
        })
    }

    /// The next record to read ahead, and when.
    pub fn next_to_read(&mut self) -> Option<(Timer, i64)> {
        let unread = self.from(self.read_to).find(|(_, content)| content.is_err()).map(|(timer, _)| timer);
        self.read_to = unread.or(self.entries.last_key_value().map(|(last, _)| *last))?;
        unread
            .filter(|_| self.content_bytes < MAX_CONTENT_BYTES)
            .map(|timer| (timer, timer.due_ms - READ_AHEAD_MS))
    }

    /// The records to ask the disk for before `wanted` is read: it and the next few, unless that has been done.
    pub fn announce(&mut self, wanted: Timer) -> Vec<Timer> {
        if wanted <= self.announced_to {
            return Vec::new();
        }
        let unread = self.from(wanted).filter(|(_, content)| content.is_err()).map(|(timer, _)| timer);
        let timers: Vec<_> = unread.take(ANNOUNCED_TIMERS).collect();
        self.announced_to = timers.last().copied().unwrap_or(wanted);
        timers
    }

    /// Keeps a record of the batch that was read for `wanted`, if it has a use and room for it.
    pub fn keep(&mut self, timer: Timer, record: &Record<'_>, wanted: Timer) {
        if (timer == wanted || self.content_bytes < MAX_CONTENT_BYTES / 4 * 3)
            && let Some(entry @ Entry::Unread) = self.entries.get_mut(&timer)
        {
            *entry = Entry::Read(Box::new(Content {
                bytes: record.content.into(),
                key_hash: record.key.map(key_hash),
            }));
            self.content_bytes += entry.bytes();
        }
    }

    /// Notes that a timer's record is not to be had, unless it was.
    pub fn give_up(&mut self, timer: Timer) {
        if let Some(entry @ Entry::Unread) = self.entries.get_mut(&timer) {
            *entry = Entry::Gone;
        }
    }

    /// When there is next something to do. `None` if nothing is pending.
    pub fn next_ms(&mut self) -> Option<i64> {
        let due_ms = self.entries.first_key_value().map(|(first, _)| first.due_ms + 1);
        [due_ms, self.refill_ms(), self.next_to_read().map(|(_, read_ms)| read_ms)]
            .into_iter()
            .flatten()
            .min()
    }
}

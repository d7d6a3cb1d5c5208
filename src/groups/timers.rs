//! Every deadline of every group, in one ordered map, and the searches that wait for their turn, in another.
//!
//! A timer's owner keeps its [`TimerSlot`] and cancels it before it goes away, so no timer outlives
//! the member or the phase that it watches.

use std::collections::BTreeMap;
use std::sync::Arc;

pub(super) struct Timer {
    pub group: Arc<str>,
    pub event: Event,
}

pub(super) enum Event {
    /// The time for joining, or for asking for an assignment, is up.
    PhaseEnded,
    /// This member, or the holder of this reserved id, may have gone silent.
    SessionEnded(Arc<str>),
    /// This member of a consumer group has not given up partitions, joined or synced in time.
    Overdue(Arc<str>),
}

impl Event {
    fn sessions(&self) -> usize {
        matches!(self, Event::SessionEnded(_)).into()
    }
}

/// The deadline, and a serial number that keeps equal deadlines apart and in order.
type TimerKey = (i64, u64);

/// An owner's handle on its one timer.
#[derive(Default)]
pub(super) struct TimerSlot(Option<TimerKey>);

impl TimerSlot {
    pub fn fires_by(&self, deadline_ms: i64) -> bool {
        self.0.is_some_and(|(set_ms, _)| set_ms <= deadline_ms)
    }
}

#[derive(Default)]
pub(super) struct Timers {
    pending: BTreeMap<TimerKey, Timer>,
    /// A group and its pattern. In place of a deadline, the key has the count of changes of topics to wait for.
    searches: BTreeMap<TimerKey, (Arc<str>, Arc<str>)>,
    serial: u64,
    sessions: usize,
}

impl Timers {
    /// Replaces the slot's timer.
    pub fn set(&mut self, slot: &mut TimerSlot, deadline_ms: i64, group: &Arc<str>, event: Event) {
        self.cancel(slot);
        self.serial += 1;
        let key = (deadline_ms, self.serial);
        self.sessions += event.sessions();
        self.pending.insert(key, Timer { group: group.clone(), event });
        slot.0 = Some(key);
    }

    pub fn cancel(&mut self, slot: &mut TimerSlot) {
        if let Some(key) = slot.0.take() {
            self.sessions -= self.pending.remove(&key).map_or(0, |timer| timer.event.sessions());
            self.searches.remove(&key);
        }
    }

    /// Replaces the slot's turn by one behind all others that wait for as many changes.
    pub fn queue_search(
        &mut self,
        slot: &mut TimerSlot,
        after_changes: u64,
        group: &Arc<str>,
        text: Arc<str>,
    ) {
        self.cancel(slot);
        self.serial += 1;
        let key = (after_changes.cast_signed(), self.serial);
        self.searches.insert(key, (group.clone(), text));
        slot.0 = Some(key);
    }

    pub fn has_search(&self, changes: u64) -> bool {
        self.searches.first_key_value().is_some_and(|(key, _)| key.0 <= changes.cast_signed())
    }

    pub fn pop_search(&mut self, changes: u64) -> Option<(Arc<str>, Arc<str>)> {
        self.has_search(changes).then(|| self.searches.pop_first())?.map(|(_, search)| search)
    }

    /// One for each member and each reserved id.
    pub fn sessions(&self) -> usize {
        self.sessions
    }

    pub fn next_deadline_ms(&self) -> Option<i64> {
        self.pending.first_key_value().map(|(&(deadline_ms, _), _)| deadline_ms)
    }

    pub fn pop_due(&mut self, now_ms: i64) -> Option<Timer> {
        let timer = self.pending.first_entry().filter(|first| first.key().0 <= now_ms)?.remove();
        self.sessions -= timer.event.sessions();
        Some(timer)
    }
}

//! Every deadline of every share group: one for each member, and one for each partition that has locks.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::store::QueueId;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Event {
    /// This member has sent no heartbeat for a whole session.
    Silence(Arc<str>),
    /// The oldest lock of this partition ends.
    LockEnd(QueueId),
}

/// A group and an event.
type Timer = (Arc<str>, Event);

#[derive(Default)]
pub(super) struct Timers {
    deadlines_ms: BTreeMap<Timer, i64>,
    in_order: BTreeSet<(i64, Timer)>,
    members: usize,
}

impl Timers {
    /// Replaces the event's deadline, or cancels it.
    pub fn set(&mut self, group: &Arc<str>, event: Event, deadline_ms: Option<i64>) {
        let timer = (group.clone(), event);
        let old_ms = match deadline_ms {
            Some(deadline_ms) => self.deadlines_ms.insert(timer.clone(), deadline_ms),
            None => self.deadlines_ms.remove(&timer),
        };
        if matches!(timer.1, Event::Silence(_)) {
            self.members = self.members + usize::from(deadline_ms.is_some()) - usize::from(old_ms.is_some());
        }
        if old_ms != deadline_ms {
            if let Some(old_ms) = old_ms {
                self.in_order.remove(&(old_ms, timer.clone()));
            }
            self.in_order.extend(deadline_ms.map(|deadline_ms| (deadline_ms, timer)));
        }
    }

    pub fn members(&self) -> usize {
        self.members
    }

    pub fn first(&self) -> Option<(i64, &Arc<str>)> {
        self.in_order.first().map(|(deadline_ms, (group, _))| (*deadline_ms, group))
    }

    pub fn pop_due(&mut self, now_ms: i64) -> Option<Timer> {
        self.first().filter(|(deadline_ms, _)| *deadline_ms <= now_ms)?;
        let (_, timer) = self.in_order.pop_first()?;
        self.deadlines_ms.remove(&timer);
        self.members -= usize::from(matches!(timer.1, Event::Silence(_)));
        Some(timer)
    }

    /// The partitions in which any member of a group holds records.
    pub fn locked(&self, group: &Arc<str>) -> impl Iterator<Item = QueueId> {
        let bound = |queue| (group.clone(), Event::LockEnd(queue));
        self.deadlines_ms.range(bound(QueueId(0))..bound(QueueId::LIMIT)).filter_map(|((_, event), _)| {
            match event {
                Event::LockEnd(queue) => Some(*queue),
                Event::Silence(_) => None,
            }
        })
    }
}

//! Runs a partition's window for its group: opens it, keeps its timer, writes its ledger and wakes its waiters.
//!
//! Acquiring writes nothing. A member that finds nothing to take is woken by the partition's next commit, and
//! while records are in flight, also by whatever frees one or makes room.

use std::ops::Range;
use std::sync::Arc;

use kafka_protocol::ResponseError;
use uuid::Uuid;

use super::ledger::{Ledger, UNCHOSEN};
use super::record::Key;
use super::timers::Event;
use super::window::{Acknowledgement, Acquired, Ask, Prospect, Read, Window};
use super::{Effects, Refusal, Rules, Shares};
use crate::batch::Offset;
use crate::store::QueueId;

const NOT_OPEN: Refusal =
    Refusal(ResponseError::UnknownTopicOrPartition, "The group has not fetched from this partition.");

/// Who acquires and acknowledges. As in Kafka, it need not be in the group, nor be assigned the partition.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Holder {
    pub group: Arc<str>,
    pub member: Arc<str>,
}

/// Whether a partition can be fetched from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    NotEnrolled,
    /// It waits for [`Shares::start_at`].
    NeedsStart,
    /// It is full if no record can be acquired before others are finished.
    Open {
        is_full: bool,
    },
}

impl Shares {
    pub fn open(
        &mut self,
        group: &str,
        topic: Uuid,
        partition: i32,
        queue: QueueId,
        rules: &Rules,
        effects: &mut Effects,
    ) -> Standing {
        let Some(group) = self.groups.get_mut(group) else { return Standing::NotEnrolled };
        if let Some(window) = group.partitions.get(&queue).and_then(|known| known.window.as_ref()) {
            return Standing::Open { is_full: window.is_full(rules) };
        }
        match group.ledger(topic, partition, queue) {
            None => Standing::NotEnrolled,
            Some(ledger) if ledger.start == UNCHOSEN => Standing::NeedsStart,
            Some(ledger) => {
                if !group.partitions.contains_key(&queue) {
                    effects.records.push(Key::Partition(queue).record(&group.id, &ledger));
                }
                let window = group.partitions.entry(queue).or_default().window.insert(Window::new(&ledger));
                Standing::Open { is_full: window.is_full(rules) }
            }
        }
    }

    /// Chooses the start of a partition that needs one. Kafka writes none until the first acknowledgement, and
    /// so skips whatever arrives around a restart before that.
    pub fn start_at(
        &mut self,
        id: &str,
        queue: QueueId,
        start: Offset,
        rules: &Rules,
        effects: &mut Effects,
    ) {
        let ledger = Ledger { start, shown_start: UNCHOSEN, epoch: rules.epoch, runs: Vec::new() };
        self.group_or_new(id).partitions.entry(queue).or_default().window = Some(Window::new(&ledger));
        effects.records.push(Key::Partition(queue).record(id, &ledger));
    }

    /// What to read of the offsets in `log`, for up to `wanted` records. It fails if the partition is not open.
    pub fn prospect(
        &mut self,
        holder: &Holder,
        queue: QueueId,
        log: Range<Offset>,
        wanted: i64,
        rules: &Rules,
    ) -> Result<Option<Prospect>, Refusal> {
        let group = self.groups.get_mut(&holder.group).ok_or(NOT_OPEN)?;
        let partition = group.partitions.get_mut(&queue).ok_or(NOT_OPEN)?;
        let window = partition.window.as_mut().ok_or(NOT_OPEN)?;
        if window.follow(log.start) {
            self.timers.set(&group.id, Event::LockEnd(queue), window.next_deadline_ms());
        }
        let prospect = window.prospect(log.end, wanted, rules);
        if prospect.is_none() && !window.is_empty() && !partition.waiters.contains(&holder.member) {
            partition.waiters.push(holder.member.clone());
        }
        Ok(prospect)
    }

    /// Locks what is still available of the batches that were read.
    #[expect(clippy::too_many_arguments, reason = "time and rules are arguments here")]
    pub fn acquire(
        &mut self,
        holder: &Holder,
        queue: QueueId,
        read: &Read,
        ask: Ask,
        rules: &Rules,
        now_ms: i64,
        effects: &mut Effects,
    ) -> Vec<Acquired> {
        let until_ms = now_ms + i64::from(rules.lock_duration_ms);
        let acquire = |window: &mut Window| {
            let acquired = window.acquire(&holder.member, read, ask, rules, until_ms);
            // No acknowledgement will come to record that a stretch without records was passed.
            Ok((acquired, read.batches.is_empty()))
        };
        self.change(&holder.group, queue, rules, effects, acquire).unwrap_or_default()
    }

    /// Takes all of a partition's acknowledgements, or none.
    pub fn acknowledge(
        &mut self,
        holder: &Holder,
        queue: QueueId,
        acknowledgements: &[Acknowledgement],
        rules: &Rules,
        now_ms: i64,
        effects: &mut Effects,
    ) -> Result<(), Refusal> {
        let until_ms = now_ms + i64::from(rules.lock_duration_ms);
        self.change(&holder.group, queue, rules, effects, |window| {
            Ok(((), window.acknowledge(&holder.member, acknowledgements, rules, until_ms)?))
        })
    }

    /// The partitions in which any member of the group holds records.
    pub fn locked(&self, group: &Arc<str>) -> impl Iterator<Item = QueueId> {
        self.timers.locked(group)
    }

    /// Releases all that a member holds in a partition.
    pub fn release(&mut self, holder: &Holder, queue: QueueId, rules: &Rules, effects: &mut Effects) {
        let release =
            |window: &mut Window| Ok(((), window.release(rules, |lock| lock.member == holder.member)));
        let _ = self.change(&holder.group, queue, rules, effects, release);
    }

    pub(super) fn end_locks(&mut self, group: &str, queue: QueueId, rules: &Rules, now_ms: i64) -> Effects {
        let release = |window: &mut Window| Ok(((), window.release(rules, |lock| lock.until_ms <= now_ms)));
        let mut effects = Effects::default();
        let _ = self.change(group, queue, rules, &mut effects, release);
        effects
    }

    /// `change` also says whether it must be written down.
    fn change<T>(
        &mut self,
        group: &str,
        queue: QueueId,
        rules: &Rules,
        effects: &mut Effects,
        change: impl FnOnce(&mut Window) -> Result<(T, bool), Refusal>,
    ) -> Result<T, Refusal> {
        let group = self.groups.get_mut(group).ok_or(NOT_OPEN)?;
        let partition = group.partitions.get_mut(&queue).ok_or(NOT_OPEN)?;
        let window = partition.window.as_mut().ok_or(NOT_OPEN)?;
        let was_full = window.is_full(rules);
        let (value, is_durable) = change(window)?;
        if is_durable {
            effects.records.push(Key::Partition(queue).record(&group.id, &window.close_ledger(rules.epoch)));
        }
        self.timers.set(&group.id, Event::LockEnd(queue), window.next_deadline_ms());
        if window.has_available() || was_full && !window.is_full(rules) {
            effects
                .wakes
                .extend(std::mem::take(&mut partition.waiters).into_iter().map(|member| (member, queue)));
        } else if window.is_empty() {
            partition.waiters = Vec::new();
        }
        Ok(value)
    }
}

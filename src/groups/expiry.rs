//! Expiring offsets that nobody uses, and the empty groups that have none left.
//!
//! | Group | An offset's retention runs from |
//! |---|---|
//! | classic, empty | when the group became empty |
//! | classic, never had members | its commit |
//! | classic, stable and of consumers; consumer protocol | its commit, if no member subscribes to its topic |
//! | classic, otherwise | it does not run |

use foldhash::HashSet;

use super::deletion::Slice;
use super::record::Key;
use super::{Committed, Group, Visit};

/// The most offsets that are looked at in one hold of the lock.
const PAGE_OFFSETS: usize = 4096;

/// How far the expiry of one group has come.
#[derive(Default)]
pub struct Sweep {
    next: (String, i32),
    /// A classic group's topics, which take long to read, and the generation that they are of.
    classic_topics: Option<(i32, Option<HashSet<Box<str>>>)>,
}

/// When the retention of a group's offsets begins.
#[derive(Clone, Copy)]
pub(super) enum Retention {
    FromCommit,
    From(i64),
    Suspended,
}

impl Retention {
    fn has_ended(self, committed: &Committed, retention_ms: i64, now_ms: i64) -> bool {
        let start_ms = match self {
            Retention::FromCommit => committed.commit_time_ms,
            Retention::From(start_ms) => start_ms,
            Retention::Suspended => return false,
        };
        now_ms >= committed.expire_time_ms().unwrap_or(start_ms.saturating_add(retention_ms))
    }
}

impl Group {
    /// `classic_topics` is what `Classic::subscribed_topics` says.
    pub(super) fn reads(&self, topic: &str, classic_topics: Option<&HashSet<Box<str>>>) -> bool {
        match &self.consumer {
            Some(consumer) => consumer.is_subscribed_to(topic),
            None => classic_topics.is_none_or(|topics| topics.contains(topic)),
        }
    }
}

impl Visit<'_> {
    /// Expires a page of the group's offsets, and after the last the group, if nothing is left of it. Returns
    /// whether there is more to do.
    pub fn sweep(&mut self, sweep: &mut Sweep) -> bool {
        let groups = &*self.ledger.state().0;
        let Some((id, group)) = groups.groups.get_key_value(self.id) else { return false };
        let retention =
            if group.consumer.is_some() { Retention::FromCommit } else { group.classic.retention() };
        let generation = group.classic.generation();
        sweep.classic_topics.take_if(|(read_in, _)| *read_in != generation);
        let (_, classic_topics) =
            sweep.classic_topics.get_or_insert_with(|| (generation, group.classic.subscribed_topics()));

        let (mut slice, mut room, mut next) = (Slice::default(), PAGE_OFFSETS, None);
        'page: for (topic, partitions) in group.offsets.topics_from(&sweep.next.0, sweep.next.1) {
            let is_read = group.reads(topic, classic_topics.as_ref());
            for (partition, committed) in partitions.take(if is_read { 1 } else { usize::MAX }) {
                if room == 0 || slice.is_full() {
                    next = Some((topic.to_owned(), partition));
                    break 'page;
                }
                room -= 1;
                if !is_read
                    && retention.has_ended(committed, groups.settings.offsets_retention_ms, self.now.wall_ms)
                    && !group.pending.contains(topic, partition)
                {
                    slice.push(Key::Offset { topic, partition }.tombstone(id));
                }
            }
        }
        self.write(slice.records);
        let Some(next) = next else {
            self.delete_if_unused();
            return false;
        };
        sweep.next = next;
        true
    }

    fn delete_if_unused(&mut self) {
        let found = self.ledger.state().0.groups.get_key_value(self.id).filter(|(_, group)| {
            !group.has_members() && !group.has_offsets() && !group.classic.expects_members()
        });
        let records = found.map(|(id, group)| group.tombstones(id)).unwrap_or_default();
        self.write(records);
    }
}

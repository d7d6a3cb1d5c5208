//! Letting a commit group fill while many clients each wait for a small one.
//!
//! Their requests come back in a wave. A sync that starts at the first would cover one or two of them, and make the rest
//! wait for it and then for their own. A few clients, or large groups, gain nothing and are never held up.

use std::time::Duration;

use crate::store::commit::CommitGroup;
use crate::store::commit_log::writer::SMALL_WRITE_BYTES;

const PAUSE: Duration = Duration::from_micros(50);
const MANY_WAITERS: usize = 8;
/// A wave ends in a few thin groups, which say nothing about the next one.
const REMEMBERED_GROUPS: u32 = 8;

#[derive(Default)]
pub struct Gathering {
    groups_left: u32,
}

impl Gathering {
    /// How long to wait before the next sync.
    pub fn pause(&self) -> Option<Duration> {
        (self.groups_left > 0).then_some(PAUSE)
    }

    pub fn note(&mut self, group: CommitGroup) {
        self.groups_left = match group.bytes {
            0 => self.groups_left,
            bytes if bytes >= SMALL_WRITE_BYTES as u64 => 0,
            _ if group.waiters >= MANY_WAITERS => REMEMBERED_GROUPS,
            _ => self.groups_left.saturating_sub(1),
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const WAVE: CommitGroup = CommitGroup { bytes: 8_000, waiters: 20 };
    const THIN: CommitGroup = CommitGroup { bytes: 400, waiters: 1 };

    fn pauses_after(groups: &[CommitGroup]) -> bool {
        let mut gathering = Gathering::default();
        groups.iter().for_each(|group| gathering.note(*group));
        gathering.pause().is_some()
    }

    #[test]
    fn a_few_clients_are_never_held_up() {
        assert!(!pauses_after(&[]));
        assert!(!pauses_after(&[CommitGroup { waiters: 7, ..WAVE }; 100]));
    }

    #[test]
    fn a_wave_is_remembered_through_a_few_thin_groups() {
        let followed_by = |group, count| pauses_after(&[vec![WAVE], vec![group; count]].concat());
        assert!(followed_by(THIN, 0) && followed_by(THIN, 7));
        assert!(!followed_by(THIN, 8));
        assert!(followed_by(CommitGroup { bytes: 0, waiters: 0 }, 100));
    }

    #[test]
    fn a_large_group_ends_the_pauses_at_once() {
        assert!(!pauses_after(&[WAVE, CommitGroup { bytes: 1 << 20, ..WAVE }]));
    }
}

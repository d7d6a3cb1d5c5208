//! Which segments to rewrite next, and when to roll. These are pure functions of the censuses.
//!
//! Every byte copied competes with producers, so a rewrite must earn its cost: it frees enough, it meets
//! an erase deadline, it keeps the number of files down, or it makes later reads much faster.

use std::ops::Range;

use super::census::Census;
use crate::settings::StoreSettings;
use crate::store::consume_queue::sealed::Times;
use crate::store::sequencer::max_segment_entries;

/// A segment with this share of garbage is rewritten, which keeps the log within 1.25 times its live data.
pub const WORTHWHILE_SHARE: f64 = 0.2;
pub const LOW_DISK_SHARE: f64 = 0.05;
/// With more than this share about to expire, waiting is cheaper than copying.
const DYING_SHARE: f64 = 0.005;
/// Small segments are merged once there are more of them than this.
const MAX_SMALL_SEGMENTS: usize = 16;
/// The most segments that one rewrite joins.
pub const MAX_SOURCES: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reason {
    /// Nothing in it is live.
    Empty,
    EraseDeadline,
    Garbage,
    Compact,
    Merge,
    Cluster,
}

pub struct Candidate<'a> {
    pub census: &'a Census,
    pub times: Times,
    pub is_clustered: bool,
}

pub struct Conditions<'a> {
    pub settings: &'a StoreSettings,
    pub now_ms: i64,
    pub is_disk_low: bool,
    pub has_spare_time: bool,
    /// The most that a rewrite may write.
    pub free_bytes: u64,
}

fn share(part: u64, whole: u64) -> f64 {
    part as f64 / whole.max(1) as f64
}

impl Conditions<'_> {
    fn is_past_erase_deadline(&self, census: &Census) -> bool {
        census
            .dead_since_ms
            .is_some_and(|since_ms| self.now_ms.saturating_sub(since_ms) >= self.settings.erase_deadline_ms)
    }

    fn is_worth_reclaiming(&self, census: &Census) -> bool {
        let dead = share(census.dead_bytes(), census.bytes);
        // What a size limit trims may stop dying at any moment, so the wait has an end.
        let has_waited =
            census.dead_since_ms.is_some_and(|since_ms| (self.now_ms - since_ms) / 2 > census.dying_ms);
        dead >= WORTHWHILE_SHARE && (has_waited || share(census.dying_bytes, census.bytes) <= DYING_SHARE)
            || self.is_disk_low && dead >= LOW_DISK_SHARE
    }

    pub fn should_roll(&self, open: &Census, times: Times) -> bool {
        let is_large = |bytes| bytes >= self.settings.segment_bytes / 16;
        let age_ms = self.now_ms.saturating_sub(times.oldest_ms);
        open.segment_ms.is_some_and(|segment_ms| age_ms >= segment_ms)
            || open.may_hold_deletions && age_ms >= self.settings.erase_deadline_ms
            || self.is_past_erase_deadline(open)
            || is_large(open.dead_bytes()) && self.is_worth_reclaiming(open)
            || self.is_disk_low && is_large(open.compactable_bytes)
    }

    fn reason_to_reclaim(&self, census: &Census) -> Option<Reason> {
        match census.live_entries {
            0 if census.bytes > 0 && census.live_bytes == 0 => Some(Reason::Empty),
            _ if census.is_damaged || census.rewrite_bytes() > self.free_bytes => None,
            _ if self.is_past_erase_deadline(census) => Some(Reason::EraseDeadline),
            _ => self.is_worth_reclaiming(census).then_some(Reason::Garbage),
        }
    }

    /// The rewrite that gives back space most cheaply, or that a deadline demands.
    pub fn reclaim(&self, segments: &[Candidate<'_>]) -> Option<(Range<usize>, Reason)> {
        let due = segments.iter().enumerate().filter_map(|(number, Candidate { census, .. })| {
            let cost = share(census.live_bytes, census.bytes).to_bits();
            Some((self.reason_to_reclaim(census)?, cost, number))
        });
        due.min().map(|(reason, _, number)| (self.widen(segments, number), reason))
    }

    /// A rewrite that frees nothing, but leaves the log in better shape.
    pub fn tidy(&self, segments: &[Candidate<'_>]) -> Option<(Range<usize>, Reason)> {
        let is_usable = |census: &Census| !census.is_damaged && census.rewrite_bytes() <= self.free_bytes;
        let is_small = |census: &Census| census.bytes < self.settings.segment_bytes / 8 && is_usable(census);
        let small: Vec<_> = (0..segments.len()).filter(|&number| is_small(segments[number].census)).collect();
        if small.len() > MAX_SMALL_SEGMENTS
            && let Some(group) =
                small.iter().map(|&number| self.widen(segments, number)).find(|group| group.len() > 1)
        {
            return Some((group, Reason::Merge));
        }
        let after_ms = self.settings.cluster_after_ms.filter(|_| self.has_spare_time && !self.is_disk_low)?;
        let number = segments.iter().position(|Candidate { census, times, is_clustered }| {
            !is_clustered
                && is_usable(census)
                && self.now_ms.saturating_sub(times.newest_ms) >= after_ms
                && share(census.scattered_bytes, census.bytes) >= 0.5
        })?;
        Some((number..number + 1, Reason::Cluster))
    }

    /// Adds the neighbours that cost little to take along. None is much larger than what it joins, so a
    /// byte is copied by merges only a logarithmic number of times.
    fn widen(&self, segments: &[Candidate<'_>], number: usize) -> Range<usize> {
        let (mut group, first) = (number..number + 1, segments[number].census);
        let (mut bytes, mut entries) = (first.live_bytes, first.live_entries);
        let mut takes = |Candidate { census, .. }: &Candidate<'_>| {
            let is_cheap = census.live_bytes <= 2 * bytes + self.settings.segment_bytes / 4096
                && census.live_bytes < self.settings.segment_bytes / 8
                && census.dying_bytes <= self.settings.segment_bytes / 4096;
            let fits = bytes + census.live_bytes <= self.settings.segment_bytes.min(self.free_bytes / 2)
                && entries + census.live_entries <= max_segment_entries(self.settings) as u64;
            let is_taken = is_cheap && fits && !census.is_damaged;
            if is_taken {
                (bytes, entries) = (bytes + census.live_bytes, entries + census.live_entries);
            }
            is_taken
        };
        // Each source is held open until the rewrite ends.
        while group.len() < MAX_SOURCES && group.start > 0 && takes(&segments[group.start - 1]) {
            group.start -= 1;
        }
        while group.len() < MAX_SOURCES && segments.get(group.end).is_some_and(&mut takes) {
            group.end += 1;
        }
        group
    }
}

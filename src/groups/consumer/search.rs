//! Finding the topics that patterns match.
//!
//! A client's pattern can take long to compile and to match, and megabytes to keep. So the groups do neither: they
//! hand out a [`Page`] of names, which is read away from the lock and handed back. A new pattern is run through
//! all topics once, and from then on through the names of those that change.
//!
//! A search finds what the member that started it may describe, and starts again when the ACLs change.

use std::sync::Arc;

use foldhash::HashSet;

use super::{Consumer, Names, Pattern, Step};
use crate::acl::{Operation, Resource, Rights};
use crate::groups::record::Key;
use crate::groups::timers::{TimerSlot, Timers};
use crate::groups::topics::Changes;
use crate::groups::{Groups, MAX_GROUP_BYTES, Topics, Visit};

const PAGE_TOPICS: usize = 4096;

/// What is known of a pattern in memory only.
#[derive(Default)]
pub(super) struct Search {
    /// `None` while a page is out.
    progress: Option<Progress>,
    turn: TimerSlot,
    /// Those of the member that started it, with their revision then. After a restart no member has yet.
    rights: Option<(Rights, u64)>,
}

#[derive(Default)]
struct Progress {
    /// How many changes of topics are accounted for. With `None`, all topics must be gone through.
    changes_seen: Option<u64>,
    /// While all topics are gone through, from the back: how many are left.
    left: Option<usize>,
    unread: Vec<Arc<str>>,
    found: Vec<Arc<str>>,
    /// Those that match, and may not be described.
    hidden: HashSet<Arc<str>>,
}

impl Progress {
    fn refill(&mut self, topics: &dyn Topics, changes: &Changes) {
        if self.left.is_none() {
            let seen = self.changes_seen.replace(changes.count());
            if let Some(names) = seen.and_then(|seen| changes.since(seen)) {
                self.unread = names.cloned().collect();
                return;
            }
        }
        let end = self.left.unwrap_or(usize::MAX).min(topics.count());
        let start = end.saturating_sub(PAGE_TOPICS);
        (self.left, self.unread) = (Some(start), topics.names(start..end).into_iter().cloned().collect());
    }
}

/// Names to be matched against one pattern of one group. Only one page may be out at a time.
pub struct Page {
    pub group: Arc<str>,
    text: Arc<str>,
    progress: Progress,
    rights: Option<Rights>,
}

impl Page {
    /// Matches one name, and more for as long as `has_time` says so.
    /// Under ACLs a search that has no member's rights finds nothing new.
    pub fn read(&mut self, has_acls: bool, mut has_time: impl FnMut() -> bool) {
        let pattern = Pattern::compile(&self.text);
        while let Some(name) = self.progress.unread.pop() {
            let is_visible = |rights: &Rights| rights.allow(Operation::Describe, Resource::Topic(&name));
            match pattern.matches(&name).then(|| self.rights.as_ref().map(is_visible)) {
                Some(Some(true)) => self.progress.found.push(name),
                Some(None) if !has_acls => self.progress.found.push(name),
                Some(Some(false)) => _ = self.progress.hidden.insert(name),
                _ => {}
            }
            if !has_time() {
                break;
            }
        }
    }
}

impl Groups {
    pub fn has_page(&self) -> bool {
        self.timers.has_search(self.changes.count())
    }

    /// The page of the search whose turn it is. It must come back through [`Visit::return_page`].
    pub fn take_page(&mut self, topics: &dyn Topics) -> Option<Page> {
        let (group, text) = self.timers.pop_search(self.changes.count())?;
        let consumer = self.groups.get_mut(&group).and_then(|group| group.consumer.as_mut());
        let search = consumer.and_then(|consumer| consumer.searches.get_mut(&text));
        let taken = search.and_then(|search| Some((search.progress.take()?, search.rights.clone())));
        let (mut progress, rights) = taken.expect("a search gives up its turn when it ends");
        if progress.unread.is_empty() {
            progress.refill(topics, &self.changes);
        }
        Some(Page { group, text, progress, rights: rights.map(|(rights, _)| rights) })
    }
}

impl Visit<'_> {
    pub fn return_page(&mut self, page: Page) {
        if self.consumer().is_some() && self.step(|group, step| group.take_in_page(page, step)) {
            self.step(|group, step| group.update_digest(true, step));
        }
    }
}

impl Consumer {
    /// Starts the search for the member's pattern, unless another member has under the present ACLs.
    pub(super) fn search_for(&mut self, id: &str, rights: Option<&Rights>, step: &mut Step<'_>) {
        let text = self.member(id).terms.pattern.clone();
        let is_current = |search: &Search| match &search.rights {
            Some((theirs, revision)) => theirs.revision() == *revision,
            None => rights.is_none(),
        };
        if !text.is_empty() && !self.searches.get(&text).is_some_and(is_current) {
            let rights = rights.map(|rights| (rights.clone(), rights.revision()));
            self.searches.entry(text.clone()).or_default().rights = rights;
            self.queue_search(text, Progress::default(), step.changes.count(), step.timers);
        }
    }

    pub(super) fn restart_searches(&mut self, timers: &mut Timers) {
        for text in Vec::from_iter(self.members.patterns.iter().map(|(text, _)| text.clone())) {
            self.queue_search(text, Progress::default(), 0, timers);
        }
    }

    pub(super) fn end_search(&mut self, text: &str, timers: &mut Timers) {
        if let Some(mut search) = self.searches.remove(text) {
            timers.cancel(&mut search.turn);
        }
    }

    fn queue_search(&mut self, text: Arc<str>, progress: Progress, after_changes: u64, timers: &mut Timers) {
        let search = self.searches.entry(text.clone()).or_default();
        search.progress = Some(progress);
        timers.queue_search(&mut search.turn, after_changes, &self.id, text);
    }

    /// Returns whether the group's epoch has advanced.
    fn take_in_page(&mut self, Page { text, mut progress, .. }: Page, step: &mut Step<'_>) -> bool {
        // The search may have ended, or begun anew, while the page was out.
        if self.searches.get(&text).is_none_or(|search| search.progress.is_some()) {
            return false;
        }
        let changes = step.changes.count();
        if !progress.unread.is_empty() || progress.left.is_some_and(|left| left > 0) {
            self.queue_search(text, progress, changes, step.timers);
            return false;
        }
        let after_changes = if progress.changes_seen == Some(changes) { changes + 1 } else { changes };
        let mut has_changed = false;
        if progress.left.is_some() || !progress.found.is_empty() {
            let known = self.matches.get(&text).cloned().unwrap_or_default();
            let candidates =
                known.iter().filter(|name| !progress.hidden.contains(*name)).cloned().chain(progress.found);
            let names: Names = candidates.filter(|name| step.topics.shape(name).is_some()).collect();
            let growth_bytes = names.size_bytes().saturating_sub(known.size_bytes());
            if growth_bytes > 0 && self.size_bytes() + growth_bytes > MAX_GROUP_BYTES {
                tracing::warn!(
                    group = &*self.id,
                    "a pattern matches more topics than its group has room for"
                );
                progress.changes_seen = None;
            } else {
                has_changed = names != known;
                if has_changed || !self.matches.contains_key(&text) {
                    self.write(Key::Matches(&text), &names, step);
                }
            }
        }
        let rested = Progress { changes_seen: progress.changes_seen, ..Progress::default() };
        self.queue_search(text, rested, after_changes, step.timers);
        if has_changed {
            self.advance(step);
        }
        has_changed
    }
}

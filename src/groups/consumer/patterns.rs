//! Subscriptions by regular expression.
//!
//! A new pattern is run through all topics once, a page for each firing of a timer, so that no request waits for
//! it. From then on it sees only the names of the topics that change.

use std::sync::Arc;

use kafka_protocol::ResponseError;
use regex::bytes::{Regex, RegexBuilder};

use super::{Consumer, Names, Refusal, Step};
use crate::groups::Visit;
use crate::groups::record::Key;
use crate::groups::timers::{Event, TimerSlot, Timers};

const MAX_PROGRAM_BYTES: usize = 2 << 20;
const PAGE_TOPICS: usize = 4096;

/// A regular expression in RE2's syntax, which must match a topic's whole name. The empty one means none.
#[derive(Clone)]
pub struct Pattern {
    text: Arc<str>,
    program: Result<Regex, String>,
}

impl Pattern {
    pub fn compile(text: &str) -> Pattern {
        let source = unquote(text);
        let build = |source: &str, unicode| {
            RegexBuilder::new(source).unicode(unicode).size_limit(MAX_PROGRAM_BYTES).build()
        };
        // Names are ASCII, for which `\w` takes a few states and not thousands. The source is tried alone first,
        // since one such as `a)(b` becomes valid once it is wrapped.
        let anchored =
            |unicode| build(&source, unicode).and_then(|_| build(&format!(r"\A(?:{source})\z"), unicode));
        let program = anchored(false).or_else(|_| anchored(true));
        let reason = |error: regex::Error| {
            error.to_string().lines().last().unwrap_or_default().trim_start_matches("error: ").to_owned()
        };
        Pattern { text: text.into(), program: program.map_err(reason) }
    }

    pub(super) fn text(&self) -> &Arc<str> {
        &self.text
    }

    pub(super) fn check(&self) -> Result<(), Refusal> {
        self.program.as_ref().map(drop).map_err(|reason| {
            let message = format!("The subscription is not a valid regular expression: {reason}");
            Refusal::new(ResponseError::InvalidRegularExpression, message)
        })
    }

    fn matches(&self, name: &str) -> bool {
        self.program.as_ref().is_ok_and(|program| program.is_match(name.as_bytes()))
    }
}

/// Spells out `\Q...\E`, which Java's `Pattern.quote` writes and the regex crate lacks.
fn unquote(mut text: &str) -> String {
    let mut source = String::new();
    while let Some((plain, escaped)) = text.split_once('\\') {
        source += plain;
        if let Some(quoted) = escaped.strip_prefix('Q') {
            let literal;
            (literal, text) = quoted.split_once(r"\E").unwrap_or((quoted, ""));
            source += &regex::escape(literal);
        } else {
            let (letter, rest) = escaped.split_at(escaped.ceil_char_boundary(1));
            source.extend(["\\", letter]);
            text = rest;
        }
    }
    source + text
}

/// What is known of a pattern in memory only.
#[derive(Default)]
pub(super) struct Search {
    /// Compiled on first use after a restart.
    pattern: Option<Pattern>,
    /// While all topics are gone through, from the back: how many are left, and the names to consider.
    pass: Option<(usize, Vec<Arc<str>>)>,
    timer: TimerSlot,
}

impl Search {
    fn restart(&mut self, group: &Arc<str>, text: &Arc<str>, now_ms: i64, timers: &mut Timers) {
        self.pass = Some((usize::MAX, Vec::new()));
        timers.set(&mut self.timer, now_ms, group, Event::Search(text.clone()));
    }
}

impl Visit<'_> {
    pub(super) fn search(&mut self, text: &Arc<str>) {
        if self.step(|group, step| group.search_page(text, step)) {
            self.step(|group, step| group.update_digest(true, step));
        }
    }
}

impl Consumer {
    /// Starts the search for the member's pattern, unless another member has.
    pub(super) fn search_for(&mut self, id: &str, compiled: Option<&Pattern>, step: &mut Step<'_>) {
        let text = self.member(id).terms.pattern.clone();
        if !text.is_empty() && !self.searches.contains_key(&text) {
            let mut search = Search { pattern: compiled.cloned(), ..Search::default() };
            search.restart(&self.id, &text, step.now.steady_ms, step.timers);
            self.searches.insert(text, search);
        }
    }

    pub(super) fn restart_searches(&mut self, now_ms: i64, timers: &mut Timers) {
        for (text, _) in self.members.patterns.iter() {
            self.searches.entry(text.clone()).or_default().restart(&self.id, text, now_ms, timers);
        }
    }

    pub(super) fn end_search(&mut self, text: &str, timers: &mut Timers) {
        if let Some(mut search) = self.searches.remove(text) {
            timers.cancel(&mut search.timer);
        }
    }

    /// Returns whether the group's epoch has advanced.
    fn search_page(&mut self, text: &Arc<str>, step: &mut Step<'_>) -> bool {
        let Some(search) = self.searches.get_mut(text) else { return false };
        let Some((left, mut found)) = search.pass.take() else { return false };
        let pattern = search.pattern.get_or_insert_with(|| Pattern::compile(text));
        let end = left.min(step.topics.count());
        let start = end.saturating_sub(PAGE_TOPICS);
        found.extend(step.topics.names(start..end).into_iter().filter(|name| pattern.matches(name)).cloned());
        if start > 0 {
            search.pass = Some((start, found));
            step.timers.set(&mut search.timer, step.now.steady_ms, &self.id, Event::Search(text.clone()));
            return false;
        }
        let names: Names = found.into_iter().filter(|name| step.topics.shape(name).is_some()).collect();
        let known = self.matches.get(text);
        let has_changed = names != known.cloned().unwrap_or_default();
        if has_changed || known.is_none() {
            self.write(Key::Matches(text), &names, step);
        }
        if has_changed {
            self.advance(step);
        }
        has_changed
    }

    /// Runs the patterns through the names of topics that changed. Returns whether any now matches others.
    pub(super) fn rematch<'a>(
        &mut self,
        changed: impl Iterator<Item = &'a Arc<str>> + Clone,
        step: &mut Step<'_>,
    ) -> bool {
        let mut rematched = Vec::new();
        for (text, search) in &mut self.searches {
            // A search that has not begun will see these topics for itself.
            let Some(pattern) = &search.pattern else { continue };
            let matching = changed.clone().filter(|name| pattern.matches(name));
            if let Some((_, found)) = &mut search.pass {
                found.extend(matching.cloned());
            } else if let Some(known) = self.matches.get(text) {
                let (created, deleted): (Vec<_>, Vec<_>) = matching
                    .filter(|name| step.topics.shape(name).is_some() != known.contains(name))
                    .partition(|name| !known.contains(name));
                if !created.is_empty() || !deleted.is_empty() {
                    let deleted: Names = deleted.into_iter().cloned().collect();
                    let kept = known.iter().filter(|name| !deleted.contains(name));
                    rematched.push((text.clone(), kept.chain(created).cloned().collect::<Names>()));
                }
            }
        }
        rematched.iter().for_each(|(text, names)| self.write(Key::Matches(text), names, step));
        !rematched.is_empty()
    }
}

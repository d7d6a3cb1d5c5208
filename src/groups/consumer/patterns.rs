//! The regular expressions that members subscribe by.

use std::sync::Arc;

use kafka_protocol::ResponseError;
use regex::bytes::{Regex, RegexBuilder};

use super::Refusal;

const MAX_PROGRAM_BYTES: usize = 2 << 20;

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

    pub(super) fn matches(&self, name: &str) -> bool {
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

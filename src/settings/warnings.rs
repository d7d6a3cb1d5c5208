//! Tells the operator which keys do less than they say. Values of unknown keys are never shown,
//! since they may be passwords.

use std::collections::BTreeMap;

use super::layers::Given;
use super::schema::{Effect, bare};
use super::values::Values;
use super::{broker, scoped, topic};

/// At most two lines: the keys without effect, and the counts of copies that were lowered.
pub(super) fn collect(merged: &BTreeMap<String, Given>, values: &Values) -> Vec<String> {
    let mut without_effect = Vec::new();
    let mut capped = Vec::new();
    for (name, given) in merged {
        let key = bare(&given.key);
        match scoped::row(name).map(|setting| setting.effect) {
            None => without_effect.push(match near_miss(name) {
                Some(meant) => format!("{key} (did you mean {meant}?)"),
                None => key,
            }),
            Some(Effect::Inert) => without_effect.push(key),
            Some(Effect::Capped) if given.text.parse() != Ok(1) && values.lookup(name) == Some("1") => {
                capped.push(format!("{key}={}", given.text))
            }
            Some(_) => without_effect
                .extend(outranked_by(name, values).map(|winner| format!("{key} ({} is used)", winner.key))),
        }
    }
    [
        ("these settings have no effect", without_effect),
        ("capped at 1, since this broker holds the only copy", capped),
    ]
    .into_iter()
    .filter(|(_, keys)| !keys.is_empty())
    .map(|(what, keys)| format!("{what}: {}", keys.join(", ")))
    .collect()
}

/// The key that was also given and is used in place of `name`, as `log.retention.ms` is for the hours.
fn outranked_by<'a>(name: &str, values: &'a Values) -> Option<&'a Given> {
    if name == "log.dir" {
        return values.given("log.dirs");
    }
    let topic_key = topic::TABLE.iter().find(|row| row.fallbacks.iter().any(|(key, _)| *key == name))?;
    topic_key.fallbacks.iter().take_while(|(key, _)| *key != name).find_map(|(key, _)| values.given(key))
}

/// The broker key that an unknown one was probably meant to be.
pub(super) fn near_miss(key: &str) -> Option<&'static str> {
    // In RocketMQ this is a replica's number within its set, not a node's identity.
    if key == "brokerId" {
        return None;
    }
    if let Some(topic_key) = topic::TABLE.iter().find(|row| row.name == key && row.effect != Effect::Inert) {
        return topic_key.fallbacks.first().map(|(name, _)| *name);
    }
    // Bitnami's image puts KAFKA_CFG_ where Apache's puts KAFKA_.
    let written = letters(key.strip_prefix("cfg.").unwrap_or(key));
    let max_edits = if written.len() < 8 { 1 } else { 2 };
    broker::all()
        .iter()
        .filter(|setting| setting.effect != Effect::Inert)
        .flat_map(|setting| setting.spellings())
        .map(|spelling| (letters(spelling), spelling))
        .filter(|(known, _)| known.len().abs_diff(written.len()) <= max_edits)
        .map(|(known, spelling)| (strsim::osa_distance(&known, &written), spelling))
        .filter(|(edits, _)| *edits <= max_edits)
        .min()
        .map(|(_, spelling)| spelling)
}

/// A key without its case and separators, which people mix up most.
fn letters(key: &str) -> String {
    key.chars().filter(char::is_ascii_alphanumeric).map(|letter| letter.to_ascii_lowercase()).collect()
}

//! The configs of client metrics subscriptions (KIP-714).
//!
//! They are checked, stored and described. As on a Kafka without a telemetry plugin, no client is asked to push.

use kafka_protocol::ResponseError::{self, InvalidConfig, InvalidRequest};
use regex::RegexBuilder;

use super::schema::Kind::Names;
use super::schema::{Overrides, Setting, bare, int_from, items, typed};
use super::{Described, Source, Synonym};

const NOT_COLLECTED: &str = "No effect: client metrics are not collected.";

const TABLE: &[Setting] = &[
    Setting::new("interval.ms", int_from(i32::MIN), "300000").inert(NOT_COLLECTED),
    Setting::new("match", Names, "").inert(NOT_COLLECTED),
    Setting::new("metrics", Names, "").inert(NOT_COLLECTED),
];

const SELECTORS: [&str; 6] = [
    "client_id",
    "client_instance_id",
    "client_software_name",
    "client_software_version",
    "client_source_address",
    "client_source_port",
];

/// Bounds the work of checking one pattern.
const MAX_PATTERN_MEMORY_BYTES: usize = 256 << 10;

/// Checks one key that a client wants to set.
pub fn check_override(name: &str, text: &str) -> Result<(), (ResponseError, String)> {
    let Some(setting) = TABLE.iter().find(|setting| setting.name == name) else {
        return Err((InvalidRequest, format!("Unknown client metrics configuration: {}", bare(name))));
    };
    let value = setting.check(text).map_err(|message| (InvalidConfig, message))?;
    match name {
        "interval.ms" if !(100..=3_600_000).contains(&typed::<i32>(&value)) => {
            Err((InvalidRequest, setting.invalid(text, "expected 100 to 3600000")))
        }
        "match" if !items(&value).all(is_match_rule) => {
            let why = format!("expected a list of NAME=REGEX, with names from {}", SELECTORS.join(", "));
            Err((InvalidConfig, setting.invalid(text, &why)))
        }
        _ => Ok(()),
    }
}

fn is_match_rule(rule: &str) -> bool {
    rule.split_once('=').is_some_and(|(selector, pattern)| {
        SELECTORS.contains(&selector.trim())
            && !pattern.is_empty()
            && !pattern.contains('=')
            && RegexBuilder::new(pattern).size_limit(MAX_PATTERN_MEMORY_BYTES).build().is_ok()
    })
}

/// Every key of a subscription that has these overrides.
pub fn describe(overrides: &Overrides) -> Vec<Described> {
    let describe = |setting: &Setting| {
        let own = overrides.get(setting.name).and_then(|text| setting.kind.normalize(text));
        let synonyms =
            own.iter().map(|value| Synonym::new(setting.name, value, Source::Subscription)).collect();
        Described::new(setting, own.or(setting.default.map(str::to_owned)), synonyms)
    };
    TABLE.iter().map(describe).collect()
}

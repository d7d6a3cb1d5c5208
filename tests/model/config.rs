//! A topic's config: the overrides that the broker is given, read back by Kafka's rules.

use std::collections::BTreeMap;

use fastrand::Rng;

/// Small enough for all of them to matter within the few seconds that a seed's clock runs.
const CHOICES: [(&str, &[&str]); 8] = [
    ("cleanup.policy", &["delete", "delete", "compact", "compact", "compact", "compact,delete"]),
    ("retention.ms", &["-1", "-1", "200", "1000"]),
    ("retention.bytes", &["-1", "-1", "-1", "0", "700"]),
    ("segment.ms", &["150", "604800000"]),
    ("delete.retention.ms", &["0", "0", "150"]),
    ("min.compaction.lag.ms", &["0", "0", "250"]),
    ("max.compaction.lag.ms", &["300", "9223372036854775807"]),
    ("min.cleanable.dirty.ratio", &["0", "0.1", "0.5"]),
];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Config(pub BTreeMap<String, String>);

impl Config {
    pub fn choose(rng: &mut Rng) -> Config {
        Config(CHOICES.map(|(key, values)| (key.into(), rng.choice(values).unwrap().to_string())).into())
    }

    /// Nothing expires, and compaction, if the policy has it, leaves no work undone.
    pub fn eager(policy: &str) -> Config {
        let mut config = Config(CHOICES.map(|(key, values)| (key.into(), values[0].into())).into());
        config.0.insert("cleanup.policy".into(), policy.into());
        config
    }

    pub fn number(&self, key: &str) -> i64 {
        self.0[key].parse().unwrap()
    }

    fn has_policy(&self, policy: &str) -> bool {
        self.0.get("cleanup.policy").is_some_and(|policies| policies.contains(policy))
    }

    pub fn is_compacted(&self) -> bool {
        self.has_policy("compact")
    }

    /// Whether compaction has a deadline, and so may leave nothing undone.
    pub fn is_compacted_promptly(&self) -> bool {
        self.is_compacted() && self.number("max.compaction.lag.ms") < i64::MAX
    }

    pub fn has_expired(&self, timestamp_ms: i64, now_ms: i64) -> bool {
        self.has_policy("delete") && (0..now_ms - timestamp_ms).contains(&self.number("retention.ms"))
    }

    /// Whether a batch may go that has this many bytes after it.
    pub fn is_surplus(&self, later_bytes: usize) -> bool {
        self.has_policy("delete") && (0..=later_bytes as i64).contains(&self.number("retention.bytes"))
    }
}

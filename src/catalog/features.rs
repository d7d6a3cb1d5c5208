//! Kafka's feature levels, by which clients and tools learn which protocols a cluster runs.
//!
//! A release has one level of each, so nothing is stored, and a feature that is not listed is at level 0.

/// The features that are on, in the order of their names.
pub const FEATURES: [(&str, i16); 4] = [
    // The consumer protocol of KIP-848.
    ("group.version", 1),
    // 4.1-IV1, the release whose requests this broker speaks. Tools show it as the cluster's version.
    ("metadata.version", 27),
    ("share.version", 1),
    // KIP-890: partitions join a transaction by themselves, and each transaction has its own epoch.
    ("transaction.version", 2),
];

const FEATURES_OFF: [&str; 3] = ["eligible.leader.replicas.version", "kraft.version", "streams.version"];

/// `None` for a name that Kafka does not have either.
pub fn feature_level(name: &str) -> Option<i16> {
    let level = FEATURES.iter().find(|(feature, _)| *feature == name).map(|(_, level)| *level);
    level.or(FEATURES_OFF.contains(&name).then_some(0))
}

//! Kafka's broker keys that mean nothing here.
//!
//! Those that Kafka lets one change while it runs are checked, stored and described, since tools such as the
//! one for reassignments set them. A change to any other gets Kafka's error.

use super::schema::Kind::{Boolean, Double, List, Text};
use super::schema::{Setting, int_from, long_from};
use super::topic::{NEVER, NO_DEAD_LETTERS, NO_TIERS, ONE_STREAM};

pub(super) const NO_OFFLOAD: &str = "No effect: an assignment is computed by the request that needs it.";
pub(super) const NO_STREAMS_GROUPS: &str = "No effect: Kafka Streams runs on classic groups here.";
const OWN_THREADS: &str = "No effect: the broker sizes its own threads and buffers.";
const OWN_PACE: &str = "No effect: the cleaner paces itself by what producers leave of the disk.";
const NO_PLUGINS: &str = "No effect: there are no Java plugins.";

pub(super) const DYNAMIC: &[Setting] = &[
    Setting::new("background.threads", int_from(1), "10").inert(OWN_THREADS),
    Setting::new("num.io.threads", int_from(1), "8").inert(OWN_THREADS),
    Setting::new("num.network.threads", int_from(1), "3").inert(OWN_THREADS),
    Setting::new("num.recovery.threads.per.data.dir", int_from(1), "2").inert(OWN_THREADS),
    Setting::new("group.coordinator.cached.buffer.max.bytes", int_from(1 << 19), "1048588")
        .inert(OWN_THREADS),
    Setting::new("share.coordinator.cached.buffer.max.bytes", int_from(1 << 19), "1048588")
        .inert(OWN_THREADS),
    Setting::new("log.cleaner.threads", int_from(0), "1").inert(OWN_THREADS),
    Setting::new("log.cleaner.io.buffer.size", int_from(0), "524288").inert(OWN_THREADS),
    Setting::new("log.cleaner.io.buffer.load.factor", Double, "0.9").inert(OWN_THREADS),
    Setting::new("log.cleaner.io.max.bytes.per.second", Double, "1.7976931348623157E308").inert(OWN_PACE),
    Setting::new("config.providers", List, "").inert(NO_PLUGINS),
    Setting::new("metric.reporters", List, "").inert(NO_PLUGINS),
    Setting::new("transaction.partition.verification.enable", Boolean, "true")
        .inert("No effect: a transactional write is always checked against its transaction."),
    Setting::new("group.consumer.assignor.offload.enable", Boolean, "true").inert(NO_OFFLOAD).hidden(),
    Setting::new("group.share.assignor.offload.enable", Boolean, "true").inert(NO_OFFLOAD).hidden(),
    Setting::new("group.streams.assignment.interval.ms", int_from(0), "1000").inert(NO_STREAMS_GROUPS),
    Setting::new("group.streams.assignor.offload.enable", Boolean, "true").inert(NO_STREAMS_GROUPS).hidden(),
    Setting::new("errors.deadletterqueue.auto.create.topics.enable", Boolean, "false").inert(NO_DEAD_LETTERS),
    Setting::new("errors.deadletterqueue.topic.name.prefix", Text, "dlq.").inert(NO_DEAD_LETTERS),
    Setting::new("num.replica.fetchers", int_from(1), "1").inert(ONE_STREAM),
    Setting::optional("leader.replication.throttled.rate", long_from(0)).inert(ONE_STREAM).hidden(),
    Setting::optional("follower.replication.throttled.rate", long_from(0)).inert(ONE_STREAM).hidden(),
    Setting::optional("replica.alter.log.dirs.io.max.bytes.per.second", long_from(0))
        .inert("No effect: there is one data directory.")
        .hidden(),
    Setting::new("follower.fetch.last.tiered.offset.enable", Boolean, "false").inert(NO_TIERS),
    Setting::new("remote.fetch.max.wait.ms", int_from(1), "500").inert(NO_TIERS),
    Setting::new("remote.list.offsets.request.timeout.ms", long_from(1), "30000").inert(NO_TIERS),
    Setting::new("remote.log.index.file.cache.total.size.bytes", long_from(1), "1073741824").inert(NO_TIERS),
    Setting::new("remote.log.manager.copier.thread.pool.size", int_from(1), "10").inert(NO_TIERS),
    Setting::new("remote.log.manager.copy.max.bytes.per.second", long_from(1), NEVER).inert(NO_TIERS),
    Setting::new("remote.log.manager.expiration.thread.pool.size", int_from(1), "10").inert(NO_TIERS),
    Setting::new("remote.log.manager.fetch.max.bytes.per.second", long_from(1), NEVER).inert(NO_TIERS),
    Setting::new("remote.log.manager.follower.thread.pool.size", int_from(1), "2").inert(NO_TIERS),
    Setting::new("remote.log.reader.threads", int_from(1), "10").inert(NO_TIERS),
];

/// How the rest of Kafka's keys start. Those of TLS and SASL are among them, since accepting one that
/// we lack would promise a protection that is not there.
const FIXED_PREFIXES: &str = "\
    add.partitions.to.txn. alter.config. alter.log.dirs. authorizer. auto.leader. broker. client.quota. \
    connection.failed. connections. controlled.shutdown. controller. cordoned. create.topic. delegation.token. \
    delete.records. early.start. fetch.purgatory. group. initial.broker. internal.metadata. \
    kafka.metrics. leader.imbalance. listener.name. log.cleaner. log.dir. log.flush. log.initial. metadata. \
    metrics. num.replica. offsets. principal. process.roles producer.id. producer.purgatory. queued. quota.window. \
    remote.log. replica. replication.quota. request.timeout.ms sasl. security. server.max. share.coordinator. \
    share.fetch. socket. ssl. telemetry. transaction. unclean.leader. unstable.";

/// Whether a key that the broker's table lacks is one of Kafka's.
pub(super) fn is_fixed(key: &str) -> bool {
    // This one can be set for one listener, and is as idle there as it is for all.
    let base = key.strip_prefix("listener.name.").and_then(|rest| rest.split_once('.')).map(|(_, base)| base);
    base != Some("num.network.threads") && FIXED_PREFIXES.split(' ').any(|prefix| key.starts_with(prefix))
}

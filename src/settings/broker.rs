//! The table of broker settings. It drives validation, DescribeConfigs and `docs/settings.md`.
//!
//! A topic key's first broker fallback is not repeated here: its row is derived from the topic table.

use std::sync::LazyLock;

use foldhash::HashMap;

use super::schema::Kind::{Boolean, Directories, List, Long, OneOf, Path, Short, Text};
use super::schema::{Setting, int_from, long_from};
use super::{
    DEFAULT_ADMIN_LISTENER, authorizer, cluster, connections, groups, kafka_only, security, shares, topic,
    transactions,
};

const KIB: i64 = 1 << 10;
const MIB: i64 = 1 << 20;
const GIB: i64 = 1 << 30;

/// Headings and their rows, in the order of the manual.
pub(super) const SECTIONS: &[(&str, &[Setting])] = &[
    ("Identity", IDENTITY),
    ("Network", NETWORK),
    ("Connections", connections::ROWS),
    ("TLS", security::TLS_ROWS),
    ("SASL", security::SASL_ROWS),
    ("Access to the admin listener", security::ADMIN_ROWS),
    ("ACLs", authorizer::ROWS),
    ("Store", STORE),
    ("Topics and producers", TOPICS),
    ("Transactions", transactions::ROWS),
    ("Consumer groups", groups::ROWS),
    ("Share groups", shares::ROWS),
    ("Cluster", cluster::ROWS),
    ("Links between nodes", security::LINK_ROWS),
    ("Copies", COPIES),
];

const IDENTITY: &[Setting] = &[
    Setting::new("node.id", int_from(0), "1").aliases(&["broker.id"]).help("This broker's id."),
    Setting::optional("broker.rack", Text).help("The rack that clients are told this broker is in."),
    Setting::optional("cluster.id", Text)
        .help("The id that a new data directory takes. Without it, a random one is chosen. All nodes of a cluster need the same."),
];

const NETWORK: &[Setting] = &[
    Setting::new("listeners", List, "PLAINTEXT://127.0.0.1:9092").help(
        "Where to accept clients, as NAME://HOST:PORT. An empty host means every interface, \
         and port 0 any free port.",
    ),
    Setting::optional("advertised.listeners", List).help(
        "The address that clients of each listener are told to connect to. By default it is the \
         listener's own, with this machine's host name in place of a wildcard.",
    ),
    Setting::optional("listener.security.protocol.map", List).help(
        "NAME:PROTOCOL for each listener that is not named after its protocol. \
         A protocol is PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL.",
    ),
    Setting::optional("controller.listener.names", List)
        .help("Entries of listeners that are not for clients. In a cluster, the first is the cluster listener."),
    Setting::new("admin.listener", Text, DEFAULT_ADMIN_LISTENER).help(
        "Where to serve the console, metrics and HTTP API, as HOST:PORT. Empty means nowhere. If this is not \
         set and the port is taken, a free one is used, and logged.",
    ),
    Setting::new("socket.request.max.bytes", int_from(1), "104857600")
        .help("The largest request. A larger one closes its connection."),
    Setting::new("queued.max.request.bytes", long_from(i64::MIN), "-1").help(
        "The memory for receiving requests above 2 MiB, if that is to be less than their part of \
         buffered.max.bytes. Zero or less means that part.",
    ),
    Setting::optional("buffered.max.bytes", long_from(32 * MIB)).help(
        "The memory that all connections share for requests, their decoded forms and replies. By default, half \
         of the machine's memory or of its control group's limit. Several other limits follow from it.",
    ),
    Setting::new("connections.max.idle.ms", long_from(i64::MIN), "600000")
        .help("How long a silent connection stays open. A negative value means for ever."),
    Setting::new("fetch.max.bytes", int_from(1024), "57671680")
        .help("The most record bytes in one fetch reply, though a first batch is always sent whole."),
    Setting::new("max.incremental.fetch.session.cache.slots", int_from(0), "1000")
        .help("How many fetch sessions are kept."),
    Setting::new("quota.window.num", int_from(1), "11")
        .help("A client may be ahead of its quota by one window less than this before it has to wait."),
    Setting::new("quota.window.size.seconds", int_from(1), "1").help("The length of such a window."),
];

const STORE: &[Setting] = &[
    Setting::new("log.dirs", Directories, "./data")
        .aliases(&["storePathRootDir"])
        .help("The data directory. There is exactly one, because all partitions share one log."),
    Setting::optional("log.dir", Directories).help("The data directory, when log.dirs is not set."),
    Setting::optional("storePathCommitLog", Path)
        .help("The CommitLog's directory. By default, commitlog in the data directory."),
    Setting::optional("storePathConsumeQueue", Path)
        .help("The ConsumeQueues' directory. By default, consumequeue in the data directory."),
    Setting::optional("storePathIndex", Path)
        .help("The directory of the key and timer indexes. By default, index in the data directory."),
    Setting::optional("storeCheckpoint", Path)
        .help("Where the checkpoint is kept. By default, checkpoint in the data directory."),
    Setting::optional("abortFile", Path)
        .help("The file that marks an unclean stop. By default, abort in the data directory."),
    Setting::new("flushDiskType", OneOf(&["SYNC_FLUSH", "ASYNC_FLUSH"]), "SYNC_FLUSH").help(
        "SYNC_FLUSH syncs to disk before every acknowledgement. ASYNC_FLUSH acknowledges from the \
         page cache, so a power cut can lose the latest records.",
    ),
    Setting::new("flushIntervalCommitLog", int_from(1), "500")
        .help("With ASYNC_FLUSH, the milliseconds between checks for data to sync."),
    Setting::new("flushCommitLogLeastPages", int_from(0), "4")
        .help("With ASYNC_FLUSH, how many 4 KiB pages must be waiting for a check to sync them."),
    Setting::new("flushCommitLogThoroughInterval", int_from(0), "10000")
        .help("With ASYNC_FLUSH, the milliseconds after which a check syncs however little is waiting."),
    Setting::new("log.cache.tail.bytes", long_from(64 * MIB), "2147483648").help(
        "Where the kernel is slow to find pages for large writes, as on some virtual machines, the log reuses its own \
         cached ones, but never those of this many newest bytes. A value above the machine's memory turns that off.",
    ),
    Setting::new("mappedFileSizeCommitLog", Long(4 * MIB, 2 * GIB), "1073741824")
        .aliases(&["mapedFileSizeCommitLog"])
        .help("The bytes in one CommitLog segment, but at most a sixteenth of its file system."),
    Setting::new("mappedFileSizeConsumeQueue", Long(KIB, 2 * GIB), "33554432")
        .aliases(&["mapedFileSizeConsumeQueue"])
        .help(
            "The bytes in one segment's index, at 32 per batch. A segment ends early when its index is full.",
        ),
    Setting::new("checkpoint.interval.bytes", long_from(4 * KIB), "268435456")
        .help("The log bytes between checkpoints, and so about how much a restart replays after a crash."),
    Setting::new("log.retention.check.interval.ms", long_from(1), "300000")
        .help("How often retention looks for expired records."),
    Setting::new("log.cleaner.backoff.ms", long_from(0), "15000")
        .help("How long the cleaner rests when it finds nothing to do."),
    Setting::new("log.cleaner.erase.deadline.ms", long_from(0), "86400000").help(
        "How long the bytes of expired or deleted records may stay on disk before their segment is \
         rewritten, however little that frees. It covers the values of keys that got a tombstone too.",
    ),
    Setting::new("log.cleaner.cluster.after.ms", long_from(-1), "600000").help(
        "The age at which a scattered, long-lived segment is rewritten for fast catch-up reads, when \
         the disk has time to spare. -1 means never.",
    ),
    Setting::new("log.cleaner.dedupe.buffer.size", long_from(KIB), "134217728")
        .help("The memory for the keys of one compaction pass, at 29 to 57 bytes a key."),
];

const TOPICS: &[Setting] = &[
    Setting::new("auto.create.topics.enable", Boolean, "true")
        .help("Whether a client may create a topic by asking for its metadata."),
    Setting::new("delete.topic.enable", Boolean, "true").help("Whether topics can be deleted."),
    Setting::new("num.partitions", int_from(1), "1")
        .help("The partitions of a topic created without a count."),
    Setting::new("max.partitions", int_from(1), "10000000").help("The most partitions over all topics."),
    Setting::optional("log.retention.minutes", int_from(-1))
        .help("Retention in minutes, when log.retention.ms is not set."),
    Setting::new("log.retention.hours", int_from(-1), "168")
        .aliases(&["fileReservedTime"])
        .help("Retention in hours, when neither log.retention.ms nor log.retention.minutes is set."),
    Setting::new("log.roll.hours", int_from(1), "168")
        .help("A topic's segment.ms in hours, when log.roll.ms is not set."),
    Setting::new("log.roll.jitter.hours", int_from(0), "0").inert(topic::SHARED_SEGMENTS),
    Setting::optional("log.flush.scheduler.interval.ms", long_from(0))
        .inert(topic::FLUSH_MODE_DECIDES)
        .hidden(),
    Setting::new("max.request.partition.size.limit", int_from(1), "2000")
        .help("The most partitions in one page of a DescribeTopicPartitions reply."),
    Setting::new("producer.id.expiration.ms", int_from(1), "86400000")
        .dynamic()
        .help("How long an idle producer's sequence numbers are remembered."),
    Setting::new("producer.state.max.bytes", long_from(KIB), "1073741824")
        .help("The memory for the sequence numbers of idempotent producers."),
];

const COPIES: &[Setting] = &[
    Setting::new("replication.factor.cap.enable", Boolean, "false").help(
        "For development: a topic that asks for more copies than there are brokers is created with one \
         copy, where it would get INVALID_REPLICATION_FACTOR.",
    ),
    Setting::new("default.replication.factor", int_from(1), "1")
        .capped()
        .help("The copies of a topic created without a factor."),
    Setting::new("offsets.topic.replication.factor", Short, "1")
        .capped()
        .help("The copies of group offsets."),
    Setting::new("transaction.state.log.replication.factor", Short, "1")
        .capped()
        .help("The copies of transaction state."),
    Setting::new("transaction.state.log.min.isr", int_from(1), "1")
        .capped()
        .help("The copies that a change of transaction state must reach."),
    Setting::new("share.coordinator.state.topic.replication.factor", Short, "1")
        .capped()
        .help("The copies of share group state."),
    Setting::new("share.coordinator.state.topic.min.isr", Short, "1")
        .capped()
        .help("The copies that a change of share group state must reach."),
];

/// Every broker key, by name.
pub(super) fn all() -> &'static [Setting] {
    static ALL: LazyLock<Vec<Setting>> = LazyLock::new(|| {
        let own = SECTIONS.iter().flat_map(|(_, rows)| rows.iter().copied());
        let inert = kafka_only::DYNAMIC.iter().map(|row| row.dynamic());
        let mut all: Vec<Setting> =
            own.chain(inert).chain(topic::TABLE.iter().filter_map(topic_default)).collect();
        all.sort_by_key(|setting| setting.name);
        all
    });
    &ALL
}

/// The row that has `key` as its name or an alias.
pub(super) fn find(key: &str) -> Option<&'static Setting> {
    static BY_SPELLING: LazyLock<HashMap<&str, &Setting>> = LazyLock::new(|| {
        all().iter().flat_map(|row| row.spellings().map(move |spelling| (spelling, row))).collect()
    });
    BY_SPELLING.get(key).copied()
}

/// The broker key that gives a topic key its default.
fn topic_default(topic_key: &Setting) -> Option<Setting> {
    let ((name, _), coarser) = topic_key.fallbacks.split_first()?;
    // Where a key in hours stands behind this one, the default is that key's.
    let default = topic_key.default.filter(|_| coarser.is_empty());
    // A replica set takes its rules of election from the settings that its members start with.
    let is_dynamic = *name != "unclean.leader.election.enable";
    Some(Setting { name, default, is_dynamic, ..*topic_key })
}

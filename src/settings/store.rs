//! Where the store keeps its files, and when it syncs them.

use std::fmt;
use std::path::{Path, PathBuf};

use super::SettingsError;
use super::schema::items;
use super::values::Values;

/// When a write counts as done.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FlushMode {
    /// Once it is on disk.
    Sync,
    /// Once it is in the page cache.
    Async,
}

/// The value of `flushDiskType`.
impl fmt::Display for FlushMode {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Sync => "SYNC_FLUSH",
            Self::Async => "ASYNC_FLUSH",
        })
    }
}

/// The store's paths, sizes and pace. The paths may lie on different file systems.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoreSettings {
    pub root: PathBuf,
    pub commit_log_dir: PathBuf,
    pub consume_queue_dir: PathBuf,
    pub index_dir: PathBuf,
    pub checkpoint_path: PathBuf,
    pub abort_path: PathBuf,
    pub flush: FlushMode,
    pub flush_interval_ms: u64,
    pub flush_least_pages: u64,
    pub flush_thorough_interval_ms: u64,
    pub segment_bytes: u64,
    /// The bound on one segment's ConsumeQueue entries.
    pub segment_index_bytes: u64,
    /// Log bytes between checkpoints.
    pub checkpoint_bytes: u64,
    /// The newest stretch of the log, whose cached pages are never recycled.
    pub cached_tail_bytes: u64,
    pub retention_check_interval_ms: u64,
    pub cleaner_backoff_ms: u64,
    /// How long deleted bytes may stay on disk.
    pub erase_deadline_ms: i64,
    /// The age at which a scattered segment may be clustered. `None` is never.
    pub cluster_after_ms: Option<i64>,
    /// The memory for one compaction pass.
    pub key_map_bytes: u64,
}

impl StoreSettings {
    /// The defaults, with every file under `root`.
    #[cfg(feature = "unstable")]
    pub fn at(root: impl Into<PathBuf>) -> Self {
        Self::under(root.into(), &Values::default())
    }

    pub(super) fn read(values: &Values) -> Result<Self, SettingsError> {
        let settings = Self::under(root(values)?, values);
        settings.require_distinct_paths(values)?;
        Ok(settings)
    }

    fn under(root: PathBuf, values: &Values) -> Self {
        let path = |key: &str, name: &str| values.optional(key).unwrap_or_else(|| root.join(name));
        let is_async = values.text("flushDiskType") == Some("ASYNC_FLUSH");
        Self {
            commit_log_dir: path("storePathCommitLog", "commitlog"),
            consume_queue_dir: path("storePathConsumeQueue", "consumequeue"),
            index_dir: path("storePathIndex", "index"),
            checkpoint_path: path("storeCheckpoint", "checkpoint"),
            abort_path: path("abortFile", "abort"),
            root,
            flush: if is_async { FlushMode::Async } else { FlushMode::Sync },
            flush_interval_ms: values.get("flushIntervalCommitLog"),
            flush_least_pages: values.get("flushCommitLogLeastPages"),
            flush_thorough_interval_ms: values.get("flushCommitLogThoroughInterval"),
            segment_bytes: values.get("mappedFileSizeCommitLog"),
            segment_index_bytes: values.get("mappedFileSizeConsumeQueue"),
            checkpoint_bytes: values.get("checkpoint.interval.bytes"),
            cached_tail_bytes: values.get("log.cache.tail.bytes"),
            retention_check_interval_ms: values.get("log.retention.check.interval.ms"),
            cleaner_backoff_ms: values.get("log.cleaner.backoff.ms"),
            erase_deadline_ms: values.get("log.cleaner.erase.deadline.ms"),
            cluster_after_ms: Some(values.get("log.cleaner.cluster.after.ms")).filter(|ms| *ms >= 0),
            key_map_bytes: values.get("log.cleaner.dedupe.buffer.size"),
        }
    }

    /// A segment and its indexes have the same file name, so in one directory they would overwrite
    /// each other.
    fn require_distinct_paths(&self, values: &Values) -> Result<(), SettingsError> {
        let absolute = |path: &Path| std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
        let paths = [
            ("storePathCommitLog", &self.commit_log_dir),
            ("storePathConsumeQueue", &self.consume_queue_dir),
            ("storePathIndex", &self.index_dir),
            ("storeCheckpoint", &self.checkpoint_path),
            ("abortFile", &self.abort_path),
        ];
        for (key, path) in paths {
            let Some(given) = values.given(key) else { continue };
            let clash = paths.iter().find(|(other, its)| *other != key && absolute(its) == absolute(path));
            if let Some((other, _)) = clash {
                return Err(given.invalid(&format!("{other} has the same path, and each needs its own")));
            }
        }
        Ok(())
    }
}

fn root(values: &Values) -> Result<PathBuf, SettingsError> {
    let Some(given) = values.given("log.dirs").or(values.given("log.dir")) else {
        return Ok(values.get("log.dirs"));
    };
    // RocketMQ's key is one path and not a list, so it may hold a comma.
    if given.key == "storePathRootDir" {
        return Ok(PathBuf::from(&given.text));
    }
    match items(&given.text).collect::<Vec<_>>()[..] {
        [directory] => Ok(directory.into()),
        [] => Err(given.invalid("expected a path")),
        _ => Err(given.invalid(
            "all partitions share one log, so there is one data directory; \
             name one, and use RAID or LVM to span several disks",
        )),
    }
}

//! Claiming the data directory: refusing another product's files, the lock, and the abort file.

use std::any::Any;
use std::path::{Path, PathBuf};

use super::block::Format;
use super::commit_log::header;
use super::error::{Result, StoreError};
use super::files::{Files, NamedFile, parent_of, segment_path};
use super::fs::Access;
use super::index::RecordIndexes;
use super::meta::Meta;
use super::purpose::Purpose;
use super::replica::Membership;
use crate::settings::StoreSettings;

const LOCK: Format = Format { magic: *b"TRNKlock", version: 1, name: "lock" };
const ABORT: Format = Format { magic: *b"TRNKabrt", version: 1, name: "abort mark" };

const KAFKA_NAMES: [&str; 5] = [
    "meta.properties",
    "__cluster_metadata-0",
    "bootstrap.checkpoint",
    "log-start-offset-checkpoint",
    "recovery-point-offset-checkpoint",
];

/// Exclusive use of a data directory, until dropped.
pub struct Claim(#[expect(dead_code, reason = "held for its drop")] Box<dyn Any + Send + Sync>);

pub fn lock_path(root: &Path) -> PathBuf {
    root.join("lock")
}

/// While a file has this name, the directory holds a backup that is not whole.
pub fn unfinished_path(root: &Path) -> PathBuf {
    root.join("unfinished-backup")
}

/// Those that hold a derived file for each sealed segment.
pub fn index_dirs(settings: &StoreSettings) -> [PathBuf; 3] {
    let [keys, timers] = RecordIndexes::dirs(settings);
    [keys, timers, settings.consume_queue_dir.clone()]
}

/// Locks the directory, and creates it if it is new. A foreign one is left untouched.
pub fn claim(files: &Files, settings: &StoreSettings) -> Result<Claim> {
    refuse_foreign(files, settings)?;
    files.ensure_dir(&settings.root, Purpose::Root)?;
    lock(files, &settings.root)
}

pub fn lock(files: &Files, dir: &Path) -> Result<Claim> {
    let path = lock_path(dir);
    let claim = Claim(files.lock(&path)?);
    let file = files.open(&path, Access::Write)?;
    if verify_lock(&file).is_err_and(|error| error.is_unreadable()) {
        file.write_at(&LOCK.encode(|_| ()), 0)?;
    }
    Ok(claim)
}

/// Like [`claim`], but creates no store where there is none.
pub fn claim_existing(files: &Files, settings: &StoreSettings) -> Result<Claim> {
    require_store(files, settings)?;
    claim(files, settings)
}

pub fn require_store(files: &Files, settings: &StoreSettings) -> Result<()> {
    refuse_bad_restore(files, settings)?;
    refuse_foreign(files, settings)?;
    let has_meta = files.open_if_exists(&Meta::path(&settings.root), Access::Read)?.is_some();
    if !has_meta && files.list_segments(&settings.commit_log_dir)?.is_empty() {
        return Err(StoreError::Absent { path: settings.root.clone() });
    }
    match membership(files, settings) {
        Some(Membership { order: Some(_), .. }) => Err(StoreError::Unsettled { path: settings.root.clone() }),
        _ => Ok(()),
    }
}

/// `None` also if `meta` cannot be read, which is for the caller to find and report.
pub fn membership(files: &Files, settings: &StoreSettings) -> Option<Membership> {
    Meta::open(files, &settings.root).ok()??.membership()
}

/// Refuses a backup that was never finished, and one whose log the settings would pass over for another.
pub fn refuse_bad_restore(files: &Files, settings: &StoreSettings) -> Result<()> {
    let root = &settings.root;
    if files.list(root)?.iter().any(|name| root.join(name) == unfinished_path(root)) {
        return Err(StoreError::Unfinished { path: root.clone() });
    }
    let (own, named) = (root.join("commitlog"), &settings.commit_log_dir);
    let has_log = || files.list_segments(&own).is_ok_and(|bases| !bases.is_empty());
    if own != *named && has_log() && !files.is_same_dir(&own, named) {
        return Err(StoreError::TwoLogs { own, named: named.clone() });
    }
    Ok(())
}

pub fn refuse_foreign(files: &Files, settings: &StoreSettings) -> Result<()> {
    let names = files.list(&settings.root)?;
    if let Some(name) = names.iter().find(|name| KAFKA_NAMES.contains(&name.as_str())) {
        return Err(StoreError::Foreign { path: settings.root.join(name), owner: "Apache Kafka" });
    }
    if files.open_if_exists(&Meta::path(&settings.root), Access::Read)?.is_some() {
        return Ok(());
    }
    // RocketMQ uses the same names as we do. Of ours, `meta` is made first, so without it anything
    // here is either RocketMQ's or a store that has lost its `meta`.
    let rocketmq = |path: &Path| Err(StoreError::Foreign { path: path.to_owned(), owner: "RocketMQ" });
    let bases = files.list_segments(&settings.commit_log_dir)?;
    let segments: Vec<_> = bases.iter().map(|base| segment_path(&settings.commit_log_dir, *base)).collect();
    // Whatever took `meta` may have harmed some segments too.
    for path in &segments {
        if header::is_segment(&files.open(path, Access::Read)?)? {
            return Ok(());
        }
    }
    if let Some(first) = segments.first() {
        return rocketmq(first);
    }
    for dir in [&settings.consume_queue_dir, &settings.index_dir] {
        if let Some(name) = files.list(dir)?.iter().find(|name| *name != "lost+found") {
            return rocketmq(&dir.join(name));
        }
    }
    for path in [&settings.checkpoint_path, &settings.abort_path, &settings.root.join("config/topics.json")] {
        if files.open_if_exists(path, Access::Read)?.is_some() {
            return rocketmq(path);
        }
    }
    Ok(())
}

/// Creates the store's directories. This also makes durable whatever a killed run left in them.
pub fn prepare(files: &Files, settings: &StoreSettings) -> Result<()> {
    let mut dirs = vec![
        settings.commit_log_dir.as_path(),
        &settings.consume_queue_dir,
        parent_of(&settings.checkpoint_path),
        parent_of(&settings.abort_path),
    ];
    dirs.retain(|dir| *dir != settings.root);
    for dir in dirs {
        if parent_of(dir) == settings.root {
            files.create_dir(dir)?;
        } else {
            files.ensure_dir(dir, Purpose::OuterDirectory)?;
        }
    }
    files.sync_dir(&settings.root, Purpose::RootNames)?;
    files.sync_dir(&settings.commit_log_dir, Purpose::LogNames)
}

/// Marks the store as running, and returns whether it already was. This only informs the operator, so
/// it is not synced.
pub fn mark_running(files: &Files, settings: &StoreSettings) -> Result<bool> {
    let was_running = files.open_if_exists(&settings.abort_path, Access::Read)?.is_some();
    files.open(&settings.abort_path, Access::Create)?.write_at(&ABORT.encode(|_| ()), 0)?;
    Ok(was_running)
}

pub fn mark_stopped(files: &Files, settings: &StoreSettings) -> Result<()> {
    files.remove(&settings.abort_path).map(drop)
}

pub fn verify_lock(file: &NamedFile) -> Result<()> {
    LOCK.read(file, 0, |_| Ok(()))
}

pub fn verify_abort(file: &NamedFile) -> Result<()> {
    ABORT.read(file, 0, |_| Ok(()))
}

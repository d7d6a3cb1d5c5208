//! The controller's one file, which is replaced whole by a thread of its own.
//!
//! Changes are made in memory, in order, and each write holds all that were made before it. So the disk always has
//! the state as it was at some moment. The thread keeps a vote from queueing behind a broker's reads.

use std::any::Any;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::{oneshot, watch};

use super::VoterId;
use super::format::{self, State, Unreadable};
use crate::store::fs::{Access, Fs};

const STATE: &str = "state";
const DRAFT: &str = "state.draft";
const LOCK_MAGIC: &[u8; 8] = b"TRNKlock";
const RETRY_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Debug, thiserror::Error)]
pub enum FileError {
    #[error("cannot {action} {path:?}: {source}")]
    Io { action: &'static str, path: PathBuf, source: io::Error },
    #[error("{path:?} is locked by another process; stop it, or choose another --data-dir")]
    Locked { path: PathBuf },
    #[error(
        "{path:?} is damaged: {reason}. Do not restore it from a copy: move it away, and the other controllers \
         take this one in again"
    )]
    Damaged { path: PathBuf, reason: &'static str },
    #[error(
        "{path:?} was written by a newer Trunkline (format version {version}); run that version or a later one"
    )]
    Newer { path: PathBuf, version: u32 },
    #[error("{path:?} belongs to {what} {found:?}, not {expected:?}")]
    Identity { path: PathBuf, what: &'static str, found: String, expected: String },
}

fn failed(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> FileError {
    move |source| FileError::Io { action, path: path.to_owned(), source }
}

type Waiter = Box<dyn FnOnce(io::Result<()>) + Send>;

/// Clones share the state.
#[derive(Clone)]
pub struct StateFile {
    state: Arc<Mutex<State>>,
    writer: Arc<Mutex<Option<Writer>>>,
    /// Whether a vote is on its way to the disk.
    pub is_voting: watch::Sender<bool>,
}

/// Dropping it waits for the last write, and unlocks the directory.
struct Writer {
    waiters: Option<mpsc::Sender<Waiter>>,
    thread: Option<JoinHandle<()>>,
}

struct Directory {
    fs: Arc<dyn Fs>,
    path: PathBuf,
    _lock: Box<dyn Any + Send + Sync>,
}

impl StateFile {
    /// The directory must exist.
    pub fn open(fs: Arc<dyn Fs>, dir: &Path, cluster_id: &str, node: i32) -> Result<Self, FileError> {
        let directory = Directory::lock(fs, dir)?;
        let new_id = || VoterId { node, file: uuid::Uuid::new_v4().as_u128() };
        let state = directory.read()?.unwrap_or_else(|| State::new(cluster_id.to_owned(), new_id()));
        let claims = [
            ("cluster", state.cluster_id.clone(), cluster_id.to_owned()),
            ("node", state.id.node.to_string(), node.to_string()),
        ];
        if let Some((what, found, expected)) = claims.into_iter().find(|it| it.1 != it.2) {
            return Err(FileError::Identity { path: dir.join(STATE), what, found, expected });
        }
        directory.label_lock()?;
        // What a killed run left may be in the page cache alone.
        directory.replace(&state.encode())?;

        let (state, (waiters, queue)) = (Arc::new(Mutex::new(state)), mpsc::channel());
        let shared = state.clone();
        let thread = thread::Builder::new().name("controller".into());
        let thread = thread.spawn(move || directory.keep(&shared, &queue));
        let thread = thread.map_err(failed("start a thread for", dir))?;
        let writer = Arc::new(Mutex::new(Some(Writer { waiters: Some(waiters), thread: Some(thread) })));
        Ok(Self { state, writer, is_voting: watch::Sender::new(false) })
    }

    pub fn id(&self) -> VoterId {
        self.state().id
    }

    /// Whether it has ever taken an entry.
    pub fn has_log(&self) -> bool {
        self.state().last_log_id().is_some()
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    /// Calls back when all changes so far are durable.
    pub(super) fn save_then(&self, done: impl FnOnce(io::Result<()>) + Send + 'static) -> io::Result<()> {
        let writer = self.writer.lock();
        let sent = writer.as_ref().and_then(|it| it.waiters.as_ref()?.send(Box::new(done)).ok());
        sent.ok_or_else(closed)
    }

    pub(super) async fn save(&self) -> io::Result<()> {
        let (sender, receiver) = oneshot::channel();
        self.save_then(|result| _ = sender.send(result))?;
        receiver.await.map_err(|_| closed())?
    }

    /// Waits for the write that is under way, and unlocks the directory.
    pub fn close(&self) {
        let writer = self.writer.lock().take();
        drop(writer);
    }
}

fn closed() -> io::Error {
    io::Error::other("the controller's file is closed")
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.waiters = None;
        self.thread.take().map(JoinHandle::join);
    }
}

impl Directory {
    fn lock(fs: Arc<dyn Fs>, dir: &Path) -> Result<Self, FileError> {
        let path = dir.join("lock");
        let lock = fs.lock(&path).map_err(|error| match error.kind() {
            ErrorKind::WouldBlock => FileError::Locked { path: dir.to_owned() },
            _ => failed("lock", &path)(error),
        })?;
        Ok(Self { fs, path: dir.to_owned(), _lock: lock })
    }

    fn label_lock(&self) -> Result<(), FileError> {
        let (path, label) = (self.path.join("lock"), format::frame(LOCK_MAGIC, &()));
        let file = self.fs.open(&path, Access::Write);
        file.and_then(|file| file.write_at(&label, 0)).map_err(failed("write", &path))
    }

    fn read(&self) -> Result<Option<State>, FileError> {
        let path = self.path.join(STATE);
        let bytes = match self.fs.open(&path, Access::Read).and_then(|file| file.read(0..file.size()?)) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            read => read.map_err(failed("read", &path))?,
        };
        State::decode(&bytes).map(Some).map_err(|fault| match fault {
            Unreadable::Damaged(reason) => FileError::Damaged { path, reason },
            Unreadable::Newer(version) => FileError::Newer { path, version },
        })
    }

    fn replace(&self, bytes: &[u8]) -> Result<(), FileError> {
        let draft = self.path.join(DRAFT);
        let file = self.fs.open(&draft, Access::Create).map_err(failed("create", &draft))?;
        file.write_at(bytes, 0).map_err(failed("write", &draft))?;
        file.sync().map_err(failed("sync", &draft))?;
        self.fs.rename(&draft, &self.path.join(STATE)).map_err(failed("rename", &draft))?;
        self.fs.sync_dir(&self.path).map_err(failed("sync", &self.path))
    }

    /// After a failure it writes no more. A full disk is waited out, since the broker beside it can still serve.
    fn keep(&self, state: &Mutex<State>, queue: &mpsc::Receiver<Waiter>) {
        let (mut failure, mut was_full) = (None::<String>, false);
        while let Ok(first) = queue.recv() {
            let mut waiters = vec![first];
            while failure.is_none() {
                waiters.extend(queue.try_iter());
                let bytes = state.lock().encode();
                match self.replace(&bytes) {
                    Ok(()) => {
                        was_full = false;
                        break;
                    }
                    Err(error) if error.is_for_want_of_room() => {
                        if !std::mem::replace(&mut was_full, true) {
                            tracing::warn!("this controller takes no part until there is room: {error}");
                        }
                        match queue.recv_timeout(RETRY_INTERVAL) {
                            Err(RecvTimeoutError::Disconnected) => failure = Some(error.to_string()),
                            next => waiters.extend(next),
                        }
                    }
                    Err(error) => failure = Some(error.to_string()),
                }
            }
            for done in waiters {
                done(failure.clone().map_or(Ok(()), |why| Err(io::Error::other(why))));
            }
        }
    }
}

impl FileError {
    fn is_for_want_of_room(&self) -> bool {
        let Self::Io { action: "create" | "write", source, .. } = self else { return false };
        matches!(source.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded)
            || matches!(source.raw_os_error(), Some(libc::EMFILE | libc::ENFILE))
    }
}

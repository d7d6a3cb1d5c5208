//! The controller's one file, which is replaced whole by a thread of its own.
//!
//! Changes are made in memory, in order, and each write holds all that were made before it. So the disk always has
//! the state as it was at some moment. The thread keeps a vote from queueing behind a broker's reads.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::{oneshot, watch};

use super::VoterId;
use super::format::{FORMAT, State};
use crate::settings::StoreSettings;
use crate::store::fs::Fs;
use crate::store::{SideFile, StoreError};

const NAME: &str = "controller/state";
const RETRY_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Debug, thiserror::Error)]
pub enum FileError {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(
        "{path:?} is damaged: {reason}. Do not restore it from a copy: move it away, and the other controllers \
         take this one in again"
    )]
    Damaged { path: PathBuf, reason: String },
    #[error("cannot start a thread: {0}")]
    Thread(io::Error),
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

impl StateFile {
    pub fn open(
        fs: Arc<dyn Fs>,
        settings: &StoreSettings,
        cluster_id: &str,
        node: i32,
    ) -> Result<Self, FileError> {
        let file = SideFile::claim(fs, settings, NAME, FORMAT)?;
        let new_id = || VoterId { node, file: uuid::Uuid::new_v4().as_u128() };
        let state = read(&file)?.unwrap_or_else(|| State::new(cluster_id.to_owned(), new_id()));
        let claims = [
            ("cluster", state.cluster_id.clone(), cluster_id.to_owned()),
            ("node", state.id.node.to_string(), node.to_string()),
        ];
        if let Some((what, found, expected)) = claims.into_iter().find(|it| it.1 != it.2) {
            return Err(StoreError::Identity { path: file.path().to_owned(), what, found, expected }.into());
        }
        // What a killed run left may be in the page cache alone.
        file.replace(&state.encode())?;

        let (state, (waiters, queue)) = (Arc::new(Mutex::new(state)), mpsc::channel());
        let shared = state.clone();
        let thread = thread::Builder::new().name("controller".into());
        let thread = thread.spawn(move || keep(&file, &shared, &queue));
        let thread = thread.map_err(FileError::Thread)?;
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

fn read(file: &SideFile) -> Result<Option<State>, FileError> {
    let damaged = |reason| FileError::Damaged { path: file.path().to_owned(), reason };
    match file.read() {
        Err(StoreError::Damaged { reason, .. }) => Err(damaged(reason)),
        read => read?.map(|bytes| State::decode(&bytes).ok_or(damaged("it is malformed".into()))).transpose(),
    }
}

/// After a failure it writes no more. A full disk is waited out, since the broker beside it can still serve.
fn keep(file: &SideFile, state: &Mutex<State>, queue: &mpsc::Receiver<Waiter>) {
    let (mut failure, mut was_full) = (None::<String>, false);
    while let Ok(first) = queue.recv() {
        let mut waiters = vec![first];
        while failure.is_none() {
            waiters.extend(queue.try_iter());
            let bytes = state.lock().encode();
            match file.replace(&bytes) {
                Ok(()) => {
                    was_full = false;
                    break;
                }
                Err(error) if SideFile::lacks_room(&error) => {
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

//! The threads that drive a store. They hold no logic but when to take which step.
//!
//! The sync thread writes and syncs each commit group itself, so a small one costs no hand-over. The write
//! thread helps only with large groups, by writing the next while this one syncs; under `ASYNC_FLUSH` it
//! does all the writing.

#![expect(clippy::disallowed_methods, reason = "this is the one part of the store that keeps time")]

mod cleaning;
mod gathering;
mod pace;

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use self::cleaning::Rounds;
use self::gathering::Gathering;
use self::pace::{Traffic, Yielding};
use super::Store;
use super::error::{Result, StoreError};
use super::fs::Urgency;
use super::machine::Machine;
use crate::settings::FlushMode;

const UPKEEP_INTERVAL: Duration = Duration::from_millis(200);
const FULL_DISK_PAUSE: Duration = Duration::from_secs(1);
const FAILURE_PAUSE: Duration = Duration::from_secs(5);
const COMMIT_POLL: Duration = Duration::from_millis(5);
const COMMIT_POLLS: u32 = 400;
const PAGE_BYTES: u64 = 4096;

/// Wakes one thread. A ring while it works is remembered.
#[derive(Default)]
pub(super) struct Bell {
    rung: Mutex<bool>,
    condition: Condvar,
}

impl Bell {
    pub fn ring(&self) {
        if !std::mem::replace(&mut *self.rung.lock(), true) {
            self.condition.notify_one();
        }
    }

    /// Returns whether it was rung.
    fn wait(&self, timeout: Duration) -> bool {
        let mut rung = self.rung.lock();
        self.condition.wait_while_for(&mut rung, |rung| !*rung, timeout);
        std::mem::take(&mut *rung)
    }
}

#[derive(Default)]
pub(super) struct Bells {
    pub write: Bell,
    pub sync: Bell,
    pub upkeep: Bell,
    pub clean: Bell,
    pub index: Bell,
    has_threads: AtomicBool,
    stopping: AtomicBool,
}

impl Bells {
    /// Gives the other threads, if there are any, a while to bring something about.
    pub fn wait_until(&self, condition: impl Fn() -> bool) -> bool {
        for _ in 0..COMMIT_POLLS {
            if condition() || !self.has_threads.load(SeqCst) || self.stopping.load(SeqCst) {
                break;
            }
            std::thread::sleep(COMMIT_POLL);
        }
        condition()
    }
}

/// Dropping it stops the threads and closes the store.
pub struct Threads<M: Machine> {
    store: Arc<Store<M>>,
    handles: Vec<JoinHandle<()>>,
}

impl<M: Machine> Threads<M> {
    pub fn start(store: &Arc<Store<M>>, wall_ms: impl Fn() -> i64 + Send + 'static) -> io::Result<Self> {
        let mut threads = Self { store: store.clone(), handles: Vec::new() };
        store.bells.has_threads.store(true, SeqCst);
        threads.spawn("log-write", Urgency::Awaited, |store| {
            store.bells.write.wait(Duration::MAX);
            store.write()
        })?;
        let (mut gathering, mut last_sync) = (Gathering::default(), Instant::now());
        threads.spawn("log-sync", Urgency::Awaited, move |store| match store.settings.flush {
            FlushMode::Sync => sync_when_asked(store, &mut gathering),
            FlushMode::Async => sync_when_due(store, &mut last_sync),
        })?;
        threads.spawn("log-upkeep", Urgency::Background, |store| {
            store.bells.upkeep.wait(UPKEEP_INTERVAL);
            match store.upkeep() {
                Err(error) if error.is_io(ErrorKind::StorageFull) && !error.is_fatal() => {
                    tracing::warn!("{error}; trying again");
                    std::thread::sleep(FULL_DISK_PAUSE);
                    Ok(())
                }
                other => other,
            }
        })?;
        let mut rounds = Rounds::new(store);
        threads.spawn("log-clean", Urgency::Background, move |store| rounds.next(store, &wall_ms))?;
        let mut traffic = Traffic::new(store);
        threads.spawn("log-index", Urgency::Background, move |store| {
            let pause = match store.update_indexes(&mut Yielding::new(store, &mut traffic)) {
                Err(error) if error.is_fatal() => return Err(error),
                Ok(true) => return Ok(()),
                Ok(false) => UPKEEP_INTERVAL,
                Err(StoreError::Interrupted) => FULL_DISK_PAUSE,
                Err(error) => {
                    tracing::error!("an index was left unfinished: {error}");
                    FAILURE_PAUSE
                }
            };
            store.bells.index.wait(pause);
            Ok(())
        })?;
        Ok(threads)
    }

    fn spawn(
        &mut self,
        name: &str,
        urgency: Urgency,
        mut step: impl FnMut(&Store<M>) -> Result<()> + Send + 'static,
    ) -> io::Result<()> {
        let store = self.store.clone();
        let handle = std::thread::Builder::new().name(name.into()).spawn(move || {
            urgency.adopt();
            while !store.bells.stopping.load(SeqCst) {
                match std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| step(&store))) {
                    Ok(Ok(())) => {}
                    Ok(Err(error)) => stop_process(&error),
                    Err(_) => std::process::abort(),
                }
            }
        });
        self.handles.push(handle?);
        Ok(())
    }
}

fn sync_when_asked<M: Machine>(store: &Store<M>, gathering: &mut Gathering) -> Result<()> {
    store.bells.sync.wait(Duration::MAX);
    if let Some(pause) = gathering.pause() {
        std::thread::sleep(pause);
    }
    gathering.note(store.sync_group()?);
    Ok(())
}

fn sync_when_due<M: Machine>(store: &Store<M>, last_sync: &mut Instant) -> Result<()> {
    let settings = &store.settings;
    let is_asked = store.bells.sync.wait(Duration::from_millis(settings.flush_interval_ms));
    let is_old = last_sync.elapsed() >= Duration::from_millis(settings.flush_thorough_interval_ms);
    if is_asked || is_old || store.commits.unsynced_bytes() >= settings.flush_least_pages * PAGE_BYTES {
        *last_sync = Instant::now();
        store.sync()?;
    }
    Ok(())
}

/// After a failed write or sync, nobody knows what the disk holds. Recovery finds out.
pub fn stop_process(error: &StoreError) -> ! {
    tracing::error!("stopping, because nothing more can be made durable: {error}");
    std::process::exit(1)
}

impl<M: Machine> Drop for Threads<M> {
    fn drop(&mut self) {
        let bells = &self.store.bells;
        bells.stopping.store(true, SeqCst);
        [&bells.write, &bells.sync, &bells.upkeep, &bells.clean, &bells.index]
            .into_iter()
            .for_each(Bell::ring);
        for handle in self.handles.drain(..) {
            let _ = handle.join();
        }
        if let Err(error) = self.store.close() {
            tracing::error!("the store was not closed cleanly, so the next start will recover it: {error}");
        }
    }
}

//! Group commit for the rivals, modelled on the threads of Trunkline's store.
//!
//! All that is appended while a sync runs forms the next commit. The sync thread writes a small one
//! itself; the write thread writes a large one ahead of it, and all of them when flushing is asynchronous.
//! Checkpoints have a third thread, so no acknowledgement waits for one.

use std::io;
use std::sync::Arc;
use std::sync::mpsc::{RecvTimeoutError, SyncSender, sync_channel};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use trunkline::unstable::settings::StoreSettings;

use super::{Deliver, Group, Layout, Want};
use crate::case::Mode;
use crate::child::{Job, or_stop};

const WRITE_AHEAD_BYTES: usize = 256 << 10;

/// No step runs twice at once, but different steps overlap.
pub trait Rival: Send + Sync + 'static {
    /// Whether it gains from writing while it syncs.
    const WRITES_AHEAD: bool = true;

    fn write(&self, group: &mut Group) -> io::Result<()>;
    /// Makes all that was written before the call durable.
    fn sync(&self) -> io::Result<()>;
    /// Shortens the next recovery.
    fn checkpoint(&self) -> io::Result<()> {
        Ok(())
    }
    fn end(&self, partition: u32) -> io::Result<u64>;
    fn read(&self, wants: &[Want], deliver: Deliver<'_>) -> io::Result<()>;
}

/// Each count is of all bytes that have come that far. A ticket is such a count.
struct Stages<R> {
    rival: R,
    mode: Mode,
    forming: Mutex<(Group, u64)>,
    written: Mutex<(Group, u64)>,
    synced: Mutex<u64>,
    committed: Mutex<u64>,
    has_committed: Condvar,
}

impl<R: Rival> Stages<R> {
    fn write(&self) -> io::Result<u64> {
        let mut written = self.written.lock();
        written.0.clear();
        {
            let mut forming = self.forming.lock();
            std::mem::swap(&mut forming.0, &mut written.0);
            written.1 = forming.1;
        }
        if !written.0.bytes.is_empty() {
            self.rival.write(&mut written.0)?;
            if self.mode == Mode::Async {
                self.commit(written.1);
            }
        }
        Ok(written.1)
    }

    fn sync(&self) -> io::Result<u64> {
        let mut synced = self.synced.lock();
        let written = self.write()?;
        if written > *synced {
            self.rival.sync()?;
            *synced = written;
            self.commit(written);
        }
        Ok(written)
    }

    fn commit(&self, bytes: u64) {
        let mut committed = self.committed.lock();
        *committed = bytes.max(*committed);
        self.has_committed.notify_all();
    }
}

/// Channels of one place, so a ring during work is remembered. Dropping them ends the threads.
struct Bells {
    write: SyncSender<()>,
    sync: SyncSender<()>,
}

pub struct Pipeline<R: Rival> {
    stages: Arc<Stages<R>>,
    bells: Option<Bells>,
    threads: Vec<JoinHandle<()>>,
}

impl<R: Rival> Pipeline<R> {
    pub fn start(job: &Job, rival: R) -> Box<dyn Layout> {
        let stages = Arc::new(Stages {
            rival,
            mode: job.case.shape.mode,
            forming: Mutex::default(),
            written: Mutex::default(),
            synced: Mutex::default(),
            committed: Mutex::default(),
            has_committed: Condvar::new(),
        });
        let [(write, write_rings), (sync, sync_rings), (checkpoint, checkpoint_rings)] =
            std::array::from_fn(|_| sync_channel(1));
        let [writer, syncer, checkpointer] = std::array::from_fn(|_| stages.clone());
        let interval = Duration::from_millis(StoreSettings::at("").flush_interval_ms);
        let checkpoint_bytes = job.scale.checkpoint_bytes;
        let threads = vec![
            thread::spawn(move || write_rings.iter().for_each(|()| _ = or_stop(writer.write()))),
            thread::spawn(move || {
                let mut checkpointed = 0;
                while sync_rings.recv_timeout(interval) != Err(RecvTimeoutError::Disconnected) {
                    let synced = or_stop(syncer.sync());
                    if synced - checkpointed >= checkpoint_bytes {
                        checkpointed = synced;
                        _ = checkpoint.try_send(());
                    }
                }
            }),
            thread::spawn(move || {
                checkpoint_rings.iter().for_each(|()| or_stop(checkpointer.rival.checkpoint()))
            }),
        ];
        Box::new(Self { stages, bells: Some(Bells { write, sync }), threads })
    }
}

impl<R: Rival> Layout for Pipeline<R> {
    fn append(&self, group: &Group) -> io::Result<u64> {
        let (forming, appended) = &mut *self.stages.forming.lock();
        forming.partitions.extend_from_slice(&group.partitions);
        forming.bytes.extend_from_slice(&group.bytes);
        *appended += group.bytes.len() as u64;
        let (bells, mode) = (self.bells.as_ref().expect("it is open"), self.stages.mode);
        if mode == Mode::Async || R::WRITES_AHEAD && forming.bytes.len() >= WRITE_AHEAD_BYTES {
            _ = bells.write.try_send(());
        }
        if mode == Mode::Sync {
            _ = bells.sync.try_send(());
        }
        Ok(*appended)
    }

    fn wait(&self, ticket: u64) {
        self.stages.has_committed.wait_while(&mut self.stages.committed.lock(), |bytes| *bytes < ticket);
    }

    fn flush(&self) -> io::Result<()> {
        self.stages.sync().map(drop)
    }

    fn end(&self, partition: u32) -> io::Result<u64> {
        self.stages.rival.end(partition)
    }

    fn read(&self, wants: &[Want], deliver: Deliver<'_>) -> io::Result<()> {
        self.stages.rival.read(wants, deliver)
    }
}

impl<R: Rival> Drop for Pipeline<R> {
    fn drop(&mut self) {
        self.bells = None;
        self.threads.drain(..).for_each(|thread| thread.join().unwrap());
        or_stop(self.flush().and_then(|()| self.stages.rival.checkpoint()));
    }
}

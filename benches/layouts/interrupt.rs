//! Ctrl-C ends the running case's child at once, but the run itself only after it has deleted the data.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;

use tokio::runtime;
use tokio::signal::unix::{SignalKind, signal};

static WAS_INTERRUPTED: AtomicBool = AtomicBool::new(false);

pub fn defer() -> io::Result<()> {
    let runtime = runtime::Builder::new_current_thread().enable_io().build()?;
    let mut interrupts = runtime.block_on(async { signal(SignalKind::interrupt()) })?;
    thread::spawn(move || WAS_INTERRUPTED.store(runtime.block_on(interrupts.recv()).is_some(), Relaxed));
    Ok(())
}

pub fn has_come() -> bool {
    WAS_INTERRUPTED.load(Relaxed)
}

//! Ctrl-C and SIGTERM. The first lets a run clean up after itself, and a second ends the process at once.

use std::io;

use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;

use super::BenchError;

pub struct Interrupt(watch::Receiver<bool>);

impl Interrupt {
    /// Must be called on a runtime.
    pub fn watch() -> io::Result<Interrupt> {
        let (mut terminate, mut interrupt) =
            (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        let (sender, receiver) = watch::channel(false);
        tokio::spawn(async move {
            loop {
                tokio::select! {
                    _ = terminate.recv() => {}
                    _ = interrupt.recv() => {}
                }
                if sender.send_replace(true) {
                    std::process::exit(1);
                }
                tracing::info!("cleaning up; a second signal ends the process at once");
            }
        });
        Ok(Interrupt(receiver))
    }

    pub fn check(&self) -> Result<(), BenchError> {
        if *self.0.borrow() { Err(BenchError::Interrupted) } else { Ok(()) }
    }

    /// Drops `work` at the first signal.
    pub async fn cancels<T, E: From<BenchError>>(
        &self,
        work: impl Future<Output = Result<T, E>>,
    ) -> Result<T, E> {
        let mut signalled = self.0.clone();
        tokio::select! {
            biased;
            _ = signalled.wait_for(|&is_signalled| is_signalled) => Err(BenchError::Interrupted.into()),
            outcome = work => outcome,
        }
    }
}

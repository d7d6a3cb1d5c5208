//! When the cleaner runs.

use std::time::{Duration, Instant};

use super::FAILURE_PAUSE;
use super::pace::{Traffic, Yielding};
use crate::store::Store;
use crate::store::cleaner::{Cleaned, Pace, Step};
use crate::store::error::{Result, StoreError};
use crate::store::machine::Machine;

/// So that a broker which restarts often still expires its data.
const FIRST_RETENTION: Duration = Duration::from_secs(30);
const MIN_PAUSE: Duration = Duration::from_millis(10);
const SHORT_PAUSE: Duration = Duration::from_millis(250);

pub struct Rounds {
    next_retention: Instant,
    traffic: Traffic,
    rolled_at: Option<Instant>,
}

fn retention_interval<M: Machine>(store: &Store<M>) -> Duration {
    Duration::from_millis(store.settings.retention_check_interval_ms.min(u32::MAX.into()))
}

/// The cleaner's backoff, cut to `limit`, and short while it has something to look out for.
fn pause<M: Machine>(store: &Store<M>, limit: Duration, is_pressed: bool) -> Duration {
    let limit = if is_pressed { limit.min(SHORT_PAUSE) } else { limit };
    Duration::from_millis(store.settings.cleaner_backoff_ms).min(limit).max(MIN_PAUSE)
}

impl Rounds {
    pub fn new<M: Machine>(store: &Store<M>) -> Self {
        let next_retention = Instant::now() + retention_interval(store).min(FIRST_RETENTION);
        Self { next_retention, traffic: Traffic::new(store), rolled_at: None }
    }

    /// Rests, and then works until nothing is left to do.
    pub fn next<M: Machine>(&mut self, store: &Store<M>, wall_ms: &dyn Fn() -> i64) -> Result<()> {
        let until_retention = self.next_retention.saturating_duration_since(Instant::now());
        let is_pressed = store.is_disk_low() || store.eraser.is_waiting();
        store.bells.clean.wait(pause(store, until_retention, is_pressed));
        match self.work(store, wall_ms) {
            Err(error) if error.is_fatal() => return Err(error),
            Ok(()) | Err(StoreError::Interrupted) => {}
            Err(error) => {
                tracing::error!("the cleaner left a piece of work undone: {error}");
                store.bells.clean.wait(FAILURE_PAUSE);
            }
        }
        Ok(())
    }

    fn work<M: Machine>(&mut self, store: &Store<M>, wall_ms: &dyn Fn() -> i64) -> Result<()> {
        let yielding = Yielding::new(store, &mut self.traffic);
        let mut pace = Cleaning { yielding, rolled_at: &mut self.rolled_at };
        loop {
            pace.rest()?;
            if self.next_retention <= Instant::now() || store.is_disk_low() {
                self.next_retention = Instant::now() + retention_interval(store);
                store.enforce_retention(wall_ms(), &mut pace)?;
            }
            match store.clean(wall_ms(), &mut pace)? {
                Step::Idle => return Ok(()),
                Step::Rolled | Step::Cleaned(Cleaned { segments: 0, .. }) => {}
                Step::Cleaned(Cleaned { reason, segments, old_bytes, written_bytes }) => {
                    tracing::info!(?reason, segments, old_bytes, written_bytes, "cleaned");
                }
            }
        }
    }
}

struct Cleaning<'a, M: Machine> {
    yielding: Yielding<'a, M>,
    rolled_at: &'a mut Option<Instant>,
}

impl<M: Machine> Pace for Cleaning<'_, M> {
    fn rest(&mut self) -> Result<()> {
        self.yielding.rest()
    }

    fn claim_roll(&mut self) -> bool {
        let store = self.yielding.store;
        let pause = pause(store, retention_interval(store), store.is_disk_low());
        let may_roll = self.rolled_at.is_none_or(|at| at.elapsed() >= pause);
        if may_roll {
            *self.rolled_at = Some(Instant::now());
        }
        may_roll
    }

    fn has_spare_time(&self) -> bool {
        self.yielding.has_spare_time()
    }
}

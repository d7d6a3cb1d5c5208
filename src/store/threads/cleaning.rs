//! When the cleaner runs, and how fast.
//!
//! While producers write, the cleaner works in short bursts and sleeps for several times as long, so both
//! its processor time and its disk time stay a small share. On a quiet broker, or when the disk is nearly
//! full, it does not hold back.

use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use crate::store::cleaner::{Cleaned, Pace, Step};
use crate::store::error::{Result, StoreError};
use crate::store::machine::Machine;
use crate::store::{Position, Store};

const BURST: Duration = Duration::from_micros(500);
const REST_FACTOR: u32 = 3;
const MAX_REST: Duration = Duration::from_millis(100);
/// Producers count as active for this long after a write.
const QUIET_AFTER: Duration = Duration::from_millis(200);
/// The disk has time to spare while producers write less than this.
const SPARE_BYTES_A_SECOND: f64 = 32e6;
const RATE_WINDOW: Duration = Duration::from_secs(1);
const MIN_PAUSE: Duration = Duration::from_millis(10);
const LOW_DISK_PAUSE: Duration = Duration::from_millis(250);
const FAILURE_PAUSE: Duration = Duration::from_secs(5);

pub struct Rounds {
    last_retention: Instant,
    /// A recent end of the log, when it was seen, and the write rate up to then.
    sample: (Position, Instant),
    bytes_a_second: f64,
}

impl Rounds {
    pub fn new<M: Machine>(store: &Store<M>) -> Self {
        let now = Instant::now();
        Self { last_retention: now, sample: (store.commits.written(), now), bytes_a_second: 0.0 }
    }

    /// Rests, and then works until nothing is left to do.
    pub fn next<M: Machine>(&mut self, store: &Store<M>, wall_ms: &dyn Fn() -> i64) -> Result<()> {
        let backoff =
            Duration::from_millis(store.settings.cleaner_backoff_ms).min(self.until_retention(store));
        let pause = if store.is_disk_low() { backoff.min(LOW_DISK_PAUSE) } else { backoff };
        store.bells.clean.wait(pause.max(MIN_PAUSE));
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

    fn until_retention<M: Machine>(&self, store: &Store<M>) -> Duration {
        Duration::from_millis(store.settings.retention_check_interval_ms)
            .saturating_sub(self.last_retention.elapsed())
    }

    fn work<M: Machine>(&mut self, store: &Store<M>, wall_ms: &dyn Fn() -> i64) -> Result<()> {
        loop {
            let mut pace = self.pace(store);
            pace.rest()?;
            if self.until_retention(store).is_zero() || store.is_disk_low() {
                self.last_retention = Instant::now();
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

    fn pace<'a, M: Machine>(&mut self, store: &'a Store<M>) -> Yielding<'a, M> {
        let (written, now) = (store.commits.written(), Instant::now());
        if now - self.sample.1 >= RATE_WINDOW {
            self.bytes_a_second = written.since(self.sample.0) as f64 / (now - self.sample.1).as_secs_f64();
            self.sample = (written, now);
        }
        let has_spare_time = self.bytes_a_second < SPARE_BYTES_A_SECOND;
        Yielding { store, has_spare_time, burst_start: now, written, written_at: None }
    }
}

struct Yielding<'a, M: Machine> {
    store: &'a Store<M>,
    has_spare_time: bool,
    burst_start: Instant,
    /// The end of the log, and when it was last seen to move.
    written: Position,
    written_at: Option<Instant>,
}

impl<M: Machine> Pace for Yielding<'_, M> {
    fn rest(&mut self) -> Result<()> {
        if self.store.bells.stopping.load(SeqCst) {
            return Err(StoreError::Interrupted);
        }
        let (worked, written) = (self.burst_start.elapsed(), self.store.commits.written());
        if worked >= BURST {
            if std::mem::replace(&mut self.written, written) != written {
                self.written_at = Some(Instant::now());
            }
            if self.written_at.is_some_and(|at| at.elapsed() < QUIET_AFTER) && !self.store.is_disk_low() {
                std::thread::sleep((worked * REST_FACTOR).min(MAX_REST));
            }
            self.burst_start = Instant::now();
        }
        Ok(())
    }

    fn has_spare_time(&self) -> bool {
        self.has_spare_time
    }
}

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
/// So that a broker which restarts often still expires its data.
const FIRST_RETENTION: Duration = Duration::from_secs(30);
const MIN_PAUSE: Duration = Duration::from_millis(10);
const SHORT_PAUSE: Duration = Duration::from_millis(250);
const FAILURE_PAUSE: Duration = Duration::from_secs(5);

pub struct Rounds {
    next_retention: Instant,
    traffic: Traffic,
    rolled_at: Option<Instant>,
}

/// What the cleaner has seen of the producers.
struct Traffic {
    /// The end of the log, and when it was last seen to move.
    written: Position,
    written_at: Instant,
    /// An earlier end, when it was seen, and the write rate up to then.
    sample: (Position, Instant),
    bytes_a_second: f64,
}

impl Traffic {
    fn observe(&mut self, written: Position, now: Instant) {
        if std::mem::replace(&mut self.written, written) != written {
            self.written_at = now;
        }
        if now - self.sample.1 >= RATE_WINDOW {
            self.bytes_a_second = written.since(self.sample.0) as f64 / (now - self.sample.1).as_secs_f64();
            self.sample = (written, now);
        }
    }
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
        let (written, now) = (store.commits.written(), Instant::now());
        let traffic =
            Traffic { written, written_at: now, sample: (written, now), bytes_a_second: f64::INFINITY };
        Self {
            next_retention: now + retention_interval(store).min(FIRST_RETENTION),
            traffic,
            rolled_at: None,
        }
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
        let burst_start = Instant::now();
        self.traffic.observe(store.commits.written(), burst_start);
        let mut pace =
            Yielding { store, traffic: &mut self.traffic, burst_start, rolled_at: &mut self.rolled_at };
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

struct Yielding<'a, M: Machine> {
    store: &'a Store<M>,
    traffic: &'a mut Traffic,
    burst_start: Instant,
    rolled_at: &'a mut Option<Instant>,
}

impl<M: Machine> Pace for Yielding<'_, M> {
    fn rest(&mut self) -> Result<()> {
        if self.store.bells.stopping.load(SeqCst) {
            return Err(StoreError::Interrupted);
        }
        let now = Instant::now();
        let worked = now - self.burst_start;
        if worked >= BURST {
            self.traffic.observe(self.store.commits.written(), now);
            if now - self.traffic.written_at < QUIET_AFTER && !self.store.is_disk_low() {
                std::thread::sleep((worked * REST_FACTOR).min(MAX_REST));
            }
            self.burst_start = Instant::now();
        }
        Ok(())
    }

    fn claim_roll(&mut self) -> bool {
        let pause = pause(self.store, retention_interval(self.store), self.store.is_disk_low());
        let may_roll = self.rolled_at.is_none_or(|at| at.elapsed() >= pause);
        if may_roll {
            *self.rolled_at = Some(Instant::now());
        }
        may_roll
    }

    fn has_spare_time(&self) -> bool {
        self.traffic.bytes_a_second < SPARE_BYTES_A_SECOND
    }
}

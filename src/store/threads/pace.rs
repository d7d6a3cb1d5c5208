//! How fast background work goes.
//!
//! While producers write, it works in short bursts and sleeps for several times as long, so both its processor
//! time and its disk time stay a small share. On a quiet broker, or when the disk is nearly full, it does not hold
//! back.

use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use crate::store::cleaner::Pace;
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

/// What a thread has seen of the producers.
pub struct Traffic {
    /// The end of the log, and when it was last seen to move.
    written: Position,
    written_at: Instant,
    /// An earlier end, when it was seen, and the write rate up to then.
    sample: (Position, Instant),
    bytes_a_second: f64,
}

impl Traffic {
    pub fn new<M: Machine>(store: &Store<M>) -> Self {
        let (written, now) = (store.commits.written(), Instant::now());
        Self { written, written_at: now, sample: (written, now), bytes_a_second: f64::INFINITY }
    }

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

pub struct Yielding<'a, M: Machine> {
    pub store: &'a Store<M>,
    traffic: &'a mut Traffic,
    burst_start: Instant,
}

impl<'a, M: Machine> Yielding<'a, M> {
    pub fn new(store: &'a Store<M>, traffic: &'a mut Traffic) -> Self {
        let burst_start = Instant::now();
        traffic.observe(store.commits.written(), burst_start);
        Self { store, traffic, burst_start }
    }
}

impl<M: Machine> Pace for Yielding<'_, M> {
    fn check(&mut self) -> Result<()> {
        if self.store.bells.stopping.load(SeqCst) { Err(StoreError::Interrupted) } else { Ok(()) }
    }

    fn rest(&mut self) -> Result<()> {
        self.check()?;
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

    fn has_spare_time(&self) -> bool {
        self.traffic.bytes_a_second < SPARE_BYTES_A_SECOND
    }
}

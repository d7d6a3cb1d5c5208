//! The broker's two clocks. Everything below this module takes time as an argument.

use std::time::{Instant, SystemTime, UNIX_EPOCH};

pub trait Clock: Send + Sync + 'static {
    /// Milliseconds since 1970. It may jump.
    fn wall_ms(&self) -> i64;
    /// Milliseconds since some moment of this process. It never jumps.
    fn steady_ms(&self) -> i64;
}

pub struct SystemClock(Instant);

impl Default for SystemClock {
    fn default() -> Self {
        Self(Instant::now())
    }
}

impl Clock for SystemClock {
    fn wall_ms(&self) -> i64 {
        SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as i64)
    }

    fn steady_ms(&self) -> i64 {
        self.0.elapsed().as_millis() as i64
    }
}

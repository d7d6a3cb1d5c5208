//! The broker's two clocks. Everything below this module takes time as an argument.

use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use tokio::sync::Notify;
use tokio::time::timeout;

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

/// Waits for a deadline that is so far off, if there is one, or until it has been moved up.
pub(super) async fn await_deadline(wait_ms: Option<i64>, moved_up: &Notify) {
    match wait_ms {
        None => moved_up.notified().await,
        Some(..=0) => tokio::task::yield_now().await,
        Some(wait_ms) => {
            drop(timeout(Duration::from_millis(wait_ms.unsigned_abs()), moved_up.notified()).await)
        }
    }
}

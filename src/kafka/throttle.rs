//! Holding producers and consumers to their quotas.
//!
//! As in Kafka, a request is served and answered at once. The reply says how long the client is to wait, and its
//! connection is not read for that long, so it makes no difference whether the client obeys.

use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use parking_lot::Mutex;

use super::{Call, Client};
use crate::quotas::{Allowance, Rate};

#[derive(Default)]
pub(super) struct Throttle {
    /// Looking a quota up takes up to eight searches, and a connection seldom changes its client id.
    latest: Mutex<Option<Found>>,
    due_ms: AtomicI32,
}

struct Found {
    asked: (u64, Rate),
    client_id: Box<str>,
    allowance: Option<Allowance>,
}

impl Client {
    /// For how long the connection must not be read, if its latest request has gone beyond a quota.
    pub fn take_throttle(&self) -> Option<Duration> {
        let due_ms = &self.throttle.due_ms;
        (due_ms.load(Relaxed) > 0).then(|| Duration::from_millis(due_ms.swap(0, Relaxed) as u64))
    }
}

impl Call {
    fn allowance(&self, rate: Rate) -> Option<Allowance> {
        let quotas = &self.broker().quotas;
        let asked = (quotas.revision()?, rate);
        let mut latest = self.client.throttle.latest.lock();
        latest.take_if(|found| found.asked != asked || *found.client_id != *self.client_id.as_str());
        let find = || {
            let allowance = quotas.of_client(rate, self.client.principal().name(), &self.client_id);
            Found { asked, client_id: self.client_id.as_str().into(), allowance }
        };
        latest.get_or_insert_with(find).allowance
    }

    /// Counts bytes against the client's quota, and returns the throttle time for its reply.
    pub(super) fn spend(&self, rate: Rate, bytes: impl FnOnce() -> usize) -> i32 {
        let Some(allowance) = self.allowance(rate) else { return 0 };
        let wait_ms = self.broker().meter.spend(allowance, bytes() as f64, self.broker().clock.steady_ms());
        let wait_ms = wait_ms.try_into().unwrap_or(i32::MAX);
        self.client.throttle.due_ms.store(wait_ms, Relaxed);
        wait_ms
    }

    /// The most that one fetch may return: no more than a burst, so that the wait for it is no longer than that.
    pub(super) fn max_fetch_bytes(&self) -> usize {
        let burst_seconds = self.broker().meter.burst_ms.max(1000) as f64 / 1000.0;
        let burst_bytes = self.allowance(Rate::Fetch).map(|it| (it.per_second * burst_seconds) as usize);
        burst_bytes.unwrap_or(usize::MAX).min(self.broker().settings.fetch_max_bytes)
    }
}

//! How far each client is ahead of its rate.
//!
//! What is used becomes a debt, which time pays off at the rate. A client may owe a burst; beyond that it is told
//! to wait until it owes no more. One that owes nothing needs no memory.

use std::hash::{BuildHasher, Hash, RandomState};
use std::sync::LazyLock;

use foldhash::HashMap;
use parking_lot::Mutex;

/// Beyond so many debtors, those of one user and one quota share a debt.
pub(super) const MAX_DEBTORS: usize = 100_000;
pub(super) const SHARED_DEBTS: u64 = 1 << 12;
const SWEEP_INTERVAL_MS: i64 = 1000;

/// A rate, and whose debt it is that it pays off. Names are kept as hashes, since a client id can be 32 KiB long.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Allowance {
    pub per_second: f64,
    debtor: u64,
    shared_debtor: u64,
}

impl Allowance {
    pub(super) fn new(per_second: f64, debtor: impl Hash, shared_debtor: impl Hash) -> Self {
        static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);
        Self {
            per_second,
            debtor: HASHER.hash_one(debtor),
            shared_debtor: HASHER.hash_one(shared_debtor) % SHARED_DEBTS,
        }
    }
}

#[derive(Default)]
pub struct Bucket {
    debt: f64,
    at_ms: i64,
    per_second: f64,
}

impl Bucket {
    fn debt_at(&self, now_ms: i64) -> f64 {
        (self.debt - (now_ms - self.at_ms).max(0) as f64 * self.per_second / 1000.0).max(0.0)
    }

    /// Returns how long to wait before using more. A negative amount is given back.
    pub fn spend(&mut self, amount: f64, per_second: f64, burst_ms: i64, now_ms: i64) -> i64 {
        *self = Bucket { debt: self.debt_at(now_ms) + amount, at_ms: now_ms.max(self.at_ms), per_second };
        ((self.debt * 1000.0 / per_second) as i64).saturating_sub(burst_ms).max(0)
    }
}

pub struct Meter {
    /// How much of its rate a client may use at once.
    pub burst_ms: i64,
    debts: Mutex<Debts>,
}

#[derive(Default)]
struct Debts {
    buckets: HashMap<u64, Bucket>,
    swept_ms: i64,
}

impl Meter {
    pub fn new(burst_ms: i64) -> Self {
        Self { burst_ms, debts: Mutex::default() }
    }

    /// See [`Bucket::spend`].
    pub fn spend(&self, allowance: Allowance, amount: f64, now_ms: i64) -> i64 {
        let Debts { buckets, swept_ms } = &mut *self.debts.lock();
        if buckets.len() >= MAX_DEBTORS && now_ms - *swept_ms >= SWEEP_INTERVAL_MS {
            buckets.retain(|_, bucket| bucket.debt_at(now_ms) > 0.0);
            *swept_ms = now_ms;
        }
        let has_own = buckets.len() < MAX_DEBTORS || buckets.contains_key(&allowance.debtor);
        let bucket =
            buckets.entry(if has_own { allowance.debtor } else { allowance.shared_debtor }).or_default();
        bucket.spend(amount, allowance.per_second, self.burst_ms, now_ms)
    }

    #[cfg(test)]
    pub(super) fn debtors(&self) -> usize {
        self.debts.lock().buckets.len()
    }
}

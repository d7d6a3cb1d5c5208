//! Links that delay, drop and reorder, and that can be cut in one direction.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use trunkline::unstable::cluster::member::Input;
use trunkline::unstable::cluster::{MemberId, Report};

use super::plan::SESSION_MS;

pub enum Parcel {
    ForMember(Input),
    Report(Report),
    /// For the controller: a broker's link has ended.
    Lost(MemberId),
}

#[derive(Default)]
pub struct Network {
    /// From one end to another.
    pub cuts: BTreeSet<(i32, i32)>,
    /// One parcel in this many goes astray. None does at zero.
    pub mishap_odds: u32,
    pub max_delay_ms: i64,
    /// By receiver, time of arrival and order of sending.
    travelling: BTreeMap<(i32, i64, u64), Parcel>,
    last_arrivals: BTreeMap<(i32, i32), i64>,
    sent: u64,
}

impl Network {
    /// Returns whether the link is up.
    pub fn send(&mut self, rng: &mut Rng, now_ms: i64, link: (i32, i32), parcel: Parcel) -> bool {
        if self.cuts.contains(&link) {
            return false;
        }
        let last_ms = self.last_arrivals.entry(link).or_default();
        *last_ms = (now_ms + rng.i64(0..=self.max_delay_ms)).max(*last_ms);
        let mut arrival_ms = *last_ms;
        if self.mishap_odds > 0 && rng.u32(..self.mishap_odds) == 0 {
            if rng.bool() {
                return false;
            }
            arrival_ms += rng.i64(0..3 * SESSION_MS);
        }
        self.sent += 1;
        self.travelling.insert((link.1, arrival_ms, self.sent), parcel);
        true
    }

    pub fn receive(&mut self, to: i32, now_ms: i64) -> Option<Parcel> {
        let (&key, _) = self.travelling.range((to, 0, 0)..=(to, now_ms, u64::MAX)).next()?;
        self.travelling.remove(&key)
    }
}

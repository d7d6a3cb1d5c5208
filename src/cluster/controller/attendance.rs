//! What a controller has heard from the brokers, and how long ago.
//!
//! Brokers report to every controller, so one that takes the lead can decide at once. Its clock stands still while
//! the process does, so that a pause of its own is not taken for everyone else's silence.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::{Change, Conductor, Obeyed, Order};
use crate::cluster::{MemberId, Report, View};

/// The clock must be read this often in a session.
pub const TICKS_PER_SESSION: u32 = 20;
/// How many ticks pass at most between two readings.
const LONGEST_STEP: u32 = 2;

pub struct Attendance {
    session: Duration,
    read_at: Instant,
    awake: Duration,
    seats: BTreeMap<MemberId, Seat>,
    /// While this controller leads.
    conductor: Option<Conductor>,
}

struct Seat {
    /// Later links have higher numbers.
    link: u64,
    heard_ms: i64,
    /// `None` once the link has ended.
    report: Option<Report>,
}

impl Attendance {
    pub fn new(session: Duration, now: Instant) -> Self {
        Self { session, read_at: now, awake: Duration::ZERO, seats: BTreeMap::new(), conductor: None }
    }

    fn session_ms(&self) -> i64 {
        self.session.as_millis() as i64
    }

    fn read_clock(&mut self, now: Instant) -> i64 {
        let step = now.saturating_duration_since(self.read_at);
        self.awake += step.min(self.session / TICKS_PER_SESSION * LONGEST_STEP);
        self.read_at = self.read_at.max(now);
        self.awake.as_millis() as i64
    }

    pub fn tick(&mut self, now: Instant) {
        let forgotten_ms = self.read_clock(now) - 10 * self.session_ms();
        self.seats.retain(|_, seat| seat.report.is_some() || seat.heard_ms > forgotten_ms);
    }

    /// Returns false if the broker has since reported on a later link, which makes this report an old one.
    pub fn hear(&mut self, link: u64, report: Report, now: Instant) -> bool {
        if self.seats.get(&report.id).is_some_and(|seat| seat.link > link) {
            return false;
        }
        let heard_ms = self.read_clock(now);
        if let Some(conductor) = &mut self.conductor {
            conductor.hear(report.clone(), heard_ms);
        }
        self.seats.insert(report.id, Seat { link, heard_ms, report: Some(report) });
        true
    }

    pub fn end_link(&mut self, link: u64) {
        for (member, seat) in self.seats.iter_mut().filter(|(_, seat)| seat.link == link) {
            seat.report = None;
            if let Some(conductor) = &mut self.conductor {
                conductor.lose(*member);
            }
        }
    }

    pub fn take_lead(&mut self, now: Instant) {
        let mut conductor = Conductor::new(self.session_ms(), self.read_clock(now));
        for (member, seat) in &self.seats {
            match &seat.report {
                Some(report) => conductor.hear(report.clone(), seat.heard_ms),
                None => conductor.lose(*member),
            }
        }
        self.conductor = Some(conductor);
    }

    pub fn leave_lead(&mut self) {
        self.conductor = None;
    }

    pub fn decide(&mut self, view: &View, now: Instant) -> Option<Change> {
        let now_ms = self.read_clock(now);
        self.conductor.as_mut()?.decide(view, now_ms)
    }

    /// `None` unless it leads.
    pub fn obey(&self, view: &View, order: Order) -> Option<Result<Obeyed, String>> {
        Some(self.conductor.as_ref()?.obey(view, order))
    }

    pub fn reports(&self) -> Vec<Report> {
        self.conductor.iter().flat_map(Conductor::reports).cloned().collect()
    }
}

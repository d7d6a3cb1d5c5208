//! Whether a client keeps moving the bytes that it holds memory for.
//!
//! Time is counted in the ticks of a timer that runs only while memory is held. So moving bytes reads no clock, and
//! a broker that was itself held up does not blame its clients.

use std::time::Duration;

pub const TICK: Duration = Duration::from_millis(250);

/// How long the holder of a share may take while others wait for its lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Patience {
    /// Without moving a byte.
    quiet_ticks: u32,
    /// For one request or reply.
    whole_ticks: u32,
}

impl Patience {
    pub(super) const UNPROVEN: Patience = Patience::seconds(1, 10);
    pub(super) const PROVEN: Patience = Patience::seconds(3, 10);
    /// Clients give up on a request in this time.
    pub(super) const LARGE: Patience = Patience::seconds(1, 30);

    const fn seconds(quiet: u32, whole: u32) -> Patience {
        let ticks_a_second = (1000 / TICK.as_millis()) as u32;
        Patience { quiet_ticks: quiet * ticks_a_second, whole_ticks: whole * ticks_a_second }
    }
}

/// Of the request that is arriving, or of the replies that are leaving.
#[derive(Default)]
pub struct Progress {
    quiet_ticks: u32,
    whole_ticks: u32,
}

impl Progress {
    pub fn note_movement(&mut self) {
        self.quiet_ticks = 0;
    }

    pub fn note_end(&mut self) {
        *self = Progress::default();
    }

    /// Counts a tick in which the broker waited for the client.
    pub fn tick(&mut self) {
        self.quiet_ticks = self.quiet_ticks.saturating_add(1);
        self.whole_ticks = self.whole_ticks.saturating_add(1);
    }

    /// Whether it has stood still for as long as any lane allows a stranger.
    pub fn is_stalled(&self) -> bool {
        self.exceeds(Patience { whole_ticks: u32::MAX, ..Patience::UNPROVEN })
    }

    pub fn exceeds(&self, patience: Patience) -> bool {
        self.quiet_ticks > patience.quiet_ticks || self.whole_ticks > patience.whole_ticks
    }
}

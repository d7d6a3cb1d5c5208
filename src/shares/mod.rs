//! Share groups, as a state machine with no I/O and no clock.

use crate::settings::ShareSettings;

pub struct Shares {}

impl Shares {
    pub fn new(_settings: &ShareSettings) -> Shares {
        Shares {}
    }

    /// Makes one record of a share queue part of the state.
    pub fn apply(&mut self, _key: &[u8], _value: Option<&[u8]>) -> Result<(), String> {
        Err("a record of a share group".into())
    }

    /// Ends recovery, at this moment of the steady clock.
    pub fn resume(&mut self, _now_ms: i64) {}

    /// Whether a share group has this id, which no other kind of group may then take.
    pub fn contains(&self, _group: &str) -> bool {
        false
    }

    /// Each group's id, and its state as Kafka spells it.
    pub fn list(&self) -> impl Iterator<Item = (std::sync::Arc<str>, &'static str)> {
        std::iter::empty()
    }
}

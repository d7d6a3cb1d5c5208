//! Keeping late orders from taking effect.
//!
//! A marker that arrived after its repeat could end the producer's next transaction. So each order bears its
//! sender's epoch and round, and none is obeyed after one with a later pair. A sender begins a new round whenever it
//! gives up on an order.
//!
//! The epochs are in the log. The rounds need not be: a letter is for one master, and that master's memory lasts as
//! long as its power to commit.

use bytes::Buf;
use foldhash::HashMap;
use parking_lot::Mutex;

use super::Sender;
use crate::batch::Epoch;
use crate::broker::{Broker, Pending, Sequencer};
use crate::store::{QueueId, Record};

const FENCE: u8 = 1;
const VERSION: u8 = 0;

/// For each set, the latest epoch whose master has given this one an order.
#[derive(Default)]
pub struct Fences(HashMap<u32, Epoch>);

impl Fences {
    fn record(set: u32, epoch: Epoch) -> Record {
        let (key, value) = ([&[FENCE][..], &set.to_be_bytes()], [&[VERSION][..], &epoch.0.to_be_bytes()]);
        Record { queue: QueueId::FENCES, key: key.concat(), value: Some(value.concat()) }
    }

    pub fn apply(&mut self, key: &[u8], value: Option<&[u8]>) -> Result<(), &'static str> {
        let set = key.strip_prefix(&[FENCE]).filter(|it| it.len() == 4);
        let epoch = value.and_then(|value| value.strip_prefix(&[VERSION])).filter(|it| it.len() == 4);
        let (mut set, mut epoch) = set.zip(epoch).ok_or("an unknown record of another set's epoch")?;
        self.0.insert(set.get_u32(), Epoch(epoch.get_i32()));
        Ok(())
    }

    /// Whether a later master of that set has given an order. Then the word of this one counts for nothing.
    pub fn is_superseded(&self, set: u32, epoch: Epoch) -> bool {
        self.0.get(&set).is_some_and(|latest| *latest > epoch)
    }
}

/// By the other set.
#[derive(Default)]
pub(in crate::broker) struct Rounds {
    sent: Mutex<HashMap<u32, u64>>,
    /// It is held while an order is obeyed, and taken before the store's lock.
    obeyed: Mutex<HashMap<u32, (Epoch, u64)>>,
}

/// Dropping it gives up on the order.
pub(super) struct InFlight<'a>(&'a Rounds, u32);

impl Rounds {
    pub(super) fn next_to(&self, set: u32) -> u64 {
        self.sent.lock().get(&set).copied().unwrap_or(0)
    }

    pub(super) fn watch_over(&self, set: u32) -> InFlight<'_> {
        InFlight(self, set)
    }
}

impl InFlight<'_> {
    pub fn was_answered(self) {
        std::mem::forget(self);
    }
}

impl Drop for InFlight<'_> {
    fn drop(&mut self) {
        *self.0.sent.lock().entry(self.1).or_default() += 1;
    }
}

impl Broker {
    /// It grows whenever an order to the set is given up on.
    pub(in crate::broker) fn round_to(&self, set: u32) -> u64 {
        self.rounds.next_to(set)
    }

    /// Runs `act` unless the order is late.
    pub(in crate::broker) fn obey<T>(&self, from: Sender, act: impl FnOnce() -> T) -> Pending<Option<T>> {
        let mut obeyed = self.rounds.obeyed.lock();
        let latest = obeyed.entry(from.set).or_insert((from.epoch, from.round));
        let mut log = self.store.lock();
        if *latest > (from.epoch, from.round) || log.machine().fences.is_superseded(from.set, from.epoch) {
            return Pending::now(None);
        }
        *latest = (from.epoch, from.round);
        // Even if it is known. A master that has been replaced may find nothing to do, and must not say "done".
        log.append_records([Fences::record(from.set, from.epoch)], self.clock.wall_ms());
        drop(log);
        let value = Some(act());
        Pending { value, after: self.store.lock().end() }
    }

    /// Appends a record that changes nothing. Once that is committed, no later master had served when it was made.
    pub(in crate::broker) fn prove_mastery(&self, log: &mut Sequencer<'_>) {
        log.append_records([Fences::record(self.own_set(), log.epoch())], self.clock.wall_ms());
    }
}

//! The limits on the listener's connections. They share the process's files with Kafka's clients, and the
//! settings that limit those do not count them, so that a full broker can still be backed up.

use std::net::IpAddr;

use parking_lot::Mutex;

const MAX_CONNECTIONS: usize = 512;
/// A proxy may bring all the searches and backups that can run at once.
const MAX_OF_ADDRESS: usize = 64;

#[derive(Default)]
pub(super) struct Places(Mutex<State>);

#[derive(Default)]
struct State {
    /// One for each connection.
    addresses: Vec<IpAddr>,
    /// Until the next connection is let in.
    has_warned: bool,
}

/// A connection's place, until it is dropped.
pub(super) struct Place<'a>(&'a Places, IpAddr);

impl Places {
    pub fn take(&self, address: IpAddr) -> Option<Place<'_>> {
        let State { addresses, has_warned } = &mut *self.0.lock();
        let own = addresses.iter().filter(|it| **it == address).count();
        let is_full = addresses.len() >= MAX_CONNECTIONS || own >= MAX_OF_ADDRESS;
        if !std::mem::replace(has_warned, is_full) && is_full {
            tracing::warn!(
                client = %address,
                "the admin listener refuses connections beyond {MAX_CONNECTIONS}, or {MAX_OF_ADDRESS} from one address"
            );
        }
        (!is_full).then(|| {
            addresses.push(address);
            Place(self, address)
        })
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        let addresses = &mut self.0.0.lock().addresses;
        addresses.swap_remove(addresses.iter().position(|it| *it == self.1).expect("each place is listed"));
    }
}

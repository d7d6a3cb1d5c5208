//! The limits on how many connections there are, and on how fast they come.
//!
//! A connection that is beyond a count is closed at once. One that is beyond a rate waits for its turn, unless that
//! is far off. Lowering a limit closes nobody.

use std::collections::hash_map::Entry;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;

use crate::broker::Broker;
use crate::quotas::Bucket;
use crate::settings::{BrokerConfig, ConnectionLimit, ConnectionLimits};

/// Half the time that Kafka's clients allow for setting up a connection.
const MAX_WAIT_MS: i64 = 5000;
const WARNING_INTERVAL_MS: i64 = 1000;

pub struct Seats {
    broker: Arc<Broker>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    all: Tally,
    /// In the order of the settings.
    listeners: Vec<Tally>,
    addresses: HashMap<IpAddr, usize>,
    /// Each listener's limits, and the config that they are from.
    limits: Option<(Arc<BrokerConfig>, Vec<ConnectionLimits>)>,
    next_warning_ms: i64,
}

#[derive(Default)]
struct Tally {
    count: usize,
    arrivals: Bucket,
}

/// A connection's place in the counts, until it is dropped.
pub struct Seat {
    seats: Arc<Seats>,
    listener: usize,
    address: IpAddr,
}

impl Seats {
    pub fn new(broker: Arc<Broker>) -> Arc<Self> {
        let listeners = broker.settings.listeners.iter().map(|_| Tally::default()).collect();
        Arc::new(Self { broker, state: Mutex::new(State { listeners, ..State::default() }) })
    }

    /// Returns once a new connection of the listener with this number may be served, or `None` if it may not.
    pub async fn take(self: Arc<Self>, listener: usize, address: IpAddr) -> Option<Seat> {
        let address = address.to_canonical();
        let wait_ms = self.try_take(listener, address)?;
        self.broker.traffic.connections.inc();
        let seat = Seat { seats: self, listener, address };
        if wait_ms > 0 {
            tokio::time::sleep(Duration::from_millis(wait_ms as u64)).await;
        }
        Some(seat)
    }

    fn try_take(&self, listener: usize, address: IpAddr) -> Option<i64> {
        let config = self.broker.read_catalog(|catalog| catalog.broker_config().clone()).value;
        let (mut state, now_ms) = (self.state.lock(), self.broker.clock.steady_ms());
        let outcome = state.seat(&self.broker, config, (listener, address), now_ms);
        if let Err(limit) = outcome
            && now_ms >= state.next_warning_ms
        {
            state.next_warning_ms = now_ms + WARNING_INTERVAL_MS;
            drop(state);
            tracing::warn!(client = %address, "refusing connections beyond {limit}");
        }
        outcome.ok()
    }
}

impl State {
    /// Returns how long the connection must wait, or the limit that refuses it.
    fn seat(
        &mut self,
        broker: &Broker,
        config: Arc<BrokerConfig>,
        (listener, address): (usize, IpAddr),
        now_ms: i64,
    ) -> Result<i64, &'static str> {
        self.limits.take_if(|(source, _)| !Arc::ptr_eq(source, &config));
        let (_, limits) = self.limits.get_or_insert_with(|| {
            let listeners = &broker.settings.listeners;
            let limits = listeners.iter().map(|it| config.connection_limits(&it.name, listeners.len() == 1));
            (config.clone(), limits.collect())
        });
        let limits = &limits[listener];
        let mut tallies =
            [(&mut self.listeners[listener], Some(limits.of_listener)), (&mut self.all, limits.of_broker)];
        if tallies.iter().any(|(tally, limit)| limit.is_some_and(|limit| tally.count >= limit.count)) {
            return Err("max.connections");
        }
        let of_address = self.addresses.get(&address).copied().unwrap_or(0);
        if limits.of_broker.is_some() && of_address >= limits.of_address(address) {
            return Err("max.connections.per.ip");
        }

        let is_metered = limits.of_broker.and(broker.quotas.revision()).is_some();
        let allowance = is_metered.then(|| broker.quotas.of_address(address)).flatten();
        let mut spend = |amount| {
            let waits = tallies.iter_mut().filter_map(|(tally, limit)| {
                let ConnectionLimit { per_second, .. } = (*limit)?;
                Some(tally.arrivals.spend(amount, per_second, broker.meter.burst_ms, now_ms))
            });
            waits.chain(allowance.map(|it| broker.meter.spend(it, amount, now_ms))).max().unwrap_or(0)
        };
        let wait_ms = spend(1.0);
        if wait_ms > MAX_WAIT_MS {
            // Or an address that floods would use up the rate of all others.
            spend(-1.0);
            return Err("max.connection.creation.rate, or their address's connection_creation_rate");
        }
        tallies.iter_mut().for_each(|(tally, _)| tally.count += 1);
        *self.addresses.entry(address).or_default() += 1;
        Ok(wait_ms)
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.seats.broker.traffic.connections.dec();
        let mut state = self.seats.state.lock();
        state.all.count -= 1;
        state.listeners[self.listener].count -= 1;
        if let Entry::Occupied(mut count) = state.addresses.entry(self.address) {
            *count.get_mut() -= 1;
            if *count.get() == 0 {
                count.remove();
            }
        }
    }
}

//! A running broker: its listeners, its runtime and its store's threads.

mod connection;
mod inbox;
mod listener;
mod outbox;

use std::net::SocketAddr;
use std::sync::{Arc, Weak};
use std::{fmt, io};

use tokio::runtime::Runtime;

use self::inbox::FrameBudget;
use self::listener::Bound;
use crate::broker::{Broker, Clock, State, SystemClock};
use crate::kafka::Service;
use crate::settings::Settings;
use crate::store::fs::DiskFs;
use crate::store::{StoreError, Threads};

/// Reads that wait for the disk run on at most this many threads.
const MAX_DISK_READERS: usize = 16;

/// A broker that serves on threads of its own until it is stopped or dropped.
///
/// If its log cannot be written or synced, it ends the whole process, since it can no longer tell what is
/// on the disk.
pub struct Server {
    addresses: Vec<SocketAddr>,
    service: Weak<Service>,
    running: Option<(Runtime, Threads<State>)>,
}

/// Why a broker did not start. It displays as one line that says what to do.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct StartError(Cause);

#[derive(Debug, thiserror::Error)]
enum Cause {
    #[error("cannot listen on {address}: {source}; choose another address with --listen or `listeners`")]
    Listen { address: String, source: io::Error },
    #[error("cannot start a thread: {0}")]
    Thread(#[from] io::Error),
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl Server {
    /// Recovers the data directory, and returns once clients can connect.
    pub fn start(settings: Settings) -> Result<Self, StartError> {
        Self::try_start(settings).map_err(StartError)
    }

    fn try_start(settings: Settings) -> Result<Self, Cause> {
        // A taken port is reported before any data is touched, but clients are refused, rather than kept
        // waiting, until recovery is over.
        let bound = settings.listeners.iter().map(Bound::new).collect::<Result<Vec<_>, _>>()?;
        let clock = Arc::new(SystemClock::default());
        let broker = Arc::new(Broker::open(settings, Arc::new(DiskFs), clock.clone())?);
        let threads = Threads::start(&broker.store, move || clock.wall_ms())?;
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .thread_name("serve")
            .max_blocking_threads(MAX_DISK_READERS)
            .enable_all()
            .build()?;
        let handle = runtime.handle().clone();
        let mut server =
            Self { addresses: Vec::new(), service: Weak::new(), running: Some((runtime, threads)) };

        let _entered = handle.enter();
        broker.spawn_timers();
        let budget = FrameBudget::new(broker.settings.queued_max_request_bytes);
        let (service, places) = (Arc::new(Service::new(broker)), listener::connection_places());
        server.service = Arc::downgrade(&service);
        for listener in bound {
            server.addresses.push(listener.serve(service.clone(), places.clone(), budget.clone())?);
        }
        Ok(server)
    }

    /// Where the first listener is bound.
    pub fn address(&self) -> SocketAddr {
        self.addresses[0]
    }

    /// Where each listener is bound, in the order of the settings.
    pub fn addresses(&self) -> &[SocketAddr] {
        &self.addresses
    }

    /// Closes all connections, syncs the log, takes a checkpoint and unlocks the data directory.
    pub fn stop(self) {}
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Some(service) = self.service.upgrade() {
            service.begin_to_stop();
        }
        // The runtime goes first, so that nothing is appended while the store closes. Both block, which
        // is not allowed on the thread of a caller's own runtime.
        let running = self.running.take();
        std::thread::scope(|scope| _ = scope.spawn(|| drop(running)));
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Server").field("addresses", &self.addresses).finish_non_exhaustive()
    }
}

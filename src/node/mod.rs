//! A running node: a lone broker, or a member of a cluster.

mod cluster;
mod doors;
mod error;
mod host;
mod life;

use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;

use self::cluster::ClusterNode;
use self::doors::Doors;
use self::error::Cause;
pub use self::error::StartError;
use self::life::Life;
use crate::broker::{Broker, SystemClock};
use crate::settings::Settings;
use crate::store::fs::DiskFs;

/// A broker that serves on threads of its own until it is stopped or dropped.
///
/// If its log cannot be written or synced, it ends the whole process, since it can no longer tell what is
/// on the disk.
pub struct Server {
    addresses: Vec<SocketAddr>,
    admin_address: Option<SocketAddr>,
    running: Option<Box<dyn Send + Sync>>,
}

/// Starting and stopping block, which is not allowed on the thread of a caller's own runtime.
fn on_own_thread<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    std::thread::scope(|scope| scope.spawn(work).join())
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

impl Server {
    /// Recovers the data directory. A lone broker returns once clients can connect. A member of a cluster does not
    /// wait for the others, and takes clients once it has caught up with its set.
    pub fn start(settings: Settings) -> Result<Self, StartError> {
        on_own_thread(|| Self::try_start(settings)).map_err(StartError)
    }

    fn try_start(settings: Settings) -> Result<Self, Cause> {
        if let Some(cluster) = settings.cluster.clone() {
            let node = ClusterNode::start(settings, cluster)?;
            let (addresses, admin_address) = (node.addresses.clone(), node.admin_address);
            return Ok(Self { addresses, admin_address, running: Some(Box::new(node)) });
        }
        let mut doors = Doors::bind(&settings)?;
        let clock = Arc::new(SystemClock::default());
        let life = Life::begin(Broker::open(settings, Arc::new(DiskFs), clock.clone())?, clock)?;
        doors.open_to_operators(&life, None)?;
        life.spawn_timers();
        doors.open_to_clients(&life)?;
        Ok(Self {
            addresses: doors.addresses,
            admin_address: doors.admin_address,
            running: Some(Box::new(life)),
        })
    }

    /// Where the first listener is bound.
    pub fn address(&self) -> SocketAddr {
        self.addresses[0]
    }

    /// Where each listener is bound, in the order of the settings.
    pub fn addresses(&self) -> &[SocketAddr] {
        &self.addresses
    }

    /// Where the admin listener is bound, if there is one.
    pub fn admin_address(&self) -> Option<SocketAddr> {
        self.admin_address
    }

    /// Closes all connections, syncs the log, takes a checkpoint and unlocks the data directory. A master first hands
    /// over.
    pub fn stop(self) {}
}

impl Drop for Server {
    fn drop(&mut self) {
        let running = self.running.take();
        on_own_thread(|| drop(running));
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Server").field("addresses", &self.addresses).finish_non_exhaustive()
    }
}

//! One opening of a broker, with its store's threads and the runtime on which all its requests and timers run.
//!
//! A lone broker has one life. A member has another after each time that it has led, or cut its log.

use std::io;
use std::sync::Arc;

use tokio::runtime::{EnterGuard, Handle, Runtime};

use crate::broker::{Broker, Clock, State};
use crate::kafka::Service;
use crate::store::Threads;

/// Reads that wait for the disk run on at most this many threads.
pub(super) const MAX_DISK_READERS: usize = 16;

/// Dropping it blocks, and unlocks the data directory.
pub(super) struct Life {
    pub broker: Arc<Broker>,
    pub service: Arc<Service>,
    pub handle: Handle,
    runtime: Option<Runtime>,
    _threads: Threads<State>,
}

impl Life {
    pub fn begin(broker: Broker, clock: Arc<dyn Clock>) -> io::Result<Self> {
        let broker = Arc::new(broker);
        let _threads = Threads::start(&broker.store, move || clock.wall_ms())?;
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .thread_name("serve")
            .max_blocking_threads(MAX_DISK_READERS)
            .enable_all()
            .build()?;
        let handle = runtime.handle().clone();
        let _entered = handle.enter();
        let service = Arc::new(Service::new(broker.clone()));
        Ok(Self { broker, service, handle: handle.clone(), runtime: Some(runtime), _threads })
    }

    pub fn enter(&self) -> EnterGuard<'_> {
        self.handle.enter()
    }

    pub fn spawn_timers(&self) {
        let _entered = self.enter();
        self.broker.spawn_timers();
    }

    /// Closes every listener and connection, and ends every task. Once this returns, nothing more is appended.
    pub fn stop_serving(&mut self) {
        self.service.begin_to_stop();
        self.runtime = None;
    }
}

impl Drop for Life {
    fn drop(&mut self) {
        self.stop_serving();
    }
}

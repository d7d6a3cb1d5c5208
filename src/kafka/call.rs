//! What a handler knows besides its request: who sent it, and to which broker.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, Weak};

use kafka_protocol::ResponseError;
use kafka_protocol::protocol::StrBytes;
use parking_lot::Mutex;

use super::Service;
use super::access::Check;
use super::cluster::{Origin, Venue};
use super::login::{LoginProgress, Session};
use super::refusals::Refusals;
use super::throttle::Throttle;
use crate::acl::{Principal, Rights};
use crate::broker::shares::ShareSession;
use crate::broker::{Broker, Routing};
use crate::memory::{Holding, Records};
use crate::security::Gate;

/// About how much a connection may decompress on a runtime thread before others get their turn.
pub(super) const TURN_BYTES: usize = 4 << 20;

/// One connection.
pub struct Client {
    pub service: Arc<Service>,
    pub address: SocketAddr,
    /// The advertised address of the listener that it came in on.
    pub advertised_host: StrBytes,
    pub advertised_port: u16,
    /// Set if another node has passed its request on.
    pub(super) origin: Option<Box<Origin>>,
    pub(super) session: Session,
    /// Set once it is known who the client is.
    rights: OnceLock<Rights>,
    anonymous_rights: Rights,
    pub(super) committed_acl_revision: AtomicU64,
    /// Its shares of the memory budget.
    pub work: Holding,
    pub records: Records,
    /// What the latest request needs of `work` until it is answered.
    pub(super) request_bytes: AtomicUsize,
    is_in_slow_lane: AtomicBool,
    pub(super) throttle: Throttle,
    pub(super) refusals: Mutex<Refusals>,
    /// Those that it opened. They end with it.
    share_sessions: Mutex<Vec<Weak<ShareSession>>>,
    /// Decompressed in this turn.
    pub(super) turn_bytes: AtomicUsize,
}

impl Client {
    pub fn new(
        service: Arc<Service>,
        gate: Arc<Gate>,
        address: SocketAddr,
        advertised_host: StrBytes,
        advertised_port: u16,
    ) -> Self {
        let anonymous_rights = service.broker.authorizer.rights(Principal::anonymous(), address.ip());
        let (committed_acl_revision, refusals, share_sessions, turn_bytes) = Default::default();
        let memory = &service.broker.memory;
        let (work, records) = (Holding::new(&memory.work), Records::new(&memory.records));
        Self {
            service,
            address,
            advertised_host,
            advertised_port,
            origin: None,
            session: Session::new(gate),
            rights: OnceLock::new(),
            anonymous_rights,
            committed_acl_revision,
            work,
            records,
            request_bytes: AtomicUsize::new(0),
            is_in_slow_lane: AtomicBool::new(false),
            throttle: Throttle::default(),
            refusals,
            share_sessions,
            turn_bytes,
        }
    }

    /// The name of the listener that it came in on.
    pub(super) fn listener(&self) -> &str {
        self.origin.as_ref().map_or(&self.session.gate.listener, |origin| &origin.listener)
    }

    pub fn login_progress(&self) -> LoginProgress {
        self.session.progress()
    }

    /// Only the first call counts, since a connection never changes its user.
    pub fn identify(&self, principal: Principal) {
        self.rights.get_or_init(|| self.service.broker.authorizer.rights(principal, self.address.ip()));
    }

    pub fn rights(&self) -> &Rights {
        self.rights.get().unwrap_or(&self.anonymous_rights)
    }

    pub fn principal(&self) -> &Principal {
        self.rights().principal()
    }

    /// Waits in a queue of requests that each take long. Meanwhile its frame must not keep others' from arriving.
    pub async fn in_slow_lane<T>(&self, turn: impl Future<Output = T>) -> T {
        self.is_in_slow_lane.store(true, Relaxed);
        let result = turn.await;
        self.is_in_slow_lane.store(false, Relaxed);
        result
    }

    pub fn is_in_slow_lane(&self) -> bool {
        self.is_in_slow_lane.load(Relaxed)
    }

    pub fn request_bytes(&self) -> usize {
        self.request_bytes.load(Relaxed)
    }

    /// Waits for the memory that a request was short of.
    pub async fn wait_for_memory(&self, bytes: usize) {
        let (turn, is_large) = (self.work.cover(bytes), self.service.broker.memory.work.is_large(bytes));
        if is_large { self.in_slow_lane(turn).await } else { turn.await }
    }

    pub(super) fn adopt(&self, session: &Arc<ShareSession>) {
        let mut sessions = self.share_sessions.lock();
        sessions.retain(|session| session.strong_count() > 0);
        sessions.push(Arc::downgrade(session));
    }

    /// Whether its requests have kept the thread for long enough. If so, a new turn begins.
    pub fn ends_turn(&self) -> bool {
        let is_over = self.turn_bytes.load(Relaxed) >= TURN_BYTES;
        if is_over {
            self.turn_bytes.store(0, Relaxed);
        }
        is_over
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        if self.service.is_stopping() {
            return;
        }
        for session in self.share_sessions.get_mut().iter().filter_map(Weak::upgrade) {
            // No one is left to be told.
            let _ = self.service.broker.close_share_session(&session);
        }
    }
}

/// One request.
#[derive(Clone)]
pub struct Call {
    pub client: Arc<Client>,
    pub version: i16,
    pub correlation_id: i32,
    /// It shares the request's frame, so copy it to keep it.
    pub client_id: StrBytes,
    pub(super) check: Check,
    pub(super) venue: Venue,
    /// The cluster as the request found it.
    pub(super) routing: Routing,
    /// If set, it is the answer to every question of rights, so the request has no effect.
    pub(super) refusal: Option<ResponseError>,
    pub(super) frame_bytes: usize,
    /// About what it takes in memory, decoded.
    pub(super) cost_bytes: usize,
}

impl Call {
    pub fn broker(&self) -> &Broker {
        &self.client.service.broker
    }
}

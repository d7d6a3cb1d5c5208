//! Telling the operator what a listener's clients were denied, without flooding the log.

use std::net::SocketAddr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI64, AtomicU64};

use crate::acl::{Operation, Principal, Resource};

/// A client that is denied tends to ask again at once.
const INTERVAL_MS: i64 = 100;

#[derive(Default)]
pub struct DenialLog {
    next_line_ms: AtomicI64,
    unlogged: AtomicU64,
}

impl DenialLog {
    #[cold]
    pub fn note(
        &self,
        (principal, client): (&Principal, SocketAddr),
        operation: Operation,
        resource: Resource<'_>,
        now_ms: i64,
    ) {
        let advance = |next_ms| (now_ms >= next_ms).then_some(now_ms + INTERVAL_MS);
        if self.next_line_ms.fetch_update(Relaxed, Relaxed, advance).is_err() {
            self.unlogged.fetch_add(1, Relaxed);
            return;
        }
        let unlogged = Some(self.unlogged.swap(0, Relaxed)).filter(|count| *count > 0);
        tracing::info!(%principal, %client, unlogged, "denied {operation:?} on {resource}");
    }
}

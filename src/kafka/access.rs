//! Authorization of requests.
//!
//! Each request's module declares a [`Check`], without which the table of requests does not compile. Its handler
//! asks through [`Call`], since Kafka answers a denial for each topic or group on its own.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use kafka_protocol::ResponseError;

use super::reply::{Awaiting, Work};
use super::{Call, Client, Reply};
use crate::acl::{Kind, Operation, Resource};
use crate::catalog::Refusal;
use crate::store::{Position, QueueId};

/// Every right that a request's handler may ask about.
#[derive(Clone, Copy)]
pub struct Check(pub &'static [(Operation, Kind)]);

impl Check {
    /// For a request that anybody may send.
    pub const NONE: Check = Check(&[]);
}

impl Call {
    /// For leaving something out of a list, or a right that another may replace. A denial is not logged.
    pub fn has_right(&self, operation: Operation, resource: Resource<'_>) -> bool {
        let right = (operation, resource.kind());
        debug_assert!(self.check.0.contains(&right), "the request's CHECK lacks {right:?}");
        self.refusal.is_none() && self.client.rights().allow(operation, resource)
    }

    pub fn may(&self, operation: Operation, resource: Resource<'_>) -> bool {
        let is_allowed = self.has_right(operation, resource);
        if !is_allowed && self.refusal.is_none() {
            let (client, now_ms) = (&self.client, self.broker().clock.steady_ms());
            client.session.gate.denials.note(
                (client.principal(), client.address),
                operation,
                resource,
                now_ms,
            );
        }
        is_allowed
    }

    /// It also fails for a group or a transactional id that the request should have gone elsewhere for.
    pub fn require(&self, operation: Operation, resource: Resource<'_>) -> Result<(), ResponseError> {
        if self.may(operation, resource) {
            self.require_venue(resource)
        } else {
            Err(self.refusal.unwrap_or_else(|| resource.denial()))
        }
    }

    /// Either right will do. It is the lack of the second that is logged and told.
    pub fn require_either(
        &self,
        broad: (Operation, Resource<'_>),
        (operation, resource): (Operation, Resource<'_>),
    ) -> Result<(), ResponseError> {
        if self.has_right(broad.0, broad.1) { Ok(()) } else { self.require(operation, resource) }
    }

    /// Like [`Call::require`], for a reply that has room to say which right is lacking.
    pub fn require_telling(&self, operation: Operation, resource: Resource<'_>) -> Result<(), Refusal> {
        self.require(operation, resource).map_err(|error| {
            self.explain(error, || {
                format!("{} may not {operation:?} the {resource}.", self.client.principal())
            })
        })
    }

    /// Puts words to an error of [`Call::require`]. `denial` has those for a lack of rights.
    pub fn explain(&self, error: ResponseError, denial: impl FnOnce() -> String) -> Refusal {
        match error {
            ResponseError::NotCoordinator => Refusal::new(error, "This broker is not the coordinator."),
            _ if self.refusal.is_some() => {
                Refusal::new(error, "The replica set has no master, or too few replicas to commit a change.")
            }
            _ => Refusal::new(error, denial()),
        }
    }
}

/// Makes a reply wait until the ACLs that decided it are committed.
pub(super) fn after_acls(client: &Arc<Client>, reply: Reply) -> Reply {
    if client.rights().is_unlimited() {
        return reply;
    }
    let wait = |work: Work| -> Work {
        let client = client.clone();
        Box::pin(async move {
            let frame = work.await;
            client.service.broker.store.committed(acls_changed_at(&client)).await;
            frame
        })
    };
    match reply {
        Reply::After(position, frame) => Reply::After(position.max(acls_changed_at(client)), frame),
        Reply::Awaiting(reply) => {
            Reply::Awaiting(Awaiting { committed: reply.committed.max(acls_changed_at(client)), ..reply })
        }
        Reply::Later(work) => Reply::Later(wait(work)),
        Reply::Writing(work) => Reply::Writing(wait(work)),
    }
}

/// It takes the store's lock only until a change is known to be committed.
fn acls_changed_at(client: &Client) -> Position {
    let (revision, store) = (client.rights().revision(), &client.service.broker.store);
    if client.committed_acl_revision.load(Relaxed) == revision {
        return Position(0);
    }
    let position = store.lock().changed_at(QueueId::CATALOG);
    if store.is_committed(position) {
        client.committed_acl_revision.store(revision, Relaxed);
    }
    position
}

/// Puts the outcomes of the items that were allowed back among the denials of the others.
pub(super) fn among_denials<T, E>(
    verdicts: impl IntoIterator<Item = Result<(), E>>,
    outcomes: impl IntoIterator<Item = Result<T, E>>,
) -> Vec<Result<T, E>> {
    let mut outcomes = outcomes.into_iter();
    verdicts
        .into_iter()
        .filter_map(|verdict| verdict.map_or_else(|it| Some(Err(it)), |()| outcomes.next()))
        .collect()
}

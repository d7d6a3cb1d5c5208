//! What the request handlers know of the cluster: who leads each set, and whether this node does.

use std::sync::Arc;

use tokio::sync::watch;

use super::View;
use super::link::Caller;
use crate::batch::Epoch;

/// A broker's handle on its cluster.
#[derive(Clone)]
pub struct Peers {
    pub routes: watch::Receiver<Arc<Routes>>,
    pub caller: Arc<Caller>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Routes {
    /// It may name this node as a master a moment before it serves, or after it has stopped.
    pub view: Arc<View>,
    /// Set while this node serves as the master of its set. Only then may it append, or read for a client.
    ///
    /// A request that found it set may rely on it to its end: a master that steps down answers or drops every request
    /// before its store stops taking appends, and is then closed and opened again.
    pub mastery: Option<Mastery>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mastery {
    pub epoch: Epoch,
    /// The members that keep up now, with this node. The view's in-sync set may still list a silent one.
    pub in_sync: Vec<i32>,
    /// Whether enough of them do for a write to be committed.
    pub can_commit: bool,
}

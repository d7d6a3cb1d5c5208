//! What a member has in every role: its host, its view, its promises and its clock.

use std::sync::Arc;

use bytes::Bytes;

use super::letter::Message;
use super::{Host, Letter, Profile, Result};
use crate::batch::Epoch;
use crate::cluster::{Ballot, Node, ReplicaSet, View};
use crate::store::{Pledge, Purpose, Store};

pub(super) struct Post<H> {
    pub host: H,
    pub profile: Profile,
    pub view: Arc<View>,
    /// The member's own time, which stands nearly still while the member does.
    pub now_ms: i64,
    /// Since the broker was opened, it has had all that its set had committed.
    pub is_current: bool,
    /// As it is on the disk.
    pledge: Pledge,
    outer_ms: i64,
}

impl<H: Host> Post<H> {
    pub fn new(host: H, profile: Profile, view: View, outer_ms: i64) -> Self {
        let pledge = host.store().pledge();
        Self { host, profile, view: Arc::new(view), now_ms: 0, is_current: false, pledge, outer_ms }
    }

    /// A member that was paused, or waited for its disk, could hear nobody. It must not take that for their silence.
    pub fn set_clock(&mut self, outer_ms: i64) {
        self.now_ms += (outer_ms - self.outer_ms).clamp(0, self.profile.session_ms() / 4);
        self.outer_ms = outer_ms;
    }

    pub fn store(&self) -> &Store<H::Machine> {
        self.host.store()
    }

    pub fn set(&self) -> Option<&ReplicaSet> {
        self.view.sets.get(&self.profile.node.set)
    }

    pub fn node(&self) -> Node {
        Node { is_serving: self.host.is_serving(), ..self.profile.node.clone() }
    }

    pub fn pledge(&self) -> Pledge {
        self.pledge
    }

    /// Returns once it is durable.
    pub fn promise(&mut self, pledge: Pledge) -> Result<()> {
        if pledge != self.pledge {
            self.store().set_pledge(pledge)?;
            self.pledge = pledge;
        }
        Ok(())
    }

    /// The same for a later fence, which makes the ballot a vote. Nothing may be feeding the log.
    pub fn vote(&mut self, pledge: Pledge) -> Result<()> {
        assert!(pledge.fence > self.pledge.fence, "a fence never goes back");
        self.store().sync_for(Purpose::LogBeforeVote)?;
        self.promise(pledge)
    }

    pub fn become_current(&mut self) -> Result<()> {
        self.is_current = true;
        self.promise(Pledge { was_current: true, ..self.pledge })
    }

    pub fn last_epoch(&self) -> Option<Epoch> {
        self.host.epochs().last().map(|start| start.epoch)
    }

    pub fn ballot(&self) -> Ballot {
        let (end, was_cut) = (self.store().written_position(), self.store().was_cut() && !self.is_current);
        Ballot { fence: self.pledge.fence, last_epoch: self.last_epoch(), end, was_cut }
    }

    pub fn reopen(&mut self) -> Result<()> {
        let needs_copy = self.store().needs_copy();
        self.is_current = false;
        self.host.reopen().map(|()| self.store().set_needs_copy(needs_copy))
    }

    pub fn send(&mut self, to: i32, message: Message) {
        self.send_with(to, message, Bytes::new());
    }

    pub fn send_with(&mut self, to: i32, message: Message, payload: Bytes) {
        if let Some(node) = self.view.nodes.get(&to) {
            let letter = Letter { from: self.profile.id, set: self.profile.node.set, to, message };
            self.host.send(&node.address, letter, payload);
        }
    }
}

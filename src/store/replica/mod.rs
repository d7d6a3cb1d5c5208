//! What a store does as a member of a replica set: it ships its log or takes in another's, and gives up a tail that
//! was never committed. Who is the master is not its concern.
//!
//! A member's log can be cut anywhere from the **relied** position on. Whatever could not be undone by a cut, which is
//! a checkpoint, a rewrite or a record index, first waits for its grounds to be committed and moves that position.
//!
//! A start shows in the queues all that it recovered, committed or not. So only a master, which commits all that it
//! inherits before it serves, may read them for a client.

mod inbound;
mod membership;
pub(super) mod orders;
mod outbound;
mod staging;
mod wound;

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

pub use self::inbound::Inbound;
pub use self::membership::Pledge;
pub(super) use self::membership::{Membership, Order};
pub use self::staging::Staging;
pub use self::wound::Wound;
use super::error::{Result, StoreError};
use super::files::Files;
use super::fs::Fs;
use super::meta::{Identity, Meta};
use super::purpose::Purpose;
use super::segments::LogView;
use super::{Machine, Position, Store, directory};
use crate::settings::StoreSettings;

/// How much of the log's tail the cleaner leaves as it was written, for a replica that lacks it.
#[derive(Clone, Copy)]
pub struct Sparing {
    pub max_bytes: u64,
    pub max_age_ms: i64,
}

#[derive(Default)]
pub(super) struct Sharing {
    sparing: OnceLock<Sparing>,
    /// Every replica has the log up to here.
    spared: AtomicU64,
    /// One that got a copy of the log goes on from here, however long that took.
    pinned: Mutex<Option<Position>>,
    /// It leads, and has too few replicas to commit.
    is_stalled: AtomicBool,
    /// The last start cut off a torn write.
    was_cut: bool,
    needs_copy: AtomicBool,
}

impl Sharing {
    pub fn new(was_cut: bool) -> Self {
        Self { was_cut, ..Self::default() }
    }
}

impl<M: Machine> Store<M> {
    pub fn is_member(&self) -> bool {
        self.meta.lock().membership().is_some()
    }

    /// Makes this a member's store for good, if it is not yet. Nothing may have been appended since it was opened.
    pub fn join(&self, sparing: Sparing) -> Result<()> {
        self.sharing.sparing.get_or_init(|| sparing);
        if !self.is_member() {
            let end = self.stop_leading();
            self.limit_commits(end);
            self.meta.lock().set_membership(Membership::joining_at(end))?;
        }
        Ok(())
    }

    fn membership(&self) -> Membership {
        self.meta.lock().membership().expect("only a member is asked")
    }

    pub fn pledge(&self) -> Pledge {
        self.membership().pledge
    }

    /// Returns once it is durable.
    pub fn set_pledge(&self, pledge: Pledge) -> Result<()> {
        change(&mut self.meta.lock(), |membership| Membership { pledge, ..membership })
    }

    /// Where its log ended when it was last a lone broker's.
    pub fn joined_at(&self) -> Position {
        self.membership().joined_at
    }

    pub fn relied_position(&self) -> Position {
        self.membership().relied
    }

    pub fn was_cut(&self) -> bool {
        self.sharing.was_cut
    }

    /// From now on only another's entries are appended. Returns the end of the log.
    pub fn stop_leading(&self) -> Position {
        let mut state = self.state.lock();
        state.is_leading = false;
        state.tail.end
    }

    /// Orders the next start to cut the log here. Returns false if too much rests on what follows.
    pub fn order_cut(&self, position: Position) -> Result<bool> {
        let meta = &mut *self.meta.lock();
        let is_possible = meta.membership().is_some_and(|it| it.relied <= position);
        if is_possible {
            change(meta, |membership| Membership { order: Some(Order::Cut(position)), ..membership })?;
        }
        Ok(is_possible)
    }

    /// Makes sure that all that is appended stays, or fails with [`StoreError::Interrupted`].
    pub(super) fn rely_on_all(&self, purpose: Purpose) -> Result<()> {
        let end = self.lock().end();
        self.sync_for(purpose)?;
        self.rely_on_synced(end)
    }

    pub(super) fn rely_on_synced(&self, position: Position) -> Result<()> {
        self.require_commit(position)?;
        let meta = &mut *self.meta.lock();
        match meta.membership() {
            None => Ok(()),
            Some(Membership { order: Some(_), .. }) => Err(StoreError::Interrupted),
            Some(_) => change(meta, |it| Membership { relied: it.relied.max(position), ..it }),
        }
    }

    /// In a set, waits a while for a commit, and then fails with [`StoreError::Interrupted`].
    pub(super) fn require_commit(&self, position: Position) -> Result<()> {
        let is_granted = || position <= self.commits.limit().max(self.committed_position());
        if self.bells.wait_until(is_granted) { Ok(()) } else { Err(StoreError::Interrupted) }
    }

    /// Notes how far every replica has the log.
    pub fn spare_from(&self, position: Position) {
        self.sharing.spared.store(position.0, Relaxed);
    }

    /// Spares the log from here on beyond the limits of [`Sparing`], unless the disk is low.
    pub fn pin_from(&self, position: Option<Position>) {
        *self.sharing.pinned.lock() = position;
    }

    pub fn set_stalled(&self, is_stalled: bool) {
        self.sharing.is_stalled.store(is_stalled, Relaxed);
    }

    pub(super) fn is_stalled(&self) -> bool {
        self.sharing.is_stalled.load(Relaxed)
    }

    pub fn spared_position(&self) -> Position {
        Position(self.sharing.spared.load(Relaxed))
    }

    /// How many of the oldest sealed segments the cleaner may rewrite.
    pub(super) fn cleanable_segments(&self, log: &LogView, now_ms: i64) -> usize {
        let (committed, pinned) = (self.committed_position(), *self.sharing.pinned.lock());
        let sparing = self.sharing.sparing.get().filter(|_| !self.is_disk_low());
        let cleanable = log.sealed.iter().take_while(|segment| {
            let end = segment.seal.end;
            let is_spared = |limits: &Sparing| {
                let is_recent = committed.since(end) < limits.max_bytes
                    && now_ms.saturating_sub(segment.summary().times.newest_ms) < limits.max_age_ms;
                segment.data.header.is_original()
                    && (end > self.spared_position() && is_recent || pinned.is_some_and(|from| end > from))
            };
            end <= committed && !sparing.is_some_and(is_spared)
        });
        cleanable.count()
    }
}

/// Makes a stopped member's store a lone broker's. Returns false if it is one already.
///
/// It gets another disk id, since it forgets its fence, and must never again pass for the member that it was.
pub fn detach(settings: &StoreSettings, fs: Arc<dyn Fs>, disk_id: u128) -> Result<bool> {
    let files = Files::new(fs);
    let _claim = directory::claim_existing(&files, settings)?;
    let Some(meta) = Meta::open(&files, &settings.root)?.filter(|meta| meta.membership().is_some()) else {
        return Ok(false);
    };
    Meta::create(
        &files,
        &settings.root,
        Identity { disk_id, ..meta.identity().clone() },
        meta.synced_mark(),
    )?;
    Ok(true)
}

fn change(meta: &mut Meta, change: impl FnOnce(Membership) -> Membership) -> Result<()> {
    meta.set_membership(change(meta.membership().expect("only a member is asked")))
}

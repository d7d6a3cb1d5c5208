//! The `meta` file: whose disk this is, how far its log is known to be on it, and what it owes its replica set.
//!
//! The identity is written once. The synced mark alternates between two slots, so a torn update leaves
//! the previous one. The mark may lag the truth, and is never ahead of it.

use std::path::{Path, PathBuf};

use bytes::{Buf, BufMut};

use super::Position;
use super::block::{self, BLOCK_BYTES, Format};
use super::error::{Result, StoreError};
use super::files::{Files, NamedFile};
use super::fs::Access;
use super::purpose::Purpose;
use super::replica::Membership;
use crate::batch::Epoch;

const IDENTITY: Format = Format { magic: *b"TRNKmeta", version: 1, name: "identity" };
const SLOT: Format = Format { magic: *b"TRNKmark", version: 1, name: "synced mark" };

/// Which log a file is part of.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LogId {
    pub cluster_id: String,
    /// The replica set. A lone broker is set zero.
    pub set: u32,
}

impl LogId {
    pub(super) fn put(&self, body: &mut Vec<u8>) {
        block::put_text(body, &self.cluster_id);
        body.put_u32_le(self.set);
    }

    pub(super) fn get(body: &mut &[u8]) -> Result<Self, bytes::TryGetError> {
        Ok(Self { cluster_id: block::get_text(body)?, set: body.try_get_u32_le()? })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identity {
    pub log: LogId,
    pub node_id: i32,
    /// Random, and new for every data directory.
    pub disk_id: u128,
}

#[derive(Clone, Copy)]
struct Slot {
    sequence: u64,
    synced: Position,
    /// `None` for a lone broker.
    membership: Option<Membership>,
}

impl Slot {
    fn block_number(sequence: u64) -> u64 {
        1 + sequence % 2
    }

    fn write(&self, file: &NamedFile) -> Result<()> {
        let block = SLOT.encode(|body| {
            body.put_u64_le(self.sequence);
            body.put_i32_le(Membership::fenced_epoch(self.membership).0);
            body.put_u64_le(self.synced.0);
            Membership::put(self.membership, body);
        });
        file.write_at(&block, Self::block_number(self.sequence) * BLOCK_BYTES)
    }

    fn read(file: &NamedFile, number: u64) -> Result<Self> {
        SLOT.read(file, number, |body| {
            let (sequence, fenced_epoch) = (block::get_count(body)?, Epoch(body.try_get_i32_le()?));
            let synced = Position(block::get_count(body)?);
            Ok(Self { sequence, synced, membership: Membership::get(fenced_epoch, body)? })
        })
    }
}

pub struct Meta {
    file: NamedFile,
    identity: Identity,
    slot: Slot,
    /// An update failed, so either slot may be the one that a start finds.
    has_failed: bool,
}

impl Meta {
    pub fn path(root: &Path) -> PathBuf {
        root.join("meta")
    }

    pub fn create(files: &Files, root: &Path, identity: Identity, synced: Position) -> Result<Self> {
        let draft = files.draft(&Self::path(root))?;
        let block = IDENTITY.encode(|body| {
            identity.log.put(body);
            body.put_i32_le(identity.node_id);
            body.put_u128_le(identity.disk_id);
        });
        draft.write_at(&block, 0)?;
        let slot = Slot { sequence: 1, synced, membership: None };
        Slot { sequence: 0, ..slot }.write(&draft)?;
        slot.write(&draft)?;
        let file = draft.finish(Purpose::MetaBytes)?.install(Purpose::MetaName)?;
        Ok(Self { file, identity, slot, has_failed: false })
    }

    pub fn open(files: &Files, root: &Path) -> Result<Option<Self>> {
        let Some(file) = files.open_if_exists(&Self::path(root), Access::Write)? else { return Ok(None) };
        let identity = IDENTITY.read(&file, 0, |body| {
            let log = LogId::get(body)?;
            Ok(Identity { log, node_id: body.try_get_i32_le()?, disk_id: body.try_get_u128_le()? })
        })?;
        let slots =
            [block::unless_damaged(Slot::read(&file, 1))?, block::unless_damaged(Slot::read(&file, 2))?];
        match slots.into_iter().flatten().max_by_key(|slot| slot.sequence) {
            Some(slot) => Ok(Some(Self { file, identity, slot, has_failed: false })),
            None => Err(StoreError::damaged(file.path(), None, "both copies of its synced mark are bad")),
        }
    }

    /// That of a directory which holds a log.
    pub fn open_existing(files: &Files, root: &Path) -> Result<Self> {
        Self::open(files, root)?.ok_or_else(|| Self::missing(root))
    }

    pub fn missing(root: &Path) -> StoreError {
        StoreError::damaged(&Self::path(root), None, "it is missing, but a log exists")
    }

    pub fn identity(&self) -> &Identity {
        &self.identity
    }

    pub fn synced_mark(&self) -> Position {
        self.slot.synced
    }

    /// Makes the slot that was read durable. After a failed sync it may be in the page cache alone, and
    /// the next update would then put the only good one at risk.
    pub fn settle(&self) -> Result<()> {
        self.slot.write(&self.file)?;
        self.file.sync(Purpose::MarkAsFound)
    }

    /// A start needs only one of the two.
    pub fn verify_slots(&self) -> Result<()> {
        [1, 2].into_iter().try_for_each(|number| Slot::read(&self.file, number).map(drop))
    }

    /// Writes over a slot that is bad. The other must have been settled.
    pub fn mend_slots(&mut self) -> Result<()> {
        if self.verify_slots().is_err() {
            self.slot.sequence += 1;
            self.settle()?;
        }
        Ok(())
    }

    pub fn advance_mark(&mut self, synced: Position) -> Result<()> {
        if synced > self.slot.synced { self.put(Slot { synced, ..self.slot }, Purpose::Mark) } else { Ok(()) }
    }

    pub fn membership(&self) -> Option<Membership> {
        self.slot.membership
    }

    pub fn set_membership(&mut self, membership: Membership) -> Result<()> {
        if Some(membership) == self.slot.membership {
            Ok(())
        } else {
            self.replace(membership, self.slot.synced)
        }
    }

    /// Writes both slots, since a start takes damage to one for a torn update, and goes by the other.
    pub fn replace(&mut self, membership: Membership, synced: Position) -> Result<()> {
        let slot = Slot { synced, membership: Some(membership), ..self.slot };
        let written = (0..2).try_for_each(|_| self.put(slot, Purpose::Membership));
        self.has_failed |= written.is_err();
        written.map_err(|error| StoreError::Undecided(Box::new(error)))
    }

    fn put(&mut self, slot: Slot, purpose: Purpose) -> Result<()> {
        if self.has_failed {
            return Err(StoreError::Poisoned);
        }
        let slot = Slot { sequence: self.slot.sequence + 1, ..slot };
        slot.write(&self.file)?;
        self.file.sync(purpose)?;
        self.slot = slot;
        Ok(())
    }
}

//! What each sync is for. Every one in the store names its own purpose, and a simulated disk can have any one left out.
//!
//! `tests/model/syncs.rs` leaves out each in turn and must then find a fault, unless its text here begins with
//! "Not for durability". So a sync cannot be added without either a failing run or a reason.

macro_rules! purposes {
    ($($(#[doc = $line:literal])+ $name:ident,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Purpose {
            $($(#[doc = $line])+ $name,)*
        }

        #[cfg(feature = "unstable")]
        impl Purpose {
            /// Each with its text.
            pub const ALL: &[(Purpose, &str)] = &[$((Self::$name, concat!($($line),+)),)*];
        }
    };
}

purposes! {
    // The log.
    /// A commit group, before it is acknowledged.
    Commit,
    /// The rest of a segment, before its successor exists. Later commits sync only the successor.
    Roll,
    /// A new segment's header, before its name says that it has one.
    SegmentBytes,
    /// A new segment's name, before anything in it is acknowledged.
    SegmentName,
    /// Not for durability: a start finds a segment's end from its successor too. But only a seal shows that there
    /// was a successor, and so tells a lost last file from the end of the log.
    Seal,
    /// The synced mark, before its other slot is written.
    Mark,

    // A start.
    /// The name of the data directory, and of those above it that are new.
    Root,
    /// The identity, before its name says that the directory has one.
    MetaBytes,
    /// The name of a `meta` that a repair made again. A first start syncs that directory once more anyway.
    MetaName,
    /// The name of a directory that the settings put outside the data directory.
    OuterDirectory,
    /// The names in the data directory: new ones, and those that a killed run left in the page cache.
    RootNames,
    /// The names of segments that a killed run left in the page cache.
    LogNames,
    /// The name of the directory that takes bytes which leave the log.
    SetAsideDirectory,
    /// A copy of such bytes, before they leave it.
    SetAsideBytes,
    /// That copy's name.
    SetAsideName,
    /// What was found past the synced mark, before the mark moves over it.
    RecoveredTail,
    /// The slot of the mark that was read, before the other is written. It may have been in the page cache alone.
    MarkAsFound,
    /// The record that starts an epoch, before a client can learn its number.
    EpochStart,

    // Derived files.
    /// Not for durability: an index's pages have checksums, and one that fails is rebuilt. That reads a whole segment,
    /// and would hold up the first fetch after a power cut.
    IndexBytes,
    /// Not for durability: a lost index is rebuilt. But the one that it replaced must not come back, since an
    /// interrupted rewrite and its second attempt have the same generation.
    IndexName,
    /// Not for durability: it spares a start the rebuilding of every key and timer index.
    RecordIndexDirectory,
    /// The deliveries and deletions that a key or timer index leaves out, before it does so for good.
    LogBeforeRecordIndex,
    /// Not for durability: a bad page is rebuilt from the log, but delayed records would wait for that.
    RecordIndexBytes,
    /// Not for durability: a lost file is rebuilt from the log, but delayed records would wait for that.
    RecordIndexName,
    /// All that is appended, at a clean stop. A checkpoint that was found damaged no longer sees to it.
    LogBeforeSealing,
    /// The log up to a checkpoint, before the checkpoint counts.
    LogBeforeCheckpoint,
    /// Not for durability: without a checkpoint, a start reads the whole log. This and the next two bound its time,
    /// and keep the state of producers whose batches are gone.
    CheckpointBytes,
    /// Not for durability: with an earlier checkpoint, a start reads more of the log, or all of it after a rewrite.
    CheckpointName,
    /// Not for durability: without its last increments, a checkpoint is an earlier one.
    CheckpointIncrement,

    // The cleaner.
    /// Not for durability: it carries out a roll on a quiet log, so that the segment can be sealed and cleaned.
    CleanerRoll,
    /// Whatever made a batch dead, before the batch goes.
    LogBeforeRewrite,
    /// A rewritten segment, before it takes the old one's name.
    RewriteBytes,
    /// That name, before the old files are removed or shortened.
    RewriteName,
    /// The removal of the other files that it covers, before they are shortened.
    CoveredRemoved,

    // A member of a replica set.
    /// Its fence before it votes, and an order before the log is changed on it.
    Membership,
    /// Its log, before it votes with its length.
    LogBeforeVote,
    /// The segment that a cut ends in, before the order goes.
    CutBytes,
    /// The removal of files on an order, before the order goes.
    CutNames,
    /// Each file of a copy of the master's log, before the order to switch to it.
    StagedBytes,
    /// Their names, before that order.
    StagedNames,
    /// Their final names, before the order goes.
    AdoptedNames,
    /// Not for durability: a peer's bytes over damaged ones. If they are lost, the damage is met and mended again.
    Mended,

    // The controller.
    /// The name of its directory, and of those above it that are new.
    SideDirectory,
    /// Its votes and its log, before they take the place of the earlier ones.
    SideBytes,
    /// That name, before another controller is told of them.
    SideName,

    // A repair.
    /// The segment that makes up for what is lost, before it has its name.
    SuccessorBytes,
    /// That name, before the damage goes.
    SuccessorName,
    /// The removal of the checkpoint, which speaks of the lost entries.
    CheckpointRemoved,
    /// A repaired segment, before it takes the damaged one's name.
    RepairedBytes,
    /// That name, before the repair reports success.
    RepairedName,
    /// The removal of files that are no part of the log, before the repair reports success.
    StraysRemoved,
    /// The `meta` that a killed repair left in the page cache, before the next finds nothing to do.
    HealthyRootNames,
    /// The segments that a killed repair left in the page cache, before the next finds nothing to do.
    HealthyLogNames,

    // A backup.
    /// The names of the new directories above it.
    BackupDirectory,
    /// The mark that says it is unfinished, before anything else is there.
    BackupBegun,
    /// Each segment, before the mark goes.
    BackupBytes,
    /// The removal of the mark, before the backup reports success.
    BackupFinished,
}

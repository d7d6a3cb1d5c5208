//! The commands of `trunkline store`, and what becomes of a flipped bit or a bad sector anywhere in a store.

mod backup;
mod commands;
mod endings;
mod flips;
mod mending;
mod observe;
mod rig;
mod sectors;
mod snapshots;

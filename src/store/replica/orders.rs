//! Carrying out, at a start, the order that a member left in `meta`. It stays there until it is durably done, and
//! each step can be taken again, so a crash at any point harms nothing.

use super::staging::{staged_bases, staged_path};
use super::{Membership, Order};
use crate::settings::StoreSettings;
use crate::store::Position;
use crate::store::commit_log::header::{FIRST_PLACE, Seal};
use crate::store::error::Result;
use crate::store::files::{Files, parent_of, segment_path};
use crate::store::fs::Access;
use crate::store::index::RecordIndexes;
use crate::store::meta::Meta;
use crate::store::purpose::Purpose;

pub fn carry_out(files: &Files, settings: &StoreSettings, meta: &mut Meta) -> Result<()> {
    let Some(membership) = meta.membership() else { return Ok(()) };
    let dir = &settings.commit_log_dir;
    // What was read may be in the page cache alone, and a vote or a removal must not rest on that.
    meta.settle()?;
    while let Some(order) = meta.membership().and_then(|it| it.order) {
        let (next, mark) = match order {
            Order::Cut(end) => {
                cut(files, settings, end)?;
                (None, meta.synced_mark().min(end))
            }
            Order::Clear(end) => {
                files.remove(&settings.checkpoint_path)?;
                remove_from(files, settings, Position(0), Position(0))?;
                (Some(Order::Adopt(end)), end)
            }
            Order::Adopt(end) => {
                for base in staged_bases(files, dir)? {
                    files.rename(&staged_path(dir, base), &segment_path(dir, base))?;
                }
                files.sync_dir(dir, Purpose::AdoptedNames)?;
                (None, end)
            }
        };
        meta.replace(Membership { order: next, ..membership }, mark)?;
    }
    staged_bases(files, dir)?.into_iter().try_for_each(|base| files.remove(&staged_path(dir, base)).map(drop))
}

/// The segment that holds `end` becomes the open one. It was never rewritten, since nothing relied on its end.
fn cut(files: &Files, settings: &StoreSettings, end: Position) -> Result<()> {
    let bases = files.list_segments(&settings.commit_log_dir)?;
    let Some(&base) = bases.iter().rfind(|base| **base <= end) else { return Ok(()) };
    let file = files.open(&segment_path(&settings.commit_log_dir, base), Access::Write)?;
    Seal::write(None, &file)?;
    file.set_size(file.size()?.min(FIRST_PLACE + end.since(base)))?;
    file.sync(Purpose::CutBytes)?;
    remove_from(files, settings, base.plus(1), base)
}

/// Removes data files and indexes, each from a base on.
fn remove_from(files: &Files, settings: &StoreSettings, data: Position, indexes: Position) -> Result<()> {
    let [keys, timers] = RecordIndexes::dirs(settings);
    let mut changed = vec![parent_of(&settings.checkpoint_path), &settings.commit_log_dir];
    for dir in [&settings.commit_log_dir, &settings.consume_queue_dir, &keys, &timers] {
        let first = if *dir == settings.commit_log_dir { data } else { indexes };
        files.remove_segments(dir, |base| base >= first)?;
        // Whether or not anything was left to remove: a killed run may have done that.
        if !changed.contains(&dir.as_path()) && files.has_dir(dir)? {
            changed.push(dir);
        }
    }
    changed.into_iter().try_for_each(|dir| files.sync_dir(dir, Purpose::CutNames))
}

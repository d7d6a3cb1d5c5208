//! The state that a start would find, read without starting.

use super::{Progress, Stopped};
use crate::store::checkpoint::load::Verified;
use crate::store::checkpoint::records::Records;
use crate::store::commit_log::data_file::{DataFile, DataFiles};
use crate::store::commit_log::envelope::Entry;
use crate::store::commit_log::scan::scan_durable;
use crate::store::derived::{Derived, Site};
use crate::store::error::{Result, StoreError};
use crate::store::fs::Access;
use crate::store::meta::{Identity, Meta};
use crate::store::recovery::{Found, last_segment};
use crate::store::{Machine, Position, QueueId, QueueView};

pub struct StoredState<M: Machine> {
    pub identity: Identity,
    /// Where the log ends.
    pub end: Position,
    derived: Derived<M>,
}

impl<M: Machine> StoredState<M> {
    pub fn machine(&self) -> &M {
        &self.derived.machine
    }

    pub fn into_machine(self) -> M {
        self.derived.machine
    }

    /// Good for its offsets only.
    pub fn queue(&self, id: QueueId) -> QueueView {
        QueueView::new(id, &self.derived.queues.get(id).head, &Default::default())
    }

    /// When the last of a queue's delayed records is due, if any may be pending.
    pub fn pending_until_ms(&self, id: QueueId) -> Option<i64> {
        self.derived.queues.get(id).head.pending_until_ms(self.machine().delivered_before_ms())
    }
}

impl Stopped {
    /// Brings `machine` from empty to the end of the log. It fails on the damage that a start would fail on.
    pub fn load<M: Machine>(&self, machine: M, progress: &mut dyn Progress) -> Result<StoredState<M>> {
        let Self { files, settings, .. } = self;
        let meta = Meta::open_existing(files, &settings.root)?;
        let identity = meta.identity().clone();
        let Found { survey, checkpoint, mark } = Found::read(files, settings, &meta)?;
        let from = checkpoint.as_ref().map_or(Position(0), Verified::position);
        let data_files = DataFiles::new(files.clone(), &settings.commit_log_dir);
        let mut derived = Derived::new(machine);
        if let Some(checkpoint) = checkpoint {
            checkpoint.load_state(&mut derived, &data_files, &identity.log)?;
        }

        let replayed = &survey.closed[survey.closed.partition_point(|closed| closed.seal.end <= from)..];
        let open_bytes = survey.last.as_ref().map_or(0, |last| mark.since(last.base.max(from)));
        progress.begin(
            "Replaying the log",
            replayed.iter().map(|it| it.seal.end_place).sum::<u64>() + open_bytes,
        );
        let mut apply = |data: &DataFile, entry: &Entry<'_>| {
            progress.advance(entry.size as u64);
            // No checkpoint will be made of them.
            derived.records = Records::default();
            let applied = derived.apply(entry, Site { neighbour: Position(0), index: None });
            applied.map(drop).map_err(|what| StoreError::Newer { path: data.path.clone(), what })
        };
        for closed in replayed {
            let data = data_files.name(closed.header.clone());
            let places = closed.header.place_near(from)..closed.seal.end_place;
            scan_durable(&data, &files.open(&data.path, Access::Read)?, places, |entry| {
                apply(&data, &entry)
            })?;
        }
        let end = match survey.last.map(|last| data_files.name(last)) {
            Some(data) => {
                let (file, base) = (files.open(&data.path, Access::Read)?, data.header.base);
                last_segment::replay(&data, &file, from.max(base), mark.max(base), |entry| {
                    apply(&data, entry)
                })?
            }
            None => Position(0),
        };
        derived.settle(replayed.iter().any(|closed| !closed.header.is_original()));
        Ok(StoredState { identity, end, derived })
    }
}

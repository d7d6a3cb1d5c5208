//! Deciding all that a repair will do, from an inspection. Nothing is changed.

use super::inspection::Inspection;
use super::layout::Tile;
use super::remains::{self, Remains};
use super::report::Report;
use super::rewrite::Edit;
use super::transactions::{Losses, TransactionStatus};
use crate::batch::Epoch;
use crate::settings::StoreSettings;
use crate::store::Position;
use crate::store::error::{Result, StoreError};
use crate::store::files::Files;
use crate::store::fs::Access;
use crate::store::machine::{QueueState, Record};
use crate::store::meta::Identity;
use crate::store::offline::Progress;
use crate::store::recovery::last_segment;

/// What a repair asks of those who know what the log's records mean.
pub trait Mender {
    type QueueState: QueueState;

    /// The identity of a new directory. The log's own id, where a segment still has it, overrides this one's.
    fn new_identity(&self) -> Result<Identity>;

    /// Decides how to make the catalog whole. An error says why it cannot be, and nothing is changed.
    fn mend(&mut self, remains: &Remains) -> Result<Mending, String>;

    /// What a record of a transaction queue says, if it is a status.
    fn transaction_status(key: &[u8], value: Option<&[u8]>) -> Option<TransactionStatus>;
}

#[derive(Default)]
pub struct Mending {
    /// The epoch that the repair writes in. The first record must start it.
    pub epoch: Epoch,
    pub records: Vec<Record>,
    /// Catalog keys whose records must leave the log, because replay would stumble over them.
    pub retracted_keys: Vec<Vec<u8>>,
}

impl Inspection {
    /// Gives the tiles their edits, and returns what the new last segment is to hold.
    pub fn plan<M: Mender>(
        &mut self,
        files: &Files,
        settings: &StoreSettings,
        mender: &mut M,
        progress: &mut dyn Progress,
    ) -> Result<(Report, Mending)> {
        let mut report =
            Report { segments: self.tiles.len(), entries: self.tally.entries, ..Report::default() };
        if self.is_healthy() {
            return Ok((report, Mending::default()));
        }
        // More likely a wrong setting or a disk that is not mounted than the loss of the whole log.
        files.space(&settings.commit_log_dir)?;

        // As at a start, the checkpoint is of use only if all the log after it is as it was first written.
        let saved_at = self.tally.saved_at();
        let is_current = self.tiles.iter().all(|tile| tile.data.header.is_original() || tile.end <= saved_at);
        match self.checkpoint.take().filter(|_| is_current) {
            Some(it) => self.tally.consult::<M::QueueState>(it, &self.data_files, &self.identity.log)?,
            None => self.tally.forgo_checkpoint(),
        }
        let restored = self.tally.restored_records();
        let mut mending = mender
            .mend(&self.tally.remains(&restored, self.end()))
            .map_err(|reason| StoreError::BeyondRepair { path: settings.root.clone(), reason })?;
        report.damage = self.tiles.iter().chain(&self.strays).flat_map(Tile::damage).collect();
        report.restored_records = restored.len();
        report.lost_offsets = self.tally.lost_offsets();
        let untold = |tile: &Tile| tile.has_unlisted_losses && tile.end > self.tally.saved_at();
        report.has_untold_losses = self.tiles.iter().any(untold);
        if let Some(last) = self.tiles.last().filter(|last| last.is_open) {
            let file = files.open(&last.data.path, Access::Read)?;
            report.torn_bytes = last_segment::end_of_data(&file, last.end_place)? - last.end_place;
        }
        report.new_meta = self.meta.is_none().then(|| self.identity.clone());

        self.edit(self.tally.retractions(&mending.retracted_keys));
        self.mend_transactions::<M>(files, &restored, &mut report, progress)?;
        let standing = restored.into_iter().filter(|it| !remains::is_among(it, &mending.retracted_keys));
        mending.records.splice(1..1, standing);
        Ok((report, mending))
    }

    fn mend_transactions<M: Mender>(
        &mut self,
        files: &Files,
        restored: &[Record],
        report: &mut Report,
        progress: &mut dyn Progress,
    ) -> Result<()> {
        let Some(mut evidence) = self.tally.take_transactions().into_evidence() else { return Ok(()) };
        progress.begin("Tracing transactions", self.tiles.iter().map(|tile| tile.end_place).sum());
        for tile in &self.tiles {
            tile.revisit(files, |entry| {
                progress.advance(entry.size as u64);
                evidence.meet(&tile.data, &entry);
                if entry.envelope.queue.is_transaction()
                    && let Ok(records) = entry.batch.records()
                {
                    let statuses =
                        records.iter().flatten().filter_map(|it| M::transaction_status(it.key?, it.value));
                    statuses.for_each(|status| evidence.hear(entry.envelope.position, status));
                }
            })?;
        }
        let restored = restored.iter().filter(|record| record.queue.is_transaction());
        for status in restored.clone().filter_map(|it| M::transaction_status(&it.key, it.value.as_deref())) {
            evidence.hear(self.tally.saved_at(), status);
        }
        let mut latest = self.tally.transaction_records();
        latest.extend(restored.map(|record| (&record.key[..], record.value.as_deref())));
        let statuses = latest.into_iter().filter_map(|(key, value)| M::transaction_status(key, value));
        statuses.for_each(|status| evidence.hear_final(status));

        let losses = Losses {
            unlisted: self
                .tiles
                .iter()
                .filter(|it| it.has_unlisted_losses)
                .map(|it| it.data.header.base)
                .collect(),
            are_saved: !self.tiles.iter().any(|tile| tile.is_damaged() && tile.end > self.tally.saved_at()),
        };
        let insertions;
        (report.transactions, insertions) = evidence.conclude(&losses, |queue| self.tally.start_of(queue));
        insertions.offsets().for_each(|(queue, offset)| self.tally.note_insertion(queue, offset));
        self.edit(insertions.into_edits());
        Ok(())
    }

    fn edit(&mut self, edits: impl IntoIterator<Item = (Position, Edit)>) {
        for (base, edit) in edits {
            let number = self.tiles.partition_point(|tile| tile.end <= base);
            self.tiles[number].edits.push(edit);
        }
    }
}

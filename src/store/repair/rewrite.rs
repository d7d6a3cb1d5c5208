//! The two kinds of data file that a repair writes. Each appears whole, by a rename.

use std::ops::Range;

use super::layout::Tile;
use super::remains::Tally;
use crate::batch::{self, Builder, Epoch, Marks, Stamp};
use crate::settings::StoreSettings;
use crate::store::Position;
use crate::store::commit_log::envelope::Envelope;
use crate::store::commit_log::header::{FIRST_PLACE, Header, Seal};
use crate::store::error::Result;
use crate::store::files::{Appender, Files, segment_path};
use crate::store::fs::Access;
use crate::store::machine::Record;
use crate::store::offline::Progress;
use crate::store::purpose::Purpose;

/// Other bytes for a stretch of a data file.
pub struct Edit {
    pub places: Range<u64>,
    pub bytes: Vec<u8>,
}

/// Replaces a segment by one that lacks its holes. The entries keep their order and their positions.
pub fn rewrite(files: &Files, tile: &mut Tile, generation: u64, progress: &mut dyn Progress) -> Result<()> {
    let mut edits = std::mem::take(&mut tile.edits);
    edits.extend(tile.holes.iter().map(|hole| Edit { places: hole.places.clone(), bytes: Vec::new() }));
    edits.push(Edit { places: tile.end_place..tile.end_place, bytes: Vec::new() });
    edits.sort_by_key(|edit| (edit.places.start, edit.places.end));

    let old = files.open_if_exists(&tile.data.path, Access::Read)?;
    let draft = files.draft(&tile.data.path)?;
    let (mut appender, mut place) = (Appender::at(FIRST_PLACE), FIRST_PLACE);
    for Edit { places, bytes } in edits {
        if let Some(old) = &old {
            old.read_pieces(place..places.start, |kept, _| {
                progress.advance(kept.len() as u64);
                appender.append(&draft, kept)
            })?;
        }
        appender.append(&draft, &bytes)?;
        place = place.max(places.end);
    }
    appender.flush(&draft)?;
    Header { generation, ..tile.data.header.clone() }.write(&draft)?;
    Seal::write(Some(Seal { end: tile.end, end_place: appender.place() }), &draft)?;
    draft.finish(Purpose::RepairedBytes)?.install(Purpose::RepairedName).map(drop)
}

/// Writes the log's new last segment, and returns where it ends.
///
/// After the records comes an empty batch for each queue that lost its last ones. It keeps the queue's end
/// where it was, so that no offset comes to name a second record.
pub fn write_successor(
    files: &Files,
    settings: &StoreSettings,
    header: &Header,
    tally: &mut Tally,
    epoch: Epoch,
    records: Vec<Record>,
) -> Result<Position> {
    let draft = files.draft(&segment_path(&settings.commit_log_dir, header.base))?;
    let (mut appender, time_ms) = (Appender::at(FIRST_PLACE), tally.time_ms);
    let mut append = |queue, base_offset, batch: &[u8]| {
        let (position, mut entry) = (header.position_near(appender.place()), Vec::new());
        let envelope =
            Envelope { position, queue, epoch, time_ms, unit_continues: false, marks: Marks::NONE };
        envelope.encode(batch, Stamp { base_offset, epoch }, &mut entry);
        appender.append(&draft, &entry)
    };
    for Record { queue, key, value } in records {
        let mut builder = Builder::new(time_ms);
        builder.push(Some(&key), value.as_deref());
        append(queue, tally.take_offsets(queue, 1), &builder.finish())?;
    }
    for (queue, end) in tally.lost_ends() {
        let base_offset = end.plus(-1);
        append(queue, base_offset, &batch::emptied(Stamp { base_offset, epoch }, 0, time_ms))?;
    }
    appender.flush(&draft)?;
    header.write(&draft)?;
    Seal::write(None, &draft)?;
    draft.finish(Purpose::SuccessorBytes)?.install(Purpose::SuccessorName)?;
    Ok(header.position_near(appender.place()))
}

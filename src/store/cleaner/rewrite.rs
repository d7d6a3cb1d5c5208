//! Rewriting neighbouring segments as one clustered segment over the same positions.
//!
//! The new data file takes the name of the first, and that rename is the commit. Before it, a crash leaves
//! the old files and perhaps an index that does not match them, which is rebuilt. After it, the new file's
//! higher generation is the durable order to remove the others.

use std::sync::Arc;

use super::Pace;
use super::runs::{part_from, standing};
use super::spent::Reaping;
use super::window::Window;
use crate::batch::{Batch, Stamp};
use crate::store::Store;
use crate::store::commit_log::data_file::DataFile;
use crate::store::commit_log::envelope::{Entry, Envelope};
use crate::store::commit_log::header::{FIRST_PLACE, Header, MAX_FILE_BYTES, Seal};
use crate::store::consume_queue::Listing;
use crate::store::consume_queue::sealed::{Run, Times};
use crate::store::error::{Result, StoreError};
use crate::store::files::{Appender, Draft, segment_path};
use crate::store::fs::Advice;
use crate::store::machine::Machine;
use crate::store::purpose::Purpose;
use crate::store::read::spans::Piece;
use crate::store::segments::SealedSegment;

/// How much is written between two looks at the free space.
const MAX_UNCHECKED_BYTES: u64 = 16 << 20;

/// This much of the new file may still be on its way to the disk. The rest must not push recent data out of
/// the page cache.
const CACHED_BYTES: u64 = 4 << 20;

/// What becomes of a batch that lies at or after its queue's start.
pub enum Fate {
    Keep,
    Replace(Vec<u8>),
    Drop,
}

/// The new data file as it grows.
struct Output {
    draft: Draft,
    appender: Appender,
    index: Vec<Listing>,
    times: Option<Times>,
    encoded: Vec<u8>,
    /// The place below which the page cache has been told to let go.
    released: u64,
}

impl Output {
    fn push(&mut self, envelope: Envelope, batch: Batch<'_>) -> Result<()> {
        // The whole file is committed at once, so it has no units.
        let envelope = Envelope { unit_continues: false, ..envelope };
        self.encoded.clear();
        envelope.encode(
            batch.bytes(),
            Stamp { base_offset: batch.base_offset(), epoch: batch.epoch() },
            &mut self.encoded,
        );
        let entry = Entry { envelope, batch, place: self.appender.place(), size: self.encoded.len() };
        if entry.place + entry.size as u64 > MAX_FILE_BYTES {
            return Err(StoreError::Interrupted);
        }
        self.index.push(Listing::of(&entry));
        self.times = Some(Times::including(self.times, envelope.time_ms));
        if entry.place >= self.released + 2 * CACHED_BYTES {
            self.draft.advise(self.released..self.released + CACHED_BYTES, Advice::Done);
            self.released += CACHED_BYTES;
        }
        self.appender.append(&self.draft, &self.encoded)
    }
}

/// Returns the bytes of entries that it wrote.
pub fn rewrite<M: Machine>(
    store: &Store<M>,
    sources: &[Arc<SealedSegment>],
    now_ms: i64,
    pace: &mut dyn Pace,
    mut decide: impl FnMut(&Entry<'_>) -> Result<Fate>,
) -> Result<u64> {
    let (first, last) = (&sources[0], &sources[sources.len() - 1]);
    store.require_commit(store.lock_then(|log| log.end()))?;
    store.admit_rewrite(sources)?;
    // Recovery replays from the checkpoint in the order of positions, which a rewritten file has lost.
    if store.upkeep.lock().position() < last.seal.end {
        store.checkpoint()?;
    }
    let draft = store.files.draft(&first.data.path)?;
    let mut output = Output {
        draft,
        appender: Appender::at(FIRST_PLACE),
        index: Vec::new(),
        times: None,
        encoded: Vec::new(),
        released: 0,
    };
    let mut next_look = FIRST_PLACE;
    let mut reaping = (None, None);
    visit_live_entries(store, sources, now_ms, pace, &mut |data, entry| {
        // The choice of a rewrite rests on estimates, and the log's own writes must never find the disk full.
        if output.appender.place() >= next_look {
            next_look += store.settings.segment_bytes.min(MAX_UNCHECKED_BYTES * 8) / 8;
            if store.rewrite_space()? == 0 {
                return Err(StoreError::Interrupted);
            }
        }
        let mut envelope = entry.envelope;
        let source = &sources[sources.partition_point(|it| it.data.header.base < data.header.base)];
        if !source.positions().contains(&envelope.position) {
            return Err(data.damage(entry.place, "an entry of another segment"));
        }
        if reaping.0 != Some(envelope.queue) {
            reaping = (Some(envelope.queue), Reaping::of(&store.lock(), envelope.queue, now_ms));
        }
        let mut fate = decide(&entry)?;
        if let (Fate::Keep, Some(reaping)) = (&fate, &reaping.1) {
            (fate, envelope.marks) = reaping
                .fate(&entry, source.summary().times)
                .map_err(|error| data.damage(entry.place, error))?;
        }
        match fate {
            Fate::Keep => output.push(envelope, entry.batch),
            Fate::Replace(bytes) => {
                output.push(envelope, Batch::parse(&bytes).expect("the cleaner makes valid batches"))
            }
            Fate::Drop => Ok(()),
        }
    })?;

    let generation = 1 + sources.iter().map(|source| source.data.header.generation).max().unwrap_or(0);
    let header = Header { generation, ..first.data.header.clone() };
    let seal = Seal { end: last.seal.end, end_place: output.appender.place() };
    output.appender.flush(&output.draft)?;
    header.write(&output.draft)?;
    Seal::write(Some(seal), &output.draft)?;
    install(store, sources, header, seal, output, pace)?;
    Ok(seal.end_place - FIRST_PLACE)
}

/// Visits by queue, and within a queue by offset: a merge of the sources' directories.
fn visit_live_entries<M: Machine>(
    store: &Store<M>,
    sources: &[Arc<SealedSegment>],
    now_ms: i64,
    pace: &mut dyn Pace,
    each: &mut impl FnMut(&DataFile, Entry<'_>) -> Result<()>,
) -> Result<()> {
    let run_at = |source: &SealedSegment, number: u32| {
        source.with_index(|index| {
            (number < index.summary.run_count).then(|| Ok((number, index.run(number)?))).transpose()
        })
    };
    let mut heads: Vec<Option<(u32, Run)>> =
        sources.iter().map(|source| run_at(source, 0)).collect::<Result<_>>()?;
    let mut window = Window::default();
    while let Some(queue) = heads.iter().flatten().map(|(_, run)| run.queue).min() {
        let (start, reaping) =
            store.lock_then(|log| (standing(log, queue).map(|it| it.start), Reaping::of(log, queue, now_ms)));
        for (source, head) in sources.iter().zip(&mut heads) {
            let Some((number, run)) = head.take_if(|(_, run)| run.queue == queue) else { continue };
            *head = run_at(source, number + 1)?;
            if head.as_ref().is_some_and(|(_, next)| next.queue <= queue) {
                return source.with_index(|index| Err(index.impossible("the directory")));
            }
            let part =
                start.map(|start| source.with_index(|index| part_from(index, &run, start))).transpose()?;
            for at in part.flatten().map_or(0..0, |part| part.entries) {
                let entry = source.with_index(|index| index.entry(at))?;
                if let Some(reaping) = &reaping
                    && reaping.drops(
                        &entry,
                        &source.with_index(|index| index.marks(at, &entry))?,
                        source.summary().times,
                    )
                {
                    continue;
                }
                window.push(Piece { queue, data: &source.data, entry }, pace, each)?;
            }
        }
    }
    window.drain(pace, each)
}

fn install<M: Machine>(
    store: &Store<M>,
    sources: &[Arc<SealedSegment>],
    header: Header,
    seal: Seal,
    output: Output,
    pace: &mut dyn Pace,
) -> Result<()> {
    let finished = output.draft.finish(Purpose::RewriteBytes)?;
    // Whatever made a batch dead may not have been committed when it was seen.
    store.rely_on_all(Purpose::LogBeforeRewrite)?;
    sources.iter().try_for_each(|source| source.data.pin())?;

    let writing = store.indexes.writing.lock();
    let data = store.data_files.name(header);
    let replaced = sources.iter().flat_map(|source| {
        let index_path = segment_path(&store.indexes.dir, source.data.header.base);
        [(source.data.path.clone(), source.data.mappings()), (index_path, vec![source.index_mapping()])]
    });
    let replaced = replaced.filter_map(|(path, mappings)| store.hold_for_erasing(&path, mappings));
    let replaced = replaced.take(store.eraser.room()).collect();
    let entries = output.index.into_iter().enumerate().map(|(number, entry)| {
        if number % 1024 == 0 {
            // So near the end, a stop may as well wait.
            let _ = pace.rest();
        }
        entry
    });
    let index = store.indexes.write(&data, seal, output.times.unwrap_or_default(), entries)?;
    let file =
        finished.install(Purpose::RewriteName).map_err(|error| StoreError::Undecided(Box::new(error)))?;
    sources.iter().for_each(|source| source.retire());
    drop(writing);
    file.advise(0..seal.end_place, Advice::Done);

    let segment = SealedSegment::new(data, seal, &store.indexes, index);
    let mut state = store.state.lock();
    let sealed = &mut Arc::make_mut(&mut state.log).sealed;
    let at = sealed.partition_point(|other| other.data.header.base < segment.data.header.base);
    sealed.splice(at..at + sources.len(), [segment]);
    drop(state);

    for covered in &sources[1..] {
        store.files.remove(&covered.data.path)?;
        store.files.remove(&segment_path(&store.indexes.dir, covered.data.header.base))?;
    }
    if sources.len() > 1 {
        store.files.sync_dir(&store.settings.commit_log_dir, Purpose::CoveredRemoved)?;
    }
    store.eraser.take_over(replaced);
    Ok(())
}

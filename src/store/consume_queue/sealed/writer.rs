//! Writing the index of a sealed segment, in one pass.

use std::path::Path;

use bytes::BufMut;

use super::{FORMAT, PAGE_BYTES, Run, SealedIndex, Summary, Times};
use crate::store::Position;
use crate::store::block::BLOCK_BYTES;
use crate::store::commit_log::header::{Header, Origin, Seal};
use crate::store::consume_queue::{Contents, Listing, words_of};
use crate::store::error::Result;
use crate::store::files::{Appender, Draft, Files, segment_path};
use crate::store::purpose::Purpose;

/// Writes an index from entries that arrive sorted by queue and offset.
pub struct IndexWriter {
    draft: Draft,
    appender: Appender,
    page: Vec<u8>,
    checksums: Vec<u8>,
    runs: Vec<Run>,
    marks: Vec<[u64; 4]>,
    contents: Contents,
    entry_count: u32,
}

impl IndexWriter {
    pub fn new(files: &Files, dir: &Path, base: Position) -> Result<Self> {
        let (draft, appender) = (files.draft(&segment_path(dir, base))?, Appender::at(BLOCK_BYTES));
        Ok(Self {
            draft,
            appender,
            page: Vec::new(),
            checksums: Vec::new(),
            runs: Vec::new(),
            marks: Vec::new(),
            contents: Contents::NONE,
            entry_count: 0,
        })
    }

    pub fn push(&mut self, Listing { queue, entry, marks }: Listing) -> Result<()> {
        let number = self.entry_count;
        self.entry_count += 1;
        let (batch_bytes, max_timestamp_ms) = (entry.batch_bytes() as u64, entry.max_timestamp_ms);
        let bytes = u64::from(entry.size);
        self.contents.include(Contents::of(&entry, marks.as_deref()));
        if let Some(marks) = marks {
            self.marks.resize(number as usize, [0; 4]);
            self.marks.push(words_of(&marks));
        }
        match self.runs.last_mut() {
            Some(run) if run.queue == queue => {
                run.entries.end += 1;
                run.batch_bytes += batch_bytes;
                run.bytes += bytes;
                run.max_timestamp_ms = run.max_timestamp_ms.max(max_timestamp_ms);
            }
            last => {
                assert!(last.is_none_or(|last| last.queue < queue), "an index is written in queue order");
                self.runs.push(Run {
                    queue,
                    entries: number..number + 1,
                    batch_bytes,
                    bytes,
                    max_timestamp_ms,
                });
            }
        }
        self.push_item(entry.to_words())
    }

    fn push_item(&mut self, words: [u64; 4]) -> Result<()> {
        self.page.extend_from_slice(words.map(u64::to_le_bytes).as_flattened());
        if self.page.len() as u64 == PAGE_BYTES { self.end_page() } else { Ok(()) }
    }

    fn end_page(&mut self) -> Result<()> {
        if !self.page.is_empty() {
            self.checksums.put_u32_le(crc32fast::hash(&self.page));
            self.appender.append(&self.draft, &self.page)?;
            self.page.clear();
        }
        Ok(())
    }

    pub fn install(mut self, header: &Header, seal: Seal, times: Times) -> Result<SealedIndex> {
        let summary = Summary {
            entry_count: self.entry_count,
            run_count: self.runs.len() as u32,
            marks_count: self.marks.len() as u32,
            end_place: seal.end_place,
            times,
            contents: self.contents,
        };
        for run in std::mem::take(&mut self.runs) {
            self.push_item(run.to_words())?;
        }
        for marks in std::mem::take(&mut self.marks) {
            self.push_item(marks)?;
        }
        self.end_page()?;
        self.appender.append(&self.draft, &self.checksums)?;
        self.appender.flush(&self.draft)?;
        let block = FORMAT.encode(|body| {
            Origin { header: header.clone(), seal }.put(body);
            body.put_u32_le(summary.entry_count);
            body.put_u32_le(summary.run_count);
            body.put_i64_le(times.oldest_ms);
            body.put_i64_le(times.newest_ms);
            body.put_u32_le(summary.marks_count);
            body.put_u8(summary.contents.has_keys.into());
            body.put_i64_le(summary.contents.first_due_ms);
            body.put_i64_le(summary.contents.last_due_ms);
        });
        self.draft.write_at(&block, 0)?;
        let file = self.draft.finish(Purpose::IndexBytes)?.install(Purpose::IndexName)?;
        SealedIndex::map(&file, header.base, summary)
    }
}

//! Finding out which data files make up the log, from their headers alone. Nothing is changed.

use std::path::{Path, PathBuf};

use crate::store::Position;
use crate::store::commit_log::header::{FIRST_PLACE, Header, Seal};
use crate::store::error::{Result, StoreError};
use crate::store::files::{Files, NamedFile, segment_path};
use crate::store::fs::Access;
use crate::store::meta::LogId;

/// A segment that has a successor.
pub struct Closed {
    pub header: Header,
    pub seal: Seal,
    /// False if a crash came before its seal was durable.
    pub is_sealed: bool,
}

#[derive(Default)]
pub struct Survey {
    pub closed: Vec<Closed>,
    /// `None` in a new log.
    pub last: Option<Header>,
    /// Files that a rewrite replaced and did not live to remove.
    pub covered: Vec<PathBuf>,
}

pub fn read_header(file: &NamedFile, log: &LogId, base: Position) -> Result<Header> {
    let header = Header::read(file)?;
    if header.log != *log {
        let name = |log: &LogId| format!("{}/{}", log.cluster_id, log.set);
        let (found, expected) = (name(&header.log), name(log));
        return Err(StoreError::Identity {
            path: file.path().to_owned(),
            what: "cluster and set",
            found,
            expected,
        });
    }
    if header.base != base {
        return Err(StoreError::damaged(
            file.path(),
            Some(base),
            format!("its header says it starts at {}", header.base),
        ));
    }
    Ok(header)
}

pub fn survey(files: &Files, dir: &Path, log: &LogId) -> Result<Survey> {
    let bases = files.list_segments(dir)?;
    let mut survey = Survey::default();
    let missing = |base| StoreError::damaged(&segment_path(dir, base), Some(base), "the segment is missing");
    let mut expected = Position(0);
    for (number, &base) in bases.iter().enumerate() {
        let file = files.open(&segment_path(dir, base), Access::Read)?;
        let damaged = |reason| Err(StoreError::damaged(file.path(), Some(base), reason));
        let header = read_header(&file, log, base)?;
        if base > expected {
            return Err(missing(expected));
        }
        if base < expected {
            if survey.closed.last().is_none_or(|covering| covering.header.generation <= header.generation) {
                return damaged("it overlaps the segment before it");
            }
            survey.covered.push(file.path().to_owned());
            continue;
        }
        let (seal, is_sealed) = match (Seal::read(&file), bases.get(number + 1)) {
            (Ok(Some(seal)), _) => (seal, true),
            (Ok(None), None) if header.is_original() => {
                survey.last = Some(header);
                return Ok(survey);
            }
            // Not sealed yet, or torn while being sealed. Replay will check that it reaches its successor.
            (Ok(None) | Err(StoreError::Damaged { .. }), Some(&end)) if header.is_original() => {
                (Seal { end, end_place: header.place_of(end) }, false)
            }
            (Ok(None), _) => return damaged("it was rewritten, yet has no seal"),
            (Err(error), _) => return Err(error),
        };
        let is_misplaced = header.is_original() && seal.end_place != header.place_of(seal.end);
        if seal.end <= base || seal.end_place < FIRST_PLACE || is_misplaced {
            return damaged("its seal is malformed");
        }
        let size = file.size()?;
        if size < seal.end_place {
            let reason = "the file ends early, or the segment after it is missing";
            return Err(StoreError::damaged(file.path(), Some(header.position_near(size)), reason));
        }
        expected = seal.end;
        survey.closed.push(Closed { header, seal, is_sealed });
    }
    if bases.is_empty() { Ok(survey) } else { Err(missing(expected)) }
}

//! Reading batches that lie scattered over a shared log.
//!
//! Neighbours are read together, cached ones through a mapping, and the rest are all advised before any is
//! read. Another thread advises what the next fetch will want.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use tokio::runtime::{self, Runtime};
use trunkline::unstable::store::fs::{Advice, Mapping};

use super::log_file::LogFile;
use super::{Deliver, verify};

const MAX_GAP_BYTES: u64 = 8 << 10;
/// From this length on, the kernel's own read-ahead is faster than advice, which gets only small pages.
const LONG_SPAN_BYTES: u64 = 256 << 10;
const MAX_READ_CALL_BYTES: u64 = 1 << 20;

/// A batch's place in the log, and the number of its want.
pub type Piece = (u64, usize);

pub struct Scattered {
    log: Arc<LogFile>,
    mapping: Arc<dyn Mapping>,
    pool: Runtime,
    batch_bytes: u64,
}

impl Scattered {
    pub fn new(log: Arc<LogFile>, max_log_bytes: u64, batch_bytes: usize) -> io::Result<Self> {
        let (mapping, pool) = (log.file.map(max_log_bytes)?, runtime::Builder::new_current_thread().build()?);
        Ok(Self { log, mapping, pool, batch_bytes: batch_bytes as u64 })
    }

    fn places(&self, members: &[Piece]) -> Range<u64> {
        members[0].0..members[members.len() - 1].0 + self.batch_bytes
    }

    fn spans<'a>(&self, pieces: &'a [Piece]) -> impl Iterator<Item = &'a [Piece]> {
        pieces.chunk_by(|one, next| next.0 <= one.0 + self.batch_bytes + MAX_GAP_BYTES)
    }

    /// Takes pieces in the order of the log. Returns whether it needed the disk.
    pub fn read(&self, pieces: &[Piece], deliver: Deliver<'_>) -> io::Result<bool> {
        let advise = |members| {
            let places = self.places(members);
            let is_resident = self.mapping.is_resident(places.clone());
            if !is_resident && is_short(&places) {
                self.log.file.advise(places, Advice::WillRead);
            }
            (members, is_resident)
        };
        let spans: Vec<_> = self.spans(pieces).map(advise).collect();
        for &(members, is_resident) in &spans {
            let call = |piece: &Piece| (piece.0 - members[0].0) / MAX_READ_CALL_BYTES;
            for members in members.chunk_by(|one, next| call(one) == call(next)) {
                let places = self.places(members);
                let bytes =
                    if is_resident { self.mapping.view(places) } else { self.log.read(places)?.into() };
                for &(place, number) in members {
                    let batch = &bytes[(place - members[0].0) as usize..][..self.batch_bytes as usize];
                    deliver(number, verify(batch, batch.len())?);
                }
            }
        }
        Ok(spans.iter().any(|(_, is_resident)| !is_resident))
    }

    pub fn read_ahead(&self, pieces: &[Piece]) {
        let spans: Vec<_> = self.spans(pieces).map(|members| self.places(members)).filter(is_short).collect();
        if !spans.is_empty() {
            let log = self.log.clone();
            let advise = move |places| log.file.advise(places, Advice::WillRead);
            self.pool.spawn_blocking(|| spans.into_iter().for_each(advise));
        }
    }
}

fn is_short(places: &Range<u64>) -> bool {
    places.end - places.start < LONG_SPAN_BYTES
}

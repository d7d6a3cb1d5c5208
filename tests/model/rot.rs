//! A flipped bit in the log or in `meta`, on top of whatever ended the last life and whatever strikes the next start.
//!
//! The broker must refuse to start, or fail the reads that meet it, and must cut nothing. The bit is then flipped
//! back, as by a restore from a copy, and the recovery after that must find all that was acknowledged.

use std::path::{Path, PathBuf};

use trunkline::unstable::broker::Broker;
use trunkline::unstable::store::QueueId;
use trunkline::unstable::store::fs::Fs;
use trunkline::unstable::store::read::{self, Batches, Reach, Want};

use super::faults::contents;
use super::reader::NO_LIMITS;
use super::run::{ROOT, Run};

const BLOCK_BYTES: usize = 4096;
pub const FIRST_PLACE: usize = 2 * BLOCK_BYTES;

pub struct Rot {
    path: PathBuf,
    at: usize,
    bit: u8,
    /// Its block up to the damaged byte. A start may write a seal or a mark anew, which heals it.
    damaged: Vec<u8>,
}

/// What a queue served while the bit was flipped.
pub struct Glimpse(QueueId, Batches);

impl Glimpse {
    pub fn check(&self, healed: &Broker) {
        let Glimpse(id, seen) = self;
        let (bytes, all) = (seen.parts.concat(), read_all(healed, *id).parts.concat());
        assert!(all.starts_with(&bytes), "queue {id} served a flipped bit");
        assert!(all.len() == bytes.len() || seen.is_partial, "queue {id} passed over damage in silence");
    }
}

pub fn read_all(broker: &Broker, id: QueueId) -> Batches {
    let (log, queue) = broker.store.lock_then(|log| (log.log(), log.queue(id)));
    let want = Want { from: queue.start(), queue, max_bytes: usize::MAX };
    read::read(&log, &[want], NO_LIMITS, Reach::Disk).unwrap().unwrap().remove(0)
}

impl Run {
    pub fn flip_a_kept_bit(&mut self) {
        let dir = self.commit_log();
        let mut bases: Vec<usize> =
            self.disk.list(&dir).unwrap().iter().flat_map(|name| name.parse()).collect();
        bases.sort_unstable();
        let (base, is_meta) = (*self.rng.choice(&bases).unwrap(), self.one_in(8));
        let path = if is_meta { Path::new(ROOT).join("meta") } else { dir.join(format!("{base:020}")) };
        let mut end = contents(&self.disk, &path).unwrap().len();
        if !is_meta && bases.last() == Some(&base) {
            // Past the mark, nothing tells a flipped bit from a torn write.
            end = FIRST_PLACE + (self.marked.0 as usize).saturating_sub(base);
        }
        let start = if is_meta || end == FIRST_PLACE || self.one_in(5) { 0 } else { FIRST_PLACE };
        let (at, bit) = (self.rng.usize(start..end), self.rng.u8(..8));
        self.trace(format_args!("bit {bit} flips in {path:?} at {at} of {end}"));
        self.disk.flip_bit(&path, at as u64, bit);
        let damaged = contents(&self.disk, &path).unwrap()[at - at % BLOCK_BYTES..=at].to_vec();
        self.rot = Some(Rot { path, at, bit, damaged });
    }

    /// Lets a broker meet the flipped bit, if there is one, and then flips it back.
    pub fn meet_the_rot(&mut self) -> Vec<Glimpse> {
        if self.rot.is_none() {
            return Vec::new();
        }
        let mut glimpses = Vec::new();
        match self.open_through_faults() {
            Some(broker) => {
                let ids = self.history.latest.queues.keys().take(8);
                glimpses.extend(ids.map(|&id| Glimpse(id, read_all(&broker, id))));
                self.note_if(glimpses.iter().any(|it| it.1.is_partial), "flipped bit met by a read");
            }
            None => self.note("flipped bit refused by a start"),
        }
        self.kill();
        let Rot { path, at, bit, damaged } = self.rot.take().unwrap();
        if contents(&self.disk, &path).unwrap_or_default().get(at - at % BLOCK_BYTES..=at) == Some(&damaged) {
            self.disk.flip_bit(&path, at as u64, bit);
        }
        glimpses
    }
}

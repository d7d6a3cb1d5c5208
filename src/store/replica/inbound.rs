//! Taking in a master's log. Every entry is verified before the lock is taken, and only whole units are appended.
//!
//! The entries keep their bytes and positions. Where segments end is each member's own affair.

use crate::store::commit_log::envelope::{Checked, Envelope, Fault};
use crate::store::commit_log::header::{FIRST_PLACE, MAX_FILE_BYTES};
use crate::store::error::StoreError;
use crate::store::sequencer::MAX_UNIT_ENTRIES;
use crate::store::threads::stop_process;
use crate::store::{Machine, Position, Sequencer, Store};

struct Verified {
    envelope: Envelope,
    size: usize,
    /// `None` for an entry of a later version that may be skipped.
    batch_bytes: Option<usize>,
}

/// One unbroken stream of the log.
pub struct Inbound {
    /// Where the log ends, and `rest` starts.
    end: Position,
    /// The start of a unit that is not whole yet.
    rest: Vec<u8>,
    /// The entries that `rest` starts with, and their bytes.
    verified: Vec<Verified>,
    verified_bytes: usize,
}

impl Inbound {
    /// Goes on from the end of the log.
    pub fn new<M: Machine>(store: &Store<M>) -> Self {
        Self { end: store.lock().end(), rest: Vec::new(), verified: Vec::new(), verified_bytes: 0 }
    }

    /// The position of the next byte that it takes.
    pub fn next(&self) -> Position {
        self.end.plus(self.rest.len() as u64)
    }

    /// After an error, which says which entry is wrong and how, it is of no more use.
    pub fn take<M: Machine>(&mut self, store: &Store<M>, piece: &[u8]) -> Result<(), (Position, String)> {
        let mut joined = std::mem::take(&mut self.rest);
        if !joined.is_empty() {
            joined.extend_from_slice(piece);
        }
        let bytes = if joined.is_empty() { piece } else { &joined };
        self.verify(bytes).map_err(|fault| (self.end.plus(self.verified_bytes as u64), fault.to_string()))?;

        let whole =
            self.verified.iter().rposition(|it| !it.envelope.unit_continues).map_or(0, |last| last + 1);
        let mut taken = 0;
        if whole > 0 {
            let mut log = store.lock();
            for unit in self.verified[..whole].split_inclusive(|it| !it.envelope.unit_continues) {
                taken = log.append_shipped(unit, bytes, taken);
            }
            self.end = log.end();
        }
        self.verified.drain(..whole);
        self.verified_bytes -= taken;
        self.rest = if taken == 0 && !joined.is_empty() { joined } else { bytes[taken..].to_vec() };
        Ok(())
    }

    fn verify(&mut self, bytes: &[u8]) -> Result<(), Fault> {
        let open_unit = self.verified.iter().map(|it| it.size);
        let (mut unit_entries, mut unit_bytes) = (open_unit.len(), open_unit.sum::<usize>());
        loop {
            let rest = &bytes[self.verified_bytes..];
            let checked = match Checked::read(rest) {
                Err(Fault::Short) => return Ok(()),
                other => other?,
            };
            let (envelope, size) = (checked.envelope, checked.entry_bytes);
            if envelope.position != self.end.plus(self.verified_bytes as u64) {
                return Err(Fault::Misplaced);
            }
            if unit_entries >= MAX_UNIT_ENTRIES || FIRST_PLACE + (unit_bytes + size) as u64 > MAX_FILE_BYTES {
                return Err(Fault::Impossible);
            }
            let batch_bytes = match checked.batch(rest) {
                Err(Fault::Short) => return Ok(()),
                other => other?.map(|batch| batch.bytes().len()),
            };
            self.verified.push(Verified { envelope, size, batch_bytes });
            self.verified_bytes += size;
            (unit_entries, unit_bytes) =
                if envelope.unit_continues { (unit_entries + 1, unit_bytes + size) } else { (0, 0) };
        }
    }
}

impl<M: Machine> Sequencer<'_, M> {
    /// Appends the unit that starts at this place in `bytes`, and returns the place after it.
    fn append_shipped(&mut self, unit: &[Verified], bytes: &[u8], mut place: usize) -> usize {
        assert!(!self.state.is_leading, "a master takes nobody's entries");
        assert_eq!(unit[0].envelope.position, self.end(), "one stream at a time feeds the log");
        self.make_room(unit.iter().map(|it| it.size).sum(), unit.len());
        let start = self.end();
        for &Verified { envelope, size, batch_bytes } in unit {
            if let Err(what) = self.append_copy(envelope, &bytes[place..place + size], batch_bytes) {
                // Under the lock, since the state is half changed and must reach no checkpoint.
                let path = self.log().open_segment().data.path.clone();
                stop_process(&StoreError::Newer { path, what: format!("{what}, from the master") });
            }
            place += size;
        }
        self.note_unit(start, unit.iter().map(|it| it.envelope.queue));
        place
    }
}

//! A data file of the log, with the internal records in it.
//!
//! An input starts with a byte of flags. Then come the bodies of a sealed file's header and seal, and its entries;
//! or entries alone, which follow the end of the log.

use trunkline::unstable::batch::UNCHECKED_BYTES;
use trunkline::unstable::broker;

use super::exercise::exercise;
use super::fixture::{self, COMMIT_LOG};
use super::sealing::{BLOCK_BYTES, block, body_of, put_piece, seal_batch, take, take_byte, take_piece};
use super::session::Session;
use super::wire::Wire;

const FIRST_PLACE: usize = 2 * BLOCK_BYTES;
const ENVELOPE_BYTES: usize = 35;

/// With this flag, the low bit says which of the two sealed files is replaced.
const REPLACES: u8 = 2;
const DROPS_DERIVED_FILES: u8 = 4;
const KEEPS_POSITIONS: u8 = 8;
const IS_REPAIRED: u8 = 16;

/// Cuts at the lengths that the envelopes give.
fn entries(mut bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let size = u32::from_le_bytes(*bytes.get(4..)?.first_chunk()?) as usize;
        Some(take(&mut bytes, size.max(ENVELOPE_BYTES)))
    })
}

pub fn seeds() -> Vec<Vec<u8>> {
    let (disk, mut seeds) = (fixture::disk(), Vec::new());
    let paths = fixture::segment_files(&disk, COMMIT_LOG);
    assert_eq!(paths.len(), 3);
    for (number, path) in (0..2).zip(&paths) {
        let file = fixture::read(&disk, path);
        for flags in [0, DROPS_DERIVED_FILES, IS_REPAIRED] {
            let mut seed = vec![number | REPLACES | KEEPS_POSITIONS | flags];
            put_piece(&mut seed, body_of(&file));
            put_piece(&mut seed, body_of(&file[BLOCK_BYTES..]));
            seeds.push([&seed, &file[FIRST_PLACE..]].concat());
        }
    }
    let (mut end, wire) = (fixture::read(&disk, &paths[2]).len(), &mut Wire::open(&disk));
    for frames in Session::new(&wire.broker, 3, 0).all() {
        frames.iter().for_each(|frame| _ = wire.send(frame));
        wire.broker.store.close().unwrap();
        let written = fixture::read(&disk, &paths[2]).split_off(end);
        end += written.len();
        seeds.extend(entries(&written).chain([&written[..]]).map(|entries| [&[0], entries].concat()));
    }
    seeds
}

pub fn run(mut input: &[u8]) {
    let (disk, flags) = (fixture::disk(), take_byte(&mut input));
    let has = |flag| flags & flag != 0;
    let path = &fixture::segment_files(&disk, COMMIT_LOG)[if has(REPLACES) { flags as usize & 1 } else { 2 }];
    let base: usize = path.file_name().unwrap().to_str().unwrap().parse().unwrap();
    let mut file = fixture::read(&disk, path);
    if has(REPLACES) {
        file = [0, BLOCK_BYTES].map(|at| block(&file[at..], take_piece(&mut input))).concat();
    }
    for entry in entries(input) {
        let position = (!has(KEEPS_POSITIONS)).then_some(base + file.len() - FIRST_PLACE);
        file.extend(sealed(entry.to_vec(), position));
    }
    fixture::write(&disk, path, &file);
    if has(DROPS_DERIVED_FILES) {
        fixture::remove_derived_files(&disk);
    }
    if has(IS_REPAIRED) {
        let planned =
            broker::offline::plan_repair(&fixture::SETTINGS, std::sync::Arc::new(disk.clone()), &mut ());
        let _ = planned.and_then(|(repair, _)| repair.carry_out(&mut ()));
    }
    let _ = exercise(&disk);
}

fn sealed(mut entry: Vec<u8>, position: Option<usize>) -> Vec<u8> {
    if entry.len() >= ENVELOPE_BYTES {
        let (size, batch_at) = (entry.len(), entry.len().min(entry[8].into()));
        entry[4..8].copy_from_slice(&(size as u32).to_le_bytes());
        if let Some(position) = position {
            entry[11..19].copy_from_slice(&(position as u64).to_le_bytes());
        }
        seal_batch(&mut entry[batch_at..]);
        let checksum = crc32fast::hash(&entry[4..size.min(batch_at + UNCHECKED_BYTES)]);
        entry[..4].copy_from_slice(&checksum.to_le_bytes());
    }
    entry
}

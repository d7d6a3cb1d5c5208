//! The index files of a sealed segment: its ConsumeQueues, keys and timers.
//!
//! An input is a byte that chooses the file, the header's fields after those that name the segment, and then the
//! items of a ConsumeQueue index or the pages of another.

use std::path::{Path, PathBuf};

use trunkline::unstable::store::fs::SimulatedFs;

use super::exercise::{INTACT, exercise};
use super::fixture::{self, INDEX_DIRS};
use super::sealing::{BLOCK_BYTES, block, body_of, page, put_piece, take_byte, take_piece, unpadded};

const ITEM_BYTES: usize = 32;
/// Where the segment's base and generation lie in the file, and where all that names the segment ends.
const SALTED: std::ops::Range<usize> = 40..56;
const FIELDS_PLACE: usize = 72;

fn paths(disk: &SimulatedFs) -> Vec<PathBuf> {
    INDEX_DIRS.iter().flat_map(|dir| fixture::segment_files(disk, dir)).collect()
}

pub fn seeds() -> Vec<Vec<u8>> {
    let disk = fixture::disk();
    assert_eq!(paths(&disk).len(), 6, "each sealed segment has an index of each kind");
    let seed = |(number, path): (u8, PathBuf)| {
        let (file, mut seed) = (fixture::read(&disk, &path), vec![number]);
        put_piece(&mut seed, &unpadded(&file)[FIELDS_PLACE..]);
        let rest = &file[BLOCK_BYTES..];
        if path.starts_with(INDEX_DIRS[0]) {
            seed.extend(rest.as_chunks::<ITEM_BYTES>().0.as_flattened());
        } else {
            rest.chunks(BLOCK_BYTES).for_each(|page| put_piece(&mut seed, unpadded(page)));
        }
        seed
    };
    (0..).zip(paths(&disk)).map(seed).collect()
}

pub fn run(mut input: &[u8]) {
    let disk = fixture::disk();
    let paths = paths(&disk);
    let path = &paths[usize::from(take_byte(&mut input)) % paths.len()];
    fixture::write(&disk, path, &expand(input, &disk, path));
    let served = exercise(&disk).expect("an index cannot keep a broker from starting");
    assert!(served.is_subset(&INTACT));
}

fn expand(mut input: &[u8], disk: &SimulatedFs, path: &Path) -> Vec<u8> {
    let old = fixture::read(disk, path);
    let origin = &body_of(&old)[..FIELDS_PLACE - 12];
    let mut file = block(&old, &[origin, take_piece(&mut input)].concat());
    if path.starts_with(INDEX_DIRS[0]) {
        let items = input.as_chunks::<ITEM_BYTES>().0.as_flattened();
        file.extend(items);
        file.extend(items.chunks(BLOCK_BYTES).flat_map(|page| crc32fast::hash(page).to_le_bytes()));
    } else {
        while !input.is_empty() && file.len() < 16 * BLOCK_BYTES {
            let salt = crc32fast::hash(&old[SALTED]) ^ (file.len() / BLOCK_BYTES) as u32;
            file.extend(page(take_piece(&mut input), salt));
        }
    }
    file
}

#[test]
fn a_seed_gives_back_its_file() {
    let disk = fixture::disk();
    for (seed, path) in seeds().iter().zip(paths(&disk)) {
        assert!(expand(&seed[1..], &disk, &path) == fixture::read(&disk, &path), "{path:?}");
    }
}

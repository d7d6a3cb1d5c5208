//! The checkpoint. An input is its frames, each a kind and a payload.

use bytes::Buf;

use super::exercise::{INTACT, exercise};
use super::fixture::{self, CHECKPOINT};
use super::sealing::{BLOCK_BYTES, put_piece, take, take_byte, take_piece};

pub fn seeds() -> Vec<Vec<u8>> {
    let (file, mut seed) = (fixture::read(&fixture::disk(), CHECKPOINT.as_ref()), Vec::new());
    let (mut frames, mut seeds) = (&file[BLOCK_BYTES..], Vec::new());
    while !frames.is_empty() {
        let (length, kind, _checksum) = (frames.get_u64_le(), frames.get_u8(), frames.get_u32_le());
        seed.push(kind);
        put_piece(&mut seed, take(&mut frames, length as usize));
        seeds.extend((kind == 4).then(|| seed.clone()));
    }
    seeds
}

pub fn run(input: &[u8]) {
    let disk = fixture::disk();
    let header = &fixture::read(&disk, CHECKPOINT.as_ref())[..BLOCK_BYTES];
    fixture::write(&disk, CHECKPOINT.as_ref(), &[header, &expand(input)].concat());
    assert!(exercise(&disk).unwrap_or_default().is_subset(&INTACT));
}

fn expand(mut input: &[u8]) -> Vec<u8> {
    let mut frames = Vec::new();
    while !input.is_empty() {
        let (kind, payload) = (take_byte(&mut input), take_piece(&mut input));
        let start = [&(payload.len() as u64).to_le_bytes()[..], &[kind]].concat();
        let checksum = crc32fast::hash(&[&start, payload].concat());
        frames.extend([&start, &checksum.to_le_bytes()[..], payload].concat());
    }
    frames
}

#[test]
fn the_last_seed_gives_back_the_file() {
    let file = fixture::read(&fixture::disk(), CHECKPOINT.as_ref());
    assert!(expand(seeds().last().unwrap()) == file[BLOCK_BYTES..]);
}

//! Checksums and padding, as `docs/file-format.md` has them. Inputs leave both out, so that every mutation
//! reaches a parser.

use trunkline::unstable::batch::{HEADER_BYTES, UNCHECKED_BYTES};

pub const BLOCK_BYTES: usize = 4096;
pub const CHECKED_BYTES: usize = BLOCK_BYTES - 4;
/// A block's magic and version.
const PREFIX_BYTES: usize = 12;

/// Takes as many of these bytes as there are.
pub fn take<'a>(input: &mut &'a [u8], count: usize) -> &'a [u8] {
    input.split_off(..count.min(input.len())).unwrap()
}

pub fn take_byte(input: &mut &[u8]) -> u8 {
    input.split_off_first().copied().unwrap_or(0)
}

/// Takes what [`put_piece`] put.
pub fn take_piece<'a>(input: &mut &'a [u8]) -> &'a [u8] {
    let count = u16::from_be_bytes([take_byte(input), take_byte(input)]);
    take(input, count.into())
}

pub fn put_piece(input: &mut Vec<u8>, piece: &[u8]) {
    input.extend(u16::try_from(piece.len()).unwrap().to_be_bytes());
    input.extend(piece);
}

/// What a page holds before its padding.
pub fn unpadded(page: &[u8]) -> &[u8] {
    &page[..page[..CHECKED_BYTES].iter().rposition(|byte| *byte != 0).map_or(0, |last| last + 1)]
}

/// The body of the block that a file starts with.
pub fn body_of(file: &[u8]) -> &[u8] {
    unpadded(file).get(PREFIX_BYTES..).unwrap_or_default()
}

pub fn page(content: &[u8], salt: u32) -> Vec<u8> {
    let (mut page, count) = (vec![0; BLOCK_BYTES], content.len().min(CHECKED_BYTES));
    page[..count].copy_from_slice(&content[..count]);
    let mut hasher = crc32fast::Hasher::new_with_initial(salt);
    hasher.update(&page[..CHECKED_BYTES]);
    page[CHECKED_BYTES..].copy_from_slice(&hasher.finalize().to_le_bytes());
    page
}

/// A block of the same kind as `model`, with another body.
pub fn block(model: &[u8], body: &[u8]) -> Vec<u8> {
    page(&[&model[..PREFIX_BYTES], body].concat(), 0)
}

/// Makes the length and the checksum of a record batch fit these bytes.
pub fn seal_batch(batch: &mut [u8]) {
    if batch.len() >= HEADER_BYTES {
        let (length, checksum) = (batch.len() as u32 - 12, crc_fast::crc32_iscsi(&batch[UNCHECKED_BYTES..]));
        batch[8..12].copy_from_slice(&length.to_be_bytes());
        batch[17..UNCHECKED_BYTES].copy_from_slice(&checksum.to_be_bytes());
    }
}

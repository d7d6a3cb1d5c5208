//! The zigzag varints, and the byte strings prefixed by them, that records are made of.
//!
//! A reader consumes the front of its input, and answers `None` if that is cut short or out of range.

#[inline(always)]
fn take_zigzag(input: &mut &[u8], max_bytes: u32) -> Option<u64> {
    let mut zigzag = 0;
    for index in 0..max_bytes {
        let byte = *input.split_off_first()?;
        zigzag |= u64::from(byte & 0x7f) << (7 * index);
        if byte < 0x80 {
            return Some(zigzag);
        }
    }
    None
}

#[inline(always)]
fn unzigzag(zigzag: u64) -> i64 {
    (zigzag >> 1).cast_signed() ^ -(zigzag & 1).cast_signed()
}

fn zigzag(value: i64) -> u64 {
    ((value << 1) ^ (value >> 63)).cast_unsigned()
}

#[inline(always)]
pub fn take_i64(input: &mut &[u8]) -> Option<i64> {
    take_zigzag(input, 10).map(unzigzag)
}

#[inline(always)]
pub fn take_i32(input: &mut &[u8]) -> Option<i32> {
    unzigzag(take_zigzag(input, 5)?).try_into().ok()
}

/// A byte string, which is null if its length is -1.
///
/// Other negative lengths are refused: Java reads them as null, but other consumers fail on them.
#[inline(always)]
pub fn take_nullable<'a>(input: &mut &'a [u8]) -> Option<Option<&'a [u8]>> {
    match take_i32(input)? {
        -1 => Some(None),
        length => input.split_off(..usize::try_from(length).ok()?).map(Some),
    }
}

#[inline(always)]
pub fn take_bytes<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
    take_nullable(input)?
}

pub fn size_bytes(value: i64) -> usize {
    ((zigzag(value) | 1).ilog2() / 7 + 1) as usize
}

pub fn put(output: &mut Vec<u8>, value: i64) {
    let mut rest = zigzag(value);
    while rest >= 0x80 {
        output.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    output.push(rest as u8);
}

pub fn nullable_size_bytes(bytes: Option<&[u8]>) -> usize {
    bytes.map_or(1, |bytes| size_bytes(bytes.len() as i64) + bytes.len())
}

pub fn put_nullable(output: &mut Vec<u8>, bytes: Option<&[u8]>) {
    put(output, bytes.map_or(-1, |bytes| bytes.len() as i64));
    output.extend_from_slice(bytes.unwrap_or_default());
}

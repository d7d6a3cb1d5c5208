//! The fields of Kafka's older encoding, in which every length has a fixed size.

use bytes::{Buf, BufMut};

use super::{CUT_SHORT, RecordError};

pub fn put_string(out: &mut Vec<u8>, text: &str) {
    out.put_i16(i16::try_from(text.len()).expect("stored strings were checked on arrival"));
    out.put_slice(text.as_bytes());
}

pub fn put_nullable(out: &mut Vec<u8>, text: Option<&str>) {
    match text {
        Some(text) => put_string(out, text),
        None => out.put_i16(-1),
    }
}

pub fn put_count(out: &mut Vec<u8>, count: usize) {
    out.put_i32(i32::try_from(count).expect("a request frame is smaller than 2 GiB"));
}

pub fn take_bytes<'a>(input: &mut &'a [u8]) -> Result<&'a [u8], RecordError> {
    let length = input.try_get_u32()? as usize;
    input.split_off(..length).ok_or(CUT_SHORT)
}

pub fn take_nullable<'a>(input: &mut &'a [u8]) -> Result<Option<&'a str>, RecordError> {
    let Ok(length) = usize::try_from(input.try_get_i16()?) else { return Ok(None) };
    let bytes = input.split_off(..length).ok_or(CUT_SHORT)?;
    str::from_utf8(bytes).map(Some).map_err(|_| RecordError::Malformed("a string is not UTF-8"))
}

pub fn take_string<'a>(input: &mut &'a [u8]) -> Result<&'a str, RecordError> {
    take_nullable(input)?.ok_or(RecordError::Malformed("a required string is null"))
}

pub fn finish<T>(rest: &[u8], decoded: T) -> Result<T, RecordError> {
    if rest.is_empty() { Ok(decoded) } else { Err(RecordError::Malformed("bytes follow its last field")) }
}

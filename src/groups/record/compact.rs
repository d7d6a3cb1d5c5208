//! The fields of Kafka's flexible encoding: a length is a varint, one above its value, and a struct ends in
//! tagged fields.

use bytes::{Buf, BufMut};

use super::{CUT_SHORT, RecordError};

fn put_varint(out: &mut Vec<u8>, mut number: usize) {
    while number >= 0x80 {
        out.put_u8(number as u8 | 0x80);
        number >>= 7;
    }
    out.put_u8(number as u8);
}

pub fn put_length(out: &mut Vec<u8>, length: usize) {
    put_varint(out, length + 1);
}

pub fn put_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    put_length(out, bytes.len());
    out.put_slice(bytes);
}

pub fn put_text(out: &mut Vec<u8>, text: Option<&str>) {
    match text {
        Some(text) => put_bytes(out, text.as_bytes()),
        None => out.put_u8(0),
    }
}

/// Ends a struct. No struct here has a tag other than 0.
pub fn put_tags(out: &mut Vec<u8>, tag_zero: Option<&[u8]>) {
    out.put_u8(tag_zero.is_some().into());
    if let Some(field) = tag_zero {
        out.put_u8(0);
        put_varint(out, field.len());
        out.put_slice(field);
    }
}

fn take_varint(input: &mut &[u8]) -> Result<usize, RecordError> {
    let mut number = 0;
    for shift in [0, 7, 14, 21, 28] {
        let byte = input.try_get_u8()?;
        number |= usize::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Ok(number);
        }
    }
    Err(RecordError::Malformed("a varint is too long"))
}

pub fn take_length(input: &mut &[u8]) -> Result<usize, RecordError> {
    take_varint(input)?.checked_sub(1).ok_or(RecordError::Malformed("a required field is null"))
}

pub fn take_bytes<'a>(input: &mut &'a [u8]) -> Result<&'a [u8], RecordError> {
    let length = take_length(input)?;
    input.split_off(..length).ok_or(CUT_SHORT)
}

pub fn take_text<'a>(input: &mut &'a [u8]) -> Result<&'a str, RecordError> {
    str::from_utf8(take_bytes(input)?).map_err(|_| RecordError::Malformed("a string is not UTF-8"))
}

pub fn take_optional_text<'a>(input: &mut &'a [u8]) -> Result<Option<&'a str>, RecordError> {
    if let Some(rest) = input.strip_prefix(&[0]) {
        *input = rest;
        return Ok(None);
    }
    take_text(input).map(Some)
}

/// Reads the end of a struct, and returns its field with tag 0.
pub fn take_tags<'a>(input: &mut &'a [u8]) -> Result<Option<&'a [u8]>, RecordError> {
    let mut tag_zero = None;
    for _ in 0..take_varint(input)? {
        let (tag, size) = (take_varint(input)?, take_varint(input)?);
        let field = input.split_off(..size).ok_or(CUT_SHORT)?;
        tag_zero = tag_zero.or((tag == 0).then_some(field));
    }
    Ok(tag_zero)
}

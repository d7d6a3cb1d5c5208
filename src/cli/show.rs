//! Printing a record so that nothing in it can act on a terminal, or pass for another line.

use std::io::{self, Write};

use jiff::Timestamp;

use crate::admin::{Data, FoundRecord};

/// Text as it is, but with what is not printable escaped.
pub fn printable(text: &str) -> String {
    let is_plain = |c: char| "\"'\\".contains(c);
    let pieces = text.split_inclusive(is_plain).map(|piece| {
        let (body, plain) = piece.split_at(piece.trim_end_matches(is_plain).len());
        format!("{}{plain}", body.escape_debug())
    });
    pieces.collect()
}

pub fn shown(data: Option<&Data>) -> String {
    match data {
        Some(Data::Text(text)) => printable(text),
        Some(Data::Binary { base64 }) => format!("(base64) {}", printable(base64)),
        None => "(null)".to_owned(),
    }
}

/// In UTC, or as the number if it is no time.
pub fn time(timestamp_ms: i64) -> String {
    let time = Timestamp::from_millisecond(timestamp_ms).ok().filter(|_| timestamp_ms >= 0);
    time.map_or(timestamp_ms.to_string(), |time| format!("{time:.3}"))
}

pub fn as_text(record: &FoundRecord, is_first: bool, out: &mut impl Write) -> io::Result<()> {
    let FoundRecord { id, topic, partition, offset, timestamp, key, value, headers } = record;
    if !is_first {
        writeln!(out)?;
    }
    writeln!(out, "id      {}", printable(id))?;
    writeln!(out, "topic   {}, partition {partition}, offset {offset}", printable(topic))?;
    writeln!(out, "time    {}", time(*timestamp))?;
    writeln!(out, "key     {}", shown(key.as_ref()))?;
    for header in headers {
        writeln!(out, "header  {}={}", shown(Some(&header.key)), shown(header.value.as_ref()))?;
    }
    writeln!(out, "value   {}", shown(value.as_ref()))
}

pub fn as_json(value: &impl serde::Serialize, out: &mut impl Write) -> io::Result<()> {
    write_json(&serde_json::to_string(value)?, out)
}

/// JSON itself escapes only the first 32 control characters.
pub fn write_json(json: &str, out: &mut impl Write) -> io::Result<()> {
    let is_unescaped = |c: char| c.is_control() && c != '\n';
    for piece in json.split_inclusive(is_unescaped) {
        let body = piece.trim_end_matches(is_unescaped);
        out.write_all(body.as_bytes())?;
        piece[body.len()..].chars().try_for_each(|control| write!(out, "\\u{:04x}", u32::from(control)))?;
    }
    writeln!(out)
}

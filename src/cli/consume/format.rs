//! The `--format` of a record. A pipe gets its bytes as they are, and a terminal gets them escaped.

use std::io::{self, Write};

use crate::admin::Data;
use crate::batch::Record;
use crate::broker::find::MessageId;
use crate::cli::show;

#[derive(Clone)]
pub struct Format(Vec<Piece>);

#[derive(Clone, Copy)]
enum Piece {
    Text(char),
    Value,
    Key,
    Headers,
    Topic,
    Partition,
    Offset,
    Time,
    Milliseconds,
    Id,
}

impl Format {
    pub fn parse(text: &str) -> Result<Self, String> {
        let (mut characters, mut pieces) = (text.chars(), Vec::new());
        while let Some(first) = characters.next() {
            let second = matches!(first, '%' | '\\').then(|| characters.next()).flatten();
            pieces.push(match (first, second) {
                ('%', Some('v' | 's')) => Piece::Value,
                ('%', Some('k')) => Piece::Key,
                ('%', Some('h')) => Piece::Headers,
                ('%', Some('t')) => Piece::Topic,
                ('%', Some('p')) => Piece::Partition,
                ('%', Some('o')) => Piece::Offset,
                ('%', Some('d')) => Piece::Time,
                ('%', Some('T')) => Piece::Milliseconds,
                ('%', Some('i')) => Piece::Id,
                ('\\', Some('n')) => Piece::Text('\n'),
                ('\\', Some('t')) => Piece::Text('\t'),
                ('\\', Some('0')) => Piece::Text('\0'),
                ('%' | '\\', _) if second != Some(first) => {
                    return Err(format!(
                        "{first}{} means nothing; write {first}{first} for {first}",
                        String::from_iter(second)
                    ));
                }
                _ => Piece::Text(first),
            });
        }
        Ok(Self(pieces))
    }

    pub fn write(
        &self,
        (topic, id): (&str, MessageId),
        record: &Record<'_>,
        is_terminal: bool,
        out: &mut impl Write,
    ) -> io::Result<()> {
        let put = |out: &mut dyn Write, bytes: Option<&[u8]>| match is_terminal {
            true => out.write_all(show::shown(bytes.map(Data::from).as_ref()).as_bytes()),
            false => out.write_all(bytes.unwrap_or_default()),
        };
        self.0.iter().try_for_each(|piece| match piece {
            Piece::Text(character) => write!(out, "{character}"),
            Piece::Value => put(out, record.value),
            Piece::Key => put(out, record.key),
            Piece::Headers => record.headers().enumerate().try_for_each(|(number, header)| {
                out.write_all(if number > 0 { b"," } else { b"" })?;
                put(out, Some(header.key))?;
                out.write_all(b"=")?;
                put(out, header.value)
            }),
            Piece::Topic => put(out, Some(topic.as_bytes())),
            Piece::Partition => write!(out, "{}", id.partition),
            Piece::Offset => write!(out, "{}", id.offset),
            Piece::Time => write!(out, "{}", show::time(record.timestamp_ms)),
            Piece::Milliseconds => write!(out, "{}", record.timestamp_ms),
            Piece::Id => write!(out, "{id}"),
        })
    }
}

//! Tags: the filter of a view, and the summary that rules a batch out without reading it.

use super::Record;

/// The header that every batch is summarised by.
pub const TAG_HEADER: &str = "tag";
const MAX_TAGS: usize = 256;
/// In a tag without quotes these would look like syntax that filters do not have.
const RESERVED: &str = "|&()!*\"',=<>";
const VALUE_BITS: u64 = 48;

/// The headers of a batch in 64 bits. It errs only by saying that a tag may be there.
///
/// The low bits are a Bloom filter of the summarised headers with their values. The high bits are one of the
/// names of all other headers, inverted, so that zero means no `tag` and nothing known of the rest. It is
/// stored, so its hashes never change.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TagSummary(pub(super) u64);

/// One bit in each of some lanes, which are `1 << width` bits wide.
fn bits_of(name: &[u8], value: &[u8], lanes: u32, width: u32) -> u64 {
    let mut hasher = crc32fast::Hasher::new_with_initial(crc32fast::hash(name));
    hasher.update(value);
    let mixed = u64::from(hasher.finalize()).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let bit = |lane: u32| (mixed << (lane * width) >> (64 - width)) as u32 + (lane << width);
    (0..lanes).fold(0, |bits, lane| bits | 1 << bit(lane))
}

fn value_bits(name: &[u8], value: &[u8]) -> u64 {
    bits_of(name, value, 3, 4)
}

fn name_bits(name: &[u8]) -> u64 {
    bits_of(name, &[], 2, 3) << VALUE_BITS
}

impl TagSummary {
    /// Of no header at all, for a batch in which every header will be noted.
    pub(super) const NO_HEADERS: TagSummary = TagSummary(u64::MAX << VALUE_BITS);

    pub(super) fn note_value(&mut self, name: &[u8], value: Option<&[u8]>) {
        self.0 |= value.map_or(0, |value| value_bits(name, value));
    }

    pub(super) fn note_unsummarised(&mut self, name: &[u8]) {
        self.0 &= !name_bits(name);
    }
}

/// Accepts the records that have a header with one of some values.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TagFilter {
    header: Box<str>,
    /// Sorted, each with its bits in a summary.
    tags: Vec<(Box<str>, u64)>,
    /// The header's bits among the unsummarised ones, unless it is always summarised.
    name_bits: Option<u64>,
}

impl TagFilter {
    /// Reads `paid || shipped || "on hold"`. `None` is `*`, which accepts every record.
    pub fn parse(header: &str, expression: &str) -> Result<Option<TagFilter>, String> {
        let mut rest = expression.trim();
        if rest == "*" {
            return Ok(None);
        }
        let mut tags = Vec::new();
        loop {
            let tag = take_tag(&mut rest)?;
            tags.push((tag.into(), value_bits(header.as_bytes(), tag.as_bytes())));
            rest = match rest.trim_start() {
                "" => break,
                rest => rest.strip_prefix("||").ok_or_else(|| unexpected(rest))?.trim_start(),
            };
        }
        if tags.len() > MAX_TAGS {
            return Err(format!("a filter may name {MAX_TAGS} tags at most"));
        }
        tags.sort_unstable();
        let name_bits = (header != TAG_HEADER).then(|| name_bits(header.as_bytes()));
        Ok(Some(TagFilter { header: header.into(), tags, name_bits }))
    }

    pub fn header(&self) -> &str {
        &self.header
    }

    pub(super) fn may_accept(&self, TagSummary(summary): TagSummary) -> bool {
        self.name_bits.is_some_and(|bits| summary & bits == 0)
            || self.tags.iter().any(|(_, bits)| summary & bits == *bits)
    }

    pub fn accepts(&self, record: &Record<'_>) -> bool {
        let is_listed = |value| self.tags.binary_search_by(|(tag, _)| tag.as_bytes().cmp(value)).is_ok();
        record.headers().any(|it| it.key == self.header.as_bytes() && it.value.is_some_and(is_listed))
    }
}

fn take_tag<'a>(rest: &mut &'a str) -> Result<&'a str, String> {
    let tag;
    (tag, *rest) = match rest.strip_prefix('"') {
        Some(quoted) => quoted.split_once('"').ok_or("a quote is not closed")?,
        None => {
            let ends = |c: char| c.is_whitespace() || c.is_control() || RESERVED.contains(c);
            match rest.find(ends).unwrap_or(rest.len()) {
                0 => return Err(unexpected(rest)),
                length => rest.split_at(length),
            }
        }
    };
    Ok(tag)
}

fn unexpected(rest: &str) -> String {
    let fault = match rest.chars().next() {
        Some(next) => format!("{next:?} is out of place"),
        None => "a tag is missing".to_owned(),
    };
    format!("{fault}; expected * or tags joined by ||, such as paid || shipped || \"on hold\"")
}

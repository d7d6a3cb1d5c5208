//! The four compression formats, in the dialects that Kafka's clients speak.
//!
//! A batch is served as it was sent, so one that a consumer cannot read would block its partition. What
//! is accepted here is therefore no more than the Java client reads, and what is written is what it writes.

use std::borrow::Cow;
use std::cell::Cell;
use std::fmt;
use std::io::{self, Read, Write};

use lz4_flex::frame::{BlockMode, BlockSize, FrameDecoder, FrameEncoder, FrameInfo};
use zstd::zstd_safe::DCtx;

use super::BatchError;

/// The most that one batch may decompress to: 256 times Kafka's default limit on a batch as sent.
pub const MAX_DECOMPRESSED_BYTES: usize = 256 << 20;

/// Java's snappy framing opens with this, then a version and the oldest version that can read it.
const XERIAL_MAGIC: &[u8] = b"\x82SNAPPY\0";
const XERIAL_VERSIONS: &[u8] = &[0, 0, 0, 1, 0, 0, 0, 1];
const XERIAL_BLOCK_BYTES: usize = 32 << 10;
/// Snappy's densest element copies 64 bytes in 3.
const SNAPPY_MAX_RATIO: usize = 22;
/// A zstd context that one batch's window has grown beyond this is not kept for the next.
const ZSTD_KEPT_CONTEXT_BYTES: usize = 8 << 20;

/// The numbers are Kafka's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Codec {
    #[default]
    None = 0,
    Gzip = 1,
    Snappy = 2,
    Lz4 = 3,
    Zstd = 4,
}

/// How hard the codecs that have levels try.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Levels {
    /// From 1 to 9, or -1 for the library's default.
    pub gzip: i32,
    pub zstd: i32,
}

impl Levels {
    pub const DEFAULT: Levels = Levels { gzip: -1, zstd: zstd::DEFAULT_COMPRESSION_LEVEL };
}

impl Codec {
    /// In the order of their numbers.
    pub const ALL: [Codec; 5] = [Codec::None, Codec::Gzip, Codec::Snappy, Codec::Lz4, Codec::Zstd];

    #[inline]
    pub(super) fn from_id(id: u16) -> Result<Codec, BatchError> {
        Codec::ALL.get(usize::from(id)).copied().ok_or(BatchError::UnknownCodec(id))
    }

    #[inline]
    pub(super) fn decompress(self, input: &[u8], limit_bytes: usize) -> Result<Cow<'_, [u8]>, BatchError> {
        let plain = match self {
            Codec::None => return Ok(Cow::Borrowed(input)),
            Codec::Gzip => read_all(flate2::bufread::MultiGzDecoder::new(input), input, limit_bytes),
            Codec::Snappy => read_snappy(input, limit_bytes),
            Codec::Lz4 => read_lz4(input, limit_bytes),
            Codec::Zstd => read_zstd(input, limit_bytes),
        };
        plain.map(Cow::Owned).map_err(|error| match error.kind() {
            io::ErrorKind::FileTooLarge => BatchError::TooLarge { limit_bytes },
            _ => BatchError::Undecodable { codec: self, reason: error.to_string() },
        })
    }

    /// Roughly how many bytes can be decompressed in the time that it takes to compress one.
    pub(super) fn cost(self, levels: Levels) -> usize {
        match (self, levels.zstd) {
            (Codec::None | Codec::Snappy | Codec::Lz4, _) => 1,
            (Codec::Zstd, ..=3) => 4,
            (Codec::Gzip, _) | (Codec::Zstd, 4..=9) => 16,
            (Codec::Zstd, 10..) => 512,
        }
    }

    /// Appends the compressed form of `plain` to `output`.
    pub(super) fn compress(self, plain: &[u8], levels: Levels, mut output: Vec<u8>) -> Vec<u8> {
        let written = match self {
            Codec::None => output.write_all(plain),
            Codec::Gzip => write_gzip(plain, levels.gzip, &mut output),
            Codec::Snappy => write_snappy(plain, &mut output),
            Codec::Lz4 => write_lz4(plain, &mut output),
            Codec::Zstd => write_zstd(plain, levels.zstd, &mut output),
        };
        written.expect("compressing into memory cannot fail");
        output
    }
}

impl fmt::Display for Codec {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Codec::None => "none",
            Codec::Gzip => "gzip",
            Codec::Snappy => "snappy",
            Codec::Lz4 => "lz4",
            Codec::Zstd => "zstd",
        })
    }
}

fn read_all(decoder: impl Read, input: &[u8], limit_bytes: usize) -> io::Result<Vec<u8>> {
    let mut plain = Vec::with_capacity(input.len().saturating_mul(4).min(limit_bytes));
    decoder.take(limit_bytes as u64 + 1).read_to_end(&mut plain)?;
    if plain.len() > limit_bytes { Err(io::ErrorKind::FileTooLarge.into()) } else { Ok(plain) }
}

fn take<'a>(input: &mut &'a [u8], size_bytes: usize) -> io::Result<&'a [u8]> {
    input.split_off(..size_bytes).ok_or_else(|| io::ErrorKind::UnexpectedEof.into())
}

fn take_array<const N: usize>(input: &mut &[u8]) -> io::Result<[u8; N]> {
    let mut array = [0; N];
    input.read_exact(&mut array).map(|()| array)
}

/// Java frames snappy in blocks; librdkafka and the Go clients send one raw block.
fn read_snappy(mut input: &[u8], limit_bytes: usize) -> io::Result<Vec<u8>> {
    let mut plain = Vec::new();
    let mut read_block = |block: &[u8]| -> io::Result<()> {
        let (start, size_bytes) = (plain.len(), snap::raw::decompress_len(block)?);
        if size_bytes / SNAPPY_MAX_RATIO > block.len() {
            return Err(io::Error::other("a block declares more bytes than it could hold"));
        }
        if size_bytes > limit_bytes - start {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        plain.resize(start + size_bytes, 0);
        snap::raw::Decoder::new().decompress(block, &mut plain[start..])?;
        Ok(())
    };
    if input.starts_with(XERIAL_MAGIC) {
        let versions = &take(&mut input, XERIAL_MAGIC.len() + XERIAL_VERSIONS.len())?[XERIAL_MAGIC.len()..];
        if i32::from_be_bytes(take_array(&mut &*versions)?) < 1 {
            return Err(io::Error::other("the framing's version is below 1"));
        }
        while !input.is_empty() {
            let size_bytes = u32::from_be_bytes(take_array(&mut input)?);
            read_block(take(&mut input, size_bytes as usize)?)?;
        }
    } else {
        read_block(input)?;
    }
    Ok(plain)
}

fn read_lz4(input: &[u8], limit_bytes: usize) -> io::Result<Vec<u8>> {
    check_lz4_frame(input)?;
    read_all(FrameDecoder::new(input), input, limit_bytes)
}

/// Insists on one whole frame of independent blocks. The decoder reads more than that, and Java does not.
fn check_lz4_frame(mut input: &[u8]) -> io::Result<()> {
    const MAGIC: u32 = 0x184d_2204;
    const INDEPENDENT_BLOCKS: u8 = 0x20;
    const BLOCK_CHECKSUMS: u8 = 0x10;
    const CONTENT_SIZE: u8 = 0x08;
    const CONTENT_CHECKSUM: u8 = 0x04;
    const STORED_BLOCK: u32 = 1 << 31;

    if u32::from_le_bytes(take_array(&mut input)?) != MAGIC {
        return Err(io::Error::other("the frame's magic number is wrong"));
    }
    let [flags, _block_size] = take_array(&mut input)?;
    if flags & INDEPENDENT_BLOCKS == 0 {
        return Err(io::Error::other("linked blocks are not supported"));
    }
    let optional_bytes = |flag: u8, size_bytes: usize| if flags & flag == 0 { 0 } else { size_bytes };
    let header_checksum_bytes = 1;
    take(&mut input, optional_bytes(CONTENT_SIZE, 8) + header_checksum_bytes)?;
    while let size_bytes @ 1.. = u32::from_le_bytes(take_array(&mut input)?) & !STORED_BLOCK {
        take(&mut input, size_bytes as usize + optional_bytes(BLOCK_CHECKSUMS, 4))?;
    }
    take(&mut input, optional_bytes(CONTENT_CHECKSUM, 4))?;
    if input.is_empty() { Ok(()) } else { Err(io::Error::other("bytes follow the frame")) }
}

fn read_zstd(input: &[u8], limit_bytes: usize) -> io::Result<Vec<u8>> {
    thread_local! {
        /// Setting up a context costs more than decompressing a small batch.
        static CONTEXT: Cell<Option<DCtx<'static>>> = const { Cell::new(None) };
    }
    let mut context = CONTEXT.take().unwrap_or_default();
    // An error drops the context, which may have stopped in the middle of a frame.
    let plain = read_all(zstd::Decoder::with_context(input, &mut context), input, limit_bytes)?;
    if context.sizeof() <= ZSTD_KEPT_CONTEXT_BYTES {
        CONTEXT.set(Some(context));
    }
    Ok(plain)
}

fn write_gzip(plain: &[u8], level: i32, output: &mut Vec<u8>) -> io::Result<()> {
    let level = u32::try_from(level).map(flate2::Compression::new).unwrap_or_default();
    let mut encoder = flate2::write::GzEncoder::new(output, level);
    encoder.write_all(plain)?;
    encoder.try_finish()
}

fn write_snappy(plain: &[u8], output: &mut Vec<u8>) -> io::Result<()> {
    output.extend_from_slice(XERIAL_MAGIC);
    output.extend_from_slice(XERIAL_VERSIONS);
    let mut encoder = snap::raw::Encoder::new();
    for block in plain.chunks(XERIAL_BLOCK_BYTES) {
        let block = encoder.compress_vec(block)?;
        output.extend_from_slice(&(block.len() as u32).to_be_bytes());
        output.extend_from_slice(&block);
    }
    Ok(())
}

fn write_lz4(plain: &[u8], output: &mut Vec<u8>) -> io::Result<()> {
    let frame = FrameInfo::new().block_size(BlockSize::Max64KB).block_mode(BlockMode::Independent);
    let mut encoder = FrameEncoder::with_frame_info(frame, output);
    encoder.write_all(plain)?;
    encoder.finish()?;
    Ok(())
}

/// Compresses in one step so that the frame states its size, which spares librdkafka from guessing it.
fn write_zstd(plain: &[u8], level: i32, output: &mut Vec<u8>) -> io::Result<()> {
    output.write_all(&zstd::bulk::compress(plain, level)?)
}

//! The two halves of a link. A frame is two big-endian `u32` lengths, a postcard header and a payload.

use std::io;

use bytes::{Buf, Bytes, BytesMut};
use futures_util::FutureExt;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, ReadHalf, WriteHalf};

use crate::tls::Stream;

/// The largest entry of a log has 256 MiB and an envelope.
const MAX_FRAME_BYTES: usize = 512 << 20;
/// The buffer for a longer frame grows only as its bytes come.
const MAX_UNEARNED_BYTES: usize = 16 << 20;
const LENGTHS_BYTES: usize = 8;

pub struct Reader(pub(super) BufReader<ReadHalf<Box<dyn Stream>>>);
pub struct Writer(pub(super) WriteHalf<Box<dyn Stream>>);

pub(super) fn split(stream: Box<dyn Stream>) -> (Reader, Writer) {
    let (reader, writer) = tokio::io::split(stream);
    (Reader(BufReader::new(reader)), Writer(writer))
}

fn invalid(why: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, why.to_string())
}

fn check_size(bytes: usize, max_bytes: usize) -> io::Result<()> {
    match bytes <= max_bytes {
        true => Ok(()),
        false => Err(invalid(format!("a frame has {bytes} bytes, and the limit is {max_bytes}"))),
    }
}

impl Reader {
    /// If it is cancelled, the link is of no more use.
    pub async fn receive<T: DeserializeOwned>(&mut self) -> io::Result<(T, Bytes)> {
        self.receive_up_to(MAX_FRAME_BYTES).await
    }

    pub(super) async fn receive_up_to<T: DeserializeOwned>(
        &mut self,
        max_bytes: usize,
    ) -> io::Result<(T, Bytes)> {
        let header_bytes = self.0.read_u32().await? as usize;
        let total_bytes = header_bytes.saturating_add(self.0.read_u32().await? as usize);
        check_size(total_bytes, max_bytes)?;
        let mut frame = BytesMut::with_capacity(total_bytes.min(MAX_UNEARNED_BYTES));
        let mut rest = (&mut self.0).take(total_bytes as u64);
        while frame.len() < total_bytes {
            if rest.read_buf(&mut frame).await? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        let header = postcard::from_bytes(&frame[..header_bytes]).map_err(invalid)?;
        Ok((header, frame.freeze().slice(header_bytes..)))
    }

    /// Whether the other end has neither said anything nor hung up.
    pub(super) fn is_quiet(&mut self) -> bool {
        tokio::task::unconstrained(self.0.fill_buf()).now_or_never().is_none()
    }
}

impl Writer {
    /// If it is cancelled, the link is of no more use.
    pub async fn send(&mut self, header: &impl Serialize, payload: &[u8]) -> io::Result<()> {
        let mut start = postcard::to_extend(header, vec![0; LENGTHS_BYTES]).map_err(invalid)?;
        let header_bytes = start.len() - LENGTHS_BYTES;
        check_size(header_bytes + payload.len(), MAX_FRAME_BYTES)?;
        start[..4].copy_from_slice(&(header_bytes as u32).to_be_bytes());
        start[4..LENGTHS_BYTES].copy_from_slice(&(payload.len() as u32).to_be_bytes());
        self.0.write_all_buf(&mut Buf::chain(&start[..], payload)).await?;
        self.0.flush().await
    }
}

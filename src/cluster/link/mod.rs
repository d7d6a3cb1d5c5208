//! Connections between nodes. Each begins with a hello from both ends, and then carries frames.
//!
//! A frame is two big-endian `u32` lengths, a postcard header and a payload.

mod caller;

use std::io;

use bytes::{Bytes, BytesMut};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader, ReadHalf, WriteHalf};
use tokio::net::TcpStream;

pub use self::caller::Caller;

const VERSION: u16 = 1;
const MAX_PART_BYTES: usize = 256 << 20;

/// What a connection is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Channel {
    /// From one member of a set to another, one way.
    Shipping,
    /// Between controllers.
    Raft,
    /// A broker's reports, and the controller's views.
    Heartbeat,
    /// An operator's orders and questions, for the controller.
    Orders,
    /// A client's request, for the node that can serve it.
    Forward,
    /// Between the masters of different sets.
    Sets,
    /// Asking a peer for what a damaged segment has lost.
    Mending,
}

#[derive(Serialize, Deserialize)]
struct Hello {
    version: u16,
    cluster_id: String,
    node: i32,
    channel: Channel,
}

trait Stream: AsyncRead + AsyncWrite + Send + Sync + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Sync + Unpin> Stream for T {}

/// Opens and accepts this node's links.
pub struct Dialer {
    cluster_id: String,
    node: i32,
}

#[derive(Debug, thiserror::Error)]
#[error("the cluster listener: {0}")]
pub struct SetupError(String);

pub struct Link {
    /// The node at the other end.
    pub peer: i32,
    pub channel: Channel,
    pub reader: Reader,
    pub writer: Writer,
}

pub struct Reader(BufReader<ReadHalf<Box<dyn Stream>>>);
pub struct Writer(WriteHalf<Box<dyn Stream>>);

fn invalid(why: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, why.to_string())
}

impl Dialer {
    pub fn new(settings: &crate::settings::Settings) -> Result<Self, SetupError> {
        Ok(Self { cluster_id: settings.cluster_id.clone().unwrap_or_default(), node: settings.node_id })
    }

    /// Takes `HOST:PORT`.
    pub async fn dial(&self, address: &str, channel: Channel) -> io::Result<Link> {
        self.greet(TcpStream::connect(address).await?, Some(channel)).await
    }

    pub async fn accept(&self, stream: TcpStream) -> io::Result<Link> {
        self.greet(stream, None).await
    }

    async fn greet(&self, stream: TcpStream, channel: Option<Channel>) -> io::Result<Link> {
        stream.set_nodelay(true)?;
        let (reader, writer) = tokio::io::split(Box::new(stream) as Box<dyn Stream>);
        let (mut reader, mut writer) = (Reader(BufReader::new(reader)), Writer(writer));
        let hello = |channel| Hello {
            version: VERSION,
            cluster_id: self.cluster_id.clone(),
            node: self.node,
            channel,
        };
        if let Some(channel) = channel {
            writer.send(&hello(channel), &[]).await?;
        }
        let (other, _): (Hello, _) = reader.receive().await?;
        if channel.is_none() {
            writer.send(&hello(other.channel), &[]).await?;
        }
        if other.version != VERSION || other.cluster_id != self.cluster_id {
            return Err(invalid("it belongs to another cluster"));
        }
        Ok(Link { peer: other.node, channel: other.channel, reader, writer })
    }
}

impl Reader {
    /// If it is cancelled, the link is of no more use.
    pub async fn receive<T: DeserializeOwned>(&mut self) -> io::Result<(T, Bytes)> {
        let (header_bytes, payload_bytes) =
            (self.0.read_u32().await? as usize, self.0.read_u32().await? as usize);
        if header_bytes.max(payload_bytes) > MAX_PART_BYTES {
            return Err(invalid("a frame is too large"));
        }
        let total_bytes = header_bytes + payload_bytes;
        let mut frame = BytesMut::with_capacity(total_bytes);
        let mut rest = (&mut self.0).take(total_bytes as u64);
        while frame.len() < total_bytes {
            if rest.read_buf(&mut frame).await? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        let header = postcard::from_bytes(&frame[..header_bytes]).map_err(invalid)?;
        Ok((header, frame.freeze().slice(header_bytes..)))
    }
}

impl Writer {
    /// If it is cancelled, the link is of no more use.
    pub async fn send(&mut self, header: &impl Serialize, payload: &[u8]) -> io::Result<()> {
        let mut start = postcard::to_extend(header, vec![0; 8]).map_err(invalid)?;
        let header_bytes = start.len() as u32 - 8;
        start[..4].copy_from_slice(&header_bytes.to_be_bytes());
        start[4..8].copy_from_slice(&(payload.len() as u32).to_be_bytes());
        self.0.write_all_buf(&mut bytes::Buf::chain(&start[..], payload)).await?;
        self.0.flush().await
    }
}

impl Link {
    /// Answers a [`Caller`]'s questions one by one, until the link ends.
    pub async fn answer<Q: DeserializeOwned, A: Serialize, F: Future<Output = (A, Bytes)>>(
        mut self,
        mut answer: impl FnMut(Q, Bytes) -> F,
    ) {
        while let Ok((question, payload)) = self.reader.receive().await {
            let (header, payload) = answer(question, payload).await;
            if self.writer.send(&header, &payload).await.is_err() {
                break;
            }
        }
    }
}

//! One connection to one broker: version negotiation, framing, and replies matched to their requests.
//!
//! A connection whose call failed or was cancelled may be in the middle of a frame, and must be dropped.

use std::io::{self, ErrorKind};
use std::marker::PhantomData;
use std::time::Duration;

use bytes::{Buf, BufMut, Bytes, BytesMut};
use kafka_protocol::messages::api_versions_response::ApiVersion;
use kafka_protocol::messages::{ApiVersionsRequest, RequestHeader, ResponseHeader};
use kafka_protocol::protocol::{Encodable, HeaderVersion, Request, StrBytes};
use tokio::io::{AsyncReadExt, AsyncWriteExt, ReadHalf, WriteHalf};
use tokio::time::timeout;

use super::{ClientError, PATIENCE};
use crate::decode::{decode, decode_reply};
use crate::tls::{Connector, Stream};

const CLIENT_ID: &str = "trunkline";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Room for the largest Fetch reply: 50 MiB of records and 1,000,000 partitions.
const MAX_REPLY_BYTES: usize = 256 << 20;
const MIN_READ_BYTES: usize = 4096;
const LENGTH_BYTES: usize = 4;

/// The halves may be driven at the same time, which keeps several requests in flight.
pub struct Connection {
    pub requests: Requests,
    pub replies: Replies,
}

pub struct Requests {
    address: String,
    socket: WriteHalf<Box<dyn Stream>>,
    served: Vec<ApiVersion>,
    next_correlation_id: i32,
    frame: Vec<u8>,
}

pub struct Replies {
    address: String,
    socket: ReadHalf<Box<dyn Stream>>,
    unread: BytesMut,
}

/// A request whose reply has not been read.
pub struct Sent<R> {
    correlation_id: i32,
    version: i16,
    request: PhantomData<fn() -> R>,
}

impl Connection {
    pub async fn open(connector: &Connector, address: &str) -> Result<Connection, ClientError> {
        let unreached = |source| ClientError::Connect { address: address.into(), source };
        let stream = within(CONNECT_TIMEOUT, connector.connect(address)).await.map_err(unreached)?;
        let (reader, writer) = tokio::io::split(stream);
        let mut requests = Requests {
            address: address.into(),
            socket: writer,
            served: Vec::new(),
            next_correlation_id: 0,
            frame: Vec::new(),
        };
        let mut replies = Replies { address: address.into(), socket: reader, unread: BytesMut::new() };
        // Every broker answers version 0, and later ones tell nothing more that is needed here.
        let reply = replies.receive(requests.send_as(0, &ApiVersionsRequest::default()).await?).await?;
        ClientError::check(reply.error_code, None, || format!("learn the versions of {address:?}"))?;
        requests.served = reply.api_keys;
        let mut connection = Connection { requests, replies };
        if let Some(credentials) = connector.credentials().map_err(|why| unreached(io::Error::other(why)))? {
            connection.log_in(credentials).await?;
        }
        Ok(connection)
    }

    pub async fn call<R: Request>(&mut self, request: &R) -> Result<R::Response, ClientError> {
        self.call_up_to(i16::MAX, request).await
    }

    /// For a request whose later versions have another shape.
    pub async fn call_up_to<R: Request>(
        &mut self,
        version: i16,
        request: &R,
    ) -> Result<R::Response, ClientError> {
        let sent = self.requests.send_as(self.requests.version::<R>()?.min(version), request).await?;
        self.replies.receive(sent).await
    }
}

impl Requests {
    /// The newest version that both sides know, at which `R` is sent.
    pub fn version<R: Request>(&self) -> Result<i16, ClientError> {
        let served = self.served.iter().find(|api| api.api_key == R::KEY);
        let newest = served.and_then(|api| {
            let version = api.max_version.min(R::VERSIONS.max);
            (version >= api.min_version.max(R::VERSIONS.min)).then_some(version)
        });
        newest.ok_or_else(|| self.unsupported::<R>())
    }

    pub async fn send<R: Request>(&mut self, request: &R) -> Result<Sent<R>, ClientError> {
        self.send_as(self.version::<R>()?, request).await
    }

    async fn send_as<R: Request>(&mut self, version: i16, request: &R) -> Result<Sent<R>, ClientError> {
        let correlation_id = self.next_correlation_id;
        self.next_correlation_id = correlation_id.wrapping_add(1) & i32::MAX;
        let header = RequestHeader::default()
            .with_request_api_key(R::KEY)
            .with_request_api_version(version)
            .with_correlation_id(correlation_id)
            .with_client_id(Some(StrBytes::from_static_str(CLIENT_ID)));
        self.frame.clear();
        self.frame.put_u32(0);
        // Encoding fails if the request needs a field that this version lacks.
        header
            .encode(&mut self.frame, R::header_version(version))
            .and_then(|()| request.encode(&mut self.frame, version))
            .map_err(|_| self.unsupported::<R>())?;
        let length = i32::try_from(self.frame.len() - LENGTH_BYTES).expect("a request is smaller than 2 GiB");
        self.frame[..LENGTH_BYTES].copy_from_slice(&length.to_be_bytes());
        let write = async {
            self.socket.write_all(&self.frame).await?;
            self.socket.flush().await
        };
        within(PATIENCE, write)
            .await
            .map_err(|source| ClientError::Connection { address: self.address.clone(), source })?;
        Ok(Sent { correlation_id, version, request: PhantomData })
    }

    fn unsupported<R>(&self) -> ClientError {
        let request = std::any::type_name::<R>().rsplit("::").next().unwrap_or_default();
        ClientError::Unsupported { address: self.address.clone(), request }
    }
}

impl Replies {
    /// Reads the next reply, which must be the one to `sent`.
    pub async fn receive<R: Request>(&mut self, sent: Sent<R>) -> Result<R::Response, ClientError> {
        let mut frame = self.next_frame().await?;
        let flexible = R::header_version(sent.version) >= 2;
        let header: ResponseHeader = decode(&mut frame, R::Response::header_version(sent.version), flexible)
            .map_err(|error| self.bad(error))?;
        if header.correlation_id != sent.correlation_id {
            return Err(self.bad("it answers another request"));
        }
        decode_reply(&mut frame, sent.version, flexible).map_err(|error| self.bad(error))
    }

    /// The error for a reply that makes no sense.
    pub fn bad(&self, reason: impl ToString) -> ClientError {
        ClientError::BadReply { address: self.address.clone(), reason: reason.to_string() }
    }

    async fn next_frame(&mut self) -> Result<Bytes, ClientError> {
        self.fill(LENGTH_BYTES).await?;
        let size_bytes = self.unread.get_u32() as usize;
        if size_bytes > MAX_REPLY_BYTES {
            return Err(
                self.bad(format!("it claims {size_bytes} bytes; is this a plaintext Kafka listener?"))
            );
        }
        self.fill(size_bytes).await?;
        Ok(self.unread.split_to(size_bytes).freeze())
    }

    async fn fill(&mut self, size_bytes: usize) -> Result<(), ClientError> {
        let Some(lacking_bytes @ 1..) = size_bytes.checked_sub(self.unread.len()) else { return Ok(()) };
        // This takes the buffer back once the replies before have been dropped.
        self.unread.reserve(lacking_bytes.max(MIN_READ_BYTES));
        let read = async {
            while self.unread.len() < size_bytes {
                if self.socket.read_buf(&mut self.unread).await? == 0 {
                    return Err(io::Error::new(
                        ErrorKind::UnexpectedEof,
                        "the peer closed it; it may want TLS or a login",
                    ));
                }
            }
            Ok(())
        };
        let outcome = within(PATIENCE, read).await;
        outcome.map_err(|source| ClientError::Connection { address: self.address.clone(), source })
    }
}

async fn within<T>(limit: Duration, work: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    let late = |_| Err(io::Error::new(ErrorKind::TimedOut, format!("no answer in {limit:?}")));
    timeout(limit, work).await.unwrap_or_else(late)
}

//! A blocking Kafka connection that sends exactly what a test says, and checks every reply's framing.

use std::io::{ErrorKind, Read, Write};
use std::marker::PhantomData;
use std::net::{SocketAddr, TcpStream};

use bytes::Bytes;
use kafka_protocol::messages::{RequestHeader, ResponseHeader};
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, Request};
use rustls::{ClientConfig, ClientConnection, Stream};

use super::{PATIENCE, text};

pub struct Client {
    stream: TcpStream,
    tls: Option<ClientConnection>,
    next_correlation_id: i32,
}

/// A request whose reply has not been read.
pub struct Sent<R> {
    correlation_id: i32,
    version: i16,
    request: PhantomData<R>,
}

/// A request's header and body: a frame without its length.
pub fn encode_request<R: Request>(correlation_id: i32, version: i16, request: &R) -> Vec<u8> {
    let header = RequestHeader::default()
        .with_request_api_key(R::KEY)
        .with_request_api_version(version)
        .with_correlation_id(correlation_id)
        .with_client_id(Some(text(Client::ID)));
    let mut frame = Vec::new();
    header.encode(&mut frame, R::header_version(version)).unwrap();
    request.encode(&mut frame, version).unwrap();
    frame
}

impl Client {
    pub const ID: &str = "harness";

    pub fn connect(address: SocketAddr) -> Client {
        Client::over(TcpStream::connect(address).unwrap())
    }

    /// `None` if nothing listens there.
    pub fn try_connect(address: SocketAddr) -> Option<Client> {
        TcpStream::connect(address).ok().map(Client::over)
    }

    fn over(stream: TcpStream) -> Client {
        stream.set_nodelay(true).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.set_write_timeout(Some(PATIENCE)).unwrap();
        Client { stream, tls: None, next_correlation_id: 1 }
    }

    /// The handshake is made with the first request. If it fails, the connection counts as closed.
    pub fn over_tls(self, config: ClientConfig) -> Client {
        Client {
            tls: ClientConnection::new(config.into(), "localhost".try_into().unwrap()).map(Some).unwrap(),
            ..self
        }
    }

    fn read_exact(&mut self, bytes: &mut [u8]) -> std::io::Result<()> {
        match &mut self.tls {
            Some(tls) => Stream::new(tls, &mut self.stream).read_exact(bytes),
            None => self.stream.read_exact(bytes),
        }
    }

    #[track_caller]
    pub fn call<R: Request>(&mut self, version: i16, request: &R) -> R::Response {
        let sent = self.send(version, request);
        self.receive(sent)
    }

    /// Like `call`, but gives `None` if the broker closes the connection or dies.
    #[track_caller]
    pub fn try_call<R: Request>(&mut self, version: i16, request: &R) -> Option<R::Response> {
        let sent = self.send(version, request);
        self.try_receive(sent)
    }

    pub fn send<R: Request>(&mut self, version: i16, request: &R) -> Sent<R> {
        let correlation_id = self.next_correlation_id;
        self.next_correlation_id += 1;
        self.send_frame(&encode_request(correlation_id, version, request));
        Sent { correlation_id, version, request: PhantomData }
    }

    /// Reads the next reply, which must be the one to `sent`.
    #[track_caller]
    pub fn receive<R: Request>(&mut self, sent: Sent<R>) -> R::Response {
        self.try_receive(sent).expect("the broker closed the connection")
    }

    #[track_caller]
    pub fn try_receive<R: Request>(&mut self, sent: Sent<R>) -> Option<R::Response> {
        let mut frame = self.receive_frame()?;
        let header = ResponseHeader::decode(&mut frame, R::Response::header_version(sent.version)).unwrap();
        assert_eq!(header.correlation_id, sent.correlation_id, "a reply is out of order");
        let response = R::Response::decode(&mut frame, sent.version).unwrap();
        assert!(
            frame.is_empty(),
            "{} bytes trail the reply to API {} v{}",
            frame.len(),
            R::KEY,
            sent.version
        );
        Some(response)
    }

    /// Sends `frame` behind its length.
    pub fn send_frame(&mut self, frame: &[u8]) {
        self.send_bytes(&[&(frame.len() as i32).to_be_bytes(), frame].concat());
    }

    /// A closed connection shows at the next receive.
    pub fn send_bytes(&mut self, bytes: &[u8]) {
        unless_closed(match &mut self.tls {
            Some(tls) => Stream::new(tls, &mut self.stream).write_all(bytes),
            None => self.stream.write_all(bytes),
        });
    }

    /// The next frame without its length, or `None` once the broker has closed the connection.
    #[track_caller]
    pub fn receive_frame(&mut self) -> Option<Bytes> {
        let mut length = [0; 4];
        unless_closed(self.read_exact(&mut length))?;
        let mut frame = vec![0; usize::try_from(i32::from_be_bytes(length)).unwrap()];
        unless_closed(self.read_exact(&mut frame))?;
        Some(frame.into())
    }

    /// Closes the sending half, which to the broker looks like closing both.
    pub fn hang_up(&self) {
        self.stream.shutdown(std::net::Shutdown::Write).unwrap();
    }

    /// Whether a receive would find something now: part of a reply, or the end of the connection.
    pub fn is_readable(&self) -> bool {
        self.stream.set_nonblocking(true).unwrap();
        let peeked = self.stream.peek(&mut [0]);
        self.stream.set_nonblocking(false).unwrap();
        !peeked.is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
    }
}

#[track_caller]
fn unless_closed(outcome: std::io::Result<()>) -> Option<()> {
    match outcome.map_err(|error| error.kind()) {
        Ok(()) => Some(()),
        Err(ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset | ErrorKind::BrokenPipe) => None,
        // An alert of TLS.
        Err(ErrorKind::InvalidData) => None,
        Err(ErrorKind::WouldBlock) => panic!("gave up waiting for the broker"),
        Err(kind) => panic!("the connection failed: {kind}"),
    }
}

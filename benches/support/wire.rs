//! Receiving replies into one reused buffer, so that a client takes little of the processor that it
//! shares with the broker.

use std::io::Read;
use std::net::TcpStream;
use std::time::Duration;

use bytes::Bytes;
use kafka_protocol::messages::ResponseHeader;
use kafka_protocol::protocol::{Decodable, HeaderVersion, Request};

use crate::harness::{Broker, encode_request};

/// Of both Produce and Fetch.
const VERSION: i16 = 12;
const PATIENCE: Duration = Duration::from_secs(120);

/// A request behind its length, ready to be written to the socket.
pub fn frame<R: Request>(request: &R) -> Vec<u8> {
    let bytes = encode_request(0, VERSION, request);
    [&(bytes.len() as u32).to_be_bytes(), &bytes[..]].concat()
}

/// The two directions of a new connection.
pub fn connect(broker: &Broker) -> (TcpStream, Replies) {
    let stream = TcpStream::connect(broker.address()).unwrap();
    stream.set_nodelay(true).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream.set_write_timeout(Some(PATIENCE)).unwrap();
    (stream.try_clone().unwrap(), Replies { stream, last: Bytes::new() })
}

pub struct Replies {
    stream: TcpStream,
    /// Reused if the caller has dropped the reply that was decoded from it.
    last: Bytes,
}

impl Replies {
    pub fn receive<R: Decodable + HeaderVersion>(&mut self) -> R {
        let mut length = [0; 4];
        self.stream.read_exact(&mut length).unwrap();
        let mut buffer = std::mem::take(&mut self.last).try_into_mut().unwrap_or_default();
        buffer.resize(u32::from_be_bytes(length) as usize, 0);
        self.stream.read_exact(&mut buffer).unwrap();
        self.last = buffer.freeze();

        let mut rest = self.last.clone();
        ResponseHeader::decode(&mut rest, R::header_version(VERSION)).unwrap();
        R::decode(&mut rest, VERSION).unwrap()
    }
}

//! Clients that take all the memory they can, and come back when they are closed.

use std::io::{ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kafka_protocol::messages::{
    ApiVersionsRequest, DescribeConfigsRequest, FindCoordinatorRequest, ListOffsetsRequest, MetadataRequest,
};
use kafka_protocol::protocol::{Request, StrBytes};
use trunkline::unstable::batch::{Builder, Codec};

use crate::figures::MIB;
use crate::harness::{Topic, encode_request, text, topic_name};

pub const BACKLOG_PARTITIONS: i32 = 16;
/// Between two rounds over a kind's connections, so that the rogues leave the broker some of the processor.
const REST: Duration = Duration::from_millis(50);

pub struct Kind {
    pub name: &'static str,
    connections: usize,
    bytes: Vec<u8>,
    /// Whether it sends them again after each reply. Otherwise it never reads.
    reads: bool,
}

struct Rogue {
    socket: TcpStream,
    sent_bytes: usize,
}

fn frame<R: Request>(version: i16, request: &R) -> Vec<u8> {
    let bytes = encode_request(0, version, request);
    [&(bytes.len() as u32).to_be_bytes(), &bytes[..]].concat()
}

fn unfinished(frame_bytes: u64) -> Vec<u8> {
    let mut bytes = (frame_bytes as u32).to_be_bytes().to_vec();
    bytes.resize(frame_bytes as usize, 0);
    bytes
}

fn bomb(codec: Codec, plain_bytes: u64) -> Vec<u8> {
    let mut builder = Builder::new(1).codec(codec);
    (0..plain_bytes / MIB).for_each(|_| builder.push(None, Some(&vec![0; MIB as usize - 100])));
    builder.finish()
}

/// `backlog` has data in [`BACKLOG_PARTITIONS`] partitions, and `bombs` is for them to write to. `divisor` thins them out.
pub fn all(backlog: &Topic, bombs: &Topic, cap_bytes: u64, divisor: usize) -> Vec<Kind> {
    let kind = |name, connections: usize, bytes, reads| Kind {
        name,
        connections: connections.div_ceil(divisor),
        bytes,
        reads,
    };
    let keys = |count| {
        frame(4, &FindCoordinatorRequest::default().with_coordinator_keys(vec![StrBytes::new(); count]))
    };
    // Just within what a broker of this size takes in one request, and in one batch.
    let (elements, plain_bytes) = ((cap_bytes / 8 / 800) as usize, cap_bytes / 32 - MIB);
    let partitions = Vec::from_iter((0..elements as i32).map(|partition| (partition, 0)));
    let resource =
        DescribeConfigsResource::default().with_resource_type(2).with_resource_name(text(&backlog.name));
    let configs = DescribeConfigsRequest::default().with_resources(vec![resource; elements / 4]);
    let search = ListOffsetsTopic::default().with_name(topic_name(&bombs.name));
    let search = search.with_partitions(vec![ListOffsetsPartition::default().with_timestamp(1)]);
    let mut huge_count = frame(1, &MetadataRequest::default());
    huge_count.last_chunk_mut::<4>().unwrap().copy_from_slice(&i32::MAX.to_be_bytes());
    let produce = |batch| frame(12, &bombs.produce([(0, batch)]));
    vec![
        kind("frames beyond the limit", 20, i32::MAX.to_be_bytes().to_vec(), true),
        kind("unfinished frames of 100 MiB", 20, unfinished(100 * MIB), false),
        kind("unfinished frames of 1 MiB", 1000, unfinished(MIB), false),
        kind("a count of two billion", 20, huge_count, true),
        kind("two million elements", 10, keys(2_000_000), true),
        kind("the most keys, never read", 20, keys(3 * elements), false),
        kind(
            "the longest fetch, never read",
            20,
            frame(12, &bombs.poll(&partitions).with_session_epoch(0)),
            false,
        ),
        kind(
            "the longest produce, never read",
            20,
            frame(12, &bombs.produce(partitions.iter().map(|it| (it.0, Vec::new())))),
            false,
        ),
        kind("the longest reply, never read", 20, frame(4, &configs), false),
        kind(
            "small requests, never read",
            200,
            frame(0, &ApiVersionsRequest::default()).repeat(10_000),
            false,
        ),
        kind("zstd bombs of 512 MiB", 20, produce(bomb(Codec::Zstd, 512 * MIB / divisor as u64)), true),
        kind("gzip bombs of 300 MiB", 10, produce(bomb(Codec::Gzip, 300 * MIB / divisor as u64)), true),
        kind("bombs within the limit", 10, produce(bomb(Codec::Zstd, plain_bytes)), true),
        kind(
            "searches through stored bombs",
            10,
            frame(7, &ListOffsetsRequest::default().with_replica_id((-1).into()).with_topics(vec![search])),
            true,
        ),
        deaf_consumers(backlog, 500 / divisor),
    ]
}

pub fn deaf_consumers(topic: &Topic, connections: usize) -> Kind {
    let offsets = Vec::from_iter((0..BACKLOG_PARTITIONS).map(|partition| (partition, 0)));
    let bytes = frame(12, &topic.fetch(&offsets)).repeat(5);
    Kind { name: "consumers that never read", connections, bytes, reads: false }
}

impl Kind {
    /// Returns how many connections it had, and how often the broker closed one.
    pub fn run(&self, address: SocketAddr, has_ended: &AtomicBool) -> (usize, u64) {
        let connect = || {
            let socket = TcpStream::connect(address).expect("the broker has died");
            socket.set_nonblocking(true).unwrap();
            Rogue { socket, sent_bytes: 0 }
        };
        let (mut rogues, mut closings) = (Vec::from_iter((0..self.connections).map(|_| connect())), 0);
        while !has_ended.load(Relaxed) {
            for rogue in &mut rogues {
                if self.step(rogue).is_err_and(|kind| kind != ErrorKind::WouldBlock) {
                    (*rogue, closings) = (connect(), closings + 1);
                }
            }
            thread::sleep(REST);
        }
        (self.connections, closings)
    }

    fn step(&self, Rogue { socket, sent_bytes }: &mut Rogue) -> Result<(), ErrorKind> {
        socket.take_error().unwrap().map_or(Ok(()), |error| Err(error.kind()))?;
        while *sent_bytes < self.bytes.len() {
            *sent_bytes += socket.write(&self.bytes[*sent_bytes..]).map_err(|error| error.kind())?;
        }
        let mut reply = [0; 4096];
        let found = if self.reads { socket.read(&mut reply) } else { socket.peek(&mut reply[..1]) };
        match found.map_err(|error| error.kind())? {
            0 => return Err(ErrorKind::UnexpectedEof),
            _ if self.reads => *sent_bytes = 0,
            _ => {}
        }
        Ok(())
    }
}

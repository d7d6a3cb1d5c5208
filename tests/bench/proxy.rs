//! Stands before one broker as a cluster of two nodes, and lets a test change the replies.
//!
//! Node 0 leads the even partitions and node 1 the odd ones. Every address in its metadata is its own.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;

use bytes::{Buf, Bytes};
use kafka_protocol::messages::metadata_response::MetadataResponseBroker;
use kafka_protocol::messages::{MetadataRequest, ResponseHeader};
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, Request};

use crate::harness::{Broker, Client, text};

pub const CONTROLLER: i32 = 1;

/// A reply on its way to the client.
pub struct Reply {
    pub node: i32,
    pub key: i16,
    pub version: i16,
    frame: Bytes,
}

impl Reply {
    /// Changes the reply if it answers an `R`.
    pub fn edit<R: Request>(&mut self, edit: impl FnOnce(&mut R::Response)) {
        if self.key != R::KEY {
            return;
        }
        let header_version = R::Response::header_version(self.version);
        let mut edited = Vec::new();
        ResponseHeader::decode(&mut self.frame, header_version)
            .unwrap()
            .encode(&mut edited, header_version)
            .unwrap();
        let mut response = R::Response::decode(&mut self.frame, self.version).unwrap();
        edit(&mut response);
        response.encode(&mut edited, self.version).unwrap();
        self.frame = edited.into();
    }
}

/// Returns the address of node 0.
pub fn start(broker: &Broker, change: impl Fn(&mut Reply) + Send + Sync + 'static) -> SocketAddr {
    let listeners = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let addresses = listeners.each_ref().map(|listener| listener.local_addr().unwrap());
    let change = Arc::new(move |reply: &mut Reply| {
        split_in_two(reply, addresses);
        change(reply);
    });
    for (node, listener) in (0..).zip(listeners) {
        let (upstream, change) = (broker.address(), change.clone());
        thread::spawn(move || {
            for client in listener.incoming().map(Result::unwrap) {
                let change = change.clone();
                thread::spawn(move || relay(node, client, Client::connect(upstream), &*change));
            }
        });
    }
    addresses[0]
}

fn relay(node: i32, mut client: TcpStream, mut broker: Client, change: &impl Fn(&mut Reply)) -> Option<()> {
    client.set_nodelay(true).ok()?;
    loop {
        let mut length = [0; 4];
        client.read_exact(&mut length).ok()?;
        let mut request = vec![0; u32::from_be_bytes(length) as usize];
        client.read_exact(&mut request).ok()?;
        broker.send_frame(&request);
        let mut header = &request[..];
        let mut reply =
            Reply { node, key: header.get_i16(), version: header.get_i16(), frame: broker.receive_frame()? };
        change(&mut reply);
        client.write_all(&[&(reply.frame.len() as u32).to_be_bytes(), &reply.frame[..]].concat()).ok()?;
    }
}

fn split_in_two(reply: &mut Reply, addresses: [SocketAddr; 2]) {
    reply.edit::<MetadataRequest>(|metadata| {
        let nodes = (0..).zip(addresses).map(|(node, address): (i32, _)| {
            let broker = MetadataResponseBroker::default().with_node_id(node.into());
            broker.with_host(text(&address.ip().to_string())).with_port(address.port().into())
        });
        (metadata.brokers, metadata.controller_id) = (nodes.collect(), CONTROLLER.into());
        for partition in metadata.topics.iter_mut().flat_map(|topic| &mut topic.partitions) {
            partition.leader_id = (partition.partition_index % 2).into();
        }
    });
}

//! Request frames, served by a broker on the simulated disk. An input is some frames, each after its length in two
//! bytes. One that is too short to be a request lets time pass.
//!
//! The requests and their versions are those that the broker advertises, so a new one needs nothing here.

use std::sync::{Arc, LazyLock};

use bytes::{Buf, BufMut};
use fastrand::Rng;
use kafka_protocol::messages::api_versions_response::ApiVersion;
use kafka_protocol::messages::{ApiKey, ApiVersionsResponse};
use kafka_protocol::protocol::Decodable;
use trunkline::unstable::broker::Broker;
use trunkline::unstable::kafka::Violation;
use trunkline::unstable::store::fs::{Fs, SimulatedFs};

use super::fixture::{self, CHECKPOINT};
use super::login;
use super::sealing::{put_piece, seal_batch, take_piece};
use super::session::Session;
use super::wire::Wire;

const MAX_FRAMES: usize = 16;
const MIN_FRAME_BYTES: usize = 8;

/// Pieces of a body, for the versions before and with compact fields: small numbers, and the fixture's names.
const TOKENS: [&[&[u8]]; 2] = [
    &[&[0], &[0, 0], &[0; 4], &[0; 4], &[0, 0, 0, 1], &[0, 0, 0, 1], b"\0\x01a", b"\0\x01a", &[2]],
    &[&[0], &[0], &[1], &[1], &[2], &[2], &[0; 4], b"\x02a", b"\x02a", b"\x02s", &[b'a'; 16]],
];

pub static APIS: LazyLock<Vec<ApiVersion>> = LazyLock::new(|| {
    let reply = Wire::open(&SimulatedFs::new(0)).send(&header(ApiKey::ApiVersions as i16, 0)).unwrap();
    ApiVersionsResponse::decode(&mut &reply[8..], 0).unwrap().api_keys
});

pub fn header(key: i16, version: i16) -> Vec<u8> {
    let mut header = [key, version, 0, 7, 0].map(i16::to_be_bytes).concat();
    header.extend(is_flexible(key, version).then_some(0));
    header
}

fn is_flexible(key: i16, version: i16) -> bool {
    ApiKey::try_from(key).unwrap().request_header_version(version) >= 2
}

pub fn seeds() -> Vec<Vec<u8>> {
    let (wire, mut rng) = (&mut Wire::open(&fixture::disk()), Rng::with_seed(0));
    let mut inputs =
        Vec::from_iter([0, 2, 5, 99].iter().flat_map(|&age| Session::new(&wire.broker, 3, age).all()));
    inputs.extend(login::logins());
    for api in APIS.iter() {
        let versions = api.min_version..=api.max_version;
        inputs.extend(versions.map(|version| vec![well_formed(wire, api.api_key, version, &mut rng)]));
    }
    let pack = |frames: Vec<Vec<u8>>| {
        let mut input = Vec::new();
        frames.iter().for_each(|frame| put_piece(&mut input, frame));
        input
    };
    inputs.into_iter().map(pack).collect()
}

/// Tries random bodies until the broker has decoded a few, and takes the one with the longest reply, which
/// probably asked for most.
fn well_formed(wire: &mut Wire, key: i16, version: i16, rng: &mut Rng) -> Vec<u8> {
    let tokens = TOKENS[usize::from(is_flexible(key, version))];
    let attempts = (0..5000).filter_map(|attempt| {
        let mut frame = header(key, version);
        // Ever more of the tokens that most fields take.
        let plain = if attempt < 40 { tokens.len() } else { 4 };
        (0..60).for_each(|_| frame.put_slice(tokens[rng.usize(..plain)]));
        wire.reconnect();
        match wire.send(&frame) {
            Err(Violation::Malformed(_)) => None,
            reply => Some((reply.map_or(0, |reply| reply.len()), frame)),
        }
    });
    attempts
        .take(4)
        .max()
        .unwrap_or_else(|| panic!("no body was found for request {key} at version {version}"))
        .1
}

pub fn run(mut input: &[u8]) {
    let disk = fixture::disk();
    let mut wire = Wire::open(&disk);
    let (broker, start) = (wire.broker.clone(), wire.broker.store.lock().end());
    for frame in std::iter::from_fn(|| (!input.is_empty()).then(|| take_piece(&mut input))).take(MAX_FRAMES) {
        match frame.len() {
            short @ ..MIN_FRAME_BYTES => wire.pass_time(1000 << (3 * short)),
            _ => _ = wire.send(&steered(frame.to_vec())),
        }
    }
    drop(wire);
    if broker.store.lock().end() > start {
        // Whatever was appended must be read back, from the log and from a checkpoint.
        broker.store.checkpoint().unwrap();
        let (saved, rebuilt) = (disk.fork(), disk.fork());
        rebuilt.remove(CHECKPOINT.as_ref()).unwrap();
        for disk in [saved, rebuilt] {
            assert_eq!(outline(&fixture::open(&disk, Arc::default()).unwrap()), outline(&broker));
        }
    }
}

/// Turns most unknown keys and versions into known ones, and seals whatever looks like a record batch.
fn steered(mut frame: Vec<u8>) -> Vec<u8> {
    if let [0, key, 0, version, ..] = &mut frame[..] {
        let api = APIS.iter().find(|api| api.api_key == i16::from(*key));
        let api = api.unwrap_or(&APIS[usize::from(*key) % APIS.len()]);
        (*key, *version) =
            (api.api_key as u8, i16::from(*version).clamp(api.min_version, api.max_version) as u8);
    }
    if (&frame[..]).get_i16() == ApiKey::Produce as i16 {
        for at in 0..frame.len() {
            if let [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, high, low, _, _, _, _, 2, ..] = frame[at..]
                && let Some(batch) = frame[at..].get_mut(..12 + usize::from(u16::from_be_bytes([high, low])))
            {
                seal_batch(batch);
            }
        }
    }
    frame
}

/// Each topic, with the start and end of its first partition.
fn outline(broker: &Broker) -> Vec<String> {
    let log = broker.store.lock();
    let topics = log.machine().catalog.topics_from("").map(|topic| {
        let (queue, count) = (topic.queue(0).unwrap(), topic.partition_count());
        let offsets = log.queue_start(queue)..log.queue_end(queue);
        format!("{} of {count} with {:?} holds {offsets:?}", topic.name, topic.overrides)
    });
    topics.collect()
}

//! Frames on a connection: their order, version negotiation, and what a malformed one costs.

use bytes::Buf;
use kafka_protocol::ResponseError::UnsupportedVersion;
use kafka_protocol::messages::{
    ApiKey, ApiVersionsRequest, ApiVersionsResponse, MetadataRequest, MetadataResponse,
};
use kafka_protocol::protocol::Decodable;

use crate::harness::{
    Broker, Client, Topic, batch_of, encode_request, error, fetched, offsets_in, produced, text, versions,
    wait_until,
};

const CORRELATION_ID: i32 = 0x7654_3210;

/// A request with a null client id. In a flexible version, the body must open with the header's tags.
fn frame(key: i16, version: i16, body: &[u8]) -> Vec<u8> {
    [&key.to_be_bytes()[..], &version.to_be_bytes(), &CORRELATION_ID.to_be_bytes(), &[0xff, 0xff], body]
        .concat()
}

fn with_length(frame: &[u8]) -> Vec<u8> {
    [&(frame.len() as i32).to_be_bytes(), frame].concat()
}

/// Reads a reply whose header is its correlation id and then `tag_bytes`.
#[track_caller]
fn reply<R: Decodable>(client: &mut Client, version: i16, tag_bytes: usize) -> R {
    let mut bytes = client.receive_frame().expect("the broker closed the connection");
    assert_eq!(bytes.get_i32(), CORRELATION_ID);
    bytes.advance(tag_bytes);
    let response = R::decode(&mut bytes, version).unwrap();
    assert!(bytes.is_empty(), "bytes trail the reply");
    response
}

fn api_versions() -> ApiVersionsRequest {
    ApiVersionsRequest::default()
        .with_client_software_name(text("test"))
        .with_client_software_version(text("1"))
}

#[test]
fn the_reply_to_api_versions_has_no_tags_in_its_header_at_any_version() {
    let broker = Broker::start();
    let client = &mut broker.connect();
    for version in versions::<ApiVersionsRequest>() {
        client.send_frame(&encode_request(CORRELATION_ID, version, &api_versions()));
        let response: ApiVersionsResponse = reply(client, version, 0);
        let produce = response.api_keys.iter().find(|api| api.api_key == ApiKey::Produce as i16).unwrap();
        assert_eq!((error(response.error_code), produce.min_version), (None, 0));
    }
}

#[test]
fn api_versions_from_the_future_is_told_the_range_to_try_again_in() {
    let broker = Broker::start();
    let client = &mut broker.connect();
    client.send_frame(&frame(ApiKey::ApiVersions as i16, 99, b"\0a body that nobody can read yet"));
    let response: ApiVersionsResponse = reply(client, 0, 0);
    assert_eq!(error(response.error_code), Some(UnsupportedVersion));
    let range = response.api_keys.iter().find(|api| api.api_key == ApiKey::ApiVersions as i16).unwrap();
    assert!(range.min_version == 0 && range.max_version >= 4, "{range:?}");
    assert_eq!(error(client.call(4, &api_versions()).error_code), None);
}

#[test]
fn bytes_after_a_request_are_ignored() {
    let broker = Broker::start();
    let client = &mut broker.connect();
    let topic = Topic::create(client, 1, &[]);
    // librdkafka writes the null list that means all topics as four zeros, where the protocol has one.
    client.send_frame(&frame(ApiKey::Metadata as i16, 12, &[0, 0, 0, 0, 0, 1, 0, 0]));
    let response: MetadataResponse = reply(client, 12, 1);
    assert!(response.topics.iter().any(|listed| listed.topic_id == topic.id));
    assert_eq!(client.produce(&topic.name, 0, &["a"]), 0);
}

#[test]
fn frames_are_found_wherever_the_stream_is_split() {
    let broker = Broker::start();
    let (client, other) = (&mut broker.connect(), &mut broker.connect());
    let stream = with_length(&frame(ApiKey::ApiVersions as i16, 0, &[])).repeat(2);
    for split in 1..stream.len() {
        client.send_bytes(&stream[..split]);
        // Gives the broker the time to read the first part alone, and shows that it blocks nobody.
        other.call(0, &ApiVersionsRequest::default());
        client.send_bytes(&stream[split..]);
        for _ in 0..2 {
            assert_eq!(reply::<ApiVersionsResponse>(client, 0, 0).error_code, 0);
        }
    }
}

#[test]
fn a_waiting_fetch_holds_back_the_replies_behind_it() {
    let broker = Broker::start();
    let (client, other) = (&mut broker.connect(), &mut broker.connect());
    let topic = Topic::create(other, 2, &[]);
    let fetch = client.send(12, &topic.poll(&[(0, 0)]));
    let produce = client.send(9, &topic.produce([(1, batch_of(&["behind"]))]));
    let quick = client.send(3, &api_versions());
    Topic::create(other, 1, &[]);
    assert!(!client.is_readable(), "a reply overtook the fetch");

    other.produce(&topic.name, 0, &["news"]);
    assert_eq!(offsets_in(&fetched(client.receive(fetch))[0]), [0]);
    assert_eq!(produced(client.receive(produce))[0].base_offset, 0);
    assert_eq!(client.receive(quick).error_code, 0);
}

#[test]
fn a_malformed_frame_closes_its_own_connection_alone() {
    let broker = Broker::start();
    let (producer, consumer) = (&mut broker.connect(), &mut broker.connect());
    let topic = Topic::create(producer, 1, &[]);
    let waiting = consumer.send(12, &topic.poll(&[(0, 0)]));

    let [produce, metadata, vote] = [ApiKey::Produce, ApiKey::Metadata, ApiKey::Vote].map(|key| key as i16);
    let whole = encode_request(1, 9, &topic.produce([(0, batch_of(&["cut short"]))]));
    let cases = [
        ("a negative length", (-1i32).to_be_bytes().to_vec()),
        ("a length above the limit", ((100 << 20) + 1i32).to_be_bytes().to_vec()),
        ("HTTP", b"GET / HTTP/1.1\r\n\r\n".to_vec()),
        ("an empty frame", with_length(&[])),
        ("half a header", with_length(&[0, 3, 0])),
        ("an unknown key", with_length(&frame(9999, 0, &[]))),
        ("a negative key", with_length(&frame(-1, 0, &[]))),
        ("a controller's key", with_length(&frame(vote, 0, &[0; 20]))),
        ("a version from the future", with_length(&frame(metadata, 99, &[0; 20]))),
        ("a negative version", with_length(&frame(metadata, -1, &[0; 20]))),
        (
            "a version of Produce that is only advertised",
            with_length(&frame(produce, 2, &[0, 1, 0, 0, 0, 0, 0, 0, 0, 0])),
        ),
        ("no body", with_length(&frame(metadata, 1, &[]))),
        ("a body cut short", with_length(&whole[..whole.len() - 10])),
        ("a huge count", with_length(&frame(metadata, 1, &i32::MAX.to_be_bytes()))),
        ("a huge compact count", with_length(&frame(metadata, 9, &[0, 0xff, 0xff, 0xff, 0xff, 0x07]))),
    ];
    for (fault, bytes) in cases {
        let mut client = broker.connect();
        client.send_bytes(&bytes);
        assert_eq!(client.receive_frame(), None, "{fault}");
    }

    assert_eq!(producer.produce(&topic.name, 0, &["unharmed"]), 0);
    assert_eq!(offsets_in(&fetched(consumer.receive(waiting))[0]), [0]);
}

#[test]
fn requests_ahead_of_a_malformed_frame_are_answered_and_those_behind_it_are_not_run() {
    let broker = Broker::start();
    let client = &mut broker.connect();
    let topic = Topic::create(client, 1, &[]);
    let ahead = client.send(9, &topic.produce([(0, batch_of(&["ahead"]))]));
    let behind = with_length(&encode_request(0, 9, &topic.produce([(0, batch_of(&["behind"]))])));
    client.send_bytes(&[with_length(&frame(9999, 0, &[])), behind].concat());
    assert_eq!(produced(client.receive(ahead))[0].base_offset, 0);
    assert_eq!(client.receive_frame(), None);
    assert_eq!(broker.connect().produce(&topic.name, 0, &["next"]), 1);
}

#[test]
fn a_frame_may_be_as_large_as_the_limit_and_no_larger() {
    let broker = Broker::start_with(&["socket.request.max.bytes=100000"]);
    let client = &mut broker.connect();
    let mut frame = encode_request(CORRELATION_ID, 1, &MetadataRequest::default());
    frame.resize(100_000, 0);
    client.send_frame(&frame);
    assert_eq!(reply::<MetadataResponse>(client, 1, 0).brokers.len(), 1);
    frame.push(0);
    client.send_frame(&frame);
    assert_eq!(client.receive_frame(), None);
}

#[test]
fn writes_from_a_client_that_hangs_up_at_once_are_kept() {
    let broker = Broker::start();
    let consumer = &mut broker.connect();
    let topic = Topic::create(consumer, 1, &[]);
    let mut producer = broker.connect();
    for _ in 0..20 {
        producer.send(9, &topic.produce([(0, batch_of(&["a"]))]).with_acks(0));
    }
    drop(producer);
    wait_until("all the records", || consumer.read(&topic.name, 0).len() == 20);
}

#[test]
fn a_client_that_hangs_up_is_let_go_while_requests_wait_behind_a_parked_one() {
    let broker = Broker::start();
    let topic = Topic::create(&mut broker.connect(), 2, &[]);
    // The larger number leaves bytes unread in the socket.
    let clients = [1, 1000].map(|requests| {
        let mut client = broker.connect();
        client.send(12, &topic.poll(&[(0, 0)]));
        client.send_bytes(&with_length(&frame(ApiKey::ApiVersions as i16, 0, &[])).repeat(requests));
        client.hang_up();
        client
    });
    for mut client in clients {
        assert_eq!(client.receive_frame(), None);
    }
}

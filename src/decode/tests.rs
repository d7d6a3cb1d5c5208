use std::fmt::Debug;

use bytes::BytesMut;
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::*;
use kafka_protocol::protocol::{Encodable, HeaderVersion, Message, StrBytes};

use super::*;

fn encoded(message: &impl Encodable, version: i16) -> Bytes {
    let mut bytes = BytesMut::new();
    message.encode(&mut bytes, version).unwrap();
    bytes.freeze()
}

fn decoded<T: Decodable + HeaderVersion>(bytes: &Bytes, version: i16) -> Result<T, DecodeError> {
    decode(&mut bytes.clone(), version, T::header_version(version) == 2)
}

fn fetch(topics: usize) -> FetchRequest {
    let partition = FetchPartition::default().with_partition(999_999).with_partition_max_bytes(1 << 20);
    let topic = FetchTopic::default().with_partitions(vec![partition]);
    FetchRequest::default().with_max_bytes(i32::MAX).with_topics(vec![topic; topics])
}

fn produce(sizes: &[usize]) -> ProduceRequest {
    let partition = |&size| PartitionProduceData::default().with_records(Some(vec![7; size].into()));
    let topic = TopicProduceData::default().with_partition_data(sizes.iter().map(partition).collect());
    ProduceRequest::default().with_timeout_ms(3_000_000).with_topic_data(vec![topic])
}

#[test]
fn a_header_leaves_the_body_behind() {
    for version in [1, 2] {
        let header = RequestHeader::default()
            .with_correlation_id(i32::MAX)
            .with_client_id(Some(StrBytes::from_static_str("client")));
        let mut bytes = Bytes::from([&encoded(&header, version)[..], b"body"].concat());
        assert_eq!(decode(&mut bytes, version, version == 2), Ok(header));
        assert_eq!(bytes, "body");
    }
}

#[test]
fn decoding_stops_where_its_cost_is_no_longer_covered() {
    for version in [4, 12] {
        let frame = encoded(&fetch(1000), version);
        let within = |limit_bytes| {
            let mut afford = |cost_bytes| (cost_bytes <= limit_bytes).then_some(cost_bytes);
            decode_within::<FetchRequest>(&mut frame.clone(), (version, version >= 12), 0, &mut afford)
        };
        let (request, cost_bytes) = within(usize::MAX).unwrap();
        assert!(cost_bytes > 1000 * (size_of::<FetchTopic>() + size_of::<FetchPartition>()));
        assert!(cost_bytes <= frame.len() * MAX_COST_A_BYTE);
        assert!(within(cost_bytes) == Ok((request, cost_bytes)));
        assert!(within(cost_bytes - 1) == Err(DecodeError::TooCostly));
    }
}

#[test]
fn real_requests_fit_the_machines_that_the_manual_names() {
    fn cost_bytes<T: Decodable + Encodable + HeaderVersion>(request: &T, version: i16) -> usize {
        let (frame, form) = (encoded(request, version), (version, T::header_version(version) == 2));
        decode_within::<T>(&mut frame.clone(), form, usize::MAX, &mut |_| None).unwrap().1 + 2 * frame.len()
    }
    let max_bytes = |machine_gib: usize| crate::memory::Budget::new(machine_gib << 29, 0).max_work_bytes();
    let topic = create_topics_request::CreatableTopic::default()
        .with_name(StrBytes::from_static_str("a-name-of-usual-length").into());
    let topics = CreateTopicsRequest::default().with_topics(vec![topic; 1000]);
    assert!(cost_bytes(&topics, 7) * 100 <= max_bytes(1));
    let topic = FetchTopic::default().with_partitions(vec![FetchPartition::default(); 1000]);
    let partitions = FetchRequest::default().with_topics(vec![topic]);
    for version in 4..=18 {
        assert!(cost_bytes(&partitions, version) * 150 <= max_bytes(1));
        assert!(cost_bytes(&partitions, version) * 1000 <= max_bytes(7));
    }
}

#[test]
fn large_plain_fields_keep_their_values() {
    for version in 4..=18 {
        assert_eq!(decoded(&encoded(&fetch(3), version), version), Ok(fetch(3)));
    }
}

#[test]
fn records_longer_than_any_count_are_shared_whole() {
    let request = produce(&[10, 2_000_001, 2_000_000, 0, 3_000_000]);
    for version in [3, 8, 9, 13] {
        let frame = encoded(&request, version);
        let decoded: ProduceRequest = decoded(&frame, version).unwrap();
        assert!(decoded == request);
        let records = decoded.topic_data[0].partition_data[4].records.as_ref().unwrap();
        assert!(frame.as_ptr_range().contains(&records.as_ptr()));
    }
}

#[test]
fn unknown_tagged_fields_of_any_size_are_carried() {
    let fields = [(10_000, Bytes::from(vec![1; 2_500_000])), (10_001, Bytes::new())];
    let request = HeartbeatRequest::default().with_unknown_tagged_fields(fields.into());
    assert!(decoded(&encoded(&request, 4), 4) == Ok(request));
}

#[test]
fn a_count_beyond_the_frame_is_refused() {
    let refusal =
        |bytes, version| decoded::<MetadataRequest>(&Bytes::from_static(bytes), version).unwrap_err();
    assert_eq!(refusal(&[0x7f, 0xff, 0xff, 0xff], 1), DecodeError::CountTooLarge(0x7fff_ffff));
    assert_eq!(refusal(&[0xff, 0xff, 0xff, 0xff, 0x0f], 9), DecodeError::CountTooLarge(0xffff_fffe));
    assert!(matches!(refusal(&[0, 0, 0, 9], 1), DecodeError::Malformed(_)));
}

#[test]
fn a_count_that_does_not_end_with_its_fifth_byte_is_refused() {
    for count in [[0x80, 0x80, 0x80, 0x80, 0x80, 0x7f], [0x81, 0x80, 0x80, 0x80, 0x80, 0x01]] {
        let body = Bytes::from([&count[..], &[0xff; 8]].concat());
        assert_eq!(decoded::<MetadataRequest>(&body, 12), Err(DecodeError::CountTooLarge(u32::MAX.into())));
    }
}

#[test]
fn a_count_beyond_the_limit_is_refused_though_its_elements_are_there() {
    // 2,097,152 empty topic names, as an array and as a compact array.
    let old = [&[0, 0x20, 0, 0][..], &vec![0; 5 << 20]].concat();
    let compact = [&[0x81, 0x80, 0x80, 0x01][..], &[1, 0].repeat(3 << 20)].concat();
    for (body, version) in [(old, 1), (compact, 9)] {
        let refusal = decoded::<MetadataRequest>(&body.into(), version).err();
        assert_eq!(refusal, Some(DecodeError::CountTooLarge(1 << 21)));
    }
}

#[test]
fn the_bound_on_fields_holds_and_leaves_room_for_a_million_topics() {
    for version in 4..=18 {
        let frame = encoded(&fetch(1000), version);
        let pass = |max_fields| {
            Screen::new(&frame, true, max_fields, usize::MAX, &mut |_| None).pass::<FetchRequest>(version)
        };
        assert!(pass(MAX_FIELDS / 1000).is_ok());
        assert_eq!(pass(1000).err(), Some(DecodeError::TooManyFields(1000)));
    }
}

#[test]
fn the_bound_on_a_reply_leaves_room_for_metadata_of_three_million_partitions() {
    let nodes = vec![BrokerId(1); 3];
    let partition = metadata_response::MetadataResponsePartition::default()
        .with_replica_nodes(nodes.clone())
        .with_isr_nodes(nodes);
    let topic = metadata_response::MetadataResponseTopic::default().with_partitions(vec![partition; 12]);
    let frame = encoded(&MetadataResponse::default().with_topics(vec![topic; 250]), 12);
    let afford = &mut |_| None;
    let mut screen = Screen::new(&frame, true, MAX_REPLY_FIELDS / 1000, usize::MAX, afford);
    assert!(screen.pass::<MetadataResponse>(12).is_ok());
}

/// Mostly small numbers, so that decoding gets somewhere, among the largest that each encoding has.
fn random_body(rng: &mut fastrand::Rng) -> Bytes {
    let pieces: [&[u8]; 12] = [
        &[0],
        &[0, 0],
        &[0, 0, 0, 0],
        &[0, 0, 0, 1],
        &[1],
        &[1, 1],
        &[2],
        &[0x80],
        &[0xff, 0xff],
        &[0x7f, 0xff, 0xff, 0xff],
        &[0xff, 0xff, 0xff, 0xff, 0x0f],
        &[0xff, 0xff, 0xff, 0xff, 0xff],
    ];
    let piece = |_| {
        let choices = if rng.u8(..4) == 0 { pieces.len() } else { 7 };
        pieces[rng.usize(..choices)]
    };
    (0..40).flat_map(piece).copied().collect()
}

/// An unscreened count would abort this process, here or in the crate's own decoder.
fn agrees_on_random_bodies<T: Decodable + HeaderVersion + Message + Debug + PartialEq>() {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut accepted = 0;
    for version in T::VERSIONS.min..=T::VERSIONS.max {
        for _ in 0..500 {
            let mut plain = random_body(&mut rng);
            let mut screened = plain.clone();
            if let Ok(message) = decode::<T>(&mut screened, version, T::header_version(version) == 2) {
                assert_eq!(message, T::decode(&mut plain, version).unwrap());
                assert_eq!(screened, plain);
                accepted += 1;
            }
        }
    }
    assert!(accepted > 10, "only {accepted} bodies were a {}", std::any::type_name::<T>());
}

#[test]
fn random_bodies_are_refused_or_decoded_as_the_crate_decodes_them() {
    agrees_on_random_bodies::<ProduceRequest>();
    agrees_on_random_bodies::<FetchRequest>();
    agrees_on_random_bodies::<ListOffsetsRequest>();
    agrees_on_random_bodies::<MetadataRequest>();
    agrees_on_random_bodies::<OffsetCommitRequest>();
    agrees_on_random_bodies::<OffsetFetchRequest>();
    agrees_on_random_bodies::<JoinGroupRequest>();
    agrees_on_random_bodies::<SyncGroupRequest>();
    agrees_on_random_bodies::<CreateTopicsRequest>();
    agrees_on_random_bodies::<DescribeConfigsRequest>();
}

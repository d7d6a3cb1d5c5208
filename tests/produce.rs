//! Produce: acknowledgements, what is stored, and Kafka's error for each fault in a batch.

use std::time::UNIX_EPOCH;

use kafka_protocol::ResponseError::*;
use kafka_protocol::messages::{ApiVersionsRequest, ProduceRequest};
use trunkline::unstable::batch::{
    Batch, Builder, Codec, Epoch, HEADER_BYTES, Header, Offset, Stamp, set_max_timestamp,
};

use crate::harness::{Broker, Client, Topic, batch_of, error, fetched, produced, versions};

const HOUR_MS: i64 = 3_600_000;

fn now_ms() -> i64 {
    UNIX_EPOCH.elapsed().unwrap().as_millis() as i64
}

fn batch_at(codec: Codec, timestamps_ms: &[i64]) -> Vec<u8> {
    let mut builder = Builder::new(0).codec(codec);
    let headers = [Header { key: b"twice", value: Some(b"1") }, Header { key: b"twice", value: None }];
    for &timestamp_ms in timestamps_ms {
        builder.push_record(timestamp_ms, Some(b"key"), Some(b"value"), &headers);
    }
    builder.finish()
}

/// The batch with some bytes replaced, under a valid CRC.
fn patched(mut batch: Vec<u8>, at: usize, bytes: &[u8]) -> Vec<u8> {
    batch[at..at + bytes.len()].copy_from_slice(bytes);
    let crc = crc_fast::crc32_iscsi(&batch[21..]);
    batch[17..21].copy_from_slice(&crc.to_be_bytes());
    batch
}

/// The batch's header, then these bytes, which it says are in this codec.
fn with_payload(batch: &[u8], codec: Codec, payload: &[u8]) -> Vec<u8> {
    let batch = [&batch[..HEADER_BYTES], payload].concat();
    let length = (batch.len() as i32 - 12).to_be_bytes();
    patched(patched(batch, 8, &length), 22, &[codec as u8])
}

fn stored(client: &mut Client, topic: &Topic, offset: i64) -> Vec<u8> {
    fetched(client.call(12, &topic.fetch(&[(0, offset)]))).remove(0).records.unwrap().into()
}

#[test]
fn every_version_appends_and_answers_with_the_first_offset() {
    let broker = Broker::start();
    let client = &mut broker.connect();
    let topic = Topic::create(client, 2, &[]);
    for (round, version) in (0..).zip(versions::<ProduceRequest>()) {
        let request = topic.produce([(0, batch_of(&["a", "b"])), (1, batch_of(&["c"]))]);
        let response = client.call(version, &request.with_acks(if round % 2 == 0 { -1 } else { 1 }));
        let named = &response.responses[0];
        assert!(if version < 13 { *named.name.0 == *topic.name } else { named.topic_id == topic.id });
        let answers = produced(response);
        for (answer, base_offset) in answers.iter().zip([2 * round, round]) {
            assert_eq!((error(answer.error_code), answer.base_offset), (None, base_offset), "v{version}");
            assert_eq!(
                (answer.log_append_time_ms, answer.log_start_offset),
                (-1, if version < 5 { -1 } else { 0 })
            );
            assert_eq!((answer.record_errors.len(), &answer.error_message), (0, &None));
        }
        assert_eq!(answers.len(), 2);
    }
    assert_eq!(client.read_texts(&topic.name, 0), ["a", "b"].repeat(versions::<ProduceRequest>().len()));
}

#[test]
fn an_unknown_topic_or_partition_has_no_offset_at_any_version() {
    let broker = Broker::start();
    let client = &mut broker.connect();
    let topic = Topic::create(client, 1, &[]);
    for version in versions::<ProduceRequest>() {
        let no_topic = if version < 13 { UnknownTopicOrPartition } else { UnknownTopicId };
        let cases = [
            (&Topic::unknown(), 0, no_topic),
            (&topic, 1, UnknownTopicOrPartition),
            (&topic, -1, UnknownTopicOrPartition),
        ];
        for (topic, partition, code) in cases {
            let answer =
                produced(client.call(version, &topic.produce([(partition, batch_of(&["a"]))]))).remove(0);
            assert_eq!((answer.index, error(answer.error_code)), (partition, Some(code)), "v{version}");
            assert_eq!(
                (answer.base_offset, answer.log_append_time_ms, answer.log_start_offset),
                (-1, -1, -1)
            );
        }
    }
}

#[test]
fn acks_zero_appends_without_a_reply() {
    let broker = Broker::start();
    let client = &mut broker.connect();
    let topic = Topic::create(client, 1, &[]);
    for version in versions::<ProduceRequest>() {
        client.send(version, &topic.produce([(0, batch_of(&["unanswered"]))]).with_acks(0));
    }
    assert_eq!(client.produce(&topic.name, 0, &["answered"]), versions::<ProduceRequest>().len() as i64);
}

#[test]
fn a_failure_under_acks_zero_closes_the_connection_and_keeps_the_good_batch() {
    let broker = Broker::start();
    let client = &mut broker.connect();
    let topic = Topic::create(client, 1, &[]);
    client.send(9, &topic.produce([(0, batch_of(&["good"])), (1, batch_of(&["lost"]))]).with_acks(0));
    assert_eq!(client.receive_frame(), None);
    assert_eq!(broker.connect().produce(&topic.name, 0, &["next"]), 1);
}

#[test]
fn other_acks_are_refused() {
    let broker = Broker::start();
    let client = &mut broker.connect();
    let topic = Topic::create(client, 1, &[]);
    for acks in [2, -2] {
        let answer =
            produced(client.call(9, &topic.produce([(0, batch_of(&["a"]))]).with_acks(acks))).remove(0);
        assert_eq!((error(answer.error_code), answer.base_offset), (Some(InvalidRequiredAcks), -1));
    }
    assert_eq!(client.produce(&topic.name, 0, &["first"]), 0);
}

#[test]
fn pipelined_requests_get_offsets_in_their_order_of_arrival() {
    let broker = Broker::start();
    let client = &mut broker.connect();
    let topic = Topic::create(client, 1, &[]);
    // Large batches take longer to check than the small ones behind them.
    let value = |index: i64| vec![b'x'; if index % 10 == 0 { 300_000 } else { 1 }];
    let sent: Vec<_> =
        (0..100).map(|index| client.send(9, &topic.produce([(0, batch_of(&[value(index)]))]))).collect();
    let last = client.send(3, &ApiVersionsRequest::default());
    for (index, sent) in (0..).zip(sent) {
        assert_eq!(produced(client.receive(sent))[0].base_offset, index);
    }
    client.receive(last);
}

#[test]
fn batches_are_served_as_sent_but_for_their_offset_and_epoch() {
    let broker = Broker::start();
    let client = &mut broker.connect();
    let topic = Topic::create(client, 1, &[]);
    let epoch = Epoch(topic.leader_epoch(client));
    let timestamps_ms = [now_ms(), -1, now_ms() - 5];
    let plain = batch_at(Codec::None, &timestamps_ms);
    let raw_snappy = snap::raw::Encoder::new().compress_vec(&plain[HEADER_BYTES..]).unwrap();
    let mut batches = Codec::ALL.map(|codec| batch_at(codec, &timestamps_ms)).to_vec();
    batches.push(with_payload(&plain, Codec::Snappy, &raw_snappy));
    batches.push(patched(plain, 12, &77i32.to_be_bytes()));

    for (offset, mut batch) in (0..).step_by(3).zip(batches) {
        assert_eq!(topic.offer(client, batch.clone()).base_offset, offset);
        Stamp { base_offset: Offset(offset), epoch }.apply(&mut batch);
        assert_eq!(stored(client, &topic, offset), batch);
    }
}

#[test]
fn the_largest_timestamp_is_taken_from_the_records() {
    let broker = Broker::start();
    let client = &mut broker.connect();
    let topic = Topic::create(client, 1, &[]);
    let now_ms = now_ms();
    for (codec, claimed_ms) in Codec::ALL.into_iter().zip([-1, now_ms + 1, -1, 0, -1]) {
        let mut batch = batch_at(codec, &[now_ms - 2, now_ms, now_ms - 1]);
        set_max_timestamp(&mut batch, claimed_ms, false);
        let offset = topic.offer(client, batch).base_offset;
        let bytes = stored(client, &topic, offset);
        let batch = Batch::parse(&bytes).unwrap();
        assert_eq!((batch.max_timestamp_ms(), batch.codec(), batch.crc_is_valid()), (now_ms, codec, true));
    }
}

/// Kafka 4.4 sets out to do the same, but fails on the way and answers `UNKNOWN_SERVER_ERROR`.
#[test]
fn wrong_offsets_inside_a_compressed_batch_are_renumbered() {
    let broker = Broker::start();
    let client = &mut broker.connect();
    let topic = Topic::create(client, 1, &[]);
    let now_ms = now_ms();
    let all_at_zero = batch_at(Codec::None, &[now_ms])[HEADER_BYTES..].repeat(3);
    let payload = zstd::bulk::compress(&all_at_zero, 1).unwrap();
    let batch = with_payload(&batch_at(Codec::None, &[now_ms; 3]), Codec::Zstd, &payload);
    assert_eq!(error(topic.offer(client, batch).error_code), None);
    assert!(client.read(&topic.name, 0).iter().map(|record| record.offset).eq(0..3));
}

#[test]
fn a_bad_batch_fails_its_own_partition_alone() {
    let broker = Broker::start();
    let client = &mut broker.connect();
    let topic = Topic::create(client, 3, &[]);
    let good = || batch_of(&["a", "b"]);
    let counted =
        |count: i32| patched(patched(good(), 57, &count.to_be_bytes()), 23, &(count - 1).to_be_bytes());
    let mut flipped = good();
    flipped[HEADER_BYTES + 6] ^= 1;
    let cases = [
        ("no batch", Vec::new(), InvalidRecord),
        ("part of a batch", good()[..70].to_vec(), InvalidRecord),
        ("two batches", good().repeat(2), InvalidRecord),
        ("magic 1", patched(good(), 16, &[1]), InvalidRecord),
        ("a base offset", patched(good(), 7, &[1]), InvalidRecord),
        ("a wrong CRC", flipped, CorruptMessage),
        ("no records", Builder::new(0).finish(), InvalidRecord),
        ("a wrong last offset", patched(good(), 26, &[2]), InvalidRecord),
        ("a record too few", counted(3), InvalidRecord),
        ("a record too many", counted(1), InvalidRecord),
        ("the largest count", counted(i32::MAX), InvalidRecord),
        ("a record's wrong length", patched(good(), HEADER_BYTES, &[16]), InvalidRecord),
        ("the control flag", patched(good(), 22, &[0x20]), InvalidRecord),
        ("a producer without a sequence", patched(good(), 43, &[0; 10]), InvalidRecord),
    ];
    for (round, (fault, bad, code)) in (0..).zip(cases) {
        let answers = produced(client.call(9, &topic.produce([(0, good()), (1, bad), (2, good())])));
        let answers: Vec<_> =
            answers.iter().map(|answer| (error(answer.error_code), answer.base_offset)).collect();
        assert_eq!(answers, [(None, 2 * round), (Some(code), -1), (None, 2 * round)], "{fault}");
    }
    assert_eq!(client.produce(&topic.name, 1, &["first"]), 0);
}

#[test]
fn bytes_that_start_like_no_batch_fail_the_whole_request() {
    let broker = Broker::start();
    let client = &mut broker.connect();
    let topic = Topic::create(client, 2, &[]);
    let request = topic.produce([(0, batch_of(&["a"])), (1, patched(batch_of(&["a"]), 16, &[3]))]);
    let codes: Vec<_> = produced(client.call(9, &request)).iter().map(|it| error(it.error_code)).collect();
    assert_eq!(codes, [Some(CorruptMessage); 2]);
    assert_eq!(client.produce(&topic.name, 0, &["first"]), 0);
}

/// Kafka has no error of its own for these, and gives no reason.
#[test]
fn records_that_cannot_be_read_at_all_are_refused_with_a_reason() {
    let broker = Broker::start();
    let client = &mut broker.connect();
    let topic = Topic::create(client, 1, &[]);
    let mut null = topic.produce([(0, Vec::new())]);
    null.topic_data[0].partition_data[0].records = None;
    let not_compressed = (1..8).map(|codec| topic.produce([(0, patched(batch_of(&["a"]), 22, &[codec]))]));
    for (request, code) in
        not_compressed.zip(std::iter::repeat(UnknownServerError)).chain([(null, InvalidRecord)])
    {
        let answer = produced(client.call(9, &request)).remove(0);
        assert_eq!((error(answer.error_code), answer.error_message.is_some()), (Some(code), true));
    }
    let half_a_header = patched(batch_of(&["a"])[..32].to_vec(), 8, &20i32.to_be_bytes());
    assert_eq!(error(topic.offer(client, half_a_header).error_code), Some(CorruptMessage));
}

#[test]
fn zstd_needs_version_seven() {
    let broker = Broker::start();
    let client = &mut broker.connect();
    let request = Topic::create(client, 1, &[]).produce([(0, batch_at(Codec::Zstd, &[now_ms()]))]);
    for version in versions::<ProduceRequest>() {
        let code = produced(client.call(version, &request))[0].error_code;
        assert_eq!(error(code), (version < 7).then_some(UnsupportedCompressionType), "v{version}");
    }
}

#[test]
fn the_size_limit_applies_to_each_batch_as_sent() {
    let broker = Broker::start();
    let client = &mut broker.connect();
    let sized = |size_bytes: usize| {
        let mut batches = (size_bytes - 80..size_bytes).map(|value_bytes| batch_of(&[vec![0; value_bytes]]));
        batches.find(|batch| batch.len() == size_bytes).unwrap()
    };
    for (configs, limit_bytes) in [(&[][..], 1_048_588), (&[("max.message.bytes", "2000")], 2000)] {
        let topic = Topic::create(client, 3, configs);
        let mut compressed = Builder::new(now_ms()).codec(Codec::Gzip);
        compressed.push(None, Some(&vec![0; 2 * limit_bytes]));
        let batches = [sized(limit_bytes), sized(limit_bytes + 1), compressed.finish()];
        let answers = produced(client.call(9, &topic.produce((0..).zip(batches))));
        let codes: Vec<_> = answers.iter().map(|answer| error(answer.error_code)).collect();
        assert_eq!(codes, [None, Some(MessageTooLarge), None]);
    }
}

#[test]
fn log_append_time_is_stamped_on_the_batch_and_returned() {
    let broker = Broker::start();
    let client = &mut broker.connect();
    let topic = Topic::create(client, 1, &[("message.timestamp.type", "LogAppendTime")]);
    for codec in Codec::ALL {
        let before_ms = now_ms();
        let answer = topic.offer(client, batch_at(codec, &[5, before_ms + 24 * HOUR_MS]));
        assert!((before_ms..=now_ms()).contains(&answer.log_append_time_ms), "{answer:?}");
        let bytes = stored(client, &topic, answer.base_offset);
        let batch = Batch::parse(&bytes).unwrap();
        assert!(batch.is_log_append_time() && batch.crc_is_valid());
        assert_eq!(batch.max_timestamp_ms(), answer.log_append_time_ms);
    }
    let claims_append_time = patched(batch_of(&["a"]), 22, &[0x08]);
    assert_eq!(error(topic.offer(client, claims_append_time).error_code), Some(InvalidTimestamp));
}

#[test]
fn records_outside_the_timestamp_window_are_named_from_version_eight() {
    let broker = Broker::start();
    let client = &mut broker.connect();
    // The window's other side, an hour ahead, is the default.
    let topic = Topic::create(client, 1, &[("message.timestamp.before.max.ms", "3600000")]);
    let now_ms = now_ms();
    let batch = batch_at(Codec::None, &[now_ms, now_ms - 2 * HOUR_MS, -1, now_ms + 2 * HOUR_MS]);
    for version in versions::<ProduceRequest>() {
        let answer = produced(client.call(version, &topic.produce([(0, batch.clone())]))).remove(0);
        assert_eq!((error(answer.error_code), answer.base_offset), (Some(InvalidTimestamp), -1));
        let named: Vec<_> = answer.record_errors.iter().map(|record| record.batch_index).collect();
        assert_eq!(named, if version < 8 { vec![] } else { vec![1, 3] }, "v{version}");
        assert_eq!(answer.error_message.is_some(), version >= 8);
    }
}

#[test]
fn a_compacted_topic_needs_keys() {
    let broker = Broker::start();
    let client = &mut broker.connect();
    let topic = Topic::create(client, 1, &[("cleanup.policy", "compact")]);
    let mut builder = Builder::new(now_ms());
    builder.push(Some(b"key"), None);
    assert_eq!(error(topic.offer(client, builder.clone().finish()).error_code), None);
    builder.push(None, Some(b"value"));
    let answer = topic.offer(client, builder.finish());
    assert_eq!((error(answer.error_code), answer.record_errors[0].batch_index), (Some(InvalidRecord), 1));
}

/// A small batch of one record that decompresses to `size_bytes` and a little more.
fn dense_batch(size_bytes: usize) -> Vec<u8> {
    let mut builder = Builder::new(-1).codec(Codec::Zstd);
    builder.push(None, Some(&vec![0; size_bytes]));
    builder.finish()
}

#[test]
fn requests_that_decompress_to_much_keep_their_order() {
    let broker = Broker::start();
    let client = &mut broker.connect();
    let topic = Topic::create(client, 2, &[]);
    let requests = [3 << 20, 10, 9 << 20, 10, 1 << 20, 1 << 20, 1 << 20]
        .map(|size_bytes| topic.produce([(0, dense_batch(size_bytes)), (1, dense_batch(size_bytes))]));
    let sent = requests.each_ref().map(|request| client.send(9, request));
    for (offset, sent) in (0..).zip(sent) {
        let offsets: Vec<_> = produced(client.receive(sent)).iter().map(|it| it.base_offset).collect();
        assert_eq!(offsets, [offset, offset]);
    }
}

#[test]
fn a_request_decompresses_to_a_gibibyte_at_most() {
    let broker = Broker::start();
    let client = &mut broker.connect();
    let topic = Topic::create(client, 19, &[]);
    let dense = dense_batch(60 << 20);
    let batches = (0..18).map(|index| (index, dense.clone())).chain([(18, batch_of(&["plain"]))]);
    let answers = produced(client.call(9, &topic.produce(batches)));
    let refused = answers.iter().filter_map(|answer| Some((answer.index, error(answer.error_code)?)));
    assert_eq!(refused.collect::<Vec<_>>(), [(17, MessageTooLarge)]);
}

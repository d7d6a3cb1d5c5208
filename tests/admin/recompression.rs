//! Topics whose `compression.type` names a codec.

use kafka_protocol::ResponseError::MessageTooLarge;
use trunkline::unstable::batch::{Builder, Codec, take_batch};

use crate::harness::{Broker, Client, Topic, batch_of, error, fetched};

fn numbered(codec: Codec, sequence: i32, value: &str) -> Vec<u8> {
    let mut builder = Builder::new(1000).codec(codec).producer(7, 0, sequence);
    builder.push(None, Some(value.as_bytes()));
    builder.finish()
}

/// The codec and size of each batch.
fn stored(client: &mut Client, topic: &Topic) -> Vec<(Codec, usize)> {
    let bytes = fetched(client.call(12, &topic.fetch(&[(0, 0)]))).remove(0).records.unwrap();
    let mut rest = &bytes[..];
    let batches = std::iter::from_fn(|| take_batch(&mut rest)).map(Result::unwrap);
    batches
        .inspect(|batch| assert!(batch.crc_is_valid()))
        .map(|batch| (batch.codec(), batch.bytes().len()))
        .collect()
}

#[test]
fn every_codec_is_stored_as_the_topics_and_a_retry_is_still_known() {
    let broker = Broker::start();
    let client = &mut broker.connect();
    for (name, wanted) in ["uncompressed", "gzip", "snappy", "lz4", "zstd"].into_iter().zip(Codec::ALL) {
        let topic = Topic::create(client, 1, &[("compression.type", name)]);
        for (sequence, sent) in (0..).zip(Codec::ALL) {
            for _ in 0..2 {
                let answer = topic.offer(client, numbered(sent, sequence, &sent.to_string()));
                assert_eq!((answer.error_code, answer.base_offset), (0, sequence.into()));
            }
        }
        assert_eq!(Vec::from_iter(stored(client, &topic).iter().map(|batch| batch.0)), [wanted; 5]);
        assert_eq!(client.read_texts(&topic.name, 0), Codec::ALL.map(|codec| codec.to_string()));
    }
}

#[test]
fn the_topics_level_is_used() {
    let broker = Broker::start();
    let client = &mut broker.connect();
    let value = String::from_iter(
        (0..3000).map(|number| format!("order {} of {};", number * number % 977, number % 13)),
    );
    for (codec, levels) in [("gzip", ["1", "9"]), ("zstd", ["-5", "12"])] {
        let [fast_bytes, thorough_bytes] = levels.map(|level| {
            let configs = [("compression.type", codec), (&format!("compression.{codec}.level"), level)];
            let topic = Topic::create(client, 1, &configs);
            client.produce(&topic.name, 0, &[&value]);
            stored(client, &topic)[0].1
        });
        assert!(thorough_bytes < fast_bytes, "{codec}: {thorough_bytes} and {fast_bytes}");
    }
}

/// The large batch is compressed off the connection's task.
#[test]
fn a_small_batch_does_not_overtake_a_large_one() {
    let broker = Broker::start();
    let client = &mut broker.connect();
    let topic = Topic::create(client, 1, &[("compression.type", "gzip")]);
    let values = ["x".repeat(900_000), "small".to_owned()];
    let sent = values.each_ref().map(|value| client.send(12, &topic.produce([(0, batch_of(&[value]))])));
    for sent in sent {
        assert_eq!(client.receive(sent).responses[0].partition_responses[0].error_code, 0);
    }
    assert!(client.read_texts(&topic.name, 0) == values);
}

#[test]
fn the_size_limit_holds_for_what_would_be_stored() {
    let broker = Broker::start();
    let client = &mut broker.connect();
    let topic =
        Topic::create(client, 1, &[("compression.type", "uncompressed"), ("max.message.bytes", "500")]);
    let answer = topic.offer(client, numbered(Codec::Gzip, 0, &"x".repeat(1000)));
    assert_eq!(error(answer.error_code), Some(MessageTooLarge));
    assert_eq!(stored(client, &topic), []);
}

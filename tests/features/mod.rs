//! Key lookup, views, delay topics and time to live, against the real binary.

mod delays;
mod find;
mod links;
mod ttl;
mod views;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::{CreateTopicsRequest, DeleteTopicsRequest, IncrementalAlterConfigsRequest};
use kafka_protocol::protocol::StrBytes;
use trunkline::unstable::batch::{Builder, Codec, Header};

use crate::cleaner::requests::{SET, TOPIC, editing};
use crate::cleaner::{fresh, now_ms};
use crate::harness::{Client, Topic, error, new_topic, topic_name};

const DELETE: i8 = 1;

/// An error with its message.
pub type Refusal = (ResponseError, String);

fn outcome(code: i16, message: &Option<StrBytes>) -> Result<(), Refusal> {
    error(code).map_or(Ok(()), |error| Err((error, message.as_deref().unwrap_or_default().to_owned())))
}

#[track_caller]
pub fn assert_refused(outcome: Result<impl std::fmt::Debug, Refusal>, code: ResponseError, words: &str) {
    let (error, message) = outcome.unwrap_err();
    assert!(error == code && message.contains(words), "{error:?}: {message}");
}

/// Adds records given as `key=value header:value header:value`, all of one time.
fn filled(mut builder: Builder, timestamp_ms: i64, records: &[&str]) -> Vec<u8> {
    for record in records {
        let mut words = record.split(' ');
        let (key, value) = words.next().unwrap().split_once('=').unwrap();
        let pairs = words.map(|header| header.split_once(':').unwrap());
        let headers: Vec<_> =
            pairs.map(|(key, value)| Header { key: key.as_bytes(), value: Some(value.as_bytes()) }).collect();
        builder.push_record(timestamp_ms, Some(key.as_bytes()), Some(value.as_bytes()), &headers);
    }
    builder.finish()
}

pub fn batch(records: &[&str]) -> Vec<u8> {
    filled(fresh(Codec::None), now_ms(), records)
}

fn offer(client: &mut Client, topic: &Topic, batch: Vec<u8>) -> Result<i64, Refusal> {
    let answer = topic.offer(client, batch);
    outcome(answer.error_code, &answer.error_message).map(|()| answer.base_offset)
}

#[track_caller]
fn write(client: &mut Client, topic: &Topic, records: &[&str]) -> i64 {
    offer(client, topic, batch(records)).unwrap()
}

fn view(client: &mut Client, source: &Topic, filter: &str) -> Topic {
    Topic::create(client, 1, &[("view.source", &source.name), ("view.filter", filter)])
}

pub fn create(client: &mut Client, name: &str, configs: &[(&str, &str)]) -> Result<(), Refusal> {
    let request = CreateTopicsRequest::default().with_topics(vec![new_topic(name, 1, configs)]);
    let created = client.call(7, &request).topics.remove(0);
    outcome(created.error_code, &created.error_message)
}

/// No value removes the config.
pub fn configure(client: &mut Client, name: &str, key: &str, value: Option<&str>) -> Result<(), Refusal> {
    let resources = vec![editing(TOPIC, name, &[(key, if value.is_some() { SET } else { DELETE }, value)])];
    let changed = client
        .call(1, &IncrementalAlterConfigsRequest::default().with_resources(resources))
        .responses
        .remove(0);
    outcome(changed.error_code, &changed.error_message)
}

fn delete(client: &mut Client, names: &[&str]) -> Result<(), Refusal> {
    let request =
        DeleteTopicsRequest::default().with_topic_names(names.iter().map(|name| topic_name(name)).collect());
    let deleted = client.call(5, &request).responses;
    assert_eq!(deleted.len(), names.len());
    deleted.iter().try_for_each(|result| outcome(result.error_code, &result.error_message))
}

//! Encodes a Fetch response around its records, which go to the socket without another copy.
//!
//! It is written by hand because the generated type takes a partition's records as one buffer, and ours
//! lie in many places of the log.

use bytes::{BufMut, Bytes};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::BrokerId;
use kafka_protocol::messages::fetch_request::FetchTopic;
use kafka_protocol::messages::fetch_response::{LeaderIdAndEpoch, NodeEndpoint};
use kafka_protocol::protocol::Encodable;

use super::subscription::{Bounds, TopicKey};
use crate::batch::Epoch;
use crate::kafka::frame::{Parts, put_varint};
use crate::kafka::reply::put_header;
use crate::kafka::{Frame, Violation};
use crate::store::Aborted;

const FIRST_WITH_LOG_START: i16 = 5;
const FIRST_WITH_STORAGE_ERROR: i16 = 6;
const FIRST_WITH_SESSIONS: i16 = 7;
const FIRST_WITH_READ_REPLICA: i16 = 11;
const FIRST_FLEXIBLE: i16 = 12;
const FIRST_WITH_LEADER: i16 = 16;
const LEADER_TAG: u8 = 1;
const ENDPOINTS_TAG: u8 = 0;

pub struct Answer {
    pub topic: TopicKey,
    pub index: i32,
    pub bounds: Result<Bounds, ResponseError>,
    pub aborted: Vec<Aborted>,
    pub records: Vec<Bytes>,
    /// What a client whose idea of the leader is wrong is told, which saves it a Metadata request.
    pub leader: Option<(BrokerId, Epoch)>,
}

impl Answer {
    pub fn mistakes_leader(&self) -> bool {
        matches!(self.bounds, Err(ResponseError::NotLeaderOrFollower | ResponseError::FencedLeaderEpoch))
    }

    /// The same error for each partition that a request lists under one topic.
    pub fn refusals(
        topic: TopicKey,
        wanted: &FetchTopic,
        error: ResponseError,
    ) -> impl Iterator<Item = Self> {
        wanted.partitions.iter().map(move |wanted| Self {
            topic: topic.clone(),
            index: wanted.partition,
            bounds: Err(error),
            aborted: Vec::new(),
            records: Vec::new(),
            leader: None,
        })
    }
}

#[derive(Default)]
pub struct Response {
    pub throttle_time_ms: i32,
    pub error_code: i16,
    pub session_id: i32,
    pub is_read_committed: bool,
    pub answers: Vec<Answer>,
    /// Of the leaders that the answers name.
    pub addresses: Vec<NodeEndpoint>,
}

struct Encoder {
    version: i16,
    fields: Vec<u8>,
    parts: Parts,
}

impl Response {
    pub fn encode(mut self, version: i16, correlation_id: i32) -> Result<Frame, Violation> {
        let parts = Parts::with_capacity(self.answers.iter().map(|answer| answer.records.len()).sum());
        let mut out = Encoder { version, fields: Vec::new(), parts };
        put_header(&mut out.fields, correlation_id, (version >= FIRST_FLEXIBLE).into());
        out.fields.put_i32(self.throttle_time_ms);
        if version >= FIRST_WITH_SESSIONS {
            out.fields.put_i16(self.error_code);
            out.fields.put_i32(self.session_id);
        }
        let tells_leaders = version >= FIRST_WITH_LEADER;
        let share_a_topic = |one: &Answer, other: &Answer| one.topic.is_same(&other.topic);
        out.length(Some(self.answers.chunk_by(share_a_topic).count()));
        for answers in self.answers.chunk_by_mut(share_a_topic) {
            out.topic(&answers[0].topic);
            out.length(Some(answers.len()));
            for answer in answers {
                out.partition(answer, self.is_read_committed, self.error_code != 0);
                match answer.leader.filter(|_| tells_leaders) {
                    Some((id, epoch)) => {
                        let named = LeaderIdAndEpoch::default().with_leader_id(id).with_leader_epoch(epoch.0);
                        out.end_struct_with(LEADER_TAG, false, &[named]);
                    }
                    None => out.end_struct(),
                }
            }
            out.end_struct();
        }
        if tells_leaders && !self.addresses.is_empty() {
            out.end_struct_with(ENDPOINTS_TAG, true, &self.addresses);
        } else {
            out.end_struct();
        }
        out.parts.into_frame(out.fields)
    }
}

impl Encoder {
    fn length(&mut self, length: Option<usize>) {
        if self.version < FIRST_FLEXIBLE {
            return self.fields.put_i32(length.map_or(-1, |length| length as i32));
        }
        put_varint(&mut self.fields, length.map_or(0, |length| length + 1));
    }

    fn end_struct(&mut self) {
        if self.version >= FIRST_FLEXIBLE {
            let tagged_fields = 0;
            self.fields.put_u8(tagged_fields);
        }
    }

    /// Ends a struct with one tagged field.
    fn end_struct_with(&mut self, tag: u8, is_array: bool, values: &[impl Encodable]) {
        let mut inner = Encoder { version: self.version, fields: Vec::new(), parts: Parts::default() };
        if is_array {
            inner.length(Some(values.len()));
        }
        let mut field = inner.fields;
        for value in values {
            value.encode(&mut field, self.version).expect("the version has this field");
        }
        let tagged_fields = 1;
        self.fields.put_slice(&[tagged_fields, tag]);
        put_varint(&mut self.fields, field.len());
        self.fields.put_slice(&field);
    }

    fn topic(&mut self, topic: &TopicKey) {
        match topic {
            TopicKey::Id(id) => self.fields.put_slice(id.as_bytes()),
            TopicKey::Name(name) => {
                if self.version >= FIRST_FLEXIBLE {
                    self.length(Some(name.len()));
                } else {
                    self.fields.put_i16(name.len() as i16);
                }
                self.fields.put_slice(name.as_bytes());
            }
        }
    }

    /// All but its tagged fields.
    fn partition(&mut self, answer: &mut Answer, is_read_committed: bool, is_refused: bool) {
        let (error_code, start, stable, end) = match answer.bounds {
            Ok(Bounds { start, stable, end }) => (0, start.0, stable.0, end.0),
            Err(ResponseError::KafkaStorageError) if self.version < FIRST_WITH_STORAGE_ERROR => {
                (ResponseError::NotLeaderOrFollower.code(), -1, -1, -1)
            }
            Err(error) => (error.code(), -1, -1, -1),
        };
        self.fields.put_i32(answer.index);
        self.fields.put_i16(error_code);
        self.fields.put_i64(end);
        self.fields.put_i64(stable);
        if self.version >= FIRST_WITH_LOG_START {
            self.fields.put_i64(start);
        }
        let has_aborted_list = match answer.bounds {
            Ok(_) => is_read_committed,
            // Kafka leaves the default, an empty list, where it did not get as far as reading.
            Err(
                ResponseError::UnknownTopicOrPartition
                | ResponseError::UnknownTopicId
                | ResponseError::TopicAuthorizationFailed,
            ) => true,
            Err(_) => is_refused,
        };
        self.length(has_aborted_list.then_some(answer.aborted.len()));
        for aborted in &answer.aborted {
            self.fields.put_i64(aborted.producer_id);
            self.fields.put_i64(aborted.first.0);
            self.end_struct();
        }
        if self.version >= FIRST_WITH_READ_REPLICA {
            let preferred_read_replica = -1;
            self.fields.put_i32(preferred_read_replica);
        }
        self.length(Some(answer.records.iter().map(Bytes::len).sum()));
        self.parts.put(&mut self.fields, answer.records.drain(..));
    }
}

#[cfg(test)]
mod tests {
    use kafka_protocol::messages::fetch_response::{
        AbortedTransaction, FetchableTopicResponse, PartitionData,
    };
    use kafka_protocol::messages::{FetchResponse, TopicName};
    use uuid::Uuid;

    use super::*;
    use crate::batch::Offset;
    use crate::kafka::fetch::{FIRST_WITH_TOPIC_IDS, VERSIONS};
    use crate::kafka::reply::encode;

    #[test]
    fn every_version_has_the_bytes_of_the_generated_encoder() {
        let records =
            vec![Bytes::from(vec![1; 300]), Bytes::from(vec![2; 20_000]), Bytes::from(vec![3; 4000])];
        let id = Uuid::from_u128(77);
        for version in VERSIONS.min..=VERSIONS.max {
            let topic = if version >= FIRST_WITH_TOPIC_IDS {
                TopicKey::Id(id)
            } else {
                TopicKey::Name("orders".into())
            };
            let session_id = if version >= FIRST_WITH_SESSIONS { 5 } else { 0 };
            let bounds = Ok(Bounds { start: Offset(2), stable: Offset(8), end: Offset(9) });
            let aborted =
                vec![Aborted { producer_id: 7, first: Offset(3), marker: Offset(5), stable: Offset(6) }];
            let answers = vec![
                Answer {
                    topic: topic.clone(),
                    index: 3,
                    bounds,
                    aborted,
                    records: records.clone(),
                    leader: None,
                },
                Answer {
                    topic,
                    index: 4,
                    bounds: Err(ResponseError::FencedLeaderEpoch),
                    aborted: Vec::new(),
                    records: Vec::new(),
                    leader: Some((6.into(), Epoch(3))),
                },
            ];
            let node = NodeEndpoint::default().with_node_id(6.into()).with_host("h".repeat(200).into());
            let addresses = vec![node.clone(), node.with_node_id(7.into())];
            let ours = Response {
                throttle_time_ms: 9,
                error_code: 0,
                session_id,
                is_read_committed: true,
                answers,
                addresses: addresses.clone(),
            };
            let (mut leader, mut nodes) = (LeaderIdAndEpoch::default(), Vec::new());
            if version >= FIRST_WITH_LEADER {
                (leader, nodes) = (leader.with_leader_id(6.into()).with_leader_epoch(3), addresses);
            }

            let served = PartitionData::default()
                .with_partition_index(3)
                .with_high_watermark(9)
                .with_last_stable_offset(8)
                .with_aborted_transactions(Some(vec![
                    AbortedTransaction::default().with_producer_id(7.into()).with_first_offset(3),
                ]))
                .with_log_start_offset(2)
                .with_records(Some(records.concat().into()));
            let failed = PartitionData::default()
                .with_partition_index(4)
                .with_error_code(ResponseError::FencedLeaderEpoch.code())
                .with_current_leader(leader)
                .with_high_watermark(-1)
                .with_aborted_transactions(None);
            let topic = FetchableTopicResponse::default()
                .with_topic(TopicName("orders".into()))
                .with_topic_id(id)
                .with_partitions(vec![served, failed]);
            let generated = FetchResponse::default()
                .with_throttle_time_ms(9)
                .with_session_id(session_id)
                .with_responses(vec![topic])
                .with_node_endpoints(nodes);
            assert_eq!(
                ours.encode(version, 8).unwrap().concat(),
                encode(&generated, version, 8).unwrap().concat()
            );
        }
    }
}

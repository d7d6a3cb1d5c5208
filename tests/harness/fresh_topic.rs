//! A topic made for one test, and the data requests that name it in a way that suits every version.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::fetch_response::PartitionData;
use kafka_protocol::messages::produce_response::PartitionProduceResponse;
use kafka_protocol::messages::{FetchRequest, FetchResponse, ProduceRequest, ProduceResponse};
use trunkline::unstable::batch::take_batch;
use uuid::Uuid;

use super::{Client, produce_request, records_in, topic_name};

/// A `max_wait_ms` that outlasts the harness's patience, so that a fetch that wrongly waits fails its test.
pub const FOR_EVER_MS: i32 = 600_000;

pub struct Topic {
    pub name: String,
    pub id: Uuid,
}

impl Topic {
    /// A name and an id that no topic has.
    pub fn unknown() -> Topic {
        let id = Uuid::new_v4();
        Topic { name: format!("topic-{id}"), id }
    }

    #[track_caller]
    pub fn create(client: &mut Client, partitions: i32, configs: &[(&str, &str)]) -> Topic {
        let name = Topic::unknown().name;
        Topic { id: client.create_topic_with(&name, partitions, configs), name }
    }

    pub fn leader_epoch(&self, client: &mut Client) -> i32 {
        client.describe_topic(&self.name).partitions[0].leader_epoch
    }

    /// An `acks=all` request with a batch for each `(partition, batch)`.
    pub fn produce(&self, batches: impl IntoIterator<Item = (i32, Vec<u8>)>) -> ProduceRequest {
        let mut request =
            produce_request(batches.into_iter().map(|(index, batch)| (&*self.name, index, batch)));
        request.topic_data[0].topic_id = self.id;
        request
    }

    /// Sends one batch to partition 0, and returns the answer whatever it is.
    #[track_caller]
    pub fn offer(&self, client: &mut Client, batch: Vec<u8>) -> PartitionProduceResponse {
        produced(client.call(12, &self.produce([(0, batch)]))).remove(0)
    }

    /// A request for each `(partition, offset)` that does not wait and has no session.
    pub fn fetch(&self, offsets: &[(i32, i64)]) -> FetchRequest {
        let partition = |&(index, offset)| {
            let partition = FetchPartition::default().with_partition(index).with_fetch_offset(offset);
            partition.with_partition_max_bytes(1 << 20)
        };
        let topic = FetchTopic::default().with_topic(topic_name(&self.name)).with_topic_id(self.id);
        let topics = vec![topic.with_partitions(offsets.iter().map(partition).collect())];
        FetchRequest::default().with_max_bytes(50 << 20).with_topics(if offsets.is_empty() {
            vec![]
        } else {
            topics
        })
    }

    /// A fetch that waits for its first byte.
    pub fn poll(&self, offsets: &[(i32, i64)]) -> FetchRequest {
        self.fetch(offsets).with_min_bytes(1).with_max_wait_ms(FOR_EVER_MS)
    }
}

pub fn error(code: i16) -> Option<ResponseError> {
    ResponseError::try_from_code(code)
}

/// The partitions of a reply, by index: Kafka answers in no particular order.
pub fn produced(response: ProduceResponse) -> Vec<PartitionProduceResponse> {
    let mut partitions: Vec<_> =
        response.responses.into_iter().flat_map(|topic| topic.partition_responses).collect();
    partitions.sort_by_key(|partition| partition.index);
    partitions
}

/// The partitions of a reply that has no error of its own, by index.
#[track_caller]
pub fn fetched(response: FetchResponse) -> Vec<PartitionData> {
    assert_eq!(error(response.error_code), None);
    let mut partitions: Vec<_> = response.responses.into_iter().flat_map(|topic| topic.partitions).collect();
    partitions.sort_by_key(|partition| partition.partition_index);
    partitions
}

/// The offsets of the records in a partition's whole batches. The protocol allows part of one at the end.
#[track_caller]
pub fn offsets_in(partition: &PartitionData) -> Vec<i64> {
    let mut rest = &partition.records.as_ref().expect("null records")[..];
    let mut offsets = Vec::new();
    while let Some(batch) = take_batch(&mut rest) {
        offsets.extend(records_in(batch.unwrap().bytes()).iter().map(|record| record.offset));
    }
    offsets
}

//! Fetches from one leader with the Java consumer's default limits, and checks all that comes.

use std::sync::Arc;
use std::time::{Duration, Instant};

use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::{FetchRequest, FetchResponse};

use super::check::{Cursor, Fault};
use super::content::{Content, Key};
use super::{BenchError, Ledger, Placement};
use crate::client::{ClientError, Connection};

const MAX_BYTES: i32 = 50 << 20;
const MAX_PARTITION_BYTES: i32 = 1 << 20;
/// How long a broker may hold a fetch that finds nothing.
pub const WAIT_MS: i32 = 100;
/// Records are missing once replies have brought nothing for this long. With `acks=1` or `0` they may be
/// on their way to the replicas.
pub const GRACE: Duration = Duration::from_secs(5);

pub struct Reader {
    pub connection: Connection,
    placement: Arc<Placement>,
    pub content: Arc<Content>,
    /// In rising order of partition.
    pub cursors: Vec<Cursor>,
    pub advanced_at: Instant,
}

impl Reader {
    pub async fn open(
        address: &str,
        placement: &Arc<Placement>,
        ledger: &Ledger,
        partitions: &[u32],
    ) -> Result<Reader, ClientError> {
        Ok(Reader {
            connection: Connection::open(&placement.connector, address).await?,
            placement: placement.clone(),
            content: ledger.content.clone(),
            cursors: partitions.iter().map(|&partition| Cursor::new(partition, ledger)).collect(),
            advanced_at: Instant::now(),
        })
    }

    /// A request outside any session, for the cursors with these indexes.
    pub fn request(&self, indexes: impl IntoIterator<Item = usize>, max_wait_ms: i32) -> FetchRequest {
        let mut topics: Vec<FetchTopic> = Vec::new();
        for cursor in indexes.into_iter().map(|index| &self.cursors[index]) {
            let (topic, index) = self.placement.split(cursor.partition);
            let partition = FetchPartition::default()
                .with_partition(index)
                .with_fetch_offset(cursor.offset.cast_signed())
                .with_partition_max_bytes(MAX_PARTITION_BYTES);
            match topics.last_mut() {
                Some(last) if last.topic == topic.name => last.partitions.push(partition),
                _ => {
                    let named = FetchTopic::default().with_topic(topic.name.clone()).with_topic_id(topic.id);
                    topics.push(named.with_partitions(vec![partition]));
                }
            }
        }
        let request = FetchRequest::default().with_max_wait_ms(max_wait_ms).with_min_bytes(1);
        request.with_max_bytes(MAX_BYTES).with_topics(topics)
    }

    /// Checks a reply, and returns the indexes of the cursors that it has moved, in rising order.
    pub fn take(
        &mut self,
        reply: FetchResponse,
        mut seen: impl FnMut(Key),
    ) -> Result<Vec<usize>, BenchError> {
        ClientError::check(reply.error_code, None, || "fetch".into())?;
        let mut moved = Vec::new();
        for topic in reply.responses {
            let partitions = self.placement.partitions_of(&topic.topic, topic.topic_id).unwrap_or_default();
            for data in topic.partitions {
                let index = partitions.clone().nth(data.partition_index as usize).and_then(|partition| {
                    self.cursors.binary_search_by_key(&partition, |cursor| cursor.partition).ok()
                });
                let unasked = || self.connection.replies.bad("it names a partition that was not asked for");
                let index = index.ok_or_else(unasked)?;
                let cursor = &mut self.cursors[index];
                let action = || format!("fetch from {}", self.placement.name(cursor.partition));
                ClientError::check(data.error_code, None, action)?;
                let before = cursor.offset;
                cursor.end = Some(data.high_watermark);
                let outcome = cursor.advance(&data.records.unwrap_or_default(), &self.content, &mut seen);
                moved.extend((cursor.offset > before).then_some(index));
                outcome.map_err(|fault| self.mismatch(index, fault))?;
            }
        }
        if !moved.is_empty() {
            self.advanced_at = Instant::now();
        }
        moved.sort_unstable();
        Ok(moved)
    }

    /// Fails unless a cursor has seen exactly what was written.
    pub fn settle(&self, index: usize, ledger: &Ledger) -> Result<(), BenchError> {
        self.cursors[index].settle(ledger).map_err(|fault| self.mismatch(index, fault))
    }

    pub fn mismatch(&self, index: usize, fault: Fault) -> BenchError {
        BenchError::Mismatch { place: self.placement.name(self.cursors[index].partition), fault }
    }
}

//! A consumer of given partitions. It joins no group.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use foldhash::{HashMap, HashSet};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::FetchRequest;
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::fetch_response::PartitionData;
use uuid::Uuid;

use super::{ClientError, Cluster, Isolation, PARTITIONS_A_REQUEST, Partition};
use crate::batch::{Marker, Record, take_batch};

const MAX_BYTES: i32 = 8 << 20;
const MAX_PARTITION_BYTES: i32 = 1 << 20;
/// For a round of all leaders that finds nothing.
const WAIT_MS: i32 = 250;

pub struct Cursor {
    pub next: i64,
    /// The first offset that is not wanted, or `i64::MAX` to follow the partition.
    pub until: i64,
}

impl Cursor {
    fn has_end(&self) -> bool {
        self.until != i64::MAX
    }
}

pub struct Consumer {
    pub cursors: BTreeMap<Partition, Cursor>,
    isolation: Isolation,
    /// Where the next fetch begins, if one cannot name all partitions.
    resume: Option<Partition>,
}

pub struct Fetched {
    pub partition: Partition,
    pub topic_id: Uuid,
    data: PartitionData,
}

impl Consumer {
    pub fn new(cursors: BTreeMap<Partition, Cursor>, isolation: Isolation) -> Self {
        Self { cursors, isolation, resume: None }
    }

    pub fn is_done(&self) -> bool {
        self.cursors.values().all(|it| it.next >= it.until)
    }

    pub async fn fetch(&mut self, cluster: &mut Cluster) -> Result<Vec<Fetched>, ClientError> {
        let from = self.resume.take().map_or(std::ops::Bound::Unbounded, std::ops::Bound::Included);
        let wanted =
            self.cursors.range((from, std::ops::Bound::Unbounded)).filter(|(_, it)| it.next < it.until);
        let mut wanted: Vec<_> =
            wanted.map(|(partition, it)| (partition, it.next)).take(PARTITIONS_A_REQUEST + 1).collect();
        self.resume = wanted.get(PARTITIONS_A_REQUEST).map(|(partition, _)| (*partition).clone());
        wanted.truncate(PARTITIONS_A_REQUEST);
        let mut fetched = cluster.persist(async |cluster| self.try_fetch(cluster, &wanted).await).await?;

        // A partition that has shrunk either refuses its offset, or has nothing where records are due.
        let doubtful: Vec<_> = if fetched.is_empty() {
            let due = wanted.into_iter().filter(|(partition, _)| self.cursors[*partition].has_end());
            due.map(|(partition, _)| partition.clone()).collect()
        } else {
            fetched.extract_if(.., |it| it.data.error_code != 0).map(|it| it.partition).collect()
        };
        for (partition, bounds) in doubtful.iter().zip(cluster.bounds(&doubtful, self.isolation).await?) {
            let cursor = self.cursors.get_mut(partition).expect("it was asked for");
            let (old, new) = (cursor.next, bounds.nearest(cursor.next));
            if old != new {
                tracing::warn!("{partition} no longer has offset {old}; going on from {new}");
                cursor.next = new;
            }
            if cursor.has_end() {
                cursor.until = cursor.until.min(bounds.end);
            }
        }
        Ok(fetched)
    }

    async fn try_fetch(
        &self,
        cluster: &mut Cluster,
        wanted: &[(&Partition, i64)],
    ) -> Result<Vec<Fetched>, ClientError> {
        let (requests, mut fetched) =
            (cluster.by_leader(wanted.iter().copied()).await?, Vec::<Fetched>::new());
        let wait_ms = if self.resume.is_some() { 0 } else { WAIT_MS / requests.len().max(1) as i32 };
        for (leader, shares) in requests {
            // A reply names a topic in one way or the other, by its version.
            let ids: HashMap<_, _> = shares.iter().map(|it| (it.name.clone(), it.id)).collect();
            let names: HashMap<_, _> = shares.iter().map(|it| (it.id, it.name.clone())).collect();
            let asked = |(index, offset)| {
                let partition = FetchPartition::default().with_partition(index).with_fetch_offset(offset);
                partition.with_partition_max_bytes(MAX_PARTITION_BYTES)
            };
            let topics = shares.into_iter().map(|it| {
                let topic = FetchTopic::default().with_topic(it.name).with_topic_id(it.id);
                topic.with_partitions(it.partitions.into_iter().map(asked).collect())
            });
            let request = FetchRequest::default()
                .with_max_wait_ms(if fetched.is_empty() { wait_ms } else { 0 })
                .with_min_bytes(1)
                .with_max_bytes(MAX_BYTES)
                .with_isolation_level(self.isolation as i8)
                .with_topics(topics.collect());
            let connection = cluster.broker(&leader).await?;
            let reply = connection.call(&request).await?;
            ClientError::check(reply.error_code, None, || "fetch".into())?;
            for topic in reply.responses {
                let name =
                    names.get(&topic.topic_id).filter(|_| topic.topic.is_empty()).unwrap_or(&topic.topic);
                for data in topic.partitions {
                    let partition = Partition { topic: name.clone(), index: data.partition_index };
                    let topic_id = ids.get(name).filter(|_| self.cursors.contains_key(&partition));
                    let topic_id = *topic_id.ok_or_else(|| {
                        connection.replies.bad("it names a partition that was not asked for")
                    })?;
                    if data.error_code != ResponseError::OffsetOutOfRange.code() {
                        ClientError::check(data.error_code, None, || format!("read {partition}"))?;
                    }
                    if data.error_code != 0 || data.records.as_ref().is_some_and(|it| !it.is_empty()) {
                        fetched.push(Fetched { partition, topic_id, data });
                    }
                }
            }
        }
        Ok(fetched)
    }

    /// Shows `each` the records that are wanted, and moves the cursor past those that it has seen.
    pub fn take<B>(
        &mut self,
        Fetched { partition, data, .. }: &Fetched,
        mut each: impl FnMut(&Record<'_>) -> ControlFlow<B>,
    ) -> Result<ControlFlow<B>, ClientError> {
        let cursor = self.cursors.get_mut(partition).expect("it was asked for");
        let damaged = |offset, why: &dyn ToString| ClientError::Refused {
            action: format!("read offset {offset} of {partition}"),
            error: ResponseError::CorruptMessage,
            message: Some(why.to_string()),
        };
        let mut aborts = Vec::from_iter(data.aborted_transactions.iter().flatten());
        aborts.sort_unstable_by_key(|it| std::cmp::Reverse(it.first_offset));
        let (mut rest, mut aborted) = (data.records.as_deref().unwrap_or_default(), HashSet::default());
        while let Some(batch) = take_batch(&mut rest).filter(|_| cursor.next < cursor.until) {
            let batch = batch.map_err(|error| damaged(cursor.next, &error))?;
            if !batch.crc_is_valid() {
                return Err(damaged(cursor.next, &"its checksum is wrong"));
            }
            while let Some(abort) = aborts.pop_if(|it| it.first_offset <= batch.last_offset().0) {
                aborted.insert(abort.producer_id.0);
            }
            if batch.is_control() {
                Marker::of(batch).inspect(|marker| _ = aborted.remove(&marker.producer_id));
            } else if !(batch.is_transactional() && aborted.contains(&batch.producer_id())) {
                for record in batch.records().map_err(|error| damaged(cursor.next, &error))?.iter() {
                    let record = record.map_err(|error| damaged(cursor.next, &error))?;
                    if (cursor.next..cursor.until).contains(&record.offset.0) {
                        cursor.next = record.offset.0 + 1;
                        if let ControlFlow::Break(why) = each(&record) {
                            return Ok(ControlFlow::Break(why));
                        }
                    }
                }
            }
            cursor.next = cursor.next.max(batch.last_offset().0.saturating_add(1).min(cursor.until));
        }
        Ok(ControlFlow::Continue(()))
    }
}

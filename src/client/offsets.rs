//! Finding offsets in partitions, and moving their starts.

use std::collections::BTreeMap;

use kafka_protocol::messages::delete_records_request::{DeleteRecordsPartition, DeleteRecordsTopic};
use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kafka_protocol::messages::{DeleteRecordsRequest, ListOffsetsRequest};

use super::{ClientError, Cluster, PARTITIONS_A_REQUEST, Partition, TIMEOUT_MS};
use crate::progress;

const LATEST: i64 = -1;
const EARLIEST: i64 = -2;
const CONSUMER_REPLICA_ID: i32 = -1;

pub type Offsets = BTreeMap<Partition, i64>;

/// Somewhere in each partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Start,
    BeforeEnd(i64),
    Offset(i64),
    /// The first record with this timestamp or a later one, or else the end.
    Time(i64),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Isolation {
    Uncommitted = 0,
    Committed = 1,
}

#[derive(Clone, Copy)]
pub struct Bounds {
    pub start: i64,
    pub end: i64,
}

impl Bounds {
    pub fn nearest(self, offset: i64) -> i64 {
        offset.min(self.end).max(self.start)
    }
}

impl Cluster {
    pub async fn bounds(
        &mut self,
        partitions: &[Partition],
        isolation: Isolation,
    ) -> Result<Vec<Bounds>, ClientError> {
        let starts = self.list_offsets(partitions, EARLIEST, isolation).await?;
        let ends = self.list_offsets(partitions, LATEST, isolation).await?;
        Ok(starts.into_iter().zip(ends).map(|(start, end)| Bounds { start, end }).collect())
    }

    /// A place that is given as an offset may lie outside a partition's bounds.
    pub async fn locate(
        &mut self,
        (partitions, bounds): (&[Partition], &[Bounds]),
        place: Place,
    ) -> Result<Vec<i64>, ClientError> {
        let found = match place {
            Place::Time(ms) => self.list_offsets(partitions, ms.max(0), Isolation::Uncommitted).await?,
            _ => Vec::new(),
        };
        let offset = |(number, bounds): (usize, &Bounds)| match place {
            Place::Start => bounds.start,
            Place::BeforeEnd(count) => bounds.nearest(bounds.end.saturating_sub(count)),
            Place::Offset(offset) => offset,
            Place::Time(_) => {
                if found[number] < 0 {
                    bounds.end
                } else {
                    bounds.nearest(found[number])
                }
            }
        };
        Ok(bounds.iter().enumerate().map(offset).collect())
    }

    /// In the order given.
    async fn list_offsets(
        &mut self,
        partitions: &[Partition],
        timestamp: i64,
        isolation: Isolation,
    ) -> Result<Vec<i64>, ClientError> {
        let (bar, mut offsets) =
            (progress::bar_if_long("offsets", partitions.len(), PARTITIONS_A_REQUEST), Vec::new());
        for slice in partitions.chunks(PARTITIONS_A_REQUEST) {
            let found =
                self.persist(async |it| it.try_list_offsets(slice, timestamp, isolation).await).await?;
            match slice.iter().map(|it| found.get(it)).collect::<Option<Vec<_>>>() {
                Some(found) => offsets.extend(found),
                None => return Err(self.any().await?.replies.bad("it lacks a partition")),
            }
            bar.inc(slice.len() as u64);
        }
        Ok(offsets)
    }

    async fn try_list_offsets(
        &mut self,
        partitions: &[Partition],
        timestamp: i64,
        isolation: Isolation,
    ) -> Result<Offsets, ClientError> {
        let mut found = Offsets::new();
        for (leader, shares) in self.by_leader(partitions.iter().map(|it| (it, ()))).await? {
            let asked = |(index, ())| {
                ListOffsetsPartition::default().with_partition_index(index).with_timestamp(timestamp)
            };
            let topics = shares.into_iter().map(|it| {
                ListOffsetsTopic::default()
                    .with_name(it.name)
                    .with_partitions(it.partitions.into_iter().map(asked).collect())
            });
            let request = ListOffsetsRequest::default()
                .with_replica_id(CONSUMER_REPLICA_ID.into())
                .with_isolation_level(isolation as i8)
                .with_topics(topics.collect());
            for topic in self.broker(&leader).await?.call(&request).await?.topics {
                for answer in topic.partitions {
                    let partition = Partition { topic: topic.name.clone(), index: answer.partition_index };
                    ClientError::check(answer.error_code, None, || format!("find an offset in {partition}"))?;
                    found.insert(partition, answer.offset);
                }
            }
        }
        Ok(found)
    }

    /// Deletes the records before each offset.
    pub async fn trim(&mut self, starts: &[(Partition, i64)]) -> Result<(), ClientError> {
        let bar = progress::bar_if_long("trimming", starts.len(), PARTITIONS_A_REQUEST);
        for slice in starts.chunks(PARTITIONS_A_REQUEST) {
            self.persist(async |cluster| cluster.try_trim(slice).await).await?;
            bar.inc(slice.len() as u64);
        }
        Ok(())
    }

    async fn try_trim(&mut self, starts: &[(Partition, i64)]) -> Result<(), ClientError> {
        for (leader, shares) in
            self.by_leader(starts.iter().map(|(partition, start)| (partition, *start))).await?
        {
            let asked = |(index, start)| {
                DeleteRecordsPartition::default().with_partition_index(index).with_offset(start)
            };
            let topics = shares.into_iter().map(|it| {
                DeleteRecordsTopic::default()
                    .with_name(it.name)
                    .with_partitions(it.partitions.into_iter().map(asked).collect())
            });
            let request =
                DeleteRecordsRequest::default().with_topics(topics.collect()).with_timeout_ms(TIMEOUT_MS);
            for topic in self.broker(&leader).await?.call(&request).await?.topics {
                for answer in topic.partitions {
                    let partition = Partition { topic: topic.name.clone(), index: answer.partition_index };
                    ClientError::check(answer.error_code, None, || format!("trim {partition}"))?;
                }
            }
        }
        Ok(())
    }
}

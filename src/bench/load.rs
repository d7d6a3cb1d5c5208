//! The producers and followers of a run, driven together through its phases.

use std::num::NonZero;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use tokio::task::JoinSet;

use super::content::Content;
use super::follower::Follower;
use super::latency::Latencies;
use super::placement::share;
use super::producer::{Producer, Schedule};
use super::requests::Lane;
use super::{BenchError, Ledger, Percentiles, Placement, Shape};
use crate::progress;

const PROGRESS_INTERVAL: Duration = Duration::from_millis(200);

/// A stretch of producing, which ends at the first of its limits.
#[derive(Clone, Copy)]
pub struct Phase {
    /// Shown beside the progress bar.
    pub name: &'static str,
    pub duration: Duration,
    /// Records a second over all connections, or else as fast as the broker takes them.
    pub rate: Option<NonZero<u64>>,
    pub max_records: u64,
    /// From each writer to each partition.
    pub max_batches_each: u64,
}

impl Phase {
    pub fn new(name: &'static str, duration: Duration, rate: Option<NonZero<u64>>) -> Phase {
        Phase { name, duration, rate, max_records: u64::MAX, max_batches_each: u64::MAX }
    }
}

/// Bytes are those of the records' values.
#[derive(Clone, Copy, Debug, serde::Serialize)]
pub struct Throughput {
    pub records: u64,
    pub bytes: u64,
    pub seconds: f64,
    pub records_per_second: f64,
    pub megabytes_per_second: f64,
}

impl Throughput {
    pub(super) fn new(records: u64, shape: &Shape, time: Duration) -> Throughput {
        let (bytes, seconds) = (records * u64::from(shape.record_bytes), time.as_secs_f64());
        let (records_per_second, megabytes_per_second) =
            (records as f64 / seconds, bytes as f64 / 1e6 / seconds);
        Throughput { records, bytes, seconds, records_per_second, megabytes_per_second }
    }
}

#[derive(Debug, serde::Serialize)]
pub struct Produced {
    #[serde(flatten)]
    pub throughput: Throughput,
    /// Of each request, until its acknowledgement.
    pub latency_ms: Percentiles,
    /// Of each record, until a follower has it.
    pub delivery_latency_ms: Option<Percentiles>,
}

/// After a phase that failed or was cancelled it is of no more use.
pub struct Load {
    placement: Arc<Placement>,
    content: Arc<Content>,
    producers: Vec<Producer>,
    followers: Vec<Follower>,
}

impl Load {
    pub async fn open(placement: &Arc<Placement>, shape: Shape) -> Result<Load, BenchError> {
        let content = Arc::new(Content::new(shape));
        let mut producers = Vec::new();
        for (address, partitions) in &placement.leaders {
            for lane in lanes(partitions, shape.connections.into()) {
                producers.push(Producer::open(address, placement, &content, lane, producers.len()).await?);
            }
        }
        let mut load = Load { placement: placement.clone(), content, producers, followers: Vec::new() };
        if shape.follow {
            let ledger = load.ledger();
            for (address, partitions) in &placement.leaders {
                load.followers.push(Follower::open(address, placement, &ledger, partitions).await?);
            }
        }
        Ok(load)
    }

    /// What all phases so far have written.
    pub fn ledger(&self) -> Arc<Ledger> {
        let mut ledger = Ledger::new(self.content.clone(), self.placement.partitions());
        for Producer { maker, .. } in &self.producers {
            for (partition, records) in maker.made_records() {
                ledger.set(partition, maker.lane.writer, records);
            }
        }
        Arc::new(ledger)
    }

    /// Returns once every request is acknowledged, and the followers have every record.
    pub async fn run(&mut self, phase: Phase) -> Result<Produced, BenchError> {
        let written = Arc::new(OnceLock::new());
        let mut following = JoinSet::new();
        for mut follower in self.followers.drain(..) {
            let written = written.clone();
            following
                .spawn(async move { follower.run(&written).await.map(|latencies| (follower, latencies)) });
        }
        let (throughput, latencies) = tokio::select! {
            produced = self.produce(phase) => produced?,
            // Until it is told what was written, a follower ends only by failing.
            Some(Ok(Err(failure))) = following.join_next() => return Err(failure),
        };
        let mut delivery = Latencies::default();
        if !following.is_empty() {
            written.get_or_init(|| self.ledger());
        }
        while let Some(joined) = following.join_next().await {
            let (follower, latencies) = joined.expect("a follower does not panic")?;
            self.followers.push(follower);
            delivery.add(&latencies);
        }
        Ok(Produced {
            throughput,
            latency_ms: latencies.percentiles_ms(),
            delivery_latency_ms: self.content.shape.follow.then(|| delivery.percentiles_ms()),
        })
    }

    async fn produce(&mut self, phase: Phase) -> Result<(Throughput, Latencies), BenchError> {
        let (start, connections) = (Instant::now(), self.producers.len());
        let schedule = Arc::new(Schedule { phase, start, connections, sent_records: AtomicU64::new(0) });
        let mut producing = JoinSet::new();
        for mut producer in self.producers.drain(..) {
            let schedule = schedule.clone();
            producing
                .spawn(async move { producer.run(&schedule).await.map(|latencies| (producer, latencies)) });
        }
        let so_far = |time| Throughput::new(schedule.sent_records.load(Relaxed), &self.content.shape, time);
        let bar = progress::bar(phase.name, phase.duration.as_millis() as u64);
        let mut all = Latencies::default();
        loop {
            match tokio::time::timeout(PROGRESS_INTERVAL, producing.join_next()).await {
                Ok(Some(joined)) => {
                    let (producer, latencies) = joined.expect("a producer does not panic")?;
                    self.producers.push(producer);
                    all.add(&latencies);
                }
                Ok(None) => break,
                Err(_) => {
                    bar.set_position(start.elapsed().as_millis() as u64);
                    bar.set_message(format!("{:.1} MB/s", so_far(start.elapsed()).megabytes_per_second));
                }
            }
        }
        // At a fixed rate, the pause after the last request belongs to it.
        let least = if phase.rate.is_some() { phase.duration } else { Duration::ZERO };
        Ok((so_far(start.elapsed().max(least)), all))
    }
}

/// Divides one leader's partitions among the connections to it, which share them only if there are too few.
fn lanes(partitions: &[u32], connections: usize) -> impl Iterator<Item = Lane> {
    let shares = connections.min(partitions.len());
    (0..connections).map(move |number| Lane {
        partitions: share(partitions, number % shares, shares).to_vec(),
        writer: (number / shares) as u16,
    })
}

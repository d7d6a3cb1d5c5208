//! The reads: load the same batches into every layout, kill it, recover it, and read it cold.
//!
//! Cold means that the layout is opened afresh, which empties its own caches, and that its files are then
//! synced and dropped from the page cache. Recovery finds the page cache as the kill left it.

use std::io;
use std::time::{Duration, Instant};

use crate::case::Scale;
use crate::child::Job;
use crate::figures::{Figure, Figures, megabytes, quantile};
use crate::gauges::disk_read_bytes;
use crate::layout::{self, Layout, Start, Want};
use crate::system::{evict, sync_file_system};
use crate::workload::Workload;
use crate::writing::flood;

/// Loading is not measured, so it may gather more into each write.
const LOAD_WINDOWS: u64 = 8;
/// Partitions that are read on their own lie this far apart in a shared log, so they share no page.
const MIN_DISTANCE_BYTES: u64 = 12 << 10;
const MAX_PARTITIONS_A_ROUND: usize = 32;
const MAX_ROUNDS: usize = 4;

/// What is written between the last checkpoint and the kill: the average for a kill at any time.
pub fn replayed_bytes(scale: &Scale) -> u64 {
    scale.checkpoint_bytes.min(scale.stored_bytes) / 2
}

/// Leaves the layout open, so that the end of the process is a kill.
pub fn load(job: &Job) -> io::Result<()> {
    let (shape, scale) = (job.case.shape, job.scale);
    let (workload, window_batches) =
        (Workload::new(shape), shape.batches_in(LOAD_WINDOWS * scale.window_bytes));
    let checkpointed = shape.batches_in(scale.stored_bytes - replayed_bytes(&scale));
    let write = |start, numbers| {
        let layout = layout::start(job, start)?;
        flood(&workload, &*layout, numbers, window_batches, Duration::MAX)?;
        layout.flush().map(|()| layout)
    };
    drop(write(Start::Create, 0..checkpointed)?);
    write(Start::Recover, checkpointed..shape.batches_in(scale.stored_bytes)).map(std::mem::forget)
}

pub fn recover_and_read(job: &Job) -> io::Result<Figures> {
    let reader = Reader::new(job);
    sync_file_system(&job.dir)?;
    let start = Instant::now();
    let layout = layout::start(job, Start::Recover)?;
    let recovery =
        (!job.case.layout.is_raw()).then(|| (Figure::RecoverySeconds, start.elapsed().as_secs_f64()));
    for &Want { partition, end, .. } in &reader.stored {
        assert_eq!(layout.end(partition)?, end, "the end of partition {partition} after recovery");
    }
    drop(layout);
    reader.read_cold(recovery.into_iter().collect())
}

pub fn cluster_and_read(job: &Job) -> io::Result<Figures> {
    let start = Instant::now();
    let bytes = layout::cluster(job)?;
    let figures = Figures::from([
        (Figure::ClusterSeconds, start.elapsed().as_secs_f64()),
        (Figure::ClusteredMegabytes, megabytes(bytes)),
    ]);
    if bytes == 0 { Ok(figures) } else { Reader::new(job).read_cold(figures) }
}

struct Reader<'a> {
    job: &'a Job,
    workload: Workload,
    /// In the order of a shared log.
    stored: Vec<Want>,
}

/// One consumer's read.
struct Pass {
    rate: f64,
    amplification: Option<f64>,
}

impl<'a> Reader<'a> {
    fn new(job: &'a Job) -> Self {
        let workload = Workload::new(job.case.shape);
        let stored = workload.wants(0..job.case.shape.batches_in(job.scale.stored_bytes)).collect();
        Self { job, workload, stored }
    }

    fn read_cold(&self, mut figures: Figures) -> io::Result<Figures> {
        let (one, all) = (self.one_partition()?, self.all_partitions()?);
        figures.extend([(Figure::OnePartitionRate, one.rate), (Figure::AllPartitionsRate, all.rate)]);
        figures.extend(one.amplification.map(|times| (Figure::OnePartitionAmplification, times)));
        figures.extend(all.amplification.map(|times| (Figure::AllPartitionsAmplification, times)));
        Ok(figures)
    }

    /// The median of many partitions, each read on its own. That leaves out what only a first read pays.
    fn one_partition(&self) -> io::Result<Pass> {
        let min_stride = 1 + self.job.case.shape.batches_in(MIN_DISTANCE_BYTES) as usize;
        let count = (self.stored.len() / min_stride).clamp(1, MAX_PARTITIONS_A_ROUND);
        let (stride, time) = (self.stored.len() / count, self.job.scale.read_time);
        let (mut passes, start) = (Vec::new(), Instant::now());
        for round in (0..MAX_ROUNDS).take_while(|&round| round == 0 || start.elapsed() < time / 2) {
            let layout = self.open_cold()?;
            for &want in self.stored[round * stride / MAX_ROUNDS..].iter().step_by(stride).take(count) {
                passes.push(self.pass(&*layout, vec![want], time / count as u32)?);
            }
        }
        let median = |mut values: Vec<f64>| quantile(&mut values, 0.5);
        Ok(Pass {
            rate: median(passes.iter().map(|pass| pass.rate).collect()),
            amplification: passes.iter().map(|pass| pass.amplification).collect::<Option<_>>().map(median),
        })
    }

    /// A consumer knows nothing of the order in which partitions were written, and asks by number.
    fn all_partitions(&self) -> io::Result<Pass> {
        let mut wants = self.stored.clone();
        wants.sort_unstable_by_key(|want| want.partition);
        self.pass(&*self.open_cold()?, wants, self.job.scale.read_time)
    }

    fn open_cold(&self) -> io::Result<Box<dyn Layout>> {
        let layout = layout::start(self.job, Start::Recover)?;
        sync_file_system(&self.job.dir)?;
        evict(&self.job.dir)?;
        Ok(layout)
    }

    fn pass(&self, layout: &dyn Layout, wants: Vec<Want>, time: Duration) -> io::Result<Pass> {
        let (disk_before, start) = (disk_read_bytes(), Instant::now());
        let bytes = self.workload.consume(layout, wants, time)?;
        let rate = megabytes(bytes) / start.elapsed().as_secs_f64();
        let disk_bytes = disk_read_bytes().zip(disk_before).map(|(after, before)| after - before);
        Ok(Pass { rate, amplification: disk_bytes.map(|disk_bytes| disk_bytes as f64 / bytes as f64) })
    }
}

//! The writes: create the partitions, write at full speed, then time lone commits and a reader that
//! follows them. This one driver feeds every layout.

use std::io;
use std::ops::Range;
use std::sync::mpsc::sync_channel;
use std::thread;
use std::time::{Duration, Instant};

use crate::case::Case;
use crate::child::Job;
use crate::figures::{Figure, Figures, megabytes, quantile};
use crate::gauges::{self, device_written_bytes, memory_bytes};
use crate::layout::{self, Group, Layout, Start};
use crate::system::sync_file_system;
use crate::workload::Workload;

const GROUPS_IN_WINDOW: usize = 8;
/// Enough to touch several partitions, but a small write.
const LONE_BATCHES: u64 = 16;
/// Lone commits write no more than this part of what may be written at full speed.
const LONE_SHARE: u64 = 16;

/// The most batches that a job writes, for the layouts that size their files up front.
pub fn max_batches(Job { case: Case { shape, .. }, scale, .. }: &Job) -> u64 {
    let flood = shape.batches_in(scale.write_bytes.max(scale.stored_bytes));
    flood + flood / LONE_SHARE + LONE_BATCHES
}

fn milliseconds(time: Duration) -> f64 {
    time.as_secs_f64() * 1e3
}

pub fn measure(job: &Job) -> io::Result<Figures> {
    let workload = Workload::new(job.case.shape);
    sync_file_system(&job.dir)?;
    let start = Instant::now();
    // Closing it would only take time.
    let layout = &*Box::leak(layout::start(job, Start::Create)?);
    sync_file_system(&job.dir)?;
    let mut figures = Figures::from([(Figure::CreateSeconds, start.elapsed().as_secs_f64())]);
    let batches = write_at_full_speed(job, &workload, layout, &mut figures)?;
    commit_and_tail(job, &workload, layout, batches, &mut figures)?;
    Ok(figures)
}

pub struct Flood {
    /// The first batch that was not sent.
    end: u64,
    commits_ms: Vec<f64>,
}

/// Keeps a window of batches in flight until all are sent or the time is up, and waits for the last.
pub fn flood(
    workload: &Workload,
    layout: &dyn Layout,
    numbers: Range<u64>,
    window_batches: u64,
    time: Duration,
) -> io::Result<Flood> {
    thread::scope(|scope| {
        // One more is being waited for, and one more has been appended and is being announced.
        let (announce, announced) = sync_channel(GROUPS_IN_WINDOW - 2);
        let wait = |(ticket, sent): (u64, Instant)| {
            layout.wait(ticket);
            milliseconds(sent.elapsed())
        };
        let waiter = scope.spawn(move || announced.into_iter().map(wait).collect());
        let (mut group, mut end, start) = (Group::default(), numbers.start, Instant::now());
        while end < numbers.end && start.elapsed() < time {
            let first = end;
            end = numbers.end.min(first + window_batches.div_ceil(GROUPS_IN_WINDOW as u64));
            workload.fill(&mut group, first..end);
            let sent = Instant::now();
            announce.send((layout.append(&group)?, sent)).expect("the waiter lives");
        }
        drop(announce);
        Ok(Flood { end, commits_ms: waiter.join().expect("a panic ends the process") })
    })
}

/// Returns how many batches it wrote.
fn write_at_full_speed(
    job: &Job,
    workload: &Workload,
    layout: &dyn Layout,
    figures: &mut Figures,
) -> io::Result<u64> {
    let Job { case: Case { shape, .. }, scale, dir } = job;
    let (numbers, window_batches) =
        (0..shape.batches_in(scale.write_bytes), shape.batches_in(scale.window_bytes));
    let (device_before, start) = (device_written_bytes(dir), Instant::now());
    let Flood { end, mut commits_ms } = flood(workload, layout, numbers, window_batches, scale.write_time)?;
    let (acknowledged, heap_bytes) = (start.elapsed(), memory_bytes("RssAnon:"));
    layout.flush()?;
    sync_file_system(dir)?;
    let (drained, written) = (start.elapsed(), megabytes(end * shape.batch_bytes as u64));
    let device_bytes = device_written_bytes(dir).zip(device_before).map(|(after, before)| after - before);
    figures.extend([
        (Figure::WrittenMegabytes, written),
        (Figure::WriteRate, written / acknowledged.as_secs_f64()),
        (Figure::DrainedRate, written / drained.as_secs_f64()),
        (Figure::CommitP50Ms, quantile(&mut commits_ms, 0.5)),
        (Figure::CommitP99Ms, quantile(&mut commits_ms, 0.99)),
        (Figure::OpenFiles, gauges::open_files_under(dir)? as f64),
        (Figure::MappedFiles, gauges::mappings_under(dir)? as f64),
    ]);
    figures.extend(device_bytes.map(|bytes| (Figure::WriteAmplification, megabytes(bytes) / written)));
    figures.extend(heap_bytes.map(|bytes| (Figure::HeapMegabytes, megabytes(bytes))));
    figures.extend(memory_bytes("VmHWM:").map(|bytes| (Figure::PeakMemoryMegabytes, megabytes(bytes))));
    Ok(end)
}

/// One small commit at a time, each read back as soon as it is acknowledged.
fn commit_and_tail(
    job: &Job,
    workload: &Workload,
    layout: &dyn Layout,
    written_batches: u64,
    figures: &mut Figures,
) -> io::Result<()> {
    let max_batches = (job.case.shape.batches_in(job.scale.write_bytes) / LONE_SHARE).max(1);
    let (mut group, mut commits_ms, mut reads_ms) = (Group::default(), Vec::new(), Vec::new());
    let (device_before, start) = (device_written_bytes(&job.dir), Instant::now());
    for first in (written_batches..written_batches + max_batches).step_by(LONE_BATCHES as usize) {
        let numbers = first..first + LONE_BATCHES;
        workload.fill(&mut group, numbers.clone());
        let sent = Instant::now();
        layout.wait(layout.append(&group)?);
        let acknowledged = Instant::now();
        workload.consume(layout, workload.wants(numbers).collect(), Duration::MAX)?;
        reads_ms.push(milliseconds(acknowledged.elapsed()));
        commits_ms.push(milliseconds(acknowledged - sent));
        if start.elapsed() >= job.scale.lone_time {
            break;
        }
    }
    layout.flush()?;
    sync_file_system(&job.dir)?;
    let device_bytes =
        device_written_bytes(&job.dir).zip(device_before).map(|(after, before)| after - before);
    let lone_bytes = (commits_ms.len() * group.bytes.len()) as f64;
    figures.extend(device_bytes.map(|bytes| (Figure::LoneAmplification, bytes as f64 / lone_bytes)));
    figures.extend([
        (Figure::LoneCommits, commits_ms.len() as f64),
        (Figure::LoneCommitP50Ms, quantile(&mut commits_ms, 0.5)),
        (Figure::LoneCommitP99Ms, quantile(&mut commits_ms, 0.99)),
        (Figure::TailReadP50Ms, quantile(&mut reads_ms, 0.5)),
        (Figure::TailReadP99Ms, quantile(&mut reads_ms, 0.99)),
    ]);
    Ok(())
}

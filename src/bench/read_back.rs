//! Reads partitions from their start to their end as fast as the brokers serve them, against the ledger.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use indicatif::ProgressBar;
use tokio::task::JoinSet;

use super::check::Fault;
use super::placement::share;
use super::reader::{GRACE, Reader, WAIT_MS};
use super::{BenchError, Ledger, Placement, Throughput};
use crate::progress;

const READERS_PER_LEADER: usize = 4;
const PARTITIONS_PER_REQUEST: usize = 250;

pub async fn read_back(
    placement: &Arc<Placement>,
    ledger: &Arc<Ledger>,
    partitions: Range<u32>,
) -> Result<Throughput, BenchError> {
    let mut readers = Vec::new();
    for (address, led) in &placement.leaders {
        let wanted: Vec<_> = led.iter().copied().filter(|partition| partitions.contains(partition)).collect();
        let count = READERS_PER_LEADER.min(wanted.len());
        for number in 0..count {
            readers.push(Reader::open(address, placement, ledger, share(&wanted, number, count)).await?);
        }
    }
    let records = partitions.map(|partition| ledger.records(partition)).sum();
    let (bar, start) = (progress::bar("reading", records), Instant::now());
    let mut reading: JoinSet<_> =
        readers.into_iter().map(|reader| read(reader, ledger.clone(), bar.clone())).collect();
    while let Some(joined) = reading.join_next().await {
        joined.expect("a reader does not panic")?;
    }
    Ok(Throughput::new(records, &ledger.content.shape, start.elapsed()))
}

async fn read(mut reader: Reader, ledger: Arc<Ledger>, bar: ProgressBar) -> Result<(), BenchError> {
    let mut unfinished: VecDeque<_> = (0..reader.cursors.len()).collect();
    let mut max_wait_ms = 0;
    while !unfinished.is_empty() {
        let asked: Vec<_> = unfinished.drain(..unfinished.len().min(PARTITIONS_PER_REQUEST)).collect();
        let request = reader.request(asked.iter().copied(), max_wait_ms);
        let reply = reader.connection.call(&request).await?;
        let mut records = 0;
        let moved = reader.take(reply, |_| records += 1)?;
        bar.inc(records);

        // As in the Java consumer, the partitions that were served go to the back.
        let (mut served, mut passed_over) = (Vec::new(), Vec::new());
        for &index in &asked {
            let cursor = &reader.cursors[index];
            let is_at_end = cursor.end.is_some_and(|end| end <= cursor.offset.cast_signed());
            let written = ledger.records(cursor.partition);
            if cursor.offset > written || (cursor.offset == written && is_at_end) {
                reader.settle(index, &ledger)?;
                reader.advanced_at = Instant::now();
            } else if moved.binary_search(&index).is_ok() {
                served.push(index);
            } else {
                passed_over.push(index);
            }
        }
        let is_stuck = passed_over.len() == asked.len();
        if is_stuck && reader.advanced_at.elapsed() >= GRACE {
            reader.settle(asked[0], &ledger)?;
            return Err(reader.mismatch(asked[0], Fault::Unserved(reader.cursors[asked[0]].offset)));
        }
        max_wait_ms = if is_stuck { WAIT_MS } else { 0 };
        passed_over.into_iter().rev().for_each(|index| unfinished.push_front(index));
        unfinished.extend(served);
    }
    Ok(())
}

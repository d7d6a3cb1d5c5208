//! The batches that every layout gets, and the check of what it gives back.
//!
//! Batches are numbered and hold one record, which ends in that number. Each round gives every partition
//! one, in a scrambled order, so that neighbouring partitions are not neighbours in a shared log.

use std::collections::VecDeque;
use std::io;
use std::ops::Range;
use std::time::{Duration, Instant, UNIX_EPOCH};

use trunkline::unstable::batch::{Batch, Builder, HEADER_BYTES, set_max_timestamp};

use crate::case::Shape;
use crate::layout::{Group, Layout, Want};

/// A prime above any partition count, so that multiplying by it permutes the partitions.
const SCRAMBLE: u64 = 2_654_435_761;
const PARTITIONS_A_FETCH: usize = 4096;

pub struct Workload {
    partitions: u64,
    template: Vec<u8>,
    /// Only the record's count of headers follows its number.
    number_at: usize,
    time_ms: i64,
}

impl Workload {
    pub fn new(shape: Shape) -> Self {
        let time_ms = UNIX_EPOCH.elapsed().unwrap().as_millis() as i64;
        let mut value = vec![0; shape.batch_bytes];
        fastrand::Rng::with_seed(0).fill(&mut value);
        // Lengths are varints, so some sizes can be met only with the help of a key.
        let fields = (0..3).flat_map(|key_bytes| (64..80).map(move |overhead| (key_bytes, overhead)));
        let mut batches = fields.map(|(key_bytes, overhead)| {
            let mut builder = Builder::new(time_ms);
            builder.push(Some(&value[..key_bytes]), Some(&value[overhead..]));
            builder.finish()
        });
        let template = batches.find(|batch| batch.len() == shape.batch_bytes);
        let template = template.expect("no batch of one record has this size");
        let number_at = template.len() - 1 - size_of::<u64>();
        Self { partitions: shape.partitions.into(), template, number_at, time_ms }
    }

    fn partition_of(&self, number: u64) -> u32 {
        (number % self.partitions * SCRAMBLE % self.partitions) as u32
    }

    pub fn fill(&self, group: &mut Group, numbers: Range<u64>) {
        group.clear();
        for number in numbers {
            let start = group.bytes.len();
            group.partitions.push(self.partition_of(number));
            group.bytes.extend_from_slice(&self.template);
            let batch = &mut group.bytes[start..];
            batch[self.number_at..][..size_of::<u64>()].copy_from_slice(&number.to_be_bytes());
            // This redoes the checksum.
            set_max_timestamp(batch, self.time_ms, false);
        }
    }

    /// Where these batches went, in the order in which their partitions were first written.
    pub fn wants(&self, numbers: Range<u64>) -> impl ExactSizeIterator<Item = Want> {
        (0..(numbers.end - numbers.start).min(self.partitions) as u32).map(move |turn| {
            let first = numbers.start + u64::from(turn);
            let from = first / self.partitions;
            let end = from + (numbers.end - first).div_ceil(self.partitions);
            Want { partition: self.partition_of(first), from, end }
        })
    }

    /// Fetches like a consumer until it has all or the time is up, and returns the bytes that it got.
    /// Checksums are the layout's job; this checks each batch's place and compares its record.
    pub fn consume(&self, layout: &dyn Layout, wants: Vec<Want>, time: Duration) -> io::Result<u64> {
        let (mut waiting, mut total_bytes, start) = (VecDeque::from(wants), 0, Instant::now());
        while !waiting.is_empty() && start.elapsed() < time {
            let asked: Vec<_> = waiting.drain(..waiting.len().min(PARTITIONS_A_FETCH)).collect();
            let (mut left, mut bytes) = (asked.clone(), 0);
            layout.read(&asked, &mut |number, batches| {
                batches.chunks(self.template.len()).for_each(|batch| self.check(batch, &mut left[number]));
                bytes += batches.len() as u64;
            })?;
            assert!(bytes > 0, "a read below the end returned nothing");
            total_bytes += bytes;
            // Those that got nothing go first next time.
            for (left, _) in left.iter().zip(&asked).rev().filter(|(left, asked)| left.from == asked.from) {
                waiting.push_front(*left);
            }
            let served = left.iter().zip(&asked).filter(|(left, asked)| left.from > asked.from);
            waiting.extend(served.map(|(left, _)| left).filter(|left| left.from < left.end));
        }
        Ok(total_bytes)
    }

    fn check(&self, batch: &[u8], want: &mut Want) {
        let base_offset = Batch::parse(batch).expect("a read returns whole batches").base_offset().0 as u64;
        let number = u64::from_be_bytes(*batch[self.number_at..].first_chunk().unwrap());
        assert!(want.from < want.end, "a read went past what was asked for");
        assert_eq!(
            (self.partition_of(number), number / self.partitions, base_offset),
            (want.partition, want.from, want.from),
            "a read returned another batch"
        );
        let record = HEADER_BYTES..self.number_at;
        assert!(batch[record.clone()] == self.template[record], "a read returned a changed record");
        want.from += 1;
    }
}

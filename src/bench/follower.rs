//! A consumer that tails all partitions of one leader in a fetch session, and times each delivery.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use kafka_protocol::ResponseError::{FetchSessionIdNotFound, InvalidFetchSessionEpoch};

use super::latency::Latencies;
use super::reader::{GRACE, Reader, WAIT_MS};
use super::{BenchError, Ledger, Placement};

const NO_SESSION: i32 = 0;
const OPENING_EPOCH: i32 = 0;

pub struct Follower {
    reader: Reader,
    session_id: i32,
    session_epoch: i32,
    /// The cursors whose new offsets the session has not been told.
    moved: Vec<usize>,
    delivered_records: u64,
}

impl Follower {
    /// Opens the session too, so that no phase pays for that.
    pub async fn open(
        address: &str,
        placement: &Arc<Placement>,
        ledger: &Ledger,
        partitions: &[u32],
    ) -> Result<Follower, BenchError> {
        let mut follower = Follower {
            reader: Reader::open(address, placement, ledger, partitions).await?,
            session_id: NO_SESSION,
            session_epoch: OPENING_EPOCH,
            moved: Vec::new(),
            delivered_records: 0,
        };
        follower.poll(0, &mut Latencies::default()).await?;
        Ok(follower)
    }

    /// Follows until `written` is set and all that it lists has come.
    pub async fn run(&mut self, written: &OnceLock<Arc<Ledger>>) -> Result<Latencies, BenchError> {
        let mut latencies = Latencies::default();
        let ledger = loop {
            match written.get() {
                Some(ledger) => break ledger,
                None => self.poll(WAIT_MS, &mut latencies).await?,
            }
        };
        let records = self.reader.cursors.iter().map(|cursor| ledger.records(cursor.partition)).sum();
        self.reader.advanced_at = Instant::now();
        while self.delivered_records < records && self.reader.advanced_at.elapsed() < GRACE {
            self.poll(WAIT_MS, &mut latencies).await?;
        }
        (0..self.reader.cursors.len()).try_for_each(|index| self.reader.settle(index, ledger))?;
        Ok(latencies)
    }

    async fn poll(&mut self, max_wait_ms: i32, latencies: &mut Latencies) -> Result<(), BenchError> {
        let count = self.reader.cursors.len();
        let request = match self.session_id {
            // A full reply is filled in the request's order, so those that were not reached go first.
            NO_SESSION => {
                let first = self.moved.last().map_or(0, |last| last + 1);
                self.reader.request((first..count).chain(0..first), max_wait_ms)
            }
            _ => self.reader.request(self.moved.iter().copied(), max_wait_ms),
        };
        let request = request.with_session_id(self.session_id).with_session_epoch(self.session_epoch);
        let reply = self.reader.connection.call(&request).await?;
        let now_us = self.reader.content.clock_us(Instant::now());

        let was_evicted =
            [FetchSessionIdNotFound.code(), InvalidFetchSessionEpoch.code()].contains(&reply.error_code);
        (self.session_id, self.session_epoch) = match reply.session_id {
            id if id == NO_SESSION || was_evicted => (NO_SESSION, OPENING_EPOCH),
            id => (id, self.session_epoch.checked_add(1).unwrap_or(1)),
        };
        if !was_evicted {
            self.moved = self.reader.take(reply, |key| {
                latencies.record(Duration::from_micros(now_us.wrapping_sub(key.due_us).into()));
                self.delivered_records += 1;
            })?;
        }
        Ok(())
    }
}

//! What the broker counts as it works. `docs/metrics.md` describes each series.
//!
//! No label here takes a name that a client chose, so the number of series does not follow topics or clients. Nothing
//! is decided by these figures, which is why the store may time itself through them.

use std::sync::OnceLock;
use std::time::{Duration, Instant};

use kafka_protocol::ResponseError;
use kafka_protocol::messages::ApiKey;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

/// Above the key of any request.
const API_KEYS: usize = 128;
const SECONDS: [f64; 16] =
    [0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 30.0];

pub type Label = [(&'static str, String); 1];

fn of_seconds() -> Histogram {
    Histogram::new(SECONDS)
}

pub struct StoreMetrics {
    sync_seconds: Histogram,
    commit_group_bytes: Histogram,
    pub cold_reads: Counter,
    pub cold_read_bytes: Counter,
    pub damaged_reads: Counter,
    pub recycled_bytes: Counter,
    cleaned_segments: Family<Label, Counter>,
    cleaner_written_bytes: Counter,
    cleaner_freed_bytes: Counter,
}

impl Default for StoreMetrics {
    fn default() -> Self {
        Self {
            sync_seconds: of_seconds(),
            commit_group_bytes: Histogram::new(exponential_buckets(256.0, 4.0, 10)),
            cold_reads: Counter::default(),
            cold_read_bytes: Counter::default(),
            damaged_reads: Counter::default(),
            recycled_bytes: Counter::default(),
            cleaned_segments: Family::default(),
            cleaner_written_bytes: Counter::default(),
            cleaner_freed_bytes: Counter::default(),
        }
    }
}

impl StoreMetrics {
    pub fn time_sync<T>(&self, group_bytes: u64, sync: impl FnOnce() -> T) -> T {
        let start = Instant::now();
        let outcome = sync();
        self.sync_seconds.observe(start.elapsed().as_secs_f64());
        self.commit_group_bytes.observe(group_bytes as f64);
        outcome
    }

    pub fn note_rewrite(&self, reason: &str, segments: usize, old_bytes: u64, written_bytes: u64) {
        self.cleaned_segments.get_or_create(&[("reason", reason.to_owned())]).inc_by(segments as u64);
        self.cleaner_written_bytes.inc_by(written_bytes);
        self.cleaner_freed_bytes.inc_by(old_bytes.saturating_sub(written_bytes));
    }

    pub fn register(&self, registry: &mut Registry) {
        let histograms = [
            ("fsync_seconds", "How long each sync of the log took", &self.sync_seconds),
            ("commit_group_bytes", "How much each sync of the log made durable", &self.commit_group_bytes),
        ];
        histograms.into_iter().for_each(|(name, help, it)| registry.register(name, help, it.clone()));
        let counters = [
            ("cold_reads", "Stretches of the log that readers needed from the disk", &self.cold_reads),
            ("cold_read_bytes", "Their size", &self.cold_read_bytes),
            ("damaged_reads", "Reads of the log that failed", &self.damaged_reads),
            ("cache_recycled_bytes", "The log's pages that were freed for new writes", &self.recycled_bytes),
            ("cleaner_written_bytes", "What the cleaner has copied", &self.cleaner_written_bytes),
            ("cleaner_freed_bytes", "What the cleaner has given back", &self.cleaner_freed_bytes),
        ];
        counters.into_iter().for_each(|(name, help, it)| registry.register(name, help, it.clone()));
        registry.register("cleaned_segments", "Segments that were rewritten", self.cleaned_segments.clone());
    }
}

/// Of Kafka's clients.
pub struct Traffic {
    pub connections: Gauge,
    pub violations: Counter,
    pub produced_bytes: Counter,
    pub produced_records: Counter,
    pub fetched_bytes: Counter,
    refused_batches: Family<Label, Counter>,
    request_seconds: Family<Label, Histogram, fn() -> Histogram>,
    /// The members of that family, so that a request need not spell its name.
    by_key: Box<[OnceLock<Histogram>; API_KEYS]>,
}

impl Default for Traffic {
    fn default() -> Self {
        Self {
            connections: Gauge::default(),
            violations: Counter::default(),
            produced_bytes: Counter::default(),
            produced_records: Counter::default(),
            fetched_bytes: Counter::default(),
            refused_batches: Family::default(),
            request_seconds: Family::new_with_constructor(of_seconds),
            by_key: Box::new([const { OnceLock::new() }; API_KEYS]),
        }
    }
}

impl Traffic {
    pub fn note_request(&self, key: i16, took: Duration) {
        let (Ok(api), Some(known)) = (ApiKey::try_from(key), self.by_key.get(key as usize)) else { return };
        let new = || self.request_seconds.get_or_create(&[("api", format!("{api:?}"))]).clone();
        known.get_or_init(new).observe(took.as_secs_f64());
    }

    pub fn note_refused_batch(&self, error: ResponseError) {
        self.refused_batches.get_or_create(&[("error", format!("{error:?}"))]).inc();
    }

    pub fn register(&self, registry: &mut Registry) {
        let counters = [
            ("produced_bytes", "Batches that were appended for producers, as stored", &self.produced_bytes),
            ("produced_records", "The records in those batches", &self.produced_records),
            ("fetched_bytes", "Batches that were sent to consumers", &self.fetched_bytes),
            ("protocol_violations", "Connections that were closed for what they sent", &self.violations),
        ];
        counters.into_iter().for_each(|(name, help, it)| registry.register(name, help, it.clone()));
        registry.register("connections", "Open connections of Kafka's clients", self.connections.clone());
        registry.register("refused_batches", "Batches that were not appended", self.refused_batches.clone());
        let help = "From the start of a request until its reply could leave";
        registry.register("request_seconds", help, self.request_seconds.clone());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// People's queries rest on these, and an upgrade of `kafka-protocol` could respell one.
    #[test]
    fn the_names_of_requests_and_errors_in_labels_stay_as_they_are() {
        let apis = (0..=92).filter_map(|key| ApiKey::try_from(key).ok()).map(|it| format!("{it:?}"));
        let errors = (-1..=133).filter_map(ResponseError::try_from_code).map(|it| format!("{it:?}"));
        let names = Vec::from_iter(apis.chain(errors)).join(" ");
        assert_eq!(crc32fast::hash(names.as_bytes()), 3_495_330_719, "{names}");
    }
}

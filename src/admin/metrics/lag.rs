//! The groups' lag as metrics. It is measured only for a scrape, and for few enough groups to bound the series.

use std::cmp::Reverse;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use tokio::time::timeout;

use super::gauge;
use crate::broker::{Broker, GROUPS_AT_ONCE, GroupLag};
use crate::metrics::Label;

/// Those that are furthest behind in time have series.
const MAX_GROUPS: usize = 1000;
/// A longer id is cut short, and ends with a checksum of the whole.
const MAX_LABEL_BYTES: usize = 200;
/// A measurement is kept for this many times as long as it took, so that scrapes take a small share of a core.
const REST_FACTOR: u32 = 20;
/// A measurement also takes long when it waits for a replica set, which costs nothing.
const MAX_REST: Duration = Duration::from_secs(60);
/// A scrape then goes on with the measurement before.
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct LagBoard {
    latest: parking_lot::Mutex<Option<Arc<Measured>>>,
    measuring: Arc<tokio::sync::Mutex<()>>,
}

struct Measured {
    worst: Vec<(String, GroupLag)>,
    groups: usize,
    lag_records: u64,
    begun: Instant,
    took: Duration,
}

impl LagBoard {
    pub async fn register(self: &Arc<Self>, registry: &mut Registry, broker: &Arc<Broker>) {
        let is_fresh = self.latest.lock().as_ref().is_some_and(|it| it.begun.elapsed() < lifetime(it.took));
        if !is_fresh && let Ok(turn) = self.measuring.clone().try_lock_owned() {
            let (board, broker) = (self.clone(), broker.clone());
            let measuring = tokio::spawn(async move {
                let measured = measure(&broker).await;
                *board.latest.lock() = Some(Arc::new(measured));
                drop(turn);
            });
            let _ = timeout(PATIENCE, measuring).await;
        }
        let Some(measured) = self.latest.lock().clone() else { return };
        let (records, seconds) =
            (Family::<Label, Gauge>::default(), Family::<Label, Gauge<f64, AtomicU64>>::default());
        for (group, lag) in &measured.worst {
            let label = [("group", group.clone())];
            records.get_or_create(&label).set(lag.lag_records);
            seconds.get_or_create(&label).set(lag.lag_ms as f64 / 1000.0);
        }
        registry.register("group_lag_records", "What a group has yet to consume", records);
        registry.register("group_lag_seconds", "The age of the oldest of it", seconds);
        gauge(registry, "groups", "Those that this set coordinates", measured.groups as u64);
        gauge(registry, "all_groups_lag_records", "Also of those that have no series", measured.lag_records);
        gauge(
            registry,
            "group_lag_age_seconds",
            "Since these were measured",
            measured.begun.elapsed().as_secs(),
        );
    }
}

/// From when a measurement began.
fn lifetime(took: Duration) -> Duration {
    (took * REST_FACTOR).min(took + MAX_REST)
}

async fn measure(broker: &Arc<Broker>) -> Measured {
    let (begun, mut lags) = (Instant::now(), Vec::new());
    let listings = broker.settle(broker.list_groups()).await;
    for slice in listings.chunks(GROUPS_AT_ONCE) {
        let measured = join_all(slice.iter().map(|it| broker.group_lag(&it.group, |_| true))).await;
        lags.extend(measured.into_iter().zip(slice.iter().map(|it| it.group.clone())));
    }
    let lag_records = lags.iter().fold(0, |sum: u64, (lag, _)| sum.saturating_add(lag.lag_records as u64));
    lags.sort_unstable_by_key(|(lag, group)| (Reverse((lag.lag_ms, lag.lag_records)), group.clone()));
    let worst = lags.iter().take(MAX_GROUPS).map(|(lag, group)| (label_of(group), *lag)).collect();
    Measured { worst, groups: lags.len(), lag_records, begun, took: begun.elapsed() }
}

fn label_of(group: &str) -> String {
    match group.floor_char_boundary(MAX_LABEL_BYTES) {
        end if end < group.len() => format!("{}…{:08x}", &group[..end], crc32fast::hash(group.as_bytes())),
        _ => group.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_measurement_that_sat_through_a_stall_is_soon_replaced() {
        assert_eq!([1, 600].map(|seconds| lifetime(Duration::from_secs(seconds)).as_secs()), [20, 660]);
    }
}

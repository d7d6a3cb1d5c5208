//! `/metrics`: the broker's counters, and gauges that are read when they are asked for.

mod lag;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;
use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::metrics::info::Info;
use prometheus_client::registry::Registry;
use serde::Deserialize;

use self::lag::LagBoard;
use super::Condition;
use super::reply::Parameters;
use crate::broker::Broker;
use crate::cluster::{Report, Stance};
use crate::metrics::Label;

const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub(super) struct Exporter {
    broker: Arc<Broker>,
    condition: Arc<Condition>,
    lags: Arc<LagBoard>,
}

#[derive(Deserialize)]
pub(super) struct Scrape {
    /// Whether to measure the groups' lag, which is the one part that may take long.
    groups: Option<bool>,
}

impl Exporter {
    pub fn new(broker: Arc<Broker>, condition: Arc<Condition>) -> Arc<Self> {
        Arc::new(Self { broker, condition, lags: Arc::default() })
    }
}

pub(super) async fn handle(
    State(exporter): State<Arc<Exporter>>,
    Parameters(scrape): Parameters<Scrape>,
) -> impl IntoResponse {
    let (Exporter { broker, condition, lags }, mut registry) =
        (&*exporter, Registry::with_prefix("trunkline"));
    registry.register("build", "Its version", Info::new([("version", env!("CARGO_PKG_VERSION"))]));
    gauge(&mut registry, "ready", "Whether it takes clients", condition.takes_clients.load(Relaxed).into());
    broker.traffic.register(&mut registry);
    broker.store.metrics().register(&mut registry);
    register_state(&mut registry, broker);
    register_log(&mut registry, broker);
    if let Some(report) = condition.report.as_ref().and_then(|it| it.borrow().clone()) {
        register_set(&mut registry, broker, &report);
    }
    // Each member has the groups of its set, and one of them is enough to count.
    if scrape.groups != Some(false) && broker.routing().is_master() {
        lags.register(&mut registry, broker).await;
    }
    let mut text = String::new();
    encode(&mut text, &registry).expect("a string takes whatever is written");
    ([(header::CONTENT_TYPE, CONTENT_TYPE)], text)
}

fn gauge(registry: &mut Registry, name: &str, help: &str, value: u64) {
    registry.register(name, help, ConstGauge::new(value as f64));
}

fn register_state(registry: &mut Registry, broker: &Broker) {
    let routing = broker.routing();
    let gauges = broker.store.lock_then(|log| {
        let catalog = &log.machine().catalog;
        [
            ("start_time_seconds", "When its broker was last opened", broker.started_ms as u64 / 1000),
            ("topics", "Topics in the cluster", catalog.topics().len() as u64),
            ("partitions", "Partitions of users' topics in the cluster", catalog.user_partitions()),
            ("producer_state_bytes", "Memory for producers' sequences", log.queue_state_bytes() as u64),
            ("producer_state_limit_bytes", "Its limit", broker.settings.producer_state_max_bytes as u64),
            ("epoch", "The latest epoch in its log", catalog.epoch().map_or(0, |it| it.0 as u64)),
            ("master", "Whether it leads its set, as a lone broker does", routing.is_master().into()),
            ("stalled", "Whether it leads, and has too few replicas to commit", routing.is_stalled().into()),
            (
                "log_uncommitted_bytes",
                "Appended and not committed",
                log.end().since(broker.store.committed_position()),
            ),
        ]
    });
    gauges.into_iter().for_each(|(name, help, value)| gauge(registry, name, help, value));
}

fn register_log(registry: &mut Registry, broker: &Broker) {
    let segments = broker.store.outline();
    let bytes: u64 = segments.iter().map(|it| it.bytes).sum();
    let dead_bytes: u64 = segments.iter().map(|it| it.finding.dead_bytes).sum();
    let damaged = segments.iter().filter(|it| it.finding.is_damaged).count();
    gauge(registry, "log_segments", "Segments of the CommitLog", segments.len() as u64);
    gauge(registry, "log_damaged_segments", "Those that the cleaner could not read", damaged as u64);
    gauge(registry, "log_live_bytes", "Entries that are still wanted", bytes.saturating_sub(dead_bytes));
    gauge(registry, "log_dead_bytes", "Entries that wait for the cleaner", dead_bytes);
    let is_low = broker.store.is_disk_low();
    gauge(
        registry,
        "disk_low",
        "Whether producers are, or are about to be, refused for space",
        is_low.into(),
    );
    if let Ok(space) = broker.store.disk_space() {
        gauge(registry, "disk_size_bytes", "Of the log's file system", space.total_bytes);
        gauge(registry, "disk_free_bytes", "What is left of it", space.free_bytes);
    }
}

/// All of it is this node's own knowledge, so it is there while the controller is down.
fn register_set(registry: &mut Registry, broker: &Broker, report: &Report) {
    let routing = broker.routing();
    let set = routing.routes().and_then(|routes| routes.view.sets.get(&routing.set()));
    let lossy = set.map_or(0, |it| it.lossy_elections.into());
    registry.register("set", "Its replica set", Info::new([("set", routing.set())]));
    gauge(registry, "set_members", "Its members", set.map_or(0, |it| it.roster.members.len() as u64));
    gauge(registry, "set_lossy_elections", "Its elections that may have lost records", lossy);
    if let Stance::Master { replicas, .. } = &report.stance {
        let lags = Family::<Label, Gauge>::default();
        for (node, held) in replicas {
            lags.get_or_create(&[("node", node.to_string())])
                .set(report.ballot.end.0.saturating_sub(held.0) as i64);
        }
        gauge(
            registry,
            "set_in_sync",
            "The members that keep up, with the master",
            routing.in_sync_count() as u64,
        );
        registry.register("replica_lag_bytes", "How far each replica that answers is behind", lags);
    }
}

//! The admin listener's metrics and probes, and the routes that the console reads.

mod metrics;
mod routes;

use serde_json::json;

use crate::harness::{Broker, Layout, Topic, assert_says, column, wait_until};

/// Makes a topic of one partition whose records are these many hours old.
fn aged(broker: &Broker, topic: &str, hours: &[i64]) {
    let now_ms = std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64;
    for hours in hours {
        let record = json!({"timestamp": now_ms - hours * 3_600_000, "value": hours.to_string()});
        broker.feed(&format!("produce {topic} --input json"), record.to_string()).unwrap();
    }
}

#[track_caller]
fn await_metric(broker: &Broker, series: &str, value: f64) {
    wait_until(&format!("{series} to be {value}"), || broker.metric(series) == Some(value));
}

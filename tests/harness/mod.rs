//! Runs the real binary and talks to it over the wire, for all integration tests and benches.
//!
//! Whatever goes wrong panics, and a broker prints the end of its log when its test fails. Every wait
//! has a deadline, so a broken broker fails a test and does not hang it.

mod client;
mod cluster;
mod fresh_topic;
mod login;
mod operator;
mod process;
mod records;
pub mod system;
mod topics;

use std::time::{Duration, Instant};

use kafka_protocol::messages::TopicName;
use kafka_protocol::protocol::{Message, StrBytes};

pub use client::{Client, Sent, encode_request};
pub use cluster::{Cluster, Layout, PROBE_TOPIC, free_address};
pub use fresh_topic::{FOR_EVER_MS, Topic, error, fetched, offsets_in, produced};
pub use login::Scram;
pub use operator::{assert_says, closed_pipe, column};
pub use process::{Broker, Launch};
pub use records::{Record, batch_of, produce_request, records_in};
pub use topics::new_topic;

/// Long enough for a debug build on a busy machine.
const PATIENCE: Duration = Duration::from_secs(120);

/// Polls until `probe` gives a value. `what` completes "gave up waiting for".
#[track_caller]
pub fn wait_for<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(value) = probe() {
            return value;
        }
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    wait_for(what, || holds().then_some(()));
}

/// Every version of a request that the codec knows.
pub fn versions<R: Message>() -> std::ops::RangeInclusive<i16> {
    R::VERSIONS.min..=R::VERSIONS.max
}

pub fn text(text: &str) -> StrBytes {
    StrBytes::from_string(text.to_owned())
}

pub fn topic_name(name: &str) -> TopicName {
    TopicName(text(name))
}

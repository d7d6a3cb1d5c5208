//! Whether expired data gives its space back when every request mixed it with data that is kept for ever.

use std::time::Instant;

use crate::figures::{GIB, MIB, Ratio, Target, megabytes, show};
use crate::gauges::{allocated_bytes, rewrites, wait_for_idle_cleaner};
use crate::harness::system::files_under;
use crate::harness::wait_until;
use crate::launch;
use crate::load::{self, Stream};
use crate::reader::{Reader, starts};

pub struct Scale {
    segment_bytes: u64,
    load_bytes: u64,
}

pub const FULL: Scale = Scale { segment_bytes: 128 * MIB, load_bytes: 4 * GIB };
pub const QUICK: Scale = Scale { segment_bytes: 4 * MIB, load_bytes: 24 * MIB };

pub fn run(scale: Scale) -> Vec<Ratio> {
    let pace = ["log.retention.check.interval.ms=250", "log.cleaner.backoff.ms=250"];
    let mut broker = launch(scale.segment_bytes, &pace).start();
    let mut streams = [
        Stream::create(&broker, 900, &[("retention.ms", "2000")]),
        Stream::create(&broker, 100, &[("retention.ms", "-1")]),
    ];
    load::flat_out(&broker, &mut streams, scale.load_bytes);
    let [expiring, kept] = &streams;

    wait_until("the records to expire", || {
        starts(&broker, expiring).iter().all(|&(_, start)| start == expiring.end_offset)
    });
    let expired_at = Instant::now();
    let cleaning = wait_for_idle_cleaner(&broker) - expired_at;

    let data = broker.data_dir();
    let total_bytes = allocated_bytes(&data);
    let log_bytes = allocated_bytes(&data.join("commitlog"));
    let open_bytes = allocated_bytes(files_under(&data.join("commitlog")).unwrap().iter().max().unwrap());
    let index_bytes = allocated_bytes(&data.join("consumequeue"));
    let copied_bytes = rewrites(&broker).iter().map(|rewrite| rewrite.written_bytes).sum();

    let live_bytes: u64 = Reader::of_all(&broker, kept).sum();
    assert_eq!(live_bytes, kept.written_bytes());
    broker.stop();

    show("produced", megabytes(expiring.written_bytes() + kept.written_bytes()));
    show("live, as a consumer read it", megabytes(live_bytes));
    show("copied by the cleaner", megabytes(copied_bytes));
    show("cleaning after the last expiry", format!("{cleaning:.1?}"));
    show("on disk: sealed segments", megabytes(log_bytes - open_bytes));
    show("on disk: their indexes", megabytes(index_bytes));
    show("on disk: checkpoint and other files", megabytes(total_bytes - log_bytes - index_bytes));
    show("on disk: the open segment", megabytes(open_bytes));
    vec![Ratio {
        name: "disk without the open segment / live",
        value: (total_bytes - open_bytes) as f64 / live_bytes as f64,
        target: Target::AtMost(1.3),
        flaw: None,
    }]
}

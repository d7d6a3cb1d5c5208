//! A backlog many times the broker's memory: it must build without a stall, and drain whole.

use std::sync::atomic::AtomicBool;
use std::thread;

use crate::cap::{Capped, Ending};
use crate::clients::{RECORD_BYTES, Session, Trouble};
use crate::figures::{Ratio, megabytes, show};
use crate::harness::Topic;
use crate::rogues;

const CLIENTS: i32 = 4;
const PARTITIONS_EACH: i32 = 16;
const BATCH_RECORDS: usize = 16;
/// Enough to take all the buffers for direct reads, if they could keep them.
const STALLED_CONSUMERS: usize = 12;

pub fn run(cap_bytes: u64, times: u64) -> Vec<Ratio> {
    let capped = Capped::start(cap_bytes);
    let topic = &Topic::create(&mut capped.broker.connect(), CLIENTS * PARTITIONS_EACH, &[]);
    let (address, records) = (capped.broker.address(), cap_bytes * times / RECORD_BYTES as u64);
    let all_do = |work: &(dyn Fn(&mut Session<'_>) + Sync)| {
        let session = move |number| {
            let mut session =
                Session::new(address, topic, number * PARTITIONS_EACH..(number + 1) * PARTITIONS_EACH);
            work(&mut session);
            (session.records(), session.trouble)
        };
        thread::scope(|scope| {
            let clients = Vec::from_iter((0..CLIENTS).map(|number| scope.spawn(move || session(number))));
            let outcomes = clients.into_iter().map(|client| client.join().unwrap());
            outcomes.fold((0, Trouble::default()), |sum, (records, trouble)| {
                (sum.0 + records, sum.1.and(trouble))
            })
        })
    };
    let (((written, writing), (read, reading)), peak) = capped.watch(|| {
        let written = all_do(&|session| {
            while session.records() < records / CLIENTS as u64 {
                session.write(BATCH_RECORDS);
            }
        });
        let has_ended = AtomicBool::new(false);
        thread::scope(|scope| {
            let _ending = Ending(&has_ended);
            scope.spawn(|| rogues::deaf_consumers(topic, STALLED_CONSUMERS).run(address, &has_ended));
            (written, all_do(&|session| session.read_to_end()))
        })
    });
    show("acknowledged", megabytes(written * RECORD_BYTES as u64));
    show("read back in order", megabytes(read * RECORD_BYTES as u64));
    show("connections of these clients closed", writing.and(reading).closings);
    assert!(written >= records && read == written, "the backlog did not drain whole");
    vec![
        peak,
        writing.wait_ratio("longest write / clients' timeout"),
        reading.wait_ratio("longest read / clients' timeout"),
    ]
}

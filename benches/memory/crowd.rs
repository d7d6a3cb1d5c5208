//! Well-behaved clients, old and new, beside idle connections and every kind of rogue at once.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use kafka_protocol::messages::ApiVersionsRequest;

use crate::cap::{Capped, Ending};
use crate::clients::{RECORD_BYTES, Session, Trouble};
use crate::figures::{GIB, MIB, Ratio, Target, show};
use crate::harness::{Client, Topic};
use crate::rogues::{self, BACKLOG_PARTITIONS};

#[derive(Clone, Copy)]
pub struct Size {
    cap_bytes: u64,
    /// Of the numbers of connections.
    divisor: usize,
    duration: Duration,
}

pub const FULL: Size = Size { cap_bytes: GIB, divisor: 1, duration: Duration::from_secs(60) };
pub const QUICK: Size = Size { cap_bytes: 384 * MIB, divisor: 5, duration: Duration::from_secs(8) };

const IDLE_CONNECTIONS: usize = 10_000;
/// For each producer that is there from the start: 4 KiB to almost 1 MiB.
const BATCH_RECORDS: [usize; 4] = [1, 4, 32, 240];
const NEWCOMER_RECORDS: usize = 25;
const PAUSE: Duration = Duration::from_millis(20);

pub fn run(Size { cap_bytes, divisor, duration }: Size) -> Vec<Ratio> {
    let capped = Capped::start(cap_bytes);
    let (address, admin) = (capped.broker.address(), &mut capped.broker.connect());
    let [backlog, bombs, steady] = [BACKLOG_PARTITIONS, 1, BATCH_RECORDS.len() as i32]
        .map(|partitions| Topic::create(admin, partitions, &[]));
    let mut writer = Session::new(address, &backlog, 0..BACKLOG_PARTITIONS);
    (0..64).for_each(|_| writer.write((64 << 10) / RECORD_BYTES));
    let kinds = rogues::all(&backlog, &bombs, cap_bytes, divisor);

    let (mut writers, mut readers): (Vec<_>, Vec<_>) = (0..BATCH_RECORDS.len() as i32)
        .map(|partition| {
            (Session::new(address, &steady, [partition]), Session::new(address, &steady, [partition]))
        })
        .unzip();
    let greet =
        |client: &mut Client| assert_eq!(client.call(0, &ApiVersionsRequest::default()).error_code, 0);
    let has_ended = &AtomicBool::new(false);
    let ((arrivals, newcomers), peak) = capped.watch(|| {
        let mut idle = Vec::from_iter((0..IDLE_CONNECTIONS / divisor).map(|_| Client::connect(address)));
        idle.iter_mut().for_each(greet);
        let newcomers = thread::scope(|scope| {
            let ending = Ending(has_ended);
            for (writer, records) in writers.iter_mut().zip(BATCH_RECORDS) {
                writer.write(records);
                scope.spawn(move || repeat(has_ended, || writer.write(records)));
            }
            for reader in &mut readers {
                scope.spawn(move || repeat(has_ended, || _ = reader.read()));
            }
            let rogues =
                Vec::from_iter(kinds.iter().map(|kind| scope.spawn(move || kind.run(address, has_ended))));
            let newcomers = scope.spawn(|| newcomers(address, has_ended));
            thread::sleep(duration);
            drop(ending);
            for (kind, (connections, closings)) in
                kinds.iter().zip(rogues.into_iter().map(|it| it.join().unwrap()))
            {
                show(kind.name, format!("{connections} connections, closed {closings} times"));
            }
            newcomers.join().unwrap()
        });
        idle.iter_mut().for_each(greet);
        show("idle connections, all still served", idle.len());
        newcomers
    });

    for (writer, reader) in writers.iter().zip(&mut readers) {
        reader.read_to_end();
        assert_eq!(reader.offsets, writer.offsets, "what was acknowledged is not what was read");
    }
    let trouble = writers.iter().chain(&readers).fold(Trouble::default(), |sum, it| sum.and(it.trouble));
    show(
        "records acknowledged and read back",
        format!("{:?}", Vec::from_iter(writers.iter().map(Session::records))),
    );
    show("newcomers that wrote and read back", format!("{arrivals}, closed {} times", newcomers.closings));
    assert!(arrivals > 0 && writers.iter().zip(BATCH_RECORDS).all(|(it, first)| it.records() > first as u64));
    let closings = Ratio {
        name: "steady clients closed",
        value: trouble.closings as f64,
        target: Target::AtMost(0.0),
        flaw: None,
    };
    vec![
        peak,
        closings,
        trouble.wait_ratio("longest steady wait / clients' timeout"),
        newcomers.wait_ratio("longest newcomer's wait / clients' timeout"),
    ]
}

fn repeat(has_ended: &AtomicBool, mut step: impl FnMut()) {
    while !has_ended.load(Relaxed) {
        step();
        thread::sleep(PAUSE);
    }
}

/// One after the other, each on new connections, makes a topic, writes to it and reads that back.
fn newcomers(address: SocketAddr, has_ended: &AtomicBool) -> (u64, Trouble) {
    let (mut arrivals, mut trouble) = (0, Trouble::default());
    repeat(has_ended, || {
        let topic = Topic::create(&mut Client::connect(address), 1, &[]);
        let [mut writer, mut reader] = [(); 2].map(|()| Session::new(address, &topic, [0]));
        writer.write(NEWCOMER_RECORDS);
        reader.read_to_end();
        assert_eq!(reader.offsets, writer.offsets);
        (arrivals, trouble) = (arrivals + 1, trouble.and(writer.trouble).and(reader.trouble));
    });
    (arrivals, trouble)
}

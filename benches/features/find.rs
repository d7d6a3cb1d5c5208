//! Finding one key among many records of 100 bytes, against a consumer that reads them all and compares.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Instant;

use trunkline::unstable::batch::Builder;

use crate::clients::{consume, now_ms, produce, request};
use crate::figures::{Ratio, Target, megabytes, quantile, show};
use crate::gauges::{Task, allocated_bytes, restart_cold};
use crate::harness::{Broker, Topic};

const PARTITIONS: i32 = 16;
const BATCH_RECORDS: u64 = 125;
const REQUEST_RECORDS: u64 = PARTITIONS as u64 * BATCH_RECORDS;
const WARM_LOOKUPS: usize = 101;
/// Each needs a restart.
const COLD_LOOKUPS: usize = 7;

fn key(number: u64) -> String {
    format!("order-{number:010}")
}

pub fn run(records: u64) -> Vec<Ratio> {
    let mut broker = Broker::start_with(&["log.cleaner.cluster.after.ms=-1"]);
    let topic = Topic::create(&mut broker.connect(), PARTITIONS, &[]);
    produce(&broker, records / REQUEST_RECORDS, |number| {
        let batch = |partition| {
            let (mut builder, first) =
                (Builder::new(now_ms()), number * REQUEST_RECORDS + partition as u64 * BATCH_RECORDS);
            (first..first + BATCH_RECORDS)
                .for_each(|it| builder.push(Some(key(it).as_bytes()), Some(&[7; 84])));
            (partition, builder.finish())
        };
        request(&topic, (0..PARTITIONS).map(batch))
    });
    Task::thread(&broker, "log-index").wait_for_rest();
    show("records", records);
    show("the log", megabytes(allocated_bytes(&broker.data_dir().join("commitlog"))));
    let mut random = fastrand::Rng::with_seed(1);
    let mut any_key = || key(random.u64(..records));

    // The first brings back what the kernel has evicted.
    let scan_s = [(); 2].map(|()| scan(&broker, &topic, &any_key()))[1];
    let lookups_s = Vec::from_iter((0..WARM_LOOKUPS).map(|_| look_up(&broker, &topic, &any_key())));
    let warm = compare("warm", scan_s, &lookups_s);
    let start = Instant::now();
    assert!(broker.find(&[&topic.name, "--key", &any_key()]).unwrap().contains("order-"));
    show("warm: `trunkline find`, with its start", format!("{:.2?}", start.elapsed()));

    // An index is on the disk once its segment is sealed. The open segment's is built at each start.
    broker.launch = broker.launch.clone().set("log.roll.ms=1").set("log.cleaner.backoff.ms=10");
    broker.stop();
    broker.restart();
    Task::thread(&broker, "log-index").wait_for_rest();
    show("the index", megabytes(allocated_bytes(&broker.data_dir().join("index"))));
    let lookups_s = Vec::from_iter((0..COLD_LOOKUPS).map(|_| {
        restart_cold(&mut broker);
        Task::thread(&broker, "log-index").wait_for_rest();
        look_up(&broker, &topic, &any_key())
    }));
    let cold = compare("cold", scan(&broker, &topic, &any_key()), &lookups_s);
    let ratio = |name, value| Ratio { name, value, target: Target::AtLeast(1000.0), flaw: None };
    vec![ratio("warm: scan / lookup", warm), ratio("cold: scan / lookup", cold)]
}

fn compare(cache: &str, scan_s: f64, lookups_s: &[f64]) -> f64 {
    let [median_s, most_s] = [0.5, 1.0].map(|share| quantile(lookups_s, share));
    show(&format!("{cache}: scan"), format!("{scan_s:.2} s"));
    show(&format!("{cache}: lookup"), format!("{:.2} ms, and at most {:.2}", median_s * 1e3, most_s * 1e3));
    scan_s / median_s
}

fn scan(broker: &Broker, topic: &Topic, key: &str) -> f64 {
    let (start, mut found) = (Instant::now(), 0);
    consume(broker, (topic, PARTITIONS), |record| {
        found += u32::from(record.key == Some(key.as_bytes()));
        true
    });
    assert_eq!(found, 1);
    start.elapsed().as_secs_f64()
}

/// Over HTTP, on a new connection.
fn look_up(broker: &Broker, topic: &Topic, key: &str) -> f64 {
    let (address, mut reply) = (broker.admin_address().unwrap(), String::new());
    let request =
        format!("GET /v1/records?topic={}&key={key} HTTP/1.0\r\nHost: {address}\r\n\r\n", topic.name);
    let start = Instant::now();
    let mut stream = TcpStream::connect(address).unwrap();
    stream.write_all(request.as_bytes()).and_then(|()| stream.read_to_string(&mut reply)).unwrap();
    let elapsed = start.elapsed();
    assert_eq!((reply.matches("\"offset\"").count(), reply.matches(key).count()), (1, 1), "{reply}");
    elapsed.as_secs_f64()
}

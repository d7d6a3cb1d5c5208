//! Producers and a consumer that follow a cluster's master as Kafka's clients do, and check what they are told.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::thread::JoinHandle;

use kafka_protocol::messages::InitProducerIdRequest;
use trunkline::unstable::batch::Builder;

use crate::harness::{Client, Cluster, Topic, error, produced, records_in, wait_for, wait_until};

const PARTITIONS: usize = 3;
const IN_FLIGHT: usize = 5;

/// Each partition gets the numbers from 0 on, one to a batch.
pub struct Load {
    shared: Arc<Shared>,
    threads: Vec<JoinHandle<()>>,
}

struct Shared {
    addresses: Vec<SocketAddr>,
    topic: Topic,
    /// Without it, a batch that was appended and not answered is stored twice.
    is_idempotent: bool,
    is_over: AtomicBool,
    acknowledged: [AtomicUsize; PARTITIONS],
    /// Of the first partition.
    consumed: AtomicUsize,
}

impl Load {
    pub fn start(cluster: &Cluster, is_idempotent: bool) -> Load {
        let topic = Topic::create(&mut cluster.connect(cluster.master()), PARTITIONS as i32, &[]);
        let addresses = cluster.brokers().into_iter().map(|id| cluster.address(id)).collect();
        let (is_over, acknowledged, consumed) = Default::default();
        let shared = Arc::new(Shared { addresses, topic, is_idempotent, is_over, acknowledged, consumed });
        let threads = (0..=PARTITIONS).map(|number| {
            let shared = shared.clone();
            std::thread::spawn(
                move || if number < PARTITIONS { shared.produce(number) } else { shared.consume() },
            )
        });
        let load = Load { threads: threads.collect(), shared };
        load.await_progress();
        load
    }

    /// Waits until every client has got further than it is now.
    pub fn await_progress(&self) {
        for count in self.shared.acknowledged.iter().chain([&self.shared.consumed]) {
            let goal = count.load(SeqCst) + 4 * IN_FLIGHT;
            wait_until("the load to go on", || {
                assert!(!self.threads.iter().any(JoinHandle::is_finished), "a client has failed");
                count.load(SeqCst) >= goal
            });
        }
    }

    /// Checks that each partition holds just what was acknowledged, once and in order.
    pub fn finish(mut self, cluster: &Cluster) {
        self.await_progress();
        self.shared.is_over.store(true, SeqCst);
        self.threads.drain(..).for_each(|thread| thread.join().unwrap());
        let client = &mut cluster.connect(cluster.master());
        for (partition, count) in self.shared.acknowledged.iter().enumerate() {
            let expected = Vec::from_iter((0..count.load(SeqCst)).map(|number| number.to_string()));
            assert!(
                client.read_texts(&self.shared.topic.name, partition as i32) == expected,
                "partition {partition}"
            );
        }
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        self.shared.is_over.store(true, SeqCst);
    }
}

impl Shared {
    fn connect_to_leader(&self) -> Client {
        wait_for("a leader", || {
            let mut asked = Client::try_connect(*fastrand::choice(&self.addresses)?)?;
            let leader = asked.try_partitions(&self.topic.name)?.first()?.leader_id.0;
            Client::try_connect(*self.addresses.get(usize::try_from(leader - 1).ok()?)?)
        })
    }

    fn produce(&self, partition: usize) {
        let (mut client, acknowledged) = (self.connect_to_leader(), &self.acknowledged[partition]);
        let given = client.call(4, &InitProducerIdRequest::default().with_transactional_id(None));
        assert_eq!(given.error_code, 0);
        let request = |number: usize| {
            let mut batch = Builder::new(std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64);
            if self.is_idempotent {
                batch = batch.producer(given.producer_id.0, 0, number as i32);
            }
            batch.push(None, Some(number.to_string().as_bytes()));
            self.topic.produce([(partition as i32, batch.finish())])
        };
        // Only sequence numbers keep the order of several in flight.
        let in_flight = if self.is_idempotent { IN_FLIGHT } else { 1 };
        let mut is_settled = true;
        while !(is_settled && self.is_over.load(SeqCst)) {
            let numbers = acknowledged.load(SeqCst)..acknowledged.load(SeqCst) + in_flight;
            let sent = Vec::from_iter(numbers.map(|number| (number, client.send(12, &request(number)))));
            is_settled = sent.into_iter().all(|(number, sent)| {
                let Some(answer) = client.try_receive(sent).map(|it| produced(it).remove(0)) else {
                    return false;
                };
                match error(answer.error_code) {
                    Some(error) => assert!(error.is_retriable(), "a producer got {error:?}"),
                    None => {
                        assert_eq!(answer.base_offset, number as i64, "a record was lost or stored twice")
                    }
                }
                answer.error_code == 0
            });
            if is_settled {
                acknowledged.fetch_add(in_flight, SeqCst);
            } else {
                client = self.connect_to_leader();
            }
        }
    }

    fn consume(&self) {
        let mut client = self.connect_to_leader();
        while !self.is_over.load(SeqCst) {
            let request = self.topic.poll(&[(0, self.consumed.load(SeqCst) as i64)]).with_max_wait_ms(500);
            let answer =
                client.try_call(12, &request).map(|mut it| it.responses.remove(0).partitions.remove(0));
            match answer.map(|it| (error(it.error_code), it.records)) {
                Some((None, batches)) => {
                    for record in records_in(&batches.unwrap()) {
                        assert_eq!(record.text(), self.consumed.fetch_add(1, SeqCst).to_string());
                    }
                }
                Some((Some(error), _)) if !error.is_retriable() => panic!("a consumer got {error:?}"),
                _ => client = self.connect_to_leader(),
            }
        }
    }
}

//! What consumers and searches must get, at any moment and in the end.

use std::collections::{BTreeMap, BTreeSet};

use trunkline::unstable::batch;
use trunkline::unstable::broker::Broker;
use trunkline::unstable::broker::find::{FindError, Query};
use trunkline::unstable::store::read::{self, EmptyBatches, Limits, Reach, Want};

use super::{Record, World};

/// A record as it was read, with its timestamp in place of its time.
#[derive(Clone, Debug, PartialEq)]
struct Served {
    partition: i32,
    offset: i64,
    record: Record,
}

impl Served {
    fn new(partition: i32, record: &batch::Record<'_>) -> Served {
        let header = |name: &[u8]| record.headers().find(|it| it.key == name).map(|it| it.value.unwrap()[0]);
        let number = u32::from_be_bytes(record.value.unwrap().try_into().unwrap());
        let (key, time_ms) = (record.key.map(|key| key[0]), Some(record.timestamp_ms));
        let content = Record { number, key, tag: header(b"tag"), zone: header(b"zone"), time_ms };
        Served { partition, offset: record.offset.0, record: content }
    }
}

fn numbers(served: &[Served]) -> BTreeSet<u32> {
    served.iter().map(|it| it.record.number).collect()
}

impl World<'_> {
    /// As a consumer would, or else all that is stored.
    fn read(&mut self, broker: &Broker, name: &str, is_consumer: bool) -> Vec<Served> {
        let topic = broker.read_catalog(|catalog| catalog.topic(name).cloned()).value.unwrap();
        let mut all = Vec::new();
        for partition in 0..topic.partition_count() {
            let (id, now_ms) = (topic.queue(partition).unwrap(), self.now_ms());
            let (log, queue) = broker.store.lock_then(|log| {
                (log.log(), if is_consumer { log.served_queue(id, now_ms) } else { log.queue(id) })
            });
            let empty_batches =
                self.run.rng.choice([EmptyBatches::LastOfEachRow, EmptyBatches::None]).unwrap();
            let mut from = queue.start();
            while from < queue.end() {
                let max_bytes = self.run.rng.choice([1, 300, 1 << 20]).unwrap();
                let (wants, limits) = (
                    [Want { queue: queue.clone(), from, max_bytes }],
                    Limits { min_bytes: 0, max_bytes, empty_batches },
                );
                let result = read::read(&log, &wants, limits, Reach::Disk).unwrap().unwrap().remove(0);
                if result.error.is_some() {
                    assert!(self.run.is_stricken(), "{name}: {:?}", result.error);
                    break;
                }
                for batch in result.iter() {
                    assert!(batch.crc_is_valid() && batch.last_offset() >= from);
                    self.run.note_if(
                        name == "paid" && batch.record_count() == 0,
                        "view passed a stretch with no match",
                    );
                    all.extend(
                        batch
                            .records()
                            .unwrap()
                            .iter()
                            .map(|record| Served::new(partition, &record.unwrap())),
                    );
                }
                let is_over = empty_batches == EmptyBatches::None && !result.is_partial;
                from = result.end().or(is_over.then(|| queue.end())).expect("a consumer is not moved on");
            }
        }
        all
    }

    /// `None` if the topic has its index off.
    fn find(&self, broker: &Broker, name: &str, query: Query) -> Option<Vec<Served>> {
        let mut search = match broker.find(name, query).value {
            Err(FindError::NoIndex(_)) => return None,
            search => search.unwrap(),
        };
        let mut found = Vec::new();
        let mut step =
            || search.step(broker, |id, record| found.push(Served::new(id.partition, record))).value;
        while step().inspect_err(|error| assert!(self.run.is_stricken(), "{error}")).ok()? {}
        found.sort_by_key(|it| it.partition);
        Some(found)
    }

    /// What is committed of what a topic was sent.
    fn committed(&self, broker: &Broker, name: &str) -> Vec<Record> {
        let queues = self.queues.iter().filter(|((other, _), _)| *other == name).flat_map(|(_, sent)| sent);
        let committed = queues.filter(|(_, sent)| sent.is_durable || broker.store.is_committed(sent.after));
        committed.map(|(_, sent)| sent.record.clone()).collect()
    }

    pub(super) fn check(&mut self, broker: &Broker) {
        let names = ["orders", "paid", "north", "fresh", "fresh-paid", "later", "latest"];
        let served = BTreeMap::from(names.map(|name| (name, self.read(broker, name, true))));
        let stored_fresh = self.read(broker, "fresh", false);
        if self.run.is_stricken() {
            return;
        }
        self.check_deliveries(&served["orders"]);
        self.check_pending(broker, &served);

        let only = |name, keep: &dyn Fn(&Record) -> bool| {
            Vec::from_iter(served[name].iter().filter(|it| keep(&it.record)).cloned())
        };
        assert_eq!(served["paid"], only("orders", &|it| matches!(it.tag, Some(b'a' | b'b'))));
        assert_eq!(served["north"], only("paid", &|it| it.zone == Some(b'a')));
        assert_eq!(served["fresh-paid"], only("fresh", &|it| it.tag == Some(b'a')));

        let (fresh, stored_fresh) = (numbers(&served["fresh"]), numbers(&stored_fresh));
        for Record { number, time_ms, .. } in self.committed(broker, "fresh") {
            let expires_ms = time_ms.unwrap_or(i64::MAX);
            assert!(
                expires_ms > self.now_ms() || !fresh.contains(&number),
                "{number} is served though expired"
            );
            assert!(
                expires_ms <= self.latest_ms || fresh.contains(&number),
                "{number} is gone before its time"
            );
            self.run.note_if(!stored_fresh.contains(&number), "expired record reclaimed");
        }

        for name in ["orders", "north", "fresh", "later"] {
            let key = self.run.rng.bool().then(|| self.run.rng.u8(b'a'..b'e'));
            let since_ms = self.now_ms() - self.run.rng.choice([100, 1000, 1 << 30]).unwrap();
            let times = since_ms..=since_ms + self.run.rng.choice([200, 1 << 31]).unwrap();
            let query = Query { key: key.map(|key| vec![key]), timestamps_ms: times.clone(), from: None };
            let Some(found) = self.find(broker, name, query) else { continue };
            let matches =
                |it: &Record| (key.is_none() || it.key == key) && times.contains(&it.time_ms.unwrap());
            assert_eq!(found, only(name, &matches), "key {key:?} of {name} in {times:?}");
            let found = numbers(&found);
            let was_off = self
                .queues
                .values()
                .flatten()
                .any(|(_, it)| !it.was_indexed && found.contains(&it.record.number));
            self.run
                .note_if(key.is_some() && was_off, "found by key in a batch from while the index was off");
        }
    }

    fn check_deliveries(&self, orders: &[Served]) {
        assert_eq!(numbers(orders).len(), orders.len(), "a record was delivered twice");
        let sent = ["orders", "later", "latest"].into_iter().flat_map(|name| self.sent_to(name));
        let sent: BTreeMap<_, _> = sent.map(|record| (record.number, record)).collect();
        for Served { record, .. } in orders {
            let sent = *sent
                .get(&record.number)
                .unwrap_or_else(|| panic!("{record:?} was delivered, and never kept"));
            assert_eq!(*sent, Record { time_ms: sent.time_ms, ..record.clone() });
            let is_early = |due_ms| record.time_ms < Some(due_ms) || self.delivered_at_ms < due_ms;
            assert!(!sent.time_ms.is_some_and(is_early), "{sent:?} was delivered early, as {record:?}");
        }
    }

    /// Whatever has not arrived is still on its way.
    fn check_pending(&mut self, broker: &Broker, served: &BTreeMap<&str, Vec<Served>>) {
        // A start moves as soon as it is appended, and the delivery before it shows only once it is committed.
        if !broker.store.is_committed(broker.store.lock().end()) {
            return;
        }
        let [orders, later, latest] = ["orders", "later", "latest"].map(|name| numbers(&served[name]));
        for Record { number, .. } in
            [self.committed(broker, "later"), self.committed(broker, "latest")].concat()
        {
            assert!(
                [&orders, &later, &latest].iter().any(|it| it.contains(&number)),
                "{number} was lost while pending"
            );
        }
        let is_kept = |it: &Served| {
            !orders.contains(&it.record.number) && it.record.time_ms < Some(self.now_ms() - 1000)
        };
        let is_kept = self.run.has_cleaner && served["later"].iter().any(is_kept);
        self.run.note_if(is_kept, "pending record kept past its retention");
        let has_gap = served["later"]
            .array_windows()
            .any(|[one, next]| one.partition == next.partition && one.offset + 1 < next.offset);
        self.run.note_if(has_gap, "delivered batch reclaimed behind a pending one");
    }

    pub(super) fn check_all_delivered(&mut self, broker: &Broker) {
        let sent = ["orders", "later", "latest"].into_iter().flat_map(|name| self.sent_to(name));
        let sent: BTreeSet<_> = sent.map(|record| record.number).collect();
        assert_eq!(numbers(&self.read(broker, "orders", true)), sent, "a record was never delivered");
        let deleted = broker.plan_catalog(true, |catalog, plan| {
            ["north", "paid", "orders"]
                .into_iter()
                .try_for_each(|name| plan.delete_topic(catalog.topic(name).unwrap()))
        });
        assert_eq!(deleted.value, Ok(()));
    }

    pub(super) fn check_all_reclaimed(&mut self, broker: &Broker) {
        let lasting =
            self.sent_to("fresh").filter(|record| record.time_ms.is_none()).map(|record| record.number);
        let lasting: BTreeSet<_> = lasting.collect();
        assert_eq!(numbers(&self.read(broker, "fresh", false)), lasting, "an expired record is still stored");
        for name in ["later", "latest"] {
            let log = broker.store.lock();
            let topic = log.machine().catalog.topic(name).unwrap();
            let mut queues = (0..topic.partition_count()).map(|it| log.queue(topic.queue(it).unwrap()));
            assert!(queues.all(|queue| queue.start() == queue.end()), "{name} keeps delivered records");
        }
    }
}

//! Asking a broker every kind of question that is answered from its store.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::sync::Arc;

use trunkline::unstable::acl::Filter;
use trunkline::unstable::batch::{Epoch, Marker, Offset, Outcome};
use trunkline::unstable::broker::find::{FindError, Query};
use trunkline::unstable::catalog::Topic;
use trunkline::unstable::store::read::{self, Want, search};
use trunkline::unstable::store::{QueueId, StoreError};

use super::rig::{Rig, START_MS};

/// By question. An error is the broker's message.
pub type Answers = BTreeMap<String, Result<String, String>>;

fn answer<T: Debug, E: ToString>(outcome: Result<T, E>) -> Result<String, String> {
    outcome.map(|it| format!("{it:?}")).map_err(|error| error.to_string())
}

impl Rig {
    pub fn observe(&self) -> Answers {
        let mut answers = self.glance();
        for (topic, partition) in self.partitions() {
            self.observe_queue(topic.queue(partition).unwrap(), &mut |question, answer| {
                answers.insert(format!("{}/{partition}: {question}", topic.name), answer);
            });
        }
        let searches = [("orders", None), ("orders", Some("b")), ("orders", Some("c")), ("paid", Some("a"))];
        let others = [("table", "a"), ("fresh", "a"), ("later", "c")].map(|(topic, key)| (topic, Some(key)));
        for (topic, key) in searches.into_iter().chain(others) {
            answers.insert(format!("{topic}: find {key:?}"), answer(self.find(topic, key)));
        }
        answers
    }

    /// Some of those questions, which still take every segment and its indexes.
    pub fn glance(&self) -> Answers {
        Answers::from([
            ("the state".into(), Ok(self.state())),
            ("orders/0: committed records".into(), answer(self.committed(self.queue("orders", 0)))),
            ("orders: find a".into(), answer(self.find("orders", Some("a")))),
        ])
    }

    fn partitions(&self) -> Vec<(Arc<Topic>, i32)> {
        let of_topic = |topic: Arc<Topic>| (0..topic.partition_count()).map(move |it| (topic.clone(), it));
        self.broker
            .read_catalog(|catalog| catalog.topics_from("").cloned().flat_map(of_topic).collect())
            .value
    }

    fn state(&self) -> String {
        let log = self.broker.store.lock();
        let (state, mut lines) = (log.machine(), Vec::new());
        for topic in state.catalog.topics_from("") {
            lines.push(format!("{} {} {:?}", topic.name, topic.id, topic.overrides));
            for partition in 0..topic.partition_count() {
                let queue = topic.queue(partition).unwrap();
                let producers = Vec::from_iter(log.queue_state(queue).describe_all(0));
                let committed = state.groups.offsets("billing").and_then(|it| it.get(&topic.name, partition));
                let shared = state.shares.ledger("workers", topic.id, partition, queue);
                lines.push(format!("{producers:?} {committed:?} {shared:?}"));
            }
        }
        let transactions = BTreeMap::from_iter(state.transactions.list());
        let (acls, ids) =
            (state.catalog.acls().find(&Filter::default()), state.catalog.producer_ids_reserved_end());
        format!("{lines:?} {transactions:?} {:?} {acls:?} {ids}", state.delays.cursor())
    }

    fn observe_queue(&self, id: QueueId, note: &mut impl FnMut(String, Result<String, String>)) {
        let (log, queue) = self.broker.store.lock_then(|log| (log.log(), log.served_queue(id, self.pass(0))));
        note("committed records".into(), answer(self.committed(id)));
        note("offsets".into(), Ok(format!("{:?}", [queue.start(), queue.stable_end(), queue.end()])));
        for from in (queue.start().0..queue.end().0).map(Offset) {
            let queue = if from < queue.stable_end() { queue.clone().up_to_stable() } else { queue.clone() };
            let read = read::read_one(&log, Want { queue, from, max_bytes: 1 });
            note(
                format!("batch {from}"),
                answer(read.map(|it| (crc32fast::hash(&it.parts.concat()), it.aborted))),
            );
        }
        for time_ms in [0, 20, 40, 70].map(|after_ms| START_MS + after_ms) {
            note(format!("time {time_ms}"), answer(search::first_at_or_after(&log, &queue, time_ms)));
        }
        note("latest".into(), answer(search::largest_timestamp(&log, &queue)));
        note("first epoch".into(), answer(search::epoch_at(&log, &queue, queue.start())));
        note("end of epoch 0".into(), answer(search::end_of_epoch(&log, &queue, Epoch(0))));
        note("bytes".into(), answer(search::live_bytes(&log, &queue)));
    }

    /// The values that a `read_committed` consumer gets.
    pub fn committed(&self, id: QueueId) -> Result<Vec<String>, Arc<StoreError>> {
        let (log, queue) = self.broker.store.lock_then(|log| (log.log(), log.served_queue(id, self.pass(0))));
        let (mut from, mut values) = (queue.start(), Vec::new());
        loop {
            let read =
                read::read_one(&log, Want { queue: queue.clone().up_to_stable(), from, max_bytes: 400 })?;
            // As Kafka's consumer does, it is told only where an abort begins, and looks for its marker.
            let (mut listed, mut aborting) = (read.aborted.clone(), Vec::new());
            for batch in read.iter() {
                aborting.extend(
                    listed.extract_if(.., |it| it.first <= batch.last_offset()).map(|it| it.producer_id),
                );
                match Marker::of(batch) {
                    Some(marker) if marker.outcome == Outcome::Abort => {
                        aborting.retain(|id| *id != marker.producer_id)
                    }
                    None if !aborting.contains(&batch.producer_id()) => {
                        let records = batch.records().unwrap();
                        let texts = records
                            .iter()
                            .map(|it| String::from_utf8_lossy(it.unwrap().value.unwrap()).into());
                        values.extend(texts);
                    }
                    _ => {}
                }
            }
            let Some(end) = read.end() else { return Ok(values) };
            from = end;
        }
    }

    fn find(&self, topic: &str, key: Option<&str>) -> Result<Vec<(i32, Offset)>, FindError> {
        let query = Query { key: key.map(Vec::from), timestamps_ms: START_MS + 5..=i64::MAX, from: None };
        let (mut search, mut found) = (self.broker.find(topic, query).value?, Vec::new());
        while search.step(&self.broker, |id, _| found.push((id.partition, id.offset))).value? {}
        found.sort_unstable();
        Ok(found)
    }
}

//! What must hold after every recovery: the state is the model's after some prefix of the changes, that
//! prefix has all that was acknowledged, and the log alone gives the same.

use std::collections::{BTreeMap, BTreeSet};

use trunkline::unstable::batch::{Batch, Offset};
use trunkline::unstable::broker::Broker;
use trunkline::unstable::producers::Verdict;
use trunkline::unstable::store::QueueId;
use trunkline::unstable::store::fs::Fs;

use super::expected::{Model, OffsetKey, Sequence, Topic};
use super::faults::derived_files;
use super::history::History;
use super::reader::Reader;
use super::run::{GROUP_QUEUES, Run};
use super::work::{GROUPS, TOPICS, builder};

pub const RECORDS_LOST: &str = "acknowledged records were lost";

/// All of a broker's state that can be had without reading its queues.
#[derive(Debug, PartialEq)]
pub struct Outline {
    topics: BTreeMap<&'static str, Topic>,
    ends: BTreeMap<QueueId, i64>,
    offsets: BTreeMap<OffsetKey, i64>,
    queues_made: u64,
}

impl Outline {
    pub fn of_model(model: &Model) -> Outline {
        let ends =
            model.queues.iter().map(|(id, queue)| (*id, queue.end())).filter(|(_, end)| *end > 0).collect();
        Outline {
            topics: model.topics.clone(),
            ends,
            offsets: model.offsets.clone(),
            queues_made: model.queues_made,
        }
    }

    pub fn of_broker(broker: &Broker) -> Outline {
        let log = broker.store.lock();
        let state = log.machine();
        let known = |name: &str| TOPICS.into_iter().find(|known| *known == name).unwrap();
        let topics = state.catalog.topics().filter(|topic| !topic.is_internal()).map(|topic| {
            let queues =
                (0..topic.partition_count()).map(|partition| topic.queue(partition).unwrap()).collect();
            (known(&topic.name), Topic { id: topic.id, queues })
        });
        let mut offsets = BTreeMap::new();
        for group in GROUPS {
            for (topic, partitions) in
                state.groups.offsets(group).into_iter().flat_map(|offsets| offsets.topics())
            {
                offsets.extend(
                    partitions.map(|(number, committed)| ((group, known(topic), number), committed.offset)),
                );
            }
        }
        // Deleted queues are asked too, since they must leave nothing behind.
        let queues_made = state.catalog.next_queue().0 - QueueId::FIRST_USER.0;
        let ids = (0..=queues_made).map(|number| QueueId::FIRST_USER.plus(number));
        let ends = ids.map(|id| (id, log.queue(id).appended_end().0)).filter(|(_, end)| *end > 0).collect();
        Outline { topics: topics.collect(), ends, offsets, queues_made }
    }

    fn lacks_records_of(&self, other: &Outline) -> bool {
        let mut queues = self.topics.values().flat_map(|topic| &topic.queues);
        queues.any(|id| self.ends.get(id) < other.ends.get(id))
    }
}

impl Run {
    pub fn check_recovery(&mut self, broker: &Broker) {
        let epoch = broker.store.lock().epoch().0;
        assert!(epoch > self.epoch, "epoch {epoch} follows {}", self.epoch);
        self.epoch = epoch;
        let found = Outline::of_broker(broker);
        self.trace(format_args!(
            "epoch {epoch} with {:?} recovered {found:?}",
            self.settings.clone().store_mut()
        ));
        self.history = History::starting_at(self.surviving_model(&found));

        // Reading repairs damaged indexes, so it is sometimes left to the life that follows.
        if !self.one_in(4) {
            self.check_queues(broker);
        }
        self.check_rebuild(broker);
    }

    fn surviving_model(&mut self, found: &Outline) -> Model {
        let mut model = self.history.acknowledged();
        let (least, in_doubt) = (Outline::of_model(&model), self.history.unacknowledged().count());
        let mut survivor = (least == *found).then(|| (0, model.clone()));
        for (count, change) in (1..).zip(self.history.unacknowledged()) {
            model.apply(change);
            if Outline::of_model(&model) == *found {
                survivor = Some((count, model.clone()));
            }
        }
        let Some((kept, model)) = survivor else {
            let verdict =
                if found.lacks_records_of(&least) { RECORDS_LOST } else { "no prefix gives this state" };
            let most = Outline::of_model(&model);
            panic!("{verdict}\n   found {found:?}\nat least {least:?}\n at most {most:?}");
        };
        let at_risk = std::mem::take(&mut self.at_risk);
        self.note_if(kept < in_doubt, "unacknowledged change lost");
        self.note_if(kept > at_risk, "unacknowledged change kept");
        self.note_if(kept < at_risk, "acknowledged change lost before its sync under ASYNC_FLUSH");
        model
    }

    /// The broker must have nothing unsynced.
    pub fn check_rebuild(&mut self, broker: &Broker) {
        let copy = self.disk.fork();
        derived_files(&copy).iter().for_each(|path| copy.remove(path).unwrap());
        let rebuilt = self.open(&copy).unwrap_or_else(|error| panic!("a rebuild failed: {error}"));
        assert_eq!(Outline::of_broker(&rebuilt), Outline::of_broker(broker), "a rebuild differs");
        assert_eq!(internal_counters(&rebuilt), internal_counters(broker), "a rebuild differs");
        self.trace("checking a rebuild");
        self.check_queues(&rebuilt);
    }

    fn check_queues(&mut self, broker: &Broker) {
        let written = self.history.latest.queues.iter().filter(|(_, queue)| queue.end() > 0);
        let ids: Vec<_> = written.map(|(id, _)| *id).collect();
        Reader::new(self, broker, &ids).check(self);
        ids.into_iter().for_each(|id| self.check_producers(broker, id));
    }

    /// Each producer's last batches are known for duplicates, and only its next sequence is accepted.
    fn check_producers(&self, broker: &Broker, id: QueueId) {
        let (log, queue) = (broker.store.lock(), &self.history.latest.queues[&id]);
        let verdict = |bytes: &[u8]| log.queue_state(id).check(Batch::parse(bytes).unwrap(), i64::MIN);
        let probe = |sequence: Sequence| {
            let mut batch = builder(Some(sequence));
            batch.push(None, None);
            verdict(&batch.finish())
        };
        let sequences = queue.batches.iter().filter_map(|batch| batch.sent.sequence);
        for producer in sequences.map(|sequence| sequence.producer).collect::<BTreeSet<_>>() {
            let remembered = queue.remembered(producer);
            for (sequence, batch) in &remembered {
                let (base_offset, timestamp_ms) = (Offset(batch.base), batch.sent.max_timestamp_ms());
                let duplicate = Verdict::Duplicate { base_offset, timestamp_ms };
                assert_eq!(verdict(&batch.sent.bytes), duplicate, "a retry of {sequence:?} in queue {id}");
            }
            let next = remembered[0].0.after(&remembered[0].1.sent);
            assert_eq!(probe(next), Verdict::Append, "{next:?} in queue {id}");
        }
    }
}

/// Where the reserved producer ids and the group queues end.
fn internal_counters(broker: &Broker) -> Vec<i64> {
    let log = broker.store.lock();
    let ends = (0..GROUP_QUEUES).map(|number| log.queue(QueueId::FIRST_GROUP.plus(number.into())).end().0);
    ends.chain([log.machine().catalog.producer_ids_reserved_end()]).collect()
}

//! What must hold after every recovery: the state is the model's after some prefix of the changes, that
//! prefix has all that was acknowledged, and the log alone gives the same.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::rc::Rc;

use trunkline::unstable::batch::{Batch, Offset};
use trunkline::unstable::broker::Broker;
use trunkline::unstable::producers::Verdict;
use trunkline::unstable::store::QueueId;
use trunkline::unstable::store::fs::Fs;

use super::config::Config;
use super::expected::{Model, OffsetKey, Sequence, Topic};
use super::faults::{contents, derived_files};
use super::history::History;
use super::reader::Reader;
use super::run::{GROUP_QUEUES, ROOT, Run};
use super::served::Served;
use super::sharing::{SHARE_GROUPS, ShareGroup};
use super::transacting::{PendingOffsets, TRANSACTIONAL_IDS, Transactor, pending_offsets};
use super::work::{GROUPS, TOPICS, builder};

pub const RECORDS_LOST: &str = "acknowledged records were lost";
pub const COPY_LOST: &str = "the copy of a torn write was lost";

/// All of a broker's state that can be had without reading its queues.
#[derive(Debug, PartialEq)]
pub struct Outline {
    topics: BTreeMap<&'static str, Topic>,
    ends: BTreeMap<QueueId, i64>,
    starts: BTreeMap<QueueId, i64>,
    offsets: BTreeMap<OffsetKey, i64>,
    pending_offsets: PendingOffsets,
    transactors: BTreeMap<&'static str, Transactor>,
    share_groups: BTreeMap<&'static str, ShareGroup>,
    queues_made: u64,
}

impl Outline {
    pub fn of_model(model: &Model) -> Outline {
        let ends =
            model.queues.iter().map(|(id, queue)| (*id, queue.end())).filter(|(_, end)| *end > 0).collect();
        let starts =
            model.queues.iter().map(|(id, queue)| (*id, queue.start)).filter(|(_, start)| *start > 0);
        Outline {
            starts: starts.collect(),
            topics: model.topics.clone(),
            ends,
            offsets: model.offsets.clone(),
            pending_offsets: model.pending_offsets.clone(),
            transactors: model.transactors.clone(),
            share_groups: model.share_groups.clone(),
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
            (
                known(&topic.name),
                Topic { id: topic.id, queues, config: Rc::new(Config(topic.overrides.clone())) },
            )
        });
        let mut offsets = BTreeMap::new();
        for group in GROUPS.into_iter().chain(TRANSACTIONAL_IDS) {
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
        let starts =
            ids.clone().map(|id| (id, log.queue_start(id).0)).filter(|(_, start)| *start > 0).collect();
        let ends = ids.map(|id| (id, log.queue(id).appended_end().0)).filter(|(_, end)| *end > 0).collect();
        let (topics, pending_offsets) = (topics.collect(), pending_offsets(state));
        let transactors =
            TRANSACTIONAL_IDS.into_iter().filter_map(|id| Some((id, Transactor::of_broker(state, id)?)));
        let share_groups =
            SHARE_GROUPS.into_iter().filter_map(|id| Some((id, ShareGroup::of_broker(state, id)?)));
        Outline {
            topics,
            ends,
            starts,
            offsets,
            pending_offsets,
            transactors: transactors.collect(),
            share_groups: share_groups.collect(),
            queues_made,
        }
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
        self.note_recovered_transactions();
        self.note_recovered_shares();
        self.check_set_aside();

        // Reading repairs damaged indexes, so it is sometimes left to the life that follows.
        let served = if self.one_in(4) { None } else { Some(self.check_queues(broker, self.may_forget)) };
        let rebuilt = self.check_rebuild(broker);
        assert!(served.is_none_or(|served| served == rebuilt), "a rebuild serves other batches");
    }

    /// Each copy of a torn write is whole, and stays.
    fn check_set_aside(&mut self) {
        let dir = Path::new(ROOT).join("set-aside");
        let names = self.disk.list(&dir).unwrap_or_default().into_iter();
        let names: BTreeSet<_> = names.filter(|name| !name.ends_with(".draft")).collect();
        assert!(names.is_superset(&self.set_aside), "{COPY_LOST}");
        for name in &names {
            let copy = contents(&self.disk, &dir.join(name)).unwrap();
            let is_whole = copy.len() > 4096 && copy[28..32] == crc32fast::hash(&copy[4096..]).to_le_bytes();
            assert!(is_whole, "{COPY_LOST}");
        }
        self.note_if(!names.is_empty(), "torn tail set aside");
        self.set_aside = names;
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
    pub fn check_rebuild(&mut self, broker: &Broker) -> Vec<Vec<Served>> {
        let copy = self.disk.fork();
        derived_files(&copy).iter().for_each(|path| copy.remove(path).unwrap());
        let rebuilt = self.open(&copy).unwrap_or_else(|error| panic!("a rebuild failed: {error}"));
        assert_eq!(Outline::of_broker(&rebuilt), Outline::of_broker(broker), "a rebuild differs");
        assert_eq!(internal_counters(&rebuilt), internal_counters(broker), "a rebuild differs");
        self.trace("checking a rebuild");
        self.check_queues(&rebuilt, true)
    }

    fn check_queues(&mut self, broker: &Broker, may_forget: bool) -> Vec<Vec<Served>> {
        let ids: Vec<_> = self.history.latest.written_queues().into_iter().map(|(id, _)| id).collect();
        ids.iter().for_each(|id| self.check_producers(broker, *id, may_forget));
        Reader::new(self, broker, &ids).check(self).expect("no fault is waiting")
    }

    /// Each producer's last batches are known for duplicates, and its next sequence is accepted.
    fn check_producers(&mut self, broker: &Broker, id: QueueId, may_forget: bool) {
        let (log, queue) = (broker.store.lock(), &self.history.latest.queues[&id]);
        let verdict = |bytes: &[u8]| match log.queue_state(id).check(Batch::parse(bytes).unwrap(), i64::MIN) {
            Verdict::Duplicate { base_offset, timestamp_ms } => {
                Verdict::Duplicate { base_offset, timestamp_ms: queue.comparable(timestamp_ms) }
            }
            other => other,
        };
        let probe = |sequence: Sequence| {
            let mut batch = builder(Some(sequence));
            batch.push(None, None);
            verdict(&batch.finish())
        };
        let sequences = queue.batches.iter().filter_map(|batch| batch.sent.sequence);
        for producer in sequences.map(|sequence| sequence.producer).collect::<BTreeSet<_>>() {
            let remembered = queue.remembered(producer);
            for (sequence, batch) in
                remembered.iter().filter(|(_, batch)| !may_forget || batch.end() > queue.start)
            {
                let (base_offset, timestamp_ms) =
                    (Offset(batch.base), queue.comparable(batch.sent.max_timestamp_ms()));
                let duplicate = Verdict::Duplicate { base_offset, timestamp_ms };
                assert_eq!(verdict(&batch.sent.bytes), duplicate, "a retry of {sequence:?} in queue {id}");
            }
            let next = remembered[0].0.after(&remembered[0].1.sent);
            match probe(next) {
                Verdict::AppendFirst if may_forget && remembered[0].1.end() <= queue.start => {
                    self.events.insert("producer forgotten by a rebuild");
                }
                verdict => assert_eq!(verdict, Verdict::Append, "{next:?} in queue {id}"),
            }
        }
    }
}

/// Where the reserved producer ids and the group queues end.
fn internal_counters(broker: &Broker) -> Vec<i64> {
    let log = broker.store.lock();
    let ends = (0..GROUP_QUEUES).map(|number| log.queue(QueueId::FIRST_GROUP.plus(number.into())).end().0);
    ends.chain([log.machine().catalog.producer_ids_reserved_end()]).collect()
}

//! Share groups at work. The model takes a group's state from the broker after each step, once it has checked
//! that the step did what it should to each offset. A recovery must then find one of those states.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use kafka_protocol::ResponseError::KafkaStorageError;
use trunkline::unstable::acl::{Principal, Rights};
use trunkline::unstable::batch::Offset;
use trunkline::unstable::broker::{Broker, Pending, State};
use trunkline::unstable::shares::{
    Acknowledgement, Acquired, Ask, Description, Fate, Heartbeat, Holder, Ledger, Verdict,
};
use trunkline::unstable::store::QueueId;
use trunkline::unstable::store::read::Reach;
use uuid::Uuid;

use super::config::Config;
use super::expected::{Change, Queue, Topic};
use super::run::Run;

pub const SHARE_GROUPS: [&str; 2] = ["p", "q"];
const MEMBERS: [&str; 2] = ["m", "n"];
/// It closes its session after each fetch, so it holds nothing from an earlier one.
const VISITOR: &str = "v";
const LEAVING: i32 = -1;

#[derive(Clone, Debug, PartialEq)]
pub struct ShareGroup {
    description: Description,
    topics: BTreeSet<Uuid>,
    ledgers: BTreeMap<QueueId, Ledger>,
}

impl ShareGroup {
    pub fn of_broker(state: &State, id: &str) -> Option<ShareGroup> {
        let (description, topics) = (state.shares.describe(id)?, state.shares.topics_of(id).collect());
        let mut ledgers = BTreeMap::new();
        for topic in state.catalog.topics() {
            for partition in 0..topic.partition_count() {
                let queue = topic.queue(partition).unwrap();
                ledgers.extend(state.shares.ledger(id, topic.id, partition, queue).map(|it| (queue, it)));
            }
        }
        Some(ShareGroup { description, topics, ledgers })
    }

    pub fn forget(&mut self, topic: &Topic) {
        self.topics.remove(&topic.id);
        self.ledgers.retain(|queue, _| !topic.queues.contains(queue));
    }
}

impl Run {
    pub fn share(&mut self, broker: &Broker) {
        let (group, member) = (self.rng.choice(SHARE_GROUPS).unwrap(), self.rng.choice(MEMBERS).unwrap());
        match self.rng.u8(..100) {
            0..15 => self.beat(broker, group, member),
            15..25 => self.move_start(broker, group),
            25..27 => {
                let done = broker.delete_share_group(group);
                let is_deleted = self.note_share_group(broker, group, done).is_ok();
                assert!(!is_deleted || !self.history.latest.share_groups.contains_key(group));
                self.note_if(is_deleted, "share group deleted");
            }
            27..29 => {
                let (name, ..) = self.choose_partition();
                let done = broker.forget_shared_topics(group, &[name]);
                let outcome = self.note_share_group(broker, group, done);
                self.note_if(outcome.is_ok_and(|each| each[0].is_ok()), "a share group's offsets deleted");
            }
            29..45 => self.consume(broker, group, VISITOR),
            _ => self.consume(broker, group, member),
        }
    }

    /// The state must be durable once the position that the reply waits for is.
    fn note_share_group<T>(&mut self, broker: &Broker, id: &'static str, done: Pending<T>) -> T {
        let group = ShareGroup::of_broker(broker.store.lock().machine(), id);
        if group.as_ref() != self.history.latest.share_groups.get(id) {
            self.trace(format_args!("{id} before {} is {group:?}", done.after));
            self.history.push(Change::Share { id, group }, done.after);
        }
        done.value
    }

    fn ledger(&self, group: &str, queue: QueueId) -> Option<Ledger> {
        self.history.latest.share_groups.get(group)?.ledgers.get(&queue).cloned()
    }

    fn beat(&mut self, broker: &Broker, group: &'static str, member: &str) {
        let members = self.history.latest.share_groups.get(group).map(|it| &it.description.members);
        let known = members.into_iter().flatten().find(|(id, _)| **id == *member).map(|(_, it)| it.epoch);
        let epoch = known.map_or(0, |epoch| if self.one_in(3) { epoch } else { LEAVING });
        let topics = Some(vec![self.choose_partition().0.to_owned()]);
        let before = self.history.latest.share_groups.get(group).map(|it| it.ledgers.clone());
        let done = broker.share_heartbeat(Heartbeat { group, member, epoch, topics, ..Heartbeat::default() });
        self.note_share_group(broker, group, done).unwrap();
        for (queue, ledger) in before.into_iter().flatten() {
            assert_eq!(self.ledger(group, queue), Some(ledger), "a heartbeat changed queue {queue}");
        }
    }

    fn move_start(&mut self, broker: &Broker, group: &'static str) {
        let (name, partition, queue) = self.choose_partition();
        let start = Offset(self.rng.i64(0..=self.history.latest.queues[&queue].end() / 2));
        let done = broker.restart_shares(group, &[(name, vec![(partition as i32, start)])]);
        if self.note_share_group(broker, group, done).is_ok() {
            assert_eq!(self.ledger(group, queue).map(|it| (it.start, it.runs.len())), Some((start, 0)));
        }
    }

    /// Fetches from a partition, and acknowledges most of it. The rest stays locked for this life, unless
    /// the member is the visitor.
    fn consume(&mut self, broker: &Broker, group: &'static str, member: &str) {
        let (name, partition, queue) = self.choose_partition();
        let key = (self.history.latest.topics[name].id, partition as i32);
        let done = broker.open_shares(group, &[key], Reach::Disk).unwrap();
        let is_open = self.note_share_group(broker, group, done)[0].is_ok();
        assert_eq!(is_open, self.ledger(group, queue).is_some());
        if !is_open {
            return;
        }
        let holder = Holder { group: group.into(), member: member.into() };
        let limit = broker.share_rules(group).delivery_limit;
        let mut expected = self.fates(group, queue);
        let acquired = self.acquire(broker, &holder, group, queue);
        let (mut acknowledgements, mut unanswered) = (Vec::new(), Vec::new());
        for Acquired { offsets, deliveries } in acquired {
            assert!(offsets.end.0 <= self.history.committed_end(queue), "an uncommitted record was acquired");
            self.note_if(deliveries > 1, "shared record delivered again");
            let released = if deliveries < limit { Fate::Pending(deliveries) } else { Fate::Finished };
            for offset in offsets.start.0..offsets.end.0 {
                let fate = &mut expected[offset as usize];
                assert_eq!(*fate, Fate::Pending(deliveries - 1), "offset {offset} of queue {queue}");
                let verdict = match self.rng.u8(..10) {
                    0 => {
                        unanswered.push((offset as usize, released));
                        continue;
                    }
                    1..6 => Verdict::Release,
                    6 => Verdict::Reject,
                    _ => Verdict::Accept,
                };
                *fate = if verdict == Verdict::Release { released } else { Fate::Finished };
                let offsets = Offset(offset)..=Offset(offset);
                acknowledgements.push(Acknowledgement { offsets, verdicts: vec![verdict] });
            }
        }
        let done = broker.acknowledge_shares(&holder, &[(key, Ok(acknowledgements))]);
        assert_eq!(self.note_share_group(broker, group, done), [Ok(())]);
        self.check_fates(group, queue, &expected);

        if member == VISITOR {
            self.note_if(!unanswered.is_empty(), "shared record released by a session's end");
            unanswered.into_iter().for_each(|(offset, released)| expected[offset] = released);
            self.note_share_group(broker, group, broker.release_shares(&holder, |_| true));
            self.check_fates(group, queue, &expected);
        }
    }

    fn check_fates(&self, group: &str, queue: QueueId, expected: &[Fate]) {
        let found = self.fates(group, queue);
        let model = &self.history.latest.queues[&queue];
        for (offset, (found, &expected)) in (0..).zip(found.into_iter().zip(expected)) {
            let is_right = found == expected || found == Fate::Finished && may_be_gone(model, offset);
            assert!(is_right, "offset {offset} of queue {queue} is {found:?} for {group}, not {expected:?}");
        }
    }

    fn acquire(
        &mut self,
        broker: &Broker,
        holder: &Holder,
        group: &'static str,
        queue: QueueId,
    ) -> Vec<Acquired> {
        let ask = Ask { max_records: self.rng.i64(1..8), lot_records: 4, is_strict: self.rng.bool() };
        let survey = broker.survey_shares(holder, &rights(broker), [queue].into_iter(), ask.max_records);
        let offers = survey.read(0, 1 << 20, Reach::Disk).unwrap().expect("no bytes are enough");
        let done = broker.acquire_shares(holder, &offers, ask);
        let Some((_, delivery)) = self.note_share_group(broker, group, done).pop() else { return Vec::new() };
        assert!(delivery.is_ok() || self.is_stricken(), "queue {queue} gave {delivery:?}");
        delivery.unwrap_or_default().acquired
    }

    /// Of every offset that the partition has had.
    fn fates(&self, group: &str, queue: QueueId) -> Vec<Fate> {
        let ledger = self.ledger(group, queue).unwrap();
        (0..self.history.latest.queues[&queue].end()).map(|offset| ledger.fate_of(Offset(offset))).collect()
    }

    pub fn note_recovered_shares(&mut self) {
        for group in self.history.latest.share_groups.clone().values() {
            self.note_if(!group.description.members.is_empty(), "member of a share group recovered");
            self.note_if(group.ledgers.values().any(|it| it.runs.len() > 1), "mixed verdicts recovered");
        }
    }
}

/// Whether retention or compaction was free to remove a record.
fn may_be_gone(queue: &Queue, offset: i64) -> bool {
    let mut records = queue.records().skip_while(|(earlier, _)| *earlier < offset);
    let Some((_, record)) = records.next().filter(|_| offset >= queue.start) else { return true };
    queue.leaves.iter().any(|leave| leave.covers(offset, record))
        && (record.value.is_none() || records.any(|(_, later)| later.key == record.key))
}

#[test]
fn a_nearly_full_disk_takes_acknowledgements_and_hands_out_no_more() {
    let mut run = Run::new(0);
    let store = run.settings.store_mut();
    (store.segment_bytes, store.segment_index_bytes, store.checkpoint_bytes) = (100_000, 32_000, 1 << 30);
    let (broker, name, id) = (run.start(), "red", Uuid::from_u128(7));
    let config = Rc::new(Config::eager("delete"));
    run.request(&broker, vec![Change::Create { name, id, partitions: 1, config }]);
    (0..2).for_each(|_| run.produce(&broker));
    broker.restart_shares("p", &[(name, vec![(0, Offset(0))])]).value.unwrap();
    let queue = broker.open_shares("p", &[(id, 0)], Reach::Disk).unwrap().value[0].unwrap().queue;
    broker.store.checkpoint().unwrap();

    let holder = Holder { group: "p".into(), member: "m".into() };
    let take_one = || {
        let offers = broker.survey_shares(&holder, &rights(&broker), [queue].into_iter(), 1).read(
            0,
            1 << 20,
            Reach::Disk,
        );
        let ask = Ask { max_records: 1, lot_records: 1, is_strict: true };
        let (_, delivery) = broker.acquire_shares(&holder, &offers.unwrap().unwrap(), ask).value.remove(0);
        delivery.map(|it| (it.acquired[0].offsets.start.0, it.acquired[0].deliveries)).map_err(|it| it.0)
    };
    let leave_free = |bytes| {
        run.disk.set_capacity(run.disk.bytes_used() + bytes);
        broker.store.upkeep().unwrap();
    };
    assert_eq!(take_one(), Ok((0, 1)));
    leave_free(50_000);
    assert_eq!(take_one(), Err(KafkaStorageError));
    let accepted = Acknowledgement { offsets: Offset(0)..=Offset(0), verdicts: vec![Verdict::Accept] };
    assert_eq!(broker.acknowledge_shares(&holder, &[((id, 0), Ok(vec![accepted]))]).value, [Ok(())]);
    leave_free(1 << 30);
    assert_eq!(take_one(), Ok((1, 1)));
}

fn rights(broker: &Broker) -> Rights {
    broker.authorizer.rights(Principal::anonymous(), std::net::Ipv4Addr::LOCALHOST.into())
}

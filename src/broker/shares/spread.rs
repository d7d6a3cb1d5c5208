//! A share group whose partitions lie on other sets than its coordinator.
//!
//! A partition's ledger is kept in the partition's own log, so fetches and acknowledgements involve no other set. The
//! coordinator keeps the members, and which topics the group has taken on. Another set asks for that before the first
//! fetch, and is told what administrators change.
//!
//! No set keeps anything of a topic that the coordinator does not know the group to have: a topic is taken on there
//! first, and forgotten there last.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use kafka_protocol::ResponseError;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;
use uuid::Uuid;

use super::{PartitionKey, SLICE_PARTITIONS, share_queue};
use crate::batch::Offset;
use crate::broker::sets::{Question, Sender};
use crate::broker::{Broker, Pending, State};
use crate::catalog::{Catalog, Topic};
use crate::shares::{Enrolment, Progress, Refusal};
use crate::store::QueueId;

/// Long enough for a failover.
const PATIENCE: Duration = Duration::from_secs(5);
/// A fetch has other partitions to serve, and will soon ask again.
const FETCH_PATIENCE: Duration = Duration::from_secs(1);

const BUSY: Refusal =
    Refusal(ResponseError::CoordinatorLoadInProgress, "The group's offsets are being changed. Try again.");
const UNREACHABLE: Refusal = Refusal(
    ResponseError::CoordinatorNotAvailable,
    "A replica set with some of the group's partitions does not answer. Try again.",
);

#[derive(Serialize, Deserialize)]
pub struct SharedTopics {
    group: String,
    topics: Vec<Uuid>,
}

#[derive(Serialize, Deserialize)]
pub enum ShareOrder {
    /// With each topic's new starts, by partition.
    Restart(String, Vec<(Uuid, Vec<(i32, Offset)>)>),
    Forget(SharedTopics),
    /// It only makes all earlier orders late.
    Nothing,
}

/// A group's progress in the queues of other sets, each with its end.
#[derive(Default, Serialize, Deserialize)]
pub struct ProgressElsewhere(pub(super) HashMap<QueueId, (Option<Progress>, Offset)>);

#[derive(Default)]
pub(super) struct SpreadShares {
    /// The groups that are being changed on other sets. It is taken after the store's lock.
    busy: Mutex<HashSet<Arc<str>>>,
    /// How many orders this set has taken. An answer that an order has overtaken is void.
    orders_taken: AtomicU64,
    /// Each set and group for which an order was given up on. It may yet be obeyed, so the group stays busy.
    doubts: Mutex<BTreeSet<(Arc<str>, u32)>>,
    has_doubts: Notify,
}

impl SpreadShares {
    pub fn check_not_busy(&self, group: &str) -> Result<(), Refusal> {
        let is_in_doubt = self.doubts.lock().iter().any(|(doubted, _)| **doubted == *group);
        if is_in_doubt || self.busy.lock().contains(group) { Err(BUSY) } else { Ok(()) }
    }

    /// Keeps members out of a group, and other changes, for as long as the result lives.
    fn occupy<'a>(&'a self, group: &'a str) -> Result<Occupation<'a>, Refusal> {
        let is_free = self.busy.lock().insert(group.into());
        is_free.then(|| Occupation(self, group)).ok_or(BUSY)
    }
}

struct Occupation<'a>(&'a SpreadShares, &'a str);

impl Drop for Occupation<'_> {
    fn drop(&mut self) {
        self.0.busy.lock().remove(self.1);
    }
}

/// Dropping it, as when the client that asked has gone, leaves an order to a group on a set in doubt.
struct Doubt<'a>(&'a SpreadShares, &'a str, u32);

impl Drop for Doubt<'_> {
    fn drop(&mut self) {
        self.0.doubts.lock().insert((self.1.into(), self.2));
        self.0.has_doubts.notify_one();
    }
}

impl Broker {
    /// The set that coordinates a share group, if that is not this one.
    pub(in crate::broker) fn other_share_coordinator(&self, catalog: &Catalog, group: &str) -> Option<u32> {
        self.peers.as_ref().and_then(|_| self.other_set_of(catalog, share_queue(catalog, group)))
    }

    /// For each other set, those of the group's topics that have partitions there and that `includes` picks.
    fn topics_elsewhere(
        &self,
        group: &str,
        includes: impl Fn(&Topic) -> bool,
    ) -> BTreeMap<u32, SharedTopics> {
        let log = self.store.lock();
        let (State { catalog, shares, .. }, mut sets) = (log.machine(), BTreeMap::new());
        for topic in
            shares.topics_of(group).filter_map(|id| catalog.topic_by_id(id)).filter(|it| includes(it))
        {
            for set in catalog.sets_of(topic).into_iter().filter(|set| *set != self.own_set()) {
                let new = || SharedTopics { group: group.into(), topics: Vec::new() };
                sets.entry(set).or_insert_with(new).topics.push(topic.id);
            }
        }
        sets
    }

    async fn order(&self, (group, set): (&str, u32), order: ShareOrder) -> Result<(), Refusal> {
        let doubt = Doubt(&self.shares.spread, group, set);
        self.ask::<()>(set, &Question::ShareOrder(order), PATIENCE).await.map_err(|_| UNREACHABLE)?;
        std::mem::forget(doubt);
        Ok(())
    }

    /// Sees to it that no order which was given up on finds its group with members.
    pub(in crate::broker) async fn void_late_share_orders(self: Arc<Self>) {
        let (spread, nothing) = (&self.shares.spread, Question::ShareOrder(ShareOrder::Nothing));
        // Those of earlier masters.
        let has_groups = self.store.lock().machine().shares.list().next().is_some();
        for set in self.routing().sets().into_iter().filter(|set| has_groups && *set != self.own_set()) {
            let _ = self.ask::<()>(set, &nothing, PATIENCE).await;
        }
        loop {
            let doubts = spread.doubts.lock().clone();
            if doubts.is_empty() {
                spread.has_doubts.notified().await;
            }
            for set in BTreeSet::from_iter(doubts.iter().map(|(_, set)| *set)) {
                let round = self.round_to(set);
                // A later round means that another order was given up on meanwhile.
                if self.ask::<()>(set, &nothing, FETCH_PATIENCE).await.is_ok() && self.round_to(set) == round
                {
                    spread.doubts.lock().retain(|doubt| doubt.1 != set || !doubts.contains(doubt));
                }
            }
        }
    }

    /// Has the other sets forget topics of a group, if it is empty. It stays so while the result lives.
    async fn forget_elsewhere<'a>(
        &'a self,
        group: &'a str,
        includes: impl Fn(&Topic) -> bool,
    ) -> Result<Option<Occupation<'a>>, Refusal> {
        if !self.is_spread() {
            return Ok(None);
        }
        let occupation = self.shares.spread.occupy(group)?;
        // Under a later master the group may have members.
        let idle =
            self.transact(|log, _| log.machine().shares.check_idle(group).map(|()| self.prove_mastery(log)));
        self.settle(idle).await?;
        for (set, topics) in self.topics_elsewhere(group, includes) {
            self.order((group, set), ShareOrder::Forget(topics)).await?;
        }
        Ok(Some(occupation))
    }

    /// [`Broker::delete_share_group`], on every set.
    pub async fn delete_share_group_everywhere(&self, group: &str) -> Pending<Result<(), ResponseError>> {
        match self.forget_elsewhere(group, |_| true).await {
            Ok(_occupation) => self.delete_share_group(group),
            Err(Refusal(error, _)) => Pending::now(Err(error)),
        }
    }

    /// [`Broker::forget_shared_topics`], on every set.
    pub async fn forget_shared_topics_everywhere(
        &self,
        group: &str,
        names: &[&str],
    ) -> Pending<Result<Vec<Result<Uuid, Refusal>>, Refusal>> {
        let chosen: HashSet<&str> = names.iter().copied().collect();
        match self.forget_elsewhere(group, |topic| chosen.contains(&*topic.name)).await {
            Ok(_occupation) => self.forget_shared_topics(group, names),
            Err(refusal) => Pending::now(Err(refusal)),
        }
    }

    /// [`Broker::restart_shares`], on every set. After an error, some partitions may have moved.
    pub async fn restart_shares_everywhere(
        &self,
        group: &str,
        topics: &[(&str, Vec<(i32, Offset)>)],
    ) -> Pending<Result<Vec<Option<Arc<Topic>>>, Refusal>> {
        if !self.is_spread() {
            return self.restart_shares(group, topics);
        }
        let everywhere = async {
            let _occupation = self.shares.spread.occupy(group)?;
            let found = self.settle(self.restart_shares(group, topics)).await?;
            let mut sets = BTreeMap::<u32, BTreeMap<Uuid, Vec<_>>>::new();
            for (topic, (_, starts)) in found.iter().zip(topics) {
                let Some(topic) = topic else { continue };
                for slice in starts.chunks(SLICE_PARTITIONS) {
                    let log = self.store.lock();
                    let set_of = |index| self.other_set_of(&log.machine().catalog, topic.queue(index)?);
                    for (set, start) in slice.iter().filter_map(|start| Some((set_of(start.0)?, *start))) {
                        sets.entry(set).or_default().entry(topic.id).or_default().push(start);
                    }
                }
            }
            for (set, topics) in sets {
                self.order((group, set), ShareOrder::Restart(group.into(), topics.into_iter().collect()))
                    .await?;
            }
            Ok(found)
        };
        Pending::now(everywhere.await)
    }

    /// `None` if it comes late, or cannot be obeyed just now.
    pub(in crate::broker) async fn take_share_order(&self, from: Sender, order: ShareOrder) -> Option<()> {
        self.catches_up_with(from).await.then_some(())?;
        self.store.room().await;
        let done = self.obey(from, || {
            self.shares.spread.orders_taken.fetch_add(1, SeqCst);
            match order {
                ShareOrder::Restart(group, topics) => self.restart_for_coordinator(&group, topics),
                ShareOrder::Forget(topics) => {
                    // `obey` waits for all that was written.
                    let _ = self.forget_for_coordinator(&topics);
                    Some(())
                }
                ShareOrder::Nothing => Some(()),
            }
        });
        self.settle(done).await.flatten()
    }

    fn restart_for_coordinator(&self, group: &str, topics: Vec<(Uuid, Vec<(i32, Offset)>)>) -> Option<()> {
        let find =
            |(id, starts)| Some((self.store.lock().machine().catalog.topic_by_id(id)?.clone(), starts));
        let (topics, starts): (Vec<_>, Vec<_>) = topics.into_iter().filter_map(find).unzip();
        let named: Vec<_> = topics.iter().map(|topic| &*topic.name).zip(starts).collect();
        (named.is_empty() || self.restart_shares(group, &named).value.is_ok()).then_some(())
    }

    fn forget_for_coordinator(&self, SharedTopics { group, topics }: &SharedTopics) -> Pending<()> {
        self.change_share_group(group, |change| {
            let state = change.log.machine();
            let topics: Vec<_> =
                topics.iter().filter_map(|id| Some(&**state.catalog.topic_by_id(*id)?)).collect();
            change.effects.records = super::tombstones(state, group, &topics, true);
        })
    }

    /// Asks the coordinator about those of up to a slice of partitions that the group is not known here to have taken
    /// on. Returns false if it could not tell.
    pub(super) async fn learn_enrolments(&self, group: &str, keys: &[PartitionKey]) -> bool {
        if self.peers.is_none() {
            return true;
        }
        let orders_taken = self.shares.spread.orders_taken.load(SeqCst);
        let lacking = self.store.lock_then(|log| {
            let State { catalog, shares, .. } = log.machine();
            let set = self.other_share_coordinator(catalog, group)?;
            let unknown = keys.iter().filter_map(|&(id, partition)| {
                let queue = catalog.topic_by_id(id)?.queue(partition)?;
                let is_own = self.other_set_of(catalog, queue).is_none();
                (is_own && shares.ledger(group, id, partition, queue).is_none()).then_some(id)
            });
            let topics = Vec::from_iter(unknown.collect::<BTreeSet<_>>());
            (!topics.is_empty()).then_some((set, topics))
        });
        let Some((set, topics)) = lacking else { return true };
        let question = Question::Enrolments(SharedTopics { group: group.into(), topics });
        let answer = self.ask::<Vec<(Uuid, Enrolment)>>(set, &question, FETCH_PATIENCE).await;
        let Ok((enrolments, epoch)) = answer else { return false };
        let learnt = self.change_share_group(group, |change| {
            let State { catalog, shares, fences, .. } = change.log.machine();
            let is_valid = self.shares.spread.orders_taken.load(SeqCst) == orders_taken
                && !fences.is_superseded(set, epoch);
            let alive = enrolments.iter().filter(|(id, _)| is_valid && catalog.topic_by_id(*id).is_some());
            change.effects.records = alive.filter_map(|(id, it)| shares.enrol(group, *id, *it)).collect();
            is_valid
        });
        // What opens the partitions next waits for these records too.
        learnt.value
    }

    /// `None` while the group is being changed.
    pub(in crate::broker) async fn tell_enrolments(
        &self,
        asked: &SharedTopics,
    ) -> Option<Vec<(Uuid, Enrolment)>> {
        let SharedTopics { group, topics } = asked;
        let told = self.transact(|log, _| {
            let State { catalog, shares, .. } = log.machine();
            if self.shares.spread.check_not_busy(group).is_err()
                || self.other_share_coordinator(catalog, group).is_some()
            {
                return None;
            }
            let enrolments =
                topics.iter().filter_map(|id| Some((*id, shares.enrolment(group, *id)?))).collect();
            // A later master may have taken on more, and the member would be told that it is at fault.
            self.prove_mastery(log);
            Some(enrolments)
        });
        self.settle(told).await
    }

    /// What [`Broker::share_progress`] needs to know of other sets, for the topics that `includes` picks.
    pub async fn share_progress_elsewhere(
        &self,
        group: &str,
        includes: impl Fn(&Topic) -> bool,
    ) -> Result<ProgressElsewhere, Refusal> {
        let mut all = ProgressElsewhere::default();
        for (set, topics) in self.topics_elsewhere(group, includes) {
            let answer = self.ask::<ProgressElsewhere>(set, &Question::ShareProgress(topics), PATIENCE).await;
            all.0.extend(answer.map_err(|_| UNREACHABLE)?.0.0);
        }
        Ok(all)
    }

    pub(in crate::broker) async fn tell_progress(
        &self,
        from: Sender,
        SharedTopics { group, topics }: &SharedTopics,
    ) -> Option<ProgressElsewhere> {
        self.catches_up_with(from).await.then_some(())?;
        let mut all = ProgressElsewhere::default();
        for id in topics {
            let Some(topic) = self.store.lock().machine().catalog.topic_by_id(*id).cloned() else { continue };
            for slice in Vec::from_iter(0..topic.partition_count()).chunks(SLICE_PARTITIONS) {
                let log = self.store.lock();
                let State { catalog, shares, .. } = log.machine();
                all.0.extend(slice.iter().filter_map(|&partition| {
                    let queue =
                        topic.queue(partition).filter(|it| self.other_set_of(catalog, *it).is_none())?;
                    let end = log.served_queue(queue, self.clock.wall_ms()).end();
                    Some((queue, (shares.progress(group, *id, partition, queue, end), end)))
                }));
            }
        }
        self.settle(self.transact(|_, _| Some(all))).await
    }
}

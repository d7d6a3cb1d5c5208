//! One fetch of a share session: open what is new, then survey, read and acquire until there is something to
//! tell or the time is up.

use std::sync::Arc;
use std::time::Duration;

use foldhash::fast::RandomState;
use indexmap::IndexMap;
use kafka_protocol::ResponseError;
use tokio::time::{Instant, sleep_until};

use super::opening::NOT_ENROLLED;
use super::sessions::{Turn, WRONG_EPOCH};
use super::survey::{Offers, Survey};
use super::{Delivery, NO_SUCH_PARTITION, NO_SUCH_TOPIC_ID, PartitionKey, SLICE_PARTITIONS};
use crate::acl::{Operation, Resource, Rights};
use crate::broker::{Broker, Pending};
use crate::catalog::Topic;
use crate::memory::Records;
use crate::shares::{Ask, Refusal};
use crate::store::Position;
use crate::store::read::{self, NeedsDisk, Reach};

/// Past its deadline, a fetch gives up after this many reads that led to nothing: of aborted records, or of
/// records that another member took first.
const MAX_LATE_READS: usize = 16;
/// A fetch that has records, but too few bytes, looks no more often than this.
const MIN_REST: Duration = Duration::from_millis(2);
/// Clients try again at once, so a fetch that a nearly full disk will refuse waits this long first.
const FULL_DISK_REST: Duration = Duration::from_millis(500);

/// Clients retry this code for a partition, and no coordinator's.
const NO_COORDINATOR: Refusal =
    Refusal(ResponseError::KafkaStorageError, "The group's coordinator does not answer.");

#[derive(Clone, Copy)]
pub struct Poll {
    pub ask: Ask,
    pub min_bytes: usize,
    /// `None` stands for a negative one, which fails a partition that has records.
    pub max_bytes: Option<usize>,
    pub max_wait: Duration,
}

/// The partitions that have records or an error, or are good for the first time since they were added or had one.
pub type Served = IndexMap<PartitionKey, Result<Delivery, Refusal>, RandomState>;

struct Polling<'a> {
    broker: &'a Arc<Broker>,
    turn: &'a Turn,
    rights: &'a Rights,
    memory: &'a Records,
    poll: Poll,
    served: Served,
    after: Position,
}

impl Broker {
    /// It fails if a later request of the session arrives before anything was acquired.
    pub async fn poll_shares(
        self: &Arc<Self>,
        turn: &Turn,
        rights: &Rights,
        memory: &Records,
        poll: Poll,
    ) -> Pending<Result<Served, Refusal>> {
        let deadline = Instant::now() + poll.max_wait;
        let mut polling = Polling {
            broker: self,
            turn,
            rights,
            memory,
            poll,
            served: Served::default(),
            after: Position(0),
        };
        let unopened = turn.session.subscription.lock().unopened();
        let mut outcome = Ok(());
        if poll.ask.max_records == 0 || poll.max_bytes == Some(0) {
            polling.list_missing(&unopened);
        } else {
            polling.open(&unopened).await;
            if poll.ask.max_records > 0 {
                outcome = polling.run(deadline).await;
            }
        }
        Pending { value: outcome.map(|()| polling.served), after: polling.after }
    }
}

impl Polling<'_> {
    fn note<T>(&mut self, pending: Pending<T>) -> T {
        self.after = self.after.max(pending.after);
        pending.value
    }

    fn refuse(&mut self, key: PartitionKey, refusal: Refusal) {
        let was_deleted =
            refusal == NO_SUCH_TOPIC_ID && self.turn.session.subscription.lock().was_ever_opened(key);
        self.served.insert(key, Err(if was_deleted { NO_SUCH_PARTITION } else { refusal }));
    }

    /// Refuses the partitions that the client may not read, and returns the others.
    fn readable(&mut self, keys: &[PartitionKey]) -> Vec<PartitionKey> {
        if self.rights.is_unlimited() {
            return keys.to_vec();
        }
        let (readable, denied): (_, Vec<_>) = self.note(self.broker.read_catalog(|catalog| {
            let may_read =
                |topic: &Arc<Topic>| self.rights.allow(Operation::Read, Resource::Topic(&topic.name));
            keys.iter().partition(|(id, _)| catalog.topic_by_id(*id).is_none_or(may_read))
        }));
        for key in denied {
            self.refuse(key, Refusal::denied(ResponseError::TopicAuthorizationFailed));
        }
        readable
    }

    fn list_missing(&mut self, keys: &[PartitionKey]) {
        for slice in keys.chunks(SLICE_PARTITIONS) {
            let slice = &self.readable(slice);
            let found = self.note(self.broker.find_shares(&self.turn.session.holder.group, slice));
            let missing = slice.iter().zip(found).filter_map(|(&key, found)| Some((key, found.err()?)));
            missing.for_each(|(key, refusal)| self.refuse(key, refusal));
        }
    }

    /// Says whether all could be opened.
    async fn open(&mut self, keys: &[PartitionKey]) -> bool {
        let (session, mut are_all_open) = (&self.turn.session, true);
        for (number, wanted) in keys.chunks(SLICE_PARTITIONS).enumerate() {
            if number > 0 {
                tokio::task::yield_now().await;
            }
            let slice = &self.readable(wanted);
            let is_informed = self.broker.learn_enrolments(&session.holder.group, slice).await;
            let done = match self.broker.open_shares(&session.holder.group, slice, Reach::Memory) {
                Ok(done) => done,
                Err(NeedsDisk) => {
                    let (broker, group, slice) =
                        (self.broker.clone(), session.holder.group.clone(), slice.to_vec());
                    let done =
                        Broker::off_runtime(move || broker.open_shares(&group, &slice, Reach::Disk)).await;
                    done.expect("what may use the disk does not ask for it")
                }
            };
            let mut opened = Vec::new();
            for (&key, outcome) in slice.iter().zip(self.note(done)) {
                match outcome {
                    Ok(partition) => {
                        opened.push((key, partition.queue));
                        self.served.extend((!partition.is_full).then(|| (key, Ok(Delivery::default()))));
                    }
                    Err(NOT_ENROLLED) if !is_informed => self.refuse(key, NO_COORDINATOR),
                    Err(refusal) => self.refuse(key, refusal),
                }
            }
            are_all_open &= opened.len() == wanted.len();
            session.subscription.lock().note_opened(&opened);
        }
        are_all_open
    }

    async fn run(&mut self, deadline: Instant) -> Result<(), Refusal> {
        let session = &self.turn.session;
        let mut epochs = session.next_epoch.subscribe();
        let mut late_reads = 0;
        if !self.broker.store.has_space_for_records() {
            sleep_until(deadline.min(Instant::now() + FULL_DISK_REST)).await;
        }
        while session.subscription.lock().has_any_open() && !self.turn.is_over() {
            let started_at = Instant::now();
            let is_due = deadline <= started_at || self.poll.min_bytes == 0;
            let (survey, lost, has_more) = self.survey();
            let (has_lost, has_prospects) = (!lost.is_empty(), survey.queues().len() > 0);
            let has_new_error = !self.open(&lost).await;

            let min_bytes = if is_due || has_more || has_new_error { 0 } else { self.poll.min_bytes };
            let offers = if has_prospects { self.read(survey, min_bytes).await } else { None };
            let has_read = offers.is_some();
            late_reads += usize::from(has_read && is_due);
            if offers.is_some_and(|(offers, has_left_some)| self.acquire(offers, has_left_some))
                || has_new_error
                || late_reads >= MAX_LATE_READS
            {
                return Ok(());
            }
            self.memory.holding.shrink(0);
            if has_more || has_read || has_lost || has_prospects && self.memory.was_refused() {
                tokio::task::yield_now().await;
                continue;
            }
            if is_due {
                return Ok(());
            }
            if has_prospects {
                sleep_until(deadline.min(started_at + MIN_REST)).await;
            }
            tokio::select! {
                () = session.watch.changed() => {}
                _ = epochs.changed() => {}
                () = self.broker.deposed() => return Ok(()),
                () = sleep_until(deadline) => {}
            }
        }
        let is_overtaken = self.turn.is_over() && session.next_epoch.borrow().is_some();
        if is_overtaken { Err(WRONG_EPOCH) } else { Ok(()) }
    }

    /// Also returns the partitions that must be opened again, and whether some that are ready were not looked at.
    fn survey(&self) -> (Survey, Vec<PartitionKey>, bool) {
        let (broker, holder) = (self.broker, &self.turn.session.holder);
        let mut subscription = self.turn.session.subscription.lock();
        let log = broker.store.lock();
        let premise =
            (broker.rules_under(&log, &holder.group), log.machine().shares.resets() + self.rights.revision());
        drop(log);
        let mut unseen = subscription.gather(premise);
        let ready = std::iter::from_fn(|| subscription.take_ready().inspect(|_| unseen -= 1));
        let survey = broker.survey_shares(holder, self.rights, ready, self.poll.ask.max_records);
        survey.queues().for_each(|queue| subscription.make_ready(queue));
        let lost = survey.lost.iter().filter_map(|&queue| subscription.note_lost(queue)).collect();
        (survey, lost, unseen > 0)
    }

    /// Reads on this thread if all of it is in memory and there is little of it. Also says whether the limit on
    /// bytes left any partition out.
    async fn read(&self, survey: Survey, min_bytes: usize) -> Option<(Offers, bool)> {
        let (max_bytes, partitions) = (self.poll.max_bytes.unwrap_or(1), survey.queues().len());
        let mut offers = match survey.read(min_bytes, max_bytes, Reach::Memory) {
            Ok(offers) if self.memory.keep(offers.as_ref().map_or(0, Offers::bytes)) => offers?,
            unkept => {
                drop(unkept);
                let max_bytes =
                    self.memory.reserve(max_bytes.min(read::MAX_READ_BYTES)).await.unwrap_or(max_bytes);
                let offers = Broker::off_runtime(move || survey.read(min_bytes, max_bytes, Reach::Disk))
                    .await
                    .expect("what may use the disk does not ask for it");
                let is_kept = self.memory.keep(offers.as_ref().map_or(0, Offers::bytes));
                offers.filter(|_| is_kept)?
            }
        };
        if let Some((log, wants)) = offers.ahead.take() {
            tokio::task::spawn_blocking(move || read::read_ahead(&log, &wants));
        }
        let has_left_some = offers.each.len() < partitions;
        Some((offers, has_left_some))
    }

    /// Says whether there is anything to tell.
    fn acquire(&mut self, offers: Offers, has_left_some: bool) -> bool {
        let turn = self.turn;
        let mut subscription = turn.session.subscription.lock();
        if turn.is_over() {
            return false;
        }
        if self.poll.max_bytes.is_none() {
            let refusal = Refusal(ResponseError::UnknownServerError, "The limit on bytes is negative.");
            let keys = offers.each.iter().filter_map(|offer| subscription.key_of(offer.queue));
            self.served.extend(keys.map(|key| (key, Err(refusal))));
            return true;
        }
        let deliveries = self.note(self.broker.acquire_shares(&turn.session.holder, &offers, self.poll.ask));
        if has_left_some {
            subscription.put_last(&offers.each.iter().map(|offer| offer.queue).collect());
        }
        let has_news = !deliveries.is_empty();
        let keyed = deliveries
            .into_iter()
            .filter_map(|(queue, delivery)| Some((subscription.key_of(queue)?, delivery)));
        self.served.extend(keyed);
        has_news
    }
}

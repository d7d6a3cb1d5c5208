//! Deleting and expiring groups and offsets. Each goes a slice at a time, with the lock free in between.

use std::time::Duration;

use kafka_protocol::ResponseError;
use tokio::task::coop::consume_budget;
use uuid::Uuid;

use super::ledger::LogLedger;
use crate::broker::{Broker, Pending};
use crate::groups::{Ledger, Sweep};

impl Broker {
    /// Deletes an empty group of any kind.
    pub async fn delete_group(&self, group: &str) -> Pending<Result<(), ResponseError>> {
        loop {
            self.pause().await;
            let slice = self.visit_group(group, |visit| visit.delete_group());
            match slice.value {
                Ok(false) => tokio::task::yield_now().await,
                Err(ResponseError::GroupIdNotFound) => {
                    let share = self.delete_share_group_everywhere(group).await;
                    return Pending { after: share.after.max(slice.after), ..share };
                }
                _ => return slice.map(|outcome| outcome.map(drop)),
            }
        }
    }

    /// Says how it went for each partition, unless the whole request is refused.
    pub async fn delete_offsets(
        &self,
        group: &str,
        mut partitions: &[(&str, i32)],
    ) -> Pending<Result<Vec<Result<(), ResponseError>>, ResponseError>> {
        let mut outcomes = Vec::new();
        loop {
            let done = self.visit_group(group, |visit| visit.delete_offsets(partitions)).map(|judged| {
                let judged = judged?;
                partitions = &partitions[judged.len()..];
                outcomes.extend(judged);
                Ok(())
            });
            if done.value.is_err() || partitions.is_empty() {
                return done.map(|outcome| outcome.map(|()| outcomes));
            }
            self.pause().await;
        }
    }

    /// Deletes offsets in topics that are about to be deleted, until the rest are few enough to go with them. In
    /// this order no offset outlives its topic, to be taken for one in a new topic of the same name.
    pub async fn shed_offsets(&self, doomed: &[Uuid]) {
        // Not `room`: a log that is full must not hold up the deletion that would help it.
        while let Some(slice) = self.shed_slice(doomed) {
            self.settle(slice).await;
        }
    }

    fn shed_slice(&self, doomed: &[Uuid]) -> Option<Pending<()>> {
        let mut log = self.store.lock();
        let state = log.machine();
        let names = doomed.iter().filter_map(|&id| Some(&*state.catalog.topic_by_id(id)?.name)).collect();
        let tombstones = state.groups.excess_tombstones(&names)?;
        LogLedger { log: &mut log, now: self.now() }.write(tombstones);
        Some(Pending { value: (), after: log.end() })
    }

    pub(super) async fn expire_offsets(&self) {
        loop {
            tokio::time::sleep(Duration::from_millis(self.settings.groups.offsets_check_interval_ms)).await;
            let groups: Vec<_> = self.store.lock().machine().groups.ids().collect();
            for group in groups {
                let (mut sweep, mut has_more) = (Sweep::default(), true);
                while has_more && self.check_space().is_ok() {
                    self.pause().await;
                    has_more = self.visit_group(&group, |visit| visit.sweep(&mut sweep)).value;
                }
            }
        }
    }

    /// Lets the log catch up, and now and then other tasks run.
    async fn pause(&self) {
        self.store.room().await;
        consume_budget().await;
    }
}

//! Deleting and expiring groups and offsets. Each goes a slice at a time, with the lock free in between.

use std::time::Duration;

use kafka_protocol::ResponseError;
use tokio::task::coop::consume_budget;

use crate::broker::{Broker, Pending};
use crate::groups::Sweep;

/// The most partitions of a request that are looked at in one hold of the lock.
const SLICE_PARTITIONS: usize = 32_768;

impl Broker {
    /// Deletes an empty group of any kind.
    pub async fn delete_group(&self, group: &str) -> Pending<Result<(), ResponseError>> {
        loop {
            self.pause().await;
            let slice = self.visit_group(group, |visit| visit.delete_group());
            match slice.value {
                Ok(false) => tokio::task::yield_now().await,
                Err(ResponseError::GroupIdNotFound) => {
                    let share = self.delete_share_group(group);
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
            let slice;
            (slice, partitions) = partitions.split_at(partitions.len().min(SLICE_PARTITIONS));
            let done = self
                .visit_group(group, |visit| visit.delete_offsets(slice))
                .map(|judged| judged.map(|judged| outcomes.extend(judged)));
            if done.value.is_err() || partitions.is_empty() {
                return done.map(|outcome| outcome.map(|()| outcomes));
            }
            self.pause().await;
        }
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

//! Matches the groups' patterns against topics, a page at a time, on neither the lock nor a runtime thread.

use std::time::{Duration, Instant};

use crate::broker::{Broker, Sequencer};
use crate::groups::Page;

/// After this a slow pattern gives way to the next.
const TURN: Duration = Duration::from_millis(50);

impl Broker {
    pub(super) async fn search_topics(&self) {
        loop {
            self.store.room().await;
            let Some(mut page) = self.take_page() else {
                self.coordinator.search_due.notified().await;
                continue;
            };
            let has_acls = self.authorizer.acls().is_some();
            let page = Broker::off_runtime(move || {
                let started = Instant::now();
                page.read(has_acls, || started.elapsed() < TURN);
                page
            })
            .await;
            let group = page.group.clone();
            let _ = self.visit_group(&group, |visit| visit.return_page(page));
        }
    }

    fn take_page(&self) -> Option<Page> {
        let mut log = self.store.lock();
        let state = log.machine_mut();
        state.groups.take_page(&state.catalog)
    }

    /// For whoever may have added a pattern or changed a topic.
    pub(in crate::broker) fn wake_search(&self, log: &Sequencer<'_>) {
        if log.machine().groups.has_page() {
            self.coordinator.search_due.notify_one();
        }
    }
}

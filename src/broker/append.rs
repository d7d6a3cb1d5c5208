//! Appending a client's batch: the checks that need the sequencer.

use std::sync::Arc;
use std::time::Duration;

use super::{Broker, Sequencer};
use crate::batch::{Batch, Offset, Timing};
use crate::producers::Verdict;
use crate::store::{Notes, QueueId};

const PRODUCER_SWEEP_INTERVAL: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Appended {
    pub base_offset: Offset,
    /// The batch's largest timestamp as stored.
    pub timestamp_ms: i64,
    pub is_duplicate: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum AppendError {
    #[error("The batch is out of order: sequence {expected} was expected.")]
    OutOfOrder { expected: i32 },
    #[error("The producer's epoch is older than {epoch}, which has written here.")]
    Fenced { epoch: i16 },
    #[error("The producer has a transaction open in this partition, and the batch is not part of it.")]
    NotTransactional,
    #[error("The broker has no room to remember another producer; see producer.state.max.bytes.")]
    TooManyProducers,
    #[error("The broker's disk is nearly full. Writes resume once retention or a deletion has freed space.")]
    DiskFull,
}

impl Broker {
    /// Appends a validated batch to a queue that exists, unless it is there already. A transactional one must
    /// have been verified. Whatever the result, it may be told only once the log is committed up to its end.
    pub fn append(
        &self,
        log: &mut Sequencer<'_>,
        queue: QueueId,
        batch: Batch<'_>,
        notes: Notes<'_>,
        now_ms: i64,
    ) -> Result<Appended, AppendError> {
        let live_since_ms = log.machine().producers_live_since_ms(log.time_ms(now_ms));
        match log.queue_state(queue).check(batch, live_since_ms) {
            Verdict::AppendFirst if log.queue_state_bytes() >= self.settings.producer_state_max_bytes => {
                Err(AppendError::TooManyProducers)
            }
            Verdict::Append | Verdict::AppendFirst if !log.has_space_for(batch.bytes().len()) => {
                Err(AppendError::DiskFull)
            }
            Verdict::Append | Verdict::AppendFirst => {
                let base_offset = log.append(queue, batch.bytes(), notes, now_ms);
                self.traffic.produced_bytes.inc_by(batch.bytes().len() as u64);
                self.traffic.produced_records.inc_by(batch.record_count() as u64);
                if matches!(notes.marks.timing, Timing::Due(_)) {
                    self.delays.appended.notify_one();
                }
                Ok(Appended { base_offset, timestamp_ms: batch.max_timestamp_ms(), is_duplicate: false })
            }
            Verdict::Duplicate { base_offset, timestamp_ms } => {
                Ok(Appended { base_offset, timestamp_ms, is_duplicate: true })
            }
            Verdict::OutOfOrder { expected } => Err(AppendError::OutOfOrder { expected }),
            Verdict::Fenced { epoch } => Err(AppendError::Fenced { epoch }),
            Verdict::NotTransactional => Err(AppendError::NotTransactional),
        }
    }

    /// A queue sheds its expired producers as new ones arrive. Idle queues keep theirs, and are visited
    /// only when memory for producers is running out.
    pub(super) async fn expire_producers(self: Arc<Self>) {
        loop {
            tokio::time::sleep(PRODUCER_SWEEP_INTERVAL).await;
            if self.store.lock().queue_state_bytes() >= self.settings.producer_state_max_bytes / 4 * 3 {
                let live_since_ms = self.store.lock().machine().producers_live_since_ms(self.clock.wall_ms());
                let store = self.store.clone();
                Self::off_runtime(move || {
                    store.sweep_queue_states(|producers| producers.expire(live_since_ms))
                })
                .await;
            }
        }
    }
}

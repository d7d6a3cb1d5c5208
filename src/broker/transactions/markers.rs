//! Ending a transaction in the queues that took part in it.

use kafka_protocol::ResponseError;

use crate::batch::{Marker, Outcome, set_max_timestamp};
use crate::broker::{Broker, Sequencer, groups};
use crate::store::{Outgoing, QueueId};

/// Appends a marker to each of these queues that still exists. No queue may be named twice.
///
/// After a crash a queue may get its marker again. That ends nothing, since its producer cannot begin another
/// transaction before this one is complete.
///
/// Returns false, with no marker written, if the transaction has more offsets than one step ends.
#[must_use]
pub(super) fn append(log: &mut Sequencer<'_>, marker: Marker, queues: &[QueueId], now_ms: i64) -> bool {
    let of_groups: Vec<_> = queues.iter().copied().filter(|queue| queue.is_group()).collect();
    if !of_groups.is_empty() && !groups::end_transaction(log, &of_groups, marker, now_ms) {
        return false;
    }
    let time_ms = log.time_ms(now_ms);
    let (batch, mut unit) = (marker.encode(time_ms), Vec::new());
    for &queue in queues {
        if let Some(topic) =
            log.machine().catalog.topic_of(queue).filter(|it| !it.is_internal() && !it.config.role.is_view())
        {
            let mut batch = batch.clone();
            if topic.config.log_append_time {
                set_max_timestamp(&mut batch, time_ms, true);
            }
            if marker.outcome == Outcome::Abort {
                let aborted = log.queue_state(queue).aborting(marker.producer_id, log.queue_end(queue));
                unit.extend(aborted.map(|aborted| Outgoing::plain(queue.aborts(), aborted.encode(time_ms))));
            }
            unit.push(Outgoing::plain(queue, batch));
        }
    }
    log.append_unit(&unit, now_ms);
    true
}

impl Broker {
    /// Appends a marker that someone else has decided on, as an operator does to end a transaction that hangs.
    pub fn append_marker(
        &self,
        log: &mut Sequencer<'_>,
        marker: Marker,
        queue: QueueId,
        now_ms: i64,
    ) -> Result<(), ResponseError> {
        let live_since_ms = log.machine().producers_live_since_ms(log.time_ms(now_ms));
        let producers = log.queue_state(queue);
        match producers.describe(marker.producer_id, live_since_ms) {
            _ if marker.producer_id < 0 || marker.epoch < 0 => return Err(ResponseError::UnknownServerError),
            Some(known) if marker.epoch < known.epoch => return Err(ResponseError::InvalidProducerEpoch),
            Some(known) if marker.coordinator_epoch < known.coordinator_epoch => {
                return Err(ResponseError::TransactionCoordinatorFenced);
            }
            None if log.queue_state_bytes() >= self.settings.producer_state_max_bytes => {
                return Err(ResponseError::KafkaStorageError);
            }
            _ if !self.store.has_space_for_records() => return Err(ResponseError::KafkaStorageError),
            _ => {}
        }
        // Each retry takes another step.
        append(log, marker, &[queue], now_ms).then_some(()).ok_or(ResponseError::RequestTimedOut)
    }
}

//! Delivering delayed records when they are due. One task does it for all delay topics, in short steps.

mod parcel;

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use self::parcel::Parcel;
use super::Broker;
use crate::batch::{Offset, Timing};
use crate::delay::Agenda;
use crate::store::read::search::records_beside;
use crate::store::read::{MAX_READ_BYTES, Want, read_ahead};
use crate::store::{SeenTimers, StoreError, Timer};

/// What one step delivers at most, beyond its first record.
const MAX_STEP_RECORDS: usize = 4096;
const MAX_STEP_BYTES: usize = 2 << 20;
/// How long a step reads for the records that are due, and then how long for those that will be.
const MAX_READING_MS: i64 = 20;
const MAX_READING_AHEAD_MS: i64 = 10;
/// Records that are due within this time of each other share a unit.
const TICK: Duration = Duration::from_millis(5);
/// Due times are on the wall clock, which may jump while the task sleeps.
const MAX_SLEEP_MS: i64 = 1000;
const FULL_DISK_PAUSE_MS: i64 = 250;
const FAILURE_PAUSE: Duration = Duration::from_secs(5);
/// A disk that fails a read is given this long to come round, and then not again until it has failed none for a
/// while. So bad sectors hold up deliveries once, and not once for each record in them.
const BAD_SECTOR_PATIENCE_MS: i64 = 8000;
const BAD_SECTOR_MEMORY_MS: i64 = 60_000;

#[derive(Default)]
pub(super) struct Delays {
    state: Mutex<(Agenda, SeenTimers)>,
    /// A delayed record was appended.
    pub appended: Notify,
    /// When the first and the last of the recent reads failed, on the steady clock.
    bad_sectors_ms: Mutex<Option<(i64, i64)>>,
}

impl Delays {
    /// Notes a read that failed, and says whether to give up on it.
    fn note_bad_sector(&self, now_ms: i64) -> bool {
        let recent = &mut *self.bad_sectors_ms.lock();
        let ongoing = recent.filter(|(_, last_ms)| now_ms - last_ms < BAD_SECTOR_MEMORY_MS);
        let first_ms = ongoing.map_or(now_ms, |(first_ms, _)| first_ms);
        *recent = Some((first_ms, now_ms));
        now_ms - first_ms >= BAD_SECTOR_PATIENCE_MS
    }
}

/// When the next step is due.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NextDelivery {
    /// There is a backlog.
    Now,
    At(i64),
    /// No record is pending.
    Never,
}

impl Broker {
    /// Takes one step. May wait for the disk.
    pub fn deliver_due(&self) -> Result<NextDelivery, StoreError> {
        let (agenda, seen) = &mut *self.delays.state.lock();
        let (store, now_ms) = (&*self.store, self.clock.wall_ms());
        let survey = store.survey_timers(now_ms)?;
        let cursor = store.lock().machine().delays.cursor();
        agenda.pass(cursor);
        survey.visit(store, (cursor, seen), |timer| agenda.offer(timer, now_ms))?;
        *seen = survey.seen();
        agenda.refill(now_ms, |from, each| survey.visit(store, (from, &SeenTimers::default()), each))?;

        let due_end = Timer::first_at(survey.horizon_ms);
        let end = self.read_due(agenda, cursor..due_end.min(agenda.end()))?;
        let due: Vec<_> = agenda.from(cursor).take_while(|(timer, _)| *timer < end).collect();
        if !due.is_empty() {
            let records = due.into_iter().filter_map(|(timer, content)| Some((timer, content.ok()??)));
            match Parcel::pack(self, records.collect(), end).send(self) {
                Ok(()) => agenda.pass(end),
                Err(parcel::Refusal::Outdated) => return Ok(NextDelivery::Now),
                Err(parcel::Refusal::DiskFull) => return Ok(NextDelivery::At(now_ms + FULL_DISK_PAUSE_MS)),
            }
        }
        if end < due_end {
            return Ok(NextDelivery::Now);
        }
        let until_ms = self.clock.steady_ms() + MAX_READING_AHEAD_MS;
        while let Some((timer, _)) = agenda.next_to_read().filter(|(_, read_ms)| *read_ms <= now_ms) {
            if self.clock.steady_ms() >= until_ms {
                return Ok(NextDelivery::Now);
            }
            self.read_delayed(agenda, timer)?;
        }
        Ok(agenda
            .next_ms()
            .into_iter()
            .chain(survey.lacking_ms)
            .min()
            .map_or(NextDelivery::Never, NextDelivery::At))
    }

    /// Reads the records of as many of these timers as one step delivers, and returns where that ends.
    fn read_due(&self, agenda: &mut Agenda, timers: std::ops::Range<Timer>) -> Result<Timer, StoreError> {
        let until_ms = self.clock.steady_ms() + MAX_READING_MS;
        let (mut from, mut records, mut bytes) = (timers.start, 0, 0);
        loop {
            let Some((timer, content)) = agenda.from(from).next().filter(|(timer, _)| *timer < timers.end)
            else {
                return Ok(timers.end);
            };
            match content {
                _ if records >= MAX_STEP_RECORDS || bytes >= MAX_STEP_BYTES => return Ok(timer),
                Err(()) if records > 0 && self.clock.steady_ms() >= until_ms => return Ok(timer),
                Err(()) => self.read_delayed(agenda, timer)?,
                Ok(content) => {
                    (records, bytes) = (records + 1, bytes + content.map_or(0, |it| it.bytes.len()));
                    from = Timer { offset: Offset::next(timer.offset), ..timer };
                }
            }
        }
    }

    /// A damaged or unreadable record is passed over, since it would hold up all others, unless a peer may yet mend
    /// it. Any other failure is tried again.
    fn read_delayed(&self, agenda: &mut Agenda, wanted: Timer) -> Result<(), StoreError> {
        let announced = agenda.announce(wanted);
        let (log, queue, ahead) = self.store.lock_then(|log| {
            let want = |Timer { queue, offset, .. }| Want {
                queue: log.queue(queue).up_to(offset.next()),
                from: offset,
                max_bytes: MAX_READ_BYTES,
            };
            let ahead: Vec<_> = announced.into_iter().map(want).collect();
            (log.log(), log.queue(wanted.queue), ahead)
        });
        // Records that have waited long lie cold and scattered, and one read at a time could not keep up.
        read_ahead(&log, &ahead);
        if !(queue.start()..queue.end()).contains(&wanted.offset) {
            agenda.give_up(wanted);
            return Ok(());
        }
        let read = records_beside(&log, &queue, wanted.offset, |record, timing| {
            if let Timing::Due(schedule) = timing {
                agenda.keep(
                    Timer { due_ms: schedule.due_ms(record), offset: record.offset, ..wanted },
                    record,
                    wanted,
                );
            }
        });
        let lost = |why: &dyn Display| {
            tracing::error!(queue = %wanted.queue, offset = %wanted.offset, "a delayed record is lost: {why}");
        };
        match read {
            Ok(true) => {}
            Ok(false) => lost(&"its batch is not in the log"),
            Err(error) if self.store.awaits_mending(&error) => return Err(StoreError::Interrupted),
            Err(error) if error.is_damage() => lost(&error),
            Err(error) if error.is_bad_sector() && self.delays.note_bad_sector(self.clock.steady_ms()) => {
                lost(&error)
            }
            Err(error) => return Err(error),
        }
        agenda.give_up(wanted);
        Ok(())
    }

    pub(super) async fn deliver_delayed(self: Arc<Self>) {
        let mut was_behind = false;
        loop {
            self.store.room().await;
            let now_ms = self.clock.wall_ms();
            let behind_ms = self.store.lock().time_ms(now_ms) - now_ms;
            if !std::mem::replace(&mut was_behind, behind_ms > MAX_SLEEP_MS) && was_behind {
                tracing::warn!(
                    behind_ms,
                    "the clock has gone back, and new delayed records wait until it catches up"
                );
            }
            let broker = self.clone();
            let wait_ms = match Self::off_runtime(move || broker.deliver_due()).await {
                Ok(NextDelivery::Now) => continue,
                Ok(NextDelivery::At(at_ms)) => Some(at_ms.saturating_sub(self.clock.wall_ms())),
                Ok(NextDelivery::Never) => None,
                // An index is being rebuilt or has no room, or a segment is being mended.
                Err(StoreError::Interrupted) => Some(FULL_DISK_PAUSE_MS),
                Err(error) => {
                    tracing::error!("delayed records cannot be delivered for now: {error}");
                    sleep(FAILURE_PAUSE).await;
                    continue;
                }
            };
            let wait =
                wait_ms.map_or(Duration::MAX, |ms| Duration::from_millis(ms.clamp(0, MAX_SLEEP_MS) as u64));
            let _ = tokio::join!(sleep(TICK), timeout(wait, self.delays.appended.notified()));
        }
    }
}

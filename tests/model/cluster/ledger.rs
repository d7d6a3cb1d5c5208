//! What clients write, what they were told, and the checks of each log against that.

use std::collections::BTreeMap;

use fastrand::Rng;
use trunkline::unstable::batch::{Batch, Builder, Epoch, Marking, Marks, Offset};
use trunkline::unstable::broker::Broker;
use trunkline::unstable::store::read::{self, Reach, Want};
use trunkline::unstable::store::{EpochStart, Position, QueueId};
use uuid::Uuid;

use crate::model::reader::NO_LIMITS;
use crate::model::served::split;

pub const LOST: &str = "an acknowledged record is lost";
pub const TWO_MASTERS: &str = "two masters commit";

const TOPIC: &str = "ledger";
/// Of its partitions, these keep all their records. The last is trimmed, to give the cleaner work.
const KEPT: i32 = 2;

pub struct Unacknowledged {
    epoch: Epoch,
    pub end: Position,
    place: (i32, Offset),
    /// A record's number is its timestamp.
    number: i64,
}

#[derive(Default)]
pub struct Ledger {
    /// The number of each record that was acknowledged, or that a node would have let a consumer see.
    records: BTreeMap<(i32, Offset), i64>,
    written: i64,
    pub acknowledged: u64,
    masters: BTreeMap<Epoch, i32>,
    /// The epoch table of the latest master that has served.
    lineage: Vec<EpochStart>,
}

fn queue(broker: &Broker, partition: i32) -> Option<QueueId> {
    broker.read_catalog(|catalog| catalog.topic(TOPIC)?.queue(partition)).value
}

/// All that a consumer could read. `None` if the disk has failed.
pub fn visible(broker: &Broker) -> Option<BTreeMap<(i32, Offset), i64>> {
    let mut records = BTreeMap::new();
    for (partition, id) in (0..KEPT).filter_map(|partition| Some((partition, queue(broker, partition)?))) {
        let (queue, log) = broker.store.lock_then(|log| (log.queue(id), log.log()));
        let want = Want { queue, from: Offset(0), max_bytes: usize::MAX };
        let read = read::read(&log, &[want], NO_LIMITS, Reach::Disk).unwrap().unwrap().remove(0);
        // A read that fails after its first batch gives what it has.
        if read.error.is_some() || read.is_partial {
            return None;
        }
        let bytes = read.parts.concat();
        records
            .extend(split(&bytes).map(|batch| ((partition, batch.base_offset()), batch.max_timestamp_ms())));
    }
    Some(records)
}

impl Ledger {
    /// Appends something on a master.
    pub fn write(&mut self, broker: &Broker, rng: &mut Rng, now_ms: i64) -> Option<Unacknowledged> {
        let partition = rng.i32(0..=KEPT);
        let Some(id) = queue(broker, partition) else {
            let _ = broker.change_catalog(|catalog| {
                let mut plan = catalog.plan(usize::MAX);
                let config = [("retention.ms".to_owned(), "-1".to_owned())].into();
                plan.create_topic(Uuid::from_u128(rng.u128(..)), TOPIC, KEPT + 1, config).unwrap();
                ((), plan.into_records())
            });
            return None;
        };
        self.written += 1;
        let mut builder = Builder::new(0);
        builder.push_record(self.written, None, Some(&vec![rng.u8(..); rng.usize(..200)]), &[]);
        let bytes = builder.finish();
        let (batch, mut log) = (Batch::parse(&bytes).unwrap(), broker.store.lock());
        let marks = Marks::of(batch, Marking::default(), now_ms).unwrap().into();
        let offset = broker.append(&mut log, id, batch, marks, now_ms).unwrap().base_offset;
        if partition == KEPT {
            if rng.u8(..4) == 0 {
                log.trim([(id, offset)], now_ms);
            }
            return None;
        }
        Some(Unacknowledged {
            epoch: log.epoch(),
            end: log.end(),
            place: (partition, offset),
            number: self.written,
        })
    }

    pub fn acknowledge(&mut self, write: Unacknowledged) {
        // A deposed master may be late with an answer, but only for what its successor has too.
        if let Some(later) = self.lineage.iter().position(|it| it.epoch > write.epoch) {
            let is_inherited = self.lineage[..later].last().is_some_and(|it| it.epoch == write.epoch)
                && write.end <= self.lineage[later].position;
            assert!(
                is_inherited,
                "{TWO_MASTERS}: those of epochs {} and {}",
                write.epoch, self.lineage[later].epoch
            );
        }
        self.acknowledged += 1;
        self.see([(write.place, write.number)]);
    }

    pub fn see(&mut self, records: impl IntoIterator<Item = ((i32, Offset), i64)>) {
        for (place, number) in records {
            let known = *self.records.entry(place).or_insert(number);
            assert_eq!(known, number, "{LOST}: {place:?} has held two records");
        }
    }

    pub fn welcome_master(&mut self, node: i32, epoch: Epoch, broker: &Broker) {
        assert_eq!(*self.masters.entry(epoch).or_insert(node), node, "{TWO_MASTERS} in epoch {epoch}");
        if self.lineage.last().is_none_or(|latest| latest.epoch < epoch) {
            self.lineage = broker.epochs();
            visible(broker).into_iter().for_each(|records| self.check_whole(node, records));
        }
    }

    pub fn check_whole(&mut self, node: i32, records: BTreeMap<(i32, Offset), i64>) {
        let missing = self.records.keys().find(|place| !records.contains_key(place));
        assert!(missing.is_none(), "{LOST}: node {node} lacks {missing:?}");
        self.see(records);
    }
}

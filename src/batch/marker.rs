//! The control batch that ends a transaction in one partition. It takes one offset, and clients read it.

use bytes::Buf;

use super::header::attribute;
use super::{Batch, Builder};

const VERSION: i16 = 0;

/// How a transaction ends. The discriminant is the type of its marker.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Abort = 0,
    Commit = 1,
}

impl Outcome {
    pub fn of(commits: bool) -> Outcome {
        if commits { Outcome::Commit } else { Outcome::Abort }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Marker {
    pub producer_id: i64,
    pub epoch: i16,
    pub outcome: Outcome,
    pub coordinator_epoch: i32,
}

impl Marker {
    pub fn encode(&self, timestamp_ms: i64) -> Vec<u8> {
        let key = [VERSION.to_be_bytes(), (self.outcome as i16).to_be_bytes()].concat();
        let value = [&VERSION.to_be_bytes()[..], &self.coordinator_epoch.to_be_bytes()].concat();
        let builder = Builder::new(timestamp_ms).producer(self.producer_id, self.epoch, -1);
        let mut builder = builder.attributes(attribute::TRANSACTIONAL | attribute::CONTROL);
        builder.push(Some(&key), Some(&value));
        builder.finish()
    }

    /// `None` for any batch that is not a marker.
    pub fn of(batch: Batch<'_>) -> Option<Marker> {
        let records = batch.is_control().then(|| batch.records().ok())??;
        let record = records.iter().next()?.ok()?;
        let outcome = match record.key?.get(2..)?.try_get_i16().ok()? {
            0 => Outcome::Abort,
            1 => Outcome::Commit,
            _ => return None,
        };
        let coordinator_epoch = record.value?.get(2..)?.try_get_i32().ok()?;
        Some(Marker {
            producer_id: batch.producer_id(),
            epoch: batch.producer_epoch(),
            outcome,
            coordinator_epoch,
        })
    }
}

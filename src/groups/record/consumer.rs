//! The values of a consumer group's records. All are at version 0.

use std::sync::Arc;

use bytes::{Buf, BufMut, Bytes};
use uuid::Uuid;

use super::compact::*;
use super::fixed::finish;
use super::{Key, MAX_STRING_BYTES, RecordError};
use crate::groups::consumer::{ClassicTerms, Holding, Names, Progress, Stamp, Terms};
use crate::groups::partitions::Run;
use crate::groups::{Partitions, Protocol};

const VERSION: i16 = 0;

pub trait Value: Sized {
    fn put(&self, out: &mut Vec<u8>);
    fn take(input: &mut &[u8]) -> Result<Self, RecordError>;

    fn encode(&self) -> Option<Vec<u8>> {
        let mut out = VERSION.to_be_bytes().to_vec();
        self.put(&mut out);
        Some(out)
    }

    fn decode(key: Key<'_>, value: Option<&[u8]>) -> Result<Option<Self>, RecordError> {
        let Some(mut input) = value else { return Ok(None) };
        let version = input.try_get_i16()?;
        if version != VERSION {
            return Err(RecordError::UnknownVersion { record_type: key.record_type(), version });
        }
        let decoded = Self::take(&mut input)?;
        finish(input, Some(decoded))
    }
}

impl Value for Stamp {
    fn put(&self, out: &mut Vec<u8>) {
        out.put_i32(self.epoch);
        put_tags(out, (self.mark != 0).then_some(&self.mark.to_be_bytes()));
    }

    fn take(input: &mut &[u8]) -> Result<Stamp, RecordError> {
        let epoch = input.try_get_i32()?;
        Ok(Stamp { epoch, mark: take_tags(input)?.map_or(Ok(0), |mut field| field.try_get_i64())? })
    }
}

impl Value for Terms {
    fn put(&self, out: &mut Vec<u8>) {
        put_text(out, self.instance_id.as_deref());
        put_text(out, self.rack_id.as_deref());
        put_text(out, Some(&self.client_id));
        put_text(out, Some(&self.client_host));
        put_names(out, &self.topics);
        put_text(out, Some(&self.pattern));
        out.put_i32(self.rebalance_timeout_ms);
        put_text(out, self.assignor.as_deref());
        // Kafka takes a member without this field for a classic one, so a null is written too.
        let mut field = vec![self.classic.is_some().into()];
        if let Some(classic) = &self.classic {
            field.put_i32(classic.session_timeout_ms);
            put_length(&mut field, classic.protocols.len());
            for protocol in &classic.protocols {
                put_text(&mut field, Some(&protocol.name));
                put_bytes(&mut field, &protocol.metadata);
                put_tags(&mut field, None);
            }
            put_tags(&mut field, None);
        }
        put_tags(out, Some(&field));
    }

    fn take(input: &mut &[u8]) -> Result<Terms, RecordError> {
        Ok(Terms {
            instance_id: take_optional_text(input)?.map(stored).transpose()?,
            rack_id: take_optional_text(input)?.map(Arc::from),
            client_id: stored(take_text(input)?)?,
            client_host: stored(take_text(input)?)?,
            topics: take_names(input)?,
            pattern: stored(take_text(input)?)?,
            rebalance_timeout_ms: input.try_get_i32()?,
            assignor: take_optional_text(input)?.map(Arc::from),
            classic: match take_tags(input)? {
                Some([1, field @ ..]) => Some(take_classic(&mut &*field)?),
                _ => None,
            },
        })
    }
}

fn take_classic(input: &mut &[u8]) -> Result<ClassicTerms, RecordError> {
    let session_timeout_ms = input.try_get_i32()?;
    let mut protocols = Vec::new();
    for _ in 0..take_length(input)? {
        let name = stored(take_text(input)?)?;
        protocols.push(Protocol { name, metadata: Bytes::copy_from_slice(take_bytes(input)?) });
        take_tags(input)?;
    }
    if protocols.is_empty() {
        return Err(RecordError::Malformed("a classic member has no protocol"));
    }
    Ok(ClassicTerms { session_timeout_ms, protocols })
}

/// A string that may go into a key, or into a classic group's record.
fn stored(text: &str) -> Result<Arc<str>, RecordError> {
    (text.len() <= MAX_STRING_BYTES)
        .then(|| text.into())
        .ok_or(RecordError::Malformed("a string is too long"))
}

/// A member's target.
impl Value for Partitions {
    fn put(&self, out: &mut Vec<u8>) {
        put_partitions(out, self, false);
        put_tags(out, None);
    }

    fn take(input: &mut &[u8]) -> Result<Partitions, RecordError> {
        let partitions = take_partitions(input)?;
        take_tags(input).map(|_| partitions)
    }
}

impl Value for Holding {
    fn put(&self, out: &mut Vec<u8>) {
        out.put_i32(self.epoch);
        out.put_i32(self.previous_epoch);
        out.put_u8(self.progress as u8);
        put_partitions(out, &self.assigned, true);
        put_partitions(out, &self.revoking, true);
        put_tags(out, None);
    }

    fn take(input: &mut &[u8]) -> Result<Holding, RecordError> {
        let holding = Holding {
            epoch: input.try_get_i32()?,
            previous_epoch: input.try_get_i32()?,
            progress: *[Progress::Stable, Progress::Revoking, Progress::Awaiting]
                .get(usize::from(input.try_get_u8()?))
                .ok_or(RecordError::Malformed("a member's state is unknown"))?,
            assigned: take_partitions(input)?,
            revoking: take_partitions(input)?,
        };
        take_tags(input).map(|_| holding)
    }
}

/// The topics that a pattern matches. Kafka notes when it looked, which we have no use for.
impl Value for Names {
    fn put(&self, out: &mut Vec<u8>) {
        put_names(out, self);
        out.put_bytes(0, 16);
        put_tags(out, None);
    }

    fn take(input: &mut &[u8]) -> Result<Names, RecordError> {
        let names = take_names(input)?;
        input.try_get_u128()?;
        take_tags(input).map(|_| names)
    }
}

fn put_names(out: &mut Vec<u8>, names: &Names) {
    put_length(out, names.iter().len());
    names.iter().for_each(|name| put_text(out, Some(name)));
}

fn take_names(input: &mut &[u8]) -> Result<Names, RecordError> {
    (0..take_length(input)?).map(|_| take_text(input).map(Arc::from)).collect()
}

fn put_partitions(out: &mut Vec<u8>, partitions: &Partitions, with_epochs: bool) {
    put_length(out, partitions.by_topic().count());
    let mut epochs = Vec::new();
    for runs in partitions.by_topic() {
        let count = runs.iter().map(Run::count).sum::<u64>() as usize;
        out.put_slice(runs[0].topic.as_bytes());
        put_length(out, count);
        epochs.clear();
        put_length(&mut epochs, count);
        for run in runs {
            (run.start..run.end).for_each(|partition| out.extend_from_slice(&partition.to_be_bytes()));
            if with_epochs {
                epochs.extend(run.epoch.to_be_bytes().repeat(run.count() as usize));
            }
        }
        put_tags(out, with_epochs.then_some(&epochs));
    }
}

fn take_partitions(input: &mut &[u8]) -> Result<Partitions, RecordError> {
    let mut topics = Vec::new();
    for _ in 0..take_length(input)? {
        let (topic, numbers) = (Uuid::from_u128(input.try_get_u128()?), take_numbers(input)?);
        let epochs = take_tags(input)?.map_or(Ok(&[][..]), |mut field| take_numbers(&mut field))?;
        topics.push((topic, numbers, epochs));
    }
    let runs = topics.into_iter().flat_map(|(topic, numbers, epochs)| {
        numbers.iter().enumerate().map(move |(index, number)| Run {
            epoch: epochs.get(index).map_or(0, |epoch| i32::from_be_bytes(*epoch)),
            ..Run::single(topic, i32::from_be_bytes(*number))
        })
    });
    Ok(runs.collect())
}

fn take_numbers<'a>(input: &mut &'a [u8]) -> Result<&'a [[u8; 4]], RecordError> {
    let size_bytes = take_length(input)?.saturating_mul(4);
    Ok(input.split_off(..size_bytes).ok_or(super::CUT_SHORT)?.as_chunks().0)
}

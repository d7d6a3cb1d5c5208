//! The subscriptions and assignments that classic consumers put inside JoinGroup and SyncGroup.
//!
//! The classic protocol passes them on unread. They are read only to tell which topics a group uses, and where
//! classic members meet the consumer protocol. A later version only adds fields at the end.

use bytes::{Buf, BufMut};

use super::record::RecordError;
use super::record::fixed::{put_count, put_string, take_nullable, take_string};
use super::{Partitions, Topics};

/// The protocol type of groups that use these formats.
pub(super) const CONSUMER_PROTOCOL: &str = "consumer";

const LATEST_VERSION: i16 = 3;

pub(super) struct Subscription<'a> {
    pub topics: Vec<&'a str>,
    pub owned: Partitions,
    pub rack: Option<&'a str>,
}

pub fn subscribed_topics(mut bytes: &[u8]) -> Option<Vec<&str>> {
    take_version(&mut bytes).ok()?;
    take_topics(&mut bytes).ok().map(|(topics, _)| topics)
}

pub(super) fn subscription<'a>(
    mut bytes: &'a [u8],
    catalog: &dyn Topics,
) -> Result<Subscription<'a>, RecordError> {
    let version = take_version(&mut bytes)?;
    let (topics, _) = take_topics(&mut bytes)?;
    let owned = if version >= 1 { take_partitions(&mut bytes, catalog)? } else { Partitions::default() };
    if version >= 2 {
        bytes.try_get_i32()?;
    }
    let rack = if version >= 3 { take_nullable(&mut bytes)? } else { None };
    Ok(Subscription { topics, owned, rack: rack.filter(|rack| !rack.is_empty()) })
}

/// The partitions, and whether the assignor added data of its own.
pub(super) fn assignment(mut bytes: &[u8], catalog: &dyn Topics) -> Result<(Partitions, bool), RecordError> {
    if bytes.is_empty() {
        return Ok((Partitions::default(), false));
    }
    take_version(&mut bytes)?;
    Ok((take_partitions(&mut bytes, catalog)?, !take_user_data(&mut bytes)?.is_empty()))
}

/// An assignment in the version that the member's subscription has.
pub(super) fn encode_assignment(
    partitions: &Partitions,
    mut subscription: &[u8],
    catalog: &dyn Topics,
) -> Vec<u8> {
    let topics: Vec<_> = partitions
        .topics()
        .filter_map(|(id, numbers)| Some((catalog.name(id)?, Vec::from_iter(numbers))))
        .collect();
    let mut bytes = Vec::new();
    bytes.put_i16(take_version(&mut subscription).unwrap_or(0).min(LATEST_VERSION));
    put_count(&mut bytes, topics.len());
    for (name, numbers) in topics {
        put_string(&mut bytes, name);
        put_count(&mut bytes, numbers.len());
        numbers.into_iter().for_each(|number| bytes.put_i32(number));
    }
    bytes.put_i32(-1);
    bytes
}

fn take_version(input: &mut &[u8]) -> Result<i16, RecordError> {
    Some(input.try_get_i16()?)
        .filter(|version| *version >= 0)
        .ok_or(RecordError::Malformed("a negative version"))
}

/// With the user data that follows them.
fn take_topics<'a>(input: &mut &'a [u8]) -> Result<(Vec<&'a str>, &'a [u8]), RecordError> {
    let topics = (0..input.try_get_u32()?).map(|_| take_string(input)).collect::<Result<_, _>>()?;
    Ok((topics, take_user_data(input)?))
}

fn take_user_data<'a>(input: &mut &'a [u8]) -> Result<&'a [u8], RecordError> {
    let length = usize::try_from(input.try_get_i32()?).unwrap_or(0);
    input.split_off(..length).ok_or(RecordError::Malformed("user data is cut short"))
}

/// Leaves out those that do not exist.
fn take_partitions(input: &mut &[u8], catalog: &dyn Topics) -> Result<Partitions, RecordError> {
    let mut partitions = Vec::new();
    for _ in 0..input.try_get_u32()? {
        let topic = catalog.shape(take_string(input)?);
        for _ in 0..input.try_get_u32()? {
            let number = input.try_get_i32()?;
            partitions.extend(
                topic.filter(|topic| (0..topic.partitions).contains(&number)).map(|t| (t.id, number)),
            );
        }
    }
    Ok(Partitions::of(partitions))
}

//! The one record of a classic group.

use std::sync::Arc;

use bytes::{Buf, BufMut};

use super::fixed::{finish, put_count, put_nullable, put_string, take_bytes, take_nullable, take_string};
use super::{GROUP_KEY, GroupRecord, Key, RecordError};

const GROUP_VALUE: i16 = 3;

/// A settled generation of a classic group: everyone has an assignment, or nobody is left.
#[derive(Default)]
pub struct Generation<'a> {
    pub protocol_type: &'a str,
    pub number: i32,
    pub protocol: Option<&'a str>,
    pub leader: Option<&'a str>,
    pub settled_time_ms: i64,
    pub members: Vec<Seat<'a>>,
}

/// One member of a [`Generation`].
pub struct Seat<'a> {
    pub member_id: &'a str,
    pub instance_id: Option<&'a str>,
    pub client_id: &'a str,
    pub client_host: &'a str,
    pub rebalance_timeout_ms: i32,
    pub session_timeout_ms: i32,
    pub subscription: &'a [u8],
    pub assignment: &'a [u8],
}

pub fn generation(group: &Arc<str>, generation: &Generation<'_>) -> GroupRecord {
    let mut value = Vec::new();
    value.put_i16(GROUP_VALUE);
    put_string(&mut value, generation.protocol_type);
    value.put_i32(generation.number);
    put_nullable(&mut value, generation.protocol);
    put_nullable(&mut value, generation.leader);
    value.put_i64(generation.settled_time_ms);
    put_count(&mut value, generation.members.len());
    for seat in &generation.members {
        put_string(&mut value, seat.member_id);
        put_nullable(&mut value, seat.instance_id);
        put_string(&mut value, seat.client_id);
        put_string(&mut value, seat.client_host);
        value.put_i32(seat.rebalance_timeout_ms);
        value.put_i32(seat.session_timeout_ms);
        for bytes in [seat.subscription, seat.assignment] {
            put_count(&mut value, bytes.len());
            value.put_slice(bytes);
        }
    }
    Key::Group.record(group, Some(value))
}

pub fn decode_generation(mut value: &[u8]) -> Result<Generation<'_>, RecordError> {
    let version = value.try_get_i16()?;
    if version != GROUP_VALUE {
        return Err(RecordError::UnknownVersion { record_type: GROUP_KEY, version });
    }
    let generation = Generation {
        protocol_type: take_string(&mut value)?,
        number: value.try_get_i32()?,
        protocol: take_nullable(&mut value)?,
        leader: take_nullable(&mut value)?,
        settled_time_ms: value.try_get_i64()?,
        members: (0..value.try_get_u32()?).map(|_| take_seat(&mut value)).collect::<Result<_, _>>()?,
    };
    finish(value, generation)
}

fn take_seat<'a>(input: &mut &'a [u8]) -> Result<Seat<'a>, RecordError> {
    Ok(Seat {
        member_id: take_string(input)?,
        instance_id: take_nullable(input)?,
        client_id: take_string(input)?,
        client_host: take_string(input)?,
        rebalance_timeout_ms: input.try_get_i32()?,
        session_timeout_ms: input.try_get_i32()?,
        subscription: take_bytes(input)?,
        assignment: take_bytes(input)?,
    })
}

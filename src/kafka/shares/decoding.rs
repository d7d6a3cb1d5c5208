//! The requests whose newest version the protocol crate lacks. Their inner structures have not changed, so the
//! crate decodes those.

use anyhow::{Context, Result};
use kafka_protocol::messages::describe_share_group_offsets_request::DescribeShareGroupOffsetsRequestGroup;
use kafka_protocol::messages::share_acknowledge_request::AcknowledgeTopic;
use kafka_protocol::messages::share_fetch_request::{FetchTopic, ForgottenTopic};
use kafka_protocol::protocol::buf::ByteBuf;
use kafka_protocol::protocol::{Decodable, HeaderVersion, StrBytes};

/// Of ShareFetch and ShareAcknowledge.
pub const FIRST_WITH_RENEWAL: i16 = 2;
const FLEXIBLE_HEADER: i16 = 2;

/// How ShareFetch and ShareAcknowledge both begin.
#[derive(Debug)]
pub struct Sender {
    pub group_id: Option<StrBytes>,
    pub member_id: Option<StrBytes>,
    pub session_epoch: i32,
}

#[derive(Debug)]
pub struct ShareFetchRequest {
    pub sender: Sender,
    pub max_wait_ms: i32,
    pub min_bytes: i32,
    pub max_bytes: i32,
    pub max_records: i32,
    pub batch_size: i32,
    pub acquire_mode: i8,
    pub is_renewal: bool,
    pub topics: Vec<FetchTopic>,
    pub forgotten: Vec<ForgottenTopic>,
}

#[derive(Debug)]
pub struct ShareAcknowledgeRequest {
    pub sender: Sender,
    pub is_renewal: bool,
    pub topics: Vec<AcknowledgeTopic>,
}

#[derive(Debug)]
pub struct DescribeShareGroupOffsetsRequest {
    pub groups: Vec<DescribeShareGroupOffsetsRequestGroup>,
}

impl Decodable for ShareFetchRequest {
    fn decode<B: ByteBuf>(bytes: &mut B, version: i16) -> Result<Self> {
        let request = Self {
            sender: sender(bytes)?,
            max_wait_ms: bytes.try_get_i32()?,
            min_bytes: bytes.try_get_i32()?,
            max_bytes: bytes.try_get_i32()?,
            max_records: bytes.try_get_i32()?,
            batch_size: bytes.try_get_i32()?,
            acquire_mode: if version >= FIRST_WITH_RENEWAL { bytes.try_get_i8()? } else { 0 },
            is_renewal: version >= FIRST_WITH_RENEWAL && bytes.try_get_i8()? != 0,
            topics: array(bytes, 1)?,
            forgotten: array(bytes, 1)?,
        };
        skip_tagged_fields(bytes).map(|()| request)
    }
}

impl Decodable for ShareAcknowledgeRequest {
    fn decode<B: ByteBuf>(bytes: &mut B, version: i16) -> Result<Self> {
        let request = Self {
            sender: sender(bytes)?,
            is_renewal: version >= FIRST_WITH_RENEWAL && bytes.try_get_i8()? != 0,
            topics: array(bytes, 1)?,
        };
        skip_tagged_fields(bytes).map(|()| request)
    }
}

impl Decodable for DescribeShareGroupOffsetsRequest {
    fn decode<B: ByteBuf>(bytes: &mut B, _version: i16) -> Result<Self> {
        let groups = array(bytes, 0)?;
        skip_tagged_fields(bytes).map(|()| Self { groups })
    }
}

macro_rules! always_flexible {
    ($($request:ty),*) => {$(
        impl HeaderVersion for $request {
            fn header_version(_version: i16) -> i16 {
                FLEXIBLE_HEADER
            }
        }
    )*};
}
always_flexible!(ShareFetchRequest, ShareAcknowledgeRequest, DescribeShareGroupOffsetsRequest);

fn sender(bytes: &mut impl ByteBuf) -> Result<Sender> {
    Ok(Sender { group_id: string(bytes)?, member_id: string(bytes)?, session_epoch: bytes.try_get_i32()? })
}

/// It goes byte by byte, which is how [`crate::decode`] screens counts.
fn varint(bytes: &mut impl ByteBuf) -> Result<usize> {
    let mut value = 0;
    for shift in [0, 7, 14, 21, 28] {
        let byte = bytes.try_get_u8()?;
        value |= usize::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Ok(value);
        }
    }
    anyhow::bail!("a varint of over 5 bytes")
}

fn string(bytes: &mut impl ByteBuf) -> Result<Option<StrBytes>> {
    let Some(length) = varint(bytes)?.checked_sub(1) else { return Ok(None) };
    Ok(Some(StrBytes::from_utf8(bytes.try_get_bytes(length)?)?))
}

fn array<T: Decodable>(bytes: &mut impl ByteBuf, version: i16) -> Result<Vec<T>> {
    let count = varint(bytes)?.checked_sub(1).context("a null array")?;
    (0..count).map(|_| T::decode(bytes, version)).collect()
}

fn skip_tagged_fields(bytes: &mut impl ByteBuf) -> Result<()> {
    for _ in 0..varint(bytes)? {
        let (_tag, size_bytes) = (varint(bytes)?, varint(bytes)?);
        bytes.try_get_bytes(size_bytes)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use bytes::Bytes;
    use kafka_protocol::messages::{self, GroupId};
    use kafka_protocol::protocol::Encodable;

    use super::*;
    use crate::decode::{DecodeError, decode};

    fn generated() -> Vec<u8> {
        let request = messages::ShareFetchRequest::default()
            .with_group_id(Some(GroupId("g".into())))
            .with_batch_size(7)
            .with_topics(vec![FetchTopic::default()])
            .with_unknown_tagged_field(5, Bytes::from(vec![1; 200]));
        let mut bytes = Vec::new();
        request.encode(&mut bytes, 1).unwrap();
        bytes
    }

    #[test]
    fn a_request_is_taken_whole_or_refused() {
        let whole = Bytes::from(generated());
        let mut rest = whole.clone();
        let request: ShareFetchRequest = decode(&mut rest, 1, true).unwrap();
        assert_eq!((request.sender.group_id.as_deref(), request.batch_size), (Some("g"), 7));
        assert_eq!((request.topics.len(), rest.len()), (1, 0));
        for length in 0..whole.len() {
            assert!(decode::<ShareFetchRequest>(&mut whole.slice(..length), 1, true).is_err(), "{length}");
        }
    }

    #[test]
    fn a_count_is_not_believed() {
        let mut bytes = Bytes::from_static(&[0xff, 0xff, 0xff, 0xff, 0x07, 0]);
        let outcome = decode::<DescribeShareGroupOffsetsRequest>(&mut bytes, 1, true);
        assert_eq!(outcome.unwrap_err(), DecodeError::CountTooLarge(i32::MAX as u64 - 1));
    }
}

//! What a request takes of its connection's memory for work: its decoded form, and its reply while that is made.
//!
//! A request that cannot have the memory now fails with [`Violation::ShortOfMemory`], and its connection starts it
//! again once it has. So a handler may ask only before it has any effect.

use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use kafka_protocol::protocol::Decodable;

use super::{Call, Client, Reply, Violation};
use crate::decode::{DecodeError, MAX_COST_A_BYTE, decode_within};
use crate::memory::{FREE_BYTES, PASSING_BYTES};

/// A name may be copied once into the state, and once into the reply.
const COPIES: usize = 2;
/// One that runs short before its size is known comes back with so many times what it had got to.
const GROWTH: usize = 4;

/// Decodes a request's body, and says what that and its handling may take.
///
/// A request that is `passing` is handled on the spot and copies no strings, unless its handler asks for more.
pub(super) fn decode_body<Q: Decodable>(
    client: &Client,
    body: &mut Bytes,
    (version, flexible): (i16, bool),
    is_passing: bool,
) -> Result<(Q, usize), Violation> {
    let (whole_bytes, max_bytes) = (body.len(), client.service.broker.memory.max_work_bytes());
    let mut wanted_bytes = 0;
    let mut afford = |cost_bytes: usize| {
        wanted_bytes = cost_bytes;
        let is_covered = cost_bytes <= client.work.bytes()
            || cost_bytes <= max_bytes && client.work.try_cover(max_bytes.min(cost_bytes + cost_bytes / 4));
        is_covered.then(|| client.work.bytes())
    };
    let (request, cost_bytes) = match decode_within(body, (version, flexible), PASSING_BYTES, &mut afford) {
        Err(DecodeError::TooCostly) if wanted_bytes > max_bytes => {
            return Err(Violation::TooCostly(max_bytes));
        }
        Err(DecodeError::TooCostly) => {
            let worst_bytes = max_bytes.min(whole_bytes * (MAX_COST_A_BYTE + COPIES));
            return Err(Violation::ShortOfMemory(worst_bytes.min(GROWTH * wanted_bytes)));
        }
        decoded => decoded?,
    };
    if is_passing {
        return Ok((request, cost_bytes));
    }
    let cost_bytes = cost_bytes + COPIES * (whole_bytes - body.len());
    cover(client, cost_bytes, cost_bytes)?;
    Ok((request, cost_bytes))
}

/// If `bytes` cannot be had now, the request is to come back with `next_bytes`.
fn cover(client: &Client, bytes: usize, next_bytes: usize) -> Result<(), Violation> {
    let max_bytes = client.service.broker.memory.max_work_bytes();
    if bytes > max_bytes {
        return Err(Violation::TooCostly(max_bytes));
    }
    client.request_bytes.store(bytes, Relaxed);
    client.work.try_cover(bytes).then_some(()).ok_or(Violation::ShortOfMemory(next_bytes.min(max_bytes)))
}

/// For a request without effect. Rather than keep a reply that there is no memory for, it makes that again later.
pub(super) fn cover_reply(client: &Client, reply: Reply) -> Result<Reply, Violation> {
    if let Reply::After(_, frame) = &reply
        && let bytes @ FREE_BYTES.. = frame.iter().map(Bytes::len).sum()
    {
        cover(client, bytes, bytes + bytes / 8)?;
    }
    Ok(reply)
}

impl Call {
    /// For a passing request that has to wait after all.
    pub(super) fn afford_waiting(&self) -> Result<(), Violation> {
        cover(&self.client, self.cost_bytes, self.cost_bytes)
    }

    /// For a request that has been dropped, and whose answer waits for other clients. Those may need the memory first.
    pub(super) fn give_up_memory(&self) {
        self.client.request_bytes.store(0, Relaxed);
    }

    /// For a reply that can be far larger than its request, as it grows.
    pub(super) fn afford_reply(&self, reply_bytes: usize) -> Result<(), Violation> {
        let bytes = self.cost_bytes.max(reply_bytes);
        if reply_bytes <= PASSING_BYTES { Ok(()) } else { cover(&self.client, bytes, GROWTH * bytes) }
    }
}

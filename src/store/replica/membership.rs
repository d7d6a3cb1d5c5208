//! What a member keeps in `meta`, beside the synced mark. Its layout is in `docs/file-format.md`.

use bytes::{Buf, BufMut, TryGetError};

use crate::batch::Epoch;
use crate::settings::Ack;
use crate::store::Position;
use crate::store::block::{MALFORMED, get_count};

/// What a member has promised the others, and must remember through any crash.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Pledge {
    /// It takes nothing from a master of an earlier epoch.
    pub fence: Option<Epoch>,
    /// It has caught up with a master, or been one, since its disk was new.
    pub was_current: bool,
    /// Without a controller: it was made the master, and has heard of no other since.
    pub is_chosen: bool,
    /// Without a controller: its settings call it the master, and it has acted on that.
    pub has_used_role: bool,
    /// How its last master committed.
    pub ack: Option<Ack>,
    /// The fewest members that held a write when that master committed it. Zero if it has had none.
    pub quorum_size: u8,
}

/// By their number in `meta`.
const ACKS: [Option<Ack>; 4] = [None, Some(Ack::Async), Some(Ack::InSync), Some(Ack::Majority)];

/// What the next start does to the log before it reads it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    Cut(Position),
    /// Removes the log, to make way for a staged copy that ends here.
    Clear(Position),
    /// Gives that copy's files their names.
    Adopt(Position),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Membership {
    pub pledge: Pledge,
    /// What lies before this, it committed as a lone broker.
    pub joined_at: Position,
    pub relied: Position,
    pub order: Option<Order>,
}

impl Membership {
    pub fn joining_at(end: Position) -> Self {
        Self { pledge: Pledge::default(), joined_at: end, relied: end, order: None }
    }

    pub fn fenced_epoch(membership: Option<Self>) -> Epoch {
        membership.and_then(|it| it.pledge.fence).unwrap_or_default()
    }

    /// A lone broker's is all zeros.
    pub fn put(membership: Option<Self>, body: &mut Vec<u8>) {
        let Some(Self { pledge, joined_at, relied, order }) = membership else { return };
        let flags =
            [true, pledge.fence.is_some(), pledge.was_current, pledge.is_chosen, pledge.has_used_role];
        let ack = ACKS.iter().position(|it| *it == pledge.ack).expect("all are listed") as u8;
        body.put_u8(flags.into_iter().rev().fold(ack, |bits, flag| bits << 1 | u8::from(flag)));
        body.put_u8(pledge.quorum_size);
        body.put_u64_le(joined_at.0);
        body.put_u64_le(relied.0);
        let (kind, position) = match order {
            None => (0, Position(0)),
            Some(Order::Cut(position)) => (1, position),
            Some(Order::Clear(position)) => (2, position),
            Some(Order::Adopt(position)) => (3, position),
        };
        body.put_u8(kind);
        body.put_u64_le(position.0);
    }

    pub fn get(fenced_epoch: Epoch, body: &mut &[u8]) -> Result<Option<Self>, TryGetError> {
        let bits = body.try_get_u8()?;
        let [is_member, is_fenced, was_current, is_chosen, has_used_role] =
            std::array::from_fn(|number| bits >> number & 1 == 1);
        let (fence, quorum_size) = (is_fenced.then_some(fenced_epoch), body.try_get_u8()?);
        let ack = *ACKS.get(usize::from(bits >> 5)).ok_or(MALFORMED)?;
        let pledge = Pledge { fence, was_current, is_chosen, has_used_role, ack, quorum_size };
        let (joined_at, relied) = (Position(get_count(body)?), Position(get_count(body)?));
        let order = match (body.try_get_u8()?, Position(get_count(body)?)) {
            (0, _) => None,
            (1, position) => Some(Order::Cut(position)),
            (2, position) => Some(Order::Clear(position)),
            (3, position) => Some(Order::Adopt(position)),
            _ => return Err(MALFORMED),
        };
        Ok(is_member.then_some(Self { pledge, joined_at, relied, order }))
    }
}

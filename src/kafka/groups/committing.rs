//! What OffsetCommit and TxnOffsetCommit share. A commit of a size that Kafka accepts is atomic; a larger one is
//! taken in slices, between which others get the store's lock and the log catches up.

use kafka_protocol::ResponseError;

use crate::acl::{Operation, Resource};
use crate::broker::Pending;
use crate::broker::transactions::{Clearance, Inquiry};
use crate::groups::OFFSET_OVERHEAD_BYTES;
use crate::kafka::access::among_denials;
use crate::kafka::{Call, Frame, Reply, Violation};

const SLICE_BYTES: usize = 1 << 20;

pub(super) type Outcomes = Vec<Result<(), ResponseError>>;

/// What a request says about one partition.
#[derive(Clone, Copy)]
pub(super) struct Entry<'a> {
    pub topic: &'a str,
    pub partition: i32,
    pub offset: i64,
    pub leader_epoch: i32,
    pub metadata: &'a str,
}

pub(super) trait Commit: Send + Sync + 'static {
    fn group(&self) -> &str;
    /// Checks the rights that the request needs as a whole.
    fn authorize(&self, call: &Call) -> Result<(), ResponseError>;
    fn entries(&self) -> Vec<Entry<'_>>;
    /// What must be asked of another set first.
    fn inquiry(&self, _call: &Call) -> Option<Inquiry> {
        None
    }
    fn commit(&self, call: &Call, entries: &[Entry<'_>], clearance: Option<&Clearance>) -> Pending<Outcomes>;
    fn respond(&self, call: &Call, outcomes: Outcomes) -> Result<Frame, Violation>;
}

pub(super) fn handle(call: Call, request: impl Commit) -> Result<Reply, Violation> {
    let entries = request.entries();
    let inquiry = request.inquiry(&call);
    if inquiry.is_some() || slice_length(request.group(), &entries) < entries.len() {
        return Ok(Reply::Later(Box::pin(commit_in_slices(call, request, inquiry))));
    }
    let Pending { value, after } = commit_allowed(&call, &request, &entries, None);
    Ok(Reply::After(after, request.respond(&call, value)?))
}

async fn commit_in_slices(
    call: Call,
    request: impl Commit,
    inquiry: Option<Inquiry>,
) -> Result<Frame, Violation> {
    let clearance = match inquiry {
        Some(inquiry) => call.client.service.broker.clear(inquiry).await,
        None => None,
    };
    let entries = request.entries();
    let mut done = Pending::now(Outcomes::with_capacity(entries.len()));
    while let rest @ [_, ..] = &entries[done.value.len()..] {
        call.broker().store.room().await;
        let slice =
            commit_allowed(&call, &request, &rest[..slice_length(request.group(), rest)], clearance.as_ref());
        done.value.extend(slice.value);
        done.after = slice.after;
        tokio::task::yield_now().await;
    }
    request.respond(&call, call.broker().settle(done).await)
}

fn commit_allowed(
    call: &Call,
    request: &impl Commit,
    entries: &[Entry<'_>],
    clearance: Option<&Clearance>,
) -> Pending<Outcomes> {
    if let Err(error) = request.authorize(call) {
        return Pending::now(vec![Err(error); entries.len()]);
    }
    let mut verdicts = Outcomes::with_capacity(entries.len());
    for same in entries.chunk_by(|one, other| std::ptr::eq(one.topic, other.topic)) {
        verdicts.resize(
            verdicts.len() + same.len(),
            call.require(Operation::Read, Resource::Topic(same[0].topic)),
        );
    }
    if verdicts.iter().all(Result::is_ok) {
        return request.commit(call, entries, clearance);
    }
    let allowed: Vec<_> =
        entries.iter().zip(&verdicts).filter(|(_, it)| it.is_ok()).map(|(&it, _)| it).collect();
    if allowed.is_empty() {
        return Pending::now(verdicts);
    }
    request.commit(call, &allowed, clearance).map(|outcomes| among_denials(verdicts, outcomes))
}

/// How many of the entries make the next slice: at least one, if there is one.
fn slice_length(group: &str, entries: &[Entry<'_>]) -> usize {
    let mut bytes = 0;
    let last = entries.iter().position(|entry| {
        bytes += OFFSET_OVERHEAD_BYTES + group.len() + entry.topic.len() + entry.metadata.len();
        bytes >= SLICE_BYTES
    });
    last.map_or(entries.len(), |last| last + 1)
}

//! ListTransactions: the transactional ids, filtered by state, producer, age and name.

use foldhash::HashSet;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::list_transactions_response::TransactionState;
use kafka_protocol::messages::{
    ListTransactionsRequest, ListTransactionsResponse, ProducerId, TransactionalId,
};
use kafka_protocol::protocol::{StrBytes, VersionRange};
use regex::{Regex, RegexBuilder};

use crate::acl::Operation::Describe;
use crate::acl::{Kind, Resource};
use crate::broker::{Broker, Pending};
use crate::kafka::apis::waiting;
use crate::kafka::{Call, Check, Reply, Violation};
use crate::transactions::{Phase, Status};

pub const VERSIONS: VersionRange = VersionRange { min: 0, max: 2 };
pub const CHECK: Check = Check(&[(Describe, Kind::TransactionalId)]);

/// States of Kafka's that no id is ever listed in.
const PASSING_STATES: [&str; 2] = ["Dead", "PrepareEpochFence"];
const MAX_PATTERN_BYTES: usize = i16::MAX as usize;
const MAX_COMPILED_BYTES: usize = 1 << 20;
/// About what a listed id takes until the reply is encoded.
const ID_BYTES: usize = 256;

pub fn handle(call: Call, request: ListTransactionsRequest) -> Result<Reply, Violation> {
    let (broker, ids) = (call.broker(), call.broker().store.lock().machine().transactions.id_count());
    // The filters may leave few, so it is never refused.
    call.afford_reply(broker.memory.max_work_bytes().min(ids * ID_BYTES))?;
    waiting(call, request, answer)
}

async fn answer(call: Call, request: ListTransactionsRequest) -> ListTransactionsResponse {
    let asker = call.clone();
    call.broker().settle(Broker::off_runtime(move || list(&asker, request)).await).await
}

fn list(call: &Call, request: ListTransactionsRequest) -> Pending<ListTransactionsResponse> {
    let response = ListTransactionsResponse::default();
    let pattern = request.transactional_id_pattern.as_deref().filter(|pattern| !pattern.is_empty());
    let Some(pattern) = pattern.map_or(Some(None), |pattern| whole_match(pattern).map(Some)) else {
        return Pending::now(response.with_error_code(ResponseError::InvalidRegularExpression.code()));
    };
    let states: HashSet<&str> = request.state_filters.iter().map(StrBytes::as_str).collect();
    let producers: HashSet<i64> = request.producer_id_filters.iter().map(|id| id.0).collect();
    let is_known =
        |name: &&str| PASSING_STATES.contains(name) || Phase::ALL.iter().any(|it| it.name() == *name);
    let unknown = states.iter().copied().filter(|name| !is_known(name)).map(|name| name.to_owned().into());
    let response = response.with_unknown_state_filters(unknown.collect());

    if let Some(outcome) = call.nothing_to_list() {
        return Pending::now(response.with_error_code(super::error_code(outcome, true)));
    }
    let found = call.broker().transact(|log, now_ms| {
        let is_wanted = |status: &Status| {
            (states.is_empty() || states.contains(status.phase.name()))
                && (producers.is_empty() || producers.contains(&status.producer.id))
                && (request.duration_filter < 0 || now_ms - status.started_ms > request.duration_filter)
        };
        let all = log.machine().transactions.list();
        all.filter(|(_, status)| is_wanted(status))
            .map(|(id, status)| (id.clone(), status))
            .collect::<Vec<_>>()
    });
    found.map(|found| {
        let named = found.into_iter().filter(|(id, _)| pattern.as_ref().is_none_or(|it| it.is_match(id)));
        let named = named.filter(|(id, _)| call.has_right(Describe, Resource::TransactionalId(id)));
        let listed = named.map(|(id, status)| {
            TransactionState::default()
                .with_transactional_id(TransactionalId(id.to_string().into()))
                .with_producer_id(ProducerId(status.producer.id))
                .with_transaction_state(StrBytes::from_static_str(status.phase.name()))
        });
        response.with_transaction_states(listed.collect())
    })
}

fn whole_match(pattern: &str) -> Option<Regex> {
    let compile = |pattern: &str| RegexBuilder::new(pattern).size_limit(MAX_COMPILED_BYTES).build().ok();
    // Alone first, or a stray parenthesis could pair up with ours.
    (pattern.len() <= MAX_PATTERN_BYTES).then(|| compile(pattern))??;
    compile(&format!("^(?:{pattern})$"))
}

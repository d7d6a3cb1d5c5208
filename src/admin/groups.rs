//! The routes that list the groups of this node's set, and describe one.

use std::sync::Arc;

use axum::extract::State;
use axum::http::StatusCode;
use axum::{Extension, Json};
use futures_util::future::join_all;
use serde::{Deserialize, Serialize};

use super::guard::Asker;
use super::reply::{Listing, Parameters, Refusal, in_time, page_size};
use crate::acl::Operation::Describe;
use crate::acl::Resource;
use crate::broker::{Broker, GROUPS_AT_ONCE, GroupLag, Standings};
use crate::catalog::Topic;
use crate::groups;

const MAX_LISTED_MEMBERS: usize = 1000;

#[derive(Serialize)]
pub(super) struct Groups {
    groups: Vec<Summary>,
    next: Option<String>,
}

#[derive(Serialize)]
struct Summary {
    id: String,
    #[serde(rename = "type")]
    kind: &'static str,
    state: &'static str,
    #[serde(flatten)]
    lag: GroupLag,
}

#[derive(Serialize)]
pub(super) struct Details {
    #[serde(flatten)]
    summary: Summary,
    member_count: usize,
    members: Vec<Member>,
    page: Vec<Partition>,
    /// As `TOPIC:PARTITION`.
    next: Option<String>,
}

#[derive(Serialize)]
struct Member {
    id: String,
    client_id: String,
    host: String,
}

#[derive(Serialize)]
struct Partition {
    topic: String,
    partition: i32,
    /// These are `None` if its master does not answer, or a share group has yet to begin.
    offset: Option<i64>,
    end_offset: Option<i64>,
    lag_records: Option<i64>,
    lag_ms: Option<i64>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Named {
    id: String,
    from: Option<String>,
    limit: Option<usize>,
}

pub(super) async fn list(
    State(broker): State<Arc<Broker>>,
    Extension(asker): Extension<Asker>,
    Parameters(listing): Parameters<Listing>,
) -> Result<Json<Groups>, Refusal> {
    let (size, matches) = (page_size(listing.limit)?, listing.matcher());
    let mut all = in_time(broker.settle(broker.list_groups())).await?;
    all.retain(|it| {
        *it.group >= *listing.from && matches(&it.group) && asker.may(Describe, Resource::Group(&it.group))
    });
    let by_id = |one: &groups::Listing, other: &groups::Listing| one.group.cmp(&other.group);
    let next = (all.len() > size).then(|| all.select_nth_unstable_by(size, by_id).1.group.to_string());
    all.truncate(size);
    all.sort_unstable_by(by_id);
    let mut groups = Vec::new();
    for slice in all.chunks(GROUPS_AT_ONCE) {
        let summaries = join_all(slice.iter().map(|listing| summarise(&broker, &asker, listing)));
        groups.extend(in_time(summaries).await?);
    }
    Ok(Json(Groups { groups, next }))
}

pub(super) async fn describe(
    State(broker): State<Arc<Broker>>,
    Extension(asker): Extension<Asker>,
    Parameters(Named { id, from, limit }): Parameters<Named>,
) -> Result<Json<Details>, Refusal> {
    asker.require(Describe, Resource::Group(&id))?;
    let from = from
        .as_deref()
        .unwrap_or(":0")
        .rsplit_once(':')
        .and_then(|(it, number)| Some((it.into(), number.parse().ok()?)));
    let from = from.ok_or(Refusal(StatusCode::BAD_REQUEST, "from is TOPIC:PARTITION.".into()))?;
    let mut members = members_of(&broker, &id);
    let listing = in_time(broker.settle(broker.listing_of(&id))).await?;
    let listing =
        listing.ok_or(Refusal(StatusCode::NOT_FOUND, "This replica set has no such group.".into()))?;
    let mut standings = Standings::new(&broker, &listing.group, from);
    let page = in_time(standings.page(&broker, page_size(limit)?, |it| sees(&asker, it))).await?;
    let page = page.into_iter().map(|standing| {
        let lag = standing.extent.and_then(|it| it.lag);
        Partition {
            topic: standing.topic.name.to_string(),
            partition: standing.partition,
            offset: lag.map(|it| it.offset.0),
            end_offset: standing.extent.map(|it| it.end.0),
            lag_records: lag.map(|it| it.records),
            lag_ms: lag.map(|it| it.age_ms),
        }
    });
    // The next page must not be named by a topic that is hidden.
    let is_hidden = |(topic, _): &(Arc<str>, i32)| !asker.may(Describe, Resource::Topic(topic));
    while standings.next.as_ref().is_some_and(is_hidden) {
        standings.next = standings.next.map(|(topic, _)| (topic, i32::MAX));
        standings.page(&broker, 0, |_| false).await;
    }
    let member_count = members.len();
    members.truncate(MAX_LISTED_MEMBERS);
    Ok(Json(Details {
        summary: in_time(summarise(&broker, &asker, &listing)).await?,
        member_count,
        members,
        page: page.collect(),
        next: standings.next.map(|(topic, partition)| format!("{topic}:{partition}")),
    }))
}

fn sees(asker: &Asker, topic: &Topic) -> bool {
    asker.may(Describe, Resource::Topic(&topic.name))
}

async fn summarise(broker: &Arc<Broker>, asker: &Asker, listing: &groups::Listing) -> Summary {
    let lag = broker.group_lag(&listing.group, |it| sees(asker, it)).await;
    Summary { id: listing.group.to_string(), kind: listing.kind, state: listing.state, lag }
}

fn members_of(broker: &Broker, group: &str) -> Vec<Member> {
    let (classic, consumer, share) = broker.store.lock_then(|log| {
        let state = log.machine();
        (state.groups.describe(group), state.groups.describe_consumers(group), state.shares.describe(group))
    });
    let member = |id: &str, client_id: &str, host: &str| Member {
        id: id.into(),
        client_id: client_id.into(),
        host: host.into(),
    };
    let classic = classic
        .iter()
        .flat_map(|it| &it.members)
        .map(|it| member(&it.member_id, &it.client_id, &it.client_host));
    let consumer = consumer
        .iter()
        .flat_map(|it| &it.members)
        .map(|it| member(&it.id, &it.terms.client_id, &it.terms.client_host));
    let share =
        share.iter().flat_map(|it| &it.members).map(|(id, it)| member(id, &it.client_id, &it.client_host));
    classic.chain(consumer).chain(share).collect()
}

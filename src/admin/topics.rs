//! The routes that list topics and describe one. Only a page of them is measured, though a search may read all names.

use std::sync::Arc;

use axum::extract::State;
use axum::http::StatusCode;
use axum::{Extension, Json};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::{Deserialize, Serialize};

use super::guard::Asker;
use super::reply::{Listing, Parameters, Refusal, in_time, page_size};
use crate::acl::Operation::{Describe, DescribeConfigs};
use crate::acl::Resource;
use crate::broker::{Broker, Measurement};
use crate::catalog::Topic;
use crate::settings::{Role, Source};

/// The lock is held for so many names at a time.
const SLICE: usize = 1024;
/// A list leaves the records of a larger topic uncounted.
const MAX_COUNTED_PARTITIONS: i32 = 1000;

#[derive(Serialize)]
pub(super) struct Topics {
    topics: Vec<Summary>,
    next: Option<String>,
}

#[derive(Serialize)]
struct Summary {
    name: String,
    id: String,
    partitions: i32,
    /// `plain`, `view`, `delay` or `internal`.
    kind: &'static str,
    /// A view's source, or a delay topic's target.
    link: Option<String>,
    is_compacted: bool,
    retention_ms: Option<i64>,
    /// From the starts to the ends. Compaction and filters leave gaps among them.
    offsets: Option<i64>,
}

#[derive(Serialize)]
pub(super) struct Details {
    #[serde(flatten)]
    summary: Summary,
    /// `None` without the right to see them.
    configs: Option<Vec<Config>>,
    page: Vec<Partition>,
    next: Option<i32>,
}

#[derive(Serialize)]
struct Config {
    name: String,
    value: Option<String>,
    is_override: bool,
}

#[derive(Serialize)]
struct Partition {
    partition: i32,
    set: u32,
    /// These are `None` if its master does not answer.
    start_offset: Option<i64>,
    end_offset: Option<i64>,
    bytes: Option<u64>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Named {
    name: String,
    #[serde(default)]
    from: u32,
    limit: Option<usize>,
}

pub(super) async fn list(
    State(broker): State<Arc<Broker>>,
    Extension(asker): Extension<Asker>,
    Parameters(listing): Parameters<Listing>,
) -> Result<Json<Topics>, Refusal> {
    let (size, matches) = (page_size(listing.limit)?, listing.matcher());
    let (mut found, mut from) = (Vec::new(), Some(Arc::from(listing.from)));
    in_time(async {
        while let Some(name) = from.take().filter(|_| found.len() <= size) {
            let slice =
                broker.read_catalog(|it| Vec::from_iter(it.topics_from(&name).take(SLICE + 1).cloned()));
            let slice = broker.settle(slice).await;
            from = slice.get(SLICE).map(|it| it.name.clone());
            let is_wanted =
                |it: &Arc<Topic>| matches(&it.name) && asker.may(Describe, Resource::Topic(&it.name));
            found.extend(slice.into_iter().take(SLICE).filter(is_wanted));
            tokio::task::yield_now().await;
        }
        let next = found.get(size).map(|it| it.name.to_string());
        Json(Topics { topics: summarise(&broker, &found[..found.len().min(size)]).await, next })
    })
    .await
}

pub(super) async fn describe(
    State(broker): State<Arc<Broker>>,
    Extension(asker): Extension<Asker>,
    Parameters(Named { name, from, limit }): Parameters<Named>,
) -> Result<Json<Details>, Refusal> {
    asker.require(Describe, Resource::Topic(&name))?;
    let found = broker.read_catalog(|catalog| {
        let topic = catalog.topic(&name)?;
        Some((topic.clone(), catalog.holder(topic).unwrap_or(topic).clone(), catalog.broker_config().clone()))
    });
    let found = in_time(broker.settle(found)).await?;
    let (topic, holder, config) =
        found.ok_or(Refusal(StatusCode::NOT_FOUND, "The topic does not exist.".into()))?;
    let first = i32::try_from(from).unwrap_or(i32::MAX);
    let numbers = first..topic.partition_count().min(first.saturating_add(page_size(limit)? as i32));
    let queues = numbers.clone().filter_map(|it| Some((topic.queue(it)?, None))).collect();
    let extents =
        in_time(broker.measure(Measurement { queues, share_group: None, wants_bytes: true })).await?;
    let page = numbers.clone().zip(extents).map(|(partition, extent)| Partition {
        partition,
        set: holder.set_of(partition).unwrap_or_default(),
        start_offset: extent.map(|it| it.start.0),
        end_offset: extent.map(|it| it.end.0),
        bytes: extent.and_then(|it| it.bytes),
    });
    let configs = asker.may(DescribeConfigs, Resource::Topic(&name)).then(|| {
        let described = config.describe_topic(&topic.overrides).into_iter();
        let config = |it: crate::settings::Described| Config {
            is_override: it.source == Source::Topic,
            name: it.name.into(),
            value: it.value,
        };
        described.map(config).collect()
    });
    Ok(Json(Details {
        summary: in_time(summarise(&broker, std::slice::from_ref(&topic))).await?.remove(0),
        configs,
        page: page.collect(),
        next: Some(numbers.end).filter(|it| *it < topic.partition_count()),
    }))
}

async fn summarise(broker: &Arc<Broker>, topics: &[Arc<Topic>]) -> Vec<Summary> {
    let counted = |topic: &Topic| Some(topic.partition_count()).filter(|it| *it <= MAX_COUNTED_PARTITIONS);
    let queues =
        topics.iter().flat_map(|topic| (0..counted(topic).unwrap_or(0)).filter_map(|it| topic.queue(it)));
    let wanted =
        Measurement { queues: queues.map(|queue| (queue, None)).collect(), ..Measurement::default() };
    let mut extents = broker.measure(wanted).await.into_iter();
    let summary = |topic: &Arc<Topic>| {
        let own = counted(topic).map(|count| Vec::from_iter(extents.by_ref().take(count as usize)));
        let (kind, link) = match &topic.config.role {
            Role::View { source, .. } => ("view", Some(source.to_string())),
            Role::Delay { target, .. } => ("delay", Some(target.to_string())),
            Role::Plain => (if topic.is_internal() { "internal" } else { "plain" }, None),
        };
        Summary {
            name: topic.name.to_string(),
            id: URL_SAFE_NO_PAD.encode(topic.id),
            partitions: topic.partition_count(),
            kind,
            link,
            is_compacted: topic.config.cleanup_compact,
            retention_ms: Some(topic.config.retention_ms)
                .filter(|ms| topic.config.cleanup_delete && *ms >= 0),
            offsets: own.and_then(|own| own.iter().map(|it| it.map(|it| it.end.0 - it.start.0)).sum()),
        }
    };
    topics.iter().map(summary).collect()
}

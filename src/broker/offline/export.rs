//! A stopped broker's state as plain values, for JSON. `docs/store-tools.md` describes each field.
//!
//! Fields are picked one by one, so that nothing secret gets out by being added to the catalog.

use std::collections::BTreeMap;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::Serialize;

use crate::acl;
use crate::broker::State;
use crate::catalog::{self, Resource, ResourceKind};
use crate::settings::{Role, Settings};
use crate::store::StoreError;
use crate::store::offline::{Progress, Stopped, StoredState};

type Configs = BTreeMap<String, String>;

#[derive(Serialize)]
pub struct Export {
    version: u32,
    cluster_id: String,
    node_id: i32,
    epoch: Option<i32>,
    end_position: u64,
    topics: Vec<Topic>,
    views: Vec<View>,
    delays: Delays,
    groups: Vec<Group>,
    transactions: Vec<Transaction>,
    acls: Vec<Acl>,
}

#[derive(Serialize)]
struct Topic {
    name: String,
    id: String,
    configs: Configs,
    partitions: Vec<Partition>,
}

#[derive(Serialize)]
struct Partition {
    partition: i32,
    queue: u64,
    start_offset: i64,
    stable_offset: i64,
    end_offset: i64,
}

#[derive(Serialize)]
struct View {
    name: String,
    id: String,
    source: String,
    configs: Configs,
}

#[derive(Serialize)]
struct Delays {
    /// The first record that has not been delivered is this one, or comes after it in the order of delivery.
    cursor: Cursor,
    topics: Vec<DelayTopic>,
}

#[derive(Serialize)]
struct Cursor {
    due_ms: i64,
    queue: u64,
    offset: i64,
}

#[derive(Serialize)]
struct DelayTopic {
    name: String,
    target: String,
    pending_until_ms: Option<i64>,
}

#[derive(Serialize)]
struct Group {
    id: String,
    #[serde(rename = "type")]
    kind: &'static str,
    state: &'static str,
    configs: Configs,
    offsets: Vec<GroupOffset>,
}

#[derive(Serialize)]
struct GroupOffset {
    topic: String,
    partition: i32,
    offset: i64,
    leader_epoch: i32,
    /// A share group has neither of these.
    metadata: Option<String>,
    commit_time_ms: Option<i64>,
}

#[derive(Serialize)]
struct Transaction {
    transactional_id: String,
    producer_id: i64,
    producer_epoch: i16,
    state: &'static str,
}

/// Its words are those of `kafka-acls.sh`.
#[derive(Serialize)]
struct Acl {
    resource_type: String,
    resource_name: String,
    pattern_type: String,
    principal: String,
    host: String,
    operation: String,
    permission: String,
}

impl Acl {
    fn of(acl: &acl::Acl) -> Self {
        Self {
            resource_type: format!("{:?}", acl.kind),
            resource_name: acl.name.to_string(),
            pattern_type: format!("{:?}", acl.pattern_type),
            principal: acl.principal.to_string(),
            host: acl.host.to_string(),
            operation: format!("{:?}", acl.operation),
            permission: format!("{:?}", acl.permission),
        }
    }
}

/// Every list is sorted, so that two exports can be compared.
pub fn export(
    settings: &Settings,
    store: &Stopped,
    progress: &mut dyn Progress,
) -> Result<Export, StoreError> {
    let stored = store.load(State::new(settings), progress)?;
    let State { catalog, delays, transactions, .. } = stored.machine();
    let (mut topics, mut views, mut delay_topics) = (Vec::new(), Vec::new(), Vec::new());
    for topic in catalog.topics_from("") {
        let (name, id, configs) =
            (topic.name.to_string(), URL_SAFE_NO_PAD.encode(topic.id), topic.overrides.clone());
        match &topic.config.role {
            Role::View { source, .. } => {
                views.push(View { name, id, source: source.to_string(), configs });
                continue;
            }
            Role::Delay { target, .. } => {
                let pending_until_ms =
                    queues_of(topic).filter_map(|(_, it)| stored.pending_until_ms(it)).max();
                delay_topics.push(DelayTopic {
                    name: name.clone(),
                    target: target.to_string(),
                    pending_until_ms,
                });
            }
            Role::Plain => {}
        }
        let partitions = queues_of(topic).map(|(partition, id)| {
            let queue = stored.queue(id);
            let [start_offset, stable_offset, end_offset] =
                [queue.start(), queue.stable_end(), queue.end()].map(|offset| offset.0);
            Partition { partition, queue: id.0, start_offset, stable_offset, end_offset }
        });
        topics.push(Topic { name, id, configs, partitions: partitions.collect() });
    }
    let transactions = transactions.list().map(|(id, status)| Transaction {
        transactional_id: id.to_string(),
        producer_id: status.producer.id,
        producer_epoch: status.producer.epoch,
        state: status.phase.name(),
    });
    let mut transactions: Vec<_> = transactions.collect();
    transactions.sort_unstable_by(|one, other| one.transactional_id.cmp(&other.transactional_id));
    let cursor = delays.cursor();
    let cursor = Cursor { due_ms: cursor.due_ms, queue: cursor.queue.0, offset: cursor.offset.0 };
    Ok(Export {
        version: 1,
        cluster_id: stored.identity.log.cluster_id.clone(),
        node_id: stored.identity.node_id,
        epoch: catalog.epoch().map(|epoch| epoch.0),
        end_position: stored.end.0,
        topics,
        views,
        delays: Delays { cursor, topics: delay_topics },
        groups: groups(&stored),
        transactions,
        acls: catalog.acls().find(&acl::Filter::default()).iter().map(Acl::of).collect(),
    })
}

fn queues_of(topic: &catalog::Topic) -> impl Iterator<Item = (i32, crate::store::QueueId)> {
    (0..topic.partition_count()).filter_map(|partition| Some((partition, topic.queue(partition)?)))
}

fn groups(stored: &StoredState<State>) -> Vec<Group> {
    let State { catalog, groups, shares, .. } = stored.machine();
    let group = |id: Arc<str>, kind, state, offsets| {
        let configs = catalog.overrides(&Resource { kind: ResourceKind::Group, name: id.clone() });
        Group { id: id.to_string(), kind, state, configs: Configs::clone(configs), offsets }
    };
    let committing = groups.list().map(|listing| {
        let topics = groups.offsets(&listing.group).into_iter().flat_map(|it| it.topics_from("", i32::MIN));
        let offsets = topics.flat_map(|(topic, partitions)| {
            partitions.map(move |(partition, committed)| GroupOffset {
                topic: topic.to_owned(),
                partition,
                offset: committed.offset,
                leader_epoch: committed.leader_epoch,
                metadata: Some(committed.metadata().to_owned()),
                commit_time_ms: Some(committed.commit_time_ms),
            })
        });
        let offsets = offsets.collect();
        group(listing.group, listing.kind, listing.state, offsets)
    });
    let sharing = shares.list().map(|(id, state)| {
        let mut topics: Vec<_> = shares.topics_of(&id).filter_map(|it| catalog.topic_by_id(it)).collect();
        topics.sort_unstable_by_key(|topic| &topic.name);
        let partitions = topics.into_iter().flat_map(|topic| queues_of(topic).map(move |it| (topic, it)));
        let offsets = partitions.filter_map(|(topic, (partition, queue))| {
            let ledger = shares.ledger(&id, topic.id, partition, queue)?;
            let (topic, offset, leader_epoch) = (topic.name.to_string(), ledger.start.0, ledger.epoch.0);
            Some(GroupOffset { topic, partition, offset, leader_epoch, metadata: None, commit_time_ms: None })
        });
        let offsets = offsets.collect();
        group(id, "share", state, offsets)
    });
    let mut all: Vec<_> = committing.chain(sharing).collect();
    all.sort_unstable_by(|one, other| one.id.cmp(&other.id));
    all
}

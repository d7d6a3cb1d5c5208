//! OffsetFetch: the committed offsets of one group, or from version 8 of several.
//!
//! An unknown group, topic or partition is no error: it has no offset.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::offset_fetch_response::{
    OffsetFetchResponseGroup, OffsetFetchResponsePartition, OffsetFetchResponsePartitions,
    OffsetFetchResponseTopic, OffsetFetchResponseTopics,
};
use kafka_protocol::messages::{OffsetFetchRequest, OffsetFetchResponse, TopicName};
use kafka_protocol::protocol::VersionRange;

use super::fields::{clip, error_code};
use crate::acl::Operation::Describe;
use crate::acl::{Kind, Resource};
use crate::batch::Offset;
use crate::broker::Broker;
use crate::catalog::Catalog;
use crate::groups::{Committed, Groups};
use crate::kafka::fields::text;
use crate::kafka::inspection::Inspection;
use crate::kafka::reply::encode;
use crate::kafka::{Call, Check, Reply, Violation};
use crate::store::QueueId;

pub const VERSIONS: VersionRange = VersionRange { min: 1, max: 9 };
pub const CHECK: Check = Check(&[(Describe, Kind::Group), (Describe, Kind::Topic)]);

/// The most offsets that are read in one hold of the store's lock.
const PAGE_OFFSETS: usize = 4096;

type Topic = OffsetFetchResponseTopics;
type Partition = OffsetFetchResponsePartitions;

/// Whose offsets are read, and whether one that a transaction may yet change is refused.
#[derive(Clone, Copy)]
struct Source<'a> {
    group: &'a str,
    needs_stable: bool,
}

impl Source<'_> {
    /// Makes the answers about partitions. It looks the group up once, since its id may be long.
    fn reader(self, groups: &Groups) -> impl Fn(&str, i32, Option<&Committed>) -> Partition {
        let is_pending = groups.pending_in(self.group);
        move |topic, index, committed| {
            let is_refused = self.needs_stable && is_pending(topic, index);
            let committed = committed.filter(|_| !is_refused);
            Partition::default()
                .with_partition_index(index)
                .with_error_code(if is_refused { ResponseError::UnstableOffsetCommit.code() } else { 0 })
                .with_committed_offset(committed.map_or(-1, |committed| committed.offset))
                .with_committed_leader_epoch(committed.map_or(-1, |committed| committed.leader_epoch))
                .with_metadata(Some(text(committed.map_or("", Committed::metadata))))
        }
    }
}

pub fn handle(call: Call, request: OffsetFetchRequest) -> Result<Reply, Violation> {
    let mut inspection = Inspection::new(call);
    let needs_stable = request.require_stable;
    let mut response = OffsetFetchResponse::default();
    let mut old_form = Vec::new();
    if inspection.call.version < 8 {
        let wanted = request.topics.map(|topics| topics.into_iter().map(|t| (t.name, t.partition_indexes)));
        let group = clip(&request.group_id);
        match inspection.call.require(Describe, Resource::Group(group)) {
            Ok(()) => old_form = fetch(&mut inspection, Source { group, needs_stable }, wanted)?,
            Err(error) if inspection.call.version >= 2 => response.error_code = error.code(),
            Err(error) => old_form = wanted.into_iter().flatten().map(|it| refused(it, error)).collect(),
        }
    }
    for group in request.groups {
        let id = clip(&group.group_id);
        let admitted = inspection.call.require(Describe, Resource::Group(id)).and_then(|()| {
            inspection.read_group(id, |groups| {
                groups.admit_fetch(id, group.member_id.as_deref(), group.member_epoch)
            })
        });
        let wanted = group.topics.map(|topics| topics.into_iter().map(|t| (t.name, t.partition_indexes)));
        let mut answer = OffsetFetchResponseGroup::default().with_error_code(error_code(admitted));
        if admitted.is_ok() {
            answer.topics = fetch(&mut inspection, Source { group: id, needs_stable }, wanted)?;
        }
        response.groups.push(answer.with_group_id(group.group_id));
    }
    let broker = inspection.call.client.service.broker.clone();
    let mut unsure = Vec::new();
    for topic in old_form.iter_mut().chain(response.groups.iter_mut().flat_map(|group| &mut group.topics)) {
        unsure.extend(filtered(&broker, topic).map(|(place, _)| place));
    }
    if unsure.is_empty() {
        return inspection.reply(&response.with_topics(old_form.into_iter().map(in_old_form).collect()));
    }
    Ok(Reply::Later(Box::pin(async move {
        let ends = broker.ends_if_caught_up(unsure).await;
        for topic in old_form.iter_mut().chain(response.groups.iter_mut().flat_map(|group| &mut group.topics))
        {
            for (end, partition) in
                filtered(&broker, topic).filter_map(|(place, it)| Some((ends.get(&place)?, it)))
            {
                // The epoch was that of the record before the old offset.
                (partition.committed_offset, partition.committed_leader_epoch) = (end.0, -1);
            }
        }
        let response = response.with_topics(old_form.into_iter().map(in_old_form).collect());
        let Inspection { call, after, .. } = inspection;
        call.broker().store.committed(after).await;
        encode(&response, call.version, call.correlation_id)
    })))
}

/// The partitions in which the group has an offset, each with that, if their consumers may get less than they hold.
fn filtered<'a>(
    broker: &Broker,
    answer: &'a mut Topic,
) -> impl Iterator<Item = ((QueueId, Offset), &'a mut OffsetFetchResponsePartitions)> + use<'a> {
    let has_offset = answer.partitions.iter().any(|partition| partition.committed_offset >= 0);
    let find = |catalog: &Catalog| catalog.topic(&answer.name).filter(|topic| topic.is_filtered()).cloned();
    let topic = has_offset.then(|| broker.read_catalog(find).value).flatten();
    answer.partitions.iter_mut().filter(|partition| partition.committed_offset >= 0).filter_map(
        move |partition| {
            let queue = topic.as_ref()?.queue(partition.partition_index)?;
            Some(((queue, Offset(partition.committed_offset)), partition))
        },
    )
}

/// `None` asks for all of the group's offsets.
fn fetch(
    inspection: &mut Inspection,
    source: Source<'_>,
    wanted: Option<impl Iterator<Item = (TopicName, Vec<i32>)>>,
) -> Result<Vec<Topic>, Violation> {
    let Some(wanted) = wanted else {
        let mut topics = fetch_all(inspection, source)?;
        topics.retain(|topic| inspection.call.has_right(Describe, Resource::Topic(&topic.name)));
        return Ok(topics);
    };
    let (allowed, denied): (_, Vec<_>) =
        wanted.partition(|(name, _)| inspection.call.may(Describe, Resource::Topic(name)));
    let mut topics = fetch_named(inspection, source, allowed)?;
    topics.extend(denied.into_iter().map(|it| refused(it, ResponseError::TopicAuthorizationFailed)));
    Ok(topics)
}

fn refused((name, indexes): (TopicName, Vec<i32>), error: ResponseError) -> Topic {
    let partition = Partition::default().with_error_code(error.code()).with_committed_offset(-1);
    let partitions = indexes.into_iter().map(|index| partition.clone().with_partition_index(index));
    Topic::default().with_name(name).with_partitions(partitions.collect())
}

/// A page spans topics, so that many small ones do not each pay for finding the group.
fn fetch_named(
    inspection: &mut Inspection,
    source: Source<'_>,
    wanted: Vec<(TopicName, Vec<i32>)>,
) -> Result<Vec<Topic>, Violation> {
    let mut topics: Vec<_> =
        wanted.iter().map(|(name, _)| Topic::default().with_name(name.clone())).collect();
    let places = wanted.iter().enumerate();
    let mut rest = places.flat_map(|(place, (_, indexes))| indexes.iter().map(move |&index| (place, index)));
    loop {
        let page: Vec<_> = rest.by_ref().take(PAGE_OFFSETS).collect();
        if page.is_empty() {
            return Ok(topics);
        }
        let read: Vec<_> = inspection.read_group(source.group, |groups| {
            let (offsets, answer) = (groups.offsets(source.group), source.reader(groups));
            let read = |&(place, index): &(usize, i32)| {
                let name = wanted[place].0.as_str();
                answer(name, index, offsets.and_then(|all| all.get(name, index)))
            };
            page.iter().map(read).collect()
        });
        inspection.grow(size_bytes(&read))?;
        for ((place, _), partition) in page.into_iter().zip(read) {
            let partitions = &mut topics[place].partitions;
            partitions.reserve_exact(wanted[place].1.len() - partitions.len());
            partitions.push(partition);
        }
    }
}

fn fetch_all(inspection: &mut Inspection, source: Source<'_>) -> Result<Vec<Topic>, Violation> {
    let mut topics: Vec<Topic> = Vec::new();
    let mut next = Some((String::new(), i32::MIN));
    while let Some((topic, index)) = next {
        let page;
        (page, next) = inspection.read_group(source.group, |groups| read_page(groups, source, &topic, index));
        for topic in page {
            inspection.grow(size_of::<Topic>() + topic.name.len() + size_bytes(&topic.partitions))?;
            match topics.last_mut() {
                Some(last) if last.name == topic.name => last.partitions.extend(topic.partitions),
                _ => topics.push(topic),
            }
        }
    }
    Ok(topics)
}

/// The offsets from this partition on, and where the next page starts.
fn read_page(
    groups: &Groups,
    source: Source<'_>,
    topic: &str,
    index: i32,
) -> (Vec<Topic>, Option<(String, i32)>) {
    let (mut page, mut room, answer) = (Vec::new(), PAGE_OFFSETS, source.reader(groups));
    for (name, mut committed) in
        groups.offsets(source.group).into_iter().flat_map(|all| all.topics_from(topic, index))
    {
        let partitions: Vec<_> =
            committed.by_ref().take(room).map(|(index, at)| answer(name, index, Some(at))).collect();
        room -= partitions.len();
        if !partitions.is_empty() {
            page.push(Topic::default().with_name(TopicName(text(name))).with_partitions(partitions));
        }
        if let Some((index, _)) = committed.next() {
            return (page, Some((name.to_owned(), index)));
        }
    }
    (page, None)
}

fn size_bytes(partitions: &[Partition]) -> usize {
    let metadata = partitions.iter().filter_map(|partition| partition.metadata.as_ref());
    size_of_val(partitions) + metadata.map(|metadata| metadata.len()).sum::<usize>()
}

fn in_old_form(topic: Topic) -> OffsetFetchResponseTopic {
    let partitions = topic.partitions.into_iter().map(|partition| {
        OffsetFetchResponsePartition::default()
            .with_partition_index(partition.partition_index)
            .with_committed_offset(partition.committed_offset)
            .with_committed_leader_epoch(partition.committed_leader_epoch)
            .with_metadata(partition.metadata)
            .with_error_code(partition.error_code)
    });
    OffsetFetchResponseTopic::default().with_name(topic.name).with_partitions(partitions.collect())
}

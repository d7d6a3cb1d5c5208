//! DescribeShareGroupOffsets: where share groups start in their partitions, and how much they have left to do.

use bytes::BufMut;
use foldhash::HashSet;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_share_group_offsets_request::DescribeShareGroupOffsetsRequestGroup;
use kafka_protocol::protocol::VersionRange;
use uuid::Uuid;

use super::decoding::DescribeShareGroupOffsetsRequest;
use super::encoder::Encoder;
use super::rights::require;
use crate::acl::Operation::Describe;
use crate::acl::{Kind, Resource};
use crate::broker::Pending;
use crate::broker::shares::ProgressElsewhere;
use crate::catalog::Topic;
use crate::kafka::inspection::Inspection;
use crate::kafka::{Call, Check, Reply, Violation};
use crate::shares::{Progress, Refusal};

pub const VERSIONS: VersionRange = VersionRange { min: 0, max: 1 };
pub const CHECK: Check = Check(&[(Describe, Kind::Group), (Describe, Kind::Topic)]);

const FIRST_WITH_LAG: i16 = 1;
const UNKNOWN: i64 = -1;
const MALFORMED: Refusal = Refusal(
    ResponseError::UnknownServerError,
    "The group id is empty, or a topic is named with no partition or a negative one.",
);

/// Each partition's index and progress.
type Partitions = Vec<(i32, Option<Progress>)>;

pub fn handle(call: Call, request: DescribeShareGroupOffsetsRequest) -> Result<Reply, Violation> {
    let (mut out, mut inspection) = (Encoder::new(call.correlation_id), Inspection::new(call));
    out.length(request.groups.len());
    if !inspection.call.broker().is_spread() {
        for group in &request.groups {
            add_group(&mut out, &mut inspection, group, Ok(ProgressElsewhere::default()))?;
        }
        return Ok(Reply::After(inspection.after, out.finish()?));
    }
    Ok(Reply::Later(Box::pin(async move {
        let call = inspection.call.clone();
        for group in &request.groups {
            let elsewhere = ask_other_sets(&call, group).await;
            add_group(&mut out, &mut inspection, group, elsewhere)?;
        }
        call.settle(Pending { value: out.finish(), after: inspection.after }).await
    })))
}

async fn ask_other_sets(
    call: &Call,
    group: &DescribeShareGroupOffsetsRequestGroup,
) -> Result<ProgressElsewhere, Refusal> {
    require(call, Describe, Resource::Group(&group.group_id))?;
    let named: Option<HashSet<&str>> =
        group.topics.as_ref().map(|topics| topics.iter().map(|it| it.topic_name.as_str()).collect());
    let is_wanted = |topic: &Topic| named.as_ref().is_none_or(|names| names.contains(&*topic.name));
    call.broker().share_progress_elsewhere(&group.group_id, is_wanted).await
}

fn add_group(
    out: &mut Encoder,
    inspection: &mut Inspection,
    group: &DescribeShareGroupOffsetsRequestGroup,
    elsewhere: Result<ProgressElsewhere, Refusal>,
) -> Result<(), Violation> {
    let written_bytes = out.fields.len();
    put_group(out, inspection, group, elsewhere)?;
    inspection.grow(out.fields.len() - written_bytes)
}

fn put_group(
    out: &mut Encoder,
    inspection: &mut Inspection,
    group: &DescribeShareGroupOffsetsRequestGroup,
    elsewhere: Result<ProgressElsewhere, Refusal>,
) -> Result<(), Violation> {
    let (call, id) = (inspection.call.clone(), group.group_id.as_str());
    let (broker, version) = (call.broker(), call.version);
    let (fault, elsewhere) = (elsewhere.as_ref().err().copied(), elsewhere.unwrap_or_default());
    let refusal = fault.or_else(|| require(&call, Describe, Resource::Group(id)).err()).or_else(|| {
        let is_malformed = group.topics.iter().flatten().any(|wanted| {
            (id.is_empty() || wanted.partitions.iter().min().is_none_or(|&index| index < 0))
                && call.has_right(Describe, Resource::Topic(&wanted.topic_name))
                && inspection.include(broker.find_shared_topic(&wanted.topic_name)).is_some()
        });
        is_malformed.then_some(MALFORMED)
    });
    out.string(id);
    match &group.topics {
        _ if refusal.is_some() => out.length(0),
        Some(topics) => out.each(topics.iter(), |out, wanted| {
            if let Err(denial) = require(&call, Describe, Resource::Topic(&wanted.topic_name)) {
                let partitions = wanted.partitions.iter().map(|&index| (index, None)).collect();
                return put_topic(out, version, (&wanted.topic_name, Uuid::nil()), partitions, Some(denial));
            }
            let topic = inspection.include(broker.find_shared_topic(&wanted.topic_name));
            let progress =
                topic.as_ref().map(|topic| broker.share_progress(id, topic, &wanted.partitions, &elsewhere));
            let mut progress = progress.into_iter().flat_map(|progress| inspection.include(progress));
            let partitions =
                wanted.partitions.iter().map(|&index| (index, progress.next().flatten())).collect();
            put_topic(
                out,
                version,
                (&wanted.topic_name, topic.map_or(Uuid::nil(), |it| it.id)),
                partitions,
                None,
            );
        }),
        None => {
            let mut topics = inspection.include(broker.shared_topics(id));
            topics.retain(|topic| call.has_right(Describe, Resource::Topic(&topic.name)));
            // Each is looked at, however few the group has taken on.
            let partitions: usize = topics.iter().map(|topic| topic.partition_count() as usize).sum();
            inspection.grow(partitions * size_of::<(i32, Option<Progress>)>())?;
            let taken_on = topics.iter().filter_map(|topic| {
                let indexes: Vec<_> = (0..topic.partition_count()).collect();
                let progress = inspection.include(broker.share_progress(id, topic, &indexes, &elsewhere));
                let partitions: Partitions =
                    indexes.into_iter().zip(progress).filter(|(_, progress)| progress.is_some()).collect();
                (!partitions.is_empty()).then_some((topic, partitions))
            });
            out.each(Vec::from_iter(taken_on).into_iter(), |out, (topic, partitions)| {
                put_topic(out, version, (&topic.name, topic.id), partitions, None);
            });
        }
    }
    out.error(refusal);
    out.end_struct();
    Ok(())
}

fn put_topic(
    out: &mut Encoder,
    version: i16,
    (name, id): (&str, Uuid),
    partitions: Partitions,
    refusal: Option<Refusal>,
) {
    out.string(name);
    out.fields.put_slice(id.as_bytes());
    out.each(partitions.into_iter(), |out, (index, progress)| {
        out.fields.put_i32(index);
        out.fields.put_i64(progress.map_or(UNKNOWN, |it| it.start.0));
        out.fields.put_i32(progress.map_or(0, |it| it.epoch.0));
        if version >= FIRST_WITH_LAG {
            out.fields.put_i64(progress.and_then(|it| it.lag).unwrap_or(UNKNOWN));
        }
        out.error(refusal);
    });
}

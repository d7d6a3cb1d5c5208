//! ConsumerGroupDescribe: each consumer group's epochs, members and assignments.
//!
//! A classic group is not found, which sends clients on to DescribeGroups.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::consumer_group_describe_response::{
    Assignment, DescribedGroup, Member, TopicPartitions,
};
use kafka_protocol::messages::{ConsumerGroupDescribeRequest, ConsumerGroupDescribeResponse, TopicName};
use kafka_protocol::protocol::{Encodable, VersionRange};

use super::fields::require_describing;
use crate::acl::Operation::Describe;
use crate::acl::{Kind, Resource};
use crate::broker::groups::TopicNames;
use crate::groups::{ConsumerDescription, ConsumerMember, Partitions};
use crate::kafka::fields::text;
use crate::kafka::inspection::Inspection;
use crate::kafka::{Call, Check, Reply, Violation};

pub const VERSIONS: VersionRange = VersionRange { min: 0, max: 1 };
pub const CHECK: Check = Check(&[(Describe, Kind::Group), (Describe, Kind::Topic)]);

const CLASSIC_MEMBER: i8 = 0;
const CONSUMER_MEMBER: i8 = 1;

pub fn handle(call: Call, request: ConsumerGroupDescribeRequest) -> Result<Reply, Violation> {
    let mut inspection = Inspection::new(call);
    let mut response = ConsumerGroupDescribeResponse::default();
    for id in request.group_ids {
        let found = inspection.call.require(Describe, Resource::Group(&id)).and_then(|()| {
            let found = inspection.call.broker().describe_consumer_group(&id);
            let found = inspection.include(found);
            require_describing(&inspection.call, found.iter().flat_map(|(_, names)| names.values()))?;
            if id.is_empty() { Err(ResponseError::InvalidGroupId) } else { Ok(found) }
        });
        let mut group = match found {
            Err(error) => DescribedGroup::default().with_error_code(error.code()),
            Ok(Some((description, names))) => described(description, &names, &mut inspection)?,
            Ok(None) => DescribedGroup::default()
                .with_error_code(ResponseError::GroupIdNotFound.code())
                .with_error_message(Some("There is no consumer group of this name.".into())),
        };
        if request.include_authorized_operations && group.error_code == 0 {
            group.authorized_operations = inspection.call.client.rights().operations_on(Resource::Group(&id));
        }
        inspection.grow(size_of::<DescribedGroup>() + id.len())?;
        response.groups.push(group.with_group_id(id));
    }
    inspection.reply(&response)
}

fn described(
    group: ConsumerDescription,
    names: &TopicNames,
    inspection: &mut Inspection,
) -> Result<DescribedGroup, Violation> {
    let mut members = Vec::new();
    for member in group.members.iter().map(|found| member(found, names)) {
        let encoded_bytes = member
            .compute_size(inspection.call.version)
            .map_err(|error| Violation::Unencodable(error.to_string()))?;
        let topics =
            member.assignment.topic_partitions.len() + member.target_assignment.topic_partitions.len();
        let lists_bytes =
            size_of_val(&member.subscribed_topic_names[..]) + topics * size_of::<TopicPartitions>();
        inspection.grow(size_of::<Member>() + lists_bytes + encoded_bytes)?;
        members.push(member);
    }
    Ok(DescribedGroup::default()
        .with_group_state(group.state.into())
        .with_group_epoch(group.epoch)
        .with_assignment_epoch(group.assignment_epoch)
        .with_assignor_name(group.assignor.into())
        .with_members(members))
}

fn member(ConsumerMember { id, epoch, terms, held, target }: &ConsumerMember, names: &TopicNames) -> Member {
    Member::default()
        .with_member_id(text(id))
        .with_instance_id(terms.instance_id.as_deref().map(text))
        .with_rack_id(terms.rack_id.as_deref().map(text))
        .with_member_epoch(*epoch)
        .with_client_id(text(&terms.client_id))
        .with_client_host(text(&terms.client_host))
        .with_subscribed_topic_names(terms.topics.iter().map(|name| TopicName(text(name))).collect())
        .with_subscribed_topic_regex(Some(text(&terms.pattern)))
        .with_assignment(assignment(held, names))
        .with_target_assignment(assignment(target, names))
        .with_member_type(if terms.classic.is_some() { CLASSIC_MEMBER } else { CONSUMER_MEMBER })
}

/// Leaves out topics that have been deleted.
fn assignment(partitions: &Partitions, names: &TopicNames) -> Assignment {
    let topics = partitions.topics().filter_map(|(id, indexes)| {
        let topic =
            TopicPartitions::default().with_topic_id(id).with_topic_name(TopicName(text(names.get(&id)?)));
        Some(topic.with_partitions(indexes.collect()))
    });
    Assignment::default().with_topic_partitions(topics.collect())
}

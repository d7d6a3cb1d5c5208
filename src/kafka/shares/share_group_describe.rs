//! ShareGroupDescribe: each share group's epochs, members and assignments.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::share_group_describe_response::{
    Assignment, DescribedGroup, Member, TopicPartitions,
};
use kafka_protocol::messages::{ShareGroupDescribeRequest, ShareGroupDescribeResponse, TopicName};
use kafka_protocol::protocol::{Encodable, VersionRange};

use crate::acl::Operation::Describe;
use crate::acl::{Kind, Resource};
use crate::broker::groups::TopicNames;
use crate::kafka::fields::text;
use crate::kafka::groups::fields::require_describing;
use crate::kafka::inspection::Inspection;
use crate::kafka::{Call, Check, Reply, Violation};
use crate::shares::{Description, Membership, NO_SUCH_GROUP, by_topic};

pub const VERSIONS: VersionRange = VersionRange { min: 1, max: 1 };
pub const CHECK: Check = Check(&[(Describe, Kind::Group), (Describe, Kind::Topic)]);

const ASSIGNOR: &str = "simple";

pub fn handle(call: Call, request: ShareGroupDescribeRequest) -> Result<Reply, Violation> {
    let mut inspection = Inspection::new(call);
    let mut response = ShareGroupDescribeResponse::default();
    for id in request.group_ids {
        let found = inspection.call.require(Describe, Resource::Group(&id)).and_then(|()| {
            let found = inspection.call.broker().describe_share_group(&id);
            let found = inspection.include(found);
            require_describing(&inspection.call, found.iter().flat_map(|(_, names)| names.values()))?;
            if id.is_empty() { Err(ResponseError::InvalidGroupId) } else { Ok(found) }
        });
        let mut group = match found {
            Err(error) => DescribedGroup::default().with_error_code(error.code()),
            Ok(Some((description, names))) => described(&description, &names, &mut inspection)?,
            Ok(None) => DescribedGroup::default()
                .with_error_code(NO_SUCH_GROUP.0.code())
                .with_error_message(Some(NO_SUCH_GROUP.1.into())),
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
    group: &Description,
    names: &TopicNames,
    inspection: &mut Inspection,
) -> Result<DescribedGroup, Violation> {
    let mut members = Vec::new();
    for member in group.members.iter().map(|(id, membership)| member(id, membership, names)) {
        let encoded_bytes = member
            .compute_size(inspection.call.version)
            .map_err(|error| Violation::Unencodable(error.to_string()))?;
        let lists_bytes = size_of_val(&member.subscribed_topic_names[..])
            + size_of_val(&member.assignment.topic_partitions[..]);
        inspection.grow(size_of::<Member>() + lists_bytes + encoded_bytes)?;
        members.push(member);
    }
    Ok(DescribedGroup::default()
        .with_group_state(group.state.into())
        .with_group_epoch(group.group_epoch)
        .with_assignment_epoch(group.assignment_epoch)
        .with_assignor_name(ASSIGNOR.into())
        .with_members(members))
}

/// Leaves out topics that have been deleted.
fn member(id: &str, membership: &Membership, names: &TopicNames) -> Member {
    let topics = by_topic(&membership.assignment).filter_map(|(id, partitions)| {
        let topic = TopicPartitions::default().with_topic_id(id).with_partitions(partitions);
        Some(topic.with_topic_name(TopicName(text(names.get(&id)?))))
    });
    Member::default()
        .with_member_id(text(id))
        .with_rack_id(membership.rack.as_deref().map(text))
        .with_member_epoch(membership.epoch)
        .with_client_id(text(&membership.client_id))
        .with_client_host(text(&membership.client_host))
        .with_subscribed_topic_names(membership.topics.iter().map(|name| TopicName(text(name))).collect())
        .with_assignment(Assignment::default().with_topic_partitions(topics.collect()))
}

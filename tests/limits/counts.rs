//! The limits on groups, members and transactional ids: newcomers are refused, and those who are there go on.

use kafka_protocol::ResponseError::{self, GroupMaxSizeReached, MemberIdRequired, PolicyViolation};
use kafka_protocol::messages::join_group_request::JoinGroupRequestProtocol;
use kafka_protocol::messages::offset_commit_request::{
    OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use kafka_protocol::messages::*;

use crate::harness::{Broker, Client, Topic, error, text, topic_name};

const JOINING: i32 = 0;
const LEAVING: i32 = -1;

type Outcome = Option<ResponseError>;

fn commit(client: &mut Client, topic: &Topic, group: &str) -> Outcome {
    let offsets = OffsetCommitRequestTopic::default().with_name(topic_name(&topic.name));
    let offsets = offsets.with_partitions(vec![OffsetCommitRequestPartition::default()]);
    let request =
        OffsetCommitRequest::default().with_group_id(GroupId(text(group))).with_topics(vec![offsets]);
    error(client.call(8, &request).topics[0].partitions[0].error_code)
}

/// It only reserves an id.
fn join_classic(client: &mut Client, group: &str) -> Outcome {
    let request = JoinGroupRequest::default()
        .with_group_id(GroupId(text(group)))
        .with_session_timeout_ms(600_000)
        .with_protocol_type(text("consumer"))
        .with_protocols(vec![JoinGroupRequestProtocol::default().with_name(text("range"))]);
    error(client.call(5, &request).error_code).filter(|error| *error != MemberIdRequired)
}

fn consumer_beat(client: &mut Client, group: &str, member: &str, epoch: i32) -> Outcome {
    let request = ConsumerGroupHeartbeatRequest::default()
        .with_group_id(GroupId(text(group)))
        .with_member_id(text(member))
        .with_member_epoch(epoch)
        .with_rebalance_timeout_ms(600_000)
        .with_subscribed_topic_names(Some(vec![topic_name("any")]))
        .with_topic_partitions(Some(Vec::new()));
    error(client.call(1, &request).error_code)
}

fn share_beat(client: &mut Client, group: &str, member: &str, epoch: i32) -> Outcome {
    let request = ShareGroupHeartbeatRequest::default()
        .with_group_id(GroupId(text(group)))
        .with_member_id(text(member))
        .with_member_epoch(epoch)
        .with_subscribed_topic_names(Some(vec![topic_name("any")]));
    error(client.call(1, &request).error_code)
}

#[test]
fn no_way_of_making_a_group_goes_beyond_max_groups() {
    let broker = Broker::start_with(&["max.groups=2"]);
    let client = &mut broker.connect();
    let topic = Topic::create(client, 1, &[]);
    assert_eq!([commit(client, &topic, "a"), join_classic(client, "b")], [None; 2]);
    assert_eq!(commit(client, &topic, "c"), Some(PolicyViolation));
    assert_eq!(
        [join_classic(client, "c"), consumer_beat(client, "c", "m", JOINING)],
        [Some(GroupMaxSizeReached); 2]
    );
    assert_eq!([commit(client, &topic, "a"), join_classic(client, "b")], [None; 2]);

    let shares = ["x", "y", "z", "x"].map(|group| share_beat(client, group, "m", JOINING));
    assert_eq!(shares, [None, None, Some(GroupMaxSizeReached), None]);
    let alteration = AlterShareGroupOffsetsRequest::default().with_group_id(GroupId(text("z")));
    assert_eq!(error(client.call(0, &alteration).error_code), Some(GroupMaxSizeReached));

    client.call(2, &DeleteGroupsRequest::default().with_groups_names(vec![GroupId(text("a"))]));
    assert_eq!(commit(client, &topic, "c"), None);
}

#[test]
fn members_are_counted_over_all_groups_and_across_a_restart() {
    let mut broker = Broker::start_with(&["max.group.members=2"]);
    for (beat, group) in
        [(consumer_beat as fn(&mut _, &str, &str, _) -> _, "consumers"), (share_beat, "sharers")]
    {
        let (client, other) = (&mut broker.connect(), &format!("other-{group}"));
        assert_eq!([beat(client, group, "a", JOINING), beat(client, other, "b", JOINING)], [None; 2]);
        broker.kill();
        broker.restart();
        let client = &mut broker.connect();
        assert_eq!(
            [group, "new"].map(|group| beat(client, group, "c", JOINING)),
            [Some(GroupMaxSizeReached); 2]
        );
        assert_eq!([beat(client, group, "a", JOINING), beat(client, other, "b", LEAVING)], [None; 2]);
        assert_eq!(beat(client, group, "c", JOINING), None);
    }
    let client = &mut broker.connect();
    assert_eq!(join_classic(client, "classic"), Some(GroupMaxSizeReached));
    assert_eq!(consumer_beat(client, "consumers", "c", LEAVING), None);
    assert_eq!([(); 2].map(|()| join_classic(client, "classic")), [None, Some(GroupMaxSizeReached)]);
}

#[test]
fn a_transactional_id_beyond_the_limit_is_refused() {
    let broker = Broker::start_with(&["max.transactional.ids=2"]);
    let client = &mut broker.connect();
    let outcomes = [Some("a"), Some("b"), Some("c"), Some("a"), None].map(|id| {
        let request = InitProducerIdRequest::default().with_transactional_id(id.map(|id| text(id).into()));
        error(client.call(4, &request.with_transaction_timeout_ms(60_000)).error_code)
    });
    assert_eq!(outcomes, [None, None, Some(PolicyViolation), None, None]);
}

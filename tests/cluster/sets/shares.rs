//! Share groups that are coordinated on one set, and read a partition of the other.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::delete_share_group_offsets_request::DeleteShareGroupOffsetsRequestTopic;
use kafka_protocol::messages::describe_share_group_offsets_request::DescribeShareGroupOffsetsRequestGroup;
use kafka_protocol::messages::{
    DeleteGroupsRequest, DeleteShareGroupOffsetsRequest, DescribeShareGroupOffsetsRequest, ListGroupsRequest,
};

use super::*;
use crate::harness::topic_name;
use crate::shares::{ACCEPT, GROUP as WORKERS, Member, got, group_id, move_to, write};

struct Scene {
    cluster: Cluster,
    topic: Topic,
    coordinator: i32,
    leader: i32,
}

impl Scene {
    fn new() -> Scene {
        let cluster = pair();
        let coordinator = cluster.coordinator(GROUP, WORKERS);
        let topic = cluster.topic_on(1 - cluster.set_of(coordinator));
        Scene { leader: cluster.leader_of(&topic.name, 0), cluster, topic, coordinator }
    }

    fn member(&self, node: i32) -> Member {
        Member::new(self.cluster.node(node), "a", &self.topic)
    }

    /// Takes the topic on, and leaves the group empty.
    fn join_and_leave(&self) {
        let mut member = self.member(self.coordinator);
        member.join(&self.topic);
        member.epoch = -1;
        assert_eq!(member.beat(None).error_code, 0);
    }

    fn start(&self) -> Result<Option<i64>, ResponseError> {
        let group =
            DescribeShareGroupOffsetsRequestGroup::default().with_group_id(group_id()).with_topics(None);
        let request = DescribeShareGroupOffsetsRequest::default().with_groups(vec![group]);
        let group = self.cluster.connect(self.coordinator).call(0, &request).groups.remove(0);
        outcome(group.error_code, group.topics.first().map(|topic| topic.partitions[0].start_offset))
    }

    fn delete_group(&self) -> Result<(), ResponseError> {
        let request = DeleteGroupsRequest::default().with_groups_names(vec![group_id()]);
        outcome(self.cluster.connect(self.coordinator).call(2, &request).results[0].error_code, ())
    }

    /// The group must begin at the end, as one that has never read the partition.
    fn assert_begins_afresh(&self, end: i64) {
        self.join_and_leave();
        let mut member = self.member(self.leader);
        assert_eq!(member.fetch(0), []);
        write(&mut self.cluster.connect(self.leader), &self.topic, end..=end);
        assert_eq!(member.take(), got([end], 1));
    }
}

#[test]
fn records_are_acquired_and_acknowledged_without_the_coordinator() {
    let mut scene = Scene::new();
    scene.join_and_leave();
    let mut member = scene.member(scene.leader);
    assert_eq!(member.fetch(0), []);
    let listed = |node| scene.cluster.connect(node).call(4, &ListGroupsRequest::default()).groups.len();
    assert_eq!((listed(scene.coordinator), listed(scene.leader)), (1, 0));

    scene.cluster.kill(scene.coordinator);
    write(&mut scene.cluster.connect(scene.leader), &scene.topic, 0..=2);
    assert_eq!(member.take(), got(0..=2, 1));
    assert_eq!(member.acknowledge(0..=1, &[ACCEPT]), None);
    scene.cluster.kill(scene.leader);
    scene.cluster.restart(scene.leader);
    scene.cluster.leader_of(&scene.topic.name, 0);
    assert_eq!(scene.member(scene.leader).take(), got([2], 1));
}

#[test]
fn offsets_are_moved_and_described_through_the_coordinator() {
    let scene = Scene::new();
    write(&mut scene.cluster.connect(scene.leader), &scene.topic, 0..=4);
    assert_eq!(move_to(&mut scene.cluster.connect(scene.coordinator), &scene.topic, 2), None);
    assert_eq!(scene.start(), Ok(Some(2)));
    let mut member = scene.member(scene.leader);
    assert_eq!(member.take(), got(2..=4, 1));
    // As in Kafka, the start that is shown is the one before the latest change.
    [2..=3, 4..=4].into_iter().for_each(|offsets| assert_eq!(member.acknowledge(offsets, &[ACCEPT]), None));
    assert_eq!(scene.start(), Ok(Some(4)));
    assert_eq!(move_to(&mut scene.cluster.connect(scene.coordinator), &scene.topic, 0), None);
    assert_eq!(scene.member(scene.leader).take(), got(0..=4, 1));
}

#[test]
fn forgetting_a_topic_or_deleting_the_group_reaches_the_other_set_or_is_refused() {
    let mut scene = Scene::new();
    scene.assert_begins_afresh(0);
    let topic = DeleteShareGroupOffsetsRequestTopic::default().with_topic_name(topic_name(&scene.topic.name));
    let request =
        DeleteShareGroupOffsetsRequest::default().with_group_id(group_id()).with_topics(vec![topic]);
    assert_eq!(scene.cluster.connect(scene.coordinator).call(0, &request).responses[0].error_code, 0);
    assert_eq!(scene.start(), Ok(None));
    scene.assert_begins_afresh(1);

    scene.cluster.kill(scene.leader);
    assert_eq!(scene.delete_group(), Err(ResponseError::CoordinatorNotAvailable));
    scene.cluster.restart(scene.leader);
    scene.cluster.leader_of(&scene.topic.name, 0);
    assert_eq!(scene.delete_group(), Ok(()));
    scene.assert_begins_afresh(2);
}

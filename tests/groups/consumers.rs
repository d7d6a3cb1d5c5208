//! The consumer protocol: what survives a kill, and groups that change protocol.

use kafka_protocol::messages::consumer_group_heartbeat_request::TopicPartitions;
use kafka_protocol::messages::consumer_protocol_assignment::TopicPartition;
use kafka_protocol::protocol::{Decodable, Encodable};
use trunkline::unstable::acl::Operation;

use super::*;

const TOPIC_AUTHORIZATION_FAILED: i16 = 29;
const STALE_MEMBER_EPOCH: i16 = 113;

/// A member of the consumer protocol. It gives up at once whatever it is told to.
pub struct Consumer {
    /// Its generation is the member epoch.
    pub(super) member: Member,
    owned: Vec<TopicPartitions>,
}

impl Consumer {
    pub fn join(broker: &Broker, group: &str, id: &str, topic: &str) -> Consumer {
        let request = ConsumerGroupHeartbeatRequest::default();
        let member = Member { id: text(id), ..Member::new(broker, group) };
        Consumer::join_with(member, request.with_subscribed_topic_names(Some(vec![topic_name(topic)])))
    }

    pub fn join_matching(broker: &Broker, group: &str, id: &str, pattern: &str) -> Consumer {
        let request =
            ConsumerGroupHeartbeatRequest::default().with_subscribed_topic_regex(Some(text(pattern)));
        Consumer::join_with(Member { id: text(id), ..Member::new(broker, group) }, request)
    }

    fn join_with(member: Member, request: ConsumerGroupHeartbeatRequest) -> Consumer {
        let mut consumer = Consumer { member: Member { generation: 0, ..member }, owned: Vec::new() };
        assert_eq!(consumer.send(request.with_rebalance_timeout_ms(LONG_MS)), 0);
        consumer
    }

    fn send(&mut self, request: ConsumerGroupHeartbeatRequest) -> i16 {
        let request = request
            .with_group_id(self.member.group.clone())
            .with_member_id(self.member.id.clone())
            .with_instance_id(self.member.instance_id.clone())
            .with_member_epoch(self.member.generation)
            .with_topic_partitions(Some(self.owned.clone()));
        let response = self.member.client.call(1, &request);
        if response.error_code == 0 {
            self.member.generation = response.member_epoch;
        }
        if let Some(assignment) = response.assignment {
            let topics = assignment.topic_partitions.into_iter();
            self.owned = topics
                .map(|t| TopicPartitions::default().with_topic_id(t.topic_id).with_partitions(t.partitions))
                .collect();
        }
        response.error_code
    }

    /// Returns the numbers of its partitions.
    pub fn beat(&mut self) -> Vec<i32> {
        assert_eq!(self.send(ConsumerGroupHeartbeatRequest::default()), 0);
        self.owned.iter().flat_map(|topic| topic.partitions.clone()).collect()
    }

    pub fn leave(&mut self) {
        self.member.generation = if self.member.instance_id.is_some() { -2 } else { -1 };
        self.beat();
    }

    fn describe(&mut self) -> consumer_group_describe_response::DescribedGroup {
        let request = ConsumerGroupDescribeRequest::default().with_group_ids(vec![self.member.group.clone()]);
        self.member.client.call(1, &request).groups.remove(0)
    }
}

fn embed(message: &impl Encodable) -> Bytes {
    let mut bytes = vec![0, 0];
    message.encode(&mut bytes, 0).unwrap();
    bytes.into()
}

impl Member {
    /// Joins and syncs as a classic consumer, which takes `if_leading` for itself if it leads. Returns its share.
    pub fn consume(&mut self, topic: &str, if_leading: &[i32]) -> Vec<i32> {
        let mut join = self.join_request().with_protocol_type(text("consumer"));
        join.protocols[0].metadata =
            embed(&ConsumerProtocolSubscription::default().with_topics(vec![text(topic)]));
        assert_eq!(self.join_with(3, &join).error_code, 0);
        let share =
            TopicPartition::default().with_topic(topic_name(topic)).with_partitions(if_leading.into());
        let mut sync = self.sync_request(&[(&self.id, "")]);
        sync.assignments[0].assignment =
            embed(&ConsumerProtocolAssignment::default().with_assigned_partitions(vec![share]));
        let synced = self.client.call(3, &sync);
        assert_eq!(synced.error_code, 0);
        let assigned = ConsumerProtocolAssignment::decode(&mut synced.assignment.slice(2..), 0).unwrap();
        assigned.assigned_partitions.into_iter().flat_map(|topic| topic.partitions).collect()
    }
}

#[test]
fn a_partition_changes_hands_with_a_kill_after_every_step() {
    let mut broker = start();
    broker.connect().create_topic("orders", 2);
    let mut first = Consumer::join(&broker, "g", "a", "orders");
    let mut second = Consumer::join(&broker, "g", "b", "orders");
    let old_epoch = first.member.generation;
    let steps: [(bool, &[i32]); 5] = [(false, &[]), (true, &[0]), (false, &[]), (true, &[0]), (false, &[1])];
    for (is_first, expected) in steps {
        let described = first.describe();
        crash(&mut broker, &mut [&mut first.member, &mut second.member]);
        assert_eq!(first.describe(), described);
        assert_eq!(if is_first { first.beat() } else { second.beat() }, expected);
    }
    assert_eq!(first.describe().group_state.as_str(), "Stable");

    crash(&mut broker, &mut [&mut first.member]);
    first.member.generation = old_epoch;
    assert_eq!(
        [0, 1].map(|partition| first.member.commit(9, "orders", partition, 5)),
        [0, STALE_MEMBER_EPOCH]
    );
}

#[test]
fn a_member_that_does_not_come_back_after_a_kill_loses_its_partitions() {
    let mut broker = Broker::start_with(&[
        "group.consumer.min.session.timeout.ms=1",
        "group.consumer.session.timeout.ms=3000",
        "group.consumer.min.heartbeat.interval.ms=1",
        "group.consumer.heartbeat.interval.ms=100",
    ]);
    broker.connect().create_topic("orders", 2);
    Consumer::join(&broker, "g", "lost", "orders");
    crash(&mut broker, &mut []);
    let mut heir = Consumer::join(&broker, "g", "heir", "orders");
    wait_until("the session to end", || heir.beat() == [0, 1]);
}

#[test]
fn a_static_members_seat_and_a_pattern_come_back_from_a_checkpoint_and_from_the_log_alone() {
    let mut broker = start();
    broker.connect().create_topic("in-0", 1);
    let enter = |broker: &Broker, id: &str| {
        let request =
            ConsumerGroupHeartbeatRequest::default().with_subscribed_topic_regex(Some(text(r"in-\d")));
        Consumer::join_with(Member { id: text(id), ..Member::new_static(broker, "g", "host") }, request)
    };
    let mut consumer = enter(&broker, "first");
    wait_until("the pattern to match", || consumer.beat().len() == 1);
    for (topics, loses_derived_files) in [(1, false), (2, true)] {
        let epoch = consumer.member.generation;
        consumer.leave();
        broker.stop();
        if loses_derived_files {
            std::fs::remove_dir_all(broker.data_dir().join("consumequeue")).unwrap();
            std::fs::remove_file(broker.data_dir().join("checkpoint")).unwrap();
        }
        broker.restart();
        consumer = enter(&broker, &format!("successor-{topics}"));
        assert_eq!((consumer.member.generation, consumer.owned.len()), (epoch, topics));
        consumer.member.client.create_topic(&format!("in-{topics}"), 1);
        wait_until("the new topic", || consumer.beat().len() == topics + 1);
    }
}

#[test]
fn a_group_goes_to_the_consumer_protocol_and_back_through_kills() {
    let mut broker = start();
    broker.connect().create_topic("orders", 2);
    let mut old = Member::new(&broker, "g");
    assert_eq!(old.consume("orders", &[0, 1]), [0, 1]);
    assert_eq!(old.commit(8, "orders", 1, 42), 0);

    let mut new = Consumer::join(&broker, "g", "new", "orders");
    crash(&mut broker, &mut [&mut old, &mut new.member]);
    assert_eq!(old.describe(6).error_code, GROUP_ID_NOT_FOUND);
    assert_eq!((new.beat(), old.heartbeat(4)), (vec![], REBALANCE_IN_PROGRESS));
    assert_eq!((old.consume("orders", &[]), new.beat()), (vec![0], vec![1]));
    crash(&mut broker, &mut [&mut old, &mut new.member]);
    assert_eq!((old.heartbeat(4), old.commit(8, "orders", 0, 7)), (0, 0));

    new.leave();
    crash(&mut broker, &mut [&mut old, &mut new.member]);
    assert_eq!(new.describe().error_code, GROUP_ID_NOT_FOUND);
    wait_until("the rebalance that the kill cut short", || old.heartbeat(4) == REBALANCE_IN_PROGRESS);
    assert_eq!(old.consume("orders", &[0, 1]), [0, 1]);
    assert_eq!(old.fetch(9, None), [plain("orders", 0, 7), plain("orders", 1, 42)]);
}

#[test]
fn a_classic_member_is_no_way_to_learn_of_a_topic_that_is_hidden() {
    let broker = crate::acls::start_with(&["group.initial.rebalance.delay.ms=0"]);
    let client = &mut broker.connect();
    ["open", "hidden"].into_iter().for_each(|name| _ = client.create_topic(name, 1));
    crate::acls::deny(client, Operation::Describe, "hidden");
    let join_request = |member: &Member, topic: &str| {
        let mut join = member.join_request().with_protocol_type(text("consumer"));
        join.protocols[0].metadata =
            embed(&ConsumerProtocolSubscription::default().with_topics(vec![text(topic)]));
        join
    };
    let _first = Consumer::join(&broker, "modern", "a", "open");
    for topic in ["hidden", "hidden-and-missing"] {
        let mut member = Member::new(&broker, "modern");
        assert_eq!(member.join_with(3, &join_request(&member, topic)).error_code, TOPIC_AUTHORIZATION_FAILED);

        // A classic group only repeats what its leader says, until it is upgraded.
        assert_eq!(Member::new(&broker, topic).consume(topic, &[0]), [0]);
        let member = Member { id: text("b"), generation: 0, ..Member::new(&broker, topic) };
        let request = ConsumerGroupHeartbeatRequest::default()
            .with_rebalance_timeout_ms(LONG_MS)
            .with_subscribed_topic_names(Some(Vec::new()));
        assert_eq!(Consumer { member, owned: Vec::new() }.send(request), TOPIC_AUTHORIZATION_FAILED);
    }

    // Its leader may also assign what nobody subscribes to.
    let mut leader = Member::new(&broker, "odd");
    assert_eq!(leader.join_with(3, &join_request(&leader, "open")).error_code, 0);
    let share = TopicPartition::default().with_topic(topic_name("hidden")).with_partitions(vec![0]);
    let mut sync = leader.sync_request(&[(&leader.id, "")]);
    sync.assignments[0].assignment =
        embed(&ConsumerProtocolAssignment::default().with_assigned_partitions(vec![share]));
    assert_eq!(leader.client.call(3, &sync).error_code, 0);
    let described = Consumer::join(&broker, "odd", "b", "open").describe();
    assert!(described.error_code == 0 && !format!("{described:?}").contains("hidden"), "{described:?}");
}

//! Fetch sessions: after one full request, both sides name only the partitions that changed.

use kafka_protocol::ResponseError::{self, *};
use kafka_protocol::messages::FetchRequest;
use kafka_protocol::messages::fetch_request::ForgottenTopic;
use kafka_protocol::messages::fetch_response::PartitionData;

use crate::harness::{Broker, Client, Topic, error, fetched, offsets_in, topic_name, versions};

struct Session {
    client: Client,
    version: i16,
    id: i32,
    next_epoch: i32,
}

impl Session {
    #[track_caller]
    fn open(broker: &Broker, version: i16, request: FetchRequest) -> Session {
        let mut client = broker.connect();
        let wanted = request.topics[0].partitions.len();
        let response = client.call(version, &request.with_session_epoch(0));
        let id = response.session_id;
        assert_ne!(id, 0, "no session was opened");
        assert_eq!(fetched(response).len(), wanted, "a full reply lists every partition");
        Session { client, version, id, next_epoch: 1 }
    }

    fn next(&mut self, request: FetchRequest) -> FetchRequest {
        self.next_epoch += 1;
        request.with_session_id(self.id).with_session_epoch(self.next_epoch - 1)
    }

    #[track_caller]
    fn call(&mut self, request: FetchRequest) -> Vec<PartitionData> {
        let request = self.next(request);
        let response = self.client.call(self.version, &request);
        assert_eq!((error(response.error_code), response.session_id), (None, self.id));
        fetched(response)
    }

    /// Each partition in the reply, with the offsets of its records.
    #[track_caller]
    fn changes(&mut self, request: FetchRequest) -> Vec<(i32, Vec<i64>)> {
        self.call(request).iter().map(|data| (data.partition_index, offsets_in(data))).collect()
    }

    #[track_caller]
    fn refusal(&mut self, request: FetchRequest, epoch: i32) -> Option<ResponseError> {
        let response =
            self.client.call(self.version, &request.with_session_id(self.id).with_session_epoch(epoch));
        assert_eq!((response.session_id, response.responses.len()), (0, 0));
        error(response.error_code)
    }
}

#[test]
fn at_every_version_a_session_reports_only_what_changed() {
    let broker = Broker::start();
    let producer = &mut broker.connect();
    for version in 7..=*versions::<FetchRequest>().end() {
        let topic = Topic::create(producer, 4, &[]);
        let mut session = Session::open(&broker, version, topic.fetch(&[(0, 0), (1, 0), (2, 0)]));
        assert_eq!(session.changes(topic.fetch(&[])), [], "v{version}");

        producer.produce(&topic.name, 1, &["a"]);
        assert_eq!(session.changes(topic.fetch(&[])), [(1, vec![0])]);
        assert_eq!(session.changes(topic.fetch(&[])), [(1, vec![0])], "the consumer has not moved on");
        assert_eq!(session.changes(topic.fetch(&[(1, 1)])), []);
        assert_eq!(
            session.changes(topic.fetch(&[(3, 0)])),
            [(3, vec![])],
            "a new partition is reported once"
        );

        let forgotten = ForgottenTopic::default().with_topic(topic_name(&topic.name)).with_topic_id(topic.id);
        producer.produce(&topic.name, 0, &["b"]);
        producer.produce(&topic.name, 3, &["c"]);
        let request = topic.fetch(&[]).with_forgotten_topics_data(vec![forgotten.with_partitions(vec![0])]);
        assert_eq!(session.changes(request), [(3, vec![0])]);
        assert_eq!(session.changes(topic.fetch(&[(1, 0), (3, 1)])), [(1, vec![0])], "a seek backwards");
    }
}

#[test]
fn a_waiting_fetch_wakes_for_a_partition_that_only_its_session_names() {
    let broker = Broker::start();
    let producer = &mut broker.connect();
    let topic = Topic::create(producer, 3, &[]);
    let mut session = Session::open(&broker, 16, topic.fetch(&[(0, 0), (1, 0)]));
    for offset in 0..20 {
        let request = session.next(topic.poll(&[(0, offset)][..usize::from(offset > 0)]));
        let sent = session.client.send(16, &request);
        producer.produce(&topic.name, 2, &["outside the session"]);
        assert!(!session.client.is_readable(), "the fetch did not wait");
        producer.produce(&topic.name, 0, &["inside"]);
        let partitions = fetched(session.client.receive(sent));
        assert_eq!(partitions.iter().map(offsets_in).collect::<Vec<_>>(), [[offset]]);
    }
}

#[test]
fn partitions_take_turns_when_a_reply_has_room_for_one() {
    let broker = Broker::start();
    let producer = &mut broker.connect();
    let topic = Topic::create(producer, 3, &[]);
    let mut session = Session::open(&broker, 12, topic.fetch(&[(0, 0), (1, 0), (2, 0)]));
    for index in 0..9 {
        producer.produce(&topic.name, index % 3, &["a"]);
    }
    // The first reply also carries the new end of the partitions that it has no room for.
    let mut changes = session.changes(topic.fetch(&[]).with_max_bytes(1));
    assert_eq!(changes.len(), 3);
    let mut served = Vec::new();
    for _ in 0..9 {
        changes.retain(|(_, offsets)| !offsets.is_empty());
        let [(partition, offsets)] = &changes[..] else { panic!("{changes:?} after {served:?}") };
        served.push((offsets[0], *partition));
        changes = session.changes(topic.fetch(&[(*partition, offsets[0] + 1)]).with_max_bytes(1));
    }
    assert!(served.is_sorted_by_key(|(offset, _)| offset), "a partition got ahead: {served:?}");
    assert_eq!(changes, []);
}

#[test]
fn a_failed_partition_is_reported_until_it_recovers() {
    let broker = Broker::start();
    let topic = Topic::create(&mut broker.connect(), 2, &[]);
    let mut session = Session::open(&broker, 12, topic.fetch(&[(0, 0), (1, 5)]));
    let mut codes = |request| -> Vec<_> {
        session.call(request).iter().map(|data| (data.partition_index, error(data.error_code))).collect()
    };
    for _ in 0..2 {
        assert_eq!(codes(topic.poll(&[])), [(1, Some(OffsetOutOfRange))]);
    }
    assert_eq!(codes(topic.fetch(&[(1, 0)])), [(1, None)]);
    assert_eq!(codes(topic.fetch(&[])), []);
}

#[test]
fn a_session_follows_a_name_through_deletion_and_creation() {
    let broker = Broker::start();
    let admin = &mut broker.connect();
    let topic = Topic::create(admin, 1, &[]);
    let mut session = Session::open(&broker, 11, topic.fetch(&[(0, 0)]));
    admin.delete_topic(&topic.name);
    assert_eq!(error(session.call(topic.fetch(&[]))[0].error_code), Some(UnknownTopicOrPartition));
    admin.create_topic(&topic.name, 1);
    admin.produce(&topic.name, 0, &["a"]);
    assert_eq!(session.changes(topic.fetch(&[])), [(0, vec![0])]);
}

#[test]
fn a_wrong_epoch_is_refused_and_leaves_the_session_as_it_was() {
    let broker = Broker::start();
    let topic = Topic::create(&mut broker.connect(), 2, &[]);
    let mut session = Session::open(&broker, 12, topic.fetch(&[(0, 0)]));
    session.call(topic.fetch(&[]));
    for epoch in [1, 3] {
        assert_eq!(session.refusal(topic.poll(&[(1, 0)]), epoch), Some(InvalidFetchSessionEpoch));
    }
    assert_eq!(session.changes(topic.fetch(&[])), []);
}

#[test]
fn a_full_request_closes_the_session_that_it_names() {
    let broker = Broker::start();
    let topic = Topic::create(&mut broker.connect(), 1, &[]);
    for (epoch, opens_another) in [(-1, false), (0, true)] {
        let mut session = Session::open(&broker, 12, topic.fetch(&[(0, 0)]));
        let request = topic.fetch(&[(0, 0)]).with_session_id(session.id).with_session_epoch(epoch);
        let response = session.client.call(12, &request);
        assert_eq!((response.session_id != 0, fetched(response).len()), (opens_another, 1));
        assert_eq!(session.refusal(topic.poll(&[]), 1), Some(FetchSessionIdNotFound));
    }
}

#[test]
fn a_session_cannot_change_from_names_to_ids() {
    let broker = Broker::start();
    let topic = Topic::create(&mut broker.connect(), 1, &[]);
    for (opened_at, continued_at) in [(12, 13), (13, 12)] {
        let mut session = Session::open(&broker, opened_at, topic.fetch(&[(0, 0)]));
        session.version = continued_at;
        assert_eq!(session.refusal(topic.fetch(&[]), 1), Some(FetchSessionTopicIdError));
    }
}

#[test]
fn a_name_that_no_topic_can_have_is_answered_at_once_and_not_kept() {
    let broker = Broker::start();
    let topic = Topic::create(&mut broker.connect(), 1, &[]);
    let mut session = Session::open(&broker, 12, topic.fetch(&[(0, 0)]));
    for name in ["x".repeat(32_000), "a space".into()] {
        let answers = session.call(Topic { name, ..Topic::unknown() }.poll(&[(0, 0), (1, 0)]));
        let codes: Vec<_> = answers.iter().map(|data| error(data.error_code)).collect();
        assert_eq!(codes, [Some(UnknownTopicOrPartition); 2]);
        assert_eq!(session.changes(topic.fetch(&[])), []);
    }
}

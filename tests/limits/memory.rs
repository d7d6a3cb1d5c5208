//! The memory budget: who waits, who is closed, and what is refused. `benches/memory` runs it all at once.

use kafka_protocol::ResponseError::{InvalidRecord, MessageTooLarge};
use kafka_protocol::messages::alter_share_group_offsets_request::{
    AlterShareGroupOffsetsRequestPartition, AlterShareGroupOffsetsRequestTopic,
};
use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::describe_share_group_offsets_request::DescribeShareGroupOffsetsRequestGroup;
use kafka_protocol::messages::join_group_request::JoinGroupRequestProtocol;
use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kafka_protocol::messages::*;
use kafka_protocol::protocol::StrBytes;
use trunkline::unstable::batch::{Builder, Codec};

use crate::harness::{
    Broker, Client, Topic, batch_of, encode_request, error, fetched, offsets_in, produced, text, topic_name,
    wait_for, wait_until,
};

const MIB: usize = 1 << 20;

/// Each of the budget's 32 parts is 2 MiB.
fn start() -> Broker {
    Broker::start_with(&["buffered.max.bytes=67108864"])
}

fn closings(broker: &Broker, fault: &str) -> usize {
    broker.log().matches(&format!("{fault} while others needed the memory")).count()
}

fn padded(frame_bytes: usize) -> Vec<u8> {
    let mut frame = encode_request(1, 1, &MetadataRequest::default());
    frame.resize(frame_bytes, 0);
    frame
}

fn send_all_but_one_byte(broker: &Broker, frame: &[u8]) -> Client {
    let mut client = broker.connect();
    client.send_bytes(&[&(frame.len() as u32).to_be_bytes(), &frame[..frame.len() - 1]].concat());
    client
}

/// A fetch that waits for records in a topic's first partitions.
fn poll(topic: &Topic, partitions: i32) -> FetchRequest {
    topic.poll(&Vec::from_iter((0..partitions).map(|partition| (partition, 0))))
}

fn zeros(bytes: usize) -> Vec<u8> {
    let mut builder = Builder::new(1).codec(Codec::Zstd);
    (0..bytes / 100_000).for_each(|_| builder.push(None, Some(&[0; 99_000])));
    builder.finish()
}

#[test]
fn an_unfinished_frame_is_left_alone_until_another_needs_its_memory() {
    let broker = Broker::start_with(&["queued.max.request.bytes=1000000"]);
    // This is more than sockets hold, so the write returns only once the frame has its share.
    let large = padded(64 * MIB);
    let mut slow = send_all_but_one_byte(&broker, &large);
    let topic = Topic::create(&mut broker.connect(), 1, &[]);
    // This fetch takes longer than a holder is given while others wait.
    broker.connect().call(12, &topic.poll(&[(0, 0)]).with_max_wait_ms(1500));
    broker.connect().produce(&topic.name, 0, &[vec![0; MIB / 2]]);
    slow.send_bytes(&[0]);
    assert!(slow.receive_frame().is_some());

    let (mut stalled, mut other) = (send_all_but_one_byte(&broker, &large), broker.connect());
    other.send_frame(&large);
    assert!(other.receive_frame().is_some());
    assert_eq!(stalled.receive_frame(), None);
    assert_eq!(closings(&broker, "too slow to send a request"), 1);
}

#[test]
fn frames_that_stop_at_any_point_do_not_keep_their_memory_from_others() {
    let broker = start();
    let claim = [&(50 * MIB as u32).to_be_bytes()[..], &[0; 9000]].concat();
    let _stalled = [4, 8191, 8192, 8193].map(|bytes| {
        let mut client = broker.connect();
        client.send_bytes(&claim[..bytes]);
        client
    });
    // The two that have sent less than a connection has to itself hold nothing.
    wait_until("the others to be closed", || {
        let mut client = broker.connect();
        client.send_frame(&padded(3 * MIB));
        assert!(client.receive_frame().is_some());
        closings(&broker, "too slow to send a request") == 2
    });
}

#[test]
fn a_connection_that_is_held_back_while_it_waits_for_a_share_does_not_sit_on_it() {
    let broker = start();
    Topic::create(&mut broker.connect(), 25_000, &[]);
    let large = padded(64 * MIB);
    let _holder = send_all_but_one_byte(&broker, &large);
    // Two of these replies make memory tight, and then neither connection may start a request.
    let metadata = encode_request(1, 12, &MetadataRequest::default().with_topics(None));
    let lengths = [metadata.len(), 50 * MIB].map(|bytes| (bytes as u32).to_be_bytes());
    let _deaf = [(); 2].map(|()| {
        let mut deaf = broker.connect();
        deaf.send_bytes(&[&lengths[0], &metadata[..], &lengths[1], &[0; 9000]].concat());
        wait_until("its reply", || deaf.is_readable());
        deaf
    });
    let mut other = broker.connect();
    other.send_frame(&large);
    assert!(other.receive_frame().is_some());
}

#[test]
fn members_that_wait_for_a_rebalance_leave_the_memory_to_those_they_wait_for() {
    let broker = start();
    let group = GroupId(text("readers"));
    let subscription = JoinGroupRequestProtocol::default().with_name(text("range"));
    let join = JoinGroupRequest::default()
        .with_group_id(group.clone())
        .with_session_timeout_ms(600_000)
        .with_rebalance_timeout_ms(600_000)
        .with_protocol_type(text("consumer"))
        .with_protocols(vec![subscription.with_metadata(vec![0; 300_000].into())]);
    let leader = &mut broker.connect();
    let rejoin = join.clone().with_member_id(leader.call(3, &join).member_id);
    let mut members = [(); 8].map(|()| broker.connect());
    let sent = members.each_mut().map(|member| member.send(3, &join));
    let description = DescribeGroupsRequest::default().with_groups(vec![group]);
    wait_until("all to join", || leader.call(4, &description).groups[0].members.len() == 9);
    assert_eq!(leader.call(3, &rejoin).members.len(), 9);
    assert!(members.iter_mut().zip(sent).all(|(member, sent)| member.receive(sent).error_code == 0));
}

#[test]
fn consumers_that_never_read_are_closed_and_one_that_reads_gets_everything() {
    let broker = start();
    let client = &mut broker.connect();
    let topic = Topic::create(client, 8, &[]);
    for _ in 0..2 {
        (0..8).for_each(|partition| _ = client.produce(&topic.name, partition, &[vec![1; MIB - 200]]));
    }
    let request = topic.fetch(&Vec::from_iter((0..8).map(|partition| (partition, 0))));
    let _deaf = Vec::from_iter((0..8).map(|_| {
        let mut deaf = broker.connect();
        (0..10).for_each(|_| _ = deaf.send(12, &request));
        deaf
    }));
    let partitions = Vec::from_iter((0..8).map(|partition| (topic.name.as_str(), partition)));
    assert!(client.read_all(&partitions).iter().all(|records| records.len() == 2));
    wait_until("a consumer to be closed", || closings(&broker, "too slow to read its replies") > 0);
}

#[test]
fn a_reply_that_was_set_aside_for_a_slow_reader_arrives_whole() {
    let broker = Broker::start();
    let (slow, other) = (&mut broker.connect(), &mut broker.connect());
    let topic = Topic::create(other, 8, &[]);
    (0..8).for_each(|partition| _ = other.produce(&topic.name, partition, &[vec![1; MIB - 200]]));
    let sent = slow.send(12, &topic.fetch(&Vec::from_iter((0..8).map(|partition| (partition, 0)))));
    other.call(12, &topic.poll(&[(0, 1)]).with_max_wait_ms(2000));
    assert_eq!(Vec::from_iter(fetched(slow.receive(sent)).iter().map(offsets_in)), [[0]; 8]);
}

#[test]
fn a_request_that_expands_too_far_closes_its_connection() {
    let broker = start();
    let keys = |count| FindCoordinatorRequest::default().with_coordinator_keys(vec![StrBytes::new(); count]);
    assert_eq!(broker.connect().call(4, &keys(60_000)).coordinators.len(), 60_000);
    assert!(broker.connect().try_call(4, &keys(70_000)).is_none());
    wait_until("the reason", || broker.log().contains("a quarter of buffered.max.bytes"));
}

#[test]
fn large_requests_and_replies_take_turns() {
    let broker = start();
    let topic = Topic::create(&mut broker.connect(), 1, &[]);
    let resource =
        DescribeConfigsResource::default().with_resource_type(2).with_resource_name(text(&topic.name));
    let request = DescribeConfigsRequest::default().with_resources(vec![resource; 4000]);
    let mut deaf = broker.connect();
    (0..3).for_each(|_| _ = deaf.send(4, &request));
    let keys = FindCoordinatorRequest::default().with_coordinator_keys(vec![StrBytes::new(); 60_000]);
    wait_until("the deaf client to be closed", || {
        assert_eq!(broker.connect().call(4, &keys).coordinators.len(), 60_000);
        closings(&broker, "too slow to read its replies") == 1
    });
    assert!(broker.connect().call(4, &request).results.iter().all(|result| result.error_code == 0));
}

#[test]
fn a_waiting_fetch_answers_early_when_its_memory_is_needed() {
    let broker = start();
    let topic = Topic::create(&mut broker.connect(), 20_000, &[]);
    let request = poll(&topic, 20_000);
    let mut clients = [broker.connect(), broker.connect()];
    let sent = clients.each_mut().map(|client| client.send(12, &request));
    wait_until("one of them to give way", || clients.iter().any(Client::is_readable));
    let (client, sent) = clients.iter_mut().zip(sent).find(|(client, _)| client.is_readable()).unwrap();
    assert_eq!(fetched(client.receive(sent)).len(), 20_000);
}

#[test]
fn a_fetch_that_had_to_wait_for_memory_takes_no_more_than_it_needs() {
    let broker = start();
    let topic = Topic::create(&mut broker.connect(), 22_000, &[]);
    let waiting = wait_for("the larger one to give way", || {
        let (mut larger, mut waiting) = (broker.connect(), broker.connect());
        let sent = larger.send(12, &poll(&topic, 22_000));
        // Its reply shows that the broker has had time to read the fetch.
        waiting.call(12, &poll(&topic, 1).with_max_wait_ms(300));
        waiting.send(12, &poll(&topic, 4000));
        wait_until("one of them to give way", || larger.is_readable() || waiting.is_readable());
        larger.is_readable().then(|| larger.receive(sent)).map(|_| waiting)
    });
    broker.connect().call(12, &poll(&topic, 4000).with_max_wait_ms(0));
    assert!(!waiting.is_readable());
}

#[test]
fn a_list_of_many_transactions_takes_its_turn() {
    let broker = start();
    let (client, fetcher) = (&mut broker.connect(), &mut broker.connect());
    for round in 0..20 {
        let sent = Vec::from_iter((0..500).map(|number| {
            let id = Some(text(&format!("{round}/{number}")).into());
            client.send(
                4,
                &InitProducerIdRequest::default().with_transactional_id(id).with_transaction_timeout_ms(1000),
            )
        }));
        sent.into_iter().for_each(|sent| _ = client.receive(sent));
    }
    fetcher.send(12, &poll(&Topic::create(client, 22_000, &[]), 22_000));
    wait_until("the fetch to give way", || {
        assert_eq!(client.call(0, &ListTransactionsRequest::default()).transaction_states.len(), 10_000);
        fetcher.is_readable()
    });
}

#[test]
fn a_few_bytes_cannot_ask_about_more_partitions_than_there_is_memory_for() {
    let broker = start();
    let (client, group) = (&mut broker.connect(), GroupId(text("workers")));
    let log_dirs = DescribeLogDirsRequest::default().with_topics(None);
    let wanted =
        DescribeShareGroupOffsetsRequestGroup::default().with_group_id(group.clone()).with_topics(None);
    let offsets = DescribeShareGroupOffsetsRequest::default().with_groups(vec![wanted]);
    for (partitions, is_served) in [(30_000, true), (1_000_000, false)] {
        let started = AlterShareGroupOffsetsRequestTopic::default()
            .with_topic_name(topic_name(&Topic::create(client, partitions, &[]).name))
            .with_partitions(vec![AlterShareGroupOffsetsRequestPartition::default()]);
        let start = AlterShareGroupOffsetsRequest::default().with_group_id(group.clone());
        assert_eq!(client.call(0, &start.with_topics(vec![started])).error_code, 0);
        assert_eq!(broker.connect().try_call(4, &log_dirs).is_some(), is_served);
        assert_eq!(broker.connect().try_call(0, &offsets).is_some(), is_served);
    }
    wait_until("the reasons", || broker.log().matches("a quarter of buffered.max.bytes").count() == 2);
}

#[test]
fn a_reply_names_no_more_than_a_thousand_faulty_records() {
    let broker = start();
    let client = &mut broker.connect();
    let topic = Topic::create(client, 30, &[("cleanup.policy", "compact")]);
    let keyless = batch_of(&["x"; 90]);
    let answers = produced(client.call(12, &topic.produce((0..30).map(|index| (index, keyless.clone())))));
    assert!(
        answers.iter().all(|it| error(it.error_code) == Some(InvalidRecord) && it.error_message.is_some())
    );
    assert_eq!(answers.iter().map(|answer| answer.record_errors.len()).sum::<usize>(), 1000);
}

#[test]
fn a_batch_may_decompress_to_a_sixteenth_of_the_budget() {
    let broker = start();
    let client = &mut broker.connect();
    let topic = Topic::create(client, 3, &[]);
    let request = topic.produce([(0, zeros(4 * MIB)), (1, zeros(5 * MIB)), (2, batch_of(&["plain"]))]);
    let errors = produced(client.call(12, &request)).into_iter().map(|answer| error(answer.error_code));
    assert_eq!(Vec::from_iter(errors), [None, Some(MessageTooLarge), None]);
}

#[test]
fn searches_through_stored_bombs_leave_threads_for_other_reads() {
    const EARLIEST: i64 = -2;
    let broker = Broker::start_with(&["buffered.max.bytes=1073741824"]);
    let client = &mut broker.connect();
    let (topic, bomb) = (Topic::create(client, 40, &[]), zeros(12 * MIB));
    let answers = produced(client.call(12, &topic.produce((0..40).map(|index| (index, bomb.clone())))));
    assert!(answers.iter().all(|answer| answer.error_code == 0));
    let search = |timestamp| {
        let wanted = ListOffsetsPartition::default().with_timestamp(timestamp);
        let wanted = (0..40).map(|index| wanted.clone().with_partition_index(index));
        let topic = ListOffsetsTopic::default().with_name(topic_name(&topic.name));
        ListOffsetsRequest::default().with_topics(vec![topic.with_partitions(wanted.collect())])
    };
    let mut searchers = [(); 32].map(|()| broker.connect());
    searchers.iter_mut().for_each(|searcher| _ = searcher.send(7, &search(1)));
    (0..10).for_each(|_| _ = client.call(7, &search(EARLIEST)));
    assert!(!searchers.iter().any(Client::is_readable));

    drop(searchers);
    let found = client.call(7, &search(1)).topics.remove(0).partitions;
    assert!(found.iter().map(|it| (it.partition_index, it.timestamp)).eq((0..40).map(|index| (index, 1))));
}

#[test]
fn batches_that_are_stored_uncompressed_may_together_grow_by_as_much() {
    let broker = start();
    let client = &mut broker.connect();
    let topic = Topic::create(client, 6, &[("compression.type", "uncompressed")]);
    let answers = produced(client.call(12, &topic.produce((0..6).map(|partition| (partition, zeros(MIB))))));
    let errors = Vec::from_iter(answers.iter().map(|answer| error(answer.error_code)));
    assert_eq!(errors, [None, None, None, None, Some(MessageTooLarge), Some(MessageTooLarge)]);
}

#[test]
fn a_fetch_session_is_declined_when_sessions_have_their_part_of_the_budget() {
    let broker = start();
    let client = &mut broker.connect();
    let topic = Topic::create(client, 8000, &[]);
    let request =
        topic.fetch(&Vec::from_iter((0..8000).map(|partition| (partition, 0)))).with_session_epoch(0);
    let replies = [(); 3].map(|()| client.call(12, &request));
    assert_eq!(replies.each_ref().map(|reply| reply.session_id != 0), [true, true, false]);
    assert!(replies.into_iter().all(|reply| fetched(reply).len() == 8000));
}

#[test]
fn a_closed_session_counts_for_as_long_as_a_fetch_waits_in_it() {
    let broker = start();
    let client = &mut broker.connect();
    let topic = Topic::create(client, 12_000, &[]);
    let opening = poll(&topic, 12_000).with_max_wait_ms(0).with_session_epoch(0);
    let mut id = client.call(12, &opening).session_id;
    assert_ne!(id, 0);
    let waiting = wait_for("a session to be declined", || {
        let mut waiting = broker.connect();
        waiting.send(12, &poll(&topic, 0).with_session_id(id).with_session_epoch(1));
        id = client.call(12, &opening.clone().with_session_id(id)).session_id;
        (id == 0).then_some(waiting)
    });
    drop(waiting);
    wait_until("a session to be granted", || client.call(12, &opening).session_id != 0);
}

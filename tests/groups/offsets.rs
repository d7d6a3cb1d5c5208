//! OffsetCommit and OffsetFetch.

use super::*;
use crate::harness::Topic;
use crate::transactions::producer::{Producer, Protocol};

#[test]
fn every_version_of_fetch_returns_what_every_version_of_commit_stored() {
    let broker = start();
    broker.connect().create_topic("stored", 2);
    for commit_version in versions::<OffsetCommitRequest>() {
        let mut tool = Member::new(&broker, &format!("stored-{commit_version}"));
        let noted = at(0, 7).with_committed_leader_epoch(0).with_committed_metadata(Some(text("note")));
        let bare = at(1, 8).with_committed_metadata(None);
        assert_eq!(tool.commit_all(commit_version, &[("stored", vec![noted, bare])]), [0, 0]);
        for version in versions::<OffsetFetchRequest>() {
            let epoch = if commit_version >= 6 && version >= 5 { 0 } else { -1 };
            let expected = [("stored".into(), 0, 7, epoch, "note".into()), plain("stored", 1, 8)];
            assert_eq!(tool.fetch(version, Some(("stored", &[0, 1]))), expected);
            if version >= 2 {
                assert_eq!(tool.fetch(version, None), expected);
            }
        }
    }
}

#[test]
fn what_was_never_committed_is_minus_one_and_no_error() {
    let broker = start();
    broker.connect().create_topic("unread", 2);
    let mut known = Member::new(&broker, "unread");
    assert_eq!(known.commit(9, "unread", 0, 1), 0);
    let mut unknown = Member::new(&broker, "absent");
    for version in versions::<OffsetFetchRequest>() {
        for member in [&mut known, &mut unknown] {
            let expected = [plain("unread", -1, -1), plain("unread", 1, -1), plain("unread", 9, -1)];
            assert_eq!(member.fetch(version, Some(("unread", &[-1, 1, 9]))), expected);
            assert_eq!(member.fetch(version, Some(("missing", &[0]))), [plain("missing", 0, -1)]);
        }
        if version >= 2 {
            assert_eq!(unknown.fetch(version, None), []);
        }
    }
}

#[test]
fn one_fetch_serves_several_groups() {
    let broker = start();
    broker.connect().create_topic("shared", 1);
    for (group, offset) in [("several-a", 1), ("", 2)] {
        assert_eq!(Member::new(&broker, group).commit(9, "shared", 0, offset), 0);
    }
    let group = |id| OffsetFetchRequestGroup::default().with_group_id(group_id(id)).with_topics(None);
    let request = OffsetFetchRequest::default().with_groups(["several-a", "absent", ""].map(group).into());
    let response = broker.connect().call(9, &request.with_require_stable(true));
    let offset_of = |id: &str| {
        let group = response.groups.iter().find(|group| group.group_id.as_str() == id).unwrap();
        group.topics.first().map(|topic| topic.partitions[0].committed_offset)
    };
    assert_eq!(["several-a", "absent", ""].map(offset_of), [Some(1), None, Some(2)]);
}

#[test]
fn a_bad_partition_fails_alone_at_every_version() {
    let broker = start();
    broker.connect().create_topic("mixed", 3);
    let noted = |partition, length| at(partition, 5).with_committed_metadata(Some(text(&"é".repeat(length))));
    let topics =
        [("mixed", vec![noted(0, 4096), noted(1, 4097), at(3, 5), at(-1, 5)]), ("missing", vec![at(0, 5)])];
    let unknown = UNKNOWN_TOPIC_OR_PARTITION;
    for version in versions::<OffsetCommitRequest>() {
        let mut tool = Member::new(&broker, &format!("mixed-{version}"));
        assert_eq!(
            tool.commit_all(version, &topics),
            [0, OFFSET_METADATA_TOO_LARGE, unknown, unknown, unknown]
        );
        assert_eq!(tool.fetch(9, None), [("mixed".into(), 0, 5, -1, "é".repeat(4096))]);

        // The group's verdict outranks the metadata's, and not the topic's.
        tool.generation = 1;
        let stranger = UNKNOWN_MEMBER_ID;
        assert_eq!(tool.commit_all(version, &topics), [stranger, stranger, unknown, unknown, unknown]);
    }
}

#[test]
fn commits_check_group_member_and_generation_at_every_version() {
    let broker = start();
    broker.connect().create_topic("guarded", 1);
    let leader = Member::new_static(&broker, "guarded", "host").found();
    for version in versions::<OffsetCommitRequest>() {
        for (group, id, generation, error) in [
            ("guarded", leader.id.as_str(), 1, 0),
            ("guarded", leader.id.as_str(), 2, ILLEGAL_GENERATION),
            ("guarded", leader.id.as_str(), -1, ILLEGAL_GENERATION),
            ("guarded", "ghost", 1, UNKNOWN_MEMBER_ID),
            ("guarded", "", -1, UNKNOWN_MEMBER_ID),
            ("absent", "ghost", 1, if version >= 9 { GROUP_ID_NOT_FOUND } else { ILLEGAL_GENERATION }),
        ] {
            let mut member = Member { id: text(id), generation, ..Member::new(&broker, group) };
            assert_eq!(
                member.commit(version, "guarded", 0, generation.into()),
                error,
                "v{version} {group} {id}"
            );
        }
    }
    let mut fenced = Member { id: text("ghost"), ..leader };
    assert_eq!(fenced.commit(9, "guarded", 0, 9), FENCED_INSTANCE_ID);
    assert_eq!(fenced.fetch(9, None), [plain("guarded", 0, 1)]);
}

#[test]
fn a_member_commits_while_joins_are_collected_but_not_before_its_assignment() {
    let broker = start();
    broker.connect().create_topic("handover", 1);
    let mut leader = Member::new(&broker, "handover").found();
    let mut follower = Member::new(&broker, "handover");
    follower.client.send(3, &follower.join_request());
    wait_until("the rebalance to start", || leader.heartbeat(4) == REBALANCE_IN_PROGRESS);
    assert_eq!(leader.commit(9, "handover", 0, 1), 0);
    leader.join(9);
    assert_eq!(leader.commit(9, "handover", 0, 2), REBALANCE_IN_PROGRESS);
    assert_eq!(leader.fetch(9, None), [plain("handover", 0, 1)]);
}

#[test]
fn a_commit_may_name_its_own_retention() {
    let broker = start();
    broker.connect().create_topic("retained", 1);
    let mut tool = Member::new(&broker, "retained");
    for (offset, retention_ms) in [(1, 86_400_000), (2, i64::MAX)] {
        let request = tool.commit_request(&[("retained", vec![at(0, offset)])]);
        let response = tool.client.call(2, &request.with_retention_time_ms(retention_ms));
        assert_eq!(response.topics[0].partitions[0].error_code, 0);
        assert_eq!(tool.fetch(1, Some(("retained", &[0]))), [plain("retained", 0, offset)]);
    }
}

#[test]
fn pipelined_commits_take_effect_in_order() {
    let broker = start();
    broker.connect().create_topic("pipelined", 1);
    let mut tool = Member::new(&broker, "pipelined");
    let requests: Vec<_> = (0..200).map(|n| tool.commit_request(&[("pipelined", vec![at(0, n)])])).collect();
    let sent: Vec<_> = requests.iter().map(|request| tool.client.send(9, request)).collect();
    for sent in sent {
        assert_eq!(tool.client.receive(sent).topics[0].partitions[0].error_code, 0);
    }
    assert_eq!(tool.fetch(9, None), [plain("pipelined", 0, 199)]);
}

#[test]
fn offsets_go_with_their_topic() {
    let broker = start();
    let mut tool = Member::new(&broker, "bereaved");
    for topic in ["doomed", "spared"] {
        tool.client.create_topic(topic, 2);
        assert_eq!(tool.commit(9, topic, 1, 5), 0);
    }
    tool.client.delete_topic("doomed");
    assert_eq!(tool.fetch(9, None), [plain("spared", 1, 5)]);
    tool.client.create_topic("doomed", 2);
    assert_eq!(tool.fetch(9, Some(("doomed", &[1]))), [plain("doomed", 1, -1)]);
}

#[test]
fn all_offsets_come_back_once_however_they_are_spread_over_topics() {
    let broker = start();
    let mut tool = Member::new(&broker, "spread");
    // The broker reads 4,096 at a time, so its pages end after, inside and before a topic.
    let sizes = [("spread-a", 4096), ("spread-b", 1), ("spread-c", 8190), ("spread-d", 1), ("spread-e", 1)];
    let mut expected = Vec::new();
    for (topic, partitions) in sizes {
        tool.client.create_topic(topic, partitions);
        tool.commit_all(9, &[(topic, (0..partitions).map(|partition| at(partition, 1)).collect())]);
        expected.extend((0..partitions).map(|partition| plain(topic, partition, 1)));
    }
    assert!(tool.fetch(9, None) == expected);
}

#[test]
fn a_transaction_takes_offsets_up_to_its_limit_and_commits_them_all() {
    const INVALID_COMMIT_OFFSET_SIZE: i16 = 28;
    let broker = start();
    let mut member = Member::new(&broker, &"g".repeat(32_767));
    let topic = Topic::create(&mut member.client, 4200, &[]);
    let mut producer = Producer::new(&mut member.client, Protocol::Second);
    let codes = producer.send_offsets(&mut member.client, &member.group, &topic, 4200, 7);
    assert_eq!(codes, [&[0; 4096][..], &[INVALID_COMMIT_OFFSET_SIZE; 104]].concat());

    producer.commit(&mut member.client);
    let expected: Vec<_> = (0..4096).map(|index| plain(&topic.name, index, 7)).collect();
    wait_until("the offsets to count", || member.fetch(9, None) == expected);
}

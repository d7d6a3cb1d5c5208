//! DescribeGroups and ListGroups.

use super::*;

/// What Kafka sends for operations that were not asked for.
const NOT_ASKED: i32 = i32::MIN;

#[test]
fn a_stable_group_is_described_whole_at_every_version() {
    let broker = start();
    let mut member = Member::new_static(&broker, "described", "host").found();
    for version in versions::<DescribeGroupsRequest>() {
        let group = member.describe(version);
        assert_eq!(
            (group.error_code, group.error_message, group.authorized_operations),
            (0, None, NOT_ASKED)
        );
        let texts = [&group.group_id.0, &group.group_state, &group.protocol_type, &group.protocol_data];
        assert_eq!(texts.map(StrBytes::as_str), ["described", "Stable", "workers", "range"]);
        let [listed] = &group.members[..] else { panic!("{:?}", group.members) };
        assert_eq!(listed.member_id, member.id);
        assert_eq!(listed.group_instance_id, (version >= 4).then(|| text("host")));
        assert_eq!((listed.client_id.as_str(), listed.client_host.as_str()), (Client::ID, "/127.0.0.1"));
        assert_eq!([&listed.member_metadata, &listed.member_assignment], ["topics", "all"]);
    }
}

#[test]
fn a_rebalancing_group_shows_no_metadata_and_old_assignments_only_until_a_round_fails() {
    let broker = start();
    let mut leader = Member::new(&broker, "moving").found();
    let mut follower = Member::new(&broker, "moving").join_beside(&mut leader);
    let group = leader.describe(6);
    assert_eq!((group.group_state.as_str(), group.protocol_data.as_str()), ("CompletingRebalance", ""));
    assert_eq!(group.members.len(), 2);
    for member in group.members {
        assert_eq!(member.member_metadata, "");
        assert_eq!(member.member_assignment, if member.member_id == leader.id { "all" } else { "" });
    }

    follower.leave(5);
    let group = leader.describe(6);
    assert_eq!(group.group_state.as_str(), "PreparingRebalance");
    assert_eq!(group.members[0].member_assignment, "");
}

#[test]
fn a_missing_group_is_dead_and_from_version_6_an_error() {
    let broker = start();
    for version in versions::<DescribeGroupsRequest>() {
        let group = Member::new(&broker, "absent").describe(version);
        assert_eq!((group.group_id.as_str(), group.group_state.as_str()), ("absent", "Dead"));
        assert_eq!(group.error_code, if version >= 6 { GROUP_ID_NOT_FOUND } else { 0 });
        assert_eq!(group.error_message.is_some(), version >= 6);
    }
}

#[test]
fn every_operation_on_a_group_is_authorized() {
    let broker = start();
    Member::new(&broker, "open").found();
    let request = DescribeGroupsRequest::default()
        .with_groups(vec![group_id("open"), group_id("absent")])
        .with_include_authorized_operations(true);
    // Read, Delete, Describe, DescribeConfigs and AlterConfigs.
    let all = 1 << 3 | 1 << 6 | 1 << 8 | 1 << 10 | 1 << 11;
    for version in 3..=*versions::<DescribeGroupsRequest>().end() {
        for group in broker.connect().call(version, &request).groups {
            assert_eq!(group.authorized_operations, if group.error_code == 0 { all } else { NOT_ASKED });
        }
    }
}

#[test]
fn groups_are_listed_at_every_version_and_filtered_without_regard_to_case() {
    let broker = start();
    let mut client = broker.connect();
    client.create_topic("listed", 1);
    Member::new(&broker, "listed-busy").found();
    assert_eq!(Member::new(&broker, "listed-simple").commit(9, "listed", 0, 0), 0);

    let mut list = |version, states: &[&str], types: &[&str]| {
        let request = ListGroupsRequest::default()
            .with_states_filter(states.iter().copied().map(text).collect())
            .with_types_filter(types.iter().copied().map(text).collect());
        let response = client.call(version, &request);
        assert_eq!(response.error_code, 0);
        let line = |group: &list_groups_response::ListedGroup| {
            format!("{}:{}:{}:{}", group.group_id.0, group.protocol_type, group.group_state, group.group_type)
        };
        let mut lines: Vec<_> = response.groups.iter().map(line).collect();
        lines.sort();
        lines
    };
    for version in 0..4 {
        assert_eq!(list(version, &[], &[]), ["listed-busy:workers::", "listed-simple:::"]);
    }
    assert_eq!(list(4, &[], &[]), ["listed-busy:workers:Stable:", "listed-simple::Empty:"]);
    assert_eq!(list(4, &[" sTABLE ", "nonsense"], &[]), ["listed-busy:workers:Stable:"]);
    assert_eq!(list(5, &["Empty"], &["Classic"]), ["listed-simple::Empty:classic"]);
    assert!(list(5, &[], &["consumer", "nonsense"]).is_empty());
}

#[test]
fn a_request_for_an_enormous_reply_closes_its_connection_alone() {
    let broker = start();
    let mut member = Member::new(&broker, "bulky");
    let mut join = member.join_request();
    join.protocols[0].metadata = vec![0; 1 << 20].into();
    member.join_with(3, &join);
    member.sync(5, &[]);
    let request = DescribeGroupsRequest::default().with_groups(vec![group_id("bulky"); 100_000]);
    assert!(broker.connect().try_call(5, &request).is_none());
    wait_until("the reason in the log", || broker.log().contains("over 512 MiB"));
    assert_eq!(member.heartbeat(4), 0);
}

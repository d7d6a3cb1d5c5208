//! JoinGroup, SyncGroup, Heartbeat and LeaveGroup.

use super::*;

#[test]
fn a_first_member_leads_at_every_version_of_join() {
    let broker = start();
    for version in versions::<JoinGroupRequest>() {
        let mut member = Member::new(&broker, &format!("first-{version}"));
        if version >= 4 {
            let reserved = member.join(version);
            assert_eq!((reserved.error_code, reserved.generation_id), (MEMBER_ID_REQUIRED, -1));
            assert_eq!(reserved.protocol_name, (version < 7).then(|| text("")), "v{version}");
            assert_eq!((reserved.protocol_type, reserved.leader), (None, text("")));
        }
        let joined = member.join(version);
        assert_eq!((joined.error_code, joined.generation_id, joined.skip_assignment), (0, 1, false));
        assert!(member.id.starts_with("harness-"));
        assert_eq!(joined.leader, member.id);
        assert_eq!(joined.protocol_name, Some(text("range")));
        assert_eq!(joined.protocol_type, (version >= 7).then(|| text("workers")));
        let [listed] = &joined.members[..] else { panic!("{joined:?}") };
        assert_eq!((&listed.member_id, &listed.group_instance_id), (&member.id, &None));
        assert_eq!(listed.metadata, "topics");
    }
}

#[test]
fn bad_joins_are_refused_at_every_version() {
    let broker = start();
    let mut leader = Member::new(&broker, "picky").found();
    for version in versions::<JoinGroupRequest>() {
        let mut member = Member::new(&broker, "picky");
        let good = member.join_request();
        let sticky = JoinGroupRequestProtocol::default().with_name(text("sticky"));
        let ghost = good.clone().with_member_id(text("ghost"));
        for (request, error) in [
            (good.clone().with_group_id(group_id("")), INVALID_GROUP_ID),
            (good.clone().with_session_timeout_ms(9), INVALID_SESSION_TIMEOUT),
            (ghost.clone().with_session_timeout_ms(1_800_001), INVALID_SESSION_TIMEOUT),
            (good.clone().with_protocol_type(text("other")), INCONSISTENT_GROUP_PROTOCOL),
            (good.clone().with_protocols(vec![sticky]), INCONSISTENT_GROUP_PROTOCOL),
            (good.clone().with_group_id(group_id("new")).with_protocols(vec![]), INCONSISTENT_GROUP_PROTOCOL),
            (ghost.clone(), UNKNOWN_MEMBER_ID),
            (ghost.clone().with_group_id(group_id("absent")), UNKNOWN_MEMBER_ID),
        ] {
            let refused = member.join_with(version, &request);
            assert_eq!((refused.error_code, refused.generation_id), (error, -1), "v{version} {request:?}");
            assert_eq!(refused.member_id, request.member_id);
            assert_eq!(refused.protocol_name, (version < 7).then(|| text("")), "v{version} {request:?}");
        }
    }
    assert_eq!(leader.heartbeat(4), 0);
}

#[test]
fn a_follower_gets_the_leaders_assignment_at_every_version_of_sync() {
    let broker = start();
    for version in versions::<SyncGroupRequest>() {
        let group = format!("sync-{version}");
        let mut leader = Member::new(&broker, &group).found();
        let mut follower = Member::new(&broker, &group).join_beside(&mut leader);
        let parked = follower.client.send(version, &follower.sync_request(&[]));
        assert_eq!(leader.heartbeat(4), 0);
        assert!(!follower.client.is_readable());

        assert_eq!(leader.sync(version, &[(&follower.id, "most")]).assignment, "");
        let assigned = follower.client.receive(parked);
        assert_eq!((assigned.error_code, assigned.assignment), (0, "most".into()));
        assert_eq!(assigned.protocol_type, (version >= 5).then(|| text("workers")));
        assert_eq!(assigned.protocol_name, (version >= 5).then(|| text("range")));
        assert_eq!(follower.sync(version, &[]).assignment, "most");
    }
}

#[test]
fn syncs_and_heartbeats_check_group_member_and_generation_at_every_version() {
    let broker = start();
    let leader = Member::new(&broker, "checked").found();
    for (group, id, generation, error) in [
        ("checked", leader.id.as_str(), 1, 0),
        ("checked", leader.id.as_str(), 2, ILLEGAL_GENERATION),
        ("checked", "ghost", 2, UNKNOWN_MEMBER_ID),
        ("absent", "ghost", 1, UNKNOWN_MEMBER_ID),
        ("", "ghost", 1, INVALID_GROUP_ID),
    ] {
        let mut member = Member { id: text(id), generation, ..Member::new(&broker, group) };
        for version in versions::<SyncGroupRequest>() {
            assert_eq!(member.sync(version, &[]).error_code, error, "v{version} {group:?} {id}");
        }
        for version in versions::<HeartbeatRequest>() {
            assert_eq!(member.heartbeat(version), error, "v{version} {group:?} {id}");
        }
    }
}

#[test]
fn from_version_5_a_sync_must_name_the_groups_protocol() {
    let broker = start();
    let mut leader = Member::new(&broker, "named").found();
    let good = leader.sync_request(&[]);
    for bad in [
        good.clone().with_protocol_name(Some(text("sticky"))),
        good.clone().with_protocol_type(Some(text("other"))),
        good.clone().with_protocol_name(None),
        good.clone().with_protocol_type(None),
    ] {
        let refused = leader.client.call(5, &bad);
        assert_eq!(
            (refused.error_code, refused.protocol_name),
            (INCONSISTENT_GROUP_PROTOCOL, None),
            "{bad:?}"
        );
    }
}

#[test]
fn a_new_rebalance_fails_a_parked_sync_and_replies_keep_their_order() {
    let broker = start();
    let mut leader = Member::new(&broker, "interrupted").found();
    let mut follower = Member::new(&broker, "interrupted").join_beside(&mut leader);
    let parked = follower.client.send(5, &follower.sync_request(&[]));
    let behind = follower.client.send(0, &ListGroupsRequest::default());
    let mut third = Member::new(&broker, "interrupted");
    third.client.send(3, &third.join_request());
    assert_eq!(follower.client.receive(parked).error_code, REBALANCE_IN_PROGRESS);
    assert_eq!(follower.client.receive(behind).error_code, 0);
}

#[test]
fn members_leave_at_every_version() {
    let broker = start();
    for version in versions::<LeaveGroupRequest>() {
        // The error of the whole request, then that of each member.
        let errors = |response: LeaveGroupResponse| {
            (response.error_code, response.members.iter().map(|member| member.error_code).collect::<Vec<_>>())
        };
        let expected = |error| if version < 3 { (error, vec![]) } else { (0, vec![error]) };
        let mut member = Member::new(&broker, &format!("leave-{version}")).found();
        let left = member.leave(version);
        assert!(left.members.iter().all(|listed| listed.member_id == member.id));
        assert_eq!(errors(left), expected(0));
        assert_eq!(member.state(), "Empty");
        assert_eq!(errors(member.leave(version)), expected(UNKNOWN_MEMBER_ID));
        member.group = group_id("absent");
        assert_eq!(errors(member.leave(version)), expected(UNKNOWN_MEMBER_ID));
        member.group = group_id("");
        assert_eq!(errors(member.leave(version)), (INVALID_GROUP_ID, vec![]));
    }
}

#[test]
fn a_silent_member_times_out_and_frees_a_parked_join() {
    let broker = start();
    // A distant deadline comes first, so the timer has to be brought forward.
    let _patient = Member::new(&broker, "patient").found();
    let mut silent = Member::new(&broker, "silent");
    assert_eq!(silent.join_with(3, &silent.join_request().with_session_timeout_ms(300)).error_code, 0);
    let mut next = Member::new(&broker, "silent");
    let joined = next.join(3);
    assert_eq!((joined.error_code, joined.members.len(), joined.leader), (0, 1, next.id));
    assert_eq!(silent.heartbeat(4), UNKNOWN_MEMBER_ID);
}

#[test]
fn the_first_join_is_answered_after_the_initial_delay() {
    let broker = Broker::start_with(&["group.initial.rebalance.delay.ms=50"]);
    assert_eq!(Member::new(&broker, "delayed").found().generation, 1);
}

#[test]
fn a_full_group_refuses_the_next_member() {
    let broker = start();
    let mut leader = Member::new(&broker, "full").found();
    let mut others = [(); 3].map(|()| Member::new(&broker, "full"));
    for other in &mut others {
        other.client.send(3, &other.join_request());
    }
    wait_until("three joins", || leader.describe(5).members.len() == 4);
    let refused = Member::new(&broker, "full").join(9);
    assert_eq!((refused.error_code, refused.member_id), (GROUP_MAX_SIZE_REACHED, text("")));
}

#[test]
fn a_returning_static_leader_keeps_its_assignment_and_fences_its_old_id() {
    let broker = start();
    for version in 5..=*versions::<JoinGroupRequest>().end() {
        let group = format!("static-{version}");
        let mut old = Member::new_static(&broker, &group, "host").found();
        let mut new = Member::new_static(&broker, &group, "host");
        let joined = new.join(version);
        assert_eq!((joined.error_code, joined.generation_id), (0, 1));
        assert!(new.id.starts_with("host-") && new.id != old.id);
        if version >= 9 {
            assert_eq!((&joined.leader, joined.skip_assignment), (&new.id, true));
            assert_eq!(joined.members[0].group_instance_id, Some(text("host")));
        } else {
            assert_eq!((&joined.leader, joined.members.len()), (&old.id, 0));
        }
        assert_eq!(new.sync(5, &[]).assignment, "all");

        assert_eq!(old.heartbeat(4), FENCED_INSTANCE_ID);
        assert_eq!(old.sync(5, &[]).error_code, FENCED_INSTANCE_ID);
        assert_eq!(old.leave(5).members[0].error_code, FENCED_INSTANCE_ID);
        assert_eq!(old.join(version).error_code, FENCED_INSTANCE_ID);
    }
}

#[test]
fn an_old_client_can_lead_static_members() {
    let broker = start();
    let mut leader = Member::new(&broker, "mixed").found();
    let mut follower = Member::new_static(&broker, "mixed", "host");
    follower.client.send(9, &follower.join_request());
    wait_until("the rebalance to start", || leader.heartbeat(0) == REBALANCE_IN_PROGRESS);
    assert_eq!(leader.join(2).members.len(), 2);
}

#[test]
fn one_request_removes_static_members_by_instance_id() {
    let broker = start();
    let mut leader = Member::new(&broker, "evict").found();
    Member::new_static(&broker, "evict", "host").join_beside(&mut leader);
    let instance = |id| MemberIdentity::default().with_group_instance_id(Some(text(id)));
    let request = LeaveGroupRequest::default().with_group_id(group_id("evict"));
    let response =
        broker.connect().call(5, &request.with_members(vec![instance("nobody"), instance("host")]));
    let outcomes: Vec<_> = response
        .members
        .iter()
        .map(|m| (m.member_id.as_str(), m.group_instance_id.as_deref(), m.error_code))
        .collect();
    assert_eq!(outcomes, [("", Some("nobody"), UNKNOWN_MEMBER_ID), ("", Some("host"), 0)]);
    assert_eq!(leader.heartbeat(4), REBALANCE_IN_PROGRESS);
    assert_eq!(leader.join(9).members.len(), 1);
}

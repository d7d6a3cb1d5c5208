"""JoinGroup, SyncGroup, Heartbeat and LeaveGroup in a classic group."""

from collections.abc import Iterator

from ...case import case, each_version
from ...data import Fields
from ...session import Session
from . import MAX_SIZE
from .members import Classic, describe


def impostors(s: Session) -> Iterator[Fields]:
    yield from ({"group_id": ""}, {"group_id": s.name("unknown")})
    yield from ({"member_id": ""}, {"member_id": "stranger"})
    yield {"group_instance_id": "stranger"}
    yield {"member_id": "stranger", "group_instance_id": "one"}


@each_version("JoinGroup")
def a_first_member_leads(s: Session, version: int) -> None:
    member = Classic(s).enter(version)
    describe(s)
    member.join(version)
    member.sync({member: b"all"})
    member.join(version)
    describe(s)


@each_version("JoinGroup")
def bad_joins(s: Session, version: int) -> None:
    for is_founded in (False, True):
        flaws: list[Fields] = [
            {"group_id": ""},
            {"member_id": "stranger"},
            {"session_timeout_ms": 99},
            {"session_timeout_ms": 1_800_001, "member_id": "stranger"},
            {"protocol_type": ""},
            {"protocols": []},
            {"member_id": "stranger"},
        ]
        if is_founded:
            Classic(s).found()
            flaws += [{"protocol_type": "connect"}, {"protocols": [{"name": "sticky"}]}]
            flaws += [{"protocol_type": "connect", "member_id": "stranger"}]
        for flaw in flaws:
            Classic(s).join(version, **flaw)
        describe(s)


@each_version("JoinGroup", since=5)
def a_static_member_returns(s: Session, version: int) -> None:
    leader = Classic(s, instance="one").found()
    follower = Classic(s, instance="two").join_beside(leader)
    leader.sync({leader: b"first", follower: b"second"})
    follower.sync()
    for old in (follower, leader):
        Classic(s, instance=old.instance).enter(version).sync()
        old.heartbeat()
        old.join(version)
        describe(s)


@case
def a_static_member_returns_during_a_rebalance(s: Session) -> None:
    leader = Classic(s, instance="one").found()
    parked = Classic(s, instance="two").knock(leader)
    successor = Classic(s, instance="two")
    joining = successor.park_join()
    parked.reply()
    leader.join()
    successor.hear(joining)
    describe(s)


@case
def a_full_group_refuses_the_next(s: Session) -> None:
    leader = Classic(s).found()
    others = [Classic(s) for _ in range(MAX_SIZE - 1)]
    parked = [other.knock(leader) for other in others]
    s.until(lambda r: len(r.groups[0].members) == MAX_SIZE, "DescribeGroups", groups=[leader.group])
    leader.join()
    for other, join in zip(others, parked, strict=True):
        other.hear(join)
    Classic(s).join()
    Classic(s, instance="one").join()
    others[0].join()


@case
def members_vote_for_a_protocol(s: Session) -> None:
    def offer(*names: str) -> list[Fields]:
        return [{"name": name, "metadata": name.encode()} for name in names]

    leader, follower = Classic(s, instance="one"), Classic(s, instance="two")
    leader.join(protocols=offer("sticky", "range", "sticky"))
    leader.sync(protocol_name="sticky")
    parked = follower.park_join(protocols=offer("other", "range"))
    leader.await_rebalance()
    leader.join(protocols=offer("sticky", "range"))
    follower.hear(parked)


@each_version("SyncGroup")
def a_follower_waits_for_the_leader(s: Session, version: int) -> None:
    leader = Classic(s).found()
    follower = Classic(s).join_beside(leader)
    parked = follower.park_sync(None, version)
    s.note("parked", parked.is_parked(0.05))
    leader.sync({follower: b"second"}, version)
    parked.reply()
    follower.sync({follower: b"ignored"}, version)
    follower.join()
    describe(s)


@each_version("SyncGroup")
def bad_syncs(s: Session, version: int) -> None:
    leader = Classic(s, instance="one").found()
    flaws: list[Fields] = [{"generation_id": 0}, {"generation_id": 2}]
    flaws += [{key: name} for key in ("protocol_type", "protocol_name") for name in (None, "other")]
    for flaw in (*impostors(s), *flaws):
        leader.sync(None, version, **flaw)
    Classic(s).knock(leader)
    leader.sync(None, version)


@case
def a_new_rebalance_fails_a_parked_sync(s: Session) -> None:
    leader = Classic(s).found()
    parked = Classic(s).join_beside(leader).park_sync(None)
    s.note("parked", parked.is_parked())
    leader.leave()
    parked.reply()
    describe(s)


@each_version("Heartbeat")
def heartbeats_in_every_phase(s: Session, version: int) -> None:
    leader = Classic(s, instance="one").enter()
    leader.heartbeat(version)
    leader.sync()
    for flaw in (*impostors(s), {"generation_id": 0}, {"generation_id": -1}, {}):
        leader.heartbeat(version, **flaw)
    Classic(s).knock(leader)
    leader.heartbeat(version)
    leader.heartbeat(version, generation_id=7)


@each_version("LeaveGroup")
def leaving(s: Session, version: int) -> None:
    leader = Classic(s, instance="one").found()
    for flaw in impostors(s):
        if version < 3 or flaw != {"member_id": ""}:
            leader.leave(version, **flaw)
    leader.leave(version)
    leader.leave(version)
    leader.heartbeat()
    leader.sync()
    describe(s)
    reserved = Classic(s)
    reserved.join()
    reserved.leave(version)
    reserved.join()
    Classic(s).enter()


@each_version("LeaveGroup", since=3)
def several_leave_at_once(s: Session, version: int) -> None:
    leader = Classic(s, instance="one").found()
    follower = Classic(s).join_beside(leader)
    members = [{"group_instance_id": "one"}, {"member_id": follower.id}, {"member_id": "stranger"}]
    s.call("LeaveGroup", version, group_id=leader.group, members=[])
    s.call("LeaveGroup", version, group_id=leader.group, members=members + members)
    describe(s)


@case
def a_silent_member_times_out(s: Session) -> None:
    silent = Classic(s)
    silent.terms["session_timeout_ms"] = 100
    silent.enter(3)
    s.until(lambda reply: not reply.groups[0].members, "DescribeGroups", groups=[silent.group])
    silent.heartbeat()
    Classic(s).enter()


@case
def a_member_that_never_syncs_is_removed(s: Session) -> None:
    idle = Classic(s)
    idle.terms["rebalance_timeout_ms"] = 100
    idle.enter()
    s.until(lambda reply: not reply.groups[0].members, "DescribeGroups", groups=[idle.group])
    idle.sync()
    Classic(s).enter()


@case
def a_member_that_does_not_join_again_is_removed(s: Session) -> None:
    leader, idle = Classic(s).found(), Classic(s)
    idle.terms["rebalance_timeout_ms"] = 100
    idle.join_beside(leader)
    leader.sync()
    idle.sync()
    # The longest timeout counts, so the short one does only from here on.
    leader.leave()
    s.until(lambda reply: not reply.groups[0].members, "DescribeGroups", groups=[idle.group])
    idle.heartbeat()
    Classic(s).enter()


@case
def an_unused_id_holds_a_rebalance_up_until_it_expires(s: Session) -> None:
    leader, late = Classic(s).found(), Classic(s)
    late.join(session_timeout_ms=100)
    leader.join()
    late.join()
    describe(s)


@case
def a_member_leaves_while_its_join_is_parked(s: Session) -> None:
    leader, newcomer = Classic(s).found(), Classic(s)
    parked = newcomer.knock(leader)
    newcomer.leave()
    parked.reply()
    describe(s)
    leader.join()


@case
def a_follower_with_new_metadata_starts_a_rebalance(s: Session) -> None:
    leader = Classic(s).found()
    follower = Classic(s).join_beside(leader)
    leader.sync({leader: b"first", follower: b"second"})
    follower.sync()
    follower.metadata = b"other topics"
    parked = follower.park_join()
    leader.await_rebalance()
    describe(s)
    leader.join()
    follower.hear(parked)
    describe(s)

"""Joining and leaving share groups, and what tools see of them."""

from typing import Any

from ...case import case, each_version
from ...data import delete_topic
from ...session import Session, settled, succeeded
from ...wire import Struct
from .member import Member, configure

MAX_MEMBERS = 200


def describe(s: Session, version: int | None = None, **fields: Any) -> Struct:
    return s.call("ShareGroupDescribe", version, **({"group_ids": [s.name("group")]} | fields))


def listed(s: Session, **fields: Any) -> None:
    def own(reply: Struct) -> list[Struct]:
        return [each for each in reply.groups if each.group_id.startswith(s.prefix)]

    s.call("ListGroups", view=own, **fields)


def catch_up(member: Member, **fields: Any) -> None:
    """Compares the heartbeat that brings the member other partitions."""
    request = {"group_id": member.group, "member_id": member.id, "member_epoch": member.epoch}
    reply = member.s.until(
        lambda reply: reply.assignment, "ShareGroupHeartbeat", **request | fields
    )
    member.epoch = reply.member_epoch


@each_version("ShareGroupHeartbeat")
def join_stay_and_leave(s: Session, _version: int) -> None:
    topic, member = s.topic(3), Member(s)
    member.beat(subscribed_topic_names=[topic.name], rack_id="rack")
    catch_up(member)
    member.beat()
    member.beat(subscribed_topic_names=[topic.name])
    describe(s)
    member.leave()
    describe(s)
    member.leave()


@case
def members_share_one_partition(s: Session) -> None:
    topic = s.topic()
    first, second = Member(s).join(topic), Member(s, "b")
    second.beat(subscribed_topic_names=[topic.name])
    first.beat()
    describe(s)
    first.leave()
    second.beat()
    describe(s)


@case
def members_divide_partitions(s: Session) -> None:
    topic = s.topic(6)
    members = [Member(s, label) for label in "abc"]
    for member in members * 2:
        member.join(topic)
    described = s.quiet("ShareGroupDescribe", group_ids=[s.name("group")]).groups[0].members
    shares = [each.assignment.topic_partitions[0].partitions for each in described]
    s.note("sizes", [len(share) for share in shares])
    s.note("partitions", [index for share in shares for index in share])


@case
def subscriptions_change(s: Session) -> None:
    one, other = s.topic(), s.topic(2)
    member = Member(s).join(one)
    member.beat(subscribed_topic_names=[one.name, other.name, s.name("missing")])
    catch_up(member)
    member.beat(subscribed_topic_names=[other.name])
    member.beat(subscribed_topic_names=[])
    describe(s)


@case
def a_topic_grows(s: Session) -> None:
    topic = s.topic()
    member = Member(s).join(topic)
    grown = {"name": topic.name, "count": 3, "assignments": None}
    s.quiet("CreatePartitions", topics=[grown], timeout_ms=30_000)
    member.s.wait("the new partitions", lambda: _partition_count(member.join(topic)) == 3)
    s.call("DescribeShareGroupOffsets", groups=[{"group_id": member.group, "topics": None}])


def _partition_count(member: Member) -> int:
    group = member.s.quiet("ShareGroupDescribe", group_ids=[member.group]).groups[0]
    return len(group.members[0].assignment.topic_partitions[0].partitions)


@case
def bad_heartbeats(s: Session) -> None:
    topic, member = s.topic(), Member(s)
    joining = {"subscribed_topic_names": [topic.name]}
    flaws: list[dict[str, Any]] = [
        {"member_id": ""},
        {"member_id": " "},
        {"member_id": "m" * 37},
        {"group_id": ""},
        {"rack_id": ""},
        {"member_epoch": -2},
        {"member_epoch": -1},
        {"member_epoch": 5},
        {"subscribed_topic_names": None},
        {"subscribed_topic_names": []},
    ]
    for flaw in flaws:
        member.beat(**joining | flaw)
    describe(s)
    member.join(topic)
    member.beat(member_epoch=member.epoch + 1)
    member.beat(member_epoch=1)
    member.beat(member_id="stranger")
    member.beat(member_id="stranger", member_epoch=-1)
    member.beat(member_epoch=member.epoch - 1)
    member.beat(member_epoch=0, **joining)


@case
def a_group_is_full(s: Session) -> None:
    joining = {"subscribed_topic_names": [s.name("missing")]}
    for number in range(MAX_MEMBERS):
        request = joining | {"group_id": s.name("group"), "member_id": str(number)}
        s.wait("a join", lambda it=request: succeeded(s.quiet("ShareGroupHeartbeat", **it)))
    late = Member(s, "late")
    late.beat(**joining)
    late.beat(member_epoch=1)
    late.leave()
    late.epoch = 0
    Member(s, "0").beat(**joining)
    Member(s, "1").leave()
    late.beat(**joining)


@case
def a_topic_comes_and_goes(s: Session) -> None:
    member = Member(s)
    member.beat(subscribed_topic_names=[s.name("topic")])
    topic = s.topic(2, label="topic")
    catch_up(member)
    delete_topic(s, topic)
    catch_up(member)
    describe(s)
    s.topic(label="topic")
    catch_up(member)
    describe(s)


@case
def a_rack_changes(s: Session) -> None:
    member = Member(s).join(s.topic())
    for rack in ("one", None, "two"):
        member.beat(rack_id=rack)
        describe(s)


@case
def a_silent_member_is_removed(s: Session) -> None:
    configure(s, {"share.heartbeat.interval.ms": "100", "share.session.timeout.ms": "3000"})
    member = Member(s).join(s.topic())
    member.beat()
    s.until(lambda it: not it.groups[0].members, "ShareGroupDescribe", group_ids=[member.group])
    member.beat()


@each_version("ShareGroupDescribe")
def describing(s: Session, version: int) -> None:
    member = Member(s).join(s.topic(2))
    describe(s, version, include_authorized_operations=True)
    describe(s, version, group_ids=["", s.name("missing"), member.group])
    describe(s, version, group_ids=[member.group] * 2)
    describe(s, version, group_ids=[])


@case
def listing_and_deleting(s: Session) -> None:
    member = Member(s).join(s.topic())
    for _ in range(2):
        listed(s)
        listed(s, types_filter=["share"], states_filter=["Empty"])
        listed(s, types_filter=["classic", "consumer"])
        s.call("DeleteGroups", groups_names=[member.group])
        member.leave()
    listed(s)
    s.call("DeleteGroups", groups_names=[member.group])
    s.call("DescribeShareGroupOffsets", groups=[{"group_id": member.group, "topics": None}])


@case
def an_id_has_one_kind(s: Session) -> None:
    topic = s.topic()
    share, classic = Member(s).join(topic).group, s.name("classic")
    offsets = [{"name": topic.name, "partitions": [{"partition_index": 0, "committed_offset": 1}]}]
    for group in (classic, share):
        s.until(settled, "OffsetCommit", 8, group_id=group, topics=offsets)
    Member(s).beat(group_id=classic, subscribed_topic_names=[topic.name])
    describe(s, group_ids=[classic])
    s.call("DescribeGroups", groups=[share])
    s.call("ConsumerGroupDescribe", group_ids=[share])
    starts = [{"topic_name": topic.name, "partitions": [{"partition_index": 0}]}]
    s.call("AlterShareGroupOffsets", group_id=classic, topics=starts)
    s.call("DeleteShareGroupOffsets", group_id=classic, topics=[{"topic_name": topic.name}])
    for topics in (None, [{"topic_name": topic.name, "partitions": [0]}]):
        s.call("DescribeShareGroupOffsets", groups=[{"group_id": classic, "topics": topics}])


@case
def consumers_are_kept_out(s: Session) -> None:
    topic = s.topic()
    member = Member(s).join(topic)
    group = {"group_id": member.group}
    joining = group | {"rebalance_timeout_ms": 30_000}
    classic = {"protocol_type": "consumer", "protocols": [{"name": "range", "metadata": b""}]}
    subscribing = {"subscribed_topic_names": [topic.name], "topic_partitions": []}
    partitions = [{"name": topic.name, "partitions": [{"partition_index": 0}]}]
    for _ in range(2):
        s.call("JoinGroup", **joining, **classic, session_timeout_ms=30_000)
        s.call("SyncGroup", **group, member_id=member.id)
        s.call("Heartbeat", **group, member_id=member.id)
        s.call("LeaveGroup", **group, members=[{"member_id": member.id}])
        s.call("ConsumerGroupHeartbeat", **joining, **subscribing, member_id="c")
        s.call("ConsumerGroupHeartbeat", **group, member_id=member.id, member_epoch=-1)
        s.call("OffsetCommit", **group, topics=partitions)
        s.call("OffsetFetch", groups=[group | {"topics": None}])
        s.call("OffsetDelete", **group, topics=partitions)
        member.leave()

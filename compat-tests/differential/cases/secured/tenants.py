"""What a user with rights to a prefix sees of everything else, and what a lost right ends."""

from ...batches import batch
from ...case import case, each_version
from ...data import at, fetch, produce, produce_request
from ...producer import Producer
from ...session import Session, settled
from ...wire import Struct
from ..shares.member import ACCEPT, Member, partition, whole, write
from .granting import Grants, Kind, Op, denials
from .samples import World


def _tenant(s: Session) -> tuple[World, Grants]:
    world, grants = World(s), Grants(s)
    grants.add(*(grants.acl(Op.ALL, kind) for kind in Kind if kind != Kind.CLUSTER))
    return world, grants


@case
def lists_hold_only_its_own(s: Session) -> None:
    world, grants = _tenant(s)
    topics = world.each(partitions=[{"partition_index": 0, "committed_offset": 5}])[:2]
    for group in world.groups:
        s.until(settled, "OffsetCommit", group_id=group, topics=topics)
    for label in ("own-transaction", "foreign-transaction"):
        producer = Producer(s, label, is_old=True).init()
        producer.add(world.own)
        producer.add(world.foreign)
    user = grants.user
    user.call("Metadata", topics=None)
    user.call("DescribeTopicPartitions")
    user.call("ListGroups")
    user.call("ListTransactions")
    user.call("DescribeTransactions", transactional_ids=[world.transaction])
    user.call("OffsetFetch", 7, group_id=world.group, topics=None)
    user.call("OffsetDelete", group_id=world.group, topics=world.each(partitions=[{}]))
    by_id = [{"name": None, "topic_id": topic.id} for topic in world.topics]
    user.call("Metadata", topics=by_id, include_topic_authorized_operations=True)
    grants.allow(Op.DESCRIBE, Kind.CLUSTER)
    user.call("ListGroups", view=lambda r: [g for g in r.groups if g.group_id in world.groups])


@case
def deleting_by_id(s: Session) -> None:
    world, grants = World(s), Grants(s)
    request = {"topics": [{"name": None, "topic_id": t.id} for t in world.topics]}
    for op in (Op.DESCRIBE, Op.DELETE):
        grants.user.call("DeleteTopics", timeout_ms=30_000, **request)
        grants.allow(op, Kind.TOPIC)
    grants.user.call("DeleteTopics", timeout_ms=30_000, **request)


@each_version("CreateTopics", since=5)
def creating_shows_configs_only_by_right(s: Session, version: int) -> None:
    grants = Grants(s)
    grants.allow(Op.CREATE, Kind.TOPIC)
    topics = [{"name": s.name("own"), "num_partitions": 2, "replication_factor": 1}]
    grants.user.call("CreateTopics", version, topics=topics)


@case
def creating_on_demand_needs_create(s: Session) -> None:
    grants = Grants(s)
    grants.allow(Op.WRITE, Kind.TOPIC)
    request = {"topics": [{"name": s.name("own")}], "allow_auto_topic_creation": True}
    grants.user.call("Metadata", **request)
    grants.allow(Op.CREATE, Kind.TOPIC)
    grants.user.until(lambda reply: not reply.topics[0].error_code, "Metadata", **request)


@each_version("Produce", since=3)
def plain_writes(s: Session, version: int) -> None:
    world, grants = _tenant(s)
    writes = [(topic, 0, batch(1)) for topic in world.topics]
    grants.user.call("Produce", version, **produce_request(*writes, transactional_id="foreign"))
    grants.user.send("Produce", version, **produce_request(writes[1], acks=0))
    grants.user.call("ApiVersions", view=lambda _: "open")
    fetch(s, at(world.own), at(world.foreign))


@case
def internal_topics_and_other_coordinators(s: Session) -> None:
    world, grants = _tenant(s)
    user = grants.user
    user.call("Metadata", topics=[{"name": "__consumer_offsets"}, {"name": "not valid"}])
    user.call("DescribeProducers", topics=[{"name": "not valid", "partition_indexes": [0]}])
    user.until(settled, "FindCoordinator", key_type=1, coordinator_keys=[world.transaction, "x"])
    user.call("FindCoordinator", key_type=2, coordinator_keys=["g:AAAAAAAAAAAAAAAAAAAAAQ:0"])
    for kind, name in ((4, ""), (4, "1"), (8, "1")):
        resources = [{"resource_type": kind, "resource_name": name}]
        user.call("DescribeConfigs", resources=resources)
        user.call("IncrementalAlterConfigs", resources=resources)
    fetch(user, at(world.own), version=12, replica_id=2)


@case
def a_fetch_session_ends_with_the_right(s: Session) -> None:
    topic, grants = s.topic(2, label="own"), Grants(s)
    right = grants.allow(Op.READ, Kind.TOPIC)
    session = fetch(grants.user, at(topic), at(topic, 1), session_epoch=0).session_id
    grants.revoke(right)
    produce(s, topic, batch(2))
    fetch(grants.user, session_id=session, session_epoch=1)
    grants.allow(Op.READ, Kind.TOPIC)
    fetch(grants.user, session_id=session, session_epoch=2)


@case
def a_share_session_ends_with_the_right(s: Session) -> None:
    topic, grants = s.topic(label="own"), Grants(s)
    grants.allow(Op.READ, Kind.GROUP, "group")
    right = grants.allow(Op.READ, Kind.TOPIC)
    member = Member(grants.user).join(topic).open(topic)
    write(s, topic, 2)
    member.take()
    grants.revoke(right)
    write(s, topic, 2)
    member.acknowledge(partition(topic, (0, 0, ACCEPT)))
    member.fetch()
    member.fetch(partition(topic, (1, 1, ACCEPT)))
    grants.user.call("ShareGroupDescribe", group_ids=[member.group])
    grants.user.call(
        "DescribeShareGroupOffsets", groups=[{"group_id": member.group, "topics": None}]
    )
    grants.allow(Op.READ, Kind.TOPIC)
    member.take(whole(topic))


@case
def a_pattern_matches_only_its_own(s: Session) -> None:
    world, grants = _tenant(s)
    beat = {"group_id": world.group, "member_id": "member", "member_epoch": 0}
    beat |= {"rebalance_timeout_ms": 60_000, "topic_partitions": []}
    beat |= {"subscribed_topic_regex": f"{s.prefix}(own|foreign)"}

    def is_assigned(reply: Struct) -> bool:
        beat["member_epoch"] = reply.member_epoch
        return bool(reply.assignment and reply.assignment.topic_partitions)

    s.wait(
        "an assignment", lambda: is_assigned(grants.user.quiet("ConsumerGroupHeartbeat", **beat))
    )
    grants.user.call("ConsumerGroupHeartbeat", view=lambda reply: reply.assignment, **beat)
    grants.add(grants.acl(Op.ALL, Kind.TOPIC, permission_type=2))
    grants.user.call("ConsumerGroupDescribe", view=denials, group_ids=[world.group])

"""Listing, describing and deleting groups, and deleting offsets."""

from ...case import case, each_version
from ...data import Fields, missing_topic
from ...producer import Producer
from ...session import Session, Topic
from ...wire import Struct
from .members import Classic, Consumer, Shares, commit, fetch_offsets, new_topic, subscription


def share_heartbeat(s: Session, label: str, epoch: int) -> None:
    """Compares nothing. The topic is missing, so that Kafka has no share state to set up."""
    member = {"group_id": s.name(label), "member_id": "a", "member_epoch": epoch}
    s.quiet("ShareGroupHeartbeat", subscribed_topic_names=[s.name("missing")], **member)


def groups_in_every_state(s: Session, read: Topic, *committed: Topic) -> list[str]:
    """Each has members that subscribe to `read`, if it has any, and offsets in `committed`."""
    labels = ["offsets", "empty", "syncing", "stable", "joining", "connect", "junk", "left"]
    labels += ["consumer", "assigning", "reconciling"]
    for label in labels:
        commit(s, {"group_id": s.name(label)}, {topic: [0] for topic in (read, *committed)})

    def classic(label: str) -> Classic:
        return Classic(s, subscription(read), label=label)

    classic("reserved").join()
    classic("empty").found().leave()
    classic("syncing").enter()
    classic("stable").found()
    classic("joining").knock(classic("joining").found())
    connect = classic("connect")
    connect.terms["protocol_type"] = "connect"
    connect.found()
    Classic(s, b"junk", label="junk").found()
    Consumer(s, label="left").join(read).leave()
    for label in ("consumer", "assigning", "reconciling"):
        Consumer(s, label=label).join(read)
    Consumer(s, "b", label="assigning").join().leave()
    Consumer(s, "b", label="reconciling").join(missing_topic(s))
    for label, epochs in (("share", [0]), ("share-left", [0, -1])):
        for epoch in epochs:
            share_heartbeat(s, label, epoch)
    return [s.name(label) for label in (*labels, "share", "share-left", "reserved", "unknown")]


def list_own(s: Session, version: int | None = None, **filters: list[str]) -> None:
    def own(reply: Struct) -> Fields:
        return reply | {"groups": [g for g in reply.groups if g.group_id.startswith(s.prefix)]}

    s.call("ListGroups", version, view=own, **filters)


def delete_offsets(s: Session, group: str, shares: Shares) -> None:
    topics = [
        {"name": topic.name, "partitions": [{"partition_index": n} for n in partitions]}
        for topic, partitions in shares.items()
    ]
    s.call("OffsetDelete", group_id=group, topics=topics)


@each_version("ListGroups")
def listing(s: Session, version: int) -> None:
    groups_in_every_state(s, new_topic(s))
    list_own(s, version)
    for states in (["Stable"], [" EMPTY ", "assigning"], ["Dead"], ["PreparingRebalance", ""]):
        list_own(s, version, states_filter=states)
    for types in (["classic"], ["CONSUMER", "share"], ["Share"], [" consumer"], ["unknown"], [""]):
        list_own(s, version, types_filter=types)
    list_own(s, version, types_filter=["Consumer"], states_filter=["Empty", "Reconciling"])


@each_version("DescribeGroups")
def describing_as_classic(s: Session, version: int) -> None:
    groups = groups_in_every_state(s, new_topic(s))
    s.call("DescribeGroups", version, groups=groups + groups[:1])
    s.call("DescribeGroups", version, groups=groups, include_authorized_operations=True)
    s.call("DescribeGroups", version, groups=[])


@each_version("ConsumerGroupDescribe")
def describing_as_consumer(s: Session, version: int) -> None:
    groups = [*groups_in_every_state(s, new_topic(s)), "", s.name("left")]
    for wanted in (False, True):
        s.call(
            "ConsumerGroupDescribe", version, group_ids=groups, include_authorized_operations=wanted
        )
    s.call("ConsumerGroupDescribe", version, group_ids=[])


@each_version("DeleteGroups")
def deleting_groups(s: Session, version: int) -> None:
    groups = groups_in_every_state(s, new_topic(s))
    s.call("DeleteGroups", version, groups_names=groups + groups[:1])
    s.call("DeleteGroups", version, groups_names=groups)
    s.call("DeleteGroups", version, groups_names=[])
    list_own(s)
    for group in groups:
        fetch_offsets(s, group)
    Consumer(s, label="left").join()
    Classic(s, label="empty").enter()


@each_version("OffsetDelete")
def deleting_offsets(s: Session, _: int) -> None:
    read, unread = new_topic(s), new_topic(s, 2)
    for group in groups_in_every_state(s, read, unread):
        delete_offsets(s, group, {missing_topic(s): [0]})
        delete_offsets(s, group, {read: [0, 1], unread: [0, 0, 1, 2, -1], missing_topic(s): [0]})
        delete_offsets(s, group, {})
        delete_offsets(s, group, {read: [], missing_topic(s): []})
        fetch_offsets(s, group)
    delete_offsets(s, "", {read: [0]})
    list_own(s)


@case
def deletions_take_pending_offsets_along(s: Session) -> None:
    topic, producer = new_topic(s), Producer(s).init()
    groups = [s.name(label) for label in ("deleted", "emptied", "kept")]
    for group in groups:
        producer.commit_offset(group, topic, 9)
    list_own(s)
    s.call("DeleteGroups", groups_names=groups[:1])
    delete_offsets(s, groups[1], {topic: [0]})
    producer.end(True)
    for group in groups:
        fetch_offsets(s, group)
    list_own(s)


@case
def a_share_groups_id_is_taken(s: Session) -> None:
    topic = new_topic(s)
    for epoch in (0, -1):
        share_heartbeat(s, "g", epoch)
        classic, consumer = Classic(s), Consumer(s)
        classic.join()
        classic.id = "a"
        for request in (classic.join, classic.sync, classic.heartbeat, classic.leave):
            request()
        consumer.join(topic).leave()
        consumer.beat(member_epoch=1)
        for version in (8, 9):
            for who in ({"group_id": consumer.group}, consumer.committer()):
                commit(s, who, {topic: [0]}, version)
        for version in (1, 7, 9):
            fetch_offsets(s, consumer.group, {topic: [0]}, version)
    s.call("DeleteGroups", groups_names=[s.name("g")])
    Classic(s).enter()

"""Reading, moving and dropping the offsets of share groups."""

from ...case import case, each_version
from ...data import Fields, delete_records, delete_topic, missing_topic
from ...session import Session, Topic, succeeded
from .member import ACCEPT, RELEASE, Member, acquired, partition, reading, whole, write


def describe(s: Session, topics: list[Fields] | None = None, version: int | None = None) -> None:
    groups = [{"group_id": s.name("group"), "topics": topics}]
    s.call("DescribeShareGroupOffsets", version, groups=groups)


def named(topic: Topic, *partitions: int) -> Fields:
    return {"topic_name": topic.name, "partitions": list(partitions)}


def starts(topic: Topic, offsets: dict[int, int]) -> Fields:
    partitions = [{"partition_index": n, "start_offset": start} for n, start in offsets.items()]
    return {"topic_name": topic.name, "partitions": partitions}


def alter(s: Session, *topics: Fields, version: int | None = None) -> None:
    s.await_coordinators()
    s.call("AlterShareGroupOffsets", version, group_id=s.name("group"), topics=list(topics))


def delete(s: Session, *topics: Topic, version: int | None = None) -> None:
    names = [{"topic_name": topic.name} for topic in topics]
    s.call("DeleteShareGroupOffsets", version, group_id=s.name("group"), topics=names)


@each_version("DescribeShareGroupOffsets")
def progress(s: Session, version: int) -> None:
    topic, member = reading(s, sizes=[4, 4], partitions=2)
    describe(s, version=version)
    member.take()
    for ack in [(0, 1, ACCEPT), (4, 5, ACCEPT), (2, 2, RELEASE), (3, 3, ACCEPT)]:
        member.acknowledge(partition(topic, ack))
        describe(s, version=version)
    member.take()
    member.acknowledge(partition(topic, (2, 2, ACCEPT), (6, 7, ACCEPT)))
    describe(s, [named(topic, 0, 1)], version)


@each_version("DescribeShareGroupOffsets")
def describing_what_is_missing(s: Session, version: int) -> None:
    topic = s.topic()
    for _ in range(2):
        describe(s, version=version)
        describe(s, [], version)
        describe(s, [named(topic, 0)], version)
        describe(s, [named(missing_topic(s), 0)], version)
        Member(s).join(topic)
    for topics in (None, [], [named(topic, 0)]):
        s.call("DescribeShareGroupOffsets", version, groups=[{"group_id": "", "topics": topics}])
    s.call("DescribeShareGroupOffsets", version, groups=[])


@each_version("AlterShareGroupOffsets")
def moving_back(s: Session, version: int) -> None:
    topic, member = reading(s, sizes=[3, 3])
    member.take()
    member.acknowledge(partition(topic, (0, 5, ACCEPT)))
    alter(s, starts(topic, {0: 1}), version=version)
    # Kafka serves from its old start until the group's last connection has gone.
    member.close()
    member.connection.close()
    member.leave()
    alter(s, starts(topic, {0: 1}), version=version)
    describe(s)
    Member(s, "b").join(topic).take(whole(topic))


@case
def moving_makes_a_group(s: Session) -> None:
    topic = s.topic(2)
    write(s, topic, 2, 2)
    alter(s, starts(topic, {0: 2, 5: 0}), starts(missing_topic(s), {0: 0}))
    describe(s)
    s.call("ShareGroupDescribe", group_ids=[s.name("group")])
    Member(s).join(topic).take(partition(topic))


@case
def bad_moves(s: Session) -> None:
    topic = s.topic()
    s.call("AlterShareGroupOffsets", group_id="", topics=[starts(topic, {0: 0})])
    alter(s)
    s.call("ShareGroupDescribe", group_ids=[s.name("group")])
    alter(s, starts(topic, {}))
    for start in (100, -1):
        alter(s, starts(topic, {0: start}))
        describe(s)


@each_version("DeleteShareGroupOffsets")
def dropping(s: Session, version: int) -> None:
    topic, kept, other = s.topic(2), s.topic(), s.topic()
    delete(s, topic, version=version)
    delete(s, version=version)
    s.call("DeleteShareGroupOffsets", version, group_id="", topics=[{"topic_name": topic.name}])
    member = Member(s).join(topic, kept)
    delete(s, topic, version=version)
    delete(s, version=version)
    member.leave()
    delete(s, version=version)
    delete(s, topic, other, missing_topic(s), version=version)
    describe(s)
    delete(s, topic, version=version)


@each_version("DescribeShareGroupOffsets")
def describing_oddly(s: Session, version: int) -> None:
    topic = s.topic(2)
    write(s, topic, 3)
    alter(s, starts(topic, {0: 1}))
    describe(s, [named(topic, 0, 1, 2)], version)
    describe(s, [named(topic, -1)], version)
    describe(s, [named(topic)], version)
    describe(s, [named(topic, 0), named(missing_topic(s), 0)], version)
    groups = [{"group_id": s.name(label), "topics": None} for label in ("group", "missing")]
    s.call("DescribeShareGroupOffsets", version, groups=groups)


@case
def naming_twice(s: Session) -> None:
    topic = s.topic(2)
    alter(s, starts(topic, {0: 0}), starts(topic, {1: 0}))
    describe(s)
    delete(s, topic, topic)
    describe(s)


@case
def a_start_below_the_log(s: Session) -> None:
    topic = s.topic()
    write(s, topic, 2, 2, 2)
    delete_records(s, topic, 4)
    alter(s, starts(topic, {0: 1}))
    describe(s)
    member = Member(s).join(topic)
    reply = member.send_fetch(whole(topic), max_wait_ms=1000).quiet()
    s.note("acquired", acquired(reply) or acquired(member.send_fetch().quiet()))


@case
def offsets_go_with_their_topic(s: Session) -> None:
    gone, kept = s.topic(), s.topic()
    alter(s, starts(gone, {0: 0}), starts(kept, {0: 0}))
    delete_topic(s, gone)
    groups = [{"group_id": s.name("group"), "topics": None}]
    s.until(
        lambda it: succeeded(it) and len(it.groups[0].topics) == 1,
        "DescribeShareGroupOffsets",
        groups=groups,
    )
    again = s.topic(label="t1")
    describe(s, [named(again, 0)])
    delete(s, again)


@case
def moving_some_of_a_new_topic(s: Session) -> None:
    """Shows where the partitions that were not named start."""
    topics = [s.topic(2) for _ in range(3)]
    for topic, index in zip(topics, (5, 0, 1), strict=True):
        for written in range(2):
            write(s, topic, 2, index=written)
        alter(s, starts(topic, {index: 1}))
    describe(s)
    Member(s).join(*topics)
    describe(s, [named(topic, 0, 1) for topic in topics])

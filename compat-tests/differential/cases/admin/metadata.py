"""Metadata and DescribeTopicPartitions."""

from ...case import case, each_version
from ...data import missing_topic
from ...session import Session, succeeded
from ...wire import Struct


@each_version("Metadata")
def named(s: Session, version: int) -> None:
    name = s.topic(2).name
    # Before version 4 a request cannot decline to create what is missing.
    missing = [s.name("missing")] if version >= 4 else []
    for operations in (False, True):
        s.call(
            "Metadata",
            version,
            topics=[{"name": each} for each in (name, name, "bad name", "", *missing)],
            allow_auto_topic_creation=False,
            include_cluster_authorized_operations=operations,
            include_topic_authorized_operations=operations,
        )
    s.call("Metadata", version, topics=[{"name": "__consumer_offsets"}])


@each_version("Metadata")
def all_or_none(s: Session, version: int) -> None:
    def own(reply: Struct) -> Struct:
        reply["topics"] = [each for each in reply.topics if each.name.startswith(s.prefix)]
        return reply

    s.topic(2)
    s.call("Metadata", version, view=own, topics=[])
    if version >= 1:
        s.call("Metadata", version, view=own, topics=None)


@each_version("Metadata", since=10)
def by_id(s: Session, version: int) -> None:
    topic = s.topic()
    known, unknown = ({"name": None, "topic_id": each.id} for each in (topic, missing_topic(s)))
    for topics in ([known], [unknown], [known, {"name": s.name("missing")}], [{"name": None}]):
        s.call("Metadata", version, topics=topics, allow_auto_topic_creation=False)


@each_version("Metadata")
def creation_on_demand(s: Session, version: int) -> None:
    topics = [{"name": s.name("new")}]
    s.until(succeeded, "Metadata", version, topics=topics, allow_auto_topic_creation=True)


@case
def names_that_are_not_created_on_demand(s: Session) -> None:
    for name in ("bad name", "..", "x" * 250):
        s.call("Metadata", topics=[{"name": name}], allow_auto_topic_creation=True)


@each_version("DescribeTopicPartitions")
def pages(s: Session, version: int) -> None:
    a, c = s.topic(3, label="a").name, s.topic(2, label="c").name
    topics = [{"name": name} for name in (c, a, a, s.name("b"), s.name("d bad"))]
    starts = [(a, 0), (a, 2), (a, 3), (a, 9), (a, -1), (c, 1), (s.name("b"), 1), ("other", 0)]
    cursors = [{"topic_name": name, "partition_index": index} for name, index in starts]
    for cursor in (None, *cursors):
        for limit in (0, 2, 3, 5, 2000):
            s.call(
                "DescribeTopicPartitions",
                version,
                topics=topics,
                response_partition_limit=limit,
                cursor=cursor,
            )
    s.call("DescribeTopicPartitions", version, topics=[{"name": "__consumer_offsets"}])


@case
def pages_of_all_topics(s: Session) -> None:
    s.topic(2, label="a")
    s.topic(3, label="b")
    for name, index in [(s.prefix, 0), (s.prefix, 1), (s.name("a"), 1), (s.name("a"), -1)]:
        cursor = {"topic_name": name, "partition_index": index}
        s.call("DescribeTopicPartitions", topics=[], response_partition_limit=2, cursor=cursor)

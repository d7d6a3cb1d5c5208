"""CreateTopics, CreatePartitions and DeleteTopics."""

from typing import Any
from uuid import UUID

from ...case import case, each_version
from ...data import missing_topic
from ...session import Session
from ...wire import Struct
from .configuring import catch_up, node

PATIENT = {"timeout_ms": 30_000}


def new(name: str, partitions: int = 1, factor: int = 1, **fields: Any) -> dict[str, Any]:
    return {"name": name, "num_partitions": partitions, "replication_factor": factor} | fields


def placed(name: str, *replicas: tuple[int, list[int]], partitions: int = -1) -> dict[str, Any]:
    assignments = [{"partition_index": n, "broker_ids": ids} for n, ids in replicas]
    return new(name, partitions, -1, assignments=assignments)


def show(s: Session, *names: str) -> None:
    catch_up(s)
    s.call("Metadata", topics=[{"name": name} for name in names], allow_auto_topic_creation=False)


@each_version("CreateTopics")
def creation(s: Session, version: int) -> None:
    own = node(s)
    topics = [
        new(s.name("counted"), 3),
        new(s.name("default"), -1, -1),
        new(s.name("configured"), configs=[{"name": "retention.ms", "value": "5000"}]),
        placed(s.name("placed"), (1, [own]), (0, [own])),
    ]
    for dry in (True, False, False):
        s.call("CreateTopics", version, topics=topics, validate_only=dry, **PATIENT)
        show(s, *(each["name"] for each in topics))


@each_version("CreateTopics")
def refused_creation(s: Session, version: int) -> None:
    own, name = node(s), s.name("refused")
    s.topic(label="a.b")
    for topics in (
        [new(bad) for bad in ("", ".", "..", "bad name", "x" * 250, "__cluster_metadata")],
        [new(s.name("a_b"))],
        [new(name), new(name)],
        *([new(name, *shape)] for shape in [(0, 1), (-2, 1), (1, 0), (1, -2), (1, 3), (0, 3)]),
        [new(name, configs=[{"name": "unknown", "value": "1"}])],
        [new(name, 0, configs=[{"name": "retention.ms", "value": "x"}])],
        [new(name, configs=[{"name": "retention.ms", "value": None}])],
        *([placed(name, (0, ids))] for ids in ([], [77], [own, own])),
        [placed(name, (1, [own]))],
        [placed(name, (0, [own]), (0, [own]))],
        [placed(name, (0, [own]), partitions=1)],
        [],
    ):
        s.call("CreateTopics", version, topics=topics, **PATIENT)
    show(s, name)


@case
def creation_of_unusual_batches(s: Session) -> None:
    def outcomes(reply: Struct) -> object:
        return {each.name: each.error_code for each in reply.topics}

    name, twice = s.name("new"), [{"name": "retention.ms", "value": text} for text in ("x", "1")]
    for topics in (
        [new("__consumer_offsets")],
        [new(s.name("a.b")), new(s.name("a_b"))],
        [new(name, configs=twice)],
        [new(name, configs=twice[::-1])],
        [new(name, 1, 1, assignments=[{"partition_index": 0, "broker_ids": [77]}])],
        [placed(name, (-1, [node(s)]))],
    ):
        s.call("CreateTopics", view=outcomes, topics=topics, validate_only=True, **PATIENT)


@case
def many_partitions_at_once(s: Session) -> None:
    def code(reply: Struct) -> object:
        return Struct(error_code=reply.topics[0].error_code)

    topics = [new(s.name("large"), 10_001)]
    s.call("CreateTopics", view=code, topics=topics, validate_only=True, **PATIENT)


@each_version("CreatePartitions")
def growth(s: Session, version: int) -> None:
    own, name = node(s), s.topic(2).name

    def to(count: int, *replicas: list[int], topic: str = name) -> dict[str, Any]:
        assignments = [{"broker_ids": ids} for ids in replicas] or None
        return {"name": topic, "count": count, "assignments": assignments}

    s.call("CreatePartitions", version, topics=[to(9)], validate_only=True, **PATIENT)
    for topics in (
        *([to(count)] for count in (-1, 1, 2, 3)),
        *([to(4, *ids)] for ids in ([[77]], [[]], [[own, own]], [[own], [own]], [[own]])),
        [to(5), to(6)],
        [to(5, topic=s.name("missing")), to(5, topic="bad name")],
        [],
    ):
        s.call("CreatePartitions", version, topics=topics, **PATIENT)
    show(s, name)


@each_version("DeleteTopics")
def deletion_by_name(s: Session, version: int) -> None:
    once, twice = s.topic().name, s.topic().name
    for names in ([once, s.name("missing"), "bad name", ""], [once], [twice, twice], []):
        topics = [{"name": name} for name in names]
        s.call("DeleteTopics", version, topic_names=names, topics=topics, **PATIENT)
    show(s, once, twice)


@each_version("DeleteTopics", since=6)
def deletion_by_id(s: Session, version: int) -> None:
    topic = s.topic()
    by_id = {"name": None, "topic_id": topic.id}
    for topics in (
        [{"name": topic.name, "topic_id": topic.id}],
        [{"name": None, "topic_id": UUID(int=0)}],
        [{"name": None, "topic_id": missing_topic(s).id}],
        [by_id, by_id],
        [by_id, {"name": topic.name}],
        [by_id],
        [by_id],
    ):
        s.call("DeleteTopics", version, topics=topics, **PATIENT)
    show(s, topic.name)

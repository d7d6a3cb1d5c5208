"""Moves that create, grow, trim and delete topics."""

from dataclasses import replace

from ...data import READ_COMMITTED, delete_records, delete_topic, end_offset
from ...session import Topic
from . import offsets, transactions
from .world import Moves, World

_MAX_TOPICS = 3
_CONFIGS: list[dict[str, str]] = [
    {},
    {},
    {},
    {"cleanup.policy": "compact"},
    {"cleanup.policy": "compact,delete"},
    {"max.message.bytes": "500"},
    {"message.timestamp.type": "LogAppendTime"},
]


def create(w: World, label: str = "") -> None:
    if len(w.topics) < _MAX_TOPICS:
        w.topics.append(w.s.topic(w.random.randint(1, 3), w.random.choice(_CONFIGS), label))


def create_one_that_exists(w: World) -> None:
    wanted = {"name": w.topic().name, "num_partitions": 1, "replication_factor": 1}
    w.s.call("CreateTopics", w.version("CreateTopics"), topics=[wanted], timeout_ms=30_000)


def grow(w: World) -> None:
    topic = w.topic()
    count = topic.partitions + w.random.choice((-1, 0, 1, 1, 2))
    wanted = {"name": topic.name, "count": count, "assignments": None}
    w.s.call("CreatePartitions", w.version("CreatePartitions"), topics=[wanted], timeout_ms=30_000)
    if count > topic.partitions:
        grown = replace(topic, partitions=count)
        w.topics[w.topics.index(topic)] = grown
        w.s.await_topic(grown)


def trim(w: World) -> None:
    topic, partition = w.any_place()
    offset, stable = w.offset(topic, partition), end_offset(w.s, topic, partition, READ_COMMITTED)
    # Deleting into an open transaction can leave Kafka's stable offset below its start.
    if stable < end_offset(w.s, topic, partition):
        offset = max(0, min(offset, stable))
    delete_records(w.s, topic, offset, partition, w.version("DeleteRecords"))


def delete(w: World) -> None:
    _delete(w, w.topic())
    if not w.topics:
        create(w)


def make_again(w: World) -> None:
    topic = w.topic()
    # Kafka's transactions hold a partition by its name, and would put markers into the new topic.
    for producer in w.transactional:
        if producer.state() == "Ongoing":
            transactions.end(w, producer)
    _delete(w, topic)
    create(w, topic.name.removeprefix(w.s.prefix))


def _delete(w: World, topic: Topic) -> None:
    with offsets.awaiting_removal(w, topic):
        delete_topic(w.s, topic)
    w.topics.remove(topic)
    w.deleted.append(topic)


def describe(w: World) -> None:
    topic, _ = w.any_place()
    w.s.call(
        "Metadata",
        w.version("Metadata", since=4),
        topics=[{"name": topic.name}],
        allow_auto_topic_creation=False,
    )


MOVES: Moves = {
    create: 2,
    create_one_that_exists: 0.3,
    grow: 1,
    trim: 3,
    delete: 0.5,
    make_again: 0.5,
    describe: 1,
}

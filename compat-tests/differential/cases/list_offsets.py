"""ListOffsets and OffsetForLeaderEpoch."""

from typing import Any

from ..batches import T0, Record, batch
from ..case import each_version
from ..data import LATEST, delete_records, list_offsets_request, missing_topic, produce
from ..session import Session, Topic

SPECIAL = range(-7, 0)


def look_up(s: Session, version: int, topic: Topic, *timestamps: int, **fields: Any) -> None:
    for timestamp in timestamps:
        s.call("ListOffsets", version, **list_offsets_request(topic, timestamp, **fields))


def stamped(*deltas: int, codec: str = "none") -> bytes:
    return batch([Record(timestamp=T0 + delta) for delta in deltas], codec=codec)


@each_version("ListOffsets")
def an_empty_partition(s: Session, version: int) -> None:
    look_up(s, version, s.topic(), *SPECIAL, 0, T0)


@each_version("ListOffsets")
def times_that_go_back_and_forth(s: Session, version: int) -> None:
    topic = s.topic()
    for records in (stamped(20, 10, 30), stamped(5, 50, 50, codec="gzip"), stamped(40, 50)):
        produce(s, topic, records)
    times = [0, *(T0 + delta for delta in (10, 21, 30, 31, 50, 51))]
    look_up(s, version, topic, *SPECIAL, *times)
    delete_records(s, topic, 1)
    look_up(s, version, topic, *SPECIAL, *times)


@each_version("ListOffsets")
def after_the_largest_timestamp_is_deleted(s: Session, version: int) -> None:
    topic = s.topic()
    produce(s, topic, stamped(10, 50, 20))
    produce(s, topic, stamped(30, 5))
    for start in (2, 3, 5):
        delete_records(s, topic, start)
        look_up(s, version, topic, -3, -2, -1, T0, T0 + 25, T0 + 40)


@each_version("ListOffsets")
def records_without_timestamps(s: Session, version: int) -> None:
    topic = s.topic()
    produce(s, topic, batch([Record(timestamp=-1)]))
    look_up(s, version, topic, -3, 0)


@each_version("ListOffsets")
def log_append_time(s: Session, version: int) -> None:
    topic = s.topic(configs={"message.timestamp.type": "LogAppendTime"})
    produce(s, topic, stamped(1, 9, 5))
    look_up(s, version, topic, -3, T0 + 7)


@each_version("ListOffsets")
def wrong_partitions(s: Session, version: int) -> None:
    topic = s.topic(2)
    look_up(s, version, missing_topic(s), LATEST, T0, -9)
    for partitions in ([2, -1, 0], [0, 1, 0], []):
        wanted = [{"partition_index": n, "timestamp": LATEST} for n in partitions]
        s.call(
            "ListOffsets",
            version,
            replica_id=-1,
            topics=[{"name": topic.name, "partitions": wanted}],
        )
    s.call("ListOffsets", version, replica_id=-1, topics=[])


@each_version("ListOffsets")
def epochs_and_replicas(s: Session, version: int) -> None:
    topic = s.topic()
    produce(s, topic, batch())
    for epoch in (0, 1, -2):
        look_up(s, version, topic, LATEST, T0, epoch=epoch)
    for replica in (-2, 0, 7):
        look_up(s, version, topic, LATEST, replica_id=replica)


@each_version("ListOffsets", since=2)
def unknown_isolation_level(s: Session, version: int) -> None:
    look_up(s, version, s.topic(), LATEST, isolation_level=2)


def epoch_ends(s: Session, version: int, topic: Topic, *partitions: dict[str, int]) -> None:
    topics = [{"topic": topic.name, "partitions": list(partitions)}]
    s.call("OffsetForLeaderEpoch", version, replica_id=-1, topics=topics)


@each_version("OffsetForLeaderEpoch")
def end_of_an_epoch(s: Session, version: int) -> None:
    def ask() -> None:
        for epoch in (0, 1, -1, -2):
            epoch_ends(s, version, topic, {"leader_epoch": epoch})

    topic = s.topic()
    ask()
    produce(s, topic, batch(3))
    ask()
    delete_records(s, topic, 3)
    ask()


@each_version("OffsetForLeaderEpoch")
def end_of_an_epoch_is_refused(s: Session, version: int) -> None:
    topic = s.topic()
    for epoch in (0, 1, -2):
        epoch_ends(s, version, topic, {"current_leader_epoch": epoch})
    epoch_ends(s, version, topic, {"partition": 1}, {"partition": -1}, {}, {})
    epoch_ends(s, version, missing_topic(s), {})
    epoch_ends(s, version, topic)
    s.call("OffsetForLeaderEpoch", version, topics=[])

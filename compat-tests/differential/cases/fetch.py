"""Fetch without a session: ranges, byte limits, waiting and epochs."""

from uuid import UUID

from ..batches import Record, batch
from ..case import case, each_version
from ..data import (
    READ_COMMITTED,
    at,
    delete_records,
    delete_topic,
    fetch,
    fetch_request,
    missing_topic,
    produce,
)
from ..session import Session, Topic

BATCH_BYTES = len(batch(3))
LONG_WAIT_MS = 600_000


def filled(s: Session, partitions: int = 1) -> Topic:
    """Each partition holds three batches of three records."""
    topic = s.topic(partitions)
    for partition in [*range(partitions)] * 3:
        produce(s, topic, batch(3), partition)
    return topic


@each_version("Fetch")
def ranges(s: Session, version: int) -> None:
    topic = filled(s)
    for offset in (0, 4, 8, 9, 10, -1, -2):
        fetch(s, at(topic, offset=offset), version=version)
    delete_records(s, topic, 4)
    for offset in (3, 4, 9, 10):
        fetch(s, at(topic, offset=offset), version=version, isolation_level=READ_COMMITTED)
    delete_records(s, topic, 9)
    for offset in (8, 9):
        fetch(s, at(topic, offset=offset), version=version)


@each_version("Fetch")
def missing_partitions(s: Session, version: int) -> None:
    topic = s.topic()
    for level in (0, READ_COMMITTED):
        reads = at(topic), at(topic, 1), at(topic, -1), at(missing_topic(s))
        fetch(s, *reads, version=version, isolation_level=level)
    fetch(s, at(Topic("", UUID(int=0))), version=version)
    delete_topic(s, topic)
    fetch(s, at(topic), version=version)


@each_version("Fetch")
def odd_shapes_of_request(s: Session, version: int) -> None:
    topic = filled(s)
    fetch(s, version=version, min_bytes=1, max_wait_ms=LONG_WAIT_MS)
    empty = {"topic": topic.name, "topic_id": topic.id, "partitions": []}
    fetch(s, version=version, topics=[empty])
    fetch(
        s, at(topic, log_start_offset=5), version=version, rack_id="elsewhere", cluster_id="other"
    )
    fetch(s, at(topic, offset=9), version=version, min_bytes=-1, max_wait_ms=-1)


@each_version("Fetch")
def a_partition_named_twice(s: Session, version: int) -> None:
    topic = filled(s)
    fetch(s, at(topic, offset=0), at(topic, offset=6), version=version)


@each_version("Fetch")
def unknown_isolation_level(s: Session, version: int) -> None:
    fetch(s, at(filled(s)), version=version, isolation_level=2)


@each_version("Fetch")
def byte_limits(s: Session, version: int) -> None:
    topic = filled(s, 2)
    for limit in (0, 1, BATCH_BYTES, 2 * BATCH_BYTES - 1, 2 * BATCH_BYTES, 4 * BATCH_BYTES + 70):
        both = (at(topic, n, partition_max_bytes=limit) for n in (1, 0))
        fetch(s, *both, version=version)
        fetch(s, at(topic, 1), at(topic, 0), version=version, max_bytes=limit)
    fetch(s, at(topic, 0, offset=9), at(topic, 1), version=version, max_bytes=1)


@case
def what_is_left_of_a_limit(s: Session) -> None:
    topic = s.topic(2)
    for records in (batch(3), batch(30)):
        produce(s, topic, records, 0)
    produce(s, topic, batch(3), 1)
    fetch(s, at(topic, 0), at(topic, 1), max_bytes=3 * BATCH_BYTES)


@case
def a_limit_that_leaves_a_partition_no_records(s: Session) -> None:
    topic = filled(s, 2)
    for limit in (0, 1):
        reads = at(topic, 0), at(topic, 1, partition_max_bytes=limit)
        fetch(s, *reads, isolation_level=READ_COMMITTED)


@case
def a_limit_below_min_bytes(s: Session) -> None:
    read = at(filled(s), partition_max_bytes=BATCH_BYTES)
    request = fetch_request(read, min_bytes=2 * BATCH_BYTES, max_wait_ms=3000)
    pending = s.connect().send("Fetch", **request)
    s.note("parked", pending.is_parked(1.5))
    pending.reply()


@each_version("Fetch")
def negative_byte_limits(s: Session, version: int) -> None:
    topic = filled(s)
    fetch(s, at(topic), version=version, max_bytes=-1)
    fetch(s, at(topic, partition_max_bytes=-1), version=version)


@each_version("Fetch")
def partitions_come_in_the_order_asked(s: Session, version: int) -> None:
    topic = s.topic(4)
    reply = fetch(s, *(at(topic, n) for n in (2, 0, 3, 1)), version=version)
    s.note("order", tuple(each.partition_index for each in reply.responses[0].partitions))


@each_version("Fetch")
def zstd_batches(s: Session, version: int) -> None:
    topic, named = s.topic(), s.topic(configs={"compression.type": "zstd"})
    produce(s, topic, batch())
    produce(s, topic, batch(codec="zstd"))
    produce(s, named, batch(codec="zstd"))
    fetch(s, at(topic), version=version)
    fetch(s, at(named), version=version)


@each_version("Fetch")
def waits_for_min_bytes(s: Session, version: int) -> None:
    topic = s.topic(2)
    request = fetch_request(at(topic, 0), at(topic, 1), min_bytes=500, max_wait_ms=LONG_WAIT_MS)
    parked = s.connect().send("Fetch", version, **request)
    produce(s, topic, batch(), 0)
    s.note("parked", parked.is_parked())
    produce(s, topic, batch([Record(value=bytes(500))]), 1)
    parked.reply()
    fetch(s, at(topic), version=version, min_bytes=10_000, max_wait_ms=50)


@each_version("Fetch")
def an_error_ends_the_wait(s: Session, version: int) -> None:
    topic = s.topic(2)
    fetch(s, at(topic), at(topic, 1, 5), version=version, min_bytes=1, max_wait_ms=LONG_WAIT_MS)
    fetch(s, at(topic, 2), version=version, min_bytes=1, max_wait_ms=LONG_WAIT_MS)


@each_version("Fetch")
def deleting_the_topic_ends_the_wait(s: Session, version: int) -> None:
    topic = s.topic()
    request = fetch_request(at(topic), min_bytes=1, max_wait_ms=LONG_WAIT_MS)
    parked = s.connect().send("Fetch", version, **request)
    s.note("parked", parked.is_parked())
    delete_topic(s, topic)
    # Which of the errors for a missing partition Kafka gives depends on timing.
    parked.reply(lambda reply: reply.responses[0].partitions[0].error_code != 0)


@each_version("Fetch")
def a_parked_fetch_holds_back_later_replies(s: Session, version: int) -> None:
    topic, other = s.topic(), s.connect()
    request = fetch_request(at(topic), min_bytes=1, max_wait_ms=LONG_WAIT_MS)
    first = other.send("Fetch", version, **request)
    second = other.send("FindCoordinator", coordinator_keys=[s.name("group")])
    s.note("parked", second.is_parked())
    produce(s, topic, batch())
    first.reply()
    second.reply()


@each_version("Fetch", since=9)
def current_leader_epoch(s: Session, version: int) -> None:
    topic = filled(s)
    for epoch in (0, 1, -2):
        fetch(s, at(topic, current_leader_epoch=epoch), version=version)
    fetch(s, at(topic, offset=99, current_leader_epoch=1), version=version)


@each_version("Fetch", since=12)
def last_fetched_epoch(s: Session, version: int) -> None:
    topic = filled(s)
    for epoch, offset in ((0, 3), (0, 9), (0, 12), (1, 3), (1, 12)):
        fetch(s, at(topic, offset=offset, last_fetched_epoch=epoch), version=version)
    diverged = at(topic, offset=12, last_fetched_epoch=0)
    fetch(s, diverged, version=version, min_bytes=1, max_wait_ms=LONG_WAIT_MS)
    delete_records(s, topic, 4)
    fetch(s, at(topic, offset=2, last_fetched_epoch=0), version=version)


@each_version("Fetch")
def from_a_replica_that_does_not_exist(s: Session, version: int) -> None:
    topic = filled(s)
    for replica in (7, -2):
        state = {"replica_id": replica, "replica_epoch": -1}
        fetch(s, at(topic), version=version, replica_id=replica, replica_state=state)

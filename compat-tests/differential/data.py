"""The requests that write and read partitions, in a form that fits every version."""

from typing import Any
from uuid import UUID

from .connection import Connection
from .errors import Error
from .session import Session, Topic
from .wire import Struct

Fields = dict[str, Any]
LATEST, EARLIEST, MAX_TIMESTAMP, EARLIEST_LOCAL, LATEST_TIERED = -1, -2, -3, -4, -5
READ_COMMITTED = 1


def missing_topic(s: Session) -> Topic:
    return Topic(s.name("missing"), UUID(int=0xABCDEF << 64 | 1))


def produce_request(*writes: tuple[Topic, int, bytes | None], **fields: Any) -> Fields:
    """A Produce of each (topic, partition, records)."""
    topics: dict[Topic, list[Fields]] = {}
    for topic, partition, records in writes:
        topics.setdefault(topic, []).append({"index": partition, "records": records})
    data = [{"name": t.name, "topic_id": t.id, "partition_data": p} for t, p in topics.items()]
    return {"acks": -1, "timeout_ms": 30_000, "topic_data": data} | fields


def produce(
    c: Connection,
    topic: Topic,
    records: bytes | None,
    partition: int = 0,
    version: int | None = None,
    **fields: Any,
) -> Struct:
    """Writes to one partition, and compares the reply."""
    return c.call("Produce", version, **produce_request((topic, partition, records), **fields))


def at(topic: Topic, partition: int = 0, offset: int = 0, **fields: Any) -> tuple[Topic, Fields]:
    """One partition of a Fetch."""
    usual = {"partition": partition, "fetch_offset": offset, "partition_max_bytes": 1 << 20}
    return topic, usual | fields


def fetch_request(*reads: tuple[Topic, Fields], **fields: Any) -> Fields:
    """A Fetch that does not wait, of each partition that `at` gives."""
    topics: dict[Topic, list[Fields]] = {}
    for topic, partition in reads:
        topics.setdefault(topic, []).append(partition)
    wanted = [{"topic": t.name, "topic_id": t.id, "partitions": p} for t, p in topics.items()]
    return {"max_wait_ms": 0, "min_bytes": 0, "topics": wanted} | fields


def fetch(
    c: Connection, *reads: tuple[Topic, Fields], version: int | None = None, **fields: Any
) -> Struct:
    return c.call("Fetch", version, **fetch_request(*reads, **fields))


def only_relevant_aborts(reply: Struct) -> Struct:
    """A view of a Fetch reply without the aborted transactions that begin after its records.

    Kafka lists those up to the next entry of its sparse index. Where a byte limit leaves a
    partition without records, its list is null or empty according to the bytes that were left.
    """

    def trimmed(partition: Struct) -> Struct:
        if not partition.records and not partition.error_code:
            return Struct(partition, aborted_transactions=[])
        if not partition.aborted_transactions:
            return partition
        last = max(each.base_offset + each.last_offset_delta for each in partition.records)
        relevant = [each for each in partition.aborted_transactions if each.first_offset <= last]
        return Struct(partition, aborted_transactions=relevant)

    topics = [Struct(t, partitions=[trimmed(p) for p in t.partitions]) for t in reply.responses]
    return Struct(reply, responses=topics)


def list_offsets_request(
    topic: Topic, timestamp: int, partition: int = 0, epoch: int = -1, **fields: Any
) -> Fields:
    wanted = {"partition_index": partition, "timestamp": timestamp, "current_leader_epoch": epoch}
    topics = [{"name": topic.name, "partitions": [wanted]}]
    return {"replica_id": -1, "timeout_ms": 30_000, "topics": topics} | fields


def end_offset(c: Connection, topic: Topic, partition: int = 0, isolation_level: int = 0) -> int:
    """Compares nothing."""
    request = list_offsets_request(topic, LATEST, partition, isolation_level=isolation_level)
    return int(c.quiet("ListOffsets", **request).topics[0].partitions[0].offset)


def delete_records(
    c: Connection, topic: Topic, offset: int, partition: int = 0, version: int | None = None
) -> Struct:
    topics = [
        {"name": topic.name, "partitions": [{"partition_index": partition, "offset": offset}]}
    ]
    return c.call("DeleteRecords", version, topics=topics, timeout_ms=30_000)


def delete_topic(s: Session, topic: Topic) -> None:
    """Deletes a topic, and waits until it is gone. Compares nothing."""
    s.quiet("DeleteTopics", 5, topic_names=[topic.name], timeout_ms=30_000)
    request = list_offsets_request(topic, LATEST)
    s.wait(
        f"the deletion of {topic.name}",
        lambda: (
            s.quiet("ListOffsets", **request).topics[0].partitions[0].error_code
            == Error.UNKNOWN_TOPIC_OR_PARTITION
        ),
    )

"""DescribeLogDirs, DeleteRecords, and topics that name their codec."""

from uuid import UUID

from ...batches import T0, Record, batch
from ...case import case, each_version
from ...compression import CODECS
from ...data import at, delete_records, fetch, missing_topic, produce
from ...session import Session, Topic
from ...wire import Struct


@each_version("DescribeLogDirs")
def log_dirs(s: Session, version: int) -> None:
    def own(reply: Struct) -> Struct:
        for each in reply.results:
            each["topics"] = [topic for topic in each.topics if topic.name.startswith(s.prefix)]
            each["usable_bytes"] = each.get("usable_bytes", -1) > 0
        return reply

    topic = s.topic(2)
    produce(s, topic, batch(3))
    named = [{"topic": name, "partitions": [0, 0, 5]} for name in (topic.name, s.name("missing"))]
    for topics in (None, [], named):
        s.call("DescribeLogDirs", version, view=own, topics=topics)


@each_version("DeleteRecords")
def deleting_records(s: Session, version: int) -> None:
    topic, table = s.topic(), s.topic(1, {"cleanup.policy": "compact"})
    produce(s, topic, batch(5))
    for offset in (0, 2, 1, 6, -2, -1):
        delete_records(s, topic, offset, version=version)
        fetch(s, at(topic, offset=1), at(table))
    delete_records(s, topic, 0, partition=1, version=version)
    delete_records(s, table, 0, version=version)
    delete_records(s, missing_topic(s), 0, version=version)
    delete_records(s, Topic("__consumer_offsets", UUID(int=0)), 0, version=version)
    s.call("DeleteRecords", version, topics=[], timeout_ms=30_000)


@case
def deleting_records_under_each_policy(s: Session) -> None:
    for policy in ("compact,delete", ""):
        topic = s.topic(2, {"cleanup.policy": policy})
        produce(s, topic, batch([Record(key=b"k")] * 5))
        wanted = [{"partition_index": n, "offset": to} for n, to in [(0, 3), (1, -1), (0, 2)]]
        topics = [{"name": topic.name, "partitions": wanted}]
        s.call("DeleteRecords", topics=topics, timeout_ms=30_000)
        fetch(s, at(topic, offset=2))


@case
def recompression(s: Session) -> None:
    records = [Record(timestamp=T0 + 5), Record(None, None, T0, [(b"h", None), (b"h", b"v")])]
    for name in ("uncompressed", *CODECS[1:]):
        topic = s.topic(1, {"compression.type": name})
        for number, codec in enumerate(CODECS):
            produce(s, topic, batch(records, codec=codec))
            sender = {"producer_id": 1 << 40, "producer_epoch": 0, "base_sequence": number}
            for _ in range(2):
                produce(s, topic, batch(1, codec=codec, **sender))
        fetch(s, at(topic))


@case
def zstd_topics_and_old_versions(s: Session) -> None:
    topic = s.topic(1, {"compression.type": "zstd"})
    produce(s, topic, batch(2), version=3)
    for version in (4, 9, 10):
        fetch(s, at(topic), version=version)


@case
def recompression_with_append_time(s: Session) -> None:
    topic = s.topic(1, {"compression.type": "gzip", "message.timestamp.type": "LogAppendTime"})
    for codec in ("none", "lz4"):
        produce(s, topic, batch(3, codec=codec))
    fetch(s, at(topic))


@case
def size_limit_before_and_after(s: Session) -> None:
    for name, codec in [("uncompressed", "gzip"), ("gzip", "none"), ("zstd", "gzip")]:
        topic = s.topic(1, {"compression.type": name, "max.message.bytes": "500"})
        produce(s, topic, batch([Record(value=bytes(1000))], codec=codec))


@case
def size_limit_of_a_decompressed_record(s: Session) -> None:
    for name in ("producer", "lz4"):
        topic = s.topic(1, {"compression.type": name, "max.decompressed.message.bytes": "50"})
        for codec in ("none", "gzip"):
            for size in (40, 41, 42, 100):
                produce(s, topic, batch([Record(), Record(value=bytes(size))], codec=codec))

"""Produce without a producer id: what is stored, and what is refused."""

import struct

from ..batches import CONTROL, DELETE_HORIZON, LOG_APPEND_TIME, T0, Record, batch, encode_records
from ..case import each_version
from ..compression import CODECS, raw_snappy
from ..data import at, delete_records, delete_topic, fetch, missing_topic, produce, produce_request
from ..session import Session, Topic

SERVED = 3
HOUR_MS = 3_600_000


def try_each(s: Session, version: int, *attempts: bytes | None, **configs: str) -> None:
    """Writes each to one topic, and reads what it then holds."""
    topic = s.topic(configs={key.replace("_", "."): value for key, value in configs.items()})
    for records in attempts:
        produce(s, topic, records, version=version)
    fetch(s, at(topic))


@each_version("Produce", until=SERVED - 1)
def versions_that_are_only_advertised(s: Session, version: int) -> None:
    try_each(s, version, batch())


@each_version("Produce", since=SERVED)
def records_come_back_as_sent(s: Session, version: int) -> None:
    headers = [(b"same", b"1"), (b"same", None), (b"", b"")]
    odd = [Record(None, None), Record(b"", b""), Record(headers=headers, timestamp=T0 - 5)]
    try_each(
        s,
        version,
        batch(3),
        batch(odd),
        batch(leader_epoch=7),
        batch([Record(timestamp=-1)]),
        *(batch(4, codec=codec) for codec in CODECS),
        batch(2, codec="snappy", body=raw_snappy(encode_records([Record(), Record()]))),
    )


@each_version("Produce", since=SERVED)
def each_partition_has_its_own_fate(s: Session, version: int) -> None:
    one, two = s.topic(2), s.topic(configs={"max.message.bytes": "100"})
    writes = [(one, 1, batch(2)), (one, 0, batch(0)), (one, 2, batch()), (one, -1, batch())]
    writes += [(two, 0, batch(20)), (missing_topic(s), 0, batch())]
    s.call("Produce", version, **produce_request(*writes))
    s.call("Produce", version, **produce_request(*writes[:1], *writes[2:]))
    fetch(s, at(one, 0), at(one, 1), at(two))


@each_version("Produce", since=SERVED)
def odd_shapes_of_request(s: Session, version: int) -> None:
    topic = s.topic()
    s.call("Produce", version, **produce_request())
    empty = {"name": topic.name, "topic_id": topic.id, "partition_data": []}
    s.call("Produce", version, **produce_request(topic_data=[empty]))
    produce(s, topic, batch(), version=version, transactional_id=s.name("unused"))
    produce(s, topic, batch(), version=version, acks=1, timeout_ms=0)
    fetch(s, at(topic))


@each_version("Produce", since=SERVED)
def a_partition_named_twice(s: Session, version: int) -> None:
    topic = s.topic()
    s.call("Produce", version, **produce_request((topic, 0, batch(1)), (topic, 0, batch(2))))
    fetch(s, at(topic))


@each_version("Produce", since=SERVED)
def acks(s: Session, version: int) -> None:
    topic = s.topic()
    for count in (1, -1, 2, -2):
        produce(s, topic, batch(), version=version, acks=count)
    produce(s, missing_topic(s), batch(), version=version, acks=2)
    s.send("Produce", version, **produce_request((topic, 0, batch(2)), acks=0))
    produce(s, topic, batch(), version=version)
    s.send("Produce", version, **produce_request((topic, 5, batch()), acks=0))
    fetch(s, at(topic))
    fetch(s, at(topic))


@each_version("Produce", since=SERVED)
def pipelined_requests_keep_their_order(s: Session, version: int) -> None:
    topic = s.topic()
    sent = [s.send("Produce", version, **produce_request((topic, 0, batch(n)))) for n in (3, 1, 2)]
    for pending in sent:
        pending.reply()


@each_version("Produce", since=SERVED)
def wrong_framing(s: Session, version: int) -> None:
    good = batch(2)
    try_each(
        s,
        version,
        b"",
        good[:10],
        good[:40],
        good[:-1],
        good + good,
        good[:-1] + b"\xff",
        good[:8] + struct.pack(">i", 5) + good[12:],
        good[:8] + struct.pack(">i", -1) + good[12:],
        batch(magic=3),
    )


@each_version("Produce", since=SERVED)
def wrong_framing_beside_a_good_batch(s: Session, version: int) -> None:
    topic, good = s.topic(2), batch()
    for bad in (batch(magic=3), batch(magic=1), batch(flags=5), good[:-1], good + batch(magic=3)):
        for partition in (1, 2):
            writes = (topic, 0, good), (topic, partition, bad)
            s.call("Produce", version, **produce_request(*writes))


@each_version("Produce", since=SERVED)
def bytes_after_the_batch(s: Session, version: int) -> None:
    try_each(s, version, batch(2) + b"\0\0\0", batch(2) + batch(2)[:30])


@each_version("Produce", since=SERVED)
def older_record_formats(s: Session, version: int) -> None:
    try_each(s, version, batch(magic=1), batch(magic=0))


@each_version("Produce", since=SERVED)
def wrong_headers(s: Session, version: int) -> None:
    try_each(
        s,
        version,
        batch(0),
        batch(base_offset=5),
        batch(2, count=3),
        batch(2, last_offset_delta=5),
        batch(2, last_offset_delta=-1),
        batch(2, count=-2, last_offset_delta=-3),
        batch(flags=CONTROL),
        batch(producer_id=1 << 40, producer_epoch=0, base_sequence=-1),
    )


@each_version("Produce", since=SERVED)
def headers_that_the_broker_corrects(s: Session, version: int) -> None:
    try_each(
        s,
        version,
        batch(3, max_timestamp=-1),
        batch(3, max_timestamp=T0 + 99),
        batch(3, codec="gzip", max_timestamp=-1),
    )


@each_version("Produce", since=SERVED)
def flags_that_only_a_broker_sets(s: Session, version: int) -> None:
    try_each(s, version, batch(2, flags=LOG_APPEND_TIME), batch(2, flags=DELETE_HORIZON))


@each_version("Produce", since=SERVED)
def wrong_counts_of_records(s: Session, version: int) -> None:
    for codec in ("none", "gzip"):
        too_few = batch(2, codec=codec, count=3, last_offset_delta=2)
        try_each(s, version, too_few, batch(3, codec=codec, count=2, last_offset_delta=1))


@each_version("Produce", since=SERVED)
def wrong_inner_offsets(s: Session, version: int) -> None:
    try_each(s, version, batch([Record(), Record(offset_delta=5), Record(offset_delta=1)]))


@each_version("Produce", since=SERVED)
def wrong_inner_offsets_under_compression(s: Session, version: int) -> None:
    try_each(s, version, batch([Record(), Record(offset_delta=5)], codec="gzip"))


@each_version("Produce", since=SERVED)
def records_that_cannot_be_decoded(s: Session, version: int) -> None:
    garbage = (batch(codec=codec, body=b"\x7f" * 20) for codec in CODECS)
    try_each(s, version, *garbage, batch(flags=5), batch(body=b""), batch(body=b"\x04\0\0"))


@each_version("Produce", since=SERVED)
def size_limit(s: Session, version: int) -> None:
    fits, too_long = (batch([Record(value=bytes(size))]) for size in (200, 201))
    packed = batch([Record(value=bytes(5000))], codec="gzip")
    try_each(s, version, fits, too_long, packed, max_message_bytes=str(len(fits)))


@each_version("Produce", since=SERVED)
def compacted_topics_need_keys(s: Session, version: int) -> None:
    some = [Record(None), Record(), Record(None)]
    attempts = batch(some), batch(some[:1]), batch(some, codec="gzip"), batch([Record(b"", None)])
    try_each(s, version, *attempts, cleanup_policy="compact")


@each_version("Produce", since=SERVED)
def timestamp_window(s: Session, version: int) -> None:
    old, future = Record(timestamp=T0 - 10 * HOUR_MS), Record(timestamp=T0 + 10 * HOUR_MS)
    try_each(
        s,
        version,
        batch([Record(), old]),
        batch([future, Record(), future], codec="gzip"),
        batch([Record(None), old]),
        batch([Record(timestamp=-1)]),
        batch([Record(timestamp=-2)]),
        batch(),
        message_timestamp_before_max_ms=str(5 * HOUR_MS),
        cleanup_policy="compact",
    )


@each_version("Produce", since=SERVED)
def log_append_time(s: Session, version: int) -> None:
    future = Record(timestamp=T0 + 10 * HOUR_MS)
    attempts = batch(2), batch(2, codec="gzip"), batch([future])
    try_each(s, version, *attempts, message_timestamp_type="LogAppendTime")


@each_version("Produce", since=SERVED)
def more_replicas_wanted_than_exist(s: Session, version: int) -> None:
    topic = s.topic(configs={"min.insync.replicas": "2"})
    produce(s, topic, batch(), version=version)
    produce(s, topic, batch(), version=version, acks=1)


@each_version("Produce", since=SERVED)
def reports_the_log_start(s: Session, version: int) -> None:
    topic = s.topic(configs={"max.message.bytes": "200"})
    produce(s, topic, batch(5), version=version)
    delete_records(s, topic, 3)
    for records in (batch(), batch(30), batch([Record(timestamp=T0 + 10 * HOUR_MS)])):
        produce(s, topic, records, version=version)


@each_version("Produce", since=SERVED)
def a_topic_made_again(s: Session, version: int) -> None:
    old = s.topic(label="again")
    produce(s, old, batch(2), version=version)
    delete_topic(s, old)
    produce(s, old, batch(), version=version)
    new = s.topic(label="again")
    produce(s, old, batch(), version=version)
    produce(s, new, batch(), version=version)


@each_version("Produce", since=SERVED)
def the_offsets_topic_is_closed_to_clients(s: Session, version: int) -> None:
    found = s.quiet("Metadata", topics=[{"name": "__consumer_offsets"}]).topics[0]
    produce(s, Topic(found.name, found.topic_id), batch(), version=version)

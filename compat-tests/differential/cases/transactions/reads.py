"""What Fetch and ListOffsets show of open, committed and aborted transactions."""

from ...batches import T0, Record, batch
from ...case import case, each_version
from ...data import (
    READ_COMMITTED,
    at,
    delete_records,
    end_offset,
    fetch,
    fetch_request,
    list_offsets_request,
    only_relevant_aborts,
    produce,
)
from ...producer import Producer, inspect
from ...session import Session, Topic
from ..fetch_sessions import SESSIONS, FetchSession


def interleaved(s: Session) -> Topic:
    """Aborted transactions that nest and overlap, a committed one, and last an open one."""
    topic = s.topic()
    long, short = Producer(s, "long", is_old=True).init(), Producer(s, "short").init()
    long.begin(topic)
    for commits in (False, True, False):
        short.begin(topic)
        produce(s, topic, batch())
        short.end(commits)
    short.begin(topic)
    long.end(False)
    short.end(False)
    long.begin(topic, records=[Record(timestamp=T0 + 50)])
    produce(s, topic, batch([Record(timestamp=T0 + 60)]))
    return topic


@each_version("Fetch")
def from_every_offset(s: Session, version: int) -> None:
    topic = interleaved(s)
    fetch(s, at(topic), version=version)
    for offset in range(end_offset(s, topic) + 2):
        fetch(s, at(topic, offset=offset), version=version, isolation_level=READ_COMMITTED)


@case
def one_batch_at_a_time(s: Session) -> None:
    topic = interleaved(s)
    for offset in range(end_offset(s, topic)):
        read = at(topic, offset=offset, partition_max_bytes=1)
        request = fetch_request(read, isolation_level=READ_COMMITTED)
        s.call("Fetch", view=only_relevant_aborts, **request)


@each_version("Fetch")
def a_marker_ends_the_wait(s: Session, version: int) -> None:
    topic, producer = s.topic(), Producer(s).init()
    producer.begin(topic)
    request = fetch_request(
        at(topic), isolation_level=READ_COMMITTED, min_bytes=1, max_wait_ms=600_000
    )
    parked = s.connect().send("Fetch", version, **request)
    s.note("parked", parked.is_parked())
    producer.end(False)
    parked.reply()


@each_version("Fetch", since=SESSIONS)
def within_a_session(s: Session, version: int) -> None:
    topic, producer = s.topic(), Producer(s).init()
    session = FetchSession(s, version, at(topic))
    producer.begin(topic)
    session.poll(isolation_level=READ_COMMITTED)
    session.poll(isolation_level=READ_COMMITTED)
    session.poll()
    producer.end(False)
    session.poll(isolation_level=READ_COMMITTED)
    session.poll(at(topic, offset=3), isolation_level=READ_COMMITTED)


@each_version("ListOffsets")
def offsets_stop_at_an_open_transaction(s: Session, version: int) -> None:
    topic, producer = s.topic(), Producer(s).init()
    produce(s, topic, batch())
    producer.begin(topic, records=[Record(timestamp=T0 + 50)])
    for _ in range(2):
        for timestamp in (-1, -2, -3, T0, T0 + 50, T0 + 51):
            for level in (0, READ_COMMITTED):
                request = list_offsets_request(topic, timestamp, isolation_level=level)
                s.call("ListOffsets", version, **request)
        producer.end(False)


@case
def deleting_records_of_transactions(s: Session) -> None:
    topic, producer = s.topic(), Producer(s).init()

    def read_from(start: int) -> None:
        delete_records(s, topic, start)
        fetch(s, at(topic, offset=start), isolation_level=READ_COMMITTED)
        s.call("ListOffsets", **list_offsets_request(topic, -1, isolation_level=READ_COMMITTED))

    for _ in range(3):
        producer.write(topic)
    read_from(3)
    producer.end(False)
    for start in (3, 6, 7):
        read_from(start)
    inspect(s, topic)

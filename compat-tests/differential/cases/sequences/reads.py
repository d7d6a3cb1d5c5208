"""Moves that read partitions."""

from ...batches import T0
from ...data import (
    EARLIEST,
    EARLIEST_LOCAL,
    LATEST,
    LATEST_TIERED,
    MAX_TIMESTAMP,
    at,
    fetch_request,
    list_offsets_request,
    only_relevant_aborts,
)
from ...producer import describe_producers
from ...wire import Struct
from .world import TIME_SPAN_MS, Moves, World

_LIMITS = (0, 1, 100, 400, 1500, 1 << 20, 1 << 20, 1 << 20)


def fetch(w: World) -> None:
    reads = [
        at(*place, w.offset(*place), partition_max_bytes=w.random.choice(_LIMITS))
        for place in w.places()
    ]
    # Kafka spends the rest of the request's limit on part of a batch, and leaves others nothing.
    limit = w.random.choice(_LIMITS if len(reads) == 1 else (0, 1, 1 << 20, 1 << 20))
    request = fetch_request(*reads, isolation_level=w.random.randrange(2), max_bytes=limit)
    w.s.call("Fetch", w.version("Fetch"), view=only_relevant_aborts, **request)


def fetch_in_session(w: World) -> None:
    places = w.places() if w.session_epoch == 0 or w.chance(0.6) else []
    request = fetch_request(
        *(at(*place, w.offset(*place)) for place in places),
        isolation_level=w.random.randrange(2),
        session_id=w.session_id,
        session_epoch=w.session_epoch,
    )
    if w.session_epoch and w.chance(0.2):
        topic, partition = w.place()
        gone = {"topic": topic.name, "topic_id": topic.id, "partitions": [partition]}
        request["forgotten_topics_data"] = [gone]
    reply = w.s.call("Fetch", w.session_version, view=only_relevant_aborts, **request)
    w.session_id = reply.session_id
    w.session_epoch = w.session_epoch + 1 if reply.session_id else 0


def list_offsets(w: World) -> None:
    topic, partition = w.any_place()
    special = w.random.choice((LATEST, LATEST, EARLIEST, EARLIEST_LOCAL, LATEST_TIERED))
    timestamp = special if w.chance(0.4) else w.timestamp()
    request = list_offsets_request(
        topic, timestamp, partition, isolation_level=w.random.randrange(2)
    )
    w.s.call("ListOffsets", w.version("ListOffsets"), **request)


def largest_timestamp(w: World) -> None:
    def ask(timestamp: int) -> Struct:
        reply = w.s.quiet("ListOffsets", **list_offsets_request(topic, timestamp, partition))
        return Struct(reply.topics[0].partitions[0])

    topic, partition = w.place()
    # Kafka also counts deleted records, and two readings of a broker's clock may or may not tie.
    if ask(EARLIEST).offset == 0 and ask(T0 + TIME_SPAN_MS).offset == -1:
        w.s.call("ListOffsets", **list_offsets_request(topic, MAX_TIMESTAMP, partition))


def end_of_epoch(w: World) -> None:
    topic, partition = w.any_place()
    wanted = {"partition": partition, "leader_epoch": w.random.choice((-1, 0, 0, 1))}
    topics = [{"topic": topic.name, "partitions": [wanted]}]
    version = w.version("OffsetForLeaderEpoch")
    w.s.call("OffsetForLeaderEpoch", version, replica_id=-1, topics=topics)


def producers(w: World) -> None:
    describe_producers(w.s, w.topic())


MOVES: Moves = {
    fetch: 12,
    fetch_in_session: 6,
    list_offsets: 7,
    largest_timestamp: 1,
    end_of_epoch: 1,
    producers: 2,
}

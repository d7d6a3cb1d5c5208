"""What the transactions tool sends: WriteTxnMarkers, and the listing and describing requests."""

import re
from typing import Any

from ...case import each_version
from ...data import missing_topic
from ...producer import Producer, inspect
from ...session import Session, Topic
from ...wire import Struct
from .states import STRANGER, every_state, producer_in


def marker(producer: Producer, topic: Topic, *partitions: int, **fields: Any) -> dict[str, Any]:
    topics = [{"name": topic.name, "partition_indexes": list(partitions or [0])}]
    return {"producer_id": producer.id, "producer_epoch": producer.epoch, "topics": topics} | fields


@each_version("WriteTxnMarkers")
def a_marker_ends_a_transaction_in_one_partition(s: Session, version: int) -> None:
    topic = s.topic(2)
    for is_old, commits in ((True, False), (False, False), (True, True)):
        producer = producer_in(s, "ongoing", topic, is_old, f"-{commits}")
        producer.begin(topic, 1)
        s.call(
            "WriteTxnMarkers",
            version,
            markers=[marker(producer, topic, transaction_result=commits)],
        )
        inspect(s, topic)
        producer.describe()
        producer.write(topic)
        producer.end(True)
    inspect(s, topic)


@each_version("WriteTxnMarkers")
def stale_markers(s: Session, version: int) -> None:
    topic = s.topic()
    producer = producer_in(s, "ongoing", topic, is_old=True)
    for fields in (
        {"producer_epoch": producer.epoch - 1},
        {"coordinator_epoch": 5},
        {"coordinator_epoch": 5},
        {"coordinator_epoch": 4},
        {"coordinator_epoch": -1},
        {"coordinator_epoch": 5, "producer_epoch": producer.epoch + 3},
        {"producer_id": STRANGER, "coordinator_epoch": -1},
    ):
        s.call("WriteTxnMarkers", version, markers=[marker(producer, topic, **fields)])
    inspect(s, topic)


@each_version("WriteTxnMarkers")
def markers_for_missing_partitions(s: Session, version: int) -> None:
    topic = s.topic()
    one, two = (producer_in(s, "ongoing", topic, is_old) for is_old in (True, False))
    mixed = marker(two, topic)
    mixed["topics"] += marker(two, missing_topic(s))["topics"]
    for markers in ([marker(one, topic, 0, 1, -1), mixed], [marker(one, topic, 1)], []):
        s.call("WriteTxnMarkers", version, markers=markers)
    inspect(s, topic)


@each_version("DescribeTransactions")
def describing(s: Session, version: int) -> None:
    names = [producer.name for producer in every_state(s, s.topic())]
    for wanted in (names, [s.name("unknown"), ""], names[:1] * 2, []):
        s.call("DescribeTransactions", version, transactional_ids=wanted)


@each_version("ListTransactions")
def listing(s: Session, version: int) -> None:
    def own(reply: Struct) -> Struct:
        states = [t for t in reply.transaction_states if t.transactional_id.startswith(s.prefix)]
        return Struct(reply, transaction_states=states)

    ids = [producer.id for producer in every_state(s, s.topic())]
    known = ["PrepareCommit", "PrepareAbort", "PrepareEpochFence", "Dead", "Empty", "CompleteAbort"]
    filters: list[dict[str, Any]] = [
        {},
        {"state_filters": ["Ongoing", "CompleteCommit"]},
        {"state_filters": known},
        {"state_filters": ["ongoing", "Bogus", "Bogus"]},
        {"state_filters": ["Ongoing", "Bogus"], "producer_id_filters": [*ids[:3], STRANGER]},
        {"duration_filter": 3_600_000},
        {"duration_filter": -7},
        {"transactional_id_pattern": re.escape(s.prefix) + "old-.*ted"},
        {"transactional_id_pattern": "old"},
        {"transactional_id_pattern": ""},
        {"transactional_id_pattern": "("},
    ]
    for fields in filters:
        s.call("ListTransactions", version, view=own, **fields)

"""Brings a producer into each state of the coordinator, so that a request can be tried in all."""

from collections.abc import Iterator
from itertools import product

from ...producer import Producer
from ...session import Session, Topic

STATES = ("empty", "ongoing", "committed", "aborted")
# An id that no broker has given out.
STRANGER = 1 << 40


def producer_in(s: Session, state: str, topic: Topic, is_old: bool, label: str = "") -> Producer:
    """Its epoch is above 0, so that there is an older one to try."""
    protocol = "old" if is_old else "new"
    producer = Producer(s, f"{protocol}-{state}{label}", is_old).init().init()
    if state != "empty":
        producer.begin(topic)
    if state in ("committed", "aborted"):
        producer.end(state == "committed")
    return producer


def every_state(s: Session, topic: Topic, label: str = "") -> Iterator[Producer]:
    for is_old, state in product((True, False), STATES):
        yield producer_in(s, state, topic, is_old, label)


def impostors(producer: Producer) -> list[dict[str, int]]:
    return [
        {"producer_id": STRANGER},
        {"producer_epoch": producer.epoch + 1},
        {"producer_epoch": producer.epoch - 2},
        {"producer_epoch": producer.epoch - 1},
    ]

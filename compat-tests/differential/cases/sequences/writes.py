"""Moves that write outside transactions."""

from typing import Any

from ...batches import batch
from ...compression import CODECS
from ...data import produce_request
from .world import Moves, World

SERVED = 3
_FAULTS: list[dict[str, Any]] = [
    {"base_offset": 1},
    {"last_offset_delta": 20},
    {"max_timestamp": -1},
    {"magic": 3},
]


def plain(w: World) -> None:
    def one() -> bytes:
        fault = w.random.choice(_FAULTS) if w.chance(0.03) else {}
        return batch(w.records(), codec=w.random.choice(CODECS), **fault)

    writes = [(*place, one()) for place in w.places()]
    request = produce_request(*writes, acks=w.random.choice((-1, 1)))
    w.s.call("Produce", w.version("Produce", since=SERVED), **request)


def idempotent(w: World) -> None:
    producer, place = w.random.choice(w.idempotent), w.any_place()
    version = w.version("Produce", since=SERVED)
    data = producer.write(*place, w.records(), version, codec=w.random.choice(CODECS))
    w.sent.append((producer, *place, data))


def out_of_sequence(w: World) -> None:
    producer, place = w.random.choice(w.idempotent), w.place()
    sequence = max(0, producer.sequences.get(place, 0) + w.random.choice((-3, -1, 1, 7)))
    producer.write(*place, w.records(), base_sequence=sequence)


def raise_the_epoch(w: World) -> None:
    producer = w.random.choice(w.idempotent)
    producer.epoch += 1
    if w.chance(0.8):
        producer.sequences.clear()


def retry(w: World) -> None:
    if w.sent:
        producer, topic, partition, data = w.random.choice(w.sent[-8:])
        producer.send(topic, data, partition)


MOVES: Moves = {plain: 12, idempotent: 9, out_of_sequence: 2, raise_the_epoch: 1, retry: 4}

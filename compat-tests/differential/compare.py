"""Finds the differences between two replies.

Ids and addresses are equal up to a renaming, which must be one-to-one throughout a case. Two
readings of the brokers' clocks are equal. Message texts are skipped. All else is exact.
"""

import time
from collections import ChainMap
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from .schema import NO_UUID

# The fields that a broker fills as it likes, each with its kind and the value that means "none".
# Every UUID is such a field too.
_RENAMED: dict[str, tuple[str, object]] = {
    "producer_id": ("producer", -1),
    "producer_id_filters": ("producer", -1),
    "member_id": ("member", ""),
    "leader": ("member", ""),
    "session_id": ("session", 0),
    "cluster_id": ("cluster", ""),
    "port": ("port", -1),
    "log_dir": ("directory", ""),
}
# Kafka fills most arrays from hash maps. These are the ones whose order means something.
_ORDERED = {"records", "headers", "synonyms", "acquired_records"}
# The fields that tell the elements of an unordered array apart.
_KEYS = [
    "api_key",
    "name",
    "topic",
    "topic_name",
    "resource_type",
    "resource_name",
    "group_id",
    "transactional_id",
    "key",
    "user",
    "mechanism",
    "index",
    "partition",
    "partition_index",
]
_STARTED_MS = int(time.time() * 1000)


class _Absent:
    def __repr__(self) -> str:
        return "absent"


ABSENT = _Absent()


@dataclass(frozen=True)
class Difference:
    path: str
    kafka: Any
    trunkline: Any


class Comparison:
    """Compares the replies of one case, and remembers which ids stand for each other."""

    def __init__(self) -> None:
        self._names: ChainMap[tuple[str, str, object], object] = ChainMap()

    def differences(self, kafka: Any, ours: Any) -> list[Difference]:
        return list(self._values("", "", kafka, ours))

    def _values(self, path: str, name: str, kafka: Any, ours: Any) -> Iterator[Difference]:
        if isinstance(kafka, dict) and isinstance(ours, dict):
            if ("closed" in kafka) != ("closed" in ours):
                yield Difference("closed", "closed" in kafka, "closed" in ours)
                return
            for field in kafka | ours:
                if not field.endswith("error_message"):
                    pair = kafka.get(field, ABSENT), ours.get(field, ABSENT)
                    yield from self._values(f"{path}.{field}".lstrip("."), field, *pair)
        elif isinstance(kafka, list) and isinstance(ours, list):
            if name == "responses":
                kafka, ours = _joined(kafka), _joined(ours)
            pairs = _in_order(kafka, ours) if name in _ORDERED else self._paired(name, kafka, ours)
            for label, left, right in pairs:
                yield from self._values(f"{path}[{label}]", name, left, right)
        elif not self._is_same(name, kafka, ours):
            yield Difference(path, kafka, ours)

    def _is_same(self, name: str, kafka: Any, ours: Any) -> bool:
        if type(kafka) is not type(ours) or kafka is None:
            return bool(kafka == ours)
        kind, none = ("uuid", NO_UUID) if isinstance(kafka, UUID) else _RENAMED.get(name, ("", 0))
        if not kind or none in (kafka, ours):
            return kafka == ours or (_is_clock(kafka) and _is_clock(ours))
        there, back = (kind, "kafka", kafka), (kind, "trunkline", ours)
        if there not in self._names and back not in self._names:
            self._names[there], self._names[back] = ours, kafka
        return bool(self._names.get(there) == ours)

    def _paired(
        self, name: str, kafka: list[Any], ours: list[Any]
    ) -> Iterator[tuple[str, Any, Any]]:
        """Pairs each element with the most alike of those that have its key."""
        unpaired: dict[str, list[Any]] = {}
        for right in ours:
            unpaired.setdefault(_key(right), []).append(right)
        inexact = []
        for index, left in enumerate(kafka):
            label, candidates = _key(left) or str(index), unpaired.get(_key(left), [])
            alike = (
                n for n, right in enumerate(candidates) if not self._distance(name, left, right)
            )
            if (found := next(alike, None)) is None:
                inexact.append((label, left, candidates))
            else:
                yield label, left, candidates.pop(found)
        for label, left, candidates in inexact:
            distances = [self._distance(name, left, right) for right in candidates]
            yield (
                label,
                left,
                candidates.pop(distances.index(min(distances))) if distances else ABSENT,
            )
        for key, candidates in unpaired.items():
            for right in candidates:
                yield key or "+", ABSENT, right

    def _distance(self, name: str, kafka: Any, ours: Any) -> int:
        trial = Comparison()
        trial._names = self._names.new_child()
        return sum(1 for _ in trial._values("", name, kafka, ours))


def _in_order(kafka: list[Any], ours: list[Any]) -> Iterator[tuple[str, Any, Any]]:
    for n in range(max(len(kafka), len(ours))):
        yield str(n), kafka[n] if n < len(kafka) else ABSENT, ours[n] if n < len(ours) else ABSENT


def _joined(topics: list[Any]) -> list[Any]:
    """A Fetch reply may spread a topic's partitions over several entries."""
    if not all(isinstance(each, dict) and "partitions" in each for each in topics):
        return topics
    joined: dict[str, Any] = {}
    for each in topics:
        empty = each | {"partitions": []}
        joined.setdefault(repr(empty), empty)["partitions"] += each["partitions"]
    return list(joined.values())


def _key(element: Any) -> str:
    if not isinstance(element, dict):
        return ""
    return ",".join(
        str(element[name]) for name in _KEYS if isinstance(element.get(name), str | int)
    )


def _is_clock(value: object) -> bool:
    return isinstance(value, int) and _STARTED_MS <= value <= time.time() * 1000 + 1

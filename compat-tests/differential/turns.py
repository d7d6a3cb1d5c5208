"""Keeps transactional writes of different vintages from reaching one broker at the same time.

Kafka checks such writes with their coordinator in batches, and picks the error code of a whole
batch by the version of its first request. Concurrent cases would change each other's replies.
"""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

# The versions that know TRANSACTION_ABORTABLE and do not yet add partitions by themselves.
_MIDDLE_VINTAGE = {"Produce": 11, "TxnOffsetCommit": 4}


class Turns:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._under_way: list[int] = []

    @contextmanager
    def of(self, api: str, version: int, request: Mapping[str, Any]) -> Iterator[None]:
        if api not in _MIDDLE_VINTAGE or request.get("transactional_id") is None:
            yield
            return
        vintage = max(-1, min(1, version - _MIDDLE_VINTAGE[api]))
        with self._changed:
            self._changed.wait_for(lambda: set(self._under_way) <= {vintage})
            self._under_way.append(vintage)
        try:
            yield
        finally:
            with self._changed:
                self._under_way.pop()
                self._changed.notify_all()

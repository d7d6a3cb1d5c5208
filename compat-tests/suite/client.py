"""What a scenario sees of any client: calls that return a value, and streams of events."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from .checks import TIMEOUT_S, Failure

EARLIEST, LATEST = -2, -1
Headers = tuple[tuple[str, str | None], ...]


@dataclass(frozen=True)
class Record:
    key: str | None
    value: str | None
    headers: Headers = ()
    partition: int = 0
    offset: int = -1
    timestamp: int = -1
    # The libraries and kcat report this for what they read.
    topic: str | None = None
    # Only the witness reports these two.
    codec: str | None = None
    producer_id: int | None = None

    @property
    def content(self) -> tuple[Headers, str | None, str | None]:
        return self.headers, self.key, self.value


class Stream:
    """An operation under way, and what it has reported so far."""

    def __init__(self, name: str, ask_to_stop: Callable[[], None]) -> None:
        self.records: list[Record] = []
        self.owned: set[int] = set()
        self.revoked: list[int] = []
        self.holding = False
        self.ask_to_stop = ask_to_stop
        self._name = name
        self._changed = threading.Condition()
        self._ending: tuple[str, Any] | None = None

    def report(self, kind: str, value: Any) -> None:
        with self._changed:
            if kind == "record":
                headers = tuple((name, text) for name, text in value.get("headers") or ())
                self.records.append(Record(**value | {"headers": headers}))
            elif kind == "assigned":
                self.owned = self.owned | set(value or ())
            elif kind == "revoked":
                self.revoked += self.owned & set(value or ())
                self.owned = self.owned - set(value or ())
            elif kind == "holding":
                self.holding = True
            elif self._ending is None:
                self._ending = kind, value
            self._changed.notify_all()

    def wait(self, what: str, reached: Callable[[], object]) -> None:
        with self._changed:
            self._changed.wait_for(lambda: reached() or self._ending, TIMEOUT_S)
            if reached():
                return
            self.raise_error()
            raise Failure(
                f"{self._name} {'ended' if self._ending else 'timed out'} before {what}, "
                f"with {len(self.records)} records and partitions {sorted(self.owned)}"
            )

    def raise_error(self) -> None:
        if self._ending and self._ending[0] == "error":
            raise Failure(f"{self._name}: {self._ending[1]}")

    def result(self) -> Any:
        self.wait("its result", lambda: self._ending)
        self.raise_error()
        return self._ending and self._ending[1]

    def stop(self) -> None:
        """Returns once the client has closed, which a group member does after its last commit."""
        self.ask_to_stop()
        self.result()


class Client(ABC):
    """One client under test. The README lists the operations."""

    # Command-line producers cannot do all that a library can; scenarios then ask for less.
    sets_partition = True
    sets_timestamp = True
    reports_offsets = True
    mixes_headers = True

    @abstractmethod
    def start(self, op: str, **arguments: Any) -> Stream: ...

    def call(self, op: str, **arguments: Any) -> Any:
        return self.start(op, **arguments).result()

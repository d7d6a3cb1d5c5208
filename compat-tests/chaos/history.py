"""What a run records: one event for each thing that a client did or saw, and for each fault.

All times are seconds on one clock, the harness's. `began` is read before a call is handed to a
client and `ended` after its reply, so whatever the call did by then lies between them.
"""

import json
import threading
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeVar, get_args

# An error or a killed client proves nothing, since the request may have arrived or may yet arrive.
# Only a transaction can fail for certain: nobody asked to commit it, or the client aborted it.
Outcome = Literal["done", "unknown", "aborted"]
T = TypeVar("T")
NO_OFFSET = -1
# Clients give up on a request after this time, and send it again on a new connection.
REQUEST_TIMEOUT_S = 3


@dataclass(frozen=True)
class Topic:
    name: str
    compacted: bool = False
    delay_target: str | None = None


@dataclass(frozen=True)
class Worker:
    """A client that works from start to end. Members of a group share their `consumer`."""

    name: str
    consumer: str | None = None
    topics: tuple[str, ...] = ()
    in_group: bool = False
    copies_to: str | None = None
    counts_to: str | None = None


@dataclass(frozen=True)
class Write:
    """One record. No two have the same value."""

    worker: str
    topic: str
    partition: int
    key: str
    value: str
    began: float
    ended: float
    outcome: Outcome
    offset: int = NO_OFFSET
    idempotent: bool = True
    transaction: str | None = None
    # The value of the record that this is a copy of.
    source: str | None = None
    delay_ms: int | None = None


@dataclass(frozen=True)
class Transaction:
    """The end of a transaction: `began` is when its commit or abort was asked for."""

    worker: str
    name: str
    began: float
    ended: float
    outcome: Outcome


@dataclass(frozen=True)
class Read:
    worker: str
    topic: str
    partition: int
    offset: int
    value: str
    ended: float
    committed_only: bool = True


@dataclass(frozen=True)
class Count:
    """An output of the counting application, as read: which record it counted, and as what."""

    worker: str
    output_partition: int
    output_offset: int
    # The worker whose records these are.
    writer: str
    count: int
    topic: str
    partition: int
    offset: int
    value: str
    ended: float


@dataclass(frozen=True)
class Commit:
    worker: str
    group: str
    topic: str
    partition: int
    offset: int
    began: float
    ended: float
    outcome: Outcome


@dataclass(frozen=True)
class Lookup:
    """A group's committed offset, as the broker told it."""

    worker: str
    group: str
    topic: str
    partition: int
    offset: int
    began: float
    ended: float


@dataclass(frozen=True)
class Lull:
    """A time without faults, in which `PROBE` wrote to every partition."""

    began: float
    ended: float


@dataclass(frozen=True)
class Audited:
    """`AUDIT` has read every partition to its end."""

    at: float


@dataclass(frozen=True)
class Note:
    """A fault, or a sign of what the faults met, such as a rewrite by the cleaner."""

    what: str
    at: float


@dataclass(frozen=True)
class Trouble:
    """An error that a client reported. Faults cause these, so they only help to explain."""

    worker: str
    error: str
    at: float


@dataclass(frozen=True)
class Crash:
    """A panic, a logged error or an exit that nobody asked for."""

    what: str
    at: float


Event = (
    Topic
    | Worker
    | Write
    | Transaction
    | Read
    | Count
    | Commit
    | Lookup
    | Lull
    | Audited
    | Note
    | Trouble
    | Crash
)
# The workers that write in each lull, and that read every topic after all others have stopped.
PROBE, AUDIT = "probe", "audit"


def may_be_resent(began: float, ended: float) -> bool:
    """Whether a call took so long that an earlier try of it may still be on its way."""
    return ended - began >= REQUEST_TIMEOUT_S * 0.9


def only(kind: type[T], events: Iterable[Event]) -> list[T]:
    return [each for each in events if isinstance(each, kind)]


class History:
    """The events so far, which also go to a file with one JSON object a line."""

    def __init__(self, path: Path) -> None:
        self.events: list[Event] = []
        self._file = path.open("w")
        self._adding = threading.Lock()
        self._start = time.monotonic()

    def now(self) -> float:
        return round(time.monotonic() - self._start, 6)

    def add(self, *events: Event) -> None:
        lines = [json.dumps({"event": type(each).__name__} | vars(each)) + "\n" for each in events]
        with self._adding:
            self.events += events
            self._file.writelines(lines)
            self._file.flush()

    def note(self, what: str) -> None:
        self.add(Note(what, self.now()))


def load(path: Path) -> Iterator[Event]:
    kinds = {kind.__name__: kind for kind in get_args(Event)}
    with path.open() as lines:
        for fields in map(json.loads, lines):
            yield kinds[fields.pop("event")](**fields)

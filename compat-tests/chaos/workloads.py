"""What the clients do. Each workload is written once for all clients, and records what it learns.

A worker repeats one step. After an error it drops its session and opens another, as a restarted
application would, so no client has to recover from a state that it calls fatal.
"""

import itertools
import threading
import time
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from random import Random

from .history import (
    NO_OFFSET,
    Commit,
    History,
    Lookup,
    Outcome,
    Read,
    Topic,
    Transaction,
    Trouble,
    Worker,
    Write,
    may_be_resent,
)
from .remote import LIBRDKAFKA, CallError, Json, Remote, Session

PARTITIONS = 3
PROTOCOLS = "classic", "consumer"
# `events` has no transactions, and `ledger` is copied. The garbage in `table` feeds the cleaner.
TOPICS = [
    Topic("events"),
    Topic("ledger"),
    Topic("table", compacted=True),
    Topic("due"),
    Topic("later", delay_target="due"),
    *(Topic(f"copies-{protocol}") for protocol in PROTOCOLS),
]
LONGEST_DELAY_MS = 2000
_HEARTBEAT_MS, _SESSION_MS, TRANSACTION_MS, _REBALANCE_MS = 500, 5000, 6000, 20_000
SESSION_TIMING = {
    "session_timeout_ms": _SESSION_MS,
    "rebalance_timeout_ms": _REBALANCE_MS,
    "heartbeat_ms": _HEARTBEAT_MS,
}
# What any system under test is started with.
SETTINGS = [
    f"group.min.session.timeout.ms={_SESSION_MS}",
    *(f"group.consumer.{bound}session.timeout.ms={_SESSION_MS}" for bound in ("", "min.")),
    *(f"group.consumer.{bound}heartbeat.interval.ms={_HEARTBEAT_MS}" for bound in ("", "min.")),
]
_POLL_MS = 300


@dataclass(frozen=True)
class Outgoing:
    topic: str
    partition: int
    key: str
    value: str
    source: str | None = None
    delay_ms: int | None = None


class Workload(ABC):
    session: Session

    def __init__(self, worker: Worker, remote: Remote, history: History, seed: int) -> None:
        self.worker = worker
        self.remote = remote
        self.history = history
        self.random = Random(f"{seed} {worker.name}")
        self._numbers = itertools.count()

    @abstractmethod
    def open(self) -> None: ...

    @abstractmethod
    def step(self) -> None: ...

    def run(self, stop: threading.Event, longest_rest_s: float) -> None:
        while not stop.is_set():
            self.session = self.remote.session()
            try:
                self.open()
                while not stop.is_set():
                    self.step()
                    stop.wait(self.random.uniform(0, longest_rest_s))
            except CallError as error:
                self.trouble(error)
            self.session.close()
            stop.wait(0.2)

    def trouble(self, error: object) -> None:
        self.history.add(Trouble(self.worker.name, str(error), self.history.now()))

    def unique(self) -> str:
        return f"{self.worker.name}:{next(self._numbers)}"

    def producer(self, idempotent: bool = True, transactional: bool = False) -> Json:
        return {
            "idempotent": idempotent,
            "codec": self.random.choice(["none", "none", "lz4", "gzip"]),
            "transactional_id": self.worker.name if transactional else None,
            "transaction_timeout_ms": TRANSACTION_MS,
        }

    def draw(self, topics: list[str], most: int) -> list[Outgoing]:
        records = []
        for topic in self.random.choices(topics, k=self.random.randint(1, most)):
            # Keys go out of use, so that not only the last seconds of `table` stay to be checked.
            key = f"key-{int(self.history.now() / 4) + self.random.randrange(2)}"
            value = self.unique() + (" " + "." * 200 if topic == "table" else "")
            delay_ms = self.random.randrange(LONGEST_DELAY_MS) if topic == "later" else None
            partition = self.random.randrange(PARTITIONS)
            records.append(Outgoing(topic, partition, key, value, delay_ms=delay_ms))
        return records

    def send(
        self, records: list[Outgoing], idempotent: bool = True, transaction: str | None = None
    ) -> None:
        began = self.history.now()
        results: list[int | str]
        try:
            results = self.session.call("send", records=[vars(each) for each in records])
        except CallError as error:
            results = [str(error)] * len(records)
        ended = self.history.now()
        for each, result in zip(records, results, strict=True):
            write = Write(
                self.worker.name,
                began=began,
                ended=ended,
                outcome="unknown",
                idempotent=idempotent,
                transaction=transaction,
                **vars(each),
            )
            if isinstance(result, int):
                write = replace(write, outcome="done", offset=max(result, NO_OFFSET))
            self.history.add(write)
        if errors := [each for each in results if isinstance(each, str)]:
            raise CallError(errors[0])

    def fetch(self) -> list[Json]:
        return list(self.session.call("poll", wait_ms=_POLL_MS))

    def poll(self, committed_only: bool = True) -> list[Read]:
        records = self.fetch()
        name, now = self.worker.name, self.history.now()
        reads = [
            Read(name, r["topic"], r["partition"], r["offset"], r["value"], now, committed_only)
            for r in records
        ]
        self.history.add(*reads)
        return reads

    def transact(self, records: list[Outgoing], consumed: list[Read]) -> None:
        """Writes the records and the offsets past `consumed`, and mostly commits."""
        name, commit = self.unique(), self.random.random() < 0.75
        offsets = _positions(consumed, past=True)
        outcome: Outcome = "aborted"
        began = None
        try:
            self.session.call("begin")
            self.send(records, transaction=name)
            time.sleep(self.random.uniform(0, 0.15))
            began, outcome = self.history.now(), "unknown" if commit else "aborted"
            rewind = _positions(consumed[::-1], past=False)
            committed = self.session.call("end", commit=commit, offsets=offsets, rewind=rewind)
            outcome = "done" if committed else "aborted"
        finally:
            ended = self.history.now()
            self.history.add(Transaction(self.worker.name, name, began or ended, ended, outcome))
            self.record_commits(offsets, began or ended, outcome)
        # In the older protocol, a first try of EndTxn that arrives late ends the next transaction,
        # on any broker. A new session has a new epoch, which fences that try.
        if self.remote.name == LIBRDKAFKA and may_be_resent(began, ended):
            raise CallError("EndTxn may have been sent twice")

    def record_commits(self, offsets: list[Json], began: float, outcome: Outcome) -> None:
        name, group, ended = self.worker.name, str(self.worker.consumer), self.history.now()
        for each in offsets:
            self.history.add(Commit(name, group, began=began, ended=ended, outcome=outcome, **each))


def _positions(reads: list[Read], past: bool) -> list[Json]:
    """The offset of the last read in each partition, or the one past it."""
    last = {(each.topic, each.partition): each.offset + past for each in reads}
    return _places(last)


def _places(offsets: dict[tuple[str, int], int]) -> list[Json]:
    return [{"topic": t, "partition": p, "offset": offset} for (t, p), offset in offsets.items()]


class PlainProducer(Workload):
    def open(self) -> None:
        self.session.open(producer=self.producer(idempotent=False))

    def step(self) -> None:
        self.send(self.draw(["events"], 3), idempotent=False)


class IdempotentProducer(Workload):
    def open(self) -> None:
        self.session.open(producer=self.producer())

    def step(self) -> None:
        self.send(self.draw(["events", "events", "table", "later"], 10))


class TransactionalProducer(Workload):
    def open(self) -> None:
        self.session.open(producer=self.producer(transactional=True))

    def step(self) -> None:
        self.transact(self.draw(["ledger", "table"], 5), [])


class Reader(Workload):
    """Reads every partition of its topics with no group, and resumes where it was."""

    committed_only = True

    def __init__(self, worker: Worker, remote: Remote, history: History, seed: int) -> None:
        super().__init__(worker, remote, history, seed)
        self._next = dict.fromkeys(itertools.product(worker.topics, range(PARTITIONS)), 0)

    def open(self) -> None:
        isolation = "read_committed" if self.committed_only else "read_uncommitted"
        positions = _places(self._next)
        self.session.open(consumer={"group": None, "isolation": isolation, "positions": positions})

    def step(self) -> None:
        for each in self.poll(self.committed_only):
            self.advance(each.topic, each.partition, each.offset)

    def advance(self, topic: str, partition: int, past: int) -> None:
        self._next[topic, partition] = past + 1


class UncommittedReader(Reader):
    committed_only = False


class Member(Workload):
    """Commits what it reads. Its group's name ends with the protocol."""

    def consumer(self) -> Json:
        return {
            "group": self.worker.consumer,
            "protocol": str(self.worker.consumer).rpartition("-")[2],
            "topics": self.worker.topics,
            "isolation": "read_committed",
            **SESSION_TIMING,
        }

    def open(self) -> None:
        self.session.open(consumer=self.consumer())

    def step(self) -> None:
        if reads := self.poll():
            # Right before a commit, which would hide that the one before it was lost.
            self.look_up(_positions(reads, past=True))
            self.process(reads)

    def look_up(self, partitions: list[Json]) -> None:
        name, group, began = self.worker.name, str(self.worker.consumer), self.history.now()
        try:
            for each in self.session.call("committed", offsets=partitions):
                self.history.add(Lookup(name, group, began=began, ended=self.history.now(), **each))
        except CallError as error:
            self.trouble(error)

    def process(self, reads: list[Read]) -> None:
        offsets, began = _positions(reads, past=True), self.history.now()
        try:
            self.session.call("commit", offsets=offsets)
            self.record_commits(offsets, began, "done")
        except CallError as error:
            # A member outlives a refused commit, and its next poll rejoins.
            self.record_commits(offsets, began, "unknown")
            self.trouble(error)


class Copier(Member):
    """Copies what it reads, and commits its offsets in the same transaction."""

    def open(self) -> None:
        self.session.open(producer=self.producer(transactional=True), consumer=self.consumer())

    def process(self, reads: list[Read]) -> None:
        topic = str(self.worker.copies_to)
        copies = [Outgoing(topic, r.partition, "copy", self.unique(), r.value) for r in reads]
        self.transact(copies, reads)


def cast(client: str) -> list[tuple[type[Workload], Worker]]:
    """The workers of one client. Each group has a member from every client."""
    everything = tuple(each.name for each in TOPICS if not each.delay_target)
    reader = f"{client}-reader"
    workers: list[tuple[type[Workload], Worker]] = [
        (PlainProducer, Worker(f"{client}-plain")),
        (IdempotentProducer, Worker(f"{client}-idempotent")),
        (TransactionalProducer, Worker(f"{client}-transactional")),
        (Reader, Worker(reader, reader, everything)),
    ]
    for protocol in PROTOCOLS:
        members, copiers = f"members-{protocol}", f"copiers-{protocol}"
        copier = Worker(f"{client}-{copiers}", copiers, ("ledger",), True, f"copies-{protocol}")
        workers += [
            (Member, Worker(f"{client}-{members}", members, ("events", "ledger"), True)),
            (Copier, copier),
        ]
    return workers

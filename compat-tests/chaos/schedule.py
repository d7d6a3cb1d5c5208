"""The course of a run: topics, workers, rounds of faults with a lull after each, and the audit."""

import itertools
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random
from typing import TypeVar

from suite.checks import TIMEOUT_S, Failure

from .checker import laggards
from .counting import COUNTER, COUNTS, Counter, CountReader
from .history import AUDIT, PROBE, Audited, Event, History, Lull, Read, Topic, Worker, Write, only
from .remote import FRANZ_GO, JAVA, NAMES, Remote
from .system import System
from .workloads import (
    LONGEST_DELAY_MS,
    PARTITIONS,
    TOPICS,
    IdempotentProducer,
    Outgoing,
    Reader,
    UncommittedReader,
    Workload,
    cast,
)

T = TypeVar("T")
# A consumer that is stuck must not simply be freed by a later kill, so the faults stop this often.
KILLS_PER_ROUND = 20
NEEDED_NOTES = ["client kills", "client pauses"]
_WRITES_BETWEEN_FAULTS = 30
_CLOSING_S = 10


@dataclass(frozen=True)
class Load:
    # Between two steps of a worker.
    longest_rest_s: float
    has_streams: bool


def _dealt(cards: Sequence[T], random: Random) -> Iterator[T]:
    while True:
        yield from random.sample(cards, len(cards))


def _start(task: Callable[..., None], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=task, args=arguments, daemon=True)
    thread.start()
    return thread


class Schedule:
    def __init__(
        self, system: System, load: Load, history: History, directory: Path, seed: int
    ) -> None:
        self._system, self._load, self._history, self._seed = system, load, history, seed
        self._clients = [Remote(name, system, directory, history) for name in NAMES]
        (directory / "witness").mkdir()
        # No fault befalls this one.
        self._witness = Remote(FRANZ_GO, system, directory / "witness", history)
        self._probe = IdempotentProducer(Worker(PROBE), self._witness, history, seed)
        self._workloads: list[Workload] = [
            kind(worker, client, history, seed)
            for client in self._clients
            for kind, worker in cast(client.name)
        ]
        dirty = Worker("uncommitted-reader", "uncommitted-reader", ("ledger", "table"))
        self._workloads.append(UncommittedReader(dirty, self._witness, history, seed))
        self._workers = [each.worker for each in self._workloads]
        self._counter = Counter(COUNTER, self._clients[NAMES.index(JAVA)], history, seed)
        if load.has_streams:
            self._workers.append(COUNTER)
            self._workloads += [self._counter, CountReader(COUNTS, self._witness, history, seed)]
        self._random, self._client_random = Random(f"{seed} system"), Random(f"{seed} clients")
        self._faults = _dealt(system.faults, self._random)
        self._victims = _dealt(self._clients, self._client_random)
        self._client_faults = itertools.cycle([self._pause_client, self._kill_client])
        self._killed_client = False

    def run(self, kills: int) -> None:
        self._system.start()
        self._create_topics()
        self._history.add(*self._workers)
        stop = threading.Event()
        threads = [_start(each.run, stop, self._load.longest_rest_s) for each in self._workloads]
        try:
            self._rounds(kills)
        finally:
            stop.set()
            # Closing ends memberships and transactions at once. A kill then ends any hung call.
            deadline = time.monotonic() + _CLOSING_S
            for thread in threads:
                thread.join(deadline - time.monotonic())
            for client in self._clients:
                client.kill()
            for thread in threads:
                thread.join(_CLOSING_S)
        self._audit()
        if self._load.has_streams:
            self._audit_counts()
        self._audit_other_copies()
        self._system.stop()

    def _rounds(self, kills: int) -> None:
        done = dealt = 0
        while self._lull() and done < kills:
            goal, calm = min(kills, done + KILLS_PER_ROUND), threading.Event()
            harasser = _start(self._harass_clients, calm)
            try:
                # However short the run, each kind of fault has its turn.
                while done < goal or dealt < len(self._system.faults) or not self._killed_client:
                    done, dealt = done + next(self._faults)(self._random), dealt + 1
                    self._let_work()
                    if dealt == len(self._system.faults) and not done:
                        goal = kills = 0  # None of these faults kills, so each has one turn.
            finally:
                calm.set()
                harasser.join()
            print(f"{self._history.now():.0f} s: {done} kills", flush=True)

    def _create_topics(self) -> None:
        self._probe.session = session = self._witness.session()
        self._probe.open()
        for topic in TOPICS + [Topic(each) for each in COUNTS.topics if self._load.has_streams]:
            shape = {"partitions": PARTITIONS, "replicas": self._system.replicas}
            session.call("create_topic", topic=topic.name, configs=_configs(topic), **shape)
            self._history.add(topic)

    def _wait(self, reached: Callable[[], bool], patience_s: float, step_s: float = 0.1) -> bool:
        deadline = time.monotonic() + patience_s
        while not (is_reached := reached()) and time.monotonic() < deadline:
            self._system.check_alive()
            time.sleep(step_s)
        return is_reached

    def _since_now(self) -> Callable[[], list[Event]]:
        first = len(self._history.events)
        return lambda: self._history.events[first:]

    def _let_work(self) -> None:
        """Waits for clients to come back, so that the next fault has something to break."""
        events = self._since_now()

        def written() -> int:
            return sum(each.outcome == "done" for each in only(Write, events()))

        self._wait(lambda: written() >= _WRITES_BETWEEN_FAULTS, 10)
        time.sleep(self._random.uniform(0, 1.5))

    def _harass_clients(self, calm: threading.Event) -> None:
        while not calm.wait(self._client_random.uniform(1, 5)):
            next(self._client_faults)(next(self._victims), calm)

    def _pause_client(self, client: Remote, calm: threading.Event) -> None:
        client.signal(signal.SIGSTOP)
        self._history.note("client pauses")
        # After a long one it wakes as a zombie, whose partitions and transactions are gone.
        calm.wait(self._client_random.uniform(1, 9))
        client.signal(signal.SIGCONT)

    def _kill_client(self, client: Remote, calm: threading.Event) -> None:
        client.kill()
        self._history.note("client kills")
        client.start()
        self._killed_client = True
        calm.wait(5)

    def _write_probes(self, delay_ms: int) -> None:
        """Writes to every partition, under keys that nothing replaces."""
        records = []
        for topic, partition in itertools.product(TOPICS, range(PARTITIONS)):
            value, delay = self._probe.unique(), delay_ms if topic.delay_target else None
            records.append(Outgoing(topic.name, partition, value, value, delay_ms=delay))
        sender = _start(self._probe.send, records)
        if not self._wait(lambda: not sender.is_alive(), TIMEOUT_S):
            raise Failure(f"a write without faults got no answer in {TIMEOUT_S} s")

    def _lull(self) -> bool:
        """Returns whether everyone caught up."""
        began, events = self._history.now(), self._since_now()
        topics, workers = {each.name: each for each in TOPICS}, self._workers
        self._write_probes(delay_ms=0)
        caught_up = self._wait(lambda: not any(laggards(topics, workers, events())), TIMEOUT_S, 0.5)
        self._history.add(Lull(began, self._history.now()))
        if not caught_up:
            print(f"{self._history.now():.0f} s: someone is stuck, so the faults end here")
        return caught_up

    def _audit(self) -> None:
        """Reads every partition up to a last probe, which is due after all delayed records."""
        events, names = self._since_now(), tuple(each.name for each in TOPICS)
        self._write_probes(delay_ms=LONGEST_DELAY_MS)
        targets = {each.name: each.delay_target or each.name for each in TOPICS}
        probes = only(Write, events())
        awaited = {(name, p.value) for p in probes for name in (p.topic, targets[p.topic])}
        self._read_all(Worker(AUDIT, AUDIT, names), awaited)
        self._history.add(Audited(self._history.now()))

    def _audited(self, topics: Sequence[str]) -> list[Read]:
        reads = only(Read, self._history.events)
        return [each for each in reads if each.worker == AUDIT and each.topic in topics]

    def _audit_counts(self) -> None:
        """Starts the application once more, from its changelog, and lets it count the rest."""
        awaited = {(r.topic, r.partition, r.offset) for r in self._audited(COUNTER.topics)}
        self._counter.remote.start()
        stop = threading.Event()
        counting = _start(self._counter.run, stop, self._load.longest_rest_s)
        worker = replace(COUNTS, name=AUDIT)
        reader = CountReader(worker, self._witness, self._history, self._seed)
        try:
            self._drain(
                reader,
                lambda: [(c.topic, c.partition, c.offset) for c in reader.read_counts()],
                awaited,
            )
        finally:
            stop.set()
            counting.join(_CLOSING_S)
            self._counter.remote.kill()

    def _audit_other_copies(self) -> None:
        """Reads from each what the audit read, but not what each copy compacts at its own pace."""
        topics = tuple(each.name for each in TOPICS if not each.compacted)
        for name in self._system.other_copies():
            awaited = {(each.topic, each.value) for each in self._audited(topics)}
            self._read_all(Worker(f"{AUDIT} of {name}", topics=topics), awaited)

    def _read_all(self, worker: Worker, awaited: set[tuple[str, str]]) -> None:
        reader = Reader(worker, self._witness, self._history, self._seed)
        self._drain(reader, lambda: [(each.topic, each.value) for each in reader.poll()], awaited)

    def _drain(self, reader: Reader, poll: Callable[[], list[T]], awaited: set[T]) -> None:
        reader.session = self._witness.session()
        reader.open()
        deadline = time.monotonic() + TIMEOUT_S
        while awaited:
            self._system.check_alive()
            if found := poll():
                awaited = awaited.difference(found)
                deadline = time.monotonic() + TIMEOUT_S
            elif time.monotonic() > deadline:
                some = sorted(map(str, awaited))[:5]
                raise Failure(
                    f"{reader.worker.name} is stuck before {len(awaited)} records: {some}"
                )
        reader.session.close()


def _configs(topic: Topic) -> dict[str, str]:
    if topic.compacted:
        return {
            "cleanup.policy": "compact",
            "max.compaction.lag.ms": "2000",
            "min.cleanable.dirty.ratio": "0.01",
            "delete.retention.ms": "2000",
        }
    return {"delay.target": topic.delay_target} if topic.delay_target else {}

"""Sets of three as the system under test: who leads them, when they are whole, and what harms them.

These are the single steps. `cluster_faults.py` puts them together.
"""

import re
import secrets
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from suite.broker import SETTINGS as SUITE_SETTINGS
from suite.checks import TIMEOUT_S, Failure

from .history import Crash, History, Write, only
from .lone_broker import SETTINGS as STORE_SETTINGS
from .network import CLIENTS, Cut, Network, address
from .node import CLUSTER_PORT, Node
from .status import lacks
from .workloads import PARTITIONS

SET_SIZE = 3
FAILOVERS, SERVED = "failovers", "failovers that clients followed while the old master was away"
_CLUSTER_ID = "dHJ1bmtsaW5lLWNoYW9zLg"
_FOLLOWING_S = 8


class Cluster:
    def __init__(
        self, sets: int, ack: str, overrides: list[str], directory: Path, history: History
    ) -> None:
        numbers = list(range(1, sets * SET_SIZE + 1))
        self.history, self.network = history, Network(numbers)
        # With two sets, each has a broker that is a controller and one that is not.
        self.voters = [1, 2, 3] if sets == 1 else [1, 2, 4]
        quorum = ",".join(f"{each}@{address(each)}:{CLUSTER_PORT}" for each in self.voters)
        shared = [
            *SUITE_SETTINGS,
            *STORE_SETTINGS,
            f"cluster.id={_CLUSTER_ID}",
            f"cluster.secret={secrets.token_hex(16)}",
            f"controller.quorum.voters={quorum}",
            f"replication.ack={ack}",
            "min.insync.replicas=2",
            "flushDiskType=SYNC_FLUSH",
            *overrides,
        ]
        self.sets: list[list[Node]] = [[] for _ in range(sets)]
        for each in numbers:
            own = (each - 1) // SET_SIZE
            settings = [f"replication.set={own}", *shared]
            self.sets[own].append(Node(each, settings, self.network, directory, history))
        self.nodes = [node for members in self.sets for node in members]
        self.enter = self.network.enter(CLIENTS)
        # For each set, the node that said that it leads each epoch.
        self._masters: list[dict[int, Node]] = [{} for _ in range(sets)]

    def check_alive(self) -> None:
        for node in self.nodes:
            for line in node.log.news():
                if found := re.search(r"this node leads set (\d+) .*epoch=(\d+)", line):
                    self._record_master(int(found[1]), int(found[2]), node)
            node.check_alive()

    def _record_master(self, number: int, epoch: int, node: Node) -> None:
        if first := self._masters[number].get(epoch):
            what = f"{first} and then {node} began epoch {epoch} of set {number}"
            self.history.add(Crash(what, self.history.now()))
        self._masters[number][epoch] = node
        self.history.note("epochs")

    def master(self, number: int) -> Node:
        """The last that was elected, whether or not it still runs."""
        self.check_alive()
        return self._masters[number][max(self._masters[number])]

    def replicas(self, number: int) -> list[Node]:
        master = self.master(number)
        return [each for each in self.sets[number] if each is not master]

    def others(self, *nodes: Node) -> list[int]:
        return [each.number for each in self.nodes if each not in nodes]

    def wait(self, reached: Callable[[], bool], patience_s: float, step_s: float = 0.02) -> bool:
        deadline = time.monotonic() + patience_s
        while True:
            self.check_alive()
            if (is_reached := reached()) or time.monotonic() > deadline:
                return is_reached
            time.sleep(step_s)

    def rest(self, seconds: float) -> None:
        self.wait(lambda: False, seconds)

    def await_whole(self) -> None:
        """Waits until every set has a master and all members in sync, and all controllers vote."""
        missing: list[str] = []

        def is_whole() -> bool:
            missing[:] = lacks(self.sets, self.voters)
            return not missing

        if not self.wait(is_whole, TIMEOUT_S, 0.3):
            raise Failure(f"after {TIMEOUT_S} s without faults: {'; '.join(missing)}")

    def await_successor(self, number: int, old: Node) -> Node:
        if not self.wait(lambda: self.master(number) is not old, TIMEOUT_S):
            raise Failure(f"set {number} did not replace {old} in {TIMEOUT_S} s")
        return self.master(number)

    def await_failover(self, number: int, old: Node) -> None:
        """Waits for another master, and then gives clients a while to write to it."""
        self.await_successor(number, old)
        self.history.note(FAILOVERS)
        self.history.note(f"{FAILOVERS} in set {number}")
        if self.await_writes():
            self.history.note(SERVED)

    def await_writes(self) -> bool:
        """Whether new writes were soon acknowledged in each partition, and so by each set."""
        began, first = self.history.now(), len(self.history.events)

        def is_served() -> bool:
            writes = only(Write, self.history.events[first:])
            done = (w for w in writes if w.outcome == "done" and w.began > began)
            return len({w.partition for w in done if w.topic == "events"}) == PARTITIONS

        return self.wait(is_served, _FOLLOWING_S, 0.1)

    def kill(self, *nodes: Node) -> None:
        self.check_alive()
        for node in nodes:
            node.signal(signal.SIGKILL)
        for node in nodes:
            node.reap(expected=-signal.SIGKILL)
            self.history.note("broker kills")

    def terminate(self, *nodes: Node) -> None:
        for node in nodes:
            node.signal(signal.SIGTERM)
        for node in nodes:
            node.reap(expected=0)
        self.check_alive()

    def promote(self, number: int, node: Node) -> None:
        """On a busy machine it may be refused, or undone by an election. Then it is tried again."""
        deadline, refusal = time.monotonic() + TIMEOUT_S, "it was not refused"
        while self.master(number) is not node:
            if time.monotonic() > deadline:
                raise Failure(f"{node} was not promoted in {TIMEOUT_S} s: {refusal}")
            try:
                node.ask("promote", str(node.number), "--timeout", "20")
            except Failure as failure:
                refusal = str(failure)
                self.history.note("promotions refused")
            self.await_whole()

    @contextmanager
    def paused(self, node: Node) -> Iterator[None]:
        node.signal(signal.SIGSTOP)
        self.history.note("broker pauses")
        yield
        node.signal(signal.SIGCONT)

    @contextmanager
    def cut(self, cuts: list[Cut]) -> Iterator[None]:
        self.network.cut(cuts)
        is_even = all(Cut(each.target, each.source) in cuts for each in cuts)
        self.history.note("two-way partitions" if is_even else "one-way partitions")
        yield
        self.network.cut([])

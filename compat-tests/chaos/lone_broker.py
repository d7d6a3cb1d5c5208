"""One Trunkline process as the system under test, with its kills and pauses."""

import os
import re
import shutil
import signal
import time
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from random import Random

from suite.broker import Broker
from suite.checks import TIMEOUT_S, Failure
from suite.processes import Process, spawn

from .broker_log import BrokerLog
from .history import Crash, History
from .system import Fault, a_few

# Segments roll after 512 batches, and the cleaner and checkpoints never rest for long.
SETTINGS = [
    "mappedFileSizeCommitLog=4194304",
    "mappedFileSizeConsumeQueue=16384",
    "checkpoint.interval.bytes=32768",
    "log.cleaner.backoff.ms=100",
    "log.cleaner.cluster.after.ms=2000",
    "log.retention.check.interval.ms=500",
    "offsets.topic.num.partitions=3",
    "transaction.state.log.num.partitions=3",
]
_AIM_S = 2


class LoneBroker(Broker):
    replicas = 1
    enter = ()

    def __init__(self, directory: Path, overrides: list[str], history: History, seed: int) -> None:
        super().__init__("trunkline", directory, SETTINGS + overrides)
        self.bootstrap = self.address
        self.data = directory / "data"
        self.faults: list[Fault] = [
            self._kill,
            self._kill,
            partial(self._kill_within, "a roll"),
            partial(self._kill_within, "a rewrite"),
            partial(self._kill_within, "a roll"),
            self._kill_after_cleaning,
            self._kill_in_recovery,
            self._kill_in_rebuild,
            self._pause,
            self._pause_and_kill,
        ]
        self._history = history
        self._modes = Random(f"{seed} flush")
        self._running: Process
        self._log = BrokerLog(self.log, history)
        self._is_ready = False
        self._has_compacted = False
        self._start_s = 0.0

    def needed_notes(self, kills: int) -> Mapping[str, int]:
        return a_few(["broker pauses", "kills in recovery", "compaction passes"], kills)

    def other_copies(self) -> Iterable[str]:
        return ()

    def start(self) -> None:
        began = time.monotonic()
        self._launch(self.address)
        if not self._watch(lambda: self._is_ready, TIMEOUT_S):
            raise Failure(f"the broker was not ready in {TIMEOUT_S} s; see {self.log}")
        self._start_s = time.monotonic() - began

    def check_alive(self) -> None:
        if self._running.poll() is not None:
            self._reap(expected=None)

    def stop(self) -> None:
        self._running.terminate()
        self._reap(expected=0)
        # This also covers what no client reads, such as indexes and the broker's own records.
        with self.log.open("a") as log:
            command = [self._command[0], "store", "verify", "--data-dir", self.data]
            if spawn(command, log, log).wait() != 0:
                raise Failure(f"`trunkline store verify` found damage; see {self.log}")

    def _launch(self, address: str) -> None:
        # Both modes promise the same under a kill. An override beats the environment.
        mode = self._modes.choice(["SYNC_FLUSH"] * 3 + ["ASYNC_FLUSH"])
        self._is_ready = False
        command = [*self._command, "--listen", address]
        with self.log.open("a") as log:
            self._running = spawn(command, log, log, os.environ | {"KAFKA_FLUSHDISKTYPE": mode})

    def _watch(self, reached: Callable[[], bool], patience_s: float) -> bool:
        deadline = time.monotonic() + patience_s
        while not reached():
            self.check_alive()
            if time.monotonic() > deadline:
                return False
            time.sleep(0.001)
            self._read_log()
        return True

    def _read_log(self) -> None:
        for line in self._log.news():
            if ready := re.search(r" ready .*flush=(\w+)", line):
                self._is_ready = True
                self._history.note(f"starts with {ready[1]}")
            self._has_compacted |= "cleaned reason=Compact" in line

    def _reap(self, expected: int | None) -> None:
        status = self._running.wait(TIMEOUT_S)
        self._read_log()
        if status != expected:
            self._history.add(Crash(f"the broker exited with {status}", self._history.now()))
            raise Failure(f"the broker exited with {status}; see {self.log}")

    def kill(self) -> None:
        self._running.kill()
        self._reap(expected=-signal.SIGKILL)
        self._history.note("broker kills")
        for work in self._unfinished() if self._is_ready else ["recovery"]:
            self._history.note(f"kills in {work}")

    def _unfinished(self) -> set[str]:
        """What the broker is in the middle of, by its files."""
        names = os.listdir(self.data / "commitlog")
        segments = sorted(each for each in names if each.isdigit())
        drafts = {each.removesuffix(".draft") for each in names if not each.isdigit()}
        # A roll makes the next segment, and ends with the index of the one before.
        lacks_index = any(not (self.data / "consumequeue" / n).exists() for n in segments[-2:-1])
        signs = {
            "a rewrite": drafts.intersection(segments),
            "a roll": drafts.difference(segments) or lacks_index,
        }
        return {work for work, sign in signs.items() if sign}

    def _kill(self, _random: Random) -> int:
        self.kill()
        self.start()
        return 1

    def _kill_within(self, work: str, random: Random) -> int:
        self._watch(lambda: work in self._unfinished(), _AIM_S)
        # Spreads the kills over the steps that follow, such as the rename and the removals.
        time.sleep(random.choice([0, random.uniform(0, 0.02)]))
        return self._kill(random)

    def _kill_after_cleaning(self, random: Random) -> int:
        """Lets it clean at full speed, on a port that no client knows.

        The cleaner yields to producers, and would otherwise seldom end a pass between two kills.
        """
        self.kill()
        self._has_compacted = False
        self._launch(address="127.0.0.1:0")
        self._watch(lambda: self._has_compacted, TIMEOUT_S)
        return 1 + self._kill_within("a rewrite", random)

    def _kill_in_recovery(self, random: Random) -> int:
        self.kill()
        return 1 + self._interrupt_start(random)

    def _kill_in_rebuild(self, random: Random) -> int:
        self.kill()
        (self.data / "checkpoint").unlink(missing_ok=True)
        if random.random() < 0.5:
            shutil.rmtree(self.data / "consumequeue")
        self._history.note("rebuilds from the log")
        return 1 + self._interrupt_start(random)

    def _interrupt_start(self, random: Random) -> int:
        """Kills ever earlier in a start, until a kill comes before the broker is ready."""
        kills, wait_s = 0, self._start_s * random.uniform(0.3, 1)
        while kills == 0 or self._is_ready:
            self._launch(self.address)
            time.sleep(wait_s)
            self.kill()
            kills, wait_s = kills + 1, wait_s * 0.7
        self.start()
        return kills

    def _freeze(self, seconds: float) -> None:
        self._running.send_signal(signal.SIGSTOP)
        self._history.note("broker pauses")
        time.sleep(seconds)

    def _pause(self, random: Random) -> int:
        # The longer ones outlast the timeouts of requests, sessions and transactions.
        self._freeze(random.uniform(0.2, 8))
        self._running.send_signal(signal.SIGCONT)
        return 0

    def _pause_and_kill(self, random: Random) -> int:
        """Kills it as it works off the requests that piled up, when most are in flight."""
        self._freeze(random.uniform(0.2, 0.6))
        self._running.send_signal(signal.SIGCONT)
        time.sleep(random.uniform(0, 0.03))
        return self._kill(random)

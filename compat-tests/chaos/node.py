"""One process of a cluster, on a host of its own."""

import shutil
import signal
import subprocess
from pathlib import Path

from suite.broker import trunkline_binary
from suite.checks import TIMEOUT_S, Failure
from suite.processes import Process, spawn

from .broker_log import BrokerLog
from .history import Crash, History
from .network import Network, address

KAFKA_PORT, CLUSTER_PORT = 9092, 9093
# On the loopback of the node's own host, where no cut reaches.
_ADMIN = "127.0.0.1:9094"


class Node:
    def __init__(
        self, number: int, settings: list[str], network: Network, directory: Path, history: History
    ) -> None:
        self.number = number
        self.address = f"{address(number)}:{KAFKA_PORT}"
        self._data, self._log_path = directory / f"data-{number}", directory / f"node-{number}.log"
        self._log_path.touch()
        self.log = BrokerLog(self._log_path, history)
        self._history = history
        self._binary = [*network.enter(number), trunkline_binary()]
        own = [
            f"node.id={number}",
            f"listeners=PLAINTEXT://{self.address}",
            f"cluster.listener={address(number)}:{CLUSTER_PORT}",
            f"admin.listener={_ADMIN}",
        ]
        self._flags = [word for setting in own + settings for word in ("--override", setting)]
        self._process: Process | None = None

    def __str__(self) -> str:
        return f"node {self.number}"

    def start(self) -> None:
        """Returns at once. It must be called on the main thread, with which the node dies."""
        serve = [*self._binary, "serve", "--data-dir", self._data, *self._flags]
        with self._log_path.open("a") as log:
            self._process = spawn(["setpriv", "--pdeathsig", "KILL", *serve], log, log)

    def signal(self, number: signal.Signals) -> None:
        assert self._process
        self._process.send_signal(number)

    def check_alive(self) -> None:
        if self._process and self._process.poll() is not None:
            self.reap(expected=None)

    def reap(self, expected: int | None) -> None:
        assert self._process
        try:
            status = self._process.wait(TIMEOUT_S)
        except subprocess.TimeoutExpired:
            raise Failure(f"{self} did not stop in {TIMEOUT_S} s; see {self._log_path}") from None
        self._process = None
        if status != expected:
            self._history.add(Crash(f"{self} exited with {status}", self._history.now()))
            raise Failure(f"{self} exited with {status}; see {self._log_path}")

    def lose_disk(self) -> None:
        shutil.rmtree(self._data)

    def verify(self) -> None:
        with self._log_path.open("a") as log:
            command = [*self._binary, "store", "verify", "--data-dir", self._data]
            if spawn(command, log, log).wait() != 0:
                raise Failure(f"`trunkline store verify` found damage; see {self._log_path}")

    def ask(self, *words: str) -> str:
        """Runs `trunkline cluster` against this node, as its operator would."""
        command = [*self._binary, "cluster", *words, "--admin", _ADMIN]
        done = subprocess.run(
            command, capture_output=True, text=True, timeout=TIMEOUT_S, check=False
        )
        if done.returncode != 0:
            raise Failure(f"`cluster {' '.join(words)}` on {self}: {done.stderr.strip()}")
        return done.stdout

"""Starts, kills and restarts the broker under test: Trunkline, or Apache Kafka as the judge."""

import json
import os
import random
import re
import socket
import subprocess
import time
from pathlib import Path

from .checks import TIMEOUT_S, Failure
from .credentials import Credentials
from .processes import JVM_OPTIONS, SUITE_DIR, Process, install, spawn

# Both brokers get the same settings.
SETTINGS = ["group.initial.rebalance.delay.ms=0", "log.cleaner.backoff.ms=200"]
# Any free port, so that the suite's brokers leave the default one alone.
TRUNKLINE_SETTINGS = ["admin.listener=127.0.0.1:0"]
# Chosen, and perhaps not bound yet.
_promised_ports: set[int] = set()


class Broker:
    # How many nodes it stands for.
    size = 1

    def __init__(
        self,
        kind: str,
        directory: Path,
        overrides: list[str],
        port: int = 0,
        credentials: Credentials | None = None,
    ) -> None:
        self.credentials = credentials
        self.kind = kind
        self.overrides = overrides
        self._port = port or free_port()
        self.address = f"127.0.0.1:{self._port}"
        self.log = directory / "broker.log"
        self._process: Process | None = None
        data, settings = directory / "data", SETTINGS + overrides
        if credentials:
            listeners = [f"PLAINTEXT://{self.address}", *credentials.listeners]
            listeners += [f"CONTROLLER://127.0.0.1:{self._port + 1}"] if kind == "kafka" else []
            own = [f"listeners={','.join(listeners)}", "admin.security.listener.name=PLAINTEXT"]
            settings = own + credentials.settings + settings
        self._command: list[object]
        if kind == "kafka":
            install("jars")
            self._command = [SUITE_DIR / "kafka", "serve", data, self._port, *settings]
        else:
            binary = trunkline_binary()
            settings = [f"listeners=PLAINTEXT://{self.address}", *TRUNKLINE_SETTINGS, *settings]
            flags = [word for setting in settings for word in ("--override", setting)]
            self._command = [binary, "serve", "--data-dir", data, *flags]

    def start(self) -> None:
        self.launch()
        self.await_listening()

    def launch(self) -> None:
        self.log.parent.mkdir(parents=True, exist_ok=True)
        url = self.credentials.key_set_url if self.credentials else ""
        options = [*JVM_OPTIONS, f"-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls={url}"]
        env = os.environ | {"JAVA_OPTS": " ".join(options)}
        with self.log.open("a") as log:
            self._process = spawn(self._command, log, log, env)

    def await_listening(self) -> None:
        deadline = time.monotonic() + TIMEOUT_S
        while not _accepts(self._port):
            self.check_alive()
            if time.monotonic() > deadline:
                raise Failure(f"the broker did not listen on {self.address}; see {self.log}")
            time.sleep(0.05)

    def check_alive(self) -> None:
        if self._process and (status := self._process.poll()) is not None:
            last = self.log.read_text(errors="replace").splitlines()[-5:]
            raise Failure(f"the broker exited with {status}: {last!r}")

    def admin_command(self, *words: object) -> list[object]:
        """A `trunkline` subcommand that calls the admin listener of the latest start."""
        addresses = re.findall(r"ready.* admin=(\S+)", self.log.read_text(errors="replace"))
        if not addresses:
            raise Failure(f"the broker named no admin listener; see {self.log}")
        return [self._command[0], *words, "--admin", addresses[-1]]

    def kill(self) -> None:
        if self._process:
            self._process.kill()
            self._process.wait()

    def kill_and_restart(self) -> None:
        self.check_alive()
        self.kill()
        self.start()


def trunkline_binary() -> str:
    return os.environ.get("TRUNKLINE_BIN") or _build_trunkline()


def _build_trunkline() -> str:
    command = ["cargo", "build", "--bin", "trunkline", "--message-format=json-render-diagnostics"]
    messages = subprocess.check_output(command, cwd=SUITE_DIR.parent).splitlines()
    return next(str(path) for line in messages if (path := json.loads(line).get("executable")))


def _accepts(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def free_port() -> int:
    """A free port with a free successor, which Kafka's controller takes.

    It lies below the ephemeral range, so no outgoing connection takes it during a restart.
    """
    for port in random.sample(range(20_000, 32_000), 100):
        if not _promised_ports.isdisjoint((port, port + 1)):
            continue
        with socket.socket() as first, socket.socket() as second:
            try:
                first.bind(("127.0.0.1", port))
                second.bind(("127.0.0.1", port + 1))
            except OSError:
                continue
            _promised_ports.update((port, port + 1))
            return port
    raise Failure("found no free port")

"""A client library in a process of its own, which can be paused and killed, and its sessions."""

import itertools
import json
import signal
import threading
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import Any

from suite.processes import Process, install, java, spawn

from .history import REQUEST_TIMEOUT_S, Crash, History
from .system import System

JAVA, LIBRDKAFKA, FRANZ_GO = NAMES = "java", "librdkafka", "franz-go"
Json = dict[str, Any]
_BACKOFF_MS = 200
_CLOSING_S = 5
_numbers = itertools.count()


class CallError(Exception):
    """The client reported an error, or was killed. The call may have taken effect all the same."""


def _command(name: str, directory: Path) -> list[object]:
    if name == JAVA:
        return [*java(install("chaos-java")), f"-Djava.io.tmpdir={directory}", "Sessions"]
    if name == FRANZ_GO:
        return [install("chaos-go") / "driver"]
    return [install("python") / "bin/python", Path(__file__).parent / "clients/librdkafka.py"]


class _Life:
    """One process of a client, from its start to its death."""

    def __init__(self, process: Process) -> None:
        self.process = process
        self._replies: dict[int, Future[Any]] = {}
        self._writing = threading.Lock()
        self._is_over = False
        threading.Thread(target=self._dispatch, daemon=True).start()

    def call(self, request: Json) -> Future[Any]:
        number, reply = next(_numbers), Future[Any]()
        with self._writing:
            if self._is_over:
                raise CallError("the client was killed")
            self._replies[number] = reply
            with suppress(BrokenPipeError):
                print(json.dumps(request | {"id": number}), file=self.process.stdin, flush=True)
        return reply

    def _dispatch(self) -> None:
        for line in self.process.stdout or ():
            if line.endswith("\n"):  # A kill can cut the last one short.
                answer = json.loads(line)
                reply = self._replies.pop(answer["id"])
                if "error" in answer:
                    reply.set_exception(CallError(answer["error"]))
                else:
                    reply.set_result(answer["result"])
        with self._writing:
            self._is_over = True
        for reply in self._replies.values():
            reply.set_exception(CallError("the client was killed"))


class Session:
    """A producer, a consumer or both. It takes one call at a time, and dies with its process."""

    def __init__(self, life: _Life) -> None:
        self._life = life
        self._number = next(_numbers)

    def call(self, op: str, **arguments: Any) -> Any:
        return self._life.call({"session": self._number, "op": op} | arguments).result()

    def open(
        self,
        producer: Json | None = None,
        consumer: Json | None = None,
        counter: Json | None = None,
    ) -> None:
        timing = {"request_timeout_ms": REQUEST_TIMEOUT_S * 1000, "backoff_ms": _BACKOFF_MS}
        self.call("open", producer=producer, consumer=consumer, counter=counter, **timing)

    def close(self) -> None:
        with suppress(CallError, TimeoutError):
            self._life.call({"session": self._number, "op": "close"}).result(_CLOSING_S)


class Remote:
    def __init__(self, name: str, system: System, directory: Path, history: History) -> None:
        self.name = name
        self._command = [*system.enter, *_command(name, directory), system.bootstrap]
        self._log = directory / f"{name}.log"
        self._history = history
        self.start()

    def start(self) -> None:
        with self._log.open("a") as log:
            self._life = _Life(spawn(self._command, stderr=log))

    def session(self) -> Session:
        return Session(self._life)

    def signal(self, number: signal.Signals) -> None:
        self._life.process.send_signal(number)

    def kill(self) -> None:
        self._life.process.kill()
        if (status := self._life.process.wait()) != -signal.SIGKILL:
            self._history.add(Crash(f"{self.name} exited with {status}", self._history.now()))

"""The suite's side of the line protocol, which steers a client library in a driver process."""

import itertools
import json
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .checks import Failure
from .client import Client, Stream
from .processes import spawn


class Driver(Client):
    def __init__(self, command: Sequence[object], log: Path) -> None:
        with log.open("a") as errors:
            self._process = spawn(command, stderr=errors)
        self._log = log
        self._ids = itertools.count()
        self._streams: dict[int, Stream] = {}
        self._writing = threading.Lock()
        threading.Thread(target=self._dispatch, daemon=True).start()

    def start(self, op: str, **arguments: Any) -> Stream:
        number = next(self._ids)
        stream = Stream(f"{self._log.stem} {op}", lambda: self._send(id=number, op="stop"))
        self._streams[number] = stream
        self._send(id=number, op=op, **arguments)
        return stream

    def close(self) -> None:
        self._process.kill()

    def _send(self, **request: Any) -> None:
        line = json.dumps(request, default=vars)
        try:
            with self._writing:
                print(line, file=self._process.stdin, flush=True)
        except BrokenPipeError:
            raise Failure(f"the driver has exited; see {self._log}") from None

    def _dispatch(self) -> None:
        for line in self._process.stdout or ():
            event = json.loads(line)
            stream = self._streams[event.pop("id")]
            stream.report(*event.popitem())
        for stream in list(self._streams.values()):
            stream.report("error", f"the driver has exited; see {self._log}")

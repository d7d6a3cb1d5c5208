"""The drivers' side of the line protocol that ../../README.md describes."""

import json
import os
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterable
from typing import Any

HEARTBEAT_MS = 500
FETCH_WAIT_MS = 250
# Holds a batch open until it is flushed.
WHOLE_LINGER_MS = 20_000
EARLIEST, LATEST = -2, -1

_output = threading.Lock()


class Request:
    """An operation's arguments, as attributes, and its way to report events."""

    def __init__(self, arguments: dict[str, Any]) -> None:
        self._arguments = arguments
        self.bootstrap = sys.argv[1]
        self.stopped = False

    def __getattr__(self, name: str) -> Any:
        return self._arguments.get(name)

    @property
    def topics(self) -> list[str]:
        return [self.topic, self.also] if self.also else [self.topic]

    def emit(self, kind: str, value: object) -> None:
        with _output:
            print(json.dumps({"id": self.id, kind: value}, default=bytes.decode), flush=True)

    def hold(self) -> None:
        """Returns when the suite stops the request."""
        self.emit("holding", True)
        while not self.stopped:
            time.sleep(0.05)

    def emit_partitions(self, kind: str, changed: Iterable[Any]) -> None:
        self.emit(kind, [each.partition for each in changed])

    def emit_record(self, record: Any) -> None:
        fields = ("topic", "partition", "offset", "timestamp", "key", "value", "headers")
        self.emit("record", {name: getattr(record, name) for name in fields})


def send_arguments(record: dict[str, Any]) -> dict[str, Any]:
    """A record as keyword arguments for a producer, all but its timestamp."""

    def encode(text: str | None) -> bytes | None:
        return None if text is None else text.encode()

    return {
        "partition": record["partition"],
        "key": encode(record["key"]),
        "value": encode(record["value"]),
        "headers": [(name, encode(value)) for name, value in record["headers"]],
    }


def serve(perform: Callable[[Request], object]) -> None:
    """Runs each request on a thread of its own until standard input ends."""

    def answer(request: Request) -> None:
        try:
            request.emit("result", perform(request))
        except Exception as error:  # noqa: BLE001 - the suite judges every failure
            traceback.print_exc()
            request.emit("error", repr(error))

    requests: dict[int, Request] = {}
    for line in sys.stdin:
        request = Request(json.loads(line))
        if request.op == "stop":
            requests[request.id].stopped = True
        else:
            requests[request.id] = request
            threading.Thread(target=answer, args=(request,)).start()
    os._exit(0)

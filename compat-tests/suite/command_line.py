"""The base of clients that are command-line programs: each operation is a method."""

import subprocess
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from .checks import TIMEOUT_S, Failure
from .client import Client, Stream
from .processes import spawn


class CommandLine(Client):
    sets_timestamp = False

    def __init__(self, bootstrap: str, log: Path) -> None:
        self.bootstrap = bootstrap
        self.log = log

    def start(self, op: str, **arguments: Any) -> Stream:
        stream: Stream = self.call(op, **arguments)
        return stream

    def call(self, op: str, **arguments: Any) -> Any:
        return getattr(self, op)(**arguments)

    def run(self, command: Sequence[object], stdin: str = "") -> str:
        """Runs a program to its end, and returns all that it printed."""
        process = spawn(command, stderr=subprocess.STDOUT)
        try:
            printed, _ = process.communicate(stdin, TIMEOUT_S)
        except subprocess.TimeoutExpired:
            process.kill()
            printed = process.communicate()[0] + "(timed out)"
        self.note(command, printed)
        if process.returncode != 0:
            raise Failure(f"{self.log.stem} exited with {process.returncode}: {printed!r:.600}")
        return printed

    def follow(self, command: Sequence[object], parse: Callable[[Stream, str], None]) -> Stream:
        """Runs a program until it is stopped, and parses each line that it prints."""
        process = spawn(command, stderr=subprocess.STDOUT)
        stream = Stream(f"{self.log.stem} consumer", process.terminate)

        def pump() -> None:
            lines = []
            for line in process.stdout or ():
                lines.append(line)
                parse(stream, line.rstrip("\n"))
            self.note(command, "".join(lines))
            # A JVM that shuts down cleanly on SIGTERM exits with 143.
            if (status := process.wait()) in (0, 143):
                stream.report("result", None)
            else:
                stream.report("error", f"exited with {status}: {lines[-3:]!r:.600}")

        threading.Thread(target=pump, daemon=True).start()
        return stream

    def note(self, command: Sequence[object], printed: str) -> None:
        with self.log.open("a", encoding="utf-8") as log:
            log.write(f"$ {' '.join(map(str, command))}\n{printed}\n")

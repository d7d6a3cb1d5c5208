"""Starts the suite's child processes, and sees that none outlives it."""

import subprocess
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import IO

SUITE_DIR = Path(__file__).resolve().parent.parent
# Short-lived JVMs on few cores spend most of their time in the optimising compiler otherwise.
JVM_OPTIONS = ["-Xmx1g", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData"]

Process = subprocess.Popen[str]
_started: list[Process] = []
_starting = threading.Lock()


def spawn(
    command: Sequence[object],
    stdout: int | IO[str] = subprocess.PIPE,
    stderr: int | IO[str] = subprocess.PIPE,
    env: dict[str, str] | None = None,
) -> Process:
    with _starting:
        process = subprocess.Popen(
            [str(word) for word in command],
            stdin=subprocess.PIPE,
            stdout=stdout,
            stderr=stderr,
            env=env,
            encoding="utf-8",
            errors="replace",
        )
        _started.append(process)
    return process


def kill_all() -> None:
    """Kills every child. Keeps the lock, so that a scenario still running starts no other."""
    _starting.acquire()
    for process in _started:
        process.kill()
        process.wait()


def install(part: str) -> Path:
    printed = subprocess.check_output([SUITE_DIR / "install", part], text=True)
    return Path(printed.strip())


def java(*directories: Path, jars: str = "jars") -> list[str]:
    """The start of a command that runs a main class with the jars of an installed part."""
    class_path = ":".join(map(str, [*directories, install(jars) / "libs/*"]))
    properties = ["-Dfile.encoding=UTF-8", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"]
    return ["java", *JVM_OPTIONS, *properties, "-cp", class_path]

"""What the scenarios of whole applications share: a JVM to kill, and traffic that never pauses."""

import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count

from .case import Case
from .checks import TIMEOUT_S, eventually
from .client import LATEST
from .processes import Process, spawn


class Application:
    """A process that ends with its case. What it prints goes to a log in the case's directory."""

    def __init__(self, case: Case, name: str, command: list[object]) -> None:
        self.log = case.directory / f"{name}.log"
        with self.log.open("w") as log:
            self._process: Process = spawn(command, log, log)
        case.cleanup.callback(self.kill)

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()

    def stop(self) -> None:
        self._process.terminate()
        self._process.wait(TIMEOUT_S)


def properties(settings: Mapping[str, object]) -> str:
    return "".join(f"{name}={value}\n" for name, value in settings.items())


@contextmanager
def traffic(send: Callable[[int], None]) -> Iterator[None]:
    """Calls `send` with 0, 1, 2 and so on, about twenty times a second, while a block runs."""
    done = threading.Event()

    def repeat() -> None:
        for number in count():
            send(number)
            if done.wait(0.05):
                return

    with ThreadPoolExecutor(1) as pool:
        sender = pool.submit(repeat)
        try:
            yield
        finally:
            done.set()
        sender.result()


def kill_in_mid_flight(case: Case, output: Case) -> None:
    """Kills the broker while an application writes to `output`, and waits until it writes again."""

    def end() -> int:
        return int(output.offset_at(case.witness, LATEST))

    def await_growth(when: str) -> None:
        eventually("the output topic", lambda: end() >= 0, True)
        start = end()
        eventually(f"output {when} the kill", lambda: end() >= start + 200, True)

    await_growth("before")
    case.broker.kill_and_restart()
    await_growth("after")

"""All that a run knows of the system under test: where it listens, and what can befall it."""

from collections.abc import Callable, Sequence
from random import Random
from typing import Protocol

# Does its harm, undoes it, and returns how many processes it killed.
Fault = Callable[[Random], int]


class System(Protocol):
    """It adds a `Note` to the history for each fault, and a `Crash` for each failure of its own."""

    @property
    def bootstrap(self) -> str:
        """HOST:PORT of each node, joined by commas."""

    @property
    def replicas(self) -> int:
        """The replication factor of the run's topics."""

    @property
    def faults(self) -> Sequence[Fault]:
        """Dealt in a random order, over and over. One that is listed twice is twice as common."""

    @property
    def needed_notes(self) -> Sequence[str]:
        """The notes without which a run proves too little. A longer run needs more of each."""

    def start(self) -> None:
        """Returns once it serves."""

    def check_alive(self) -> None:
        """Raises `Failure` if a process has ended by itself."""

    def stop(self) -> None:
        """Stops it cleanly. Raises `Failure` if what it leaves behind is damaged."""

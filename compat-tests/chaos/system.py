"""All that a run knows of the system under test: where it listens, and what can befall it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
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
    def enter(self) -> Sequence[str]:
        """The start of a command that runs where those addresses are."""

    @property
    def replicas(self) -> int:
        """The replication factor of the run's topics."""

    @property
    def faults(self) -> Sequence[Fault]:
        """Dealt in a random order, over and over. One that is listed twice is twice as common."""

    def needed_notes(self, kills: int) -> Mapping[str, int]:
        """How many of which notes a run of this length needs, or else it proves too little."""

    def start(self) -> None:
        """Returns once it serves."""

    def check_alive(self) -> None:
        """Raises `Failure` if a process has ended by itself."""

    def other_copies(self) -> Iterable[str]:
        """Serves from each further copy of the data in turn, and yields a name for it."""

    def stop(self) -> None:
        """Stops it cleanly. Raises `Failure` if what it leaves behind is damaged."""


def a_few(notes: Iterable[str], kills: int) -> dict[str, int]:
    """One of each for every 25 kills."""
    return dict.fromkeys(notes, max(1, kills // 25))

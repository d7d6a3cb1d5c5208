"""The list of scenarios, which the modules under scenarios/ fill in."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from inspect import isgeneratorfunction
from typing import TypeVar

from .case import Case

Body = Callable[[Case], Iterator[None] | None]
B = TypeVar("B", bound=Body)


@dataclass(frozen=True)
class Scenario:
    name: str
    body: Body
    only: str | None

    @property
    def restarts(self) -> bool:
        return isgeneratorfunction(self.body)


SCENARIOS: list[Scenario] = []


def scenario(name: str, only: str | None = None) -> Callable[[B], B]:
    """Adds a scenario for every client, or for `only` one.

    A body may `yield` once: the broker is killed and restarted before it goes on.
    """

    def add(body: B) -> B:
        SCENARIOS.append(Scenario(name, body, only))
        return body

    return add

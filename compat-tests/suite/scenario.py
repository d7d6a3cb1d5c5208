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
    not_on_kafka: str
    own_broker: bool
    admin: bool

    @property
    def restarts(self) -> bool:
        return isgeneratorfunction(self.body)


SCENARIOS: list[Scenario] = []


def scenario(
    name: str,
    only: str | None = None,
    not_on_kafka: str = "",
    own_broker: bool = False,
    admin: bool = False,
) -> Callable[[B], B]:
    """Adds a scenario for every client, or for `only` one.

    `not_on_kafka` is the reason, if Apache Kafka cannot be brought to the state that it needs.
    A body may `yield` once: the broker is killed and restarted before it goes on.
    With `own_broker` it runs alone, on a broker that it may kill whenever it likes.
    With `admin` it calls Trunkline's admin listener, through `case.admin_command`.
    """

    def add(body: B) -> B:
        SCENARIOS.append(Scenario(name, body, only, not_on_kafka, own_broker, admin))
        return body

    return add

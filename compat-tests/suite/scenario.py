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
    only: tuple[str, ...]
    not_on_kafka: str
    own_broker: bool
    admin: bool
    secured: bool
    settings: tuple[str, ...]

    def is_for(self, client: str) -> bool:
        return not self.only or client in self.only

    @property
    def restarts(self) -> bool:
        return isgeneratorfunction(self.body)


SCENARIOS: list[Scenario] = []


def scenario(
    name: str,
    only: str | tuple[str, ...] = (),
    not_on_kafka: str = "",
    own_broker: bool = False,
    admin: bool = False,
    secured: bool = False,
    settings: tuple[str, ...] = (),
) -> Callable[[B], B]:
    """Adds a scenario for every client, or for `only` one or a few.

    `not_on_kafka` is the reason, if Apache Kafka cannot be brought to the state that it needs.
    A body may `yield` once: the broker is killed and restarted before it goes on.
    With `own_broker` it runs alone, on a broker with its `settings` that it may kill at any time.
    With `admin` it calls Trunkline's admin listener, through `case.admin_command`.
    With `secured` it uses the listeners with TLS and SASL, through `case.credentials`.
    """

    def add(body: B) -> B:
        clients = (only,) if isinstance(only, str) else only
        SCENARIOS.append(
            Scenario(name, body, clients, not_on_kafka, own_broker, admin, secured, settings)
        )
        return body

    return add

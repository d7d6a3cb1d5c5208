"""The decorators that make a function a case, and the search for them."""

import importlib
import pkgutil
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from random import Random
from typing import TypeVar

from suite.checks import Failure

from . import cases
from .session import Session

Plain = TypeVar("Plain", bound=Callable[[Session], None])
Numbered = TypeVar("Numbered", bound=Callable[[Session, int], None])
Seeded = TypeVar("Seeded", bound=Callable[[Session, Random], None])
_SECURED = "secured."


@dataclass(frozen=True)
class Case:
    name: str
    run: Callable[[Session], None]
    is_alone: bool

    @property
    def is_secured(self) -> bool:
        return self.name.startswith(_SECURED)


@dataclass(frozen=True)
class _Definition:
    function: Callable[..., None]
    api: str | None = None
    versions: range = range(0)
    is_seeded: bool = False


_definitions: list[_Definition] = []
_alone: set[object] = set()


def case(function: Plain) -> Plain:
    _definitions.append(_Definition(function))
    return function


def each_version(api: str, since: int = 0, until: int = 999) -> Callable[[Numbered], Numbered]:
    """Runs the function at each version that both brokers serve, `since` and `until` included."""

    def register(function: Numbered) -> Numbered:
        _definitions.append(_Definition(function, api, range(since, until + 1)))
        return function

    return register


def each_seed(function: Seeded) -> Seeded:
    _definitions.append(_Definition(function, is_seeded=True))
    return function


Function = TypeVar("Function", bound=Callable[..., None])


def alone(function: Function) -> Function:
    """Runs a case while no other runs, because it changes or reads the whole broker."""
    _alone.add(function)
    return function


def load(is_secured: bool) -> list[str]:
    """Imports the cases, and returns the settings that their modules ask of one pair of brokers."""
    settings: dict[str, str] = {}
    for found in pkgutil.walk_packages(cases.__path__, f"{cases.__name__}."):
        asked = getattr(importlib.import_module(found.name), "SETTINGS", {})
        if found.name.startswith(f"{cases.__name__}.{_SECURED}") != is_secured:
            continue
        for key, value in asked.items():
            if settings.setdefault(key, value) != value:
                raise Failure(f"{found.name} sets {key} to {value}, another to {settings[key]}")
    return [f"{key}={value}" for key, value in settings.items()]


def expand(versions: Mapping[str, range], seeds: range) -> Iterator[Case]:
    for each in _definitions:
        module = each.function.__module__.removeprefix(f"{cases.__name__}.")
        name, is_alone = f"{module}.{each.function.__name__}", each.function in _alone
        if each.is_seeded:
            for seed in seeds:
                yield Case(f"{name}@{seed}", _with_seed(each.function, seed), is_alone)
        elif each.api is None:
            yield Case(name, each.function, is_alone)
        elif served := [v for v in versions.get(each.api, ()) if v in each.versions]:
            for version in served:
                yield Case(f"{name}@{version}", _with_version(each.function, version), is_alone)
        else:
            yield Case(name, _unserved(each.api), is_alone)


def _with_seed(function: Callable[..., None], seed: int) -> Callable[[Session], None]:
    return lambda session: function(session, Random(seed))


def _with_version(function: Callable[..., None], version: int) -> Callable[[Session], None]:
    return lambda session: function(session, version)


def _unserved(api: str) -> Callable[[Session], None]:
    def fail(_: Session) -> None:
        raise Failure(f"the brokers share no version of {api} that this case is for")

    return fail

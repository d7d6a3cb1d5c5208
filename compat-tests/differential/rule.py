"""The form of a rule that lets a difference stay."""

import re
from dataclasses import dataclass
from typing import Any

from .compare import Difference


@dataclass(frozen=True)
class Rule:
    row: str
    """The first cell of its row under "Differences from Kafka" in docs/compatibility.md."""
    case: str
    """The case's name without its `@`. Here and in `api` and `path`, `*` matches anything and
    `|` separates alternatives."""
    api: str
    path: str
    kafka: Any
    """The value, or a function that says whether a value is meant."""
    trunkline: Any

    def allows(self, case: str, api: str, difference: Difference) -> bool:
        return (
            _matches(self.case, case.partition("@")[0])
            and _matches(self.api, api)
            and _matches(self.path, difference.path)
            and _is_meant(self.kafka, difference.kafka)
            and _is_meant(self.trunkline, difference.trunkline)
        )


def anything(_: object) -> bool:
    return True


def _matches(pattern: str, text: str) -> bool:
    return bool(re.fullmatch(re.escape(pattern).replace(r"\*", ".*").replace(r"\|", "|"), text))


def _is_meant(wanted: Any, value: Any) -> bool:
    return bool(wanted(value) if callable(wanted) else wanted == value)

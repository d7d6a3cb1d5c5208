"""Prints outcomes. A failure that repeats at other versions is spelled out once."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any
from uuid import UUID

from .compare import Difference
from .connection import Step
from .errors import Error
from .runner import Outcome

_STEPS_SHOWN = 6
_DIFFERENCES_SHOWN = 8
_ERROR_NAMES = {error.value: error.name for error in Error}


def print_steps(outcome: Outcome) -> None:
    print(outcome.case.name)
    for number, step in enumerate(outcome.steps, 1):
        print(f"  {number}: {_request(step)}\n    -> {_brief(step.reply):.4000}")


def print_failures(outcomes: Sequence[Outcome]) -> None:
    failures = (each for each in outcomes if not each.passed)
    for function, group in groupby(failures, lambda each: each.case.name.partition("@")[0]):
        seen: set[object] = set()
        alike = []
        for outcome in group:
            if lines := list(_news(outcome, seen)):
                print(f"FAIL {outcome.case.name}", *lines, sep="\n  ")
            else:
                alike.append(outcome.case.name.partition("@")[2])
        if alike:
            print(f"FAIL {function} likewise at {' '.join(alike)}")


def _news(outcome: Outcome, seen: set[object]) -> Iterator[str]:
    for number, differences in list(outcome.differences.items())[:_STEPS_SHOWN]:
        kinds = {(number, re.sub(r"\[.*?]", "", each.path)) for each in differences}
        if not kinds <= seen:
            seen |= kinds
            yield f"step {number}: {_request(outcome.steps[number - 1])}"
            yield from map(_difference, differences[:_DIFFERENCES_SHOWN])
            if len(differences) > _DIFFERENCES_SHOWN:
                yield f"  and {len(differences) - _DIFFERENCES_SHOWN} more fields"
    if (more := len(outcome.differences) - _STEPS_SHOWN) > 0 and more not in seen:
        seen.add(more)
        yield f"and {more} more steps"
    for fault in outcome.faults:
        if (place := fault.partition(": ")[0]) not in seen:
            seen.add(place)
            yield fault


def _request(step: Step) -> str:
    if step.version is None:
        return f"note {step.api!r}"
    return f"{step.api} v{step.version} {_brief(step.request):.1200}"


def _difference(difference: Difference) -> str:
    def show(value: Any) -> str:
        if difference.path.endswith("error_code") and value in _ERROR_NAMES:
            return f"{value} {_ERROR_NAMES[value]}"
        return f"{_brief(value):.500}"

    values = f"Kafka {show(difference.kafka)}, Trunkline {show(difference.trunkline)}"
    return f"  {difference.path or 'value'}: {values}"


def _brief(value: Any) -> str:
    if isinstance(value, bytes) and len(value) > 48:
        return f"<{len(value)} bytes>"
    if isinstance(value, dict):
        return "{" + " ".join(f"{name}={_brief(each)}" for name, each in value.items()) + "}"
    if isinstance(value, list):
        return "[" + " ".join(map(_brief, value)) + "]"
    return value.hex[-8:] if isinstance(value, UUID) else f"{value!r:.200}"

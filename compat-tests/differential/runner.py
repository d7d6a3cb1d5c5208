"""Runs each case on both brokers at once, and judges the two transcripts."""

import traceback
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import Any

from .allowed import RULES
from .case import Case
from .compare import Comparison, Difference
from .connection import Step, Target
from .schema import message
from .session import Session
from .wire import Struct


@dataclass
class Outcome:
    case: Case
    differences: dict[int, list[Difference]] = field(default_factory=dict)
    """Those that no rule allows, by the number of their step, which counts from 1."""
    faults: list[str] = field(default_factory=list)
    """What kept the case from running to its end."""
    steps: list[Step] = field(default_factory=list)
    """Kafka's side of what was compared."""
    rules_met: set[int] = field(default_factory=set)

    @property
    def passed(self) -> bool:
        return not self.differences and not self.faults


def run(cases: Sequence[Case], kafka: Target, trunkline: Target, jobs: int) -> Iterator[Outcome]:
    with ThreadPoolExecutor(jobs) as pool, ThreadPoolExecutor(jobs) as kafka_pool:

        def run_one(number: int) -> Outcome:
            theirs = kafka_pool.submit(_play, cases[number], kafka, number)
            ours = _play(cases[number], trunkline, number)
            return _judge(cases[number], theirs.result(), ours)

        numbers = range(len(cases))
        yield from pool.map(run_one, [n for n in numbers if not cases[n].is_alone])
        yield from map(run_one, [n for n in numbers if cases[n].is_alone])


def gaps(outcomes: Sequence[Outcome], advertised: Mapping[str, range]) -> Iterator[str]:
    """What a full run should have met, and did not."""
    compared = {(s.api, s.version) for each in outcomes for s in each.steps if _counts(s)}
    for api, versions in sorted(advertised.items()):
        if missed := [version for version in versions if (api, version) not in compared]:
            yield f"no case compared {api} at versions {missed}"
    for index, rule in enumerate(RULES):
        if not any(index in each.rules_met for each in outcomes):
            yield f"no case met the allowed difference {rule.row!r} at {rule.api} {rule.path}"


def _counts(step: Step) -> bool:
    """A closed connection covers only a version that is advertised and not served."""
    if step.version is None:
        return False
    return (
        step.reply != {"closed": True} or step.version not in message(f"{step.api}Request").versions
    )


def _play(case: Case, target: Target, number: int) -> tuple[list[Step], str | None]:
    session, fault = Session(target, number), None
    try:
        case.run(session)
    except Exception as error:  # noqa: BLE001 - an unexpected reply can break a case in any way
        frames = [f for f in traceback.extract_tb(error.__traceback__) if "/cases/" in f.filename]
        places = " > ".join(f"{f.filename.rpartition('/')[2]}:{f.lineno}" for f in frames)
        fault = f"{type(error).__name__} at {places}: {error}"
    finally:
        session.finish()
    steps = [
        replace(s, request=_without(target.token, s.request), reply=_without(target.token, s.reply))
        for s in session.transcript
    ]
    return steps, fault


def _judge(
    case: Case, kafka: tuple[list[Step], str | None], ours: tuple[list[Step], str | None]
) -> Outcome:
    outcome, comparison = Outcome(case), Comparison()
    for number, (left, right) in enumerate(zip(kafka[0], ours[0], strict=False), 1):
        if (left.api, left.version) != (right.api, right.version):
            outcome.faults.append(f"step {number} is {left.api} on Kafka, {right.api} on Trunkline")
            break
        outcome.steps.append(left)
        # Requests carry ids from replies that were not compared, and so pair those ids.
        comparison.differences(left.request, right.request)
        for found in comparison.differences(left.reply, right.reply):
            met = {n for n, rule in enumerate(RULES) if rule.allows(case.name, left.api, found)}
            outcome.rules_met |= met
            if not met:
                outcome.differences.setdefault(number, []).append(found)
    for side, (_, fault) in (("Kafka", kafka), ("Trunkline", ours)):
        if fault:
            outcome.faults.append(f"on {side}, {fault}")
    if outcome.passed and (len(kafka[0]) != len(ours[0]) or not outcome.steps):
        outcome.faults.append(f"{len(kafka[0])} steps on Kafka, and {len(ours[0])} on Trunkline")
    return outcome


def _without(token: str, value: Any) -> Any:
    """The value with the run's token taken out of every name."""
    if isinstance(value, str):
        return value.replace(token, "run")
    if isinstance(value, bytes):
        return value.replace(token.encode(), b"run")
    if isinstance(value, dict):
        return Struct({_without(token, k): _without(token, v) for k, v in value.items()})
    return [_without(token, each) for each in value] if isinstance(value, list) else value

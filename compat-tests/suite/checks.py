"""How a scenario states what it expects, and how it fails."""

import re
import time
from collections.abc import Callable
from itertools import zip_longest

# Bounds every wait. Only a failure lasts this long, so it allows for a very busy machine.
TIMEOUT_S = 90


class Failure(Exception):
    """The broker or a client did not do what the scenario expects."""


def expect(what: str, actual: object, expected: object) -> None:
    if actual == expected:
        return
    if isinstance(actual, list) and isinstance(expected, list):
        pairs = enumerate(zip_longest(actual, expected, fillvalue="nothing"))
        index, (actual, expected) = next(each for each in pairs if each[1][0] != each[1][1])
        what = f"{what}, item {index}"
    raise Failure(f"{what}: got {actual!r:.200}, expected {expected!r:.200}")


def expect_refusal(what: str, attempt: Callable[[], object], pattern: str) -> None:
    """Checks that an attempt fails, with an error that matches the pattern in any case."""
    try:
        attempt()
    except Failure as failure:
        if not re.search(pattern, str(failure), re.IGNORECASE):
            raise Failure(f"{what}: expected an error like {pattern!r}, got {failure}") from None
    else:
        raise Failure(f"{what} was not refused")


def eventually(what: str, probe: Callable[[], object], expected: object) -> None:
    """Repeats a probe, through its failures, until it gives the expected value."""
    deadline = time.monotonic() + TIMEOUT_S
    pause_s = 0.02
    while True:
        try:
            return expect(what, probe(), expected)
        except Failure:
            if time.monotonic() > deadline:
                raise
        time.sleep(pause_s)
        pause_s = min(pause_s * 1.5, 0.5)

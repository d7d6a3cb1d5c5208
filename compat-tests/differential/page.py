"""Checks docs/compatibility.md against what the broker advertises and what the rules allow."""

import re
from collections.abc import Iterator, Mapping

from suite.processes import SUITE_DIR

from .allowed import RULES

_PAGE = SUITE_DIR.parent / "docs/compatibility.md"


def faults(advertised: Mapping[str, range]) -> Iterator[str]:
    listed = {
        api: range(int(first), int(last or first) + 1)
        for row in _rows("Requests")
        for api, first, last in re.findall(r"(\w+) (\d+)(?:-(\d+))?", row[1])
    }
    for api in sorted(listed.keys() | advertised.keys()):
        if listed.get(api) != advertised.get(api):
            on_page, served = _show(listed.get(api)), _show(advertised.get(api))
            yield f"{_PAGE.name} lists {api} {on_page}, and Trunkline advertises {served}"
    rows = {row[0] for row in _rows("Differences from Kafka")}
    for row in sorted({rule.row for rule in RULES} - rows):
        yield f"{_PAGE.name} has no row {row!r}, which a rule names"


def _rows(heading: str) -> list[list[str]]:
    section = _PAGE.read_text().partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    lines = (line for line in section.splitlines() if line.startswith("| "))
    return [[cell.strip() for cell in line.strip("|").split("|")] for line in lines]


def _show(versions: range | None) -> str:
    return f"{versions[0]}-{versions[-1]}" if versions else "not at all"

"""Runs one of Kafka's tools for a scenario, and reads what it printed."""

import re

from .case import Case
from .checks import Failure
from .tools import Tools


def tool(case: Case, name: str, *words: str, status: int = 0) -> str:
    assert isinstance(case.client, Tools)
    return case.client.tool(name, *words, status=status)


def expect_text(printed: str, pattern: str) -> None:
    if not re.search(pattern, printed):
        raise Failure(f"the tool did not print {pattern!r}: {printed!r:.600}")


def table(printed: str, *columns: str, holding: str = "") -> list[tuple[str, ...]]:
    """These columns of a table's rows, sorted; or of only the rows `holding` a certain cell."""
    lines = [line.replace(" (ID)", " ID").split() for line in printed.splitlines() if line.strip()]
    for number, header in enumerate(lines):
        if set(columns) <= set(header):
            rows = [row for row in lines[number + 1 :] if not holding or holding in row]
            return sorted(tuple(row[header.index(name)] for name in columns) for row in rows)
    raise Failure(f"the tool printed no table of {columns}: {printed!r:.600}")


def node_ids(case: Case) -> list[str]:
    return [node for (node,) in table(tool(case, "cluster", "list-endpoints"), "ID")]

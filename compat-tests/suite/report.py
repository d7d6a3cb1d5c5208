"""The closing table, the reasons for what did not pass, and the count."""

from collections import Counter

from .runner import Cell


def print_report(cells: list[Cell]) -> None:
    clients = list(dict.fromkeys(cell.client for cell in cells))
    rows: dict[str, dict[str, str]] = {"": {client: client for client in clients}}
    for cell in cells:
        rows.setdefault(cell.scenario.name, {})[cell.client] = cell.verdict or ""
    print()
    for name, row in rows.items():
        columns = [row.get(client, "-").ljust(len(client)) for client in clients]
        print("  ".join([name.ljust(max(map(len, rows))), *columns]).rstrip())

    print()
    for verdict in ("skip", "FAIL"):
        reasons: dict[tuple[str, str], list[str]] = {}
        for cell in cells:
            if cell.verdict == verdict:
                reasons.setdefault((cell.client, cell.reason), []).append(cell.scenario.name)
        for (client, reason), scenarios in sorted(reasons.items()):
            print(f"{verdict} {client} {', '.join(scenarios)}: {reason}")

    count = Counter(cell.verdict for cell in cells)
    print(f"{count['pass']} passed, {count['FAIL']} failed, {count['skip']} skipped", flush=True)

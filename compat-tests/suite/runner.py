"""Runs cases side by side, with one restart of the broker for all that ask for one.

The cases that have a broker of their own come last, one at a time.
"""

import secrets
import time
import traceback
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from .broker import Broker, free_port
from .case import Case
from .checks import Failure
from .client import Client
from .clients import SKIPS, SKIPS_ON_KAFKA, running
from .cluster import make_broker
from .credentials import Credentials
from .scenario import Scenario


@dataclass
class Cell:
    """A scenario with a client: one cell of the table."""

    scenario: Scenario
    client: str
    verdict: Literal["pass", "FAIL", "skip"] | None = None
    reason: str = ""
    elapsed_s: float = 0


class Runner:
    def __init__(
        self, clients: dict[str, Client], witness: Client, broker: Broker | None, directory: Path
    ) -> None:
        self._directory = directory
        self._clients = clients
        self._witness = witness
        self._broker = broker
        self._prefix = f"compat-{secrets.token_hex(3)}"

    def run(self, scenarios: list[Scenario], jobs: int) -> list[Cell]:
        cells = [Cell(s, name) for s in scenarios for name in self._clients if s.is_for(name)]
        for cell in cells:
            cell.reason = SKIPS.get(cell.client, {}).get(cell.scenario.name, "")
            if (cell.scenario.restarts or cell.scenario.own_broker) and not self._broker:
                cell.reason = "the suite did not start this broker, so it cannot restart it"
            if cell.scenario.admin and not self._broker:
                cell.reason = "the suite did not start this broker, so it knows no admin listener"
            if cell.scenario.secured and not self._broker:
                cell.reason = "the suite did not start this broker, so it knows no credentials"
            if self._broker and self._broker.kind == "kafka":
                own = SKIPS_ON_KAFKA.get((cell.client, cell.scenario.name), "")
                cell.reason = cell.reason or cell.scenario.not_on_kafka or own
            if cell.reason:
                cell.verdict = "skip"

        pool = ThreadPoolExecutor(jobs)
        shared = [cell for cell in cells if not cell.verdict and not cell.scenario.own_broker]
        work = [(cell, self._phases(cell)) for cell in shared]
        list(pool.map(lambda each: self._advance(*each), work))
        if self._broker and (work := [each for each in work if not each[0].verdict]):
            print("killing and restarting the broker", flush=True)
            try:
                self._broker.kill_and_restart()
            except Failure as failure:
                print(failure, flush=True)
            list(pool.map(lambda each: self._advance(*each), work))
        for cell in cells:
            if not cell.verdict and cell.scenario.own_broker:
                self._advance(cell, self._alone(cell))
        if not self._broker:
            self._delete_topics()
        return cells

    def _phases(self, cell: Cell) -> Iterator[None]:
        name = f"{self._prefix}-{cell.client}-{cell.scenario.name}"
        admin = self._broker.admin_command if self._broker else None
        client = self._clients[cell.client]
        credentials = self._broker.credentials if self._broker else None
        directory = self._directory / name
        case = Case(name, client, self._witness, directory, None, admin, credentials)
        with case.cleanup:
            yield from cell.scenario.body(case) or ()

    def _alone(self, cell: Cell) -> Iterator[None]:
        assert self._broker
        name = cell.scenario.name
        directory = self._directory / name
        directory.mkdir()
        is_secured = cell.scenario.secured
        credentials = Credentials(directory / "credentials", free_port) if is_secured else None
        settings = [*self._broker.overrides, *cell.scenario.settings]
        broker = make_broker(self._broker.kind, directory, settings, credentials)
        with running(broker) as witness:
            case = Case(
                name, witness, witness, directory, broker, broker.admin_command, credentials
            )
            with case.cleanup:
                yield from cell.scenario.body(case) or ()

    def _advance(self, cell: Cell, phases: Iterator[None]) -> None:
        """Runs a case up to the restart or to its end."""
        started = time.monotonic()
        try:
            if self._broker:
                self._broker.check_alive()
            next(phases)
        except StopIteration:
            cell.verdict = "pass"
        except Failure as failure:
            cell.verdict, cell.reason = "FAIL", str(failure)
        except Exception:  # noqa: BLE001 - output that a scenario cannot parse fails that case alone
            cell.verdict, cell.reason = "FAIL", traceback.format_exc()
        cell.elapsed_s += time.monotonic() - started
        if cell.verdict:
            line = f"{cell.verdict} {cell.client} {cell.scenario.name} ({cell.elapsed_s:.1f} s)"
            print(f"{line} {cell.reason}".rstrip() + "\n", end="", flush=True)

    def _delete_topics(self) -> None:
        """Leaves none of this run's topics on a broker that is someone else's."""
        with suppress(Failure):
            # A view or delay topic must go first. Its name extends that of the topic it needs.
            for topic in sorted(self._witness.call("list_topics") or (), reverse=True):
                if topic.startswith(f"{self._prefix}-"):
                    self._witness.call("delete_topic", topic=topic)

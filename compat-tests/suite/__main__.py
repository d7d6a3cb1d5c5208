"""The command line of compat-tests/run."""

import argparse
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import traceback
from pathlib import Path

from .broker import free_port
from .checks import Failure
from .clients import NAMES, start_client, start_witness
from .cluster import make_broker
from .credentials import Credentials
from .processes import kill_all
from .report import print_report
from .runner import Runner
from .scenario import Scenario
from .scenarios import SCENARIOS

# The broker sets the pace of these groups, and each step of a rebalance takes a heartbeat.
QUICK_HEARTBEATS = [
    f"group.{kind}.{bound}heartbeat.interval.ms=500"
    for kind in ("consumer", "share")
    for bound in ("", "min.")
]


def parse_options() -> tuple[argparse.Namespace, list[Scenario]]:
    names = [each.name for each in SCENARIOS]
    parser = argparse.ArgumentParser(
        "compat-tests/run",
        description="Runs the same scenarios through real Kafka clients.",
        epilog=f"Clients: {' '.join(NAMES)}. Scenarios: {' '.join(names)}.",
    )
    target = parser.add_mutually_exclusive_group()
    target.add_argument(
        "--broker",
        choices=["trunkline", "cluster", "kafka"],
        help="what to start: one Trunkline (the default), three as a replica set, or Apache Kafka. "
        "Trunkline is $TRUNKLINE_BIN, or what cargo builds",
    )
    target.add_argument("--bootstrap-server", metavar="HOST:PORT", help="use a running broker")
    for flag, choices in (("--client", NAMES), ("--scenario", names)):
        parser.add_argument(
            flag, nargs="+", action="extend", choices=choices, metavar="NAME", help="run only these"
        )
    parser.add_argument(
        "--override",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="a further setting for the broker that is started",
    )
    parser.add_argument("--jobs", type=int, default=10, help="cases at a time (default: 10)")
    options = parser.parse_args()

    options.client = [name for name in NAMES if name in (options.client or NAMES)]
    scenarios = [
        each
        for each in SCENARIOS
        if each.name in (options.scenario or names) and any(map(each.is_for, options.client))
    ]
    if not scenarios:
        parser.error("none of these scenarios is for these clients")
    if options.jobs < 1:
        parser.error("--jobs must be at least 1")
    if options.override and options.bootstrap_server:
        parser.error("--override applies only to a broker that the suite starts")
    return options, scenarios


def run(options: argparse.Namespace, scenarios: list[Scenario], directory: Path) -> bool:
    overrides = QUICK_HEARTBEATS + options.override
    broker = None
    if not options.bootstrap_server:
        is_secured = any(each.secured for each in scenarios)
        credentials = Credentials(directory / "credentials", free_port) if is_secured else None
        broker = make_broker(options.broker, directory, overrides, credentials)
    address = broker.address if broker else options.bootstrap_server
    witness = start_witness(address, directory / "witness.log")
    clients = {n: start_client(n, address, directory / f"{n}.log") for n in options.client}
    if broker:
        broker.start()
    witness.call("cluster_id")
    print(f"testing {address}; logs are in {directory} and stay there after a failure", flush=True)
    cells = Runner(clients, witness, broker, directory).run(scenarios, options.jobs)
    print_report(cells)
    if broker:
        broker.check_alive()
    return all(cell.verdict != "FAIL" for cell in cells)


def main() -> None:
    options, scenarios = parse_options()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    directory = Path(tempfile.mkdtemp(prefix="trunkline-compat-"))
    passed = False
    try:
        passed = run(options, scenarios, directory)
    except (Failure, OSError, subprocess.CalledProcessError, KeyboardInterrupt) as error:
        print(f"compat-tests: {str(error) or 'interrupted'}", file=sys.stderr)
    except Exception:  # noqa: BLE001 - the exit below would hide it
        traceback.print_exc()
    finally:
        kill_all()
        if passed:
            shutil.rmtree(directory)
        # An ordinary exit would wait for the cases that an interrupt left running.
        os._exit(0 if passed else 1)


main()

"""The command line of compat-tests/differential/run."""

import argparse
import os
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import traceback
from dataclasses import replace
from pathlib import Path

from suite.checks import Failure
from suite.processes import kill_all

from . import brokers, case, page, report, runner
from .connection import Target

SEEDS = 40


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "compat-tests/differential/run",
        description="Sends the same requests to Apache Kafka and Trunkline, and compares replies.",
    )
    add = parser.add_argument
    add(
        "filters", nargs="*", metavar="TEXT", help="run only cases whose names contain one of these"
    )
    add("--kafka", metavar="HOST:PORT", help="use a running Kafka, as --serve starts it")
    add("--trunkline", metavar="HOST:PORT", help="use a running Trunkline")
    add("--serve", choices=["kafka", "trunkline"], help="only start this broker, until interrupted")
    add("--steady", action="store_true", help="compare Kafka with itself, to try a new case")
    add("--show", action="store_true", help="print each compared request, and Kafka's reply")
    add("--seed", type=int, help="the first seed of the random sequences (default: 0)")
    add("--count", type=int, help=f"how many seeds (default: {SEEDS}, or 1 with --seed)")
    add("--jobs", type=int, default=12, help="cases at a time (default: 12)")
    add("--patience", type=float, default=60, metavar="S", help="bounds each wait (default: 60)")
    options = parser.parse_args()
    if options.count is None:
        options.count = SEEDS if options.seed is None else 1
    if options.jobs < 1 or options.count < 1 or options.patience <= 0:
        parser.error("--jobs, --count and --patience must be positive")
    return options


def run(options: argparse.Namespace, directory: Path) -> bool:
    started_at, settings = time.monotonic(), case.load()
    if options.serve:
        address = brokers.start(options.serve, directory, settings).address
        brokers.warm_up(address)
        print(f"--{options.serve} {address}", flush=True)
        try:
            signal.pause()
        except KeyboardInterrupt:
            return True

    trunkline = options.trunkline or brokers.start("trunkline", directory, settings).address
    kafka = options.kafka or brokers.start("kafka", directory, settings).address
    reference, advertised = brokers.warm_up(kafka), brokers.warm_up(trunkline)
    versions = (reference if options.steady else {}) | {
        api: range(max(ours.start, theirs.start), min(ours.stop, theirs.stop))
        for api, ours in advertised.items()
        if (theirs := reference.get(api))
    }
    token = f"d{secrets.token_hex(3)}"
    left = Target(kafka, versions, f"{token}Aa", options.patience)
    right = Target(trunkline, versions, left.token, options.patience)
    if options.steady:
        # "Aa" and "BB" have one hash in Java, so both sides get the same coordinators.
        right = replace(left, token=f"{token}BB")

    seeds = range(options.seed or 0, (options.seed or 0) + options.count)
    cases = [
        each for each in case.expand(versions, seeds) if _is_chosen(each.name, options.filters)
    ]
    if not cases:
        raise Failure("no case has such a name")
    outcomes = []
    for outcome in runner.run(cases, left, right, options.jobs):
        outcomes.append(outcome)
        if options.show:
            report.print_steps(outcome)
    report.print_failures(outcomes)

    gaps = []
    if not options.filters and not options.steady:
        gaps = [*runner.gaps(outcomes, advertised), *page.faults(advertised)]
    for gap in gaps:
        print(f"FAIL {gap}")
    failed = sum(not each.passed for each in outcomes)
    replies = sum(len(each.steps) for each in outcomes)
    seconds = time.monotonic() - started_at
    print(
        f"{len(cases)} cases, {failed} failed; {replies} replies compared in {seconds:.0f} s",
        flush=True,
    )
    return not failed and not gaps


def _is_chosen(name: str, filters: list[str]) -> bool:
    """A filter with a version or seed must match the name's end, so that `@1` is not `@12`."""
    return not filters or any(name.endswith(f) if "@" in f else f in name for f in filters)


def main() -> None:
    options = parse_options()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    directory = Path(tempfile.mkdtemp(prefix="trunkline-differential-"))
    passed = False
    try:
        passed = run(options, directory)
    except (Failure, OSError, subprocess.CalledProcessError, KeyboardInterrupt) as error:
        print(f"differential: {str(error) or 'interrupted'}", file=sys.stderr)
    except Exception:  # noqa: BLE001 - the exit below would hide it
        traceback.print_exc()
    finally:
        kill_all()
        for data in directory.glob("*/data"):
            shutil.rmtree(data)
        if passed or not any(directory.iterdir()):
            shutil.rmtree(directory)
        else:
            print(f"the brokers' logs are in {directory}", file=sys.stderr)
        sys.stdout.flush()
        # An ordinary exit would wait for the cases that an interrupt left running.
        os._exit(0 if passed else 1)


main()

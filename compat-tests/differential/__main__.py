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
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

from suite.checks import Failure
from suite.processes import kill_all

from . import brokers, case, page, report, runner
from .connection import Target
from .schema import api_names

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
    add("--only", choices=["open", "secured"], help="use only this pair of brokers")
    add("--steady", action="store_true", help="compare Kafka with itself, to try a new case")
    add("--show", action="store_true", help="print each compared request, and Kafka's reply")
    add("--seed", type=int, help="the first seed of the random sequences (default: 0)")
    add("--count", type=int, help=f"how many seeds (default: {SEEDS}, or 1 with --seed)")
    add("--jobs", type=int, default=12, help="cases at a time (default: 12)")
    add("--patience", type=float, default=60, metavar="S", help="bounds each wait (default: 60)")
    options = parser.parse_args()
    if options.only is None and (given := options.kafka or options.trunkline or options.serve):
        options.only = "secured" if "," in given else "open"
    if options.count is None:
        options.count = SEEDS if options.seed is None else 1
    if options.jobs < 1 or options.count < 1 or options.patience <= 0:
        parser.error("--jobs, --count and --patience must be positive")
    return options


def serve(options: argparse.Namespace, directory: Path) -> bool:
    is_secured = options.only == "secured"
    with brokers.running(options.serve, directory, case.load(is_secured), is_secured) as address:
        brokers.warm_up(address.partition(",")[0])
        print(f"--{options.serve} {address}", flush=True)
        with suppress(KeyboardInterrupt):
            signal.pause()
    return True


def run_pair(
    options: argparse.Namespace, directory: Path, is_secured: bool
) -> tuple[list[runner.Outcome], dict[str, range]]:
    """Runs the cases of one pair of brokers. Also returns what Trunkline advertises."""
    settings = case.load(is_secured)
    with ExitStack() as stack:
        trunkline, kafka = (
            given or stack.enter_context(brokers.running(kind, directory, settings, is_secured))
            for kind, given in (("trunkline", options.trunkline), ("kafka", options.kafka))
        )
        return _compare(options, kafka, trunkline, is_secured)


def _compare(
    options: argparse.Namespace, kafka: str, trunkline: str, is_secured: bool
) -> tuple[list[runner.Outcome], dict[str, range]]:
    (kafka, _, kafka_sasl), (trunkline, _, our_sasl) = (
        a.partition(",") for a in (kafka, trunkline)
    )
    reference, advertised = brokers.warm_up(kafka), brokers.warm_up(trunkline)
    versions = (reference if options.steady else {}) | {
        api: range(max(ours.start, theirs.start), min(ours.stop, theirs.stop))
        for api, ours in advertised.items()
        if (theirs := reference.get(api))
    }
    token = f"d{secrets.token_hex(3)}"
    left = Target(kafka, versions, f"{token}Aa", options.patience, sasl_address=kafka_sasl)
    right = Target(trunkline, versions, left.token, options.patience, sasl_address=our_sasl)
    if options.steady:
        # "Aa" and "BB" have one hash in Java, so both sides get the same coordinators.
        right = replace(left, token=f"{token}BB", first_user=500)

    outcomes = []
    for outcome in runner.run(_chosen(options, versions, is_secured), left, right, options.jobs):
        outcomes.append(outcome)
        if options.show:
            report.print_steps(outcome)
    return outcomes, advertised


def _chosen(
    options: argparse.Namespace, versions: Mapping[str, range], is_secured: bool
) -> list[case.Case]:
    seeds = range(options.seed or 0, (options.seed or 0) + options.count)
    cases = (each for each in case.expand(versions, seeds) if each.is_secured == is_secured)
    return [each for each in cases if _is_chosen(each.name, options.filters)]


def run(options: argparse.Namespace, directory: Path) -> bool:
    started_at = time.monotonic()
    case.load(is_secured=False)
    any_version = dict.fromkeys(api_names().values(), range(100))
    outcomes: list[runner.Outcome] = []
    for pair in [options.only] if options.only else ["open", "secured"]:
        if _chosen(options, any_version, pair == "secured"):
            more, advertised = run_pair(options, directory, pair == "secured")
            outcomes += more
    if not outcomes:
        raise Failure("no case has such a name")
    report.print_failures(outcomes)

    gaps = []
    if not (options.filters or options.steady or options.only):
        gaps = [*runner.gaps(outcomes, advertised), *page.faults(advertised)]
    for gap in gaps:
        print(f"FAIL {gap}")
    failed = sum(not each.passed for each in outcomes)
    replies = sum(len(each.steps) for each in outcomes)
    seconds = time.monotonic() - started_at
    print(
        f"{len(outcomes)} cases, {failed} failed; {replies} replies compared in {seconds:.0f} s",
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
        passed = (serve if options.serve else run)(options, directory)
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

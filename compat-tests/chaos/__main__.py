"""The command line of compat-tests/chaos/run."""

import argparse
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import traceback
from collections.abc import Mapping, Sequence
from pathlib import Path

from suite.checks import Failure
from suite.processes import kill_all

from .checker import check, figures, too_little
from .history import Crash, Event, History, load
from .lone_broker import LoneBroker
from .remote import CallError
from .schedule import NEEDED_NOTES, Schedule
from .workloads import SETTINGS

_SHOWN_VIOLATIONS = 5
_KILLS_PER_NEEDED_NOTE = 25


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "compat-tests/chaos/run",
        description="Drives $TRUNKLINE_BIN, or a cargo build, with real clients under kills and "
        "pauses, and checks the history.",
    )
    parser.add_argument("--kills", type=int, default=15, help="of the broker (default: 15)")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6), help="of the faults")
    parser.add_argument(
        "--override",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="a further setting for the broker",
    )
    parser.add_argument("--keep", action="store_true", help="keep the files of a run that passes")
    parser.add_argument("--check", type=Path, metavar="HISTORY", help="only check this history")
    return parser.parse_args()


def report(events: Sequence[Event], needed: Mapping[str, int]) -> bool:
    for what, count in figures(events).items():
        print(f"{count:>9,}  {what}")
    verdicts = check(events) | {"enough done to tell": list(too_little(events, needed))}
    for name, violations in verdicts.items():
        print(f"FAIL  {name}: {len(violations):,} violations" if violations else f"ok    {name}")
        for each in violations[:_SHOWN_VIOLATIONS]:
            print(f"        {each:.300}")
    return not any(verdicts.values())


def run(options: argparse.Namespace, directory: Path) -> bool:
    history = History(directory / "history.jsonl")

    def on_thread_error(failed: threading.ExceptHookArgs) -> None:
        traceback.print_exception(failed.exc_value)
        history.add(Crash(f"the harness failed: {failed.exc_value!r}", history.now()))

    threading.excepthook = on_thread_error
    system = LoneBroker(directory, SETTINGS + options.override, history, options.seed)
    print(f"seed {options.seed}; files are in {directory} and stay after a failure", flush=True)
    try:
        Schedule(system, history, directory, options.seed).run(options.kills)
    except (Failure, CallError) as error:
        history.add(Crash(f"the run ended early: {error}", history.now()))
    print(f"{history.now():.0f} s: done")
    least = max(1, options.kills // _KILLS_PER_NEEDED_NOTE)
    return report(list(history.events), dict.fromkeys([*NEEDED_NOTES, *system.needed_notes], least))


def main() -> None:
    options = parse_options()
    if options.check:
        sys.exit(0 if report(list(load(options.check)), {}) else 1)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    directory = Path(tempfile.mkdtemp(prefix="trunkline-chaos-"))
    passed = False
    try:
        passed = run(options, directory)
    except (Failure, OSError, subprocess.SubprocessError, KeyboardInterrupt) as error:
        print(f"chaos: {str(error) or 'interrupted'}", file=sys.stderr)
    except Exception:  # noqa: BLE001 - the exit below would hide it
        traceback.print_exc()
    finally:
        kill_all()
        if passed and not options.keep:
            shutil.rmtree(directory)
        sys.stdout.flush()
        # An ordinary exit would wait for the calls that an interrupt left running.
        os._exit(0 if passed else 1)


main()

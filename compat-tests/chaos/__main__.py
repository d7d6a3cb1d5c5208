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
from .cluster import Cluster
from .cluster_faults import HARMS, ClusterSystem
from .history import Crash, Event, History, load
from .lone_broker import LoneBroker
from .network import NoNamespaces
from .remote import CallError
from .schedule import NEEDED_NOTES, Load, Schedule
from .system import System, a_few
from .workloads import SETTINGS

_SHOWN_VIOLATIONS = 5
# The exit status when this machine cannot hold a cluster, as in Automake.
_SKIPPED = 77


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "compat-tests/chaos/run",
        description="Drives $TRUNKLINE_BIN, or a cargo build, with real clients under kills, "
        "pauses and partitions, and checks the history.",
    )
    parser.add_argument("--kills", type=int, default=15, help="of brokers (default: 15)")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6), help="of the faults")
    parser.add_argument(
        "--override",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="a further setting for the broker",
    )
    parser.add_argument(
        "--sets",
        type=int,
        choices=[1, 2],
        help="run a cluster with this many sets of three, in network namespaces; needs root",
    )
    parser.add_argument(
        "--ack", choices=["majority", "in-sync"], help="of the sets (default: majority)"
    )
    parser.add_argument(
        "--fault",
        action="append",
        default=[],
        choices=HARMS,
        metavar="NAME",
        help=f"bring only these on the cluster: {', '.join(HARMS)}",
    )
    parser.add_argument("--streams", action="store_true", help="count on a lone broker too")
    parser.add_argument("--keep", action="store_true", help="keep the files of a run that passes")
    parser.add_argument("--check", type=Path, metavar="HISTORY", help="only check this history")
    options = parser.parse_args()
    if not options.sets and (options.ack or options.fault):
        parser.error("--ack and --fault need --sets")
    return options


def set_up(options: argparse.Namespace, directory: Path, history: History) -> tuple[System, Load]:
    settings = SETTINGS + options.override
    if not options.sets:
        return LoneBroker(directory, settings, history, options.seed), Load(0.4, options.streams)
    cluster = Cluster(options.sets, options.ack or "majority", settings, directory, history)
    # All nodes share this machine, and each does the work of a lone broker.
    return ClusterSystem(cluster, options.fault), Load(longest_rest_s=1, has_streams=True)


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
    system, work = set_up(options, directory, history)
    print(f"seed {options.seed}; files are in {directory} and stay after a failure", flush=True)
    try:
        Schedule(system, work, history, directory, options.seed).run(options.kills)
    except (Failure, CallError) as error:
        history.add(Crash(f"the run ended early: {error}", history.now()))
    print(f"{history.now():.0f} s: done")
    needed = a_few(NEEDED_NOTES, options.kills) | dict(system.needed_notes(options.kills))
    return report(list(history.events), needed)


def main() -> None:
    options = parse_options()
    if options.check:
        sys.exit(0 if report(list(load(options.check)), {}) else 1)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    directory = Path(tempfile.mkdtemp(prefix="trunkline-chaos-"))
    status = 1
    try:
        status = 0 if run(options, directory) else 1
    except NoNamespaces as error:
        print(f"chaos: skipped, because it {error}", file=sys.stderr)
        status = _SKIPPED
    except (Failure, OSError, subprocess.SubprocessError, KeyboardInterrupt) as error:
        print(f"chaos: {str(error) or 'interrupted'}", file=sys.stderr)
    except Exception:  # noqa: BLE001 - the exit below would hide it
        traceback.print_exc()
    finally:
        kill_all()
        if status != 1 and not options.keep:
            shutil.rmtree(directory)
        sys.stdout.flush()
        # An ordinary exit would wait for the calls that an interrupt left running.
        os._exit(status)


main()

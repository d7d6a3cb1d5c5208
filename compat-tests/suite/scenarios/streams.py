"""Kafka Streams counts exactly once across a kill -9, and restores its store from the changelog."""

import re
import shutil
from collections import Counter, defaultdict

from ..application import Application, kill_in_mid_flight, properties, traffic
from ..case import START_MS, Case
from ..checks import eventually, expect
from ..client import EARLIEST, Record
from ..processes import install, java
from ..scenario import scenario

PARTITIONS = 2
MINUTE_MS = 60_000


def start_application(case: Case, output: Case, name: str) -> Application:
    settings = {
        "application.id": case.group,
        "bootstrap.servers": case.broker.address,
        "processing.guarantee": "exactly_once_v2",
        "state.dir": case.directory / "state",
        # Without a cache every input gives one output, so a lost or repeated record shows.
        "statestore.cache.max.bytes": 0,
        "repartition.purge.interval.ms": 500,
        # The second run takes the place of the first without waiting for its session to expire.
        "group.instance.id": "counter",
    }
    file = case.write_file("streams.properties", properties(settings))
    command = [*java(install("java")), "WindowedCount", file, case.topic, output.topic]
    return Application(case, name, command)


def send_words(case: Case, number: int) -> None:
    """Each partition gets every word, so a count is right only after the repartition."""
    words = [
        Record(f"{number}-{n}", f"word-{n % 7}", (), p, timestamp=START_MS + n % 3 * MINUTE_MS)
        for p in range(PARTITIONS)
        for n in range(21)
    ]
    case.produce(case.witness, words, idempotent=True)


def expect_counts(case: Case, output: Case) -> None:
    """Each word's window counts 1, 2, 3 and so on, up to the number of its records."""
    totals = Counter(
        f"{record.value}@{record.timestamp // MINUTE_MS * MINUTE_MS}"
        for log in case.logs
        for record in log
    )
    reader = output.follow(case.witness, 0, 0, committed=True)
    reader.wait(f"{totals.total()} counts", lambda: len(reader.records) >= totals.total())
    reader.stop()
    counts = defaultdict(list)
    for record in reader.records:
        counts[record.key].append(record.value)
    expect("windows", set(counts), set(totals))
    for window, total in totals.items():
        expect(f"counts of {window}", counts[window], [str(n + 1) for n in range(total)])


@scenario("streams", only="java", own_broker=True)
def a_windowed_count_is_exact(case: Case) -> None:
    output, repartition = case.sibling("counts"), case.sibling("words-repartition")
    case.create_topic(PARTITIONS)
    output.create_topic()
    first = start_application(case, output, "first")
    with traffic(lambda number: send_words(case, number)):
        kill_in_mid_flight(case, output)
    expect_counts(case, output)
    eventually(
        "repartition purged", lambda: repartition.offset_at(case.witness, EARLIEST) > 0, True
    )

    first.kill()
    shutil.rmtree(case.directory / "state")
    case.broker.kill_and_restart()
    second = start_application(case, output, "second")
    send_words(case, -1)
    expect_counts(case, output)
    restored = re.findall(r"restored [1-9]\d* records of partition (\d+)", second.log.read_text())
    expect("partitions restored", set(restored), {str(p) for p in range(PARTITIONS)})

"""`trunkline find` shows what a client wrote, by key, by time and by message id."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ..case import Case, expect_records
from ..checks import TIMEOUT_S, Failure, expect
from ..client import Record
from ..processes import spawn
from ..scenario import scenario
from .features import NOT_IN_KAFKA, record
from .transactions import Plan


def expect_found(case: Case, expected: Sequence[Record], *words: object) -> list[Any]:
    """Asks once, because a record can be found as soon as it is acknowledged."""
    assert case.admin_command
    process = spawn(case.admin_command("find", "--json", *words))
    printed, errors = process.communicate(timeout=TIMEOUT_S)
    if process.returncode != 0:
        raise Failure(f"find exited with {process.returncode}: {errors!r:.600}")
    rows = sorted(
        map(json.loads, printed.splitlines()), key=lambda r: (r["partition"], r["offset"])
    )
    found = [
        Record(
            row["key"],
            row["value"],
            tuple((header["key"], header["value"]) for header in row["headers"]),
            row["partition"],
            row["offset"],
        )
        for row in rows
    ]
    expect_records(found, expected)
    expect("topics", [row["topic"] for row in rows], [case.topic] * len(rows))
    if all(each.timestamp >= 0 for each in expected):
        expect("timestamps", [row["timestamp"] for row in rows], [r.timestamp for r in expected])
    return rows


@scenario("find", not_on_kafka=NOT_IN_KAFKA, admin=True)
def finds_records_inside_a_compressed_batch(case: Case) -> None:
    def keyed(*keys: str) -> list[Record]:
        return [replace(record(f"{key}-{n}"), key=key) for n, key in enumerate(keys)]

    case.create_topic()
    case.produce_one_batch(keyed("a", "東京", "a", "ab", "a", "b"))
    case.produce(case.client, keyed("a"))
    log = case.logs[0]
    rows = expect_found(case, [r for r in log if r.key == "a"], case.topic, "--key=a")
    expect_found(case, [log[1]], case.topic, "--key=東京")
    expect_found(case, [], case.topic, "--key=absent")
    expect_found(case, [log[2]], "--id", rows[1]["id"])

    # A command-line producer stamps its records itself.
    stored = case.verify(case.witness)
    since, until = sorted((stored[2].timestamp, stored[4].timestamp))
    within = [r for r in stored if since <= r.timestamp <= until]
    times = (case.topic, f"--since={since}", f"--until={until}")
    expect_found(case, within, *times)
    expect_found(case, [r for r in within if r.key == "a"], *times, "--key=a")


@scenario("find-transactions", not_on_kafka=NOT_IN_KAFKA, admin=True)
def leaves_out_aborted_and_open_transactions(case: Case) -> None:
    def send(label: str) -> list[Record]:
        plan.begin()
        return plan.send_records([replace(record(label), key="order")])

    case.create_topic()
    plan = Plan(case, case.client)
    committed = send("committed")
    plan.end("commit")
    send("aborted")
    plan.end("abort")
    opened = send("open")
    plan.hold()
    plan.end("commit")
    producer = plan.start_and_await_hold()
    queries = ("--key=order", "--since=0")
    for query in queries:
        expect_found(case, committed, case.topic, query)
    producer.stop()
    case.await_ends()
    for query in queries:
        expect_found(case, committed + opened, case.topic, query)

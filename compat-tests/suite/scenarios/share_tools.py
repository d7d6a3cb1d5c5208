"""Kafka's tools consume through a share group, and show, move and delete its state."""

import re
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from ..case import Case
from ..checks import eventually, expect
from ..scenario import scenario
from ..tool_output import expect_text, table, tool


class Delivery(NamedTuple):
    offset: int
    attempt: int
    value: str | None


def start_at_earliest(case: Case) -> None:
    configs = partial(tool, case, "configs", "--entity-type=groups", f"--entity-name={case.group}")
    configs("--alter", "--add-config=share.auto.offset.reset=earliest")
    eventually("group config", lambda: "reset=earliest sensitive" in configs("--describe"), True)


def consume(case: Case, count: int, *words: str) -> list[Delivery]:
    printed = tool(
        case,
        "console-share-consumer",
        f"--group={case.group}",
        f"--topic={case.topic}",
        f"--max-messages={count}",
        *(f"--formatter-property=print.{field}=true" for field in ("offset", "delivery")),
        *words,
    )
    found = re.findall(r"(?m)^Offset:(\d+)\tDelivery:(\d+)\t(.*)", printed)
    return [Delivery(int(offset), int(attempt), value) for offset, attempt, value in found]


def first_deliveries(case: Case, first: int) -> list[Delivery]:
    return [Delivery(record.offset, 1, record.value) for record in case.logs[0][first:]]


@scenario("share-group-tool", only="tools")
def a_share_group_is_consumed_described_reset_and_deleted(case: Case) -> None:
    group, topic = f"--group={case.group}", f"--topic={case.topic}"
    groups = partial(tool, case, "share-groups", group)

    def await_lag(lag: int) -> None:
        eventually(
            "lag", lambda: table(groups("--describe"), "TOPIC", "LAG"), [(case.topic, str(lag))]
        )

    def await_empty() -> None:
        eventually(
            "state",
            lambda: table(groups("--describe", "--state"), "STATE", "#MEMBERS"),
            [("Empty", "0")],
        )

    case.create_topic()
    case.produce(case.witness, case.records(4, "old"))
    start_at_earliest(case)
    expect("deliveries", consume(case, 4), first_deliveries(case, 0))
    await_lag(0)
    case.produce(case.witness, case.records(2, "new"))
    await_lag(2)
    expect("deliveries", consume(case, 2), first_deliveries(case, 4))
    await_lag(0)
    expect("times listed", tool(case, "share-groups", "--list").split().count(case.group), 1)

    await_empty()
    reset = groups("--reset-offsets", "--to-earliest", "--execute", topic)
    expect("reset", table(reset, "PARTITION", "NEW-OFFSET"), [("0", "0")])
    await_lag(6)
    words = (group, topic, "--num-records=6", "--timeout=60000")
    *_, header, totals = tool(case, "share-consumer-perf-test", *words).splitlines()
    columns = dict(zip(header.split(", "), totals.split(", "), strict=True))
    expect("records consumed", columns["data.consumed.in.nMsg"], "6")

    await_empty()
    deleted = table(groups("--delete-offsets", topic), "TOPIC", "STATUS")
    expect("deleted offsets", deleted, [(case.topic, "Successful")])
    expect_text(groups("--delete"), "was successful")
    expect("times listed", tool(case, "share-groups", "--list").split().count(case.group), 0)


@scenario("share-restart", only="tools")
def only_released_records_come_again_after_a_restart(case: Case) -> Iterator[None]:
    case.create_topic()
    start_at_earliest(case)
    for number, words in enumerate([(), ("--reject",), ("--release",)]):
        case.produce(case.witness, case.records(2, f"round {number} "))
        expect("deliveries", consume(case, 2, *words), first_deliveries(case, 2 * number))
    yield
    case.await_ends()
    case.produce(case.witness, case.records(2, "after"))
    again = [each._replace(attempt=2) for each in first_deliveries(case, 4)[:2]]
    expect("deliveries", sorted(consume(case, 4)), again + first_deliveries(case, 6))

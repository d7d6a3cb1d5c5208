"""Kafka's tools show, move and delete the state of consumer groups."""

import json
import re
from functools import partial

from ..case import Case
from ..checks import eventually, expect
from ..client import LATEST
from ..scenario import scenario
from ..tool_output import expect_text, table, tool

OFFSETS_TOPIC = "__consumer_offsets"


@scenario("reset-offsets", only="tools")
def a_reset_shows_as_lag_and_moves_the_console_consumer(case: Case) -> None:
    group, topic = f"--group={case.group}", f"--topic={case.topic}"
    case.create_topic()
    case.produce(case.witness, case.records(10))
    tool(case, "consumer-groups", "--reset-offsets", "--to-offset=6", "--execute", group, topic)

    rows = [line.split() for line in tool(case, "consumer-groups", "--describe", group).split("\n")]
    found = [row[2:6] for row in rows if row[:2] == [case.group, case.topic]]
    expect("partition, commit, end and lag", found, [["0", "6", "10", "4"]])

    printed = tool(case, "console-consumer", "--max-messages=4", group, topic).splitlines()
    values = [line for line in printed if line.startswith("0-")]
    expect("values", values, [record.value for record in case.logs[0][6:]])
    case.await_commits()


def describe_then_delete(case: Case, protocol: str) -> None:
    groups = partial(tool, case, "consumer-groups", f"--group={case.group}")
    case.create_topic(2)
    case.produce(case.witness, case.records(3))
    member = case.join(case.witness, protocol=protocol)
    case.await_commits()

    columns = ("PARTITION", "CURRENT-OFFSET", "LAG", "CLIENT-ID")
    expect("offsets", table(groups("--describe"), *columns), [(p, "3", "0", "kgo") for p in "01"])
    members = table(groups("--describe", "--members", "--verbose"), "CURRENT-ASSIGNMENT")
    expect("members", members, [(f"{case.topic}:0,1",)])
    state = table(groups("--describe", "--state"), "ASSIGNMENT-STRATEGY", "STATE", "#MEMBERS")
    expect("state", state, [("range" if protocol == "classic" else "uniform", "Stable", "1")])
    listed = table(tool(case, "groups", "--list"), "TYPE", "PROTOCOL", holding=case.group)
    expect("listed", listed, [(protocol.title(), "consumer")])

    delete_offset = ("--delete-offsets", f"--topic={case.topic}:0")
    expect_text(groups(*delete_offset), "GroupSubscribedToTopicException")
    expect_text(groups("--delete"), "GroupNotEmptyException")
    member.stop()
    expect("deleted", table(groups(*delete_offset), "PARTITION", "STATUS"), [("0", "Successful")])
    expect("offsets left", case.witness.call("committed", group=case.group), {"1": 3})
    expect_text(groups("--delete"), "was successful")
    expect("offsets left", case.witness.call("committed", group=case.group), {})
    expect_text(groups("--describe"), "GroupIdNotFoundException")


for each in ("classic", "consumer"):
    scenario(f"{each}-group-tool", only="tools")(partial(describe_then_delete, protocol=each))


def java_hash(text: str) -> int:
    total = 0
    for letter in text:
        total = (31 * total + ord(letter)) % 2**32
    return min(total, 2**32 - total)


@scenario("offsets-topic", only="tools")
def kafkas_formatter_reads_a_commit_and_its_tombstone(case: Case) -> None:
    def last_value() -> object:
        count = case.witness.call("partition_count", topic=OFFSETS_TOPIC)
        partition = java_hash(case.group) % count
        end = case.witness.call(
            "offset_at", topic=OFFSETS_TOPIC, partition=partition, timestamp=LATEST
        )
        printed = tool(
            case,
            "console-consumer",
            "--formatter=org.apache.kafka.tools.consumer.OffsetsMessageFormatter",
            f"--topic={OFFSETS_TOPIC}",
            f"--partition={partition}",
            "--offset=earliest",
            f"--max-messages={end}",
            # Markers and compaction leave fewer records than offsets.
            "--timeout-ms=2000",
        )
        key = {"group": case.group, "topic": case.topic, "partition": 1}
        decode = json.JSONDecoder().raw_decode
        records = [decode(printed, start.start())[0] for start in re.finditer('{"key":', printed)]
        values = [record["value"] for record in records if record["key"]["data"] == key]
        return [value and value["data"]["offset"] for value in values[-1:]]

    case.create_topic(2)
    case.witness.call("commit", group=case.group, topic=case.topic, partition=1, offset=42)
    eventually("the last offset stored", last_value, [42])
    tool(case, "consumer-groups", "--delete", f"--group={case.group}")
    eventually("the last offset stored", last_value, [None])

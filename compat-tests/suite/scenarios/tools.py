"""What only Kafka's command-line tools do."""

import re

from ..case import Case
from ..checks import expect
from ..client import LATEST
from ..scenario import scenario
from ..tools import Tools


def tool(case: Case, name: str, *words: str) -> str:
    assert isinstance(case.client, Tools)
    return case.client.tool(name, *words)


@scenario("cluster-id", only="tools")
def prints_the_cluster_id(case: Case) -> None:
    printed = re.findall(r"Cluster ID: (\S+)", tool(case, "cluster", "cluster-id"))
    expect("cluster id", printed, [case.witness.call("cluster_id")])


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


@scenario("perf-tools", only="tools")
def the_performance_tools_move_every_record(case: Case) -> None:
    topic, count = f"--topic={case.topic}", "--num-records=20000"
    case.create_topic(3)
    printed = tool(case, "producer-perf-test", topic, count, "--record-size=100", "--throughput=-1")
    expect("records sent", re.findall(r"(\d+) records sent.*99\.9th", printed), ["20000"])
    expect("records stored", sum(case.offset_at(case.witness, LATEST, p) for p in range(3)), 20000)

    words = (topic, count, f"--group={case.group}", "--timeout=60000")
    *_, header, totals = tool(case, "consumer-perf-test", *words).splitlines()
    columns = dict(zip(header.split(", "), totals.split(", "), strict=True))
    expect("records consumed", columns["data.consumed.in.nMsg"], "20000")

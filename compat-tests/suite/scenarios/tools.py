"""What only Kafka's command-line tools do."""

import json
import re

from ..case import Case
from ..checks import eventually, expect
from ..client import EARLIEST, LATEST, Record
from ..scenario import scenario
from ..tools import Tools


def tool(case: Case, name: str, *words: str, stdin: str = "") -> str:
    assert isinstance(case.client, Tools)
    return case.client.tool(name, *words, stdin=stdin)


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


@scenario("alter-configs", only="tools")
def sets_and_deletes_a_topics_configs(case: Case) -> None:
    def values() -> list[str]:
        configs = case.witness.call("topic_configs", topic=case.topic)
        return [configs[name] for name in ("cleanup.policy", "retention.bytes", "segment.ms")]

    alter = ("configs", "--alter", f"--topic={case.topic}")
    case.create_topic(configs={"retention.bytes": "5000", "segment.ms": "7000000"})
    added = "--add-config=cleanup.policy=[compact,delete]"
    tool(case, *alter, added, "--delete-config=retention.bytes")
    eventually("configs", values, ["compact,delete", "-1", "7000000"])


@scenario("delete-records", only="tools")
def moves_the_start_of_each_partition(case: Case) -> None:
    case.create_topic(2)
    case.produce(case.witness, case.records(10))
    wanted = [{"topic": case.topic, "partition": p, "offset": o} for p, o in enumerate((4, -1))]
    plan = json.dumps({"version": 1, "partitions": wanted})
    printed = tool(case, "delete-records", "--offset-json-file=/dev/stdin", stdin=plan)
    starts = sorted(re.findall(r"-(\d)\tlow_watermark: (\d+)", printed))
    expect("printed starts", starts, [("0", "4"), ("1", "10")])
    expect("starts", [case.offset_at(case.witness, EARLIEST, p) for p in range(2)], [4, 10])
    case.verify(case.witness, first=4)


@scenario("log-dirs", only="tools")
def prints_the_size_of_each_partition(case: Case) -> None:
    def size(partition: int) -> int:
        batches = case.witness.call("batches", topic=case.topic, partition=partition)
        return sum(batch["bytes"] for batch in batches)

    case.create_topic(2)
    case.produce(case.witness, case.records(10), [Record("k", "v", partition=1)])
    printed = tool(case, "log-dirs", "--describe", f"--topic-list={case.topic}")
    (broker,) = json.loads(printed[printed.index('{"') :].splitlines()[0])["brokers"]
    (directory,) = broker["logDirs"]
    sizes = {each["partition"]: each["size"] for each in directory["partitions"]}
    expect("sizes", sizes, {f"{case.topic}-{p}": size(p) for p in range(2)})

"""What only Kafka's command-line tools do with topics and their records."""

import json
import re

from ..case import START_MS, Case
from ..checks import eventually, expect
from ..client import EARLIEST, LATEST, Record
from ..scenario import scenario
from ..tool_output import expect_text, node_ids, tool


@scenario("describe-topic", only="tools")
def prints_each_partitions_leader_and_refuses_what_cannot_be(case: Case) -> None:
    topic = f"--topic={case.topic}"
    case.create_topic(2, {"retention.ms": "86400000"})
    printed, nodes = tool(case, "topics", "--describe", topic), node_ids(case)
    summary = rf"PartitionCount: 2\tReplicationFactor: {len(nodes)}\t.*retention.ms=86400000"
    expect_text(printed, summary)
    found = re.findall(r"Partition: (\d)\tLeader: (\d+)\tReplicas: (\S+)\tIsr: (\S+)", printed)
    expect("partitions", [partition for partition, *_ in found], ["0", "1"])
    for _, leader, replicas, in_sync in found:
        expect("leader", leader, replicas.split(",")[0])
        expect("replicas", sorted(replicas.split(",")), nodes)
        expect("ISR", sorted(in_sync.split(",")), nodes)
    for trouble in ("--under-replicated-partitions", "--unavailable-partitions"):
        expect(trouble, tool(case, "topics", "--describe", topic, trouble), "")

    expect_text(tool(case, "topics", "--create", topic, status=1), "already exists")
    replicated = ("topics", "--create", f"{topic}-3", f"--replication-factor={len(nodes) + 2}")
    expect_text(tool(case, *replicated, status=1), "(?i)replication factor")


@scenario("get-offsets", only="tools")
def prints_the_offsets_of_every_partition(case: Case) -> None:
    case.create_topic(2)
    newest = Record("k", "v", partition=1, timestamp=START_MS + 60_000)
    case.produce(case.witness, [newest], case.records(3))
    for time, offsets in {"earliest": (0, 0), "latest": (3, 4), "max-timestamp": (2, 0)}.items():
        printed = tool(case, "get-offsets", f"--topic={case.topic}", f"--time={time}")
        expect(time, printed.split(), [f"{case.topic}:{p}:{o}" for p, o in enumerate(offsets)])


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
    printed = tool(case, "delete-records", f"--offset-json-file={case.write_file('plan', plan)}")
    starts = sorted(re.findall(r"-(\d)\tlow_watermark: (\d+)", printed))
    expect("printed starts", starts, [("0", "4"), ("1", "10")])
    expect("starts", [case.offset_at(case.witness, EARLIEST, p) for p in range(2)], [4, 10])
    case.verify(case.witness, first=4)


@scenario("log-dirs", only="tools")
def prints_the_size_of_each_partition(case: Case) -> None:
    def size(partition: int) -> int:
        batches = case.witness.call("batches", topic=case.topic, partition=partition)
        return sum(batch["bytes"] for batch in batches)

    def printed_sizes() -> list[dict[str, int]]:
        printed = tool(case, "log-dirs", "--describe", f"--topic-list={case.topic}")
        brokers = json.loads(printed[printed.index('{"') :].splitlines()[0])["brokers"]
        return [
            {each["partition"]: each["size"] for each in directory["partitions"]}
            for broker in brokers
            for directory in broker["logDirs"]
        ]

    case.create_topic(2)
    case.produce(case.witness, case.records(10), [Record("k", "v", partition=1)])
    sizes = {f"{case.topic}-{p}": size(p) for p in range(2)}
    eventually("sizes on each node", printed_sizes, [sizes] * len(node_ids(case)))

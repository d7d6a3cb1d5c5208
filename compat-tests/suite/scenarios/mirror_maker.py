"""The migration guide, step by step, with a kill -9 of its target while records are copied.

MirrorMaker runs on the settings that the guide prints, with other addresses.
"""

import re
from contextlib import closing

from ..application import Application, kill_in_mid_flight, properties, traffic
from ..broker import Broker, free_port
from ..case import Case
from ..checks import eventually, expect
from ..client import Record
from ..clients import running
from ..processes import SUITE_DIR, java
from ..scenario import scenario
from ..tool_output import table
from ..tools import Tools
from .transactions import Plan

GUIDE = SUITE_DIR.parent / "docs/migration.md"
CONFIGS = {"retention.ms": "86400000", "max.message.bytes": "2000000"}
PARTITIONS = range(2)


def start_mirror_maker(case: Case, kafka: Broker) -> Application:
    (settings,) = re.findall(r"(?s)```properties\n(.*?)```", GUIDE.read_text())
    # In a properties file the last value of a key wins.
    addresses = {
        "kafka.bootstrap.servers": kafka.address,
        "trunkline.bootstrap.servers": case.broker.address,
        "listeners": f"http://127.0.0.1:{free_port()}",
    }
    file = case.write_file("mm2.properties", settings + properties(addresses))
    main_class = "org.apache.kafka.connect.mirror.MirrorMaker"
    command = [*java(jars="connect"), main_class, file, "--clusters", "trunkline"]
    return Application(case, "mirror-maker", command)


def records(label: object) -> list[Record]:
    return [
        Record(f"{label}-{n}", f"Zürich {n}" if n else None, (("n", str(n)),), p)
        for p in PARTITIONS
        for n in range(10)
    ]


def send(source: Case, label: object) -> None:
    source.produce(source.witness, records(label))


def send_to_target(case: Case, source: Case, label: str) -> None:
    """A producer that has moved. The source's logs note its records, after all that were copied."""
    batch = [source.append(case.witness, record) for record in records(label)]
    case.witness.call("produce", topic=case.topic, batches=[batch], acks=-1, codec="none")


def await_synced_offsets(case: Case, offsets: list[int]) -> None:
    def described() -> object:
        printed = tools.tool("consumer-groups", "--describe", f"--group={case.group}")
        return table(printed, "PARTITION", "CURRENT-OFFSET")

    with closing(Tools(case.broker.address, case.directory / "tools.log")) as tools:
        eventually("synced offsets", described, [(str(p), str(offsets[p])) for p in PARTITIONS])


def expect_copies(case: Case, partition: int, originals: list[Record]) -> list[Record]:
    reader = case.follow(case.witness, partition, 0, committed=True)
    reader.wait(f"{len(originals)} copies", lambda: len(reader.records) >= len(originals))
    reader.stop()
    found, expected = ([(r.timestamp, *r.content) for r in x] for x in (reader.records, originals))
    expect("(timestamp, headers, key, value)", found, expected)
    return reader.records


def migrate(case: Case, source: Case, kafka: Broker) -> None:
    # An aborted transaction is not copied, so offsets differ from the first record on.
    source.create_topic(len(PARTITIONS), CONFIGS)
    aborted = Plan(source, source.witness)
    aborted.transaction("aborted", "abort")
    aborted.start().result()
    source.await_ends()
    first = len(source.logs[0])
    send(source, "old")
    source.produce(source.witness, [Record("above a producer's default limit", "x" * 1_500_000)])
    for group, offset in (("lagging", first + 5), ("before-all", 0)):
        source.witness.call("commit", group=group, topic=case.topic, partition=0, offset=offset)

    # Steps 1 and 2.
    mirror_maker = start_mirror_maker(case, kafka)
    with traffic(lambda number: send(source, number)):
        kill_in_mid_flight(case, case)
    copies = [expect_copies(case, p, source.logs[p][first:]) for p in PARTITIONS]
    configs = case.witness.call("topic_configs", topic=case.topic)
    expect("configs", {name: configs[name] for name in CONFIGS}, CONFIGS)

    # Step 3. A group that has read everything goes on exactly where it stopped.
    before_move = source.join(source.witness)
    source.await_commits()
    before_move.stop()
    await_synced_offsets(case, [copies[p][-1].offset + 1 for p in PARTITIONS])
    after_move = case.join(case.witness)
    after_move.wait("its assignment", lambda: after_move.owned)
    send(source, "new")
    after_move.wait("the new records", lambda: len(after_move.records) >= 20)
    for p in PARTITIONS:
        found = [record.content for record in after_move.records if record.partition == p]
        expect("read after the move", found, [record.content for record in source.logs[p][-10:]])

    # One that lags may read some records again, and misses none.
    def lagging() -> bool:
        offsets = case.witness.call("committed", group="lagging")
        return bool(offsets) and 0 < offsets["0"] <= copies[0][5].offset

    eventually("the lagging group is at or before its place", lagging, True)
    expect("an offset before every copy", case.witness.call("committed", group="before-all"), {})

    # Steps 4 and 5. MirrorMaker leaves no open transaction behind to hold readers up.
    for p in PARTITIONS:
        expect_copies(case, p, source.logs[p][first:])
    send_to_target(case, source, "moved")
    mirror_maker.stop()
    send_to_target(case, source, "alone")
    for p in PARTITIONS:
        expect_copies(case, p, source.logs[p][first:])


@scenario("mirror-maker", only="java", own_broker=True)
def records_configs_and_groups_move_from_apache_kafka(case: Case) -> None:
    kafka = Broker(
        "kafka",
        case.directory / "source",
        ["offsets.topic.num.partitions=1", "transaction.state.log.num.partitions=1"],
    )
    witness = case.cleanup.enter_context(running(kafka))
    source = Case(case.topic, witness, witness, case.directory)
    case.cleanup.push(source.cleanup)
    migrate(case, source, kafka)

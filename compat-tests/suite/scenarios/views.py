"""A view serves the records of its source whose tag matches, under the source's offsets."""

from collections.abc import Sequence
from functools import partial

from ..case import Case, expect_next, expect_records
from ..checks import eventually, expect, expect_refusal
from ..client import Record
from ..scenario import scenario
from ..tool_output import table, tool
from ..tools import Tools
from .features import (
    INVALID_CONFIG,
    INVALID_TOPIC,
    NOT_IN_KAFKA,
    POLICY_VIOLATION,
    expect_write_refused,
    read_filtered_transactions,
    record,
)

FILTER = "paid || shipped"


def view_configs(source: Case) -> dict[str, str]:
    return {"view.source": source.topic, "view.filter": FILTER}


def create_view(source: Case, header: str | None = None) -> Case:
    """The view shares its source's logs, as it does its offsets, and its group's name."""
    view = source.sibling(f"by-{header or 'tag'}")
    view.logs, view.group = source.logs, source.group
    configs = view_configs(source) | ({"view.header": header} if header else {})
    view.create_topic(len(source.logs), configs)
    return view


def tagged(tags: str, partition: int = 0) -> list[Record]:
    return [
        record(f"{tag}-{n}", ("tag", tag), partition=partition)
        for n, tag in enumerate(tags.split())
    ]


def matching(records: Sequence[Record], header: str = "tag") -> list[Record]:
    return [r for r in records if dict(r.headers).get(header) in ("paid", "shipped")]


@scenario("view", not_on_kafka=NOT_IN_KAFKA)
def serves_the_matches_of_its_history_and_of_a_mixed_batch(case: Case) -> None:
    case.create_topic()
    case.produce(case.witness, tagged("new new"), tagged("paid paid"), tagged("new"))
    view, by_state = create_view(case), create_view(case, "state")
    others = [record("untagged"), record("both", ("tag", "new"), ("state", "paid"))]
    case.produce_one_batch([*tagged("new paid unpaid shipped"), *others, *tagged("paid new")])
    case.produce(case.client, tagged("new"), tagged("shipped"))

    log = case.logs[0]
    found = view.read(case.client, 0, 0, log[-1].offset)
    expect_records(found, matching(log))
    stored = matching(case.verify(case.witness))
    expect("timestamps", [r.timestamp for r in found], [r.timestamp for r in stored])
    expect_next(by_state.follow(case.witness, 0, 0), 0, matching(log, "state"))


@scenario("view-lag", not_on_kafka=NOT_IN_KAFKA)
def lag_reaches_zero_behind_a_tail_without_a_match(case: Case) -> None:
    case.create_topic()
    view = create_view(case)
    log = case.logs[0]
    case.produce(case.witness, tagged("paid new shipped new"), tagged("new new"), codec="gzip")
    member = view.join(case.client)

    def await_no_lag() -> None:
        expected = matching(log)
        member.wait(f"{len(expected)} records", lambda: len(member.records) >= len(expected))
        expect("offsets", [r.offset for r in member.records], [r.offset for r in expected])
        view.await_commits()

    await_no_lag()
    # The member gets no record from this, and so has no cause to commit.
    case.produce(case.witness, tagged("new new"))
    await_no_lag()
    if isinstance(case.client, Tools):
        printed = tool(case, "consumer-groups", "--describe", f"--group={view.group}")
        expect("lag", table(printed, "TOPIC", "LOG-END-OFFSET", "LAG"), [(view.topic, "8", "0")])
    expect("commits on the source", case.commits(), {})

    case.produce(case.witness, tagged("new paid new"))
    seen = len(matching(log))
    member.wait("the later match", lambda: len(member.records) >= seen)
    member.stop()
    await_no_lag()

    unread = len(log)
    case.produce(case.witness, tagged("paid new"))
    expect("a match that nobody has read counts as lag", view.commits()["0"] <= unread, True)


@scenario("view-and-source", not_on_kafka=NOT_IN_KAFKA)
def one_member_reads_a_view_and_its_source(case: Case) -> None:
    def write() -> None:
        for partition in range(2):
            case.produce(case.witness, tagged("new paid shipped new", partition), codec="gzip")

    def expect_both() -> None:
        everything = [each for log in case.logs for each in log]
        count = len(everything) + len(matching(everything))
        member.wait(f"{count} records", lambda: len(member.records) >= count)
        for topic, expected in ((case.topic, everything), (view.topic, matching(everything))):
            expect_records([r for r in member.records if r.topic == topic], expected)

    case.create_topic(2)
    view = create_view(case)
    write()
    member = case.join(case.client, also=view.topic)
    expect_both()
    write()
    expect_both()
    member.stop()
    case.await_commits()
    view.await_commits()


@scenario("view-transactions", not_on_kafka=NOT_IN_KAFKA)
def serves_the_matches_of_committed_transactions(case: Case) -> None:
    case.create_topic()
    read_filtered_transactions(case, create_view(case), ("tag", "paid"), ("tag", "new"))


@scenario("view-write", not_on_kafka=NOT_IN_KAFKA)
def refuses_a_write(case: Case) -> None:
    case.create_topic()
    expect_write_refused(create_view(case), record("refused", ("tag", "paid")), INVALID_TOPIC)
    case.await_ends()


@scenario("view-admin", not_on_kafka=NOT_IN_KAFKA)
def follows_its_source_and_keeps_it_from_deletion(case: Case) -> None:
    case.create_topic(2)
    view = case.sibling("view")
    view.logs = case.logs
    configs = view_configs(case)
    create = partial(case.client.call, "create_topic", topic=view.topic, partitions=2)
    for wrong in ({"view.filter": "paid ||"}, {"view.source": f"{case.topic}-absent"}):
        expect_refusal(f"{wrong}", partial(create, configs=configs | wrong), INVALID_CONFIG)
    create(configs=configs)
    described = case.witness.call("topic_configs", topic=view.topic)
    expect("configs", {name: described.get(name) for name in configs}, configs)

    case.client.call("grow_topic", topic=case.topic, partitions=3)
    case.await_partitions(3)
    expect("partitions", case.client.call("partition_count", topic=view.topic), 3)
    case.produce(case.witness, tagged("new paid", partition=2))
    expect_next(view.follow(case.witness, 2, 0), 0, matching(case.logs[2]))

    delete_source = partial(case.client.call, "delete_topic", topic=case.topic)
    expect_refusal("deleting the source", delete_source, POLICY_VIOLATION)
    case.client.call("delete_topic", topic=view.topic)
    case.verify(case.witness, partition=2)
    delete_source()
    eventually("listed", lambda: case.topic in (case.witness.call("list_topics") or ()), False)


@scenario("view-config-tool", only="tools", not_on_kafka=NOT_IN_KAFKA)
def the_configs_tool_makes_a_view_of_an_unused_topic(case: Case) -> None:
    view = case.sibling("view")
    case.create_topic()
    view.create_topic()
    configs = f"--add-config=view.source={case.topic},view.filter={FILTER}"
    tool(case, "configs", "--alter", f"--topic={view.topic}", configs)
    case.produce(case.witness, tagged("new paid"))
    expect_next(view.follow(case.witness, 0, 0), 0, matching(case.logs[0]))

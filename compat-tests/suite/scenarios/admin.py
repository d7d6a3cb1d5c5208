"""A client's admin calls change and show what the witness sees."""

from ..case import Case
from ..checks import eventually, expect
from ..scenario import scenario

OVERRIDES = {"retention.ms": "86400000", "max.message.bytes": "2000000"}


def expect_configs(configs: dict[str, str]) -> None:
    expected = OVERRIDES | {"cleanup.policy": "delete"}
    expect("overrides and a default", {name: configs.get(name) for name in expected}, expected)


@scenario("create-topic")
def creates_a_topic_with_partitions_and_configs(case: Case) -> None:
    case.client.call("create_topic", topic=case.topic, partitions=3, configs=OVERRIDES)
    case.await_partitions(3)
    expect_configs(case.witness.call("topic_configs", topic=case.topic))


@scenario("list-topics")
def lists_and_describes_a_topic(case: Case) -> None:
    case.create_topic(5)
    expect("times listed", case.client.call("list_topics").count(case.topic), 1)
    expect("partitions", case.client.call("partition_count", topic=case.topic), 5)


@scenario("describe-configs")
def shows_overrides_and_defaults(case: Case) -> None:
    case.create_topic(configs=OVERRIDES)
    expect_configs(case.client.call("topic_configs", topic=case.topic))


@scenario("add-partitions")
def new_partitions_take_records_and_old_ones_keep_theirs(case: Case) -> None:
    case.create_topic(2)
    case.produce(case.witness, case.records(2, "old"))
    case.client.call("grow_topic", topic=case.topic, partitions=4)
    case.await_partitions(4)
    case.produce(case.witness, case.records(2, "new"))
    case.verify(case.witness, partition=1)
    case.verify(case.witness, partition=3)


@scenario("delete-topic")
def a_deleted_topic_goes_with_its_records(case: Case) -> None:
    case.create_topic()
    case.produce(case.witness, case.records(2))
    case.client.call("delete_topic", topic=case.topic)
    eventually("listed", lambda: case.topic in (case.witness.call("list_topics") or ()), False)
    case.logs.clear()
    case.create_topic()


@scenario("describe-groups")
def lists_and_describes_a_live_group(case: Case) -> None:
    case.create_topic()
    member = case.join(case.client)
    member.wait("its assignment", lambda: member.owned)
    expect("times listed", case.client.call("list_groups").count(case.group), 1)
    described = case.client.call("describe_group", group=case.group)
    expect("group", described, {"state": "Stable", "members": 1})

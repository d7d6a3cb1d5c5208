"""Groups of KIP-848, in which the broker assigns partitions, and the move to and from them."""

from ..case import Case, expect_next
from ..checks import eventually, expect
from ..scenario import scenario
from .groups import (
    PARTITIONS,
    a_static_member_returns_without_a_rebalance,
    await_even_shares,
    share_then_leave,
)


def await_type(case: Case, expected: str) -> None:
    eventually("group type", lambda: case.witness.call("group_type", group=case.group), expected)


@scenario("consumer-rebalance")
def the_broker_moves_only_the_partitions_that_it_must(case: Case) -> None:
    share_then_leave(case, protocol="consumer")
    await_type(case, "consumer")


@scenario("consumer-static")
def the_broker_keeps_the_partitions_of_a_static_member(case: Case) -> None:
    a_static_member_returns_without_a_rebalance(case, "consumer")
    await_type(case, "consumer")


@scenario("consumer-regex")
def a_pattern_takes_in_a_topic_that_is_created_later(case: Case) -> None:
    unmatched, later = case.sibling("unmatched"), case.sibling("7")
    for each in (case, unmatched):
        each.create_topic(2)
        each.produce(case.witness, each.records(2, each.topic))
    member = case.join(case.client, protocol="consumer", pattern=rf"^{case.topic}(-\d+)?$")
    expect_next(member, 0, case.logs[0] + case.logs[1])
    case.await_commits()
    await_type(case, "consumer")

    later.create_topic()
    later.produce(case.witness, later.records(2, "later"))
    expect_next(member, 4, later.logs[0])
    member.stop()
    expect("records delivered", len(member.records), 6)


@scenario("consumer-rolling")
def a_group_changes_protocol_one_member_at_a_time_and_back(case: Case) -> None:
    case.create_topic(len(PARTITIONS))
    members = [case.join(case.client)]
    await_even_shares(*members)
    members.append(case.join(case.client))
    await_even_shares(*members)
    case.deliver(2, "start", *members)
    await_type(case, "classic")

    # The protocol of each replacement, and the group's type once it has joined.
    mixed = "consumer"
    rolls = [
        ("consumer", mixed),
        ("consumer", "consumer"),
        ("classic", mixed),
        ("classic", "classic"),
    ]
    for number, (protocol, group_type) in enumerate(rolls):
        members.pop(0).stop()
        await_even_shares(*members)
        members.append(case.join(case.client, protocol=protocol))
        await_even_shares(*members)
        case.deliver(2, f"roll {number} ", *members)
        await_type(case, group_type)

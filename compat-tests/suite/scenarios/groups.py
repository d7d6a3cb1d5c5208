"""Members of a group share its partitions, hand them over, and resume from their commits."""

from ..case import Case, expect_next
from ..checks import eventually, expect
from ..client import Stream
from ..scenario import scenario

PARTITIONS = [0, 1, 2, 3]


def await_even_shares(*members: Stream) -> None:
    def shares() -> tuple[list[int], list[int]]:
        owned = [member.owned for member in members]
        return [len(each) for each in owned], sorted(p for each in owned for p in each)

    even = [len(PARTITIONS) // len(members)] * len(members), PARTITIONS
    try:
        eventually("shares, and partitions owned", shares, even)
    finally:
        for member in members:
            member.raise_error()


def share_then_leave(case: Case, cooperative: bool = False, protocol: str = "classic") -> None:
    case.create_topic(len(PARTITIONS))
    first = case.join(case.client, cooperative, protocol=protocol)
    await_even_shares(first)
    case.deliver(2, "alone", first)

    second = case.join(case.client, cooperative, protocol=protocol)
    await_even_shares(first, second)
    case.deliver(2, "shared", first, second)
    moved = sorted(second.owned)

    second.stop()
    await_even_shares(first)
    case.deliver(2, "left", first)
    if cooperative or protocol == "consumer":
        expect("partitions that the first member ever gave up", sorted(first.revoked), moved)
    first.stop()


@scenario("rebalance")
def two_members_share_and_one_takes_over(case: Case) -> None:
    share_then_leave(case)


@scenario("cooperative")
def only_the_partitions_that_move_are_revoked(case: Case) -> None:
    share_then_leave(case, cooperative=True)


@scenario("static-members")
def a_static_member_returns_without_a_rebalance(case: Case, protocol: str = "classic") -> None:
    case.create_topic(len(PARTITIONS))
    steady = case.join(case.client, instance="steady", protocol=protocol)
    await_even_shares(steady)
    bounced = case.join(case.client, instance="bounced", protocol=protocol)
    await_even_shares(steady, bounced)
    case.deliver(2, "before", steady, bounced)
    owned, revoked = bounced.owned, list(steady.revoked)

    bounced.stop()
    returned = case.join(case.client, instance="bounced", protocol=protocol)
    await_even_shares(steady, returned)
    case.deliver(2, "after", steady, returned)
    expect("partitions of the returned member", returned.owned, owned)
    expect("partitions that the other member gave up", steady.revoked, revoked)


def consume_and_commit(case: Case, first: int) -> None:
    """A new member gets exactly the records from offset `first` on, commits them and leaves."""
    member = case.join(case.client)
    expected = [record for log in case.logs for record in log[first:]]
    expect_next(member, 0, expected)
    case.await_commits()
    member.stop()
    expect("records delivered", len(member.records), len(expected))


@scenario("commit-resume")
def a_new_member_resumes_at_the_commit(case: Case) -> None:
    case.create_topic(2)
    case.produce(case.witness, case.records(5, "old"))
    consume_and_commit(case, first=0)
    case.produce(case.witness, case.records(3, "new"))
    consume_and_commit(case, first=5)

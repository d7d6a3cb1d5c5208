"""What was acknowledged survives kill -9. The broker restarts once, at every scenario's `yield`."""

from collections.abc import Iterator

from ..case import Case, expect_next, expect_records
from ..checks import eventually
from ..client import LATEST
from ..scenario import scenario
from .groups import consume_and_commit
from .transactions import Plan, expect_committed


@scenario("restart")
def records_and_commits_survive(case: Case) -> Iterator[None]:
    case.create_topic()
    case.produce(case.client, case.records(5, "committed"))
    consume_and_commit(case, first=0)
    case.produce(case.client, case.records(5, "unread"), codec="gzip")
    yield
    case.await_ends()
    case.produce(case.client, case.records(5, "after"))
    case.verify(case.witness)
    consume_and_commit(case, first=5)


@scenario("reconnect")
def a_running_member_carries_on(case: Case, protocol: str = "classic") -> Iterator[None]:
    case.create_topic(2)
    # Some clients come back under a new member id, and must wait for their old one to expire.
    member = case.join(case.client, session_ms=10_000, protocol=protocol)
    member.wait("its assignment", lambda: len(member.owned) == 2)
    case.deliver(3, "before", member)
    yield
    case.await_ends()
    case.produce(case.witness, case.records(3, "after"))
    expected = [record for log in case.logs for record in log]
    keys = {record.key for record in expected}
    member.wait("the new records", lambda: {record.key for record in member.records} >= keys)
    case.await_commits()
    # A member that rejoins between a read and its commit gets those records again.
    first_deliveries = list({record.key: record for record in member.records}.values())
    expect_records(first_deliveries, expected)
    expect_records(
        [r for r in member.records if r.offset < 3], [r for r in expected if r.offset < 3]
    )


@scenario("consumer-reconnect")
def a_member_of_the_consumer_protocol_carries_on(case: Case) -> Iterator[None]:
    yield from a_running_member_carries_on(case, "consumer")


@scenario("transaction-restart")
def an_open_transaction_stays_open_and_then_commits(case: Case) -> Iterator[None]:
    case.create_topic(2)
    plan = Plan(case, case.client)
    before = plan.transaction("before")
    plan.transaction("aborted", "abort")
    plan.begin()
    first_half = plan.send("first half")
    plan.hold()
    ends = [len(log) for log in case.logs]
    second_half = plan.send("second half")
    plan.end("commit")
    after = plan.transaction("after")
    producer = plan.start_and_await_hold()
    yield
    eventually(
        "end offsets", lambda: [case.offset_at(case.witness, LATEST, p) for p in (0, 1)], ends
    )
    reader = case.follow(case.witness, 0, 0, committed=True)
    expect_next(reader, 0, [record for record in before if record.partition == 0])
    producer.stop()
    expect_committed(case, before + first_half + second_half + after)

"""Kafka's transactions tool shows an open transaction, and has two ways to end it."""

from functools import partial

from ..case import Case, expect_records
from ..checks import eventually, expect
from ..client import LATEST, Record
from ..scenario import scenario
from ..tool_output import expect_text, table, tool
from .transactions import TIMEOUT_MS, Plan


def open_transaction(case: Case) -> None:
    """Leaves one open at offsets 2 to 4, whose producer never ends it."""
    case.create_topic()
    case.produce(case.witness, case.records(2, "before"))
    plan = Plan(case, case.witness)
    plan.begin()
    plan.send("open")
    plan.hold()
    plan.start_and_await_hold()


def producers(case: Case, *columns: str) -> list[tuple[str, ...]]:
    words = ("describe-producers", f"--topic={case.topic}", "--partition=0")
    return table(tool(case, "transactions", *words), *columns)


def expect_aborted(case: Case) -> None:
    eventually(
        "open transactions", lambda: producers(case, "CurrentTransactionStartOffset"), [("None",)]
    )
    case.append(case.witness, Record(None, "abort marker"))
    case.produce(case.witness, case.records(1, "after"))
    log = case.logs[0]
    expect_records(case.read(case.witness, 0, 0, 6, committed=True), [*log[:2], log[6]])


@scenario("transactions-tool", only="tools")
def describes_and_terminates_a_transaction(case: Case) -> None:
    transactions = partial(tool, case, "transactions")
    open_transaction(case)
    ((producer, state),) = table(
        transactions("list"), "ProducerId", "TransactionState", holding=case.topic
    )
    expect("state", state, "Ongoing")
    described = transactions("describe", f"--transactional-id={case.topic}")
    found = table(described, "ProducerId", "TransactionTimeoutMs", "TopicPartitions")
    expect("described", found, [(producer, str(TIMEOUT_MS), f"{case.topic}-0")])
    found = producers(case, "ProducerId", "LastSequence", "CurrentTransactionStartOffset")
    expect("producers", found, [(producer, "2", "2")])
    # Its coordinator knows it, so it does not hang however old it is.
    hanging = transactions("find-hanging", f"--topic={case.topic}", "--max-transaction-timeout=0")
    expect("hanging", table(hanging, "ProducerId"), [])

    transactions("forceTerminateTransaction", f"--transactionalId={case.topic}")
    expect_aborted(case)


@scenario("abort-tool", only="tools")
def writes_an_abort_marker_into_a_partition(case: Case) -> None:
    open_transaction(case)
    tool(
        case, "transactions", "abort", f"--topic={case.topic}", "--partition=0", "--start-offset=2"
    )
    expect_aborted(case)


@scenario("perf-transactions", only="tools")
def the_performance_tool_commits_every_record(case: Case) -> None:
    case.create_topic()
    printed = tool(
        case,
        "producer-perf-test",
        f"--topic={case.topic}",
        "--num-records=1000",
        "--record-size=10",
        "--throughput=2000",
        f"--transactional-id={case.topic}",
        "--transaction-duration-ms=50",
    )
    expect_text(printed, r"(?m)^1000 records sent")
    reader = case.follow(case.witness, 0, 0, committed=True)
    reader.wait("1,000 records", lambda: len(reader.records) >= 1000)
    expect("records", len(reader.records), 1000)
    eventually(
        "the end, just past a marker",
        lambda: case.offset_at(case.witness, LATEST),
        reader.records[-1].offset + 2,
    )

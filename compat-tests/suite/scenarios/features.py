"""What the scenarios of find, views, delay topics and time to live share. No scenarios."""

import time
from collections.abc import Sequence

from ..case import Case, expect_next
from ..checks import expect_refusal
from ..client import Record
from .transactions import Plan

NOT_IN_KAFKA = "Kafka does not have this feature"

# Each client has its own words for an error code.
INVALID_RECORD = r"invalid.?record|failed (to validate record|the validation)"
INVALID_TOPIC = r"invalid.?topic"
INVALID_CONFIG = r"invalid.?config|configuration is invalid"
POLICY_VIOLATION = r"policy.?violation|do not satisfy the configured policy"


def now_ms() -> int:
    return time.time_ns() // 1_000_000


def record(key: str, *headers: tuple[str, str], partition: int = 0) -> Record:
    """A record that compresses well, with one more header that means nothing to the broker."""
    return Record(key, f"{key} " + "Zürich→東京 " * 20, (("trace", key), *headers), partition)


def expect_write_refused(case: Case, refused: Record, error: str) -> None:
    """The client under test gets this error, and the topic does not grow."""
    stamped = Record(refused.key, refused.value, refused.headers, timestamp=now_ms())
    arguments = {"batches": [[stamped]], "acks": -1, "idempotent": False, "codec": "none"}
    expect_refusal(
        f"a record with {refused.headers}",
        lambda: case.client.call("produce", topic=case.topic, **arguments),
        error,
    )
    case.await_ends()


def read_filtered_transactions(
    written: Case, read: Case, kept: tuple[str, str], dropped: tuple[str, str]
) -> None:
    """Reads committed records only, where the broker leaves out those with the header `dropped`."""

    def send(label: str, *headers: tuple[str, str]) -> list[Record]:
        sent = plan.send_records([record(f"{label}-{n}", h) for n, h in enumerate(headers)])
        return [each for each in sent if kept in each.headers]

    def transaction(label: str, how: str, headers: Sequence[tuple[str, str]]) -> list[Record]:
        plan.begin()
        records = send(label, *headers)
        plan.end(how)
        return records

    mixed = [dropped, kept, dropped, kept, dropped]
    plan = Plan(written, written.witness)
    committed = transaction("first", "commit", mixed)
    transaction("aborted", "abort", mixed)
    committed += transaction("second", "commit", mixed)
    # A reader that misses this abort's marker takes the producer's next records for aborted.
    transaction("aborted-unseen", "abort", [dropped])
    transaction("unseen", "commit", [dropped])
    committed += transaction("third", "commit", mixed)
    plan.begin()
    send("open", *mixed)
    plan.hold()
    plan.end("abort")
    last = transaction("last", "commit", mixed)
    producer = plan.start_and_await_hold()

    reader = read.follow(read.client, 0, 0, committed=True)
    expect_next(reader, 0, committed)
    producer.stop()
    expect_next(reader, 0, committed + last)

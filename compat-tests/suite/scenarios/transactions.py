"""A transaction's records and offsets appear together or never, and a newer producer fences."""

import re
from collections.abc import Sequence

from ..case import Case, expect_next, expect_records
from ..checks import Failure, eventually, expect
from ..client import Client, Record, Stream
from ..scenario import scenario

# A transaction that is held over the broker's restart waits for every other case to get there.
TIMEOUT_MS = 600_000


class Plan:
    """The steps of one transactional producer. Adding a step notes what it will append."""

    def __init__(self, case: Case, client: Client) -> None:
        self._case = case
        self._client = client
        self._steps: list[dict[str, object]] = []

    def begin(self) -> None:
        self._steps.append({"do": "begin"})

    def send(self, label: str) -> list[Record]:
        """Three records to each partition."""
        return self.send_records(self._case.records(3, label))

    def send_records(self, unsent: Sequence[Record]) -> list[Record]:
        records = [self._case.append(self._client, record) for record in unsent]
        self._steps.append({"do": "send", "records": records})
        return records

    def add_offset(self, offset: int) -> None:
        self._steps.append({"do": "offset", "offset": offset})

    def hold(self) -> None:
        """The producer waits here until it is stopped."""
        self._steps.append({"do": "hold"})

    def end(self, how: str) -> None:
        self._steps.append({"do": how})
        for partition in range(len(self._case.logs)):
            self._case.append(self._client, Record(None, f"{how} marker", partition=partition))

    def transaction(self, label: str, how: str = "commit") -> list[Record]:
        self.begin()
        records = self.send(label)
        self.end(how)
        return records

    def start(self, **source_and_group: str) -> Stream:
        return self._case.start(
            self._client,
            "transact",
            transactional_id=self._case.topic,
            timeout_ms=TIMEOUT_MS,
            steps=self._steps,
            **source_and_group,
        )

    def start_and_await_hold(self, **source_and_group: str) -> Stream:
        producer = self.start(**source_and_group)
        producer.wait("its hold", lambda: producer.holding)
        return producer


def expect_visible(case: Case, client: Client, records: Sequence[Record], committed: bool) -> None:
    for partition in range(len(case.logs)):
        expected = [record for record in records if record.partition == partition]
        expect_records(case.read(client, partition, 0, expected[-1].offset, committed), expected)


def expect_committed(case: Case, records: Sequence[Record]) -> None:
    case.await_ends()
    expect_visible(case, case.witness, records, committed=True)


@scenario("transactions")
def only_committed_transactions_are_read(case: Case) -> None:
    case.create_topic(2)
    plan = Plan(case, case.client)
    first = plan.transaction("first")
    aborted = plan.transaction("aborted", "abort")
    last = plan.transaction("last")
    plan.start().result()
    expect_committed(case, first + last)
    expect_visible(case, case.witness, first + aborted + last, committed=False)


@scenario("read-committed")
def a_reader_skips_an_aborted_transaction_and_waits_at_an_open_one(case: Case) -> None:
    case.create_topic()
    plan = Plan(case, case.witness)
    committed = plan.transaction("committed")
    aborted = plan.transaction("aborted", "abort")
    plan.begin()
    opened = plan.send("open")
    plan.hold()
    behind = case.append(case.witness, Record("behind", "outside any transaction"))
    plan.end("commit")
    producer = plan.start_and_await_hold()
    case.witness.call("produce", topic=case.topic, batches=[[behind]], acks=-1, codec="none")

    from_start = case.follow(case.client, 0, 0, committed=True)
    from_aborted = case.follow(case.client, 0, aborted[1].offset, committed=True)
    expect_next(from_start, 0, committed)
    expect_visible(case, case.client, [*committed, *aborted, *opened, behind], committed=False)
    expect_records(from_start.records + from_aborted.records, committed)
    producer.stop()
    expect_next(from_start, len(committed), [*opened, behind])
    expect_next(from_aborted, 0, [*opened, behind])


@scenario("fencing")
def a_successor_aborts_the_open_transaction_and_fences_its_producer(case: Case) -> None:
    case.create_topic(2)
    old = Plan(case, case.client)
    old.begin()
    old.send("fenced")
    old.hold()
    # This notes the marker that the successor's abort writes in its place.
    old.end("commit")
    fenced = old.start_and_await_hold()

    new = Plan(case, case.client)
    records = new.transaction("successor")
    new.start().result()
    try:
        fenced.stop()
    except Failure as failure:
        if not re.search(r"(?i)fence[ds]|epoch", str(failure)):
            raise
    else:
        raise Failure("the fenced producer committed")
    expect_committed(case, records)


@scenario("transaction-offsets")
def offsets_move_only_when_their_transaction_commits(case: Case) -> None:
    def committed() -> object:
        return case.witness.call("committed", group=case.group)

    source = case.sibling("source")
    source.create_topic()
    source.produce(case.witness, source.records(6))
    case.create_topic()
    plan = Plan(case, case.client)
    written = []
    for offset, how in ((2, "commit"), (4, "abort"), (6, "commit")):
        plan.begin()
        records = plan.send(f"up to {offset}")
        written += records if how == "commit" else []
        plan.add_offset(offset)
        if offset == 6:
            plan.hold()
        plan.end(how)
    producer = plan.start_and_await_hold(source=source.topic, group=case.group)
    expect("commit while a transaction is open", committed(), {"0": 2})
    producer.stop()
    eventually("commit", committed, {"0": 6})
    expect_committed(case, written)

"""One scenario run with one client, and the steps that scenarios share.

A second client, the witness, prepares what the client under test must find and checks what it
claims to have done. Each case has a topic and a group of its own, so cases run side by side.
"""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from .broker import Broker
from .checks import TIMEOUT_S, Failure, eventually, expect
from .client import LATEST, Client, Record, Stream
from .credentials import Credentials

# An hour ago: far from the time at which a broker could stamp a record, and within retention.
START_MS = int(time.time() - 3600) * 1000
# Longer than any wait, so that expiry cannot stand in for a member that leaves.
SESSION_MS = 2 * TIMEOUT_S * 1000


class Case:
    def __init__(
        self,
        name: str,
        client: Client,
        witness: Client,
        directory: Path,
        own_broker: Broker | None = None,
        admin_command: Callable[..., list[object]] | None = None,
        credentials: Credentials | None = None,
    ) -> None:
        self.topic = self.group = name
        self.client = client
        self.witness = witness
        self.directory = directory
        self._own_broker = own_broker
        self._credentials = credentials
        # Only a scenario with `admin` may count on it.
        self.admin_command = admin_command
        # What each partition must hold.
        self.logs: list[list[Record]] = []
        # Undoes what the case started, however it ends.
        self.cleanup = ExitStack()

    @property
    def broker(self) -> Broker:
        assert self._own_broker, "only a scenario with own_broker may reach its broker"
        return self._own_broker

    @property
    def credentials(self) -> Credentials:
        assert self._credentials, "only a secured scenario may count on them"
        return self._credentials

    def sibling(self, suffix: str) -> "Case":
        """A further topic and group, which end with this case."""
        other = Case(f"{self.topic}-{suffix}", self.client, self.witness, self.directory)
        self.cleanup.push(other.cleanup)
        return other

    def write_file(self, name: str, text: str) -> Path:
        self.directory.mkdir(exist_ok=True)
        path = self.directory / name
        path.write_text(text)
        return path

    def start(self, client: Client, op: str, **arguments: Any) -> Stream:
        """Starts an operation on the topic, which lasts at most as long as the case."""

        def stop() -> None:
            with suppress(Failure):
                stream.ask_to_stop()

        stream = client.start(op, topic=self.topic, **arguments)
        self.cleanup.callback(stop)
        return stream

    def create_topic(self, partitions: int = 1, configs: dict[str, str] | None = None) -> None:
        arguments = {"topic": self.topic, "partitions": partitions, "configs": configs or {}}
        self.witness.call("create_topic", **arguments)
        self.await_partitions(partitions)

    def await_partitions(self, count: int) -> None:
        """Waits until the topic has this many partitions, and each of them is served."""
        self.logs += [[] for _ in range(len(self.logs), count)]
        eventually(
            "partitions", lambda: self.witness.call("partition_count", topic=self.topic), count
        )
        self.await_ends()

    def await_ends(self) -> None:
        def ends() -> list[int]:
            return [self.offset_at(self.witness, LATEST, p) for p in range(len(self.logs))]

        eventually("end offsets", ends, [len(log) for log in self.logs])

    def offset_at(self, client: Client, timestamp: int, partition: int = 0) -> Any:
        return client.call("offset_at", topic=self.topic, partition=partition, timestamp=timestamp)

    def records(self, count: int, label: str = "") -> list[Record]:
        """Distinct records that compress well, `count` for each partition."""
        return [
            Record(f"{label}{p}-{n}", f"{label}{p}-{n} " + "Zürich→東京 " * 20, partition=p)
            for p in range(len(self.logs))
            for n in range(count)
        ]

    def append(self, client: Client, record: Record) -> Record:
        """Notes a record that the client is about to send, and gives it its offset and time."""
        log = self.logs[record.partition]
        if record.timestamp < 0 and client.sets_timestamp:
            record = replace(record, timestamp=START_MS + len(log))
        log.append(replace(record, offset=len(log)))
        return log[-1]

    def produce(
        self,
        client: Client,
        *batches: Sequence[Record],
        acks: int = -1,
        idempotent: bool = False,
        codec: str = "none",
        **options: bool,
    ) -> None:
        """Sends each batch after the one before, and checks the acknowledged offsets."""
        sent = [[self.append(client, record) for record in batch] for batch in batches]
        offsets = client.call(
            "produce",
            topic=self.topic,
            batches=sent,
            acks=acks,
            idempotent=idempotent,
            codec=codec,
            **options,
        )
        if acks != 0 and client.reports_offsets:
            expect("acknowledged offsets", offsets, [r.offset for batch in sent for r in batch])

    def produce_one_batch(self, records: Sequence[Record]) -> None:
        """Writes a partition's records, and checks that they are stored as one compressed batch.

        The client under test writes them, unless it cannot give each its own headers.
        """
        partition = records[0].partition
        first = len(self.logs[partition])
        writer = self.client if self.client.mixes_headers else self.witness
        self.produce(writer, records, codec="gzip", whole=True)
        batches = self.witness.call("batches", topic=self.topic, partition=partition) or ()
        shapes = [(b["first"], b["last"], b["codec"]) for b in batches if b["last"] >= first]
        expect("(first, last, codec)", shapes, [(first, first + len(records) - 1, "gzip")])

    def follow(self, client: Client, partition: int, first: int, committed: bool = False) -> Stream:
        """Reads from offset `first` until the case ends."""
        isolation = "read_committed" if committed else "read_uncommitted"
        return self.start(client, "read", partition=partition, offset=first, isolation=isolation)

    def read(
        self, client: Client, partition: int, first: int, last: int, committed: bool = False
    ) -> list[Record]:
        """Reads from offset `first` until a record at or past `last` arrives."""
        stream = self.follow(client, partition, first, committed)
        stream.wait(f"offset {last}", lambda: stream.records and stream.records[-1].offset >= last)
        stream.stop()
        return stream.records

    def verify(self, client: Client, partition: int = 0, first: int = 0) -> list[Record]:
        """Checks that the client reads exactly what the partition must hold, and returns it."""
        expected = self.logs[partition][first:]
        found = self.read(client, partition, first, expected[-1].offset)
        expect_records(found, expected)
        if all(record.timestamp >= 0 for record in expected):
            expect("timestamps", [r.timestamp for r in found], [r.timestamp for r in expected])
        return found

    def join(
        self,
        client: Client,
        cooperative: bool = False,
        instance: str | None = None,
        session_ms: int = SESSION_MS,
        protocol: str = "classic",
        **subscription: str,
    ) -> Stream:
        return self.start(
            client,
            "join",
            group=self.group,
            session_ms=session_ms,
            cooperative=cooperative,
            instance=instance,
            protocol=protocol,
            **subscription,
        )

    def await_commits(self) -> None:
        """Waits until the group has committed the end of every partition."""
        ends = {str(partition): len(log) for partition, log in enumerate(self.logs)}
        eventually("commits", self.commits, ends)

    def commits(self) -> Any:
        return self.witness.call("committed", group=self.group, topic=self.topic)

    def deliver(self, count: int, label: str, *members: Stream) -> None:
        """Produces to every partition, and checks that its owner gets just those records."""
        seen = [len(member.records) for member in members]
        self.produce(self.witness, self.records(count, label))
        for member, first in zip(members, seen, strict=True):
            owned = sorted(member.owned)
            expect_next(member, first, [r for p in owned for r in self.logs[p][-count:]])
        self.await_commits()


def expect_records(found: Sequence[Record], expected: Sequence[Record]) -> None:
    """Compares records in order within each partition."""

    def view(records: Sequence[Record]) -> list[object]:
        ordered = sorted(records, key=lambda record: record.partition)
        return [(r.partition, r.offset, *r.content) for r in ordered]

    expect("(partition, offset, headers, key, value)", view(found), view(expected))


def expect_next(member: Stream, first: int, expected: Sequence[Record]) -> None:
    """Waits for a member's records from its `first` on, and compares them."""
    member.wait(f"{len(expected)} records", lambda: len(member.records) >= first + len(expected))
    expect_records(member.records[first:], expected)

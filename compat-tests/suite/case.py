"""One scenario run with one client, and the steps that scenarios share.

A second client, the witness, prepares what the client under test must find and checks what it
claims to have done. Each case has a topic and a group of its own, so cases run side by side.
"""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from .checks import TIMEOUT_S, Failure, eventually, expect
from .client import LATEST, Client, Record, Stream

# An hour ago: far from the time at which a broker could stamp a record, and within retention.
START_MS = int(time.time() - 3600) * 1000
# Longer than any wait, so that expiry cannot stand in for a member that leaves.
SESSION_MS = 2 * TIMEOUT_S * 1000


class Case:
    def __init__(self, name: str, client: Client, witness: Client) -> None:
        self.topic = self.group = name
        self.client = client
        self.witness = witness
        # What each partition must hold.
        self.logs: list[list[Record]] = []
        self._streams: list[Stream] = []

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

    def produce(
        self,
        client: Client,
        *batches: Sequence[Record],
        acks: int = -1,
        idempotent: bool = False,
        codec: str = "none",
    ) -> None:
        """Sends each batch after the one before, and checks the acknowledged offsets."""

        def append(record: Record) -> Record:
            log = self.logs[record.partition]
            if record.timestamp < 0 and client.sets_timestamp:
                record = replace(record, timestamp=START_MS + len(log))
            log.append(replace(record, offset=len(log)))
            return log[-1]

        sent = [[append(record) for record in batch] for batch in batches]
        offsets = client.call(
            "produce", topic=self.topic, batches=sent, acks=acks, idempotent=idempotent, codec=codec
        )
        if acks != 0 and client.reports_offsets:
            expect("acknowledged offsets", offsets, [r.offset for batch in sent for r in batch])

    def follow(self, client: Client, partition: int, first: int) -> Stream:
        """Reads from offset `first` until the case ends."""
        stream = client.start("read", topic=self.topic, partition=partition, offset=first)
        self._streams.append(stream)
        return stream

    def read(self, client: Client, partition: int, first: int, last: int) -> list[Record]:
        """Reads from offset `first` until a record at or past `last` arrives."""
        stream = self.follow(client, partition, first)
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
    ) -> Stream:
        member = client.start(
            "join",
            topic=self.topic,
            group=self.group,
            session_ms=session_ms,
            cooperative=cooperative,
            instance=instance,
        )
        self._streams.append(member)
        return member

    def await_commits(self) -> None:
        """Waits until the group has committed the end of every partition."""
        ends = {str(partition): len(log) for partition, log in enumerate(self.logs)}
        eventually("commits", lambda: self.witness.call("committed", group=self.group), ends)

    def deliver(self, count: int, label: str, *members: Stream) -> None:
        """Produces to every partition, and checks that its owner gets just those records."""
        seen = [len(member.records) for member in members]
        self.produce(self.witness, self.records(count, label))
        for member, first in zip(members, seen, strict=True):
            owned = sorted(member.owned)
            expect_next(member, first, [r for p in owned for r in self.logs[p][-count:]])
        self.await_commits()

    def close(self) -> None:
        for stream in self._streams:
            with suppress(Failure):
                stream.ask_to_stop()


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

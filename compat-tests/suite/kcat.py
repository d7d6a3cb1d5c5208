"""The suite's operations as kcat commands."""

import copy
import json
import re
from collections.abc import Mapping
from itertools import chain, groupby
from typing import Any

from .checks import Failure, expect
from .client import Record, Stream
from .command_line import CommandLine


class Kcat(CommandLine):
    mixes_headers = False
    _access: Mapping[str, str] = {}

    def call(self, op: str, **arguments: Any) -> Any:
        kcat = copy.copy(self)
        if access := arguments.pop("access", None):
            kcat.bootstrap, kcat._access = access["bootstrap"], access["librdkafka"]
        return getattr(kcat, op)(**arguments)

    def _command(self, *words: object, settings: dict[str, object] | None = None) -> list[object]:
        settings = {**self._access, **(settings or {})}
        flags = [f"-X{name}={value}" for name, value in settings.items() if value != ""]
        return ["kcat", "-b", self.bootstrap, "-m", 60, *flags, *words]

    def produce(
        self, topic: str, batches: list[list[Record]], acks: int, idempotent: bool, codec: str
    ) -> list[int]:
        def flags(record: Record) -> list[object]:
            headers = [f"-H{k}" if v is None else f"-H{k}={v}" for k, v in record.headers]
            empty_is_null = ["-Z"] if None in (record.key, record.value) else []
            return ["-p", record.partition, *headers, *empty_is_null]

        settings: dict[str, object] = {"acks": acks, "enable.idempotence": int(idempotent)}
        offsets: list[int] = []
        # Partition, headers and the meaning of an empty field are fixed for a whole command.
        for shared, records in chain.from_iterable(groupby(batch, flags) for batch in batches):
            words = ["-P", "-vv", "-t", topic, "-z", codec, "-K|", *shared]
            lines = "".join(f"{r.key or ''}|{r.value or ''}\n" for r in records)
            printed = self.run(self._command(*words, settings=settings), lines)
            offsets += map(int, re.findall(r"delivered to .* \(offset (-?\d+)\)", printed))
        return offsets

    def read(self, topic: str, partition: int, offset: int, isolation: str) -> Stream:
        words = ["-C", "-Ju", "-t", topic, "-p", partition, "-o", offset]
        return self.follow(self._command(*words, settings={"isolation.level": isolation}), _parse)

    def join(
        self,
        topic: str,
        group: str,
        session_ms: int,
        cooperative: bool,
        instance: str | None,
        protocol: str,
        also: str | None = None,
    ) -> Stream:
        expect("group protocol", protocol, "classic")
        settings: dict[str, object] = {
            "auto.offset.reset": "earliest",
            # A commit that was queued while the broker was away holds up the next join this long.
            "socket.timeout.ms": 15_000,
            "session.timeout.ms": session_ms,
            "heartbeat.interval.ms": 500,
            "partition.assignment.strategy": "cooperative-sticky" if cooperative else "range",
            "group.instance.id": instance or "",
        }
        topics = [topic, also] if also else [topic]
        # -E carries on while the broker is away.
        return self.follow(self._command("-JuE", "-G", group, *topics, settings=settings), _parse)

    def offset_at(self, topic: str, partition: int, timestamp: int) -> int:
        printed = self.run(self._command("-Q", "-t", f"{topic}:{partition}:{timestamp}"))
        if not (found := re.search(r"\] offset (-?\d+)", printed)):
            raise Failure(f"kcat printed no offset: {printed!r}")
        return int(found[1])

    def _topics(self, *words: str) -> Any:
        printed = self.run(self._command("-LJ", *words))
        return json.loads(printed[printed.index("{") :])["topics"]

    def list_topics(self) -> list[str]:
        return [topic["topic"] for topic in self._topics()]

    def partition_count(self, topic: str) -> int:
        return len(self._topics("-t", topic)[0]["partitions"])


def _parse(stream: Stream, line: str) -> None:
    if line.startswith("{"):
        # Standard error shares the pipe, so a notice may follow on the same line.
        printed, _ = json.JSONDecoder().raw_decode(line)
        flat = printed.get("headers", [])
        record = {name: printed[name] for name in ("topic", "partition", "offset", "key")} | {
            "timestamp": printed["ts"],
            "value": printed["payload"],
            "headers": zip(flat[::2], flat[1::2], strict=True),
        }
        stream.report("record", record)
    elif " rebalanced" in line:
        partitions = [int(number) for number in re.findall(r" \[(\d+)\]", line)]
        stream.report("revoked" if " revoke" in line else "assigned", partitions)

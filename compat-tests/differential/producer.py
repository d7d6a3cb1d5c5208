"""An idempotent or transactional producer, whose every request is compared."""

from collections.abc import Sequence
from typing import Any

from .batches import TRANSACTIONAL, Record, batch
from .data import READ_COMMITTED, Fields, at, fetch, produce_request
from .session import Session, Topic, settled
from .wire import Struct

# The newest versions that leave the second transaction protocol off.
OLD_PROTOCOL = {"Produce": 11, "AddPartitionsToTxn": 3, "TxnOffsetCommit": 4, "EndTxn": 4}
LAST_CLIENT_ADD_PARTITIONS = 3


class Producer:
    """Follows the id, epoch and sequences as a client would. Any request can override its fields.

    Without a label it is only idempotent. Requests are repeated while the coordinator says that it
    is busy, and those that end a transaction wait for its markers.
    """

    def __init__(
        self, s: Session, label: str | None = "txn", is_old: bool = False, timeout_ms: int = 600_000
    ) -> None:
        self.s = s
        self.name = s.name(label) if label else None
        self.is_old = is_old
        self.timeout_ms = timeout_ms
        self.id = self.epoch = -1
        self.sequences: dict[tuple[Topic, int], int] = {}

    def init(self, version: int | None = None, **fields: Any) -> "Producer":
        usual = {"transactional_id": self.name, "transaction_timeout_ms": self.timeout_ms}
        self._follow(self._call("InitProducerId", version, usual | fields))
        return self

    def add(
        self, topic: Topic, *partitions: int, version: int | None = None, **fields: Any
    ) -> Struct:
        topics = [{"name": topic.name, "partitions": list(partitions or [0])}]
        one = self._identity() | {"topics": topics} | fields
        request = {f"v3_and_below_{key}": one[key] for key in one if key != "verify_only"}
        version = LAST_CLIENT_ADD_PARTITIONS if version is None else version
        if version > LAST_CLIENT_ADD_PARTITIONS:
            request = {"transactions": [one]}
        return self._call("AddPartitionsToTxn", version, request)

    def batch(
        self, topic: Topic, partition: int = 0, records: int | Sequence[Record] = 2, **header: Any
    ) -> bytes:
        """The next batch. Building it uses up no sequence."""
        usual: Fields = {
            "producer_id": self.id,
            "producer_epoch": self.epoch,
            "base_sequence": self.sequences.get((topic, partition), 0),
            "flags": TRANSACTIONAL if self.name else 0,
        }
        return batch(records, **(usual | header))

    def send(
        self,
        topic: Topic,
        data: bytes,
        partition: int = 0,
        version: int | None = None,
        **fields: Any,
    ) -> Struct:
        request = produce_request((topic, partition, data), transactional_id=self.name)
        return self._call("Produce", version, request | fields)

    def write(
        self,
        topic: Topic,
        partition: int = 0,
        records: int | Sequence[Record] = 2,
        version: int | None = None,
        **header: Any,
    ) -> bytes:
        """Sends the next batch, and returns it for a retry."""
        data = self.batch(topic, partition, records, **header)
        reply = self.send(topic, data, partition, version)
        if not reply.responses[0].partition_responses[0].error_code:
            first = header.get("base_sequence", self.sequences.get((topic, partition), 0))
            count = records if isinstance(records, int) else len(records)
            self.sequences[topic, partition] = (first + count) % (1 << 31)
        return data

    def begin(self, topic: Topic, partition: int = 0, records: int | Sequence[Record] = 2) -> bytes:
        """Writes as this producer's protocol asks: the old one adds the partition first."""
        if self.is_old:
            self.add(topic, partition)
        return self.write(topic, partition, records)

    def add_offsets(self, group: str, version: int | None = None, **fields: Any) -> Struct:
        return self._call(
            "AddOffsetsToTxn", version, self._identity() | {"group_id": group} | fields
        )

    def commit_offset(
        self, group: str, topic: Topic, offset: int, version: int | None = None, **fields: Any
    ) -> Struct:
        partition = {"partition_index": 0, "committed_offset": offset, "committed_metadata": "note"}
        topics = [{"name": topic.name, "topic_id": topic.id, "partitions": [partition]}]
        request = self._identity() | {"group_id": group, "topics": topics}
        return self._call("TxnOffsetCommit", version, request | fields)

    def end(self, commits: bool, version: int | None = None, **fields: Any) -> Struct:
        reply = self._call("EndTxn", version, self._identity() | {"committed": commits} | fields)
        self._follow(reply)
        self.await_markers()
        return reply

    def describe(self) -> Struct:
        return self.s.call("DescribeTransactions", transactional_ids=[self.name])

    def state(self) -> str:
        """Compares nothing."""
        reply = self.s.quiet("DescribeTransactions", transactional_ids=[self.name])
        return str(reply.transaction_states[0].transaction_state)

    def await_markers(self) -> None:
        self.s.wait("the markers", lambda: not self.state().startswith("Prepare"))

    def _identity(self) -> Fields:
        return {"transactional_id": self.name, "producer_id": self.id, "producer_epoch": self.epoch}

    def _call(self, api: str, version: int | None, fields: Fields) -> Struct:
        if version is None and self.is_old:
            version = OLD_PROTOCOL.get(api)
        return self.s.until(settled, api, version, **fields)

    def _follow(self, reply: Struct) -> None:
        given = reply.get("producer_id", -1), reply.get("producer_epoch", -1)
        if reply.get("error_code") == 0 and given[0] >= 0 and given != (self.id, self.epoch):
            self.id, self.epoch = given
            self.sequences.clear()


def describe_producers(s: Session, topic: Topic) -> Struct:
    wanted = {"name": topic.name, "partition_indexes": list(range(topic.partitions))}
    return s.call("DescribeProducers", topics=[wanted])


def inspect(s: Session, topic: Topic) -> None:
    """Compares a topic's producers, and its records at both isolation levels."""
    describe_producers(s, topic)
    everything = [at(topic, n) for n in range(topic.partitions)]
    fetch(s, *everything)
    fetch(s, *everything, isolation_level=READ_COMMITTED)


def committed_offsets(s: Session, group: str, topic: Topic) -> None:
    """Compares a group's offset, as asked for with `require_stable` and without."""
    topics = [{"name": topic.name, "partition_indexes": [0]}]
    for stable in (False, True):
        s.call("OffsetFetch", 7, group_id=group, topics=topics, require_stable=stable)

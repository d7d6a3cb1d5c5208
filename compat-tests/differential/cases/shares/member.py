"""A member of a share group, which follows its epochs as a client would."""

from collections.abc import Sequence
from typing import Any

from ...batches import batch
from ...connection import Pending
from ...data import Fields, produce_request
from ...session import Session, Topic, settled
from ...wire import Struct

GAP, ACCEPT, RELEASE, REJECT, RENEW = range(5)
RECORD_LIMIT = 1
GROUP_RESOURCE = 32
NO_LIMITS = {"max_wait_ms": 0, "min_bytes": 0, "max_bytes": 0, "max_records": 0}

Ack = tuple[int, ...]
"""The first offset, the last, and the types."""


def partition(topic: Topic, *acks: Ack, index: int = 0) -> Fields:
    """An entry of `topics` in ShareFetch or ShareAcknowledge."""
    batches = [
        {"first_offset": first, "last_offset": last, "acknowledge_types": types}
        for first, last, *types in acks
    ]
    partitions = [{"partition_index": index, "acknowledgement_batches": batches}]
    return {"topic_id": topic.id, "partitions": partitions}


def whole(topic: Topic) -> Fields:
    partitions = [{"partition_index": n} for n in range(topic.partitions)]
    return {"topic_id": topic.id, "partitions": partitions}


def write(s: Session, topic: Topic, *sizes: int, index: int = 0) -> None:
    """Writes a batch of each size. Compares nothing."""
    for size in sizes:
        s.quiet("Produce", **produce_request((topic, index, batch(size))))


def configure(s: Session, configs: dict[str, str]) -> None:
    """Sets configs of the case's group, and waits until they show. Compares nothing."""
    group = {"resource_type": GROUP_RESOURCE, "resource_name": s.name("group")}
    changes = [{"name": key, "value": value} for key, value in configs.items()]
    s.quiet("IncrementalAlterConfigs", resources=[group | {"configs": changes}])

    def shows() -> bool:
        reply = s.quiet("DescribeConfigs", resources=[group | {"configuration_keys": [*configs]}])
        return {each.name: each.value for each in reply.results[0].configs} == configs

    s.wait("the group's configs", shows)


def acquired(reply: Struct) -> list[Struct]:
    partitions = (each for topic in reply.responses for each in topic.partitions)
    return [records for each in partitions for records in each.acquired_records]


class Member:
    """Any request can override its fields."""

    def __init__(self, s: Session, label: str = "a", version: int | None = None) -> None:
        self.s = s
        self.connection = s.connect()
        self.group = s.name("group")
        self.id = label
        self.version = version
        self.epoch = self.session_epoch = 0

    def beat(self, **fields: Any) -> Struct:
        reply = self.s.until(settled, "ShareGroupHeartbeat", **(self._heartbeat() | fields))
        if not reply.error_code:
            self.epoch = reply.member_epoch
        return reply

    def join(self, *topics: Topic) -> "Member":
        """Sends heartbeats until it is assigned some of each topic. Compares nothing."""

        def is_assigned() -> bool:
            request = self._heartbeat() | {"subscribed_topic_names": [t.name for t in topics]}
            reply = self.s.quiet("ShareGroupHeartbeat", **request)
            self.epoch = reply.member_epoch
            return bool(reply.assignment and len(reply.assignment.topic_partitions) == len(topics))

        self.s.wait("an assignment", is_assigned)
        return self

    def open(self, topic: Topic) -> "Member":
        """Opens a session, and so settles where the group starts. Compares nothing."""
        self.session_epoch = 0
        self.send_fetch(whole(topic), max_wait_ms=500).quiet()
        return self

    def leave(self) -> Struct:
        return self.beat(member_epoch=-1)

    def send_fetch(self, *topics: Fields, **fields: Any) -> Pending:
        """Kafka may answer a fetch that does not wait before it has looked."""
        usual = {"max_wait_ms": 300, "min_bytes": 1, "max_records": 500, "batch_size": 500}
        return self._send("ShareFetch", usual | {"topics": list(topics)} | fields)

    def fetch(self, *topics: Fields, **fields: Any) -> Struct:
        return self.send_fetch(*topics, **fields).reply()

    def take(self, *topics: Fields, **fields: Any) -> Struct:
        """A fetch that waits for its records. Kafka may sit out the wait for released ones."""
        return self.fetch(*topics, **({"max_wait_ms": 3000} | fields))

    def acknowledge(self, *topics: Fields, **fields: Any) -> Struct:
        return self._send("ShareAcknowledge", {"topics": list(topics)} | fields).reply()

    def close(self) -> Struct:
        return self.acknowledge(share_session_epoch=-1)

    def _heartbeat(self) -> Fields:
        return {"group_id": self.group, "member_id": self.id, "member_epoch": self.epoch}

    def _send(self, api: str, fields: Fields) -> Pending:
        usual = {
            "group_id": self.group,
            "member_id": self.id,
            "share_session_epoch": self.session_epoch,
        }
        self.session_epoch += "share_session_epoch" not in fields
        return self.connection.send(api, self.version, **(usual | fields))


def reading(
    s: Session, version: int | None = None, sizes: Sequence[int] = (), partitions: int = 1
) -> tuple[Topic, Member]:
    """A member with a session on a new topic, to which batches of these sizes are then written."""
    topic = s.topic(partitions)
    member = Member(s, version=version).join(topic).open(topic)
    write(s, topic, *sizes)
    return topic, member

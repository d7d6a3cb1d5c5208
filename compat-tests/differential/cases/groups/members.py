"""Members of either protocol, whose every request is compared."""

from collections.abc import Mapping, Sequence
from typing import Any

from ... import codec
from ...connection import Pending
from ...data import Fields
from ...errors import Error
from ...session import Session, Topic
from ...wire import Struct

LONG_MS = 600_000
Shares = Mapping[Topic, Sequence[int]]


def new_topic(s: Session, partitions: int = 1, label: str = "") -> Topic:
    """A topic that group coordinators know, and whose id is paired with the other broker's."""
    topic = s.topic(partitions, label=label)
    s.await_coordinators()
    s.note("topic id", topic.id)
    return topic


def subscription(*topics: Topic, owned: Shares | None = None, version: int = 3) -> bytes:
    fields = {
        "topics": [topic.name for topic in topics],
        "owned_partitions": _by_name(owned or {}),
        "rack_id": "rack",
    }
    return version.to_bytes(2) + codec.encode("ConsumerProtocolSubscription", version, fields)


def assignment(shares: Shares, user_data: bytes | None = None) -> bytes:
    fields = {"assigned_partitions": _by_name(shares), "user_data": user_data}
    return (3).to_bytes(2) + codec.encode("ConsumerProtocolAssignment", 3, fields)


def _by_name(shares: Shares) -> list[Fields]:
    return [{"topic": topic.name, "partitions": list(each)} for topic, each in shares.items()]


class Classic:
    """Follows its id and generation as a client would. Any request can override its fields."""

    def __init__(
        self, s: Session, metadata: bytes = b"topics", instance: str | None = None, label: str = "g"
    ) -> None:
        self.s, self.connection, self.group = s, s.connect(), s.name(label)
        self.metadata, self.instance = metadata, instance
        self.id, self.generation = "", -1
        self.terms: Fields = {
            "session_timeout_ms": LONG_MS,
            "rebalance_timeout_ms": LONG_MS,
            "protocol_type": "consumer",
        }

    def identity(self) -> Fields:
        return {
            "group_id": self.group,
            "member_id": self.id,
            "group_instance_id": self.instance,
            "generation_id": self.generation,
        }

    def park_join(self, version: int | None = None, **fields: Any) -> Pending:
        request = self.identity() | self.terms
        request["protocols"] = [{"name": "range", "metadata": self.metadata}]
        del request["generation_id"]
        return self.connection.send("JoinGroup", version, **(request | fields))

    def hear(self, join: Pending) -> Struct:
        reply = join.reply()
        if reply.error_code in (Error.NONE, Error.MEMBER_ID_REQUIRED):
            self.id, self.generation = reply.member_id, reply.generation_id
        return reply

    def join(self, version: int | None = None, **fields: Any) -> Struct:
        return self.hear(self.park_join(version, **fields))

    def enter(self, version: int | None = None) -> "Classic":
        """Joins a group in which there is nobody to wait for."""
        if self.join(version).error_code == Error.MEMBER_ID_REQUIRED:
            self.join(version)
        return self

    def found(self, share: bytes = b"all") -> "Classic":
        self.enter().sync({self: share})
        return self

    def knock(self, incumbent: "Classic") -> Pending:
        """Starts a rebalance, in which its join is parked."""
        if not self.instance:
            self.join()
        parked = self.park_join()
        incumbent.await_rebalance()
        return parked

    def join_beside(self, leader: "Classic") -> "Classic":
        """Joins a group of one, and leaves both waiting to sync."""
        parked = self.knock(leader)
        leader.join()
        self.hear(parked)
        return self

    def park_sync(
        self, shares: "Mapping[Classic, bytes] | None", version: int | None = None, **fields: Any
    ) -> Pending:
        given = [{"member_id": to.id, "assignment": share} for to, share in (shares or {}).items()]
        usual = {"protocol_type": self.terms["protocol_type"], "protocol_name": "range"}
        request = self.identity() | usual | {"assignments": given} | fields
        return self.connection.send("SyncGroup", version, **request)

    def sync(
        self,
        shares: "Mapping[Classic, bytes] | None" = None,
        version: int | None = None,
        **fields: Any,
    ) -> Struct:
        return self.park_sync(shares, version, **fields).reply()

    def heartbeat(self, version: int | None = None, **fields: Any) -> Struct:
        return self.s.call("Heartbeat", version, **(self.identity() | fields))

    def await_rebalance(self) -> None:
        self.s.until(lambda reply: reply.error_code, "Heartbeat", **self.identity())

    def leave(self, version: int | None = None, **fields: Any) -> Struct:
        one = {"member_id": self.id, "group_instance_id": self.instance} | fields
        request = {"group_id": one.pop("group_id", self.group), "member_id": one["member_id"]}
        return self.s.call("LeaveGroup", version, members=[one], **request)

    def committer(self) -> Fields:
        fields = self.identity()
        fields["generation_id_or_member_epoch"] = fields.pop("generation_id")
        return fields


class Consumer:
    """A member of the consumer protocol. It owns what it was last assigned."""

    def __init__(self, s: Session, name: str = "a", instance: str | None = None, label: str = "g"):
        self.s, self.group, self.id, self.instance = s, s.name(label), name, instance
        self.epoch = 0
        self.owned: list[Fields] = []

    def identity(self) -> Fields:
        return {
            "group_id": self.group,
            "member_id": self.id,
            "instance_id": self.instance,
            "member_epoch": self.epoch,
        }

    def beat(self, version: int | None = None, **fields: Any) -> Struct:
        reply = self.s.call("ConsumerGroupHeartbeat", version, **(self.identity() | fields))
        return self._follow(reply)

    def join(self, *topics: Topic, version: int | None = None, **fields: Any) -> "Consumer":
        usual = {
            "member_epoch": 0,
            "rebalance_timeout_ms": LONG_MS,
            "subscribed_topic_names": [topic.name for topic in topics],
            "topic_partitions": [],
        }
        self.beat(version, **(usual | fields))
        return self

    def acknowledge(self, version: int | None = None) -> Struct:
        return self.beat(version, topic_partitions=self.owned)

    def await_assignment(self) -> None:
        request = self.identity()
        self._follow(self.s.until(lambda r: r.assignment, "ConsumerGroupHeartbeat", **request))

    def leave(self, version: int | None = None) -> Struct:
        return self.beat(version, member_epoch=-1)

    def committer(self) -> Fields:
        return {
            "group_id": self.group,
            "member_id": self.id,
            "group_instance_id": self.instance,
            "generation_id_or_member_epoch": self.epoch,
        }

    def _follow(self, reply: Struct) -> Struct:
        if not reply.error_code:
            self.id, self.epoch = reply.member_id, reply.member_epoch
            if reply.assignment:
                self.owned = reply.assignment.topic_partitions
        return reply


def describe(s: Session, label: str = "g") -> None:
    """Compares a group as both requests describe it."""
    s.call("DescribeGroups", groups=[s.name(label)])
    s.call("ConsumerGroupDescribe", group_ids=[s.name(label)])


def commit(
    s: Session, who: Fields, shares: Shares, version: int | None = None, **each: Any
) -> Struct:
    usual = {"committed_offset": 5} | each
    topics = [
        {"name": topic.name, "partitions": [{"partition_index": n} | usual for n in partitions]}
        for topic, partitions in shares.items()
    ]
    return s.call("OffsetCommit", version, topics=topics, **who)


def fetch_offsets(
    s: Session, group: str, shares: Shares | None = None, version: int | None = None, **who: Any
) -> Struct:
    topics = None
    if shares is not None:
        topics = [{"name": t.name, "partition_indexes": list(each)} for t, each in shares.items()]
    one = {"group_id": group, "topics": topics}
    if version is not None and version < 8:
        return s.call("OffsetFetch", version, **one)
    return s.call("OffsetFetch", version, groups=[one | who])

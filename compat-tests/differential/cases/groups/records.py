"""What a group leaves in `__consumer_offsets`, read with Kafka's schemas."""

from ... import codec
from ...case import case, each_version
from ...data import Fields, at, end_offset, fetch_request
from ...session import Session, Topic
from .admin import delete_offsets
from .members import Classic, Consumer, assignment, commit, new_topic, subscription
from .migration import upgraded

SCHEMAS = {
    1: "OffsetCommit",
    2: "GroupMetadata",
    3: "ConsumerGroupMetadata",
    5: "ConsumerGroupMemberMetadata",
    6: "ConsumerGroupTargetAssignmentMetadata",
    7: "ConsumerGroupTargetAssignmentMember",
    8: "ConsumerGroupCurrentMemberAssignment",
    16: "ConsumerGroupRegularExpression",
}
# Each broker's own bookkeeping, and the topic id that only Kafka's newest offsets have.
PRIVATE = {
    "ConsumerGroupMetadata": ("metadata_hash",),
    "ConsumerGroupRegularExpression": ("version", "timestamp"),
    "OffsetCommit": ("topic_id",),
}


class Log:
    """The latest record of each key that the group `g` writes from now on."""

    def __init__(self, s: Session) -> None:
        self.s, self.group = s, s.name("g")
        found = s.quiet("Metadata", topics=[{"name": "__consumer_offsets"}]).topics[0]
        self.topic = Topic(found.name, found.topic_id, len(found.partitions))
        self.offsets = [end_offset(s, self.topic, n) for n in range(self.topic.partitions)]
        self.latest: dict[tuple[int, bytes], bytes | None] = {}

    def compare(self) -> None:
        for partition in range(self.topic.partitions):
            end = end_offset(self.s, self.topic, partition)
            while self.offsets[partition] < end:
                self._read(partition)
        live = [
            decode(key, value) | {"partition": partition}
            for (partition, key), value in self.latest.items()
            if value is not None
        ]
        self.s.note("records", live)

    def _read(self, partition: int) -> None:
        request = fetch_request(at(self.topic, partition, self.offsets[partition]))
        name = len(self.group).to_bytes(2) + self.group.encode()
        for batch in self.s.quiet("Fetch", **request).responses[0].partitions[0].records:
            self.offsets[partition] = batch.base_offset + batch.last_offset_delta + 1
            own = (record for record in batch.records if record.key.startswith(name, 2))
            self.latest |= {(partition, record.key): record.value for record in own}


def decode(key: bytes, value: bytes) -> Fields:
    name = SCHEMAS[int.from_bytes(key[:2])]
    fields = codec.decode(f"{name}Value", int.from_bytes(value[:2]), value[2:])
    return {
        "name": name,
        "key": codec.decode(f"{name}Key", 0, key[2:]),
        "value": {field: it for field, it in fields.items() if field not in PRIVATE.get(name, ())},
    }


@case
def a_classic_groups_records(s: Session) -> None:
    topic, log = new_topic(s), Log(s)
    member = Classic(s, subscription(topic), "one").found(assignment({topic: [0]}))
    commit(s, member.committer(), {topic: [0]}, committed_metadata="note", committed_leader_epoch=0)
    log.compare()
    member.leave()
    log.compare()
    s.call("DeleteGroups", groups_names=[member.group])
    log.compare()


@each_version("OffsetCommit")
def an_offsets_records(s: Session, version: int) -> None:
    topic, log = new_topic(s, 2), Log(s)
    outsider = {"group_id": log.group}
    commit(s, outsider, {topic: [0, 1]}, version, committed_metadata=None, committed_leader_epoch=4)
    log.compare()
    delete_offsets(s, log.group, {topic: [0]})
    log.compare()


@case
def a_consumer_groups_records(s: Session) -> None:
    topic, log = new_topic(s, 2), Log(s)
    first = Consumer(s, instance="one").join(topic, rack_id="rack", server_assignor="range")
    second = Consumer(s, "b").join(topic)
    for step in (first.beat, first.acknowledge, second.beat):
        step()
        log.compare()
    first.beat(member_epoch=-2)
    log.compare()
    first.leave()
    second.leave()
    log.compare()
    s.call("DeleteGroups", groups_names=[first.group])
    log.compare()


@case
def a_patterns_records(s: Session) -> None:
    topic, log = new_topic(s), Log(s)
    member = Consumer(s).join(subscribed_topic_regex=topic.name)
    member.await_assignment()
    log.compare()
    member.leave()
    log.compare()


@case
def a_migrations_records(s: Session) -> None:
    topic, log = new_topic(s, 2), Log(s)
    old, new = upgraded(s, topic)
    log.compare()
    new.leave()
    old.join()
    old.sync({old: assignment({topic: [0, 1]})})
    log.compare()

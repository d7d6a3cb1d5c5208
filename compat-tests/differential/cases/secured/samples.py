"""For each request: a sample, and the rights that it needs, in the order in which it needs them.

A sample names resources that the user will be given, one that is missing, and one of another's.
"""

from collections.abc import Callable
from dataclasses import dataclass

from ...batches import TRANSACTIONAL, batch
from ...connection import View
from ...data import LATEST, Fields, at, fetch_request, produce_request
from ...data import missing_topic as some_missing_topic
from ...session import Session, Topic
from ...wire import Struct
from .granting import EVERY_ACL, Kind, Op, denials

TOPIC, GROUP, CLUSTER, TRANSACTION = Kind
OPEN = {"ApiVersions", "SaslHandshake", "SaslAuthenticate"}
"""The requests that need no right."""


class World:
    def __init__(self, s: Session) -> None:
        self.s = s
        self.own, self.foreign = s.topic(label="own"), s.topic(label="foreign")
        self.missing = Topic(s.name("own-missing"), some_missing_topic(s).id)
        self.topics = [self.own, self.foreign, self.missing]
        self.group, self.transaction = s.name("own-group"), s.name("own-transaction")
        self.groups = [self.group, s.name("foreign-group")]
        self.producer = {
            "transactional_id": self.transaction,
            "producer_id": 1,
            "producer_epoch": 0,
        }
        s.await_coordinators()
        s.note("topic ids", [{"name": t.name, "topic_id": t.id} for t in self.topics])

    def each(self, key: str = "name", **fields: object) -> list[Fields]:
        return [{key: topic.name} | fields for topic in self.topics]

    def configs(self, **fields: object) -> list[Fields]:
        named = [(2, t.name) for t in self.topics] + [(32, group) for group in self.groups]
        named.append((16, self.s.name("subscription")))
        return [{"resource_type": kind, "resource_name": name} | fields for kind, name in named]


@dataclass(frozen=True)
class Sample:
    build: Callable[[World, int], Fields]
    rights: list[tuple[Op, Kind]]
    allowed_view: View | None = None
    """For the reply to a user with every right, where that shows other cases or takes time."""


def _transactional_write(w: World, _: int) -> Fields:
    data = batch(1, flags=TRANSACTIONAL, producer_id=1, producer_epoch=0, base_sequence=0)
    return produce_request(*((t, 0, data) for t in w.topics), transactional_id=w.transaction)


def _metadata(w: World, version: int) -> Fields:
    return {
        "topics": w.each(),
        "allow_auto_topic_creation": version < 4,
        "include_topic_authorized_operations": version >= 8,
        "include_cluster_authorized_operations": 8 <= version <= 10,
    }


def _find_coordinator(w: World, version: int) -> Fields:
    return {"coordinator_keys": w.groups} if version >= 4 else {"key": w.group}


def _offset_fetch(w: World, version: int) -> Fields:
    topics = w.each(partition_indexes=[0])
    if version < 8:
        return {"group_id": w.group, "topics": topics}
    return {"groups": [{"group_id": group, "topics": topics} for group in w.groups]}


def _add_partitions(w: World, version: int) -> Fields:
    one = w.producer | {"topics": w.each(partitions=[0])}
    if version >= 4:
        return {"transactions": [one]}
    return {f"v3_and_below_{key}": value for key, value in one.items()}


def _delete_topics(w: World, version: int) -> Fields:
    names = [topic.name for topic in w.topics]
    return {"topics": w.each()} if version >= 6 else {"topic_names": names}


def _share(w: World, _: int) -> Fields:
    topics = [{"topic_id": t.id, "partitions": [{"partition_index": 0}]} for t in w.topics[:2]]
    return {"group_id": w.group, "member_id": "member", "topics": topics}


def _codes(reply: Struct) -> Struct:
    return Struct(error_code=reply.get("error_code"), denied=denials(reply))


def _of(**fields: object) -> Callable[[World, int], Fields]:
    return lambda *_: dict(fields)


def _in_group(**fields: object) -> Callable[[World, int], Fields]:
    return lambda w, _: {"group_id": w.group} | fields


_PARTITION = [{"partition_index": 0}]
_JOINING = {"member_id": "member", "member_epoch": 0}
_READ_GROUP, _READ_TOPIC, _SEE_TOPIC = (Op.READ, GROUP), (Op.READ, TOPIC), (Op.DESCRIBE, TOPIC)
_SEE_GROUP, _TRANSACT = (Op.DESCRIBE, GROUP), (Op.WRITE, TRANSACTION)
_SEE_CLUSTER, _ALTER_CLUSTER = [(Op.DESCRIBE, CLUSTER)], [(Op.ALTER, CLUSTER)]
_CONFIGURE = [(Op.ALTER_CONFIGS, kind) for kind in (TOPIC, GROUP, CLUSTER)]
_NOBODYS = EVERY_ACL | {"principal_filter": "User:nobody"}

# Those that remove something come last, since some cases send all in turn.
SAMPLES: dict[str, Sample] = {
    "Produce": Sample(_transactional_write, [_TRANSACT, (Op.WRITE, TOPIC)], denials),
    "Fetch": Sample(lambda w, _: fetch_request(*map(at, w.topics)), [_SEE_TOPIC, _READ_TOPIC]),
    "ListOffsets": Sample(
        lambda w, _: {
            "replica_id": -1,
            "topics": w.each(partitions=[{"partition_index": 0, "timestamp": LATEST}]),
        },
        [_SEE_TOPIC],
    ),
    "OffsetForLeaderEpoch": Sample(
        lambda w, _: {"topics": w.each("topic", partitions=[{"partition": 0, "leader_epoch": -1}])},
        [_SEE_TOPIC, (Op.CLUSTER_ACTION, CLUSTER)],
    ),
    "Metadata": Sample(_metadata, [_SEE_TOPIC, (Op.WRITE, TOPIC), *_SEE_CLUSTER]),
    "DescribeTopicPartitions": Sample(lambda w, _: {"topics": w.each()}, [_READ_TOPIC]),
    "FindCoordinator": Sample(_find_coordinator, [_SEE_GROUP]),
    "InitProducerId": Sample(
        lambda w, _: {"transactional_id": w.transaction, "transaction_timeout_ms": 60_000},
        [(Op.DESCRIBE, TRANSACTION), _TRANSACT],
    ),
    "AddPartitionsToTxn": Sample(
        _add_partitions, [_TRANSACT, (Op.WRITE, TOPIC), (Op.CLUSTER_ACTION, CLUSTER)]
    ),
    "AddOffsetsToTxn": Sample(
        lambda w, _: w.producer | {"group_id": w.group}, [_TRANSACT, _READ_GROUP]
    ),
    "TxnOffsetCommit": Sample(
        lambda w, _: w.producer | {"group_id": w.group, "topics": w.each(partitions=_PARTITION)},
        [_TRANSACT, _READ_GROUP, _READ_TOPIC],
    ),
    "EndTxn": Sample(lambda w, _: w.producer, [_TRANSACT]),
    "WriteTxnMarkers": Sample(
        lambda w, _: {
            "markers": [{"producer_id": 1, "topics": [w.each(partition_indexes=[0])[2]]}]
        },
        _ALTER_CLUSTER,
    ),
    "DescribeProducers": Sample(
        lambda w, _: {"topics": w.each(partition_indexes=[0])}, [_SEE_TOPIC, _READ_TOPIC]
    ),
    "DescribeTransactions": Sample(
        lambda w, _: {"transactional_ids": [w.transaction, "foreign"]}, [(Op.DESCRIBE, TRANSACTION)]
    ),
    "ListTransactions": Sample(_of(), [(Op.DESCRIBE, TRANSACTION)]),
    "OffsetCommit": Sample(
        lambda w, _: {"group_id": w.group, "topics": w.each(partitions=_PARTITION)},
        [_READ_GROUP, _SEE_TOPIC, _READ_TOPIC],
    ),
    "OffsetFetch": Sample(_offset_fetch, [_SEE_GROUP, _SEE_TOPIC]),
    "JoinGroup": Sample(
        _in_group(member_id="m", session_timeout_ms=10_000, protocol_type="p"),
        [_SEE_GROUP, _READ_GROUP],
    ),
    "SyncGroup": Sample(_in_group(protocol_type="p", protocol_name="n"), [_READ_GROUP]),
    "Heartbeat": Sample(_in_group(member_id="m"), [_READ_GROUP]),
    "LeaveGroup": Sample(_in_group(member_id="m", members=[{"member_id": "m"}]), [_READ_GROUP]),
    "DescribeGroups": Sample(
        lambda w, v: {"groups": w.groups, "include_authorized_operations": v >= 3},
        [_SEE_GROUP, _READ_GROUP],
    ),
    "ListGroups": Sample(_of(), [_SEE_GROUP]),
    "ConsumerGroupHeartbeat": Sample(
        lambda w, _: (
            _JOINING
            | {"group_id": f"{w.group}-consumer", "subscribed_topic_names": [w.missing.name]}
            | {"rebalance_timeout_ms": 60_000, "topic_partitions": []}
        ),
        [_READ_GROUP, _SEE_TOPIC],
        _codes,
    ),
    "ConsumerGroupDescribe": Sample(lambda w, _: {"group_ids": w.groups}, [_SEE_GROUP]),
    "ShareGroupHeartbeat": Sample(
        lambda w, _: (
            _JOINING | {"group_id": f"{w.group}-share", "subscribed_topic_names": [w.missing.name]}
        ),
        [_READ_GROUP, _SEE_TOPIC],
        _codes,
    ),
    "ShareGroupDescribe": Sample(lambda w, _: {"group_ids": w.groups}, [_SEE_GROUP]),
    "ShareFetch": Sample(
        lambda w, v: _share(w, v) | {"group_id": f"{w.group}-share", "max_records": 1},
        [_READ_GROUP, _READ_TOPIC],
        denials,
    ),
    "ShareAcknowledge": Sample(
        lambda w, v: _share(w, v) | {"share_session_epoch": 7}, [_READ_GROUP]
    ),
    "DescribeShareGroupOffsets": Sample(
        lambda w, _: {
            "groups": [
                {"group_id": group, "topics": w.each("topic_name", partitions=[0])}
                for group in w.groups
            ]
        },
        [_SEE_GROUP, _SEE_TOPIC],
    ),
    "AlterShareGroupOffsets": Sample(
        lambda w, _: {
            "group_id": f"{w.group}-idle",
            "topics": w.each("topic_name", partitions=_PARTITION),
        },
        [_READ_GROUP, _READ_TOPIC],
    ),
    "CreateTopics": Sample(
        lambda w, _: {
            "topics": w.each(num_partitions=1, replication_factor=1),
            "validate_only": True,
        },
        [(Op.CREATE, TOPIC), (Op.CREATE, CLUSTER)],
    ),
    "CreatePartitions": Sample(
        lambda w, _: {
            "topics": w.each(count=2, assignments=None),
            "timeout_ms": 30_000,
            "validate_only": True,
        },
        [(Op.ALTER, TOPIC)],
    ),
    "DescribeConfigs": Sample(
        lambda w, _: {"resources": w.configs(configuration_keys=["retention.ms"])},
        [(Op.DESCRIBE_CONFIGS, TOPIC), (Op.ALTER_CONFIGS, GROUP), (Op.DESCRIBE_CONFIGS, CLUSTER)],
    ),
    "AlterConfigs": Sample(lambda w, _: {"resources": w.configs()}, _CONFIGURE),
    "IncrementalAlterConfigs": Sample(lambda w, _: {"resources": w.configs()}, _CONFIGURE),
    "ListConfigResources": Sample(_of(), [(Op.DESCRIBE_CONFIGS, CLUSTER)], _codes),
    "DescribeCluster": Sample(
        _of(include_cluster_authorized_operations=True), [(Op.CREATE, CLUSTER), *_ALTER_CLUSTER]
    ),
    "DescribeLogDirs": Sample(_of(topics=[]), _SEE_CLUSTER, _codes),
    "DescribeClientQuotas": Sample(
        _of(components=[{"entity_type": "user", "match_type": 0, "match": "nobody"}]),
        [(Op.DESCRIBE_CONFIGS, CLUSTER)],
    ),
    "AlterClientQuotas": Sample(
        _of(entries=[{"entity": [{"entity_type": "user", "entity_name": "nobody"}], "ops": []}]),
        [(Op.ALTER_CONFIGS, CLUSTER)],
    ),
    "UpdateFeatures": Sample(
        _of(feature_updates=[{"feature": "none", "max_version_level": 1}]), _ALTER_CLUSTER
    ),
    "DescribeQuorum": Sample(
        _of(topics=[{"topic_name": "__cluster_metadata", "partitions": _PARTITION}]),
        _SEE_CLUSTER,
        _codes,
    ),
    "ElectLeaders": Sample(
        lambda w, _: {"topic_partitions": w.each("topic", partitions=[0])}, _ALTER_CLUSTER
    ),
    "AlterPartitionReassignments": Sample(
        lambda w, _: {"topics": w.each(partitions=[{"partition_index": 0, "replicas": None}])},
        _ALTER_CLUSTER,
    ),
    "ListPartitionReassignments": Sample(
        lambda w, _: {"topics": w.each(partition_indexes=[0])}, _SEE_CLUSTER
    ),
    "DescribeAcls": Sample(_of(**_NOBODYS), _SEE_CLUSTER),
    "CreateAcls": Sample(
        lambda w, _: {
            "creations": [
                {"resource_type": TOPIC, "resource_name": w.own.name, "principal": "User:other"}
                | {"host": "*", "operation": Op.READ, "permission_type": 3}
            ]
        },
        _SEE_CLUSTER + _ALTER_CLUSTER,
    ),
    "DeleteAcls": Sample(_of(filters=[_NOBODYS]), _ALTER_CLUSTER),
    "DescribeUserScramCredentials": Sample(
        lambda w, _: {"users": [{"name": w.s.name("user")}]}, _SEE_CLUSTER
    ),
    "AlterUserScramCredentials": Sample(
        lambda w, _: {"deletions": [{"name": w.s.name("user"), "mechanism": 1}]},
        _SEE_CLUSTER + _ALTER_CLUSTER,
    ),
    "DeleteRecords": Sample(
        lambda w, _: {"topics": w.each(partitions=_PARTITION), "timeout_ms": 30_000},
        [(Op.WRITE, TOPIC), (Op.DELETE, TOPIC)],
    ),
    "DeleteShareGroupOffsets": Sample(
        lambda w, _: {"group_id": f"{w.group}-idle", "topics": w.each("topic_name")},
        [(Op.DELETE, GROUP), _READ_TOPIC],
    ),
    "OffsetDelete": Sample(
        lambda w, _: {"group_id": w.group, "topics": w.each(partitions=_PARTITION)},
        [(Op.DELETE, GROUP), _READ_TOPIC],
    ),
    "DeleteGroups": Sample(
        lambda w, _: {"groups_names": w.groups}, [_READ_GROUP, (Op.DELETE, GROUP)]
    ),
    "DeleteTopics": Sample(
        lambda w, v: _delete_topics(w, v) | {"timeout_ms": 30_000}, [_SEE_TOPIC, (Op.DELETE, TOPIC)]
    ),
}

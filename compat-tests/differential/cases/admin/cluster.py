"""The requests about the cluster: versions, features, elections, reassignments and the quorum."""

from ...case import case, each_version
from ...session import Session
from ...wire import Struct
from .configuring import node

METADATA_LOG = "__cluster_metadata"


@each_version("ApiVersions")
def api_versions(s: Session, version: int) -> None:
    def outline(reply: Struct) -> Struct:
        """Kafka is a later release, so its ranges and its metadata version are its own."""
        features = reply.get("finalized_features", [])
        return Struct(
            error_code=reply.error_code,
            has_keys=bool(reply.api_keys),
            has_epoch=reply.get("finalized_features_epoch", -1) >= 0,
            features=[each for each in features if each.name != "metadata.version"],
        )

    for name, release in [("a-client", "1.0"), ("", "1"), ("a", "-1"), ("a b", "1")]:
        fields = {"client_software_name": name, "client_software_version": release}
        s.call("ApiVersions", version, view=outline, **fields)


@case
def api_versions_from_a_later_client(s: Session) -> None:
    def outline(reply: Struct) -> object:
        return [reply.error_code, *(each.api_key for each in reply.api_keys)]

    s.send_bytes("ApiVersions", 99, b"").reply(outline)
    s.call("ApiVersions", 0, view=lambda reply: reply.error_code)


@each_version("DescribeCluster")
def describe_cluster(s: Session, version: int) -> None:
    for flag in (False, True):
        fields = {"include_cluster_authorized_operations": flag, "include_fenced_brokers": flag}
        s.call("DescribeCluster", version, **fields)
    for endpoint_type in (0, 2, 9):
        s.call("DescribeCluster", version, endpoint_type=endpoint_type)


@each_version("UpdateFeatures")
def update_features(s: Session, version: int) -> None:
    """None of these changes a level."""
    for updates in (
        [("group.version", 1)],
        [("group.version", 1), ("transaction.version", 2)],
        [("group.version", 1), ("unknown", 1)],
        [("group.version", 99)],
        [("group.version", -1)],
        [("group.version", 0)],
        [("metadata.version", 1)],
        [],
    ):
        wanted = [{"feature": name, "max_version_level": level} for name, level in updates]
        s.call("UpdateFeatures", version, feature_updates=wanted)


@each_version("UpdateFeatures", since=1)
def validate_features(s: Session, version: int) -> None:
    def update(name: str, level: int, kind: int = 1) -> dict[str, object]:
        return {"feature": name, "max_version_level": level, "upgrade_type": kind}

    for updates in (
        *([update("group.version", 1, kind)] for kind in (0, 1, 2, 3, 9)),
        *([update("unknown", 0, kind)] for kind in (1, 2)),
        [update("", 1)],
        [update("kraft.version", 0)],
        [update("group.version", 99), update("group.version", 1)],
        [update("group.version", 1), update("group.version", 99)],
    ):
        s.call("UpdateFeatures", version, feature_updates=updates, validate_only=True)


@each_version("ElectLeaders")
def elect_leaders(s: Session, version: int) -> None:
    def own(reply: Struct) -> Struct:
        results = reply.replica_election_results
        reply["replica_election_results"] = [e for e in results if e.topic.startswith(s.prefix)]
        return reply

    names = [s.topic(2).name, s.name("missing")]
    named = [{"topic": name, "partitions": [0, 1, 2, -1]} for name in names]
    for kind in (0, 1, 9):
        for topics in (named, [], None):
            s.call("ElectLeaders", version, view=own, election_type=kind, topic_partitions=topics)
    for repeated in (named * 2, [{"topic": name, "partitions": []} for name in names]):
        s.call("ElectLeaders", version, topic_partitions=repeated)


@each_version("AlterPartitionReassignments")
def reassign(s: Session, version: int) -> None:
    own, names = node(s), [s.topic().name, s.name("missing")]
    for may_change in (True, False):
        for replicas in ([own], None, [], [77], [own, own], [own, 77]):
            partitions = [{"partition_index": n, "replicas": replicas} for n in (0, 1)]
            s.call(
                "AlterPartitionReassignments",
                version,
                allow_replication_factor_change=may_change,
                topics=[{"name": name, "partitions": partitions} for name in names],
            )
    s.call("AlterPartitionReassignments", version, topics=[])


@each_version("ListPartitionReassignments")
def list_reassignments(s: Session, version: int) -> None:
    named = [{"name": name, "partition_indexes": [0, 1]} for name in (s.topic().name, "missing")]
    for topics in (None, [], named):
        s.call("ListPartitionReassignments", version, topics=topics)


@each_version("DescribeQuorum")
def describe_quorum(s: Session, version: int) -> None:
    def outline(reply: Struct) -> Struct:
        """Each broker has its own count of records and elections, and its own listeners."""
        for log in (p for t in reply.topics for p in t.partitions if not p.error_code):
            log["leader_epoch"] = log.leader_epoch >= 0
            log["high_watermark"] = log.high_watermark > 0
            for voter in log.current_voters:
                voter["log_end_offset"] = voter.log_end_offset > 0
        for each in reply.get("nodes", []):
            each["listeners"] = len(each.listeners)
        return reply

    for logs in (
        {METADATA_LOG: [0]},
        {METADATA_LOG: [1]},
        {METADATA_LOG: [0, 1]},
        {METADATA_LOG: [0], "other": [0]},
        {},
    ):
        topics = [
            {"topic_name": name, "partitions": [{"partition_index": n} for n in indexes]}
            for name, indexes in logs.items()
        ]
        s.call("DescribeQuorum", version, view=outline, topics=topics)

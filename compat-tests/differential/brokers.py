"""Starts the two brokers with the same settings, and waits until their coordinators answer."""

from pathlib import Path

from suite.broker import Broker

from .connection import Target
from .schema import api_names
from .session import Session, settled

_SETTINGS = [
    # What compat-tests/kafka gives Kafka.
    "offsets.topic.replication.factor=1",
    "transaction.state.log.replication.factor=1",
    "transaction.state.log.min.isr=1",
    "share.coordinator.state.topic.replication.factor=1",
    "share.coordinator.state.topic.min.isr=1",
    # Few partitions load quickly.
    "offsets.topic.num.partitions=4",
    "transaction.state.log.num.partitions=4",
    "share.coordinator.state.topic.num.partitions=4",
]
# Consecutive names hash to consecutive partitions, so these reach all four of a coordinator.
_KEYS = [f"warm-up-{n}" for n in range(8)]
_START_PATIENCE_S = 180


def start(kind: str, directory: Path, settings: list[str]) -> Broker:
    (directory / kind).mkdir()
    broker = Broker(kind, directory / kind, _SETTINGS + settings)
    broker.start()
    return broker


def warm_up(address: str) -> dict[str, range]:
    """Makes the broker create and load its internal topics. Returns the versions it advertises."""
    versions: dict[str, range] = {}
    s = Session(Target(address, versions, "", _START_PATIENCE_S), 0)
    for api in s.quiet("ApiVersions", 0).api_keys:
        versions[api_names()[api.api_key]] = range(api.min_version, api.max_version + 1)
    for key_type, key in enumerate(["warm-up", "warm-up", "warm-up:AAAAAAAAAAAAAAAAAAAAAQ:0"]):
        s.until(settled, "FindCoordinator", key_type=key_type, coordinator_keys=[key])
    s.until(settled, "DescribeGroups", groups=_KEYS)
    if "DescribeTransactions" in versions:
        s.until(settled, "DescribeTransactions", transactional_ids=_KEYS)
    # Also uses up producer id 0, which a request may hold as a mere default.
    s.until(settled, "InitProducerId", transactional_id=None)
    s.finish()
    return versions

"""Starts the two brokers with the same settings, and waits until their coordinators answer."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from suite.broker import Broker, free_port

from .connection import PASSWORD, Target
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
# Each case has a user of its own. Whoever does not log in may do anything.
_USERS = " ".join(f'user_user{n}="{PASSWORD}"' for n in range(1000))
_SECURITY = "org.apache.kafka.common.security"
_SECURED_SETTINGS = [
    "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    "super.users=User:ANONYMOUS",
    "listener.security.protocol.map="
    + "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_PLAINTEXT:SASL_PLAINTEXT",
    "sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
    "listener.name.sasl_plaintext.plain.sasl.jaas.config="
    + f"{_SECURITY}.plain.PlainLoginModule required {_USERS};",
    *(
        f"listener.name.sasl_plaintext.scram-sha-{bits}.sasl.jaas.config="
        + f"{_SECURITY}.scram.ScramLoginModule required;"
        for bits in (256, 512)
    ),
]
# Consecutive names hash to consecutive partitions, so these reach all four of a coordinator.
_KEYS = [f"warm-up-{n}" for n in range(8)]
_START_PATIENCE_S = 180


@contextmanager
def running(kind: str, directory: Path, settings: list[str], is_secured: bool) -> Iterator[str]:
    """Gives the address, and after a comma that of a secured broker's SASL listener."""
    port = free_port()
    address = f"127.0.0.1:{port}"
    if is_secured:
        sasl_address = f"127.0.0.1:{free_port()}"
        listeners = f"listeners=PLAINTEXT://{address},SASL_PLAINTEXT://{sasl_address}"
        listeners += f",CONTROLLER://127.0.0.1:{port + 1}" if kind == "kafka" else ""
        address, settings = f"{address},{sasl_address}", [*_SECURED_SETTINGS, *settings, listeners]
    directory /= f"{kind}-secured" if is_secured else kind
    broker = Broker(kind, directory, _SETTINGS + settings, port=port)
    broker.start()
    yield address
    broker.kill()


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

"""The clients under test: how each one starts, and which scenarios it cannot run."""

import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from .broker import Broker
from .checks import Failure
from .client import Client
from .driver import Driver
from .kcat import Kcat
from .processes import SUITE_DIR, install, java
from .tools import Tools

WITNESS = "franz-go"
PYTHON_DRIVERS = {
    "confluent-kafka": "confluent_driver.py",
    "kafka-python": "kafka_python_driver.py",
    "aiokafka": "aiokafka_driver.py",
}
GO_CLIENTS = ["franz-go", "sarama", "kafka-go"]
NAMES = ["java", "tools", "kcat", *PYTHON_DRIVERS, *GO_CLIENTS, "kafkajs"]

# A scenario belongs here only if the client lacks the feature, or fails it on Apache Kafka too.
SKIPS: dict[str, dict[str, str]] = {
    "kcat": dict.fromkeys(
        [
            "create-topic",
            "describe-configs",
            "add-partitions",
            "delete-topic",
            "describe-groups",
            "view-admin",
            "delay-admin",
        ],
        "has no admin commands beyond listing metadata",
    ),
    "tools": {
        "consumer-regex": "none of them leaves a pattern to the broker",
        "view-and-source": "its verifiable consumer takes one topic",
    },
    "kafka-python": {"null-headers": "its producer refuses a null header value"},
    "aiokafka": {"cooperative": "has no cooperative assignor"},
    "kafka-go": {
        "idempotent": "its Writer has no idempotent mode",
        "read-committed": "its Reader returns markers as records, from Kafka too",
        "view-transactions": "its Reader returns markers as records, from Kafka too",
        "ttl-transactions": "its Reader returns markers as records, from Kafka too",
        "empty": "its Reader returns an empty key or value as nil, from Kafka too",
        "cooperative": "has no cooperative assignor",
        "static-members": "its consumer has no group instance id",
    },
    "kafkajs": {
        "lz4": "ships without this codec",
        "zstd": "ships without this codec",
        "topic-lz4": "ships without this codec",
        "topic-zstd": "ships without this codec",
        "compacted-lz4-zstd": "ships without these codecs",
        "null-headers": "its encoder throws on a null header value",
        "cooperative": "has no cooperative assignor",
        "static-members": "its consumer has no group instance id",
    },
}
SKIPS_ON_KAFKA = dict.fromkeys(
    [("kcat", "scram-sha-256"), ("kcat", "scram-sha-512")],
    "Kafka 4 refuses the repeated nonce of its librdkafka",
)
LACKS = {
    "cannot be given a signed token": (["kcat"], ["oauthbearer"]),
    "its librdkafka cannot log in again": (["kcat"], ["reauthentication"]),
    "kafka-topics.sh refuses a config that Kafka lacks, without asking the broker": (
        ["tools"],
        ["view-admin", "delay-admin"],
    ),
    "has no name for INVALID_RECORD, and reports an unknown error": (
        ["aiokafka"],
        ["delay-malformed", "delay-transactions", "ttl-malformed"],
    ),
    "cannot be steered through a transaction": (
        ["tools", "kcat", "kafka-go"],
        [
            "transactions",
            "fencing",
            "transaction-offsets",
            "transaction-restart",
            "find-transactions",
            "delay-transactions",
        ],
    ),
    "speaks only the classic group protocol": (
        ["kcat", "kafka-python", "aiokafka", "sarama", "kafka-go", "kafkajs"],
        [
            "consumer-rebalance",
            "consumer-static",
            "consumer-regex",
            "consumer-rolling",
            "consumer-reconnect",
        ],
    ),
}
for reason, (names, scenarios) in LACKS.items():
    for name in names:
        SKIPS.setdefault(name, {}).update(dict.fromkeys(scenarios, reason))


def start_witness(bootstrap: str, log: Path) -> Driver:
    return Driver([install("go") / "driver", WITNESS, bootstrap], log)


@contextmanager
def running(broker: Broker) -> Iterator[Client]:
    """Runs a further broker for the length of a block, and gives a witness of it."""
    try:
        broker.start()
        with closing(start_witness(broker.address, broker.log.with_name("witness.log"))) as witness:
            witness.call("cluster_id")
            yield witness
        broker.check_alive()
    finally:
        broker.kill()


def start_client(name: str, bootstrap: str, log: Path) -> Client:
    """Installs the client if need be. It connects only when it is given an operation."""
    command: list[object]
    if name == "tools":
        return Tools(bootstrap, log)
    if name == "kcat":
        if not shutil.which("kcat"):
            raise Failure("kcat is not on PATH: install your system's kcat package")
        return Kcat(bootstrap, log)
    if name == "java":
        command = [*java(install("java")), "Driver"]
    elif name in PYTHON_DRIVERS:
        script = SUITE_DIR / "drivers/python" / PYTHON_DRIVERS[name]
        command = [install("python") / "bin/python", "-B", script]
    elif name in GO_CLIENTS:
        command = [install("go") / "driver", name]
    else:
        command = ["node", install("node") / "driver.js"]
    return Driver([*command, bootstrap], log)

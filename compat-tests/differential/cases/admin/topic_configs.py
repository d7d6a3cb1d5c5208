"""The config requests on topics, and their faults that are the same for every resource."""

from ...case import case, each_version
from ...session import Session
from ...wire import Struct
from .configuring import (
    APPEND,
    BROKER,
    CLIENT_METRICS,
    DELETE,
    GROUP,
    INCREMENTAL,
    LOGGER,
    SET,
    SUBTRACT,
    TOPIC,
    WHOLE,
    Edit,
    alter,
    asking,
    change,
    describe,
    send,
    without_texts,
)

# A default in another unit than the topic key's, and one that no other case depends on.
SETTINGS = {"log.roll.jitter.hours": "1"}

GOOD: Edit = ("retention.ms", SET, "6000000000")
OWN_VALUE = 1
# Kafka has no values of these to compare with.
TRUNKLINE_KEYS = {"index.keys", "ttl.enable"}
BOOLEAN, STRING, INT, LONG, DOUBLE, LIST = 1, 2, 3, 5, 6, 7
NUMBERS = ["", "-3", "-2", "-1", "0", " +01 ", "1.0", "4", "10", "18", "23", "1048576"]
TEXTS = {
    BOOLEAN: ["", " TRUE ", "false", "1"],
    STRING: ["", " gzip ", "GZIP", "none", "LogAppendTime", "createtime"],
    INT: [*NUMBERS, str(2**31 - 1), str(2**31)],
    LONG: [*NUMBERS, str(2**63 - 1), str(2**63)],
    DOUBLE: ["", "-0.1", "0", ".5", "1e-4", "1", "1.1", "Infinity"],
    LIST: ["", ",", "delete , compact", "delete,delete", "delete,", "*", "0:1, 1:1", "0:1,*", "0:"],
}


@each_version("DescribeConfigs")
def every_key(s: Session, version: int) -> None:
    topic = (TOPIC, s.topic(1, {"retention.bytes": "5", "cleanup.policy": "compact, delete"}).name)
    s.call("DescribeConfigs", version, resources=[asking(topic)])
    describe(s, topic, version=version)
    s.call(
        "DescribeConfigs",
        version,
        view=without_texts,
        resources=[asking(topic, "retention.ms", "unknown", "retention.ms")],
        include_documentation=True,
    )


@each_version("DescribeConfigs")
def bad_resources(s: Session, version: int) -> None:
    missing = [(TOPIC, s.name("missing")), (TOPIC, "bad name"), (BROKER, "77"), (BROKER, "x")]
    nameless = [(kind, "") for kind in (TOPIC, LOGGER, CLIENT_METRICS, GROUP)]
    for resources in ([*missing, *nameless, (LOGGER, "77")], [missing[0], (77, "x")], []):
        s.call("DescribeConfigs", version, resources=[asking(each) for each in resources])


def changes(s: Session, api: str, version: int) -> None:
    topic = (TOPIC, s.topic(1, {"segment.ms": "7000000"}).name)
    for dry in (True, False):
        send(s, api, version, change(topic, GOOD), dry=dry)
        describe(s, topic, "retention.ms", "segment.ms")
    lags: list[Edit] = [("min.compaction.lag.ms", SET, "9"), ("max.compaction.lag.ms", SET, "8")]
    for refused in (
        [change(topic, ("unknown", SET, "1"))],
        [change(topic, ("segment.ms", SET, "0"))],
        [change(topic, ("segment.ms", SET, "soon"))],
        [change(topic, ("segment.ms", SET, None))],
        [change(topic, ("remote.storage.enable", SET, "true"))],
        [change(topic, *lags)],
        [change(topic, GOOD, GOOD)],
        [change((TOPIC, name), GOOD) for name in (s.name("missing"), "bad name", "")],
        [change((TOPIC, s.name("missing")), *lags)],
        [change((77, "x"), GOOD), change((BROKER, "77")), change((BROKER, "x"))],
        [],
    ):
        send(s, api, version, *refused)
    describe(s, topic, "retention.ms", "segment.ms")


@each_version(INCREMENTAL)
def a_resource_named_twice(s: Session, version: int) -> None:
    """Kafka never answers an AlterConfigs like this."""
    topic = (TOPIC, s.topic().name)
    send(s, INCREMENTAL, version, change(topic, GOOD), change(topic, GOOD))


@each_version(INCREMENTAL)
def incremental_changes(s: Session, version: int) -> None:
    changes(s, INCREMENTAL, version)


@each_version(WHOLE)
def whole_changes(s: Session, version: int) -> None:
    changes(s, WHOLE, version)


@case
def lists(s: Session) -> None:
    topic = (TOPIC, s.topic().name)
    for how, value in [
        (APPEND, "compact"),
        (APPEND, "compact,delete"),
        (SUBTRACT, "delete,other"),
        (APPEND, "other"),
        (SUBTRACT, "compact"),
        (DELETE, None),
    ]:
        alter(s, topic, ("cleanup.policy", how, value))
        describe(s, topic, "cleanup.policy")
    alter(s, topic, ("retention.ms", 4, "1"))
    for key in ("retention.ms", "unknown"):
        for how in (APPEND, SUBTRACT, DELETE):
            alter(s, topic, (key, how, "1"))


@case
def the_offsets_topic(s: Session) -> None:
    describe(s, (TOPIC, "__consumer_offsets"))


@case
def values_of_every_key(s: Session) -> None:
    """Validating a new topic shows both whether a value is accepted and how it is spelt."""

    def outcomes(reply: Struct) -> object:
        return {
            each.name.removeprefix(s.prefix): each.error_code
            or [config.value for config in each.configs if config.config_source == OWN_VALUE]
            for each in reply.topics
        }

    described = s.quiet("DescribeConfigs", resources=[asking((TOPIC, s.topic().name))])
    for config in sorted(described.results[0].configs, key=lambda each: each.name):
        if config.name in TRUNKLINE_KEYS:
            continue
        topics = [
            {
                "name": s.name(f"{config.name}-{number}"),
                "num_partitions": 1,
                "replication_factor": 1,
                "configs": [{"name": config.name, "value": text}],
            }
            for number, text in enumerate(TEXTS[config.config_type])
        ]
        s.call("CreateTopics", view=outcomes, topics=topics, validate_only=True, timeout_ms=30_000)

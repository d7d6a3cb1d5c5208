"""The configs of brokers and loggers."""

from ...case import alone, case, each_version
from ...session import Session
from .configuring import (
    APPEND,
    BROKER,
    DELETE,
    LOGGER,
    SET,
    TOPIC,
    WHOLE,
    Edit,
    alter,
    change,
    describe,
    node,
    send,
)

# Nothing that another case shows depends on these.
KEY, TOPIC_KEY = "log.segment.delete.delay.ms", "file.delete.delay.ms"
THROTTLE = "leader.replication.throttled.rate"


@each_version("DescribeConfigs")
def keys_that_tools_read(s: Session, version: int) -> None:
    keys = [
        "auto.create.topics.enable",
        "compression.type",
        "default.replication.factor",
        "delete.topic.enable",
        "log.cleanup.policy",
        "log.message.timestamp.type",
        "message.max.bytes",
        "num.io.threads",
        "num.partitions",
        "offsets.topic.num.partitions",
        "producer.id.expiration.ms",
        "transaction.max.timeout.ms",
    ]
    describe(s, (BROKER, str(node(s))), *keys, version=version)


@case
@alone
def layers(s: Session) -> None:
    cluster, own, topic = (BROKER, ""), (BROKER, str(node(s))), (TOPIC, s.topic().name)
    for resource, how, value in [
        (cluster, SET, "61000"),
        (own, SET, "62000"),
        (cluster, DELETE, None),
        (own, DELETE, None),
    ]:
        alter(s, resource, *((key, how, value) for key in (KEY, THROTTLE, "plugin.secret")))
        describe(s, cluster, KEY, THROTTLE, "plugin.secret")
        describe(s, own, KEY, THROTTLE, "plugin.secret")
        describe(s, topic, TOPIC_KEY)
    for how in (SET, DELETE):
        alter(s, own, ("log.roll.jitter.ms", how, "5"))
        describe(s, own, "log.roll.jitter.ms", "log.roll.jitter.hours", "log.retention.hours")
        describe(s, topic, "segment.jitter.ms")
    for edits in ([(KEY, SET, "63000")], []):
        send(s, WHOLE, None, change(own, *edits))
        describe(s, own, KEY)


@case
def validation(s: Session) -> None:
    edits: list[Edit] = [
        ("log.retention.ms", SET, "1000"),
        ("log.retention.ms", SET, "0"),
        ("log.retention.ms", SET, "soon"),
        ("log.retention.ms", APPEND, "1"),
        ("log.retention.hours", SET, "1"),
        ("log.cleanup.policy", APPEND, "compact"),
        ("log.cleanup.policy", SET, "other"),
        ("message.max.bytes", SET, "-1"),
        ("num.partitions", SET, "3"),
        ("num.partitions", DELETE, None),
        ("log.dirs", SET, "/elsewhere"),
        ("socket.send.buffer.bytes", SET, "1"),
        ("producer.id.expiration.ms", SET, "1000"),
        ("group.consumer.assignment.interval.ms", SET, "500"),
        ("group.consumer.assignment.interval.ms", SET, "15001"),
    ]
    for name in ("", str(node(s))):
        for edit in edits:
            alter(s, (BROKER, name), edit, dry=True)


@case
def loggers(s: Session) -> None:
    own = (LOGGER, str(node(s)))
    for edit in [
        ("root", SET, "DEBUG"),
        ("root", SET, "debug"),
        ("root", DELETE, None),
        ("root", APPEND, "DEBUG"),
        ("no.such.logger", SET, "DEBUG"),
        ("no.such.logger", DELETE, None),
    ]:
        alter(s, own, edit, dry=True)
    for name in ("", "77"):
        alter(s, (LOGGER, name), ("root", SET, "DEBUG"), dry=True)
    send(s, WHOLE, None, change(own, ("root", SET, "DEBUG")), dry=True)

"""The configs of groups and metrics subscriptions, and ListConfigResources."""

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
    alter,
    change,
    describe,
    send,
)

RESET, ISOLATION = "share.auto.offset.reset", "share.isolation.level"


@each_version("DescribeConfigs")
def every_key(s: Session, version: int) -> None:
    group = (GROUP, s.name("group"))
    describe(s, group, version=version)
    alter(s, group, (RESET, SET, "earliest"), ("consumer.session.timeout.ms", SET, "50000"))
    describe(s, group, RESET, "consumer.session.timeout.ms", version=version)


@case
def changes(s: Session) -> None:
    group = (GROUP, s.name("group"))
    for api, edit in [
        (INCREMENTAL, (RESET, SET, "by_duration:PT1H")),
        (INCREMENTAL, (ISOLATION, SET, "read_committed")),
        (INCREMENTAL, (RESET, DELETE, None)),
        (WHOLE, (RESET, SET, "earliest")),
    ]:
        send(s, api, None, change(group, edit))
        describe(s, group, RESET, ISOLATION)
    alter(s, group, (RESET, APPEND, "latest"))
    alter(s, group, ("streams.rack.aware.assignment.tags", APPEND, "zone"))
    alter(s, group, ("unknown", DELETE, None))
    alter(s, (GROUP, ""), (RESET, SET, "latest"))


@case
def values(s: Session) -> None:
    durations = ["P1D", "pt0.5s", "PT1H-30M", "-PT1H", "P", "PT", "P1Y", "1h", ""]
    for key, texts in {
        "unknown": ["1"],
        RESET: ["none", "EARLIEST", "by_duration", *(f"by_duration:{each}" for each in durations)],
        ISOLATION: ["read_uncommitted", "READ_COMMITTED", ""],
        "consumer.session.timeout.ms": ["0", "60000", "60001", "x"],
        "consumer.heartbeat.interval.ms": ["0", "15000", "15001"],
        "consumer.assignment.interval.ms": ["-1", "0", "15001"],
        "share.session.timeout.ms": ["0", "60000", "60001"],
        "share.record.lock.duration.ms": ["999", "60000", "60001"],
        "share.delivery.count.limit": ["1", "2", "10", "11"],
        "share.partition.max.record.locks": ["99", "100", "4000", "4001"],
        "share.renew.acknowledge.enable": ["FALSE", "no"],
    }.items():
        for text in texts:
            alter(s, (GROUP, s.name("group")), (key, SET, text), dry=True)


@case
def subscriptions(s: Session) -> None:
    subscription = (CLIENT_METRICS, s.name("metrics"))
    describe(s, subscription)
    for edit in [
        ("interval.ms", SET, "1000"),
        ("metrics", APPEND, "a,b"),
        ("metrics", SUBTRACT, "a"),
        ("match", SET, "client_id=a.*"),
        ("interval.ms", SET, "99"),
        ("interval.ms", SET, "x"),
        ("interval.ms", APPEND, "1"),
        ("match", SET, "colour=red"),
        ("match", SET, "client_id=("),
        ("unknown", SET, "1"),
    ]:
        alter(s, subscription, edit)
    describe(s, subscription)
    alter(s, (CLIENT_METRICS, ""), ("interval.ms", SET, "1000"))


@each_version("ListConfigResources")
def listing(s: Session, version: int) -> None:
    def own(reply: Struct) -> Struct:
        reply["config_resources"] = [
            each
            for each in reply.config_resources
            if each.resource_name.startswith(s.prefix) or each.resource_name.isdigit()
        ]
        return reply

    s.topic()
    group, subscription = (GROUP, s.name("group")), (CLIENT_METRICS, s.name("metrics"))
    for how in (SET, DELETE):
        alter(s, group, (RESET, how, "earliest"))
        alter(s, subscription, ("interval.ms", how, "1000"))
        for kinds in ([], [TOPIC, TOPIC], [BROKER, LOGGER], [GROUP, CLIENT_METRICS], [TOPIC, 77]):
            s.call("ListConfigResources", version, view=own, resource_types=kinds)

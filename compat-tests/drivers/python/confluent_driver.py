"""Lets the suite steer confluent-kafka: confluent_driver.py HOST:PORT."""

import time
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, ConfigResource, NewPartitions, NewTopic, ResourceType

from line_protocol import (
    EARLIEST,
    FETCH_WAIT_MS,
    HEARTBEAT_MS,
    WHOLE_LINGER_MS,
    Request,
    send_arguments,
    serve,
)

TIMEOUT_S = 60
REFUSALS = (KafkaError._AUTHENTICATION, KafkaError._SSL)


def connection(r: Request) -> dict[str, Any]:
    if not r.access:
        return {"bootstrap.servers": r.bootstrap}
    settings: dict[str, Any] = dict(r.access["librdkafka"])
    if path := r.access["token_file"]:
        settings["oauth_cb"] = lambda _: (Path(path).read_text(), time.time() + 3600)
    return settings


def produce(r: Request) -> list[int]:
    producer = Producer(
        {
            **connection(r),
            "acks": r.acks,
            "enable.idempotence": r.idempotent,
            "compression.type": r.codec,
        }
        | ({"linger.ms": WHOLE_LINGER_MS} if r.whole else {})
    )
    if r.whole:
        # Records that wait for metadata reach their partition one by one, during the flush.
        producer.list_topics(r.topic, TIMEOUT_S)
    reports: list[Any] = []

    def delivered(index: int, _error: object, message: object) -> None:
        reports[index] = message

    for batch in r.batches:
        for record in batch:
            on_delivery = partial(delivered, len(reports))
            reports.append(None)
            producer.produce(
                r.topic,
                timestamp=record["timestamp"],
                on_delivery=on_delivery,
                **send_arguments(record),
            )
        producer.flush()
    for report in reports:
        if report.error():
            raise KafkaException(report.error())
    return [report.offset() for report in reports]


def transact(r: Request) -> None:
    producer = Producer(
        {
            **connection(r),
            "transactional.id": r.transactional_id,
            "transaction.timeout.ms": r.timeout_ms,
        }
    )
    producer.init_transactions(TIMEOUT_S)
    for step in r.steps:
        match step["do"]:
            case "begin":
                producer.begin_transaction()
            case "send":
                # A record that fails makes the commit fail.
                for record in step["records"]:
                    arguments = send_arguments(record)
                    producer.produce(r.topic, timestamp=record["timestamp"], **arguments)
                producer.flush()
            case "offset":
                with consumer(r, {}) as client:
                    offsets = [TopicPartition(r.source, 0, step["offset"])]
                    producer.send_offsets_to_transaction(offsets, client.consumer_group_metadata())
            case "hold":
                r.hold()
            case "commit":
                producer.commit_transaction()
            case "abort":
                producer.abort_transaction()


def consumer(r: Request, settings: dict[str, Any]) -> closing[Consumer]:
    defaults = {
        **connection(r),
        "group.id": r.group or r.topic,  # Required even when no group is joined.
        "enable.auto.commit": False,
        "fetch.wait.max.ms": FETCH_WAIT_MS,
    }
    return closing(Consumer(defaults | settings))


def poll(r: Request, client: Consumer) -> None:
    while not r.stopped:
        if (message := client.poll(0.1)) is None:
            continue
        if message.error():
            raise KafkaException(message.error())
        record = {
            "topic": message.topic(),
            "partition": message.partition(),
            "offset": message.offset(),
            "timestamp": message.timestamp()[1],
            "key": message.key(),
            "value": message.value(),
            "headers": message.headers(),
        }
        r.emit("record", record)
        if r.group:
            client.commit(message=message, asynchronous=False)


def read(r: Request) -> None:
    with consumer(r, {"isolation.level": r.isolation}) as client:
        client.assign([TopicPartition(r.topic, r.partition, r.offset)])
        poll(r, client)


def join(r: Request) -> None:
    settings = {"auto.offset.reset": "earliest", "group.protocol": r.protocol}
    if r.protocol == "classic":
        settings |= {
            "session.timeout.ms": r.session_ms,
            "heartbeat.interval.ms": HEARTBEAT_MS,
            "partition.assignment.strategy": "cooperative-sticky" if r.cooperative else "range",
        }
    if r.instance:
        settings["group.instance.id"] = r.instance
    with consumer(r, settings) as client:
        client.subscribe(
            [r.pattern] if r.pattern else r.topics,
            on_assign=lambda _, changed: r.emit_partitions("assigned", changed),
            on_revoke=lambda _, changed: r.emit_partitions("revoked", changed),
        )
        poll(r, client)


def offset_at(r: Request) -> int:
    with consumer(r, {}) as client:
        if r.timestamp < 0:
            low, high = client.get_watermark_offsets(
                TopicPartition(r.topic, r.partition), TIMEOUT_S
            )
            return low if r.timestamp == EARLIEST else high
        wanted = TopicPartition(r.topic, r.partition, r.timestamp)
        return client.offsets_for_times([wanted], TIMEOUT_S)[0].offset


def list_topics(r: Request) -> list[str]:
    """Fails as soon as the client is refused. Left to itself, it would try for ever."""
    errors: list[KafkaError] = []
    settings: dict[str, Any] = connection(r) | {"error_cb": errors.append}
    admin = AdminClient(settings)
    while True:
        with suppress(KafkaException):
            return list(admin.list_topics(timeout=2).topics)
        admin.poll(0)
        if refusals := [
            each for each in errors if each.code() in REFUSALS or "SSL alert" in each.str()
        ]:
            raise KafkaException(refusals[0])


def administer(r: Request) -> object:
    admin = AdminClient(connection(r))
    match r.op:
        case "create_topic":
            topic = NewTopic(r.topic, r.partitions, config=r.configs)
            return admin.create_topics([topic])[r.topic].result()
        case "partition_count":
            return len(admin.list_topics(r.topic, TIMEOUT_S).topics[r.topic].partitions)
        case "topic_configs":
            resource = ConfigResource(ResourceType.TOPIC, r.topic)
            entries = admin.describe_configs([resource])[resource].result()
            return {name: entry.value for name, entry in entries.items()}
        case "grow_topic":
            return admin.create_partitions([NewPartitions(r.topic, r.partitions)])[r.topic].result()
        case "delete_topic":
            return admin.delete_topics([r.topic])[r.topic].result()
        case "list_groups":
            return [group.group_id for group in admin.list_consumer_groups().result().valid]
        case "describe_group":
            group = admin.describe_consumer_groups([r.group])[r.group].result()
            return {"state": group.state.name.title(), "members": len(group.members)}
    raise NotImplementedError(r.op)


OPERATIONS = {
    each.__name__: each for each in (produce, transact, read, join, offset_at, list_topics)
}
serve(lambda r: OPERATIONS.get(r.op, administer)(r))

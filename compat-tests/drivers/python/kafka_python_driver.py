"""Lets the suite steer kafka-python: kafka_python_driver.py HOST:PORT."""

import logging
from collections.abc import Iterable
from contextlib import closing, suppress
from typing import Any

from kafka import (
    ConsumerRebalanceListener,
    KafkaAdminClient,
    KafkaConsumer,
    KafkaProducer,
    OffsetAndMetadata,
    TopicPartition,
)
from kafka.admin import ConfigResource
from kafka.coordinator.assignors.cooperative_sticky import CooperativeStickyAssignor
from kafka.coordinator.assignors.range import RangePartitionAssignor
from kafka.errors import KafkaConnectionError

from line_protocol import (
    EARLIEST,
    FETCH_WAIT_MS,
    HEARTBEAT_MS,
    LATEST,
    WHOLE_LINGER_MS,
    Request,
    send_arguments,
    serve,
)


def produce(r: Request) -> list[int]:
    producer = KafkaProducer(
        bootstrap_servers=r.bootstrap,
        acks=r.acks,
        enable_idempotence=r.idempotent,
        compression_type=None if r.codec == "none" else r.codec,
        **({"linger_ms": WHOLE_LINGER_MS} if r.whole else {}),
    )
    with closing(producer):
        sent = []
        for batch in r.batches:
            for record in batch:
                arguments = send_arguments(record)
                sent.append(producer.send(r.topic, timestamp_ms=record["timestamp"], **arguments))
            producer.flush()
        return [acknowledgement.get().offset for acknowledgement in sent]


def transact(r: Request) -> None:
    producer = KafkaProducer(
        bootstrap_servers=r.bootstrap,
        transactional_id=r.transactional_id,
        transaction_timeout_ms=r.timeout_ms,
    )
    with closing(producer):
        producer.init_transactions()
        for step in r.steps:
            match step["do"]:
                case "begin":
                    producer.begin_transaction()
                case "send":
                    for sent in [
                        producer.send(r.topic, timestamp_ms=x["timestamp"], **send_arguments(x))
                        for x in step["records"]
                    ]:
                        sent.get()
                case "offset":
                    offset = OffsetAndMetadata(step["offset"], "", -1)
                    offsets = {TopicPartition(r.source, 0): offset}
                    producer.send_offsets_to_transaction(offsets, r.group)
                case "hold":
                    r.hold()
                case "commit":
                    producer.commit_transaction()
                case "abort":
                    producer.abort_transaction()


def consumer(r: Request, **settings: Any) -> closing[KafkaConsumer]:
    return closing(
        KafkaConsumer(
            bootstrap_servers=r.bootstrap,
            enable_auto_commit=False,
            fetch_max_wait_ms=FETCH_WAIT_MS,
            **settings,
        )
    )


def poll(r: Request, client: KafkaConsumer) -> None:
    has_uncommitted = False
    while not r.stopped:
        # While no broker listens, a search for the coordinator leaves the retry to its caller.
        with suppress(KafkaConnectionError):
            for records in client.poll(timeout_ms=1000).values():
                has_uncommitted = True
                for record in records:
                    r.emit_record(record)
            if r.group and has_uncommitted:
                client.commit()
                has_uncommitted = False


def read(r: Request) -> None:
    partition = TopicPartition(r.topic, r.partition)
    with consumer(r, isolation_level=r.isolation) as client:
        client.assign([partition])
        client.seek(partition, r.offset)
        poll(r, client)


def join(r: Request) -> None:
    class Listener(ConsumerRebalanceListener):  # type: ignore[misc]
        def on_partitions_assigned(self, assigned: Iterable[TopicPartition]) -> None:
            r.emit_partitions("assigned", assigned)

        def on_partitions_revoked(self, revoked: Iterable[TopicPartition]) -> None:
            r.emit_partitions("revoked", revoked)

    assignor = CooperativeStickyAssignor if r.cooperative else RangePartitionAssignor
    with consumer(
        r,
        group_id=r.group,
        group_instance_id=r.instance,
        auto_offset_reset="earliest",
        session_timeout_ms=r.session_ms,
        heartbeat_interval_ms=HEARTBEAT_MS,
        partition_assignment_strategy=[assignor],
    ) as client:
        client.subscribe(r.topics, listener=Listener())
        # A leader that joins before it has metadata assigns nothing, and may never notice.
        for topic in r.topics:
            client.partitions_for_topic(topic)
        poll(r, client)


def offset_at(r: Request) -> object:
    partition = TopicPartition(r.topic, r.partition)
    with consumer(r) as client:
        if r.timestamp == EARLIEST:
            return client.beginning_offsets([partition])[partition]
        if r.timestamp == LATEST:
            return client.end_offsets([partition])[partition]
        found = client.offsets_for_times({partition: r.timestamp})[partition]
        return found.offset if found else -1


def administer(r: Request) -> object:
    with closing(KafkaAdminClient(bootstrap_servers=r.bootstrap)) as admin:
        match r.op:
            case "create_topic":
                admin.create_topics(
                    {r.topic: {"num_partitions": r.partitions, "configs": r.configs}}
                )
            case "list_topics":
                return admin.list_topics()
            case "partition_count":
                return len(admin.describe_topics([r.topic])[0]["partitions"])
            case "topic_configs":
                resource = ConfigResource("topic", r.topic)
                entries = admin.describe_configs([resource], config_filter="all")["topic"][r.topic]
                return {name: entry["value"] for name, entry in entries.items()}
            case "grow_topic":
                admin.create_partitions({r.topic: r.partitions})
            case "delete_topic":
                admin.delete_topics([r.topic])
            case "list_groups":
                return [group["group_id"] for group in admin.list_groups()]
            case "describe_group":
                group = admin.describe_groups([r.group])[r.group]
                return {"state": group["group_state"], "members": len(group["members"])}
            case _:
                raise NotImplementedError(r.op)
    return None


OPERATIONS = {each.__name__: each for each in (produce, transact, read, join, offset_at)}
logging.basicConfig()
serve(lambda r: OPERATIONS.get(r.op, administer)(r))

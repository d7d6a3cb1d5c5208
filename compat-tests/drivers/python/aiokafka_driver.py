"""Lets the suite steer aiokafka: aiokafka_driver.py HOST:PORT."""

import asyncio
from collections.abc import Iterable
from typing import Any

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, ConsumerRebalanceListener, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient, NewPartitions, NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.errors import for_code

from line_protocol import (
    EARLIEST,
    FETCH_WAIT_MS,
    HEARTBEAT_MS,
    LATEST,
    Request,
    send_arguments,
    serve,
)


async def produce(r: Request) -> list[int]:
    async with AIOKafkaProducer(
        bootstrap_servers=r.bootstrap,
        acks=r.acks,
        enable_idempotence=r.idempotent,
        compression_type=None if r.codec == "none" else r.codec,
    ) as producer:
        sent = []
        for batch in r.batches:
            for record in batch:
                timestamp, arguments = record["timestamp"], send_arguments(record)
                sent.append(await producer.send(r.topic, timestamp_ms=timestamp, **arguments))
            await producer.flush()
        return [reply.offset if reply else -1 for reply in await asyncio.gather(*sent)]


async def transact(r: Request) -> None:
    async with AIOKafkaProducer(
        bootstrap_servers=r.bootstrap,
        transactional_id=r.transactional_id,
        transaction_timeout_ms=r.timeout_ms,
    ) as producer:
        for step in r.steps:
            match step["do"]:
                case "begin":
                    await producer.begin_transaction()
                case "send":
                    sent = []
                    for record in step["records"]:
                        arguments = send_arguments(record) | {"timestamp_ms": record["timestamp"]}
                        sent.append(await producer.send(r.topic, **arguments))
                    await asyncio.gather(*sent)
                case "offset":
                    offsets = {TopicPartition(r.source, 0): step["offset"]}
                    await producer.send_offsets_to_transaction(offsets, r.group)
                case "hold":
                    await asyncio.to_thread(r.hold)
                case "commit":
                    await producer.commit_transaction()
                case "abort":
                    await producer.abort_transaction()


def consumer(r: Request, **settings: Any) -> AIOKafkaConsumer:
    return AIOKafkaConsumer(
        bootstrap_servers=r.bootstrap,
        enable_auto_commit=False,
        fetch_max_wait_ms=FETCH_WAIT_MS,
        **settings,
    )


async def poll(r: Request, client: AIOKafkaConsumer) -> None:
    while not r.stopped:
        fetched = await client.getmany(timeout_ms=100)
        for records in fetched.values():
            for record in records:
                r.emit_record(record)
        if r.group and fetched:
            await client.commit()


async def read(r: Request) -> None:
    partition = TopicPartition(r.topic, r.partition)
    async with consumer(r, isolation_level=r.isolation) as client:
        client.assign([partition])
        client.seek(partition, r.offset)
        await poll(r, client)


async def join(r: Request) -> None:
    class Listener(ConsumerRebalanceListener):  # type: ignore[misc]
        def on_partitions_assigned(self, assigned: Iterable[TopicPartition]) -> None:
            r.emit_partitions("assigned", assigned)

        def on_partitions_revoked(self, revoked: Iterable[TopicPartition]) -> None:
            r.emit_partitions("revoked", revoked)

    async with consumer(
        r,
        group_id=r.group,
        group_instance_id=r.instance,
        auto_offset_reset="earliest",
        session_timeout_ms=r.session_ms,
        heartbeat_interval_ms=HEARTBEAT_MS,
    ) as client:
        client.subscribe(r.topics, listener=Listener())
        await poll(r, client)


async def offset_at(r: Request) -> object:
    partition = TopicPartition(r.topic, r.partition)
    async with consumer(r) as client:
        if r.timestamp == EARLIEST:
            return (await client.beginning_offsets([partition]))[partition]
        if r.timestamp == LATEST:
            return (await client.end_offsets([partition]))[partition]
        found = (await client.offsets_for_times({partition: r.timestamp}))[partition]
        return found.offset if found else -1


def raise_errors(results: Iterable[tuple[Any, ...]]) -> None:
    """The admin client hands back raw replies."""
    for topic, code, *_ in results:
        if code:
            raise for_code(code)(topic)


async def administer(r: Request) -> object:
    admin = AIOKafkaAdminClient(bootstrap_servers=r.bootstrap)
    try:
        await admin.start()
        match r.op:
            case "create_topic":
                topic = NewTopic(r.topic, r.partitions, 1, topic_configs=r.configs)
                raise_errors((await admin.create_topics([topic])).topic_errors)
            case "list_topics":
                return await admin.list_topics()
            case "partition_count":
                return len((await admin.describe_topics([r.topic]))[0]["partitions"])
            case "topic_configs":
                resource = ConfigResource(ConfigResourceType.TOPIC, r.topic)
                (reply,) = await admin.describe_configs([resource])
                entries = reply.to_object()["resources"][0]["config_entries"]
                return {entry["config_names"]: entry["config_value"] for entry in entries}
            case "grow_topic":
                await admin.create_partitions({r.topic: NewPartitions(r.partitions)})
            case "delete_topic":
                raise_errors((await admin.delete_topics([r.topic])).topic_error_codes)
            case "list_groups":
                return [name for name, *_ in await admin.list_consumer_groups()]
            case "describe_group":
                (reply,) = await admin.describe_consumer_groups([r.group])
                group = reply.to_object()["groups"][0]
                return {"state": group["state"], "members": len(group["members"])}
            case _:
                raise NotImplementedError(r.op)
    finally:
        await admin.close()
    return None


OPERATIONS = {each.__name__: each for each in (produce, transact, read, join, offset_at)}
serve(lambda r: asyncio.run(OPERATIONS.get(r.op, administer)(r)))

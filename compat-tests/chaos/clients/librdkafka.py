"""Sessions of librdkafka: librdkafka.py BOOTSTRAP. The calls are described in ../README.md."""

import json
import os
import sys
import threading
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from confluent_kafka import Consumer, KafkaException, Message, Producer, TopicPartition

Json = dict[str, Any]
TIMEOUT_S = 10
POLL_RECORDS = 500


def partitions(places: list[Json]) -> list[TopicPartition]:
    return [TopicPartition(each["topic"], each["partition"], each["offset"]) for each in places]


def checked(results: list[TopicPartition]) -> list[TopicPartition]:
    for each in results:
        if each.error:
            raise KafkaException(each.error)
    return results


class Session:
    producer: Producer
    consumer: Consumer

    def __init__(self) -> None:
        self._polled: list[Json] = []

    def open(self, call: Json) -> None:
        shared = {
            "bootstrap.servers": sys.argv[1],
            "socket.timeout.ms": call["request_timeout_ms"],
            "reconnect.backoff.max.ms": call["backoff_ms"],
            "retry.backoff.max.ms": call["backoff_ms"],
            "enable.metrics.push": False,
            # Starting over from the bootstrap address drops the group's coordinator, for which
            # send_offsets_to_transaction then waits for ever, with no request on its way.
            "metadata.recovery.strategy": "none",
        }
        if call["producer"]:
            self._open_producer(dict(shared), call["producer"])
        if call["consumer"]:
            self._open_consumer(dict(shared), call["consumer"])

    def _open_producer(self, settings: Json, wanted: Json) -> None:
        settings |= {
            "enable.idempotence": wanted["idempotent"],
            "compression.type": wanted["codec"],
            # Small batches, so that one call has several requests in flight.
            "batch.num.messages": 3,
        }
        if wanted["transactional_id"]:
            settings["transactional.id"] = wanted["transactional_id"]
            settings["transaction.timeout.ms"] = wanted["transaction_timeout_ms"]
        else:
            # Giving up on one record starts a new epoch, in which others may be written again.
            settings["message.timeout.ms"] = 0
        self.producer = Producer(settings)
        if wanted["transactional_id"]:
            self.producer.init_transactions(TIMEOUT_S)

    def _open_consumer(self, settings: Json, wanted: Json) -> None:
        settings |= {
            "group.id": wanted["group"] or "unused",  # Required even when no group is joined.
            "isolation.level": wanted["isolation"],
            "enable.auto.commit": False,
            "auto.offset.reset": "earliest" if wanted["group"] else "error",
            "check.crcs": True,
        }
        if not wanted["group"]:
            self.consumer = Consumer(settings)
            self.consumer.assign(partitions(wanted["positions"]))
            return
        settings["group.protocol"] = wanted["protocol"]
        settings["max.poll.interval.ms"] = wanted["rebalance_timeout_ms"]
        if wanted["protocol"] == "classic":
            settings["session.timeout.ms"] = wanted["session_timeout_ms"]
            settings["heartbeat.interval.ms"] = wanted["heartbeat_ms"]
            settings["partition.assignment.strategy"] = "range"
        self.consumer = Consumer(settings)
        self.consumer.subscribe(wanted["topics"], on_revoke=self._forget, on_lost=self._forget)

    def _forget(self, _consumer: Consumer, revoked: list[TopicPartition]) -> None:
        """What a poll gathered before it lost a partition is the next owner's to process."""
        gone = {(each.topic, each.partition) for each in revoked}
        self._polled = [r for r in self._polled if (r["topic"], r["partition"]) not in gone]

    def send(self, call: Json) -> list[int | str]:
        results: list[int | str] = ["not reported"] * len(call["records"])

        def report(index: int, error: object, message: Message) -> None:
            offset = message.offset()
            results[index] = str(error) if error else -1 if offset is None else offset

        for index, each in enumerate(call["records"]):
            delay_ms = each["delay_ms"]
            self.producer.produce(
                each["topic"],
                each["value"],
                each["key"],
                each["partition"],
                on_delivery=partial(report, index),
                headers={} if delay_ms is None else {"delay-ms": str(delay_ms)},
            )
        self.producer.flush()
        return results

    def begin(self, _call: Json) -> None:
        self.producer.begin_transaction()

    def end(self, call: Json) -> bool:
        if call["offsets"]:
            offsets, member = partitions(call["offsets"]), self.consumer.consumer_group_metadata()
            self.producer.send_offsets_to_transaction(offsets, member, TIMEOUT_S)
        if call["commit"]:
            self.producer.commit_transaction(TIMEOUT_S)
            return True
        self.producer.abort_transaction(TIMEOUT_S)
        for position in partitions(call["rewind"]):
            self.consumer.seek(position)
        return False

    def poll(self, call: Json) -> list[Json]:
        self._polled, wait_s = [], call["wait_ms"] / 1000
        while len(self._polled) < POLL_RECORDS:
            if (message := self.consumer.poll(wait_s)) is None:
                break
            if message.error():
                raise KafkaException(message.error())
            fields = ("topic", "partition", "offset", "key", "value")
            self._polled.append({name: getattr(message, name)() for name in fields})
            wait_s = 0
        return self._polled

    def commit(self, call: Json) -> None:
        checked(self.consumer.commit(offsets=partitions(call["offsets"]), asynchronous=False))

    def committed(self, call: Json) -> list[Json]:
        asked = [TopicPartition(each["topic"], each["partition"]) for each in call["offsets"]]
        return [
            {"topic": each.topic, "partition": each.partition, "offset": max(each.offset, -1)}
            for each in checked(self.consumer.committed(asked, TIMEOUT_S))
        ]

    def close(self, call: Json) -> None:
        del sessions[call["session"]]
        if hasattr(self, "producer"):
            self.producer.purge()
            del self.producer
        if hasattr(self, "consumer"):
            self.consumer.close()


def answer(call: Json) -> None:
    try:
        reply = {"result": getattr(sessions[call["session"]], call["op"])(call)}
    except Exception as error:  # noqa: BLE001 - the history takes every failure
        reply = {"error": repr(error)}
    with output:
        print(json.dumps(reply | {"id": call["id"]}, default=bytes.decode), flush=True)


sessions: defaultdict[int, Session] = defaultdict(Session)
output = threading.Lock()
threads = ThreadPoolExecutor(100)
for line in sys.stdin:
    threads.submit(answer, json.loads(line))
os._exit(0)

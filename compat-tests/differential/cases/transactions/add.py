"""AddPartitionsToTxn and AddOffsetsToTxn."""

from ...case import each_version
from ...data import missing_topic
from ...producer import Producer, inspect
from ...session import Session
from .states import STRANGER, every_state, impostors

FROM_BROKERS = 4


@each_version("AddPartitionsToTxn")
def partitions_in_every_state(s: Session, version: int) -> None:
    topic = s.topic(3)
    for producer in every_state(s, topic):
        for wrong in impostors(producer):
            producer.add(topic, 1, version=version, **wrong)
        producer.describe()
        producer.add(topic, 1, 2, version=version)
        producer.add(topic, 1, version=version)
        producer.describe()
        producer.end(True)
    inspect(s, topic)


@each_version("AddPartitionsToTxn")
def wrong_partitions(s: Session, version: int) -> None:
    topic, producer = s.topic(), Producer(s, is_old=True).init()
    producer.add(topic, 0, 1, -1, version=version)
    producer.add(missing_topic(s), version=version)
    producer.add(missing_topic(s), version=version, producer_id=STRANGER)
    for name in ("", s.name("unknown")):
        producer.add(topic, version=version, transactional_id=name)
    producer.describe()
    producer.add(topic, 0, 0, version=version)
    producer.describe()


@each_version("AddPartitionsToTxn")
def no_partitions(s: Session, version: int) -> None:
    topic, producer = s.topic(), Producer(s, is_old=True).init()
    producer.add(topic, version=version, topics=[])
    producer.describe()
    producer.add(topic, version=version, topics=[{"name": topic.name, "partitions": []}])
    producer.end(True)


@each_version("AddPartitionsToTxn", since=FROM_BROKERS)
def verifying_in_every_state(s: Session, version: int) -> None:
    topic = s.topic(2)
    for producer in every_state(s, topic):
        producer.add(topic, 0, 1, version=version, verify_only=True)
        for wrong in impostors(producer):
            producer.add(topic, version=version, verify_only=True, **wrong)
        producer.describe()
    producer.add(topic, version=version, verify_only=True, transactional_id=s.name("unknown"))
    producer.add(topic, 0, 2, version=version, verify_only=True)


@each_version("AddPartitionsToTxn", since=FROM_BROKERS)
def several_transactions_at_once(s: Session, version: int) -> None:
    topic = s.topic()
    producers = [Producer(s, label).init() for label in "abc"]
    transactions = [
        {
            "transactional_id": producer.name,
            "producer_id": producer.id,
            "producer_epoch": epoch,
            "topics": [{"name": topic.name, "partitions": [partition]}],
        }
        for producer, epoch, partition in zip(producers, (0, 9, 0), (0, 0, 4), strict=True)
    ]
    s.call("AddPartitionsToTxn", version, transactions=transactions)
    for producer in producers:
        producer.describe()


@each_version("AddOffsetsToTxn")
def offsets_in_every_state(s: Session, version: int) -> None:
    group = s.name("group")
    for producer in every_state(s, s.topic()):
        for wrong in impostors(producer):
            producer.add_offsets(group, version, **wrong)
        producer.add_offsets(group, version)
        producer.add_offsets(group, version)
        producer.describe()
        producer.end(True)
    for name in ("", s.name("unknown")):
        producer.add_offsets(group, version, transactional_id=name)
    producer.add_offsets("", version)
    producer.describe()

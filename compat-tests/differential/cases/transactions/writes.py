"""Produce within transactions."""

from ...batches import batch
from ...case import case, each_version
from ...data import delete_topic, missing_topic, produce_request
from ...producer import OLD_PROTOCOL, Producer, inspect
from ...session import Session, settled
from .states import every_state, impostors

SERVED = 3


def started(s: Session, version: int, label: str = "txn") -> Producer:
    return Producer(s, label, is_old=version <= OLD_PROTOCOL["Produce"]).init()


@each_version("Produce", since=SERVED)
def without_adding_the_partition(s: Session, version: int) -> None:
    topic = s.topic(2)
    for producer in every_state(s, topic):
        producer.write(topic, 0, version=version)
        producer.write(topic, 1, version=version)
        producer.describe()
    inspect(s, topic)


@each_version("Produce", since=OLD_PROTOCOL["Produce"] - 1)
def impostors_in_every_state(s: Session, version: int) -> None:
    topic = s.topic(2)
    for producer in every_state(s, topic):
        for wrong in impostors(producer):
            producer.write(topic, 0, version=version, **wrong)
            producer.write(topic, 1, version=version, **wrong)
        producer.describe()
    inspect(s, topic)


@each_version("Produce", since=SERVED)
def a_fenced_producer(s: Session, version: int) -> None:
    topic, zombie = s.topic(2), started(s, version)
    data = zombie.begin(topic)
    started(s, version)
    zombie.send(topic, data, version=version)
    zombie.write(topic, 0, version=version)
    zombie.write(topic, 1, version=version)
    zombie.end(True)
    inspect(s, topic)


@each_version("Produce", since=SERVED)
def retries_before_and_after_the_end(s: Session, version: int) -> None:
    topic, producer = s.topic(), started(s, version)
    data = producer.begin(topic)
    producer.send(topic, data, version=version)
    producer.end(True)
    producer.send(topic, data, version=version)
    producer.describe()
    inspect(s, topic)


@each_version("Produce", since=SERVED)
def a_retry_within_the_next_transaction(s: Session, version: int) -> None:
    topic, producer = s.topic(), started(s, version)
    data = producer.begin(topic)
    producer.end(True)
    producer.begin(topic)
    producer.send(topic, data, version=version)
    inspect(s, topic)


@case
def a_batch_after_a_late_retry(s: Session) -> None:
    topic, producer = s.topic(), Producer(s, is_old=True).init()
    data = producer.begin(topic)
    producer.end(True)
    producer.send(topic, data)
    producer.begin(topic)


@case
def markers_under_log_append_time(s: Session) -> None:
    topic = s.topic(configs={"message.timestamp.type": "LogAppendTime"})
    producer = Producer(s).init()
    for commits in (True, False):
        producer.begin(topic)
        producer.end(commits)
    inspect(s, topic)


@each_version("Produce", since=SERVED)
def wrong_sequences(s: Session, version: int) -> None:
    topic, producer = s.topic(2), started(s, version)
    started(s, version, "other").begin(topic, 1)
    for _ in range(2):
        if producer.is_old:
            producer.add(topic, 0, 1)
        for partition, sequence in ((0, 5), (1, 5), (0, 0), (0, 9)):
            producer.write(topic, partition, version=version, base_sequence=sequence)
        producer.describe()
        producer.end(True)
    inspect(s, topic)


@each_version("Produce", since=SERVED)
def a_wrong_transactional_id(s: Session, version: int) -> None:
    topic, producer, other = s.topic(), started(s, version), started(s, version, "other")
    for _ in range(2):
        for name in (None, s.name("unknown"), other.name):
            producer.send(topic, producer.batch(topic), version=version, transactional_id=name)
        producer.begin(topic)
    inspect(s, topic)


@each_version("Produce", since=SERVED)
def a_plain_batch_within_a_transaction(s: Session, version: int) -> None:
    topic, producer = s.topic(2), started(s, version)
    producer.begin(topic)
    producer.write(topic, 0, version=version, flags=0)
    producer.write(topic, 1, version=version, flags=0)
    producer.send(topic, batch(), version=version)
    producer.end(False)
    producer.write(topic, 0, version=version, flags=0)
    inspect(s, topic)


@each_version("Produce", since=SERVED)
def a_transactional_batch_without_a_producer(s: Session, version: int) -> None:
    topic, producer = s.topic(), started(s, version)
    producer.write(topic, version=version, producer_id=-1, producer_epoch=-1, base_sequence=-1)
    inspect(s, topic)


@each_version("Produce", since=SERVED)
def several_partitions_in_one_request(s: Session, version: int) -> None:
    topic, producer = s.topic(3), started(s, version)
    producer.begin(topic, 0)
    places = [(topic, 0), (topic, 1), (topic, 3), (missing_topic(s), 0)]
    writes = [(*place, producer.batch(*place)) for place in places] + [(topic, 2, batch())]
    s.until(settled, "Produce", version, **produce_request(*writes, transactional_id=producer.name))
    producer.describe()
    inspect(s, topic)


@each_version("Produce", since=OLD_PROTOCOL["Produce"])
def a_refused_batch(s: Session, version: int) -> None:
    topic, producer = s.topic(configs={"max.message.bytes": "100"}), started(s, version)
    producer.write(topic, records=20, version=version)
    producer.describe()
    producer.end(True)
    inspect(s, topic)


@case
def a_topic_deleted_within_a_transaction(s: Session) -> None:
    kept = s.topic()
    for is_old in (True, False):
        doomed, producer = s.topic(), Producer(s, f"txn-{is_old}", is_old).init()
        producer.begin(kept)
        producer.begin(doomed)
        delete_topic(s, doomed)
        producer.describe()
        producer.end(True)
        producer.describe()
    inspect(s, kept)

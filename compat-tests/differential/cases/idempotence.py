"""Producers with an id and no transaction: sequences, retries and epochs."""

from ..case import case, each_version
from ..data import at, delete_records, fetch, missing_topic
from ..producer import Producer, describe_producers
from ..session import Session

SERVED = 3
LAST_SEQUENCE = (1 << 31) - 1


@each_version("InitProducerId")
def each_request_gets_a_new_id(s: Session, version: int) -> None:
    first = Producer(s, None).init(version)
    Producer(s, None, timeout_ms=-1).init(version)
    Producer(s, None).init(version, producer_id=first.id, producer_epoch=first.epoch)
    Producer(s, None).init(version, producer_id=first.id)
    Producer(s, None).init(version, producer_epoch=0)


@each_version("Produce", since=SERVED)
def the_last_five_batches_can_be_retried(s: Session, version: int) -> None:
    topic, producer = s.topic(), Producer(s, None).init()
    sent = [producer.write(topic, version=version) for _ in range(7)]
    for data in sent:
        producer.send(topic, data, version=version)
    fetch(s, at(topic))


@each_version("Produce", since=SERVED)
def wrong_sequences(s: Session, version: int) -> None:
    topic, producer = s.topic(2), Producer(s, None).init()
    producer.write(topic, records=3, version=version)
    for sequence, records in ((4, 1), (0, 2), (1, 2), (2, 3), (3, 1)):
        producer.write(topic, records=records, version=version, base_sequence=sequence)
    producer.write(topic, 1, version=version)
    describe_producers(s, topic)


@each_version("Produce", since=SERVED)
def a_first_batch_at_a_later_sequence(s: Session, version: int) -> None:
    topic = s.topic()
    Producer(s, None).init().write(topic, version=version, base_sequence=7)
    Producer(s, None).init().write(topic, version=version)
    Producer(s, None).init().write(topic, version=version, base_sequence=7)
    describe_producers(s, topic)


@each_version("Produce", since=SERVED)
def a_producer_raises_its_own_epoch(s: Session, version: int) -> None:
    topic, producer = s.topic(), Producer(s, None).init()
    first = producer.write(topic, version=version)
    for epoch, sequence in ((3, 2), (3, 0), (0, 2), (2, 0), (3, 2), (-1, 0)):
        producer.write(topic, version=version, producer_epoch=epoch, base_sequence=sequence)
    producer.send(topic, first, version=version)
    describe_producers(s, topic)


@case
def sequences_wrap(s: Session) -> None:
    topic = s.topic()
    Producer(s, None).init().write(topic)
    for records in (1, 3):
        producer = Producer(s, None).init()
        data = producer.write(topic, records=records, base_sequence=LAST_SEQUENCE)
        producer.send(topic, data)
        describe_producers(s, topic)
        producer.write(topic)


@case
def a_retry_keeps_its_log_append_time(s: Session) -> None:
    topic = s.topic(configs={"message.timestamp.type": "LogAppendTime"})
    producer = Producer(s, None).init()
    producer.send(topic, producer.write(topic))
    describe_producers(s, topic)


@case
def after_its_records_are_deleted(s: Session) -> None:
    topic, producer = s.topic(), Producer(s, None).init()
    data = producer.write(topic)
    delete_records(s, topic, 2)
    describe_producers(s, topic)
    producer.send(topic, data)
    producer.write(topic, base_sequence=9)
    describe_producers(s, topic)


@case
def an_id_that_was_never_given_out(s: Session) -> None:
    topic, producer = s.topic(), Producer(s, None)
    producer.write(topic, producer_id=1 << 40, producer_epoch=0)
    producer.write(topic, producer_id=1 << 41, producer_epoch=-1, base_sequence=0)
    producer.write(topic, producer_id=-5, producer_epoch=3, base_sequence=8)
    describe_producers(s, topic)
    fetch(s, at(topic))


@each_version("DescribeProducers")
def describing_what_is_missing(s: Session, version: int) -> None:
    topic = s.topic()
    for name in (topic.name, missing_topic(s).name, "no/such", ""):
        for partitions in ([0, 1, -1], [0, 0], []):
            wanted = {"name": name, "partition_indexes": partitions}
            s.call("DescribeProducers", version, topics=[wanted])
    s.call("DescribeProducers", version, topics=[])

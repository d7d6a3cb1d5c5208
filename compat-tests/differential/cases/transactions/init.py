"""InitProducerId with a transactional id."""

from ...case import each_version
from ...producer import Producer, inspect
from ...session import Session
from .states import STRANGER, every_state

WITH_EPOCH = 3


@each_version("InitProducerId")
def wrong_requests(s: Session, version: int) -> None:
    for timeout_ms in (0, -1, 900_001, 900_000):
        Producer(s, timeout_ms=timeout_ms).init(version).describe()
    Producer(s).init(version, transactional_id="")
    Producer(s).init(version, producer_id=STRANGER)
    Producer(s).init(version, producer_epoch=0)
    Producer(s, timeout_ms=1234).init(version).describe()


@each_version("InitProducerId")
def a_successor_in_every_state(s: Session, version: int) -> None:
    topic = s.topic()
    for producer in every_state(s, topic):
        producer.init(version).describe()
    inspect(s, topic)


@each_version("InitProducerId", since=WITH_EPOCH)
def a_producer_renews_its_epoch_and_retries(s: Session, version: int) -> None:
    topic = s.topic()
    for producer in every_state(s, topic):
        before = {"producer_id": producer.id, "producer_epoch": producer.epoch}
        producer.init(version, **before).describe()
        producer.init(version, **before).describe()
        producer.init(version, producer_id=producer.id, producer_epoch=producer.epoch)
        producer.init(version, **before).describe()
    inspect(s, topic)


@each_version("InitProducerId", since=WITH_EPOCH)
def a_wrong_id_or_epoch(s: Session, version: int) -> None:
    topic = s.topic()
    for label, step in (("-behind", -1), ("-ahead", 1)):
        for producer in every_state(s, topic, label):
            producer.init(version, producer_id=STRANGER, producer_epoch=producer.epoch).describe()
            producer.init(version, producer_id=producer.id, producer_epoch=producer.epoch + step)
            producer.describe()
    Producer(s, "unknown").init(version, producer_id=STRANGER, producer_epoch=5).describe()

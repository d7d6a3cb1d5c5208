"""EndTxn, and the end of a transaction that times out."""

from itertools import product

from ...case import case, each_version
from ...producer import Producer, inspect
from ...session import Session
from .states import every_state, impostors


@each_version("EndTxn")
def each_outcome_in_every_state(s: Session, version: int) -> None:
    topic = s.topic()
    for commits in (True, False):
        for producer in every_state(s, topic, f"-{commits}"):
            epoch = producer.epoch
            producer.end(commits, version)
            producer.describe()
            producer.end(commits, version, producer_epoch=epoch)
            producer.end(not commits, version, producer_epoch=epoch)
            producer.describe()
    inspect(s, topic)


@each_version("EndTxn")
def impostors_in_every_state(s: Session, version: int) -> None:
    topic = s.topic()
    for producer in every_state(s, topic):
        for wrong, commits in product(impostors(producer), (True, False)):
            producer.end(commits, version, **wrong)
        producer.describe()
    for name in ("", s.name("unknown")):
        producer.end(True, version, transactional_id=name)
    inspect(s, topic)


@each_version("EndTxn")
def one_transaction_after_another(s: Session, version: int) -> None:
    topic, producer = s.topic(2), Producer(s, is_old=version < 5).init()
    for commits in (True, False, False, True):
        producer.begin(topic, 0)
        producer.begin(topic, 1)
        producer.end(commits, version)
    inspect(s, topic)


def time_out(s: Session, is_old: bool) -> None:
    topic, producer = s.topic(), Producer(s, is_old=is_old, timeout_ms=1).init()
    # With no batch, nothing races the timeout.
    producer.add(topic, version=3 if is_old else 5)
    s.wait("the timeout", lambda: producer.state() == "CompleteAbort")
    producer.describe()
    inspect(s, topic)
    producer.write(topic)
    producer.add(topic)
    producer.add_offsets(s.name("group"))
    producer.end(True)
    stale = {"producer_id": producer.id, "producer_epoch": producer.epoch}
    producer.end(False)
    producer.describe()
    producer.init(**stale).describe()


@case
def a_timeout_under_the_old_protocol(s: Session) -> None:
    time_out(s, is_old=True)


@case
def a_timeout_under_the_new_protocol(s: Session) -> None:
    time_out(s, is_old=False)

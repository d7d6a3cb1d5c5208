"""TxnOffsetCommit, as far as it depends on the transaction."""

from ...case import each_version
from ...data import missing_topic
from ...producer import OLD_PROTOCOL, Producer, committed_offsets
from ...session import Session
from .states import every_state, impostors


def started(s: Session, version: int, group: str, label: str = "txn") -> Producer:
    producer = Producer(s, label, is_old=version <= OLD_PROTOCOL["TxnOffsetCommit"]).init()
    if producer.is_old:
        producer.add_offsets(group)
    return producer


@each_version("TxnOffsetCommit")
def hidden_until_the_commit(s: Session, version: int) -> None:
    topic, group = s.topic(), s.name("group")
    for offset, commits in ((5, False), (6, True), (7, False)):
        producer = started(s, version, group)
        producer.commit_offset(group, topic, offset, version)
        producer.describe()
        committed_offsets(s, group, topic)
        producer.end(commits)
        committed_offsets(s, group, topic)


@each_version("TxnOffsetCommit")
def without_adding_the_group(s: Session, version: int) -> None:
    topic = s.topic()
    for producer in every_state(s, topic):
        group = f"{producer.name}-group"
        producer.commit_offset(group, topic, 5, version)
        producer.describe()
        committed_offsets(s, group, topic)


@each_version("TxnOffsetCommit")
def impostors_before_and_after_a_first_offset(s: Session, version: int) -> None:
    topic, group = s.topic(), s.name("group")
    Producer(s).init().init()
    producer = started(s, version, group)
    for _ in range(2):
        for wrong in impostors(producer):
            producer.commit_offset(group, topic, 9, version, **wrong)
        producer.commit_offset(group, topic, 8, version, transactional_id=s.name("unknown"))
        producer.commit_offset(group, topic, 5, version)
    producer.end(True)
    committed_offsets(s, group, topic)


@each_version("TxnOffsetCommit")
def a_successor_aborts_the_offsets(s: Session, version: int) -> None:
    topic, group = s.topic(), s.name("group")
    zombie = started(s, version, group)
    zombie.commit_offset(group, topic, 5, version)
    started(s, version, group)
    zombie.commit_offset(group, topic, 6, version)
    committed_offsets(s, group, topic)


@each_version("TxnOffsetCommit")
def nothing_to_store(s: Session, version: int) -> None:
    topic, group = s.topic(), s.name("group")
    producer = started(s, version, group)
    producer.commit_offset(group, missing_topic(s), 5, version)
    producer.commit_offset(group, topic, 5, version, topics=[])
    producer.describe()


@each_version("TxnOffsetCommit")
def the_later_offset_wins_whichever_commits_last(s: Session, version: int) -> None:
    topic, group = s.topic(), s.name("group")
    first, second = started(s, version, group, "first"), started(s, version, group, "second")
    first.commit_offset(group, topic, 5, version)
    second.commit_offset(group, topic, 6, version)
    for producer in (second, first):
        producer.end(True)
        committed_offsets(s, group, topic)

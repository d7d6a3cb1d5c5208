"""Fetch sessions: what an incremental reply holds, and how a session ends."""

from typing import Any

from ..batches import batch
from ..case import each_version
from ..data import Fields, at, delete_records, delete_topic, fetch, missing_topic, produce
from ..session import Session, Topic

SESSIONS, TOPIC_IDS = 7, 13


class FetchSession:
    def __init__(self, s: Session, version: int, *reads: tuple[Topic, Fields]) -> None:
        self.s, self.version, self.epoch = s, version, 1
        self.id = fetch(s, *reads, version=version, session_epoch=0).session_id

    def poll(self, *reads: tuple[Topic, Fields], **fields: Any) -> None:
        usual = {"version": self.version, "session_id": self.id, "session_epoch": self.epoch}
        if not fetch(self.s, *reads, **(usual | fields)).error_code:
            self.epoch += 1

    def forget(self, topic: Topic, *partitions: int) -> None:
        gone = {"topic": topic.name, "topic_id": topic.id, "partitions": list(partitions)}
        self.poll(forgotten_topics_data=[gone])


@each_version("Fetch", since=SESSIONS)
def only_changes_are_sent(s: Session, version: int) -> None:
    topic = s.topic(3)
    session = FetchSession(s, version, at(topic, 0), at(topic, 1))
    session.poll()
    produce(s, topic, batch(3), 1)
    session.poll()
    session.poll()
    session.poll(at(topic, 1, offset=3))
    session.poll(at(topic, 2))
    delete_records(s, topic, 2, 1)
    session.poll()
    session.forget(topic, 0, 9)
    produce(s, topic, batch(), 0)
    session.poll(min_bytes=1, max_wait_ms=20)
    session.forget(topic, 1, 2)
    session.poll()


@each_version("Fetch", since=SESSIONS)
def wrong_ids_and_epochs(s: Session, version: int) -> None:
    topic = s.topic()
    session = FetchSession(s, version, at(topic))
    for epoch in (2, -5):
        session.poll(session_epoch=epoch)
    session.poll()
    session.poll(session_epoch=1)
    session.poll(at(topic), session_id=0)
    fetch(s, at(topic), version=version, session_id=12345, session_epoch=1)
    fetch(s, at(topic), version=version, session_id=12345, session_epoch=-1)
    session.poll()


@each_version("Fetch", since=SESSIONS)
def a_full_fetch_ends_the_session(s: Session, version: int) -> None:
    topic = s.topic()
    for epoch in (-1, 0):
        session = FetchSession(s, version, at(topic))
        session.poll(at(topic), session_epoch=epoch)
        session.poll(session_epoch=1)


@each_version("Fetch", since=SESSIONS)
def a_session_of_nothing(s: Session, version: int) -> None:
    FetchSession(s, version).poll(at(s.topic()))


@each_version("Fetch", since=SESSIONS)
def listing_and_forgetting_at_once(s: Session, version: int) -> None:
    topic = s.topic(2)
    session = FetchSession(s, version, at(topic, 0), at(topic, 1))
    for partition in range(2):
        produce(s, topic, batch(), partition)
        gone = {"topic": topic.name, "topic_id": topic.id, "partitions": [partition]}
        session.poll(at(topic, partition), forgotten_topics_data=[gone])


@each_version("Fetch", since=SESSIONS)
def errors_are_repeated(s: Session, version: int) -> None:
    topic = s.topic()
    session = FetchSession(s, version, at(topic, offset=2), at(topic, 1), at(missing_topic(s)))
    session.poll()
    produce(s, topic, batch(2))
    session.poll()
    session.poll()


@each_version("Fetch", since=SESSIONS)
def a_topic_made_again(s: Session, version: int) -> None:
    old = s.topic(label="again")
    session = FetchSession(s, version, at(old))
    delete_topic(s, old)
    session.poll()
    new = s.topic(label="again")
    produce(s, new, batch())
    session.poll()
    session.poll(at(new))


@each_version("Fetch", since=SESSIONS)
def partitions_take_turns_under_a_limit(s: Session, version: int) -> None:
    topic = s.topic(3)
    session = FetchSession(s, version, *(at(topic, n) for n in range(3)))
    for partition in range(3):
        produce(s, topic, batch(), partition)
    for _ in range(4):
        session.poll(max_bytes=1)


@each_version("Fetch", since=SESSIONS)
def names_and_ids_do_not_mix(s: Session, version: int) -> None:
    session = FetchSession(s, version, at(s.topic()))
    session.poll(version=TOPIC_IDS if version < TOPIC_IDS else TOPIC_IDS - 1)
    session.poll()

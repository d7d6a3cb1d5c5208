"""Share sessions: their epochs, their partitions and their end."""

from ...case import alone, case, each_version
from ...data import delete_topic, missing_topic
from ...session import Session
from .member import ACCEPT, NO_LIMITS, RELEASE, Member, partition, reading, whole, write

MAX_SESSIONS = 2000


@each_version("ShareFetch")
def epochs(s: Session, version: int) -> None:
    topic = s.topic(2)
    member = Member(s, version=version).join(topic)
    for epoch in (1, -1, 0, -2):
        member.acknowledge(share_session_epoch=epoch)
        member.fetch(partition(topic, (0, 0, ACCEPT)), share_session_epoch=epoch)
    member.fetch(whole(topic))
    for epoch in (2, -2):
        member.acknowledge(share_session_epoch=epoch)
        member.fetch(share_session_epoch=epoch)
    member.acknowledge(share_session_epoch=0)
    member.fetch()
    member.acknowledge()
    member.fetch(share_session_epoch=-1)
    member.fetch()


@each_version("ShareFetch")
def bad_senders(s: Session, version: int) -> None:
    member = Member(s, version=version)
    for member_id in (None, "", "m" * 37):
        member.fetch(member_id=member_id, share_session_epoch=0)
        member.acknowledge(member_id=member_id, share_session_epoch=1)
    member.fetch(group_id=None, share_session_epoch=0)
    member.acknowledge(group_id=None, share_session_epoch=1)


@each_version("ShareFetch")
def a_group_that_does_not_exist(s: Session, version: int) -> None:
    topic = s.topic()
    for group in ("", s.name("missing")):
        member = Member(s, s.name("a"), version)
        member.group = group
        member.fetch(whole(topic), max_wait_ms=5000)
        member.acknowledge(partition(topic, (0, 0, ACCEPT)))
        member.close()


@each_version("ShareFetch")
@alone
def sessions_run_out(s: Session, version: int) -> None:
    """Sessions of other cases may linger, so the number that fit is not compared."""
    opening = {"group_id": s.name("group"), "share_session_epoch": 0}
    opened: list[str] = []
    try:
        for member in map(str, range(MAX_SESSIONS + 1)):
            if s.quiet("ShareFetch", version, member_id=member, **opening).error_code:
                break
            opened.append(member)
        s.call("ShareFetch", version, member_id="late", **opening)
        s.call("ShareFetch", version, member_id=opened[0], **opening)
        _close(s, opened.pop())
        opened.append("late")
        s.call("ShareFetch", version, member_id="late", **opening)
    finally:
        for member in opened:
            _close(s, member)


def _close(s: Session, member: str) -> None:
    s.quiet("ShareAcknowledge", group_id=s.name("group"), member_id=member, share_session_epoch=-1)


@each_version("ShareFetch")
def partitions_come_and_go(s: Session, version: int) -> None:
    topic, member = reading(s, version, partitions=2)
    member.fetch(forgotten_topics_data=[{"topic_id": topic.id, "partitions": [1]}])
    write(s, topic, 2, index=1)
    member.fetch()
    member.take(partition(topic, index=1))
    member.fetch(forgotten_topics_data=[{"topic_id": topic.id, "partitions": [0, 1]}])
    member.fetch(partition(topic))


@each_version("ShareFetch")
def missing_partitions(s: Session, version: int) -> None:
    topic, member = reading(s, version)
    member.fetch(partition(missing_topic(s)))
    member.fetch()
    member.fetch(partition(missing_topic(s), (0, 0, ACCEPT)))
    member.acknowledge(partition(missing_topic(s), (0, 0, ACCEPT)))
    member.acknowledge(partition(missing_topic(s)))
    Member(s, "b", version).fetch(partition(topic, index=7))


@case
def acknowledging_one_partition_of_two(s: Session) -> None:
    topic, member = reading(s, sizes=[2], partitions=2)
    member.take()
    both = partition(topic, (0, 1, ACCEPT))
    both["partitions"].append({"partition_index": 1})
    member.fetch(both)


@case
def an_unknown_mode(s: Session) -> None:
    _, member = reading(s, sizes=[2])
    member.fetch(share_acquire_mode=2)
    member.fetch()


@case
def a_topic_that_the_group_has_not_taken_on(s: Session) -> None:
    _, member = reading(s)
    other = s.topic()
    member.acknowledge(partition(other, (0, 0, ACCEPT)))
    Member(s, "b").fetch(whole(other), max_wait_ms=5000)


@case
def a_topic_is_deleted(s: Session) -> None:
    topic, member = reading(s, sizes=[2])
    member.take()
    delete_topic(s, topic)
    member.fetch()
    member.acknowledge(partition(topic, (0, 1, ACCEPT)))


@case
def a_fetch_of_nothing(s: Session) -> None:
    _, member = reading(s, sizes=[2])
    member.fetch(**NO_LIMITS)
    member.fetch(max_bytes=0)
    member.fetch(max_records=0)
    member.take()


@each_version("ShareFetch")
def closing_releases_records(s: Session, version: int) -> None:
    topic, member = reading(s, version)
    heir = Member(s, "b", version).open(topic)
    write(s, topic, 4)
    member.take()
    member.fetch(partition(topic, (0, 0, ACCEPT)), share_session_epoch=-1)
    heir.take()
    heir.acknowledge(partition(topic, (1, 1, ACCEPT)), share_session_epoch=-1)
    Member(s, "c", version).take(whole(topic))


@case
def a_lost_connection_releases_records(s: Session) -> None:
    topic, member = reading(s)
    heir = Member(s, "b").open(topic)
    write(s, topic, 2)
    member.take()
    member.connection.close()
    heir.take()
    member.fetch()


@case
def a_new_session_keeps_the_locks(s: Session) -> None:
    topic, member = reading(s, sizes=[2])
    member.take()
    member.session_epoch = 0
    member.fetch(whole(topic))
    member.acknowledge(partition(topic, (0, 1, ACCEPT)))


@case
def leaving_the_group_keeps_the_locks(s: Session) -> None:
    topic, member = reading(s)
    other = Member(s, "b").join(topic).open(topic)
    write(s, topic, 2)
    member.take()
    member.leave()
    other.fetch()
    member.acknowledge(partition(topic, (0, 1, ACCEPT, RELEASE)))
    other.take()


@each_version("ShareFetch")
def a_forgotten_partition_can_be_acknowledged(s: Session, version: int) -> None:
    topic, member = reading(s, version, [3])
    member.take()
    forgotten = [{"topic_id": topic.id, "partitions": [0]}]
    member.fetch(partition(topic, (0, 0, RELEASE)), forgotten_topics_data=forgotten)
    member.acknowledge(partition(topic, (1, 1, ACCEPT)))
    member.fetch()

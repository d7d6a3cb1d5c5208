"""Which records a member acquires, and what becomes of them."""

from ...batches import T0, Record, batch
from ...case import case, each_version
from ...data import delete_records, produce
from ...producer import Producer
from ...session import Session
from .member import (
    ACCEPT,
    GAP,
    NO_LIMITS,
    RECORD_LIMIT,
    REJECT,
    RELEASE,
    RENEW,
    Ack,
    Member,
    acquired,
    configure,
    partition,
    reading,
    whole,
    write,
)


@each_version("ShareFetch")
def acknowledging_in_a_fetch(s: Session, version: int) -> None:
    topic, member = reading(s, version, [3, 3])
    member.take()
    member.fetch(
        partition(topic, (0, 1, ACCEPT), (2, 5, REJECT, RELEASE, GAP, RELEASE)), **NO_LIMITS
    )
    member.take()
    write(s, topic, 2)
    member.take(partition(topic, (3, 3, ACCEPT), (5, 5, ACCEPT)))
    member.fetch()


@each_version("ShareAcknowledge")
def acknowledging_alone(s: Session, version: int) -> None:
    topic, member = reading(s, version, [4])
    member.take()
    member.acknowledge(partition(topic, (0, 3, ACCEPT, RELEASE, REJECT, RELEASE)))
    member.take()
    member.acknowledge(partition(topic, (1, 1, ACCEPT), (3, 3, ACCEPT)))
    member.fetch()


BAD_ACKS: list[list[Ack]] = [
    [(1, 0, ACCEPT)],
    [(0, 1)],
    [(0, 3, ACCEPT, ACCEPT)],
    [(0, 0, 5)],
    [(0, 0, -1)],
    [(0, 0, RENEW)],
    [(3, 4, ACCEPT), (0, 1, ACCEPT)],
    [(0, 1, ACCEPT), (1, 1, ACCEPT)],
    [(-5, 0, ACCEPT)],
    [(0, 3, ACCEPT)],
    [(0, 0, ACCEPT), (2, 2, ACCEPT)],
    [(4, 6, ACCEPT)],
    [(9, 9, ACCEPT)],
    [],
]
"""For a member that holds the offsets 0 to 5, apart from 2."""


@each_version("ShareFetch")
def bad_acknowledgements_in_a_fetch(s: Session, version: int) -> None:
    topic, member = reading(s, version, [6])
    member.take()
    member.acknowledge(partition(topic, (2, 2, ACCEPT)))
    for acks in BAD_ACKS:
        member.fetch(partition(topic, *acks), **NO_LIMITS)
    write(s, topic, 1)
    member.take(partition(topic, (2, 2, ACCEPT)))
    member.fetch(partition(topic, (0, 0, ACCEPT), index=1))


@each_version("ShareAcknowledge")
def a_partition_named_twice(s: Session, version: int) -> None:
    topic, member = reading(s, version, [4])
    member.take()
    member.acknowledge(partition(topic, (0, 0, RELEASE)), partition(topic, (1, 1, RELEASE)))
    member.take()
    member.take(partition(topic, (2, 2, RELEASE)), partition(topic, (3, 3, RELEASE)))


@each_version("ShareAcknowledge")
def bad_acknowledgements(s: Session, version: int) -> None:
    topic, member = reading(s, version, [6], partitions=2)
    member.take()
    member.acknowledge(partition(topic, (2, 2, ACCEPT)))
    for acks in BAD_ACKS:
        member.acknowledge(partition(topic, *acks))
    for index in (1, 2, -1):
        member.acknowledge(partition(topic, (0, 0, ACCEPT), index=index))
        member.acknowledge(partition(topic, index=index))
    Member(s, "b", version).open(topic).acknowledge(partition(topic, (0, 0, ACCEPT)))
    member.acknowledge(partition(topic, (0, 1, ACCEPT), (3, 5, ACCEPT)))
    member.acknowledge(partition(topic, (0, 5, ACCEPT)))


@each_version("ShareFetch")
def limits_keep_batches_whole(s: Session, version: int) -> None:
    _, member = reading(s, version, [3] * 9)
    member.take(max_records=1)
    member.take(max_records=4)
    member.take(max_bytes=1)
    member.take(max_records=12, batch_size=5)
    member.take(batch_size=1)


@each_version("ShareFetch")
def odd_limits(s: Session, version: int) -> None:
    topic, member = reading(s, version)
    for limit in ("min_bytes", "max_bytes", "max_records"):
        for value in (0, -1):
            write(s, topic, 2, 2)
            member.fetch(max_wait_ms=1000, **{limit: value})
            member.fetch()


@each_version("ShareFetch")
def a_batch_size_below_one(s: Session, version: int) -> None:
    topic, member = reading(s, version)
    for size in (0, -1):
        write(s, topic, 2, 2)
        ranges = acquired(member.send_fetch(max_wait_ms=1000, batch_size=size).quiet())
        real = [each for each in ranges if each.first_offset <= each.last_offset]
        s.note("acquired", real)
        s.note("empty ranges", len(ranges) - len(real))


@each_version("ShareFetch")
def too_few_bytes_keep_a_fetch_waiting(s: Session, version: int) -> None:
    topic, member = reading(s, version, [1])
    member.fetch(min_bytes=10_000)
    write(s, topic, 1)
    parked = member.send_fetch(min_bytes=1000, max_wait_ms=20_000)
    s.note("parked", parked.is_parked())
    write(s, topic, 200)
    parked.reply()


@each_version("ShareFetch")
def several_partitions_at_once(s: Session, version: int) -> None:
    topic, member = reading(s, version, partitions=3)
    for index in (0, 2):
        write(s, topic, 2, index + 1, index=index)
    member.take()
    member.acknowledge(partition(topic, (0, 2, RELEASE)), partition(topic, (0, 9, ACCEPT), index=2))
    member.take()


@each_version("ShareFetch", since=2)
def a_strict_limit_cuts_batches(s: Session, version: int) -> None:
    topic, member = reading(s, version, [5, 5])
    for count in (2, 2, 3):
        member.take(max_records=count, share_acquire_mode=RECORD_LIMIT)
    member.acknowledge(partition(topic, (0, 6, RELEASE)))
    member.take(max_records=3, share_acquire_mode=RECORD_LIMIT)
    member.take()


@case
def members_get_different_records(s: Session) -> None:
    topic, first = reading(s)
    second = Member(s, "b").join(topic).open(topic)
    write(s, topic, 2, 2)
    first.take(max_records=1)
    second.take()
    first.acknowledge(partition(topic, (0, 1, RELEASE)))
    second.take()
    first.fetch()


@case
def deliveries_run_out(s: Session) -> None:
    topic, member = reading(s, sizes=[8])
    while ranges := acquired(member.fetch(max_wait_ms=1000)):
        acks = [(each.first_offset, each.last_offset, RELEASE) for each in ranges]
        member.acknowledge(partition(topic, *acks))


@case
def a_lock_ends(s: Session) -> None:
    configure(s, {"share.record.lock.duration.ms": "2000", "share.delivery.count.limit": "2"})
    topic, first = reading(s)
    second = Member(s, "b").open(topic)
    write(s, topic, 3)
    first.take()
    second.take()
    first.acknowledge(partition(topic, (0, 2, ACCEPT)))
    first.fetch(max_wait_ms=3000)


@each_version("ShareFetch", since=2)
def renewing(s: Session, version: int) -> None:
    topic, member = reading(s, version, [3])
    member.take()
    write(s, topic, 1)
    member.acknowledge(partition(topic, (0, 2, RENEW, ACCEPT, RENEW)), is_renew_ack=True)
    member.acknowledge(partition(topic, (1, 1, RENEW)), is_renew_ack=True)
    member.fetch(partition(topic, (0, 0, RENEW)), is_renew_ack=True, **NO_LIMITS)
    member.fetch(is_renew_ack=True, share_session_epoch=member.session_epoch)
    member.take(partition(topic, (0, 0, RENEW)))
    configure(s, {"share.renew.acknowledge.enable": "false"})
    member.acknowledge(partition(topic, (0, 0, RENEW)), is_renew_ack=True)


@each_version("ShareAcknowledge", since=2)
def a_renewal_outlasts_the_first_lock(s: Session, version: int) -> None:
    configure(s, {"share.record.lock.duration.ms": "4000"})
    topic, first = reading(s, version)
    second = Member(s, "b").open(topic)
    write(s, topic, 2)
    first.take()
    second.fetch(max_wait_ms=2000)
    first.acknowledge(partition(topic, (0, 0, RENEW)), is_renew_ack=True)
    second.take()
    first.acknowledge(partition(topic, (0, 0, ACCEPT)))


@case
def records_in_flight_are_limited(s: Session) -> None:
    configure(s, {"share.partition.max.record.locks": "100"})
    topic, member = reading(s, sizes=[60] * 4)
    member.take()
    member.fetch()
    member.acknowledge(partition(topic, (60, 119, ACCEPT)))
    member.fetch()
    member.acknowledge(partition(topic, (0, 59, ACCEPT)))
    member.take()


@case
def a_write_or_a_release_wakes_a_fetch(s: Session) -> None:
    topic, first = reading(s)
    second = Member(s, "b").open(topic)
    parked = first.send_fetch(max_wait_ms=3000)
    s.note("parked", parked.is_parked())
    write(s, topic, 2)
    parked.reply()
    parked = second.send_fetch(max_wait_ms=3000)
    s.note("parked", parked.is_parked())
    first.acknowledge(partition(topic, (1, 1, RELEASE)))
    parked.reply()


@case
def starting_at_the_end(s: Session) -> None:
    topic = s.topic()
    write(s, topic, 3)
    member = Member(s).join(topic).open(topic)
    write(s, topic, 2)
    member.take()


@case
def starting_at_the_start(s: Session) -> None:
    configure(s, {"share.auto.offset.reset": "earliest"})
    topic = s.topic()
    write(s, topic, 3, 3)
    delete_records(s, topic, 1)
    Member(s).join(topic).take(whole(topic))


@case
def starting_some_time_ago(s: Session) -> None:
    configure(s, {"share.auto.offset.reset": "by_duration:PT24H"})
    topic = s.topic()
    produce(s, topic, batch([Record(timestamp=T0 - 86_400_000)] * 2))
    write(s, topic, 2)
    Member(s).join(topic).take(whole(topic))


@case
def records_are_deleted(s: Session) -> None:
    topic, member = reading(s, sizes=[2, 2, 2, 2])
    member.take(max_records=1)
    delete_records(s, topic, 6)
    reply = member.send_fetch().quiet()
    s.note("acquired", acquired(reply) or acquired(member.send_fetch().quiet()))
    member.acknowledge(partition(topic, (0, 1, ACCEPT)))


def _transactions(s: Session, level: str) -> None:
    configure(s, {"share.isolation.level": level})
    topic, member = reading(s)
    producer = Producer(s).init()
    for commits in (True, False, True):
        producer.begin(topic)
        producer.end(commits)
    producer.begin(topic)
    write(s, topic, 1)
    member.take()
    member.fetch()
    producer.end(False)
    member.take()


@case
def reading_committed(s: Session) -> None:
    _transactions(s, "read_committed")


@case
def reading_uncommitted(s: Session) -> None:
    _transactions(s, "read_uncommitted")

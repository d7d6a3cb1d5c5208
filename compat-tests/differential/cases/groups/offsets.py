"""OffsetCommit and OffsetFetch, and TxnOffsetCommit as far as it depends on the group."""

from collections.abc import Iterator

from ...case import case, each_version
from ...data import Fields, delete_topic, missing_topic
from ...producer import Producer
from ...session import Session
from ..transactions.offsets import started
from .classic import impostors
from .members import Classic, Consumer, commit, describe, fetch_offsets, new_topic
from .migration import upgraded

EPOCH = "generation_id_or_member_epoch"


def callers(s: Session, member: Classic | Consumer) -> Iterator[Fields]:
    """The member, an outsider, and everyone in between."""
    true = member.committer()
    yield from (true, {"group_id": member.group})
    yield from (true | flaw for flaw in impostors(s))
    yield from (true | {EPOCH: epoch} for epoch in (-2, -1, true[EPOCH] - 1, true[EPOCH] + 1))


def members_in_every_state(s: Session) -> Iterator[Classic | Consumer]:
    leader = Classic(s, instance="one", label="classic").enter()
    yield leader
    leader.sync()
    yield leader
    parked = Classic(s, label="classic").knock(leader)
    yield leader
    gone = Classic(s, label="empty").found()
    gone.leave()
    yield gone
    parked.connection.close()
    consumer = Consumer(s, instance="one", label="consumer").join(new_topic(s))
    yield consumer
    consumer.leave()
    yield consumer
    yield upgraded(s, new_topic(s), "one")[0]


@each_version("OffsetCommit")
def who_may_commit(s: Session, version: int) -> None:
    topic = new_topic(s)
    for member in members_in_every_state(s):
        for caller in callers(s, member):
            commit(
                s, caller | {"group_id": caller["group_id"] or member.group}, {topic: [0]}, version
            )


@each_version("TxnOffsetCommit")
def who_may_commit_in_a_transaction(s: Session, version: int) -> None:
    topic, producer = new_topic(s), started(s, version, s.name("unknown"))
    for member in members_in_every_state(s):
        if producer.is_old:
            producer.add_offsets(member.group)
        for caller in callers(s, member):
            fields = {key: value for key, value in caller.items() if key != "group_id"}
            producer.commit_offset(caller["group_id"], topic, 5, version, **fields)
    producer.end(False)


@each_version("OffsetCommit")
def each_partition_is_judged_alone(s: Session, version: int) -> None:
    topic, outsider = new_topic(s, 2), {"group_id": s.name("g")}
    commit(s, outsider, {missing_topic(s): [0], topic: [2, -1]}, version)
    commit(s, outsider, {}, version)
    describe(s)
    commit(s, outsider, {topic: [0]}, version, committed_metadata="x" * 4097)
    shares = {topic: [0, 1, 1, 2], missing_topic(s): [0]}
    for metadata in ("é" * 4096, "x" * 4097, None):
        commit(s, outsider, shares, version, committed_metadata=metadata, committed_leader_epoch=7)
        fetch_offsets(s, s.name("g"))
    commit(s, outsider, {topic: [0]}, version, committed_offset=-9, committed_leader_epoch=-9)
    commit(s, outsider | {"retention_time_ms": 1 << 40}, {topic: [1]}, version)
    commit(s, outsider | {EPOCH: 1}, shares, version, committed_metadata="x" * 4097)
    fetch_offsets(s, s.name("g"))


@each_version("OffsetCommit")
def the_group_without_a_name_takes_offsets(s: Session, version: int) -> None:
    topic = new_topic(s)
    commit(s, {"group_id": ""}, {topic: [0]}, version)
    fetch_offsets(s, "", {topic: [0]})


@case
def an_older_epoch_commits_what_it_has_held_since(s: Session) -> None:
    kept, lost, won = new_topic(s), new_topic(s), new_topic(s)
    member = Consumer(s).join(kept, lost)
    earlier, producer = member.committer(), Producer(s).init()
    member.beat(subscribed_topic_names=[kept.name, lost.name, won.name])
    member.beat(subscribed_topic_names=[kept.name, won.name])
    for _ in range(2):
        for topics in ([kept], [lost], [won], [kept, won]):
            commit(s, earlier, {topic: [0] for topic in topics})
            fields = {"member_id": member.id, EPOCH: earlier[EPOCH]}
            producer.commit_offset(member.group, topics[-1], 5, **fields)
        member.acknowledge()
    commit(s, earlier | {EPOCH: earlier[EPOCH] - 1}, {kept: [0]})
    commit(s, earlier, {won: [0]}, committed_metadata="x" * 4097)
    producer.end(False)


@each_version("OffsetFetch")
def fetching(s: Session, version: int) -> None:
    topic, other = new_topic(s, 3), new_topic(s)
    commit(s, {"group_id": s.name("g")}, {topic: [0, 2], other: [0]}, committed_leader_epoch=3)
    for group in (s.name("g"), s.name("unknown")):
        fetch_offsets(s, group, {topic: [0, 1, 2, 2, 3, -1], missing_topic(s): [0]}, version)
        fetch_offsets(s, group, {topic: []}, version)
        fetch_offsets(s, group, {}, version)
        if version >= 2:
            fetch_offsets(s, group, None, version)
    if version >= 8:
        groups = [{"group_id": s.name(label), "topics": None} for label in ("g", "unknown", "g")]
        s.call("OffsetFetch", version, groups=groups)
        s.call("OffsetFetch", version, groups=[])


@each_version("OffsetFetch", since=8)
def who_may_fetch(s: Session, version: int) -> None:
    topic = new_topic(s)
    for member in members_in_every_state(s):
        epoch = member.committer()[EPOCH]
        for member_id in (member.id, None, "", "stranger"):
            for given in (-1, epoch - 1, epoch, epoch + 1):
                who = {"member_id": member_id, "member_epoch": given}
                fetch_offsets(s, member.group, {topic: [0]}, version, **who)


@each_version("OffsetFetch", since=7)
def all_offsets_while_some_are_pending(s: Session, version: int) -> None:
    old, new, group = new_topic(s, 2), new_topic(s), s.name("g")
    commit(s, {"group_id": group}, {old: [0, 1]})
    producer = Producer(s).init()
    for topic in (old, new):
        producer.commit_offset(group, topic, 9)
    request = {"group_id": group, "topics": None}
    wanted = {"groups": [request]} if version >= 8 else request
    s.call("OffsetFetch", version, require_stable=True, **wanted)
    commit(s, {"group_id": group}, {old: [0]}, committed_offset=7)
    s.call("OffsetFetch", version, require_stable=True, **wanted)
    producer.end(True)
    s.call("OffsetFetch", version, require_stable=True, **wanted)


@case
def offsets_go_with_their_topic_and_the_group_stays(s: Session) -> None:
    topic, group = new_topic(s), s.name("g")
    commit(s, {"group_id": group}, {topic: [0]})
    producer = Producer(s).init()
    producer.commit_offset(group, topic, 9)
    delete_topic(s, topic)
    everything = [{"group_id": group, "topics": None}]
    s.until(lambda reply: not reply.groups[0].topics, "OffsetFetch", groups=everything)
    producer.end(True)
    fetch_offsets(s, group)
    describe(s)

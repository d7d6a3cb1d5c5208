"""Groups that change protocol, and classic members inside a consumer group."""

from ...case import case, each_version
from ...data import Fields
from ...session import Session, Topic
from .classic import impostors
from .members import (
    Classic,
    Consumer,
    assignment,
    commit,
    describe,
    fetch_offsets,
    new_topic,
    subscription,
)


def upgraded(s: Session, topic: Topic, instance: str | None = None) -> tuple[Classic, Consumer]:
    """A classic member that holds the whole topic, and the member that has just upgraded it."""
    old = Classic(s, subscription(topic), instance)
    old.found(assignment({topic: range(topic.partitions)}))
    return old, Consumer(s).join(topic)


@case
def an_empty_group_changes_protocol_and_keeps_its_offsets(s: Session) -> None:
    topic = new_topic(s)
    commit(s, {"group_id": s.name("g")}, {topic: [0]})
    for _ in range(2):
        Consumer(s).join(topic).leave()
        describe(s)
        Classic(s).found().leave()
        describe(s)
    fetch_offsets(s, s.name("g"))


@each_version("JoinGroup")
def an_eager_member_goes_through_an_upgrade_and_back(s: Session, version: int) -> None:
    topic = new_topic(s, 4)
    old, new = upgraded(s, topic)
    describe(s)
    old.heartbeat()
    old.sync()
    old.join(version)
    old.sync()
    old.heartbeat()
    new.beat()
    describe(s)
    new.leave()
    describe(s)
    old.heartbeat()
    old.join(version)
    old.sync({old: assignment({topic: range(4)})})
    describe(s)


@case
def a_cooperative_member_joins_twice(s: Session) -> None:
    topic = new_topic(s, 4)
    old, new = upgraded(s, topic)
    for owned in ([0, 1, 2, 3], [0, 1]):
        old.metadata = subscription(topic, owned={topic: owned}, version=1)
        old.join()
        old.sync()
        old.heartbeat()
        new.beat()
        describe(s)


@each_version("JoinGroup")
def a_classic_member_waits_for_its_partitions(s: Session, version: int) -> None:
    topic = new_topic(s, 2)
    new = Consumer(s).join(topic)
    old = Classic(s, subscription(topic, version=0)).enter(version)
    old.sync()
    old.heartbeat()
    new.beat()
    new.acknowledge()
    old.heartbeat()
    old.join(version)
    old.sync()
    describe(s)
    old.leave()
    describe(s)


@each_version("JoinGroup")
def bad_joins_to_a_consumer_group(s: Session, version: int) -> None:
    topic = new_topic(s)
    old, _ = upgraded(s, topic, "one")
    flaws: list[Fields] = [
        {"protocol_type": "connect"},
        {"protocols": []},
        {"protocols": [{"name": "sticky", "metadata": old.metadata}]},
        {"protocols": [{"name": "range", "metadata": b"junk"}]},
        {"session_timeout_ms": 1},
    ]
    if version >= 5:
        flaws += [{"member_id": "stranger"}, {"group_instance_id": "stranger"}]
    for flaw in flaws:
        old.join(version, **flaw)
    Classic(s, old.metadata).join(version, member_id="chosen")
    Classic(s, old.metadata).join(version)


@each_version("SyncGroup")
def bad_syncs_heartbeats_and_leaves_in_a_consumer_group(s: Session, version: int) -> None:
    old, new = upgraded(s, new_topic(s, 2), "one")
    old.join()
    as_new = {"member_id": new.id, "group_instance_id": None, "generation_id": new.epoch}
    for flaw in (*impostors(s), as_new, {"generation_id": 9}, {}):
        old.sync(None, version, **flaw)
        old.heartbeat(min(version, 4), **flaw)
    old.sync(None, version, protocol_type="connect")
    old.sync(None, version, protocol_name="sticky")
    for flaw in impostors(s):
        old.leave(version, **flaw)
    old.leave(version, member_id=new.id, group_instance_id=None)
    describe(s)


@case
def what_cannot_be_upgraded(s: Session) -> None:
    topic = new_topic(s)
    connect = Classic(s, label="connect")
    connect.terms["protocol_type"] = "connect"
    connect.found()
    Classic(s, label="junk").found(assignment({}))
    Classic(s, subscription(topic), label="share").found(b"junk")
    Classic(s, subscription(topic), label="custom").found(assignment({}, b"data"))
    Classic(s, subscription(topic), label="fine").found(assignment({topic: [0]}, b""))
    Consumer(s, label="fine").beat(member_epoch=1)
    Consumer(s, label="fine").leave()
    Consumer(s, label="fine").join(subscribed_topic_regex="[")
    describe(s, "fine")
    for label in ("connect", "junk", "share", "custom", "fine"):
        Consumer(s, label=label).join(topic)
        describe(s, label)


@case
def an_upgrade_answers_parked_joins(s: Session) -> None:
    topic = new_topic(s)
    leader = Classic(s, subscription(topic)).found(assignment({topic: [0]}))
    parked = Classic(s, subscription(topic)).knock(leader)
    Consumer(s).join()
    parked.reply()
    describe(s)


@case
def a_static_member_changes_protocol_and_back(s: Session) -> None:
    topic = new_topic(s, 2)
    old = Classic(s, subscription(topic), "one").found(assignment({topic: [0, 1]}))
    new = Consumer(s, instance="one").join(topic)
    old.heartbeat()
    describe(s)
    again = Classic(s, subscription(topic), "one").enter()
    again.sync()
    new.beat()
    describe(s)


@case
def a_static_member_goes_back_with_other_topics(s: Session) -> None:
    Consumer(s, instance="one").join(new_topic(s))
    old = Classic(s, subscription(new_topic(s)), "one").enter()
    old.sync()
    describe(s)
    old.join()


@case
def a_classic_member_that_does_not_join_again_is_removed(s: Session) -> None:
    topic = new_topic(s, 2)
    old, new = upgraded(s, topic)
    old.join(rebalance_timeout_ms=100)
    s.until(lambda r: len(r.groups[0].members) == 1, "ConsumerGroupDescribe", group_ids=[new.group])
    new.beat()

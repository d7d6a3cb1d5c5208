"""ConsumerGroupHeartbeat."""

from ...case import case, each_version
from ...data import Fields, delete_topic, missing_topic
from ...session import Session
from ..shares.member import configure
from . import MAX_SIZE
from .members import Consumer, describe, new_topic

API = "ConsumerGroupHeartbeat"


@each_version(API)
def a_partition_moves_only_once_it_is_given_up(s: Session, version: int) -> None:
    topic = new_topic(s, 5)
    first = Consumer(s, "a" if version else "").join(topic, version=version, rack_id="rack")
    first.beat(version)
    first.acknowledge(version)
    before = first.owned
    second = Consumer(s, "b").join(topic, version=version)
    describe(s)
    first.beat(version)
    first.beat(version, topic_partitions=before)
    second.beat(version)
    describe(s)
    first.acknowledge(version)
    second.beat(version)
    describe(s)
    first.leave(version)
    describe(s)
    second.beat(version)
    second.leave(version)
    describe(s)
    Consumer(s, "c").join(topic, version=version)


@each_version(API)
def malformed_heartbeats(s: Session, version: int) -> None:
    topic = new_topic(s)
    flaws: list[Fields] = [{"member_epoch": epoch} for epoch in (-3, -2, -1, 1)]
    flaws += [{key: blank} for key in ("group_id", "instance_id", "rack_id") for blank in ("", " ")]
    flaws += [{"member_id": "", "member_epoch": epoch} for epoch in (-1, 1)]
    flaws += [
        {"member_id": "", "member_epoch": -2, "instance_id": "one"},
        {"rebalance_timeout_ms": -1},
        {"topic_partitions": None},
        {"topic_partitions": [{"topic_id": topic.id, "partitions": []}]},
        {"subscribed_topic_names": None},
        {"server_assignor": "sticky"},
        {"server_assignor": ""},
    ]
    for flaw in flaws:
        Consumer(s).join(topic, version=version, **flaw)
    describe(s)
    Consumer(s, "").join(topic, version=version)


@each_version(API)
def wrong_members_and_epochs(s: Session, version: int) -> None:
    topic = new_topic(s, 2)
    member = Consumer(s).join(topic)
    for epoch in (-1, 1, 2):
        member.beat(version, member_id="stranger", member_epoch=epoch)
        member.beat(version, instance_id="stranger", member_epoch=epoch)
    old = member.epoch
    member.beat(version, subscribed_topic_names=[topic.name, s.name("missing")])
    more = [{"topic_id": topic.id, "partitions": [0, 1, 2]}]
    for owned in (None, more, [], member.owned):
        for epoch in (old - 1, old, old + 2):
            member.beat(version, member_epoch=epoch, topic_partitions=owned)
    member.join(topic, version=version)
    describe(s)


@case
def only_a_full_request_repeats_the_assignment(s: Session) -> None:
    topic = new_topic(s)
    member = Consumer(s).join(topic)
    full = {
        "rebalance_timeout_ms": 1000_000,
        "subscribed_topic_names": [topic.name, topic.name],
        "topic_partitions": member.owned,
    }
    for left_out in (*full, None):
        member.beat(**{key: value for key, value in full.items() if key != left_out})


@case
def empty_and_missing_subscriptions(s: Session) -> None:
    Consumer(s).join().beat()
    describe(s)
    member = Consumer(s, "b").join(missing_topic(s))
    member.beat(subscribed_topic_names=[])
    member.leave()
    describe(s)


@case
def a_subscription_changes(s: Session) -> None:
    one, two = new_topic(s, 2), new_topic(s, 3)
    member = Consumer(s).join(one)
    for topics in ([one, two], [two], [], [one]):
        member.beat(subscribed_topic_names=[topic.name for topic in topics])
        describe(s)
        member.acknowledge()
    member.beat(subscribed_topic_names=[two.name])
    member.beat(subscribed_topic_names=[one.name])
    member.acknowledge()
    describe(s)


@case
def members_with_different_topics(s: Session) -> None:
    one, two = new_topic(s, 2), new_topic(s, 2)
    both = Consumer(s).join(one, two)
    single = Consumer(s, "b").join(two)
    both.beat()
    both.acknowledge()
    single.beat()
    describe(s)


@case
def the_range_assignor_puts_static_members_first(s: Session) -> None:
    one, two = new_topic(s, 4), new_topic(s, 2)
    members = [Consumer(s, "a"), Consumer(s, "b", "two"), Consumer(s, "c", "one")]
    for member in members:
        member.join(one, two, server_assignor="range")
    members[0].beat(subscribed_topic_names=[one.name])
    for _ in range(3):
        for member in members:
            member.acknowledge()
    describe(s)


@case
def the_assignor_that_most_ask_for_is_used(s: Session) -> None:
    first = Consumer(s).join(server_assignor="uniform")
    first.beat(server_assignor="range")
    describe(s)
    Consumer(s, "b").join(server_assignor="uniform")
    describe(s)
    Consumer(s, "c").join(server_assignor="uniform")
    describe(s)


@case
def a_full_group_refuses_the_next(s: Session) -> None:
    members = [Consumer(s, f"m{n}", f"i{n}").join() for n in range(MAX_SIZE + 1)]
    members[-1].beat(member_epoch=1)
    members[0].beat(member_epoch=-2)
    Consumer(s, "successor", "i0").join()


@each_version(API)
def a_static_member_returns(s: Session, version: int) -> None:
    topic = new_topic(s, 2)
    old, new = Consumer(s, "a", "one").join(topic, version=version), Consumer(s, "b", "one")
    epoch = old.epoch
    new.join(topic, version=version)
    old.join(topic, version=version)
    for wrong in (-2, -1, epoch):
        new.beat(version, member_epoch=wrong)
    old.beat(version, member_epoch=-2)
    old.beat(version, member_epoch=epoch)
    describe(s)
    new.join(topic, version=version)
    old.beat(version, member_epoch=epoch)
    describe(s)
    new.beat(version, member_epoch=-2)
    new.join(version=version)
    describe(s)
    new.leave(version)
    describe(s)


@case
def a_member_that_keeps_its_partitions_is_removed(s: Session) -> None:
    topic = new_topic(s, 2)
    slow = Consumer(s).join(topic, rebalance_timeout_ms=100)
    other = Consumer(s, "b").join(topic)
    slow.beat()
    other.await_assignment()
    slow.beat()
    describe(s)


@case
def topics_appear_grow_and_go(s: Session) -> None:
    member = Consumer(s).join(subscribed_topic_names=[s.name("late")])
    topic = new_topic(s, label="late")
    member.await_assignment()
    grown = {"name": topic.name, "count": 3, "assignments": None}
    s.call("CreatePartitions", topics=[grown], timeout_ms=30_000)
    member.await_assignment()
    delete_topic(s, topic)
    member.await_assignment()
    describe(s)
    member.acknowledge()
    new_topic(s, 2, label="late")
    member.await_assignment()


@case
def a_pattern_matches_whole_names(s: Session) -> None:
    named = new_topic(s, label="named")
    for label in ("in-1", "in-22", "in-3x", "xin-4"):
        new_topic(s, label=label)
    pattern = rf"\Q{s.prefix}\Ein-\d+"
    first = Consumer(s).join(subscribed_topic_names=None, subscribed_topic_regex=pattern)
    first.await_assignment()
    first.beat(subscribed_topic_names=[named.name])
    describe(s)
    Consumer(s, "b").join(subscribed_topic_regex=pattern).leave()
    first.beat(subscribed_topic_regex="")
    first.acknowledge()
    describe(s)


@case
def bad_patterns(s: Session) -> None:
    for pattern in ("[", "(", "a)(b", "*", r"(a)\1", "(?=a)", "a{2,1}", "\\"):
        Consumer(s).join(subscribed_topic_regex=pattern)
    describe(s)
    member = Consumer(s).join()
    member.beat(subscribed_topic_regex="[")
    member.beat(subscribed_topic_regex="[", member_epoch=9)
    for number, pattern in enumerate((r"\pL{9}!", "(?i)é", "[[:alpha:]]!", "(?P<n>!)", r"\Q(")):
        Consumer(s, label=f"valid{number}").join(subscribed_topic_regex=pattern)


@case
def a_group_has_its_own_heartbeat_interval(s: Session) -> None:
    member = Consumer(s, label="group").join()
    configure(s, {"consumer.heartbeat.interval.ms": "7000"})
    s.until(lambda reply: reply.heartbeat_interval_ms == 7000, API, **member.identity())
    Consumer(s).join()

"""Seeded histories of one consumer group, with members of both protocols.

The range assignor leaves no choice, so both brokers must agree on every epoch and partition.
"""

from random import Random

from ... import codec
from ...case import case, each_seed
from ...data import Fields
from ...session import Session, Topic
from ...wire import Struct
from .members import Classic, Consumer, commit, new_topic, subscription

STEPS = 80


def some(random: Random, topics: list[Topic]) -> list[Topic]:
    return [topic for topic in topics if random.random() < 0.7]


def at_least_one(random: Random, topics: list[Topic]) -> list[Topic]:
    """For a join. `joining_with_no_topics` has the other case, in which Kafka goes wrong."""
    return some(random, topics) or topics[:1]


def decoded(reply: Struct) -> Fields:
    """An assignment's topics come in the order of their random ids."""
    if not reply.assignment:
        return reply
    return reply | {
        "assignment": codec.decode("ConsumerProtocolAssignment", 3, reply.assignment[2:])
    }


def move_consumer(random: Random, member: Consumer, topics: list[Topic], may_leave: bool) -> None:
    action = random.randrange(12)
    if member.epoch <= 0 or action == 0:
        member.join(*at_least_one(random, topics), server_assignor="range")
    elif action < 5:
        member.acknowledge()
    elif action < 7:
        member.beat()
    elif action == 7:
        member.beat(subscribed_topic_names=[topic.name for topic in some(random, topics)])
    elif action == 8:
        member.beat(member_epoch=max(1, member.epoch - 1), topic_partitions=member.owned)
    elif action == 9:
        member.beat(topic_partitions=[])
    elif may_leave:
        member.beat(member_epoch=-2 if member.instance and action == 10 else -1)


def move_classic(random: Random, member: Classic, topics: list[Topic]) -> None:
    action = random.randrange(8)
    if action < 3:
        member.id = "" if action == 0 else member.id
        owned = {topic: range(topic.partitions) for topic in topics if random.random() < 0.2}
        member.metadata = subscription(*at_least_one(random, topics), owned=owned)
        member.join()
    elif action < 5:
        member.park_sync(None).reply(view=decoded)
    elif action < 7:
        member.heartbeat()
    elif member.id:
        member.leave()


@each_seed
def a_history(s: Session, random: Random) -> None:
    topics = [new_topic(s, partitions) for partitions in (2, 5)]
    # It stays, so the group is never downgraded, and its vote keeps the assignor.
    anchor = Consumer(s).join(*topics, server_assignor="range")
    members: list[Consumer | Classic] = [anchor, Consumer(s, "b"), Consumer(s, "c", "one")]
    members += [Classic(s, instance=random.choice(["one", "two"]))]
    for _ in range(STEPS):
        member = random.choice(members)
        if random.random() < 0.15:
            who, topic = member.committer(), random.choice(topics)
            who["generation_id_or_member_epoch"] -= random.randrange(3)
            commit(s, who, {topic: [random.randrange(topic.partitions)]})
        elif isinstance(member, Consumer):
            move_consumer(random, member, topics, member is not anchor)
        else:
            move_classic(random, member, topics)
        if random.random() < 0.2:
            s.call("ConsumerGroupDescribe", group_ids=[anchor.group])


@case
def joining_with_no_topics(s: Session) -> None:
    """If an assignment is due, Kafka makes it as if all members had the same topics."""
    topic = new_topic(s, 4)
    first = Consumer(s).join(topic, server_assignor="range")
    Consumer(s, "b").join(topic, server_assignor="range").leave()
    Consumer(s, "b").join(server_assignor="range")
    members = s.quiet("ConsumerGroupDescribe", group_ids=[first.group]).groups[0].members
    target = next(each.target_assignment for each in members if each.member_id == "a")
    s.note("partitions", sum(len(each.partitions) for each in target.topic_partitions))

"""Moves on the offsets of groups that have no members."""

from collections.abc import Iterator
from contextlib import contextmanager

from ...data import Fields
from ...session import Topic
from .world import Moves, World

_FIRST_THAT_FETCHES_ALL = 2


def commit(w: World) -> None:
    topics: dict[Topic, list[Fields]] = {}
    for topic, partition in w.places():
        topics.setdefault(topic, []).append(
            {
                "partition_index": partition,
                "committed_offset": w.random.randint(-1, 50),
                "committed_leader_epoch": w.random.choice((-1, 0)),
                "committed_metadata": w.random.choice((None, "", "", "note", "note", "x" * 5000)),
            }
        )
    w.s.call(
        "OffsetCommit",
        w.version("OffsetCommit"),
        group_id=w.random.choice(w.groups),
        topics=[{"name": t.name, "partitions": partitions} for t, partitions in topics.items()],
    )


def fetch(w: World) -> None:
    topic, partition = w.any_place()
    topics = [{"name": topic.name, "partition_indexes": [partition]}]
    w.s.call("OffsetFetch", w.version("OffsetFetch"), **_request(w, topics))


def fetch_all(w: World, group: str | None = None) -> None:
    version = w.version("OffsetFetch", since=_FIRST_THAT_FETCHES_ALL)
    w.s.call("OffsetFetch", version, **_request(w, None, group))


def _request(w: World, topics: list[Fields] | None, group: str | None = None) -> Fields:
    one = {"group_id": group or w.random.choice(w.groups), "topics": topics}
    return one | {"groups": [one], "require_stable": w.chance(0.5)}


def delete(w: World) -> None:
    topic, partition = w.any_place()
    topics = [{"name": topic.name, "partitions": [{"partition_index": partition}]}]
    w.s.call("OffsetDelete", group_id=w.random.choice(w.groups), topics=topics)


@contextmanager
def awaiting_removal(w: World, topic: Topic) -> Iterator[None]:
    """Kafka removes a deleted topic's offsets a moment later. One in each group shows when."""

    def is_removed(group: str) -> bool:
        reply = w.s.quiet("OffsetFetch", 7, group_id=group, topics=None)
        return all(each.name != topic.name for each in reply.topics)

    for group in w.groups:
        partitions = [{"partition_index": 0, "committed_offset": 1}]
        topics = [{"name": topic.name, "partitions": partitions}]
        w.s.call("OffsetCommit", group_id=group, topics=topics)
    yield
    w.s.wait("the removal of offsets", lambda: all(map(is_removed, w.groups)))


MOVES: Moves = {commit: 5, fetch: 3, fetch_all: 3, delete: 1}

"""What one random sequence has made so far, and the choices that its moves share."""

from collections.abc import Callable
from random import Random

from ...batches import T0, Record
from ...data import EARLIEST, end_offset, list_offsets_request, missing_topic
from ...producer import Producer
from ...session import Session, Topic

TIME_SPAN_MS = 200


class World:
    def __init__(self, s: Session, random: Random) -> None:
        self.s, self.random = s, random
        self.topics: list[Topic] = []
        self.deleted = [missing_topic(s)]
        self.groups = [s.name("group-a"), s.name("group-b")]
        self.idempotent = [Producer(s, None).init() for _ in range(2)]
        self.transactional = [
            Producer(s, f"txn-{n}", is_old=self.chance(0.5)).init() for n in range(3)
        ]
        self.zombies: list[Producer] = []
        self.sent: list[tuple[Producer, Topic, int, bytes]] = []
        """Batches that may be sent again."""
        self.session_id = self.session_epoch = 0
        self.session_version = self.version("Fetch", since=7)

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def version(self, api: str, since: int = 0, until: int = 999) -> int:
        return self.random.choice([v for v in self.s.versions(api) if since <= v <= until])

    def topic(self) -> Topic:
        return self.random.choice(self.topics)

    def place(self) -> tuple[Topic, int]:
        """A partition that exists. Low ones are likelier, so that writers meet."""
        topic = self.topic()
        return topic, min(self.random.randrange(topic.partitions) for _ in range(2))

    def any_place(self) -> tuple[Topic, int]:
        """Now and then, a partition that does not exist."""
        if self.chance(0.05):
            return self.random.choice(self.deleted), 0
        topic, partition = self.place()
        return topic, topic.partitions if self.chance(0.04) else partition

    def places(self) -> list[tuple[Topic, int]]:
        """A few, each named once, and no name under two ids."""
        chosen = [self.any_place() for _ in range(self.random.randint(1, 4))]
        by_name = {topic.name: topic for topic, _ in chosen}
        return list(dict.fromkeys((by_name[topic.name], partition) for topic, partition in chosen))

    def start(self, topic: Topic, partition: int) -> int:
        reply = self.s.quiet("ListOffsets", **list_offsets_request(topic, EARLIEST, partition))
        return int(reply.topics[0].partitions[0].offset)

    def offset(self, topic: Topic, partition: int) -> int:
        """One within the partition, or just outside it."""
        start, end = self.start(topic, partition), end_offset(self.s, topic, partition)
        within = start + int(self.random.random() * (end - start + 1))
        return self.random.choices([within, start, end, start - 1, end + 1], [9, 5, 2, 1, 1])[0]

    def timestamp(self) -> int:
        return T0 + self.random.randrange(TIME_SPAN_MS)

    def records(self) -> list[Record]:
        return [self._record() for _ in range(self.random.choice((1, 1, 2, 3, 8)))]

    def _record(self) -> Record:
        random = self.random
        return Record(
            key=None if self.chance(0.03) else b"k%d" % random.randrange(5),
            value=None if self.chance(0.1) else random.randbytes(random.choice((0, 5, 40, 300))),
            timestamp=self.timestamp(),
            headers=[(b"h", b"%d" % n) for n in range(random.choice((0, 0, 2)))],
        )


Moves = dict[Callable[[World], None], float]
"""Each with how often it is made."""

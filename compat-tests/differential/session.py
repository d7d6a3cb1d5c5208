"""What a case gets: a connection to one of the brokers, names of its own, and topics."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any
from uuid import UUID

from suite.checks import Failure

from .connection import Connection, Step, Target
from .errors import Error
from .wire import Struct

CLIENT_ID = "differential"
_NOT_READY = {
    Error.COORDINATOR_LOAD_IN_PROGRESS,
    Error.COORDINATOR_NOT_AVAILABLE,
    Error.NOT_COORDINATOR,
    Error.CONCURRENT_TRANSACTIONS,
}


@dataclass(frozen=True)
class Topic:
    name: str
    id: UUID
    partitions: int = field(default=1, compare=False)


class Session(Connection):
    def __init__(self, target: Target, number: int, user: str | None = None) -> None:
        super().__init__(target, [], CLIENT_ID, user)
        self._number = number
        self.prefix = f"{target.token}-{number}-"
        """Every name of this case starts with it, and no name of another."""
        self._others: list[Connection] = []
        self._topics = 0

    def name(self, label: str) -> str:
        """A name for a topic, group or transaction. The same label gives the same name."""
        return self.prefix + label

    def connect(self, client_id: str | None = CLIENT_ID) -> Connection:
        """A further connection, such as for a request that is parked."""
        self._others.append(Connection(self.target, self.transcript, client_id, self.user))
        return self._others[-1]

    def as_user(self) -> "Session":
        """On the secured brokers: this case's own user, with the same names and transcript."""
        user = Session(self.target, self._number, f"user{self.target.first_user + self._number}")
        user.transcript, user._others = self.transcript, self._others
        self._others.append(user)
        return user

    def before_login(self) -> Connection:
        """On the secured brokers: a connection to the SASL listener, for the case to log in."""
        target = replace(self.target, address=self.target.sasl_address)
        self._others.append(Connection(target, self.transcript, CLIENT_ID))
        return self._others[-1]

    def note(self, label: str, value: object) -> None:
        """Compares a value that the case worked out."""
        self.transcript.append(Step(label, None, {}, value))

    def topic(
        self, partitions: int = 1, configs: Mapping[str, str] | None = None, label: str = ""
    ) -> Topic:
        """Creates a topic, and waits until it is served. Compares nothing."""
        self._topics += 1
        name = self.name(label or f"t{self._topics}")
        wanted = {
            "name": name,
            "num_partitions": partitions,
            "replication_factor": 1,
            "configs": [{"name": key, "value": value} for key, value in (configs or {}).items()],
        }
        created = self.quiet("CreateTopics", topics=[wanted]).topics[0]
        if created.error_code:
            raise Failure(f"could not create {name}: {created.error_message}")
        topic = Topic(name, created.topic_id, partitions)
        self.await_topic(topic)
        return topic

    def await_coordinators(self) -> None:
        """Waits until they know the topics so far, by creating another.

        Kafka tells them of a topic last, but before it takes in the next change.
        """
        self.topic()

    def await_topic(self, topic: Topic) -> None:
        ends = [{"partition_index": n, "timestamp": -1} for n in range(topic.partitions)]
        request = {"replica_id": -1, "topics": [{"name": topic.name, "partitions": ends}]}
        self.wait(topic.name, lambda: succeeded(self.quiet("ListOffsets", **request)))

    def finish(self) -> None:
        for connection in (self, *self._others):
            connection.close()


def error_codes(reply: Any) -> Iterator[int]:
    """Every error code in a reply, at any depth."""
    if isinstance(reply, list):
        for each in reply:
            yield from error_codes(each)
    elif isinstance(reply, dict):
        for name, value in reply.items():
            yield from [value] if name.endswith("error_code") else error_codes(value)


def succeeded(reply: Struct) -> bool:
    return "closed" not in reply and not any(error_codes(reply))


def settled(reply: Struct) -> bool:
    """Whether the reply is other than a coordinator's request to try again."""
    return _NOT_READY.isdisjoint(error_codes(reply))

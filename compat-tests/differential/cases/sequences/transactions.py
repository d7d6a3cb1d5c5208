"""Moves of transactional producers, in both protocols, and of the zombies that they leave."""

from copy import copy

from ...producer import OLD_PROTOCOL, Producer
from ...wire import Struct
from .world import Moves, World
from .writes import SERVED


def _producer(w: World) -> Producer:
    return w.random.choice(w.zombies if w.zombies and w.chance(0.1) else w.transactional)


def _version(w: World, producer: Producer, api: str, since: int = 0) -> int:
    if producer.is_old:
        return w.version(api, since, OLD_PROTOCOL[api])
    return w.version(api, since=OLD_PROTOCOL[api] + 1)


def write(w: World) -> None:
    producer, place = _producer(w), w.any_place()
    if producer.is_old and w.chance(0.9):
        producer.add(*place, version=_version(w, producer, "AddPartitionsToTxn"))
    data = producer.write(*place, w.records(), _version(w, producer, "Produce", SERVED))
    w.sent.append((producer, *place, data))


def commit_offset(w: World) -> None:
    producer, group = _producer(w), w.random.choice(w.groups)
    if producer.is_old and w.chance(0.9):
        producer.add_offsets(group, w.version("AddOffsetsToTxn"))
    version = _version(w, producer, "TxnOffsetCommit")
    producer.commit_offset(group, w.any_place()[0], w.random.randint(100, 150), version)


def end(w: World, producer: Producer | None = None) -> None:
    producer = producer or _producer(w)
    producer.end(w.chance(0.55), _version(w, producer, "EndTxn"))
    # Kafka refuses a later retry, but remembers its sequence, and then refuses the next batch too.
    if producer.is_old:
        w.sent = [each for each in w.sent if each[0] is not producer]


def restart(w: World) -> None:
    """Starts a successor, which may use the other protocol, or has a producer raise its epoch."""
    producer = w.random.choice(w.transactional)
    zombie = copy(producer)
    zombie.sequences = dict(producer.sequences)
    w.zombies.append(zombie)
    if w.chance(0.3):
        producer.init(producer_id=producer.id, producer_epoch=producer.epoch)
    else:
        producer.is_old ^= w.chance(0.2)
        producer.init(w.version("InitProducerId"))
    producer.await_markers()


def describe(w: World, producer: Producer | None = None) -> None:
    def without_deleted_topics(reply: Struct) -> Struct:
        state, names = reply.transaction_states[0], {topic.name for topic in w.topics}
        return Struct(state, topics=[each for each in state.topics if each.topic in names])

    name = (producer or _producer(w)).name
    w.s.call("DescribeTransactions", transactional_ids=[name], view=without_deleted_topics)


MOVES: Moves = {write: 16, commit_offset: 4, end: 8, restart: 2, describe: 2}

"""Random sequences over topics, writes, reads, offsets and transactions. A seed gives one sequence.

A move chooses from the seed and from earlier replies only, so both brokers get the same requests
up to their first difference. It waits for whatever Kafka does after its reply.
"""

from random import Random

from ...case import each_seed
from ...data import READ_COMMITTED, at, fetch, only_relevant_aborts
from ...producer import describe_producers
from ...session import Session
from . import offsets, reads, topics, transactions, writes
from .world import World

MOVES_PER_SEED = 120
_WEIGHTS = topics.MOVES | writes.MOVES | reads.MOVES | offsets.MOVES | transactions.MOVES


@each_seed
def random_moves(s: Session, random: Random) -> None:
    world = World(s, random)
    topics.create(world)
    # Each seed leans towards some moves, and so reaches states that an even mix would not.
    weights = [weight * random.choice((0.2, 1, 1, 3)) for weight in _WEIGHTS.values()]
    for move in random.choices(list(_WEIGHTS), weights, k=MOVES_PER_SEED):
        move(world)
    for producer in world.transactional:
        transactions.describe(world, producer)
    for topic in world.topics:
        describe_producers(s, topic)
        everything = [at(topic, n, world.start(topic, n)) for n in range(topic.partitions)]
        fetch(s, *everything)
        fetch(s, *everything, isolation_level=READ_COMMITTED, view=only_relevant_aborts)
    for group in world.groups:
        offsets.fetch_all(world, group)

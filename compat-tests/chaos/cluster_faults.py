"""What befalls a cluster. Each fault finds it whole, and leaves all nodes running and connected.

Where a master is gone and the other two members can reach each other, a fault lasts until they have
replaced it. So a failover that does not happen fails the run.
"""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from random import Random

from .cluster import FAILOVERS, SERVED, SET_SIZE, Cluster
from .network import CLIENTS, both_ways, one_way
from .node import CLUSTER_PORT
from .system import Fault

# Is given the set to aim at, and returns how many processes it killed.
Harm = Callable[[Cluster, int, Random], int]
_LEAST_FAILOVERS = 3


def kill_master(cluster: Cluster, number: int, _random: Random) -> int:
    master = cluster.master(number)
    cluster.kill(master)
    cluster.await_failover(number, master)
    master.start()
    return 1


def bounce_master(cluster: Cluster, number: int, _random: Random) -> int:
    """It is back in time to stand in the election."""
    master = cluster.master(number)
    cluster.kill(master)
    master.start()
    return 1


def unplug_master(cluster: Cluster, number: int, _random: Random) -> int:
    """It dies as a machine does, without closing its connections."""
    master = cluster.master(number)
    with cluster.cut(both_ways([master.number], [CLIENTS, *cluster.others(master)])):
        cluster.kill(master)
        cluster.await_failover(number, master)
    master.start()
    return 1


def kill_successor(cluster: Cluster, number: int, random: Random) -> int:
    """The second master dies as it begins its epoch, and the first comes back with its old tail."""
    first = cluster.master(number)
    cluster.kill(first)
    second = cluster.await_successor(number, first)
    cluster.rest(random.choice([0, random.uniform(0, 0.5)]))
    cluster.kill(second)
    first.start()
    cluster.rest(random.uniform(1, 4))
    second.start()
    return 2


def kill_ahead_of_replica(cluster: Cluster, number: int, random: Random) -> int:
    """One replica lacks acknowledged records when the master dies, so the other one must win."""
    master, behind = cluster.master(number), random.choice(cluster.replicas(number))
    with cluster.cut(both_ways([master.number], [behind.number])):
        cluster.await_writes()
        cluster.kill(master)
    cluster.await_failover(number, master)
    master.start()
    return 1


def kill_replica(cluster: Cluster, number: int, random: Random) -> int:
    """And again as it recovers or catches up."""
    replica = random.choice(cluster.replicas(number))
    cluster.kill(replica)
    cluster.await_writes()
    replica.start()
    cluster.rest(random.uniform(0, 1))
    cluster.kill(replica)
    replica.start()
    return 2


def kill_set(cluster: Cluster, number: int, random: Random) -> int:
    members = cluster.sets[number]
    cluster.kill(*members)
    for node in random.sample(members, len(members)):
        node.start()
        cluster.rest(random.uniform(0, 2))
    return len(members)


def pause_master(cluster: Cluster, number: int, _random: Random) -> int:
    """It wakes with requests to answer, and believes that it still leads."""
    master = cluster.master(number)
    with cluster.paused(master):
        cluster.await_failover(number, master)
    return 0


def pause_any(cluster: Cluster, number: int, random: Random) -> int:
    """For about a session, so that it wakes before, during or after the others' verdict."""
    with cluster.paused(random.choice(cluster.sets[number])):
        cluster.rest(random.uniform(1, 4))
    return 0


def isolate_master(
    cluster: Cluster, number: int, _random: Random, hears: bool = False, is_heard: bool = False
) -> int:
    """From the other nodes. Clients still reach it, and it must acknowledge nothing."""
    master = cluster.master(number)
    own, others = [master.number], cluster.others(master)
    cuts = ([] if hears else one_way(others, own)) + ([] if is_heard else one_way(own, others))
    with cluster.cut(cuts):
        cluster.await_failover(number, master)
    return 0


def firewall(cluster: Cluster, number: int, random: Random) -> int:
    """The links that a node opens work and those to it do not, or the reverse."""
    node = random.choice([cluster.master(number), random.choice(cluster.sets[number])])
    sides = random.sample([[node.number], cluster.others(node)], 2)
    with cluster.cut(one_way(sides[0], sides[1], CLUSTER_PORT)):
        cluster.rest(random.uniform(3, 7))
    return 0


def tangle(cluster: Cluster, _number: int, random: Random) -> int:
    """One-way cuts at random, which change before the cluster has come to terms with them."""
    every = one_way(cluster.others(), cluster.others())
    for _ in range(3):
        with cluster.cut(random.sample(every, random.randint(1, len(every) // 2))):
            cluster.rest(random.uniform(1, 4))
    return 0


def lose_disk(cluster: Cluster, number: int, random: Random, of_master: bool) -> int:
    node = cluster.master(number) if of_master else random.choice(cluster.replicas(number))
    cluster.kill(node)
    node.lose_disk()
    cluster.history.note("lost disks")
    # At once, so that it is there, with nothing, when the others vote.
    node.start()
    if of_master:
        cluster.await_failover(number, node)
    return 1


def terminate_master(cluster: Cluster, number: int, _random: Random) -> int:
    master = cluster.master(number)
    cluster.terminate(master)
    cluster.await_successor(number, master)
    cluster.history.note("handovers on SIGTERM")
    cluster.await_writes()
    master.start()
    return 0


def promote(cluster: Cluster, number: int, random: Random) -> int:
    cluster.promote(number, random.choice(cluster.replicas(number)))
    cluster.history.note("promotions")
    return 0


def part_sets(cluster: Cluster, number: int, random: Random) -> int:
    """Both sets serve, but markers, delayed records and the catalog cannot cross."""
    own = [each.number for each in cluster.sets[number]]
    with cluster.cut(both_ways(own, cluster.others(*cluster.sets[number]))):
        cluster.rest(random.uniform(3, 9))
    return 0


def kill_all_masters(cluster: Cluster, _number: int, _random: Random) -> int:
    """A transaction loses its coordinator and its partitions at once, and maybe the controller."""
    masters = [cluster.master(number) for number in range(len(cluster.sets))]
    cluster.kill(*masters)
    cluster.rest(3)
    for each in masters:
        each.start()
    return len(masters)


OF_ONE_SET: dict[str, Harm] = {
    "kill-master": kill_master,
    "bounce-master": bounce_master,
    "unplug-master": unplug_master,
    "kill-successor": kill_successor,
    "kill-ahead-of-replica": kill_ahead_of_replica,
    "kill-replica": kill_replica,
    "kill-set": kill_set,
    "pause-master": pause_master,
    "pause-any": pause_any,
    "isolate-master": isolate_master,
    "mute-master": partial(isolate_master, hears=True),
    "deafen-master": partial(isolate_master, is_heard=True),
    "firewall": firewall,
    "tangle": tangle,
    "lose-master-disk": partial(lose_disk, of_master=True),
    "lose-replica-disk": partial(lose_disk, of_master=False),
    "terminate-master": terminate_master,
    "promote": promote,
}
HARMS = OF_ONE_SET | {"part-sets": part_sets, "kill-all-masters": kill_all_masters}


class ClusterSystem:
    replicas = SET_SIZE

    def __init__(self, cluster: Cluster, names: Sequence[str]) -> None:
        self._cluster = cluster
        self.bootstrap = ",".join(each.address for each in cluster.nodes)
        self.enter = cluster.enter
        chosen = names or list(OF_ONE_SET if len(cluster.sets) == 1 else HARMS)
        self.faults: list[Fault] = [partial(self._deal, name) for name in chosen]

    def needed_notes(self, kills: int) -> Mapping[str, int]:
        failovers = max(_LEAST_FAILOVERS, kills // 3)
        sets = range(len(self._cluster.sets))
        in_each = {f"{FAILOVERS} in set {number}": 1 for number in sets}
        return {FAILOVERS: failovers, SERVED: (failovers + 1) // 2} | in_each

    def start(self) -> None:
        for node in self._cluster.nodes:
            node.start()
        self._cluster.await_whole()

    def check_alive(self) -> None:
        self._cluster.check_alive()

    def other_copies(self) -> Iterator[str]:
        cluster = self._cluster
        cluster.await_whole()
        for turn in zip(*map(cluster.replicas, range(len(cluster.sets))), strict=True):
            for number, node in enumerate(turn):
                cluster.promote(number, node)
            yield " and ".join(map(str, turn))

    def stop(self) -> None:
        self._cluster.terminate(*self._cluster.nodes)
        for node in self._cluster.nodes:
            node.verify()

    def _deal(self, name: str, random: Random) -> int:
        cluster = self._cluster
        number = random.randrange(len(cluster.sets))
        cluster.await_whole()
        # The nodes log by the wall clock.
        when = f"{cluster.history.now():.0f} s, {time.strftime('%T', time.gmtime())}"
        print(f"{when}: {name} in set {number}, led by {cluster.master(number)}", flush=True)
        cluster.history.note("faults of the cluster")
        kills = HARMS[name](cluster, number, random)
        cluster.await_whole()
        return kills

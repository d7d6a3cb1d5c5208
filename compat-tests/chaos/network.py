"""Hosts in network namespaces of their own, on one bridge, and the cuts between them.

The bridge is in a namespace too, that of the clients. So the machine's own network is not touched,
and no packet has a way out. No namespace has a name: each lasts as long as the processes in it, and
those end with the harness, however it ends.
"""

import subprocess
from collections.abc import Iterable
from dataclasses import dataclass

from suite.checks import TIMEOUT_S, Failure
from suite.processes import spawn

# The host that all clients run on. The others are numbered from 1.
CLIENTS = 254


class NoNamespaces(Failure):
    """This machine or this user cannot make the network."""


@dataclass(frozen=True)
class Cut:
    """Packets from one host vanish before another sees them: all, or those to one port."""

    source: int
    target: int
    port: int | None = None


def address(host: int) -> str:
    return f"10.77.0.{host}"


def one_way(sources: Iterable[int], targets: Iterable[int], port: int | None = None) -> list[Cut]:
    hosts = list(targets)
    return [Cut(source, target, port) for source in sources for target in hosts if source != target]


def both_ways(some: list[int], others: list[int]) -> list[Cut]:
    return one_way(some, others) + one_way(others, some)


class Network:
    def __init__(self, hosts: list[int]) -> None:
        self._holders: dict[int, int] = {}
        self._deafened: set[int] = set()
        try:
            self._build(hosts)
        except (Failure, OSError) as error:
            needs = "that takes root, unshare, nsenter, ip and nft"
            raise NoNamespaces(f"cannot make network namespaces; {needs}: {error}") from error

    def enter(self, host: int) -> list[str]:
        """The start of a command that runs on a host."""
        return ["nsenter", f"--net=/proc/{self._holders[host]}/ns/net"]

    def cut(self, cuts: list[Cut]) -> None:
        """Makes these the only cuts."""
        targets = {each.target for each in cuts}
        for host in sorted(targets | self._deafened):
            self._filter(host, [each for each in cuts if each.target == host])
        self._deafened = targets

    def _build(self, hosts: list[int]) -> None:
        for host in [CLIENTS, *hosts]:
            holder = spawn(["unshare", "--net", "cat"])
            assert holder.stdin and holder.stdout and holder.stderr
            # Until `cat` answers, the process may still be in the machine's own namespace.
            print(file=holder.stdin, flush=True)
            if not holder.stdout.readline():
                raise Failure(holder.stderr.read().strip())
            self._holders[host] = holder.pid
        self._ip(CLIENTS, "link add name lan type bridge")
        for host in hosts:
            peer = f"peer name lan netns {self._holders[host]}"
            self._ip(CLIENTS, f"link add name to{host} up master lan type veth {peer}")
        for host in self._holders:
            own = f"address add {address(host)}/24 dev lan"
            self._ip(host, own, "link set dev lan up", "link set dev lo up")
            self._filter(host, [])

    def _ip(self, host: int, *commands: str) -> None:
        self._run(host, ["ip", "-batch", "-"], commands)

    def _filter(self, host: int, cuts: list[Cut]) -> None:
        # On arrival, since a sender would be told of a packet that its own filter drops.
        rules = [
            "add table ip cuts",
            "add chain ip cuts in { type filter hook input priority 0; }",
            "flush chain ip cuts in",
        ]
        for each in cuts:
            port = f"tcp dport {each.port}" if each.port else ""
            rules.append(f"add rule ip cuts in ip saddr {address(each.source)} {port} drop")
        self._run(host, ["nft", "-f", "-"], rules)

    def _run(self, host: int, command: list[str], lines: Iterable[str]) -> None:
        script = "".join(f"{line}\n" for line in lines)
        done = subprocess.run(
            [*self.enter(host), *command],
            input=script,
            capture_output=True,
            text=True,
            timeout=TIMEOUT_S,
            check=False,
        )
        if done.returncode != 0:
            raise Failure(f"{command[0]} failed on host {host}: {done.stderr.strip()}")

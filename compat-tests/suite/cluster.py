"""Three Trunkline nodes as one replica set, in the place of a lone broker."""

import secrets
import socket
import struct
from pathlib import Path

from .broker import Broker, free_port
from .checks import Failure, eventually
from .credentials import Credentials

SIZE = 3
CLUSTER_ID = "dHJ1bmtsaW5lLWNvbXBhdA"


class Cluster(Broker):
    """It is node 1, through which clients find the others. A kill hits whichever is the master."""

    size = SIZE

    def __init__(
        self, directory: Path, overrides: list[str], credentials: Credentials | None = None
    ) -> None:
        ids = range(1, SIZE + 1)
        voters = ",".join(f"{node}@127.0.0.1:{free_port()}" for node in ids)
        shared = [f"cluster.id={CLUSTER_ID}", f"controller.quorum.voters={voters}"]
        shared += [f"cluster.secret={secrets.token_hex(16)}", *overrides]
        super().__init__("trunkline", directory, ["node.id=1", *shared], credentials=credentials)
        self.kind, self.overrides = "cluster", overrides
        self._nodes: dict[int, Broker] = {1: self}
        for node in ids[1:]:
            own = credentials.at_other_ports(free_port) if credentials else None
            settings = [f"node.id={node}", *shared]
            self._nodes[node] = Broker("trunkline", directory / f"node-{node}", settings, 0, own)

    def start(self) -> None:
        for node in self._nodes.values():
            node.launch()
        for node in self._nodes.values():
            node.await_listening()
        self._await_agreement()

    def check_alive(self) -> None:
        for node in self._nodes.values():
            Broker.check_alive(node)

    def admin_command(self, *words: object) -> list[object]:
        return Broker.admin_command(self._nodes[self._await_agreement()], *words)

    def kill(self) -> None:
        for node in self._nodes.values():
            Broker.kill(node)

    def kill_and_restart(self) -> None:
        """Kills the master, and starts it again once another has taken its place."""
        self.check_alive()
        master = self._await_agreement()
        Broker.kill(self._nodes[master])
        other = next(node for number, node in self._nodes.items() if number != master)
        eventually("the dead master is listed", lambda: master in _ask(other)[0], False)
        Broker.start(self._nodes[master])
        self._await_agreement()

    def _await_agreement(self) -> int:
        """Waits until every node lists all, and names the same master."""
        answers: list[tuple[list[int], int]] = []

        def is_agreed() -> bool:
            answers[:] = map(_ask, self._nodes.values())
            return all(answer == (list(self._nodes), answers[0][1]) for answer in answers)

        eventually("the nodes agree", is_agreed, True)
        return answers[0][1]


def make_broker(
    kind: str, directory: Path, overrides: list[str], credentials: Credentials | None
) -> Broker:
    if kind == "cluster":
        return Cluster(directory, overrides, credentials)
    return Broker(kind, directory, overrides, credentials=credentials)


def _ask(node: Broker) -> tuple[list[int], int]:
    """The brokers and the controller in a node's Metadata, at version 1 and for no topic."""
    request = struct.pack(">hhihi", 3, 1, 0, -1, 0)
    host, port = node.address.split(":")
    try:
        with socket.create_connection((host, int(port)), timeout=10) as connection:
            connection.sendall(struct.pack(">i", len(request)) + request)
            reply = connection.makefile("rb")

            def number(form: str) -> int:
                return int(struct.unpack(form, reply.read(struct.calcsize(form)))[0])

            reply.read(8)  # The length, and the correlation id.
            brokers = []
            for _ in range(number(">i")):
                brokers.append(number(">i"))
                reply.read(number(">h") + 4)  # The host and the port.
                reply.read(max(number(">h"), 0))  # The rack.
            return brokers, number(">i")
    except (OSError, struct.error) as error:
        raise Failure(f"{node.address} gave no metadata: {error}") from error

"""One connection to one broker. It writes each reply that is to be compared into a transcript."""

import select
import socket
import struct
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from suite.checks import Failure

from . import codec
from .schema import message
from .turns import Turns
from .wire import Reader, Struct

PASSWORD = "differential"

View = Callable[[Struct], Any]
Condition = Callable[[Struct], object]


@dataclass(frozen=True)
class Target:
    address: str
    versions: Mapping[str, range]
    """What both brokers serve."""
    token: str
    """Part of every name, so that runs on one broker do not meet."""
    patience_s: float
    turns: Turns = field(default_factory=Turns)
    sasl_address: str = ""
    """Where users log in. Only the secured brokers have one."""
    first_user: int = 0


@dataclass(frozen=True)
class Step:
    api: str
    """For a note, its label."""
    version: int | None
    request: Mapping[str, Any]
    reply: Any


@dataclass
class Pending:
    """A request that has been sent."""

    connection: "Connection"
    api: str
    version: int
    request: Mapping[str, Any]
    correlation_id: int
    received: Struct | None = field(default=None, init=False)

    def quiet(self) -> Struct:
        """Waits for the reply, and does not compare it."""
        while self.received is None:
            self.connection.receive()
        return self.received

    def reply(self, view: View | None = None) -> Struct:
        """Waits for the reply, and compares it, or what `view` makes of it."""
        reply = self.quiet()
        shown = view(reply) if view and "closed" not in reply else reply
        self.connection.transcript.append(Step(self.api, self.version, self.request, shown))
        return reply

    def is_parked(self, seconds: float = 0.2) -> bool:
        """Whether no reply comes for so long."""
        while self.received is None and self.connection.is_readable(seconds):
            self.connection.receive()
        return self.received is None


class Connection:
    """In every method, a version of None means the newest that both brokers serve.

    When the broker closes the connection, the reply is `{"closed": True}`, and the next request
    opens another.
    """

    def __init__(
        self, target: Target, transcript: list[Step], client_id: str | None, user: str | None = None
    ) -> None:
        self.target = target
        self.user = user
        """Whom it logs in as, with PLAIN, whenever it opens."""
        self.transcript = transcript
        self._client_id = client_id
        self._socket: socket.socket | None = None
        self._awaited: deque[Pending] = deque()
        self._correlation_id = 0

    def call(
        self, api: str, version: int | None = None, /, *, view: View | None = None, **fields: Any
    ) -> Struct:
        """Sends a request, and compares its reply."""
        return self._exchange(api, version, fields).reply(view)

    def quiet(self, api: str, version: int | None = None, /, **fields: Any) -> Struct:
        """Sends a request, and does not compare its reply."""
        return self._exchange(api, version, fields).quiet()

    def until(
        self,
        done: Condition,
        api: str,
        version: int | None = None,
        /,
        *,
        view: View | None = None,
        **fields: Any,
    ) -> Struct:
        """Repeats a request until its reply meets a condition, and compares that reply only."""
        for is_last in self._attempts():
            pending = self._exchange(api, version, fields)
            if done(pending.quiet()):
                return pending.reply(view)
            if is_last:
                pending.reply(view)
        raise Failure(f"{api} never gave the awaited reply; the last: {pending.quiet()!r:.600}")

    def wait(self, what: str, probe: Callable[[], object]) -> None:
        """Repeats a probe, which should compare nothing, until it gives something true."""
        if not any(probe() for _ in self._attempts()):
            raise Failure(f"waited in vain for {what}")

    def send(self, api: str, version: int | None = None, /, **fields: Any) -> Pending:
        """Sends a request without waiting for its reply."""
        version = self.versions(api)[-1] if version is None else version
        return self.send_bytes(api, version, codec.encode(f"{api}Request", version, fields), fields)

    def send_bytes(
        self, api: str, version: int, body: bytes, fields: Mapping[str, Any] | None = None
    ) -> Pending:
        schema, client_id = message(f"{api}Request"), self._client_id
        self._correlation_id += 1
        length = -1 if client_id is None else len(client_id.encode())
        header = struct.pack(">hhih", schema.key, version, self._correlation_id, length)
        header += (client_id or "").encode() + (b"\0" if version in schema.flexible else b"")
        pending = Pending(self, api, version, fields or {}, self._correlation_id)
        if not (api == "Produce" and pending.request.get("acks") == 0):
            self._awaited.append(pending)
        try:
            self._open().sendall(struct.pack(">i", len(header) + len(body)) + header + body)
        except (BrokenPipeError, ConnectionResetError):
            pass  # Receiving reports it.
        return pending

    def versions(self, api: str) -> range:
        if api not in self.target.versions:
            raise Failure(f"the brokers do not both serve {api}")
        return self.target.versions[api]

    def is_readable(self, seconds: float) -> bool:
        poll = select.poll()
        poll.register(self._open(), select.POLLIN)
        return bool(poll.poll(seconds * 1000))

    def receive(self) -> None:
        """Reads the reply to the oldest request that lacks one."""
        pending = self._awaited[0]
        try:
            reader = Reader(self._read(int.from_bytes(self._read(4))))
        except TimeoutError:
            raise Failure(f"no reply to {pending.api} v{pending.version}") from None
        except ConnectionError:
            return self.close()
        if (found := reader.number(">i")) != pending.correlation_id:
            raise Failure(f"the reply to request {pending.correlation_id} is marked {found}")
        name, version = f"{pending.api}Response", pending.version
        body = reader.take(reader.left)
        if pending.api == "ApiVersions":
            # Its header never has tags, and UNSUPPORTED_VERSION comes at version 0.
            version = 0 if body.startswith(b"\x00\x23") else version
        elif version in message(name).flexible:
            if not body.startswith(b"\0"):
                raise Failure(f"the header of {name} v{version} has tags")
            body = body[1:]
        pending.received = codec.decode(name, version, body)
        self._awaited.popleft()

    def close(self) -> None:
        if self._socket:
            self._socket.close()
        self._socket = None
        while self._awaited:
            self._awaited.popleft().received = Struct(closed=True)

    def _exchange(self, api: str, version: int | None, fields: Mapping[str, Any]) -> Pending:
        version = self.versions(api)[-1] if version is None else version
        with self.target.turns.of(api, version, fields):
            pending = self.send(api, version, **fields)
            pending.quiet()
        return pending

    def _open(self) -> socket.socket:
        if not self._socket:
            address = self.target.sasl_address if self.user else self.target.address
            host, _, port = address.rpartition(":")
            self._socket = socket.create_connection((host, int(port)), self.target.patience_s)
            self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if self.user:
                self._log_in()
        return self._socket

    def _log_in(self) -> None:
        login = Connection(self.target, [], self._client_id)
        login._socket = self._socket
        login.quiet("SaslHandshake", 1, mechanism="PLAIN")
        token = f"\0{self.user}\0{PASSWORD}".encode()
        if login.quiet("SaslAuthenticate", 1, auth_bytes=token).get("error_code") != 0:
            raise Failure(f"{self.user} could not log in")

    def _read(self, count: int) -> bytes:
        data = bytearray()
        while len(data) < count:
            if not (part := self._open().recv(min(count - len(data), 1 << 16))):
                raise ConnectionResetError
            data += part
        return bytes(data)

    def _attempts(self) -> Iterator[bool]:
        """Paces retries, and says of each whether it is the last."""
        deadline, pause_s = time.monotonic() + self.target.patience_s, 0.005
        while time.monotonic() < deadline:
            yield False
            time.sleep(pause_s)
            pause_s = min(pause_s * 1.5, 0.2)
        yield True

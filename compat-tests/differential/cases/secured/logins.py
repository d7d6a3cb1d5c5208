"""SaslHandshake and SaslAuthenticate."""

import base64
import hashlib
import hmac

from ...case import case, each_version
from ...connection import PASSWORD, Connection
from ...session import Session, succeeded
from ...wire import Struct
from .scram_users import HASHES, SALT, upsertion


def _plain(s: Session, password: str = PASSWORD, acts_as: str = "") -> bytes:
    return f"{acts_as}\0{s.as_user().user}\0{password}".encode()


def _is_served(connection: Connection) -> bool:
    return "closed" not in connection.quiet("Metadata", topics=[])


def _chosen(s: Session, mechanism: str) -> Connection:
    connection = s.before_login()
    connection.call("SaslHandshake", 1, mechanism=mechanism)
    return connection


@each_version("SaslHandshake")
def choosing_a_mechanism(s: Session, version: int) -> None:
    for mechanism in ("PLAIN", "SCRAM-SHA-512", "GSSAPI", "plain", ""):
        connection = s.before_login()
        connection.quiet("ApiVersions", 0)
        if connection.call("SaslHandshake", version, mechanism=mechanism).error_code:
            connection.call("SaslHandshake", version, mechanism="PLAIN")


@each_version("SaslAuthenticate")
def plain(s: Session, version: int) -> None:
    own = s.as_user().user or ""
    good = [_plain(s), _plain(s, acts_as=own)]
    bad = [_plain(s, "wrong"), _plain(s, ""), _plain(s, acts_as="other"), b"\0nobody\0secret", b""]
    for message in [*good, *bad, _plain(s) + b"\0"]:
        connection = _chosen(s, "PLAIN")
        connection.call("SaslAuthenticate", version, auth_bytes=message)
        s.note("served", _is_served(connection))


@case
def requests_before_a_login(s: Session) -> None:
    s.before_login().call("Metadata", topics=[])
    s.before_login().call("SaslAuthenticate", auth_bytes=_plain(s))


@case
def a_login_where_none_is_due(s: Session) -> None:
    for connection in (s, s.as_user()):
        connection.call("SaslHandshake", 1, mechanism="PLAIN")
        connection.call("SaslAuthenticate", auth_bytes=_plain(s))
        s.note("served", _is_served(connection))


def _scram(s: Session, code: int, user: str, password: str, front: str = "") -> Struct:
    """How a login ended, and whether the broker's signature was right. Compares nothing."""
    mechanism, name = HASHES[code]
    connection, first = s.before_login(), f"n={user},r=nonce"
    connection.quiet("SaslHandshake", 1, mechanism=mechanism)
    reply = connection.quiet("SaslAuthenticate", auth_bytes=f"n,,{first}".encode())
    if reply.error_code:
        return Struct(error_code=reply.error_code, steps=1)
    challenge = reply.auth_bytes.decode()
    unproved = f"c=biws,r={front}{challenge.split(',')[0][2:]}"
    transcript = f"{first},{challenge},{unproved}".encode()
    salted = hashlib.pbkdf2_hmac(name, password.encode(), SALT, 4096)
    key = hmac.digest(salted, b"Client Key", name)
    mask = hmac.digest(hashlib.new(name, key).digest(), transcript, name)
    proof = base64.b64encode(bytes(a ^ b for a, b in zip(key, mask, strict=True))).decode()
    reply = connection.quiet("SaslAuthenticate", auth_bytes=f"{unproved},p={proof}".encode())
    signature = hmac.digest(hmac.digest(salted, b"Server Key", name), transcript, name)
    is_signed = reply.auth_bytes == b"v=" + base64.b64encode(signature)
    return Struct(error_code=reply.error_code, steps=2, is_signed=is_signed)


@case
def scram(s: Session) -> None:
    for code in HASHES:
        user = s.name(f"user{code}")
        s.quiet("AlterUserScramCredentials", upsertions=[upsertion(user, code)])
        s.wait("a login", lambda c=code, u=user: succeeded(_scram(s, c, u, PASSWORD)))
        s.note("right", _scram(s, code, user, PASSWORD))
        s.note("wrong", _scram(s, code, user, "wrong"))
        s.note("another nonce", _scram(s, code, user, PASSWORD, front="other"))
        s.note("repeated nonce", _scram(s, code, user, PASSWORD, front="nonce"))
        s.note("unknown user", _scram(s, code, s.name("nobody"), PASSWORD))

"""DescribeUserScramCredentials and AlterUserScramCredentials."""

import hashlib

from ...case import case
from ...connection import PASSWORD
from ...data import Fields
from ...session import Session, succeeded
from ...wire import Struct

HASHES = {1: ("SCRAM-SHA-256", "sha256"), 2: ("SCRAM-SHA-512", "sha512")}
SALT = b"salt"
ALTER, DESCRIBE = "AlterUserScramCredentials", "DescribeUserScramCredentials"


def upsertion(user: str, code: int = 1, **fields: object) -> Fields:
    salted = hashlib.pbkdf2_hmac(HASHES[code][1], PASSWORD.encode(), SALT, 4096)
    usual = {"name": user, "mechanism": code, "iterations": 4096, "salt": SALT}
    return usual | {"salted_password": salted} | fields


def _await_count(s: Session, user: str, count: int) -> None:
    s.until(lambda r: len(r.results[0].credential_infos) == count, DESCRIBE, users=[{"name": user}])


@case
def a_users_life(s: Session) -> None:
    def own(reply: Struct) -> Struct:
        return Struct(reply | {"results": [r for r in reply.results if r.user == user]})

    user = s.name("user")
    _await_count(s, user, 0)
    for code in HASHES:
        s.call(ALTER, upsertions=[upsertion(user, code, iterations=8192 * code)])
        _await_count(s, user, code)
    s.call(DESCRIBE, users=None, view=own)
    s.call(DESCRIBE, users=[], view=own)
    s.call(DESCRIBE, users=[{"name": name} for name in (user, s.name("nobody"), user, "")])
    for code in HASHES:
        for _ in range(2):
            s.call(ALTER, deletions=[{"name": user, "mechanism": code}])
        _await_count(s, user, 2 - code)


@case
def bad_changes(s: Session) -> None:
    s.call(ALTER)
    faults: list[Fields] = [{"iterations": count} for count in (-1, 4095, 16385)]
    faults += [{"mechanism": 0}, {"mechanism": 3}, {"name": ""}, {}]
    s.call(ALTER, upsertions=[upsertion(s.name(f"u{n}")) | fault for n, fault in enumerate(faults)])
    s.call(ALTER, deletions=[{"name": "", "mechanism": 1}, {"name": s.name("a"), "mechanism": 0}])


@case
def a_user_named_twice(s: Session) -> None:
    old, new = s.name("old"), s.name("new")
    s.call(ALTER, upsertions=[upsertion(old)])
    deletion = {"name": old, "mechanism": 1}
    s.call(ALTER, upsertions=[upsertion(new, 1), upsertion(new, 2)])
    s.call(ALTER, upsertions=[upsertion(new, iterations=1), upsertion(new)])
    s.call(ALTER, upsertions=[upsertion(new), upsertion(new, iterations=1)])
    s.call(ALTER, deletions=[deletion, deletion])
    s.call(ALTER, deletions=[deletion], upsertions=[upsertion(old, 2)])
    s.call(ALTER, deletions=[deletion | {"name": new}], upsertions=[upsertion(new)])
    s.until(succeeded, DESCRIBE, users=[{"name": old}])


@case
def a_salted_password_of_the_wrong_length(s: Session) -> None:
    s.call(ALTER, upsertions=[upsertion(s.name("user"), salted_password=b"short")])

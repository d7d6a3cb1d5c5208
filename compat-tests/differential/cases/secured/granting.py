"""A case's user, and the ACLs that the case gives it."""

from enum import IntEnum
from typing import Any

from ...data import Fields
from ...session import Session, error_codes
from ...wire import Struct

ANY, MATCH, LITERAL, PREFIXED = 1, 2, 3, 4
DENY, ALLOW = 2, 3
DENIALS = {29, 30, 31, 53}
EVERY_ACL = {
    "resource_type_filter": ANY,
    "resource_name_filter": None,
    "pattern_type_filter": ANY,
    "principal_filter": None,
    "host_filter": None,
    "operation": ANY,
    "permission_type": ANY,
}


class Kind(IntEnum):
    TOPIC, GROUP, CLUSTER, TRANSACTION = range(2, 6)


class Op(IntEnum):
    ALL, READ, WRITE, CREATE, DELETE, ALTER, DESCRIBE = range(2, 9)
    CLUSTER_ACTION, DESCRIBE_CONFIGS, ALTER_CONFIGS, IDEMPOTENT_WRITE = range(9, 13)


def denials(reply: Struct) -> Struct:
    """A view of a reply that shows only what was denied."""
    return Struct(denials=sorted(code for code in error_codes(reply) if code in DENIALS))


def as_filter(acl: Fields) -> Fields:
    return {
        "resource_type_filter": acl["resource_type"],
        "resource_name_filter": acl["resource_name"],
        "pattern_type_filter": acl["resource_pattern_type"],
        "principal_filter": acl["principal"],
        "host_filter": acl["host"],
        "operation": acl["operation"],
        "permission_type": acl["permission_type"],
    }


class Grants:
    """Each change waits until it is in force, and compares nothing."""

    def __init__(self, s: Session) -> None:
        self.s, self.user = s, s.as_user()
        self.principal = f"User:{self.user.user}"
        # A Kafka that is kept running has those of an earlier run.
        self.revoke(EVERY_ACL | {"principal_filter": self.principal})

    def acl(self, op: int, kind: int, label: str = "own", **fields: Any) -> Fields:
        """By default it allows the operation on every name that starts with this label."""
        usual = {
            "resource_type": int(kind),
            "resource_name": "kafka-cluster" if kind == Kind.CLUSTER else self.s.name(label),
            "resource_pattern_type": LITERAL if kind == Kind.CLUSTER else PREFIXED,
            "principal": self.principal,
            "host": "*",
            "operation": int(op),
            "permission_type": ALLOW,
        }
        return usual | fields

    def add(self, *acls: Fields) -> None:
        self.s.quiet("CreateAcls", creations=list(acls))
        for acl in acls:
            self.s.wait("an ACL", lambda acl=acl: self._exists(as_filter(acl)))

    def allow(self, op: int, kind: int, label: str = "own") -> Fields:
        self.add(acl := self.acl(op, kind, label))
        return as_filter(acl)

    def revoke(self, acl_filter: Fields) -> None:
        if self._exists(acl_filter):
            self.s.quiet("DeleteAcls", filters=[acl_filter])
            self.s.wait("the end of an ACL", lambda: not self._exists(acl_filter))

    def _exists(self, acl_filter: Fields) -> bool:
        return bool(self.s.quiet("DescribeAcls", **acl_filter).resources)

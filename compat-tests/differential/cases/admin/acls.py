"""The ACL requests, on a broker without an authorizer."""

from ...case import case, each_version
from ...session import Session

TOPIC, LITERAL, READ, ALLOW, ANY = 2, 3, 3, 3, 1
FILTER = {
    "resource_type_filter": ANY,
    "resource_name_filter": None,
    "pattern_type_filter": ANY,
    "principal_filter": None,
    "host_filter": None,
    "operation": ANY,
    "permission_type": ANY,
}
ACL = {
    "resource_type": TOPIC,
    "resource_name": "orders",
    "resource_pattern_type": LITERAL,
    "principal": "User:a",
    "host": "*",
    "operation": READ,
    "permission_type": ALLOW,
}


@each_version("DescribeAcls")
def describe(s: Session, version: int) -> None:
    s.call("DescribeAcls", version, **FILTER)


@each_version("CreateAcls")
def create(s: Session, version: int) -> None:
    for count in (2, 0):
        s.call("CreateAcls", version, creations=[ACL] * count)


@each_version("DeleteAcls")
def delete(s: Session, version: int) -> None:
    for count in (2, 0):
        s.call("DeleteAcls", version, filters=[FILTER] * count)


@case
def unknown_codes(s: Session) -> None:
    for field in ("resource_type_filter", "pattern_type_filter", "operation", "permission_type"):
        for code in (0, 99):
            s.call("DescribeAcls", **FILTER | {field: code})
            s.call("DeleteAcls", filters=[FILTER, FILTER | {field: code}])
    for field in ("resource_type", "resource_pattern_type", "operation", "permission_type"):
        for code in (0, ANY, 99):
            s.call("CreateAcls", creations=[ACL, ACL | {field: code}])

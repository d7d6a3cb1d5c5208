"""The ACL requests, on a broker without an authorizer."""

from ...case import each_version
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


@each_version("DescribeAcls")
def describe(s: Session, version: int) -> None:
    s.call("DescribeAcls", version, **FILTER)


@each_version("CreateAcls")
def create(s: Session, version: int) -> None:
    acl = {
        "resource_type": TOPIC,
        "resource_name": s.name("topic"),
        "resource_pattern_type": LITERAL,
        "principal": "User:a",
        "host": "*",
        "operation": READ,
        "permission_type": ALLOW,
    }
    for count in (2, 0):
        s.call("CreateAcls", version, creations=[acl] * count)


@each_version("DeleteAcls")
def delete(s: Session, version: int) -> None:
    for count in (2, 0):
        s.call("DeleteAcls", version, filters=[FILTER] * count)

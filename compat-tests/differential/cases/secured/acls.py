"""Creating, finding and deleting ACLs, and what random sets of them allow."""

from random import Random

from ...case import case, each_seed, each_version
from ...data import Fields
from ...session import Session
from .granting import ALLOW, ANY, DENY, EVERY_ACL, LITERAL, MATCH, PREFIXED, Grants, Kind, Op

_LABELS = ["a", "ab", "abc", "b"]


def _random_acl(grants: Grants, random: Random) -> Fields:
    kind, op = random.choice(list(Kind)), random.choice([Op.ALL, Op.WRITE, *Op])
    acl = grants.acl(op, kind, random.choice(_LABELS))
    acl["permission_type"] = random.choice([ALLOW, ALLOW, DENY])
    acl["host"] = random.choice(
        ["*", "*", "*", "127.0.0.1", "127.0.0.2", "127.0.0.0/8", "127.0.1.0/24"]
    )
    if kind != Kind.CLUSTER:
        acl["resource_pattern_type"] = random.choice([LITERAL, PREFIXED])
    if random.random() < 0.15 and kind != Kind.CLUSTER:
        acl |= {"resource_name": "*", "resource_pattern_type": LITERAL}
    elif random.random() < 0.2 and kind in (Kind.GROUP, Kind.TRANSACTION):
        # One for a topic or the cluster would change what the users of other cases may do.
        acl["principal"] = "User:*"
    return acl


@each_seed
def random_acls_allow_the_same(s: Session, random: Random) -> None:
    grants, names = Grants(s), [s.name(label) for label in [*_LABELS, "abd", "c"]]
    user = grants.user
    for _ in range(4):
        grants.add(*(_random_acl(grants, random) for _ in range(5)))
        user.call("DescribeTopicPartitions", topics=[{"name": name} for name in names])
        user.call("DescribeGroups", 5, groups=names, include_authorized_operations=True)
        user.call("DescribeCluster", include_cluster_authorized_operations=True)
        user.call("DescribeTransactions", transactional_ids=names)
        user.call("InitProducerId", transactional_id=None)


def _some(s: Session) -> tuple[Grants, Fields]:
    """ACLs of many forms, and the filter that matches them all."""
    grants, random = Grants(s), Random(0)
    grants.principal = f"User:{s.name('listed')}"
    grants.add(*(_random_acl(grants, random) | {"principal": grants.principal} for _ in range(30)))
    return grants, EVERY_ACL | {"principal_filter": grants.principal}


def _filters(s: Session) -> list[Fields]:
    by_name = [
        {"resource_name_filter": name, "pattern_type_filter": pattern_type}
        for pattern_type in (LITERAL, PREFIXED, ANY, MATCH)
        for name in (s.name("ab"), s.name("abcd"), "*", "")
    ]
    by_rule: list[Fields] = [{"operation": Op.ALL}, {"host_filter": "*", "permission_type": DENY}]
    return [
        *by_name,
        *by_rule,
        {"resource_type_filter": Kind.GROUP},
        {"pattern_type_filter": MATCH},
    ]


@each_version("DescribeAcls")
def describe(s: Session, version: int) -> None:
    _, everything = _some(s)
    for narrowing in _filters(s):
        s.call("DescribeAcls", version, **everything | narrowing)


@each_version("DeleteAcls")
def delete(s: Session, version: int) -> None:
    _, everything = _some(s)
    filters = [everything | narrowing for narrowing in _filters(s)]
    for some in (filters[:2], filters[2:-2], []):
        s.call("DeleteAcls", version, filters=some)
    s.await_coordinators()
    s.call("DescribeAcls", **everything)


@each_version("CreateAcls")
def create(s: Session, version: int) -> None:
    principal = f"User:{s.name('listed')}"
    acl = Grants(s).acl(Op.READ, Kind.TOPIC, principal=principal)
    changes: list[Fields] = [
        {},
        {"resource_name": ""},
        {"resource_name": "*"},
        {"resource_type": Kind.CLUSTER},
        {"resource_type": Kind.CLUSTER, "resource_name": "kafka-cluster"},
        {"principal": "no-type"},
        {"principal": f"Group:{s.name('listed')}"},
        *({"host": host} for host in ("", "localhost", "::1", "10.0.0.0/8", "10.0.0.0/33")),
        *({"host": host} for host in ("10.0.0.1/8", "::1/128", "name/8", "10.0.0.0/", "0.0.0.0/0")),
        *({"resource_type": kind} for kind in (6, 7)),
        *({"operation": op} for op in (13, 14, 15)),
    ]
    for change in changes:
        s.call("CreateAcls", version, creations=[acl, acl | change, acl | change])
    s.await_coordinators()
    s.call("DescribeAcls", **EVERY_ACL | {"principal_filter": principal})


@case
def unknown_codes(s: Session) -> None:
    principal = f"User:{s.name('listed')}"
    acl = Grants(s).acl(Op.READ, Kind.TOPIC, principal=principal)
    nobodys = EVERY_ACL | {"principal_filter": "User:nobody"}
    for field in ("resource_type_filter", "pattern_type_filter", "operation", "permission_type"):
        s.call("DescribeAcls", **nobodys | {field: 99})
        s.call("DeleteAcls", filters=[nobodys, nobodys | {field: 99}])
    for field in ("resource_type", "resource_pattern_type", "operation", "permission_type"):
        for code in (ANY, 99):
            s.call("CreateAcls", creations=[acl, acl | {field: code}])
    s.call("CreateAcls", creations=[acl | {"resource_pattern_type": MATCH}])

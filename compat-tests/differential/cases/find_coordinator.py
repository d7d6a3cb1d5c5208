"""FindCoordinator."""

from ..case import each_version
from ..session import Session

GROUP, TRANSACTION, SHARE = 0, 1, 2


def find(s: Session, version: int, key_type: int, *keys: str) -> None:
    s.call("FindCoordinator", version, key_type=key_type, key=keys[0], coordinator_keys=list(keys))


@each_version("FindCoordinator")
def groups(s: Session, version: int) -> None:
    find(s, version, GROUP, s.name("a"), s.name("b"))
    find(s, version, GROUP, "")
    find(s, version, GROUP, s.name("twice"), s.name("twice"))


@each_version("FindCoordinator", since=1)
def transactions(s: Session, version: int) -> None:
    find(s, version, TRANSACTION, s.name("a"), s.name("b"))
    find(s, version, TRANSACTION, "")


@each_version("FindCoordinator", since=1)
def share_partitions(s: Session, version: int) -> None:
    find(s, version, SHARE, s.name("a") + ":AAAAAAAAAAAAAAAAAAAAAQ:0")
    find(s, version, SHARE, s.name("no-partition"))
    find(s, version, SHARE, s.name("a") + ":AAAAAAAAAAAAAAAAAAAAAQ:x")


@each_version("FindCoordinator", since=1)
def unknown_key_type(s: Session, version: int) -> None:
    find(s, version, 9, s.name("a"))


@each_version("FindCoordinator", since=4)
def no_keys(s: Session, version: int) -> None:
    s.call("FindCoordinator", version, coordinator_keys=[])

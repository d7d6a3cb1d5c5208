"""Every request, from a user that has none, some or all but one of the rights that it needs."""

from suite.checks import Failure

from ...case import case, each_version
from ...session import Session, settled
from .granting import DENY, Grants, Kind, Op, denials
from .samples import OPEN, SAMPLES, World


@case
def every_request_has_a_sample(s: Session) -> None:
    if lacking := s.target.versions.keys() - SAMPLES.keys() - OPEN:
        raise Failure(f"no sample shows who may send {sorted(lacking)}")
    s.note("samples", len(SAMPLES))


def _gaining_rights(api: str) -> None:
    def run(s: Session, version: int) -> None:
        world, grants, sample = World(s), Grants(s), SAMPLES[api]
        request = sample.build(world, version)
        for op, kind in sample.rights:
            grants.user.until(settled, api, version, **request)
            grants.allow(op, kind)
        grants.user.until(settled, api, version, view=sample.allowed_view, **request)

    run.__name__ = api
    each_version(api, since=3 if api == "Produce" else 0)(run)


def _send_all(s: Session, grants: Grants) -> None:
    world = World(s)
    for api, sample in SAMPLES.items():
        grants.user.until(settled, api, view=denials, **sample.build(world, s.versions(api)[-1]))


def _with_only(op: Op) -> None:
    def run(s: Session) -> None:
        grants = Grants(s)
        grants.add(*(grants.acl(op, kind) for kind in Kind))
        _send_all(s, grants)

    run.__name__ = f"only_{op.name.lower()}"
    case(run)


def _with_all_but(op: Op) -> None:
    def run(s: Session) -> None:
        grants = Grants(s)
        grants.add(*(grants.acl(Op.ALL, kind) for kind in Kind))
        grants.add(*(grants.acl(op, kind, permission_type=DENY) for kind in Kind))
        _send_all(s, grants)

    run.__name__ = f"all_but_{op.name.lower()}"
    case(run)


for _api in SAMPLES:
    _gaining_rights(_api)
for _op in Op:
    _with_only(_op)
    _with_all_but(_op)

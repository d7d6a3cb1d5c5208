"""DescribeClientQuotas and AlterClientQuotas, and the throttle times that quotas lead to."""

from ...batches import batch
from ...case import alone, case, each_version
from ...data import Fields, at, fetch_request, produce, produce_request
from ...session import Session
from ...wire import Struct

USER, CLIENT, IP = "user", "client-id", "ip"
PRODUCE, CONSUME, CONNECT = "producer_byte_rate", "consumer_byte_rate", "connection_creation_rate"
EXACT, DEFAULT, ANY = 0, 1, 2
AMPLE = 2_000_000_000.0

Part = tuple[str, str | None]
Component = tuple[str, int, str | None]


def entry(parts: list[Part], *changes: tuple[str, float | None]) -> Fields:
    return {
        "entity": [{"entity_type": kind, "entity_name": name} for kind, name in parts],
        "ops": [{"key": k, "value": v or 0.0, "remove": v is None} for k, v in changes],
    }


def alter(s: Session, *entries: Fields, version: int | None = None, **fields: object) -> None:
    s.call("AlterClientQuotas", version, entries=list(entries), **fields)


def _filter(*components: Component) -> list[Fields]:
    return [{"entity_type": t, "match_type": how, "match": name} for t, how, name in components]


def describe(
    s: Session, *components: Component, version: int | None = None, strict: bool = False
) -> None:
    s.call("DescribeClientQuotas", version, components=_filter(*components), strict=strict)


def settle(s: Session) -> None:
    """Waits until Kafka shows every earlier change, which it applies in order."""
    name = s.name("marker")
    components = _filter((USER, EXACT, name))
    for value in (AMPLE, None):
        s.quiet("AlterClientQuotas", entries=[entry([(USER, name)], (PRODUCE, value))])
        s.until(
            lambda reply, is_set=bool(value): bool(reply.entries) == is_set,  # type: ignore[misc]
            "DescribeClientQuotas",
            components=components,
        )


@each_version("AlterClientQuotas")
def changes(s: Session, version: int) -> None:
    user = [(USER, s.name("user"))]
    for edits, validate_only in [
        ([(PRODUCE, 1000.0), (CONSUME, 2000.0)], True),
        ([(PRODUCE, 1000.0), (CONSUME, 2000.0)], False),
        ([(PRODUCE, 3000.0)], False),
        ([(PRODUCE, 4000.0), (CONSUME, 0.5)], False),
        ([(CONSUME, None), ("unknown", None)], False),
        ([], False),
        ([(PRODUCE, None), (CONSUME, None)], False),
    ]:
        alter(s, entry(user, *edits), version=version, validate_only=validate_only)
        settle(s)
        describe(s, (USER, EXACT, s.name("user")))


@each_version("AlterClientQuotas")
def refusals(s: Session, version: int) -> None:
    user, address = (USER, s.name("user")), (IP, "192.0.2.1")
    entities: list[list[Part]] = [[], [("group", "g")], [(USER, "")], [(CLIENT, "")], [(IP, "")]]
    entities += [[user, address], [(CLIENT, None), (IP, None)], [user, (USER, s.name("again"))]]
    entries = [entry(parts, (PRODUCE, 1.0)) for parts in entities]
    entries += [entry([user], (PRODUCE, value)) for value in (0.0, -1.0, 1.5, 1e18, 1e19)]
    entries += [entry([address], (CONNECT, value)) for value in (0.0, 1.5, 2147483647.0, 3e9)]
    entries += [entry([user], (key, 1.0)) for key in (CONNECT, "unknown", "")]
    entries += [entry([address], (PRODUCE, 1.0)), entry([user], (PRODUCE, 1.0), (PRODUCE, None))]
    for each in entries:
        alter(s, each, version=version, validate_only=True)
    twice, other = entry([user], (PRODUCE, 1.0)), entry([(CLIENT, s.name("c"))], (PRODUCE, 1.0))
    alter(s, twice, other, twice, version=version, validate_only=True)
    alter(s, version=version)


@case
def keys_that_are_left_out(s: Session) -> None:
    for key in ("request_percentage", "controller_mutation_rate"):
        alter(s, entry([(USER, s.name("user"))], (key, 50.0)), validate_only=True)


@alone
@each_version("DescribeClientQuotas")
def filters(s: Session, version: int) -> None:
    names = {USER: s.name("user"), CLIENT: s.name("client"), IP: "192.0.2.1"}
    users: list[list[Part]] = [[(USER, names[USER])], [(USER, None)], []]
    clients: list[list[Part]] = [[(CLIENT, names[CLIENT])], [(CLIENT, None)], []]
    keyed = [(user + client, CONSUME) for user in users for client in clients if user + client]
    keyed += [([(IP, names[IP])], CONNECT), ([(IP, None)], CONNECT)]
    alter(s, *(entry(parts, (key, AMPLE + n)) for n, (parts, key) in enumerate(keyed)))
    settle(s)

    def choices(kind: str) -> list[list[Component]]:
        return [[(kind, EXACT, names[kind])], [(kind, DEFAULT, None)], [(kind, ANY, None)], []]

    def own(reply: Struct) -> Fields:
        """Other cases may have left quotas behind."""
        entries = [e for e in reply.entries if all(v.value >= AMPLE for v in e["values"])]
        return dict(reply) | {"entries": entries}

    wanted = [user + client for user in choices(USER) for client in choices(CLIENT)]
    for components in [*wanted, *choices(IP), [(USER, EXACT, s.name("nobody"))]]:
        for strict in (False, True):
            fields = {"components": _filter(*components), "strict": strict}
            s.call("DescribeClientQuotas", version, view=own, **fields)
    alter(s, *(entry(parts, (key, None)) for parts, key in keyed))
    settle(s)


@each_version("DescribeClientQuotas")
def bad_filters(s: Session, version: int) -> None:
    faults: list[list[Component]] = [
        [("", ANY, None)],
        [("group", ANY, None)],
        [(USER, EXACT, None)],
        [(USER, DEFAULT, "name")],
        [(USER, ANY, "name")],
        [(USER, 3, None)],
        [(USER, ANY, None), (USER, DEFAULT, None)],
        [(IP, ANY, None), (CLIENT, ANY, None)],
    ]
    for components in faults:
        describe(s, *components, version=version)


def _is_throttled(reply: Struct) -> bool:
    return bool(reply.throttle_time_ms > 0)


@each_version("Produce", since=3)
def a_producer_beyond_its_quota_is_served_and_told_to_wait(s: Session, version: int) -> None:
    topic, client = s.topic(), s.name("client")
    alter(s, entry([(CLIENT, client)], (PRODUCE, 10.0)))
    request = produce_request((topic, 0, batch(20)))

    def outcome() -> tuple[bool, int]:
        reply = s.connect(client).quiet("Produce", version, **request)
        return _is_throttled(reply), reply.responses[0].partition_responses[0].error_code

    s.wait("the quota", lambda: outcome()[0])
    s.note("outcome", outcome())
    s.note("another client", _is_throttled(s.quiet("Produce", version, **request)))


@case
def a_fetch_beyond_its_quota(s: Session) -> None:
    topic, client = s.topic(), s.name("client")
    produce(s, topic, batch(20))
    alter(s, entry([(CLIENT, client)], (CONSUME, 10.0)))

    def fetch() -> Struct:
        return s.connect(client).quiet("Fetch", **fetch_request(at(topic)))

    s.wait("the quota", lambda: _is_throttled(fetch()))
    s.note("has records", bool(fetch().responses))

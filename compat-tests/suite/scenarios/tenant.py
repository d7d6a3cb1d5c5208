"""Kafka's tools make a tenant, whose clients work inside its prefix and are refused outside it."""

from contextlib import closing

from ..access import Through
from ..case import Case, expect_next
from ..checks import eventually, expect, expect_refusal
from ..client import Client
from ..clients import start_client
from ..driver import Driver
from ..scenario import scenario
from ..tool_output import expect_text
from ..tools import Tools
from .security import await_login, over_tls
from .transactions import Plan

CLIENTS = ("java", "confluent-kafka", "franz-go")
USER, PASSWORD, PREFIX = "shop", "secret", "shop."
# The tools and the witness use the plain listener, as Kafka's own controller does.
SETTINGS = (
    "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    "super.users=User:ANONYMOUS",
)
# The command in docs/acls.md.
GRANT = (
    f"--allow-principal=User:{USER}",
    "--operation=All",
    "--resource-pattern-type=prefixed",
    *(f"--{kind}={PREFIX}" for kind in ("topic", "group", "transactional-id")),
)


def denied(kind: str) -> str:
    return f"{kind}.?authorization"


def named(case: Case, name: str) -> Case:
    """A topic, a group and a transactional id of this name."""
    other = case.sibling(name)
    other.topic = other.group = name
    return other


def transact(case: Case, client: Client) -> None:
    plan = Plan(case, client)
    plan.transaction("in-transaction")
    plan.start().result()


def knock(case: Case, client: Client) -> None:
    """Writes a record that the case does not expect to find."""
    batches = [[case.append(client, record) for record in case.records(1)]]
    case.logs[0].pop()
    client.call(
        "produce", topic=case.topic, batches=batches, acks=-1, idempotent=True, codec="none"
    )


def work_inside(own: Case, client: Client) -> None:
    client.call("create_topic", topic=own.topic, partitions=1, configs={})
    own.await_partitions(1)
    own.produce(client, own.records(3), idempotent=True)
    member = own.join(client)
    expect_next(member, 0, own.logs[0])
    member.stop()
    own.await_commits()
    transact(own, client)
    own.await_ends()


def try_outside(own: Case, foreign: Case, client: Client) -> None:
    def create() -> None:
        client.call("create_topic", topic=f"{foreign.topic}-new", partitions=1, configs={})

    def join(topic: Case, group: Case) -> None:
        member = named(own, topic.topic)
        member.group = group.group
        member.join(client).result()

    def begin() -> None:
        steps = [{"do": "begin"}]
        arguments = {"transactional_id": foreign.topic, "timeout_ms": 60_000, "steps": steps}
        own.start(client, "transact", **arguments).result()

    expect_refusal("a foreign name", create, denied("topic"))
    expect_refusal("a foreign write", lambda: knock(foreign, client), denied("topic"))
    expect_refusal("a foreign read", lambda: join(foreign, own), denied("topic"))
    expect_refusal("a foreign group", lambda: join(own, foreign), denied("group"))
    expect_refusal("a foreign transactional id", begin, denied("transactional.?id"))


@scenario("tenant", only="tools", own_broker=True, secured=True, settings=SETTINGS)
def a_prefix_makes_a_tenant(case: Case) -> None:
    address = case.broker.address
    tools = case.cleanup.enter_context(closing(Tools(address, case.directory / "tools.log")))
    access = over_tls(case, "LOGIN", mechanism="SCRAM-SHA-512", user=USER, password=PASSWORD)
    user = ("--entity-type=users", f"--entity-name={USER}")
    for config in (f"SCRAM-SHA-512=[password={PASSWORD}]", "producer_byte_rate=1000000"):
        tools.tool("configs", *user, "--alter", f"--add-config={config}")
    tools.tool("acls", "--add", *GRANT)
    eventually("the ACLs", lambda: tools.tool("acls", "--list").count(f"User:{USER}"), 3)
    expect_text(tools.tool("configs", *user, "--describe"), "producer_byte_rate=1000000")
    await_login(case, access)

    foreign = named(case, "bank.payments")
    foreign.create_topic()
    foreign.produce(case.witness, foreign.records(1))
    topics = []
    for name in CLIENTS:
        driver = start_client(name, address, case.directory / f"{name}.log")
        assert isinstance(driver, Driver)
        case.cleanup.callback(driver.close)
        client, own = Through(driver, access), named(case, PREFIX + name)
        topics.append(own.topic)
        work_inside(own, client)
        try_outside(own, foreign, client)
        expect(f"the topics that {name} sees", sorted(client.call("list_topics")), sorted(topics))
    foreign.await_ends()

    tools.tool("acls", "--remove", "--force", *GRANT)
    eventually("the tenant's topics", lambda: client.call("list_topics") or [], [])

"""A record whose time to live has passed is not delivered."""

from ..case import Case, expect_next
from ..checks import eventually
from ..scenario import scenario
from ..tool_output import tool
from .features import (
    INVALID_RECORD,
    NOT_IN_KAFKA,
    expect_write_refused,
    now_ms,
    read_filtered_transactions,
    record,
)

ENABLED = {"ttl.enable": "true"}
# The suite stamps records an hour ago.
EXPIRED, ALIVE = ("ttl-ms", "60000"), ("ttl-ms", "86400000")


@scenario("ttl", not_on_kafka=NOT_IN_KAFKA)
def skips_the_expired_records_of_a_mixed_batch_and_an_expired_tail(case: Case) -> None:
    # A command-line producer stamps its records with the present.
    expired = EXPIRED if case.client.sets_timestamp else ("ttl-ms", "1")
    case.create_topic(configs=ENABLED)
    lives = [[expired], [ALIVE], [expired], [], [ALIVE], [expired]]
    case.produce_one_batch([record(f"mixed-{n}", *headers) for n, headers in enumerate(lives)])
    case.produce(case.client, [record("alive", ALIVE)], [record("tail", expired)])
    written = now_ms()
    eventually("the shortest life is over", lambda: now_ms() > written + 1, True)

    log = case.logs[0]
    reader = case.follow(case.client, 0, 0)
    expect_next(reader, 0, [each for each in log if expired not in each.headers])
    case.produce(case.witness, [record("later", ALIVE)])
    expect_next(reader, 0, [each for each in log if expired not in each.headers])


@scenario("ttl-transactions", not_on_kafka=NOT_IN_KAFKA)
def serves_the_live_records_of_committed_transactions(case: Case) -> None:
    case.create_topic(configs=ENABLED)
    read_filtered_transactions(case, case, ALIVE, EXPIRED)


@scenario("ttl-malformed", not_on_kafka=NOT_IN_KAFKA)
def refuses_a_malformed_header(case: Case) -> None:
    case.create_topic(configs=ENABLED)
    expect_write_refused(case, record("refused", ("ttl-ms", "soon")), INVALID_RECORD)


@scenario("ttl-config-tool", only="tools", not_on_kafka=NOT_IN_KAFKA)
def the_header_counts_once_the_configs_tool_enables_it(case: Case) -> None:
    case.create_topic()
    case.produce(case.witness, [record("expired", EXPIRED), record("alive", ALIVE)])
    case.verify(case.witness)
    tool(case, "configs", "--alter", f"--topic={case.topic}", "--add-config=ttl.enable=true")
    case.produce(case.witness, [record("expired", EXPIRED), record("alive", ALIVE)])
    expect_next(case.follow(case.witness, 0, 2), 0, case.logs[0][3:])

"""A record written to a delay topic reaches its target when it is due, and never earlier."""

from functools import partial

from ..case import Case, expect_next
from ..checks import expect, expect_refusal
from ..scenario import scenario
from ..tool_output import tool
from .features import (
    INVALID_CONFIG,
    INVALID_RECORD,
    NOT_IN_KAFKA,
    expect_write_refused,
    now_ms,
    record,
)
from .transactions import Plan

TOPIC_DELAY_MS = 1200
DAY_MS = 86_400_000


def create_delay_topic(target: Case, partitions: int = 1) -> Case:
    target.create_topic(partitions)
    delayed = target.sibling("later")
    delayed.create_topic(
        partitions, {"delay.target": target.topic, "delay.ms": f"{TOPIC_DELAY_MS}"}
    )
    return delayed


@scenario("delay", not_on_kafka=NOT_IN_KAFKA)
def each_record_of_a_mixed_batch_arrives_when_due(case: Case) -> None:
    partition = 1 if case.client.sets_partition else 0
    delayed = create_delay_topic(case, partition + 1)
    watcher = case.follow(case.witness, partition, 0)
    make = partial(record, partition=partition)
    start = now_ms()
    # The least time from the start that each record must wait.
    waits = {
        make("tomorrow", ("delay-ms", f"{DAY_MS}")): DAY_MS,
        make("at", ("deliver-at", f"{start + 2000}")): 2000,
        make("ms", ("delay-ms", "1500")): 1500,
        make("level", ("delay-level", "1")): 1000,
        make("last-level", ("delay-level", "18")): 7_200_000,
        make("default"): TOPIC_DELAY_MS,
        make("overdue", ("deliver-at", f"{start - DAY_MS}")): 0,
    }
    delayed.produce_one_batch(list(waits))
    alone = make("alone", ("delay-ms", "500"))
    waits[alone] = now_ms() - start + 500
    delayed.produce(case.client, [alone])

    due = {each.key: start + wait for each, wait in waits.items() if wait < 3_600_000}
    for number in range(len(due)):
        watcher.wait(f"record {number}", partial(lambda n: len(watcher.records) > n, number))
        arrived = watcher.records[number]
        expect(f"{arrived.key} is due in this run", arrived.key in due, True)
        expect(f"{arrived.key} arrived early", now_ms() < due[arrived.key], False)
        expect(f"{arrived.key} is stamped early", arrived.timestamp < due[arrived.key], False)
    expect(
        "(headers, key, value)",
        sorted(each.content for each in watcher.records),
        sorted(each.content for each in waits if each.key in due),
    )
    case.logs[partition] += watcher.records
    case.verify(case.client, partition)
    case.await_ends()


@scenario("delay-malformed", not_on_kafka=NOT_IN_KAFKA)
def refuses_a_malformed_header(case: Case) -> None:
    delayed = create_delay_topic(case)
    for header in (("deliver-at", "noon"), ("delay-ms", "-1"), ("delay-level", "19")):
        expect_write_refused(delayed, record("refused", header), INVALID_RECORD)


@scenario("delay-transactions", not_on_kafka=NOT_IN_KAFKA)
def refuses_a_transactional_write(case: Case) -> None:
    delayed = create_delay_topic(case)
    plan = Plan(delayed, case.client)
    plan.begin()
    plan.send_records([record("refused", ("delay-ms", "0"))])
    plan.end("commit")
    expect_refusal("a transactional write", plan.start().result, INVALID_RECORD)

    # Had the refused record been stored, it would reach the target before this one.
    plain = case.append(case.witness, record("plain", ("delay-ms", "0")))
    case.witness.call("produce", topic=delayed.topic, batches=[[plain]], acks=-1, codec="none")
    expect_next(case.follow(case.witness, 0, 0), 0, [plain])


@scenario("delay-admin", not_on_kafka=NOT_IN_KAFKA)
def needs_a_target_that_exists(case: Case) -> None:
    delayed = case.sibling("later")
    configs = {"delay.target": case.topic}
    create = partial(
        case.client.call, "create_topic", topic=delayed.topic, partitions=1, configs=configs
    )
    expect_refusal("a missing target", create, INVALID_CONFIG)
    case.create_topic()
    create()
    delayed.await_partitions(1)


@scenario("delay-config-tool", only="tools", not_on_kafka=NOT_IN_KAFKA)
def the_configs_tool_makes_a_delay_topic(case: Case) -> None:
    delayed = case.sibling("later")
    case.create_topic()
    delayed.create_topic()
    configs = f"--add-config=delay.target={case.topic},delay.ms=1"
    tool(case, "configs", "--alter", f"--topic={delayed.topic}", configs)
    delayed.produce(case.client, [record("soon")])
    expect_next(case.follow(case.witness, 0, 0), 0, delayed.logs[0])

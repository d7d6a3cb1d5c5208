"""Quotas that kafka-configs.sh sets hold the Java producer and consumer to their rate."""

import re
import time
from functools import partial

from ..case import Case
from ..checks import eventually, expect
from ..scenario import scenario
from ..tool_output import tool

RATE = 100_000
# Ten seconds' worth go at once. The rest takes four, less what the last request carries.
RECORDS = 14 * RATE // 1000
LEAST_S = 3


@scenario("quotas", only="tools")
def the_java_clients_are_held_to_their_quotas(case: Case) -> None:
    configs = partial(tool, case, "configs", "--entity-type=clients", f"--entity-name={case.topic}")

    def described() -> list[tuple[str, str]]:
        return sorted(re.findall(r"(\w+)_byte_rate=(\d+)", configs("--describe")))

    case.create_topic()
    configs("--alter", f"--add-config=producer_byte_rate={RATE},consumer_byte_rate={RATE}")
    eventually("the quotas", described, [("consumer", str(RATE)), ("producer", str(RATE))])

    words = (f"--topic={case.topic}", f"--num-records={RECORDS}", "--print-metrics")
    settings = case.write_file("client", f"client.id={case.topic}\n")
    for name, metric, *more in [
        ("producer-perf-test", "produce", "--record-size=1000", "--throughput=-1"),
        ("consumer-perf-test", "fetch", "--fetch-size=20000", "--timeout=60000"),
    ]:
        started_at = time.monotonic()
        printed = tool(case, name, *words, *more, f"--command-config={settings}")
        expect(f"{name} was slowed", time.monotonic() - started_at >= LEAST_S, True)
        (longest_ms,) = re.findall(rf"{metric}-throttle-time-max\S* +: ([\d.]+)", printed)
        expect(f"{name} was told", float(longest_ms) > 0, True)

    configs("--alter", "--delete-config=producer_byte_rate,consumer_byte_rate")
    eventually("no quotas", described, [])

"""Kafka Connect in distributed mode copies a file through a topic, across a kill -9."""

import json
from functools import partial
from pathlib import Path
from typing import Any
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

from ..application import Application, kill_in_mid_flight, properties, traffic
from ..broker import free_port
from ..case import Case
from ..checks import TIMEOUT_S, Failure, eventually, expect
from ..processes import java
from ..scenario import scenario

TEXT = "org.apache.kafka.connect.storage.StringConverter"


class Worker(Application):
    def __init__(self, case: Case, name: str) -> None:
        self._url = f"http://127.0.0.1:{free_port()}"
        settings = {
            "bootstrap.servers": case.broker.address,
            "group.id": "workers",
            "listeners": self._url,
            "plugin.discovery": "service_load",
            "key.converter": TEXT,
            "value.converter": TEXT,
            "exactly.once.source.support": "enabled",
            "consumer.isolation.level": "read_committed",
            "offset.flush.interval.ms": 200,
            "scheduled.rebalance.max.delay.ms": 0,
        }
        for store in ("config", "offset", "status"):
            settings[f"{store}.storage.topic"] = f"workers-{store}"
            settings[f"{store}.storage.replication.factor"] = case.broker.size
        file = case.write_file("worker.properties", properties(settings))
        main_class = "org.apache.kafka.connect.cli.ConnectDistributed"
        super().__init__(case, name, [*java(jars="connect"), main_class, file])
        eventually("the worker's health", lambda: self.call("health")["status"], "healthy")

    def call(self, path: str, put: object = None) -> Any:
        body = None if put is None else json.dumps(put).encode()
        request = Request(f"{self._url}/{path}", body, method="PUT" if body else "GET")
        request.add_header("Content-Type", "application/json")
        try:
            with build_opener(ProxyHandler({})).open(request, timeout=TIMEOUT_S) as reply:
                return json.load(reply)
        except HTTPError as error:
            raise Failure(f"{path}: {error.read()!r:.600}") from None
        except OSError as error:
            raise Failure(f"{path}: {error}; see {self.log}") from None

    def configure(self, connector: str, config: dict[str, str]) -> object:
        return self.call(f"connectors/{connector}/config", config)["name"]

    def offsets(self, connector: str) -> list[object]:
        return [each["offset"] for each in self.call(f"connectors/{connector}/offsets")["offsets"]]

    def states(self, connector: str) -> list[str]:
        status = self.call(f"connectors/{connector}/status")
        return [each["state"] for each in (status["connector"], *status["tasks"])]


def lines_of(file: Path) -> list[str]:
    return file.read_text().splitlines()


def append_lines(file: Path, label: object) -> None:
    with file.open("a") as lines:
        lines.write("".join(f"line {label}-{n}\n" for n in range(20)))


def await_copy(case: Case, worker: Worker, source: Path, sink: Path) -> None:
    """The topic holds each line once. A sink delivers at least once, so its file may repeat."""
    lines = lines_of(source)
    reader = case.follow(case.witness, 0, 0, committed=True)
    reader.wait(f"{len(lines)} lines", lambda: len(reader.records) >= len(lines))
    reader.stop()
    expect("the topic", [record.value for record in reader.records], lines)
    eventually("the sink's file", lambda: list(dict.fromkeys(lines_of(sink))), lines)

    eventually(
        "source offset", lambda: worker.offsets("source"), [{"position": source.stat().st_size}]
    )
    eventually(
        "sink offset",
        lambda: worker.offsets("sink"),
        [{"kafka_offset": reader.records[-1].offset + 1}],
    )
    for name in ("source", "sink"):
        eventually(f"states of the {name}", partial(worker.states, name), ["RUNNING"] * 2)


@scenario("connect", only="java", own_broker=True)
def connectors_and_their_offsets_survive(case: Case) -> None:
    source, sink = case.write_file("source.txt", ""), case.write_file("sink.txt", "")
    connectors = {
        "source": {"connector.class": "FileStreamSource", "file": str(source), "topic": case.topic},
        "sink": {"connector.class": "FileStreamSink", "file": str(sink), "topics": case.topic},
    }
    case.create_topic()
    first = Worker(case, "first")
    for name, config in connectors.items():
        # The worker refuses a change while it rebalances for the one before.
        eventually(name, partial(first.configure, name, config), name)
    with traffic(lambda number: append_lines(source, number)):
        kill_in_mid_flight(case, case)
    await_copy(case, first, source, sink)

    # All that the second worker knows, it has from the broker's log.
    first.stop()
    case.broker.kill_and_restart()
    copied, read = lines_of(sink), len(lines_of(source))
    append_lines(source, "later")
    second = Worker(case, "second")
    for name, config in connectors.items():
        expect(
            f"config of the {name}",
            second.call(f"connectors/{name}/config"),
            config | {"name": name},
        )
    await_copy(case, second, source, sink)
    expect("the sink's file", lines_of(sink), copied + lines_of(source)[read:])

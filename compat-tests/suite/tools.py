"""The suite's operations as Kafka's own command-line tools."""

import json
import re
from itertools import chain
from pathlib import Path

from .checks import Failure
from .client import Record, Stream
from .command_line import CommandLine
from .driver import Driver
from .processes import install, java

# The main class, under org.apache.kafka.tools, that each kafka-*.sh script runs.
MAIN_CLASSES = {
    "acls": "AclCommand",
    "broker-api-versions": "BrokerApiVersionsCommand",
    "cluster": "ClusterTool",
    "configs": "ConfigCommand",
    "console-consumer": "consumer.ConsoleConsumer",
    "console-producer": "ConsoleProducer",
    "console-share-consumer": "consumer.ConsoleShareConsumer",
    "consumer-groups": "consumer.group.ConsumerGroupCommand",
    "consumer-perf-test": "ConsumerPerformance",
    "delete-records": "DeleteRecordsCommand",
    "features": "FeatureCommand",
    "get-offsets": "GetOffsetShell",
    "groups": "GroupsCommand",
    "leader-election": "LeaderElectionCommand",
    "log-dirs": "LogDirsCommand",
    "metadata-quorum": "MetadataQuorumCommand",
    "producer-perf-test": "ProducerPerformance",
    "reassign-partitions": "reassign.ReassignPartitionsCommand",
    "share-consumer-perf-test": "ShareConsumerPerformance",
    "share-groups": "consumer.group.ShareGroupCommand",
    "topics": "TopicCommand",
    "transactions": "TransactionsCommand",
    "verifiable-consumer": "VerifiableConsumer",
}
# These take the address before their subcommand; the cluster tool takes it after.
ADDRESS_FIRST = {"features", "metadata-quorum", "transactions"}
NULL = "<null>"


class Tools(CommandLine):
    sets_partition = False
    reports_offsets = False

    def __init__(self, bootstrap: str, log: Path) -> None:
        super().__init__(bootstrap, log)
        self._java = java()
        # The log of the tools' clients is kept apart from what the tools print.
        client_log = f"-Dorg.slf4j.simpleLogger.logFile={log.with_suffix('.clients.log')}"
        self._host = Driver([*java(install("java")), client_log, "ToolHost"], log)
        self._member_settings = log.with_suffix(".properties")
        self._member_settings.write_text("heartbeat.interval.ms=500\n")

    def close(self) -> None:
        self._host.close()

    def _invocation(self, name: str, *words: object) -> list[str]:
        address = f"--bootstrap-server={self.bootstrap}"
        arguments = (address, *words) if name in ADDRESS_FIRST else (*words, address)
        return [f"org.apache.kafka.tools.{MAIN_CLASSES[name]}", *map(str, arguments)]

    def _command(self, name: str, *words: object) -> list[object]:
        """A tool in a JVM of its own, where a signal can stop it."""
        return [*self._java, *self._invocation(name, *words)]

    def tool(self, name: str, *words: object, stdin: str = "", status: int = 0) -> str:
        """Runs a tool to its end, checks its exit status, and returns all that it printed."""
        main_class, *arguments = self._invocation(name, *words)
        ended = self._host.call("run", main_class=main_class, arguments=arguments, stdin=stdin)
        printed: str = ended["printed"]
        self.note([name, *arguments], printed)
        if ended["status"] != status:
            raise Failure(f"{name} exited with {ended['status']}: {printed!r:.600}")
        return printed

    def produce(
        self,
        topic: str,
        batches: list[list[Record]],
        acks: int,
        idempotent: bool,
        codec: str,
        whole: bool = False,
    ) -> None:
        def field(text: str | None) -> str:
            return NULL if text is None else text

        def line(record: Record) -> str:
            headers = ",".join(f"{name}:{field(value)}" for name, value in record.headers)
            return f"{headers or NULL}\t{field(record.key)}\t{field(record.value)}\n"

        lines = [line(record) for record in chain(*batches)]
        reader = ("parse.headers=true", "parse.key=true", f"null.marker={NULL}")
        self.tool(
            "console-producer",
            f"--topic={topic}",
            f"--request-required-acks={acks}",
            f"--compression-codec={codec}",
            f"--command-property=enable.idempotence={idempotent}",
            # Closing the producer ends this linger.
            *(["--timeout=60000"] if whole else []),
            # Only a synchronous send makes an error the tool's own.
            *(["--sync"] if len(lines) == 1 else []),
            *(f"--reader-property={each}" for each in reader),
            stdin="".join(lines),
        )

    def read(self, topic: str, partition: int, offset: int, isolation: str) -> Stream:
        fields = ("timestamp", "partition", "offset", "headers", "key")
        command = self._command(
            "console-consumer",
            f"--topic={topic}",
            f"--partition={partition}",
            f"--offset={offset}",
            f"--isolation-level={isolation}",
            f"--formatter-property=null.literal={NULL}",
            *(f"--formatter-property=print.{field}=true" for field in fields),
        )
        return self.follow(command, _parse_console)

    def join(
        self,
        topic: str,
        group: str,
        session_ms: int,
        cooperative: bool,
        instance: str | None,
        protocol: str,
    ) -> Stream:
        # The console consumer does not print its assignment.
        assignor = "CooperativeStickyAssignor" if cooperative else "RangeAssignor"
        classic = (
            f"--session-timeout={session_ms}",
            f"--assignment-strategy=org.apache.kafka.clients.consumer.{assignor}",
            f"--command-config={self._member_settings}",
        )
        command = self._command(
            "verifiable-consumer",
            "--verbose",
            f"--topic={topic}",
            f"--group-id={group}",
            f"--group-protocol={protocol}",
            *(classic if protocol == "classic" else ()),
            *([f"--group-instance-id={instance}"] if instance else []),
        )
        return self.follow(command, _parse_verifiable)

    def offset_at(self, topic: str, partition: int, timestamp: int) -> int:
        words = (f"--topic={topic}", f"--partitions={partition}", f"--time={timestamp}")
        found = re.search(rf"(?m)^{topic}:{partition}:(\d+)$", self.tool("get-offsets", *words))
        return int(found[1]) if found else -1

    def create_topic(self, topic: str, partitions: int, configs: dict[str, str]) -> None:
        flags = [f"--config={name}={value}" for name, value in configs.items()]
        self.tool("topics", "--create", f"--topic={topic}", f"--partitions={partitions}", *flags)

    def list_topics(self) -> list[str]:
        return self.tool("topics", "--list").splitlines()

    def partition_count(self, topic: str) -> int:
        return self.tool("topics", "--describe", f"--topic={topic}").count("\tPartition: ")

    def topic_configs(self, topic: str) -> dict[str, str]:
        printed = self.tool("configs", "--describe", "--all", f"--topic={topic}")
        return dict(re.findall(r"(?m)^ +([\w.]+)=(\S*) sensitive=", printed))

    def grow_topic(self, topic: str, partitions: int) -> None:
        self.tool("topics", "--alter", f"--topic={topic}", f"--partitions={partitions}")

    def delete_topic(self, topic: str) -> None:
        self.tool("topics", "--delete", f"--topic={topic}")

    def list_groups(self) -> list[str]:
        return self.tool("consumer-groups", "--list").splitlines()

    def describe_group(self, group: str) -> dict[str, object]:
        printed = self.tool("consumer-groups", "--describe", "--state", f"--group={group}")
        *_, state, members = printed.split()
        return {"state": state, "members": int(members)}


def _parse_console(stream: Stream, line: str) -> None:
    def field(text: str) -> str | None:
        return None if text == NULL else text

    pattern = r"\w+Time:(\d+)\tPartition:(\d+)\tOffset:(\d+)\t(.*)\t(.*)\t(.*)"
    if found := re.fullmatch(pattern, line):
        timestamp, partition, offset, headers, key, value = found.groups()
        pairs = re.findall(r"([^,:]+):([^,]*)", headers)
        record = {
            "timestamp": int(timestamp),
            "partition": int(partition),
            "offset": int(offset),
            "headers": [(name, field(text)) for name, text in pairs],
            "key": field(key),
            "value": field(value),
        }
        stream.report("record", record)


def _parse_verifiable(stream: Stream, line: str) -> None:
    if not line.startswith("{"):
        return
    event = json.loads(line)
    if event["name"] == "record_data":
        fields = ("partition", "offset", "key", "value")
        stream.report("record", {name: event[name] for name in fields})
    elif event["name"] in ("partitions_assigned", "partitions_revoked"):
        partitions = [each["partition"] for each in event["partitions"]]
        stream.report(event["name"].removeprefix("partitions_"), partitions)

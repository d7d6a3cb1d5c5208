"""Shorthands for the config requests. No cases."""

from typing import Any

from ...session import Session
from ...wire import Struct

TOPIC, BROKER, LOGGER, CLIENT_METRICS, GROUP = 2, 4, 8, 16, 32
SET, DELETE, APPEND, SUBTRACT = range(4)
INCREMENTAL, WHOLE = "IncrementalAlterConfigs", "AlterConfigs"

Resource = tuple[int, str]
Edit = tuple[str, int, str | None]


def node(s: Session) -> int:
    return int(s.quiet("Metadata", topics=[]).brokers[0].node_id)


def change(resource: Resource, *edits: Edit) -> dict[str, Any]:
    configs = [{"name": key, "config_operation": how, "value": value} for key, how, value in edits]
    return {"resource_type": resource[0], "resource_name": resource[1], "configs": configs}


def send(
    s: Session, api: str, version: int | None, *changes: dict[str, Any], dry: bool = False
) -> None:
    """Also waits until the broker shows what was changed."""
    for each in changes if api == WHOLE else ():
        each["configs"] = [{"name": c["name"], "value": c["value"]} for c in each["configs"]]
    s.call(api, version, resources=list(changes), validate_only=dry)
    if not dry:
        catch_up(s)


def alter(s: Session, resource: Resource, *edits: Edit, dry: bool = False) -> None:
    send(s, INCREMENTAL, None, change(resource, *edits), dry=dry)


def catch_up(s: Session) -> None:
    """Kafka's broker learns of changes in order, so it has all of them once it has a later one."""
    marker, value = (GROUP, s.name("marker")), str(45_001 + len(s.transcript))
    key = "consumer.session.timeout.ms"
    s.quiet(INCREMENTAL, resources=[change(marker, (key, SET, value))])
    wanted = [asking(marker, key)]
    s.wait(
        "the change",
        lambda: s.quiet("DescribeConfigs", resources=wanted).results[0].configs[0].value == value,
    )


def asking(resource: Resource, *keys: str) -> dict[str, Any]:
    kind, name = resource
    return {"resource_type": kind, "resource_name": name, "configuration_keys": list(keys) or None}


def describe(s: Session, resource: Resource, *keys: str, version: int | None = None) -> None:
    s.call("DescribeConfigs", version, resources=[asking(resource, *keys)], include_synonyms=True)


def without_texts(reply: Struct) -> Struct:
    """Keeps only whether each key is documented."""
    for result in reply.results:
        for config in result.configs:
            config["documentation"] = bool(config.get("documentation"))
    return reply

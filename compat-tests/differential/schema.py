"""Kafka's message schemas, read from the JSON files inside its jars. Field names are snake_case."""

import json
import re
import zipfile
from dataclasses import dataclass
from functools import cache
from typing import Any
from uuid import UUID

from suite.processes import install

NO_UUID = UUID(int=0)
_JARS = ("kafka-clients-[0-9]*.jar", "kafka-group-coordinator-[0-9]*.jar")
_ZEROES = {"bool": False, "string": "", "bytes": b"", "records": None, "uuid": NO_UUID}


@dataclass(frozen=True)
class Field:
    name: str
    type: str
    """A primitive's name, or "struct"; for an array, that of its elements."""
    is_array: bool
    fields: tuple["Field", ...]
    versions: range
    nullable: range
    tagged: range
    tag: int
    default: Any


@dataclass(frozen=True)
class Message:
    key: int | None
    versions: range
    flexible: range
    fields: tuple[Field, ...]


def message(name: str) -> Message:
    """The schema of such as "FetchRequest", "ConsumerProtocolAssignment" or "OffsetCommitKey"."""
    return _messages()[name]


@cache
def api_names() -> dict[int, str]:
    return {
        each.key: name.removesuffix("Request")
        for name, each in _messages().items()
        if name.endswith("Request") and each.key is not None
    }


@cache
def _messages() -> dict[str, Message]:
    libs = install("jars") / "libs"
    messages = {}
    for pattern in _JARS:
        with zipfile.ZipFile(max(libs.glob(pattern))) as jar:
            for path in jar.namelist():
                if path.startswith("common/message/") and path.endswith(".json"):
                    spec = json.loads(re.sub(r"(?m)^\s*//.*$", "", jar.read(path).decode()))
                    messages[spec["name"]] = _message(spec)
    return messages


def _message(spec: dict[str, Any]) -> Message:
    shared = {each["name"]: each["fields"] for each in spec.get("commonStructs", [])}
    return Message(
        spec.get("apiKey"),
        _versions(spec["validVersions"]),
        _versions(spec.get("flexibleVersions", "none")),
        tuple(_field(each, shared) for each in spec.get("fields", [])),
    )


def _field(spec: dict[str, Any], shared: dict[str, Any]) -> Field:
    is_array = spec["type"].startswith("[]")
    kind = spec["type"].removeprefix("[]")
    fields = tuple(_field(each, shared) for each in spec.get("fields") or shared.get(kind, []))
    kind = "struct" if fields else kind
    return Field(
        re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", spec["name"]).lower(),
        kind,
        is_array,
        fields,
        _versions(spec.get("versions") or spec["taggedVersions"]),
        _versions(spec.get("nullableVersions", "none")),
        _versions(spec.get("taggedVersions", "none")),
        int(spec.get("tag", -1)),
        _default(kind, is_array, str(spec.get("default", ""))),
    )


def _default(kind: str, is_array: bool, text: str) -> Any:
    if text == "null":
        return None
    if is_array:
        return []
    if kind == "struct":
        return {}
    if not text:
        return _ZEROES.get(kind, 0)
    if kind == "bool":
        return text.lower() == "true"
    return text if kind == "string" else int(text, 0)


def _versions(text: str) -> range:
    if text == "none":
        return range(0)
    if text.endswith("+"):
        return range(int(text[:-1]), 1 << 15)
    first, _, last = text.partition("-")
    return range(int(first), int(last or first) + 1)

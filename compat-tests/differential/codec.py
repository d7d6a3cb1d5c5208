"""Encodes and decodes any message at any version, as its schema says.

Encoding drops the fields that the version lacks, so one request can be written for all versions.
Decoding is strict: a null where the version allows none, or a byte left over, is a failure.
"""

import struct
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from suite.checks import Failure

from .batches import decode_batches
from .schema import Field, message
from .wire import Reader, Struct, uvarint

_NUMBERS = {
    "bool": ">?",
    "int8": ">b",
    "int16": ">h",
    "uint16": ">H",
    "int32": ">i",
    "int64": ">q",
    "float64": ">d",
}


def encode(name: str, version: int, values: Mapping[str, Any]) -> bytes:
    schema = message(name)
    return _Encoder(version, version in schema.flexible).struct(schema.fields, values)


def decode(name: str, version: int, data: bytes) -> Struct:
    reader = Reader(data)
    values = read(name, version, reader)
    reader.finish(f"{name} v{version}")
    return values


def read(name: str, version: int, reader: Reader) -> Struct:
    schema = message(name)
    return _Decoder(version, version in schema.flexible).struct(schema.fields, reader)


def _length_layout(field: Field, is_array: bool) -> str:
    return ">h" if field.type == "string" and not is_array else ">i"


@dataclass
class _Encoder:
    version: int
    flexible: bool

    def struct(self, fields: tuple[Field, ...], values: Mapping[str, Any]) -> bytes:
        if unknown := values.keys() - {field.name for field in fields}:
            raise TypeError(f"{sorted(unknown)} is not among {[field.name for field in fields]}")
        parts, tags = [], {}
        for field in fields:
            if self.version not in field.versions:
                continue
            value = values.get(field.name, field.default)
            if self.version not in field.tagged:
                parts.append(self.value(field, value, field.is_array))
            elif value != field.default:
                tags[field.tag] = self.value(field, value, field.is_array)
        if self.flexible:
            parts.append(uvarint(len(tags)))
            parts += [
                uvarint(tag) + uvarint(len(data)) + data for tag, data in sorted(tags.items())
            ]
        return b"".join(parts)

    def value(self, field: Field, value: Any, is_array: bool) -> bytes:
        if not is_array:
            if field.type in _NUMBERS:
                return struct.pack(_NUMBERS[field.type], value)
            if field.type == "uuid":
                return bytes(value.bytes)
            if field.type == "struct":
                if value is None:
                    return b"\xff"
                may_be_null = self.version in field.nullable and not field.is_array
                return (b"\x01" if may_be_null else b"") + self.struct(field.fields, value)
        if value is None:
            length, body = -1, b""
        elif is_array:
            length, body = len(value), b"".join(self.value(field, each, False) for each in value)
        else:
            body = value.encode() if isinstance(value, str) else value
            length = len(body)
        if self.flexible:
            return uvarint(length + 1) + body
        return struct.pack(_length_layout(field, is_array), length) + body


@dataclass
class _Decoder:
    version: int
    flexible: bool

    def struct(self, fields: tuple[Field, ...], reader: Reader) -> Struct:
        values, tagged = Struct(), {}
        for field in fields:
            if self.version in field.tagged:
                tagged[field.tag] = field
                values[field.name] = self.default(field)
            elif self.version in field.versions:
                values[field.name] = self.value(field, reader, field.is_array)
        for _ in range(reader.uvarint() if self.flexible else 0):
            tag, data = reader.uvarint(), reader.take(reader.uvarint())
            known = tagged.get(tag)
            if known and self.version in known.nullable and data == b"\0":
                # Under a tag, a null struct too is a zero, where elsewhere it is -1.
                values[known.name] = None
            elif known:
                inner = Reader(data)
                values[known.name] = self.value(known, inner, known.is_array)
                inner.finish(known.name)
            else:
                values[f"tag_{tag}"] = data
        return values

    def default(self, field: Field) -> Any:
        if field.default == {}:
            present = (each for each in field.fields if self.version in each.versions)
            return Struct({each.name: self.default(each) for each in present})
        return [] if field.default == [] else field.default

    def value(self, field: Field, reader: Reader, is_array: bool) -> Any:
        may_be_null = self.version in field.nullable and is_array == field.is_array
        if not is_array:
            if field.type in _NUMBERS:
                return reader.number(_NUMBERS[field.type])
            if field.type == "uuid":
                return UUID(bytes=reader.take(16))
            if field.type == "struct":
                if may_be_null and reader.number(">b") < 0:
                    return None
                return self.struct(field.fields, reader)
        layout = _length_layout(field, is_array)
        length = reader.uvarint() - 1 if self.flexible else reader.number(layout)
        if length < 0:
            if not may_be_null:
                raise Failure(f"malformed: {field.name} is null at version {self.version}")
            return None
        if is_array:
            return [self.value(field, reader, False) for _ in range(length)]
        data = reader.take(length)
        if field.type == "records":
            return decode_batches(data)
        return data.decode() if field.type == "string" else data

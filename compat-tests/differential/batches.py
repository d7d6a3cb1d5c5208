"""Builds record batches, valid or not, and decodes those of a reply."""

import struct
import time
from collections.abc import Sequence
from dataclasses import dataclass

from .compression import CODECS, compress, decompress
from .wire import Reader, Struct, varint

# The records' usual timestamp. It is recent enough for retention to leave them alone, and too old
# to be taken for a broker's clock, so it is compared exactly.
T0 = (int(time.time()) - 7200) // 1000 * 1_000_000

LOG_APPEND_TIME, TRANSACTIONAL, CONTROL, DELETE_HORIZON = 0x08, 0x10, 0x20, 0x40
_PREFIX = struct.Struct(">qiibI")
_HEADER = struct.Struct(">hiqqqhii")
_HEADER_FIELDS = [
    "attributes",
    "last_offset_delta",
    "base_timestamp",
    "max_timestamp",
    "producer_id",
    "producer_epoch",
    "base_sequence",
    "count",
]
_LENGTH_END = 12


@dataclass(frozen=True)
class Record:
    key: bytes | None = b"key"
    value: bytes | None = b"value"
    timestamp: int = T0
    headers: Sequence[tuple[bytes, bytes | None]] = ()
    offset_delta: int | None = None
    """By default, its place in the batch."""


def batch(
    records: int | Sequence[Record] = 1,
    *,
    codec: str = "none",
    flags: int = 0,
    base_offset: int = 0,
    leader_epoch: int = -1,
    magic: int = 2,
    body: bytes | None = None,
    **header: int,
) -> bytes:
    """A batch of these records, or of so many. `header` overrides any of `_HEADER_FIELDS`."""
    if isinstance(records, int):
        records = [Record(b"k%d" % n, b"v%d" % n, T0 + n) for n in range(records)]
    timestamps = [record.timestamp for record in records] or [-1]
    usual = (CODECS.index(codec) | flags, len(records) - 1, timestamps[0], max(timestamps))
    values = dict(zip(_HEADER_FIELDS, (*usual, -1, -1, -1, len(records)), strict=True)) | header
    if body is None:
        body = compress(codec, encode_records(records))
    checked = _HEADER.pack(*values.values()) + body
    length = _PREFIX.size - _LENGTH_END + len(checked)
    return _PREFIX.pack(base_offset, length, leader_epoch, magic, crc32c(checked)) + checked


def encode_records(records: Sequence[Record]) -> bytes:
    out = []
    for index, record in enumerate(records):
        delta = index if record.offset_delta is None else record.offset_delta
        parts = [b"\0", varint(record.timestamp - records[0].timestamp), varint(delta)]
        parts += [_sized(record.key), _sized(record.value), varint(len(record.headers))]
        parts += [_sized(key) + _sized(value) for key, value in record.headers]
        out.append(_sized(b"".join(parts)))
    return b"".join(out)


def decode_batches(data: bytes) -> list[Struct]:
    """The whole batches. Kafka cuts the last one short at a byte limit, and clients drop that."""
    reader, batches = Reader(data), []
    while reader.left >= _PREFIX.size:
        base_offset, length, epoch, magic, crc = _PREFIX.unpack(reader.take(_PREFIX.size))
        length -= _PREFIX.size - _LENGTH_END
        if length > reader.left:
            break
        checked = reader.take(length)
        decoded = Struct(base_offset=base_offset, leader_epoch=epoch, magic=magic)
        decoded.update(zip(_HEADER_FIELDS, _HEADER.unpack_from(checked), strict=True))
        decoded["crc_is_right"] = crc == crc32c(checked)
        body = Reader(decompress(CODECS[decoded.attributes & 7], checked[_HEADER.size :]))
        decoded["records"] = [_decode_record(body, decoded) for _ in range(decoded.count)]
        body.finish("a batch's records")
        batches.append(decoded)
    return batches


def _decode_record(body: Reader, header: Struct) -> Struct:
    reader = Reader(body.take(body.varint()))
    record = Struct(
        attributes=reader.number(">b"),
        timestamp=header.base_timestamp + reader.varint(),
        offset=header.base_offset + reader.varint(),
        key=_read_sized(reader),
        value=_read_sized(reader),
        headers=[(_read_sized(reader), _read_sized(reader)) for _ in range(reader.varint())],
    )
    reader.finish("a record")
    return record


def _sized(data: bytes | None) -> bytes:
    return varint(-1) if data is None else varint(len(data)) + data


def _read_sized(reader: Reader) -> bytes | None:
    length = reader.varint()
    return None if length < 0 else reader.take(length)


def _crc_of_byte(crc: int) -> int:
    for _ in range(8):
        crc = crc >> 1 ^ (0x82F63B78 if crc & 1 else 0)
    return crc


_CRC_TABLE = [_crc_of_byte(byte) for byte in range(256)]


def crc32c(data: bytes) -> int:
    crc = 0xFFFFFFFF
    for byte in data:
        crc = _CRC_TABLE[(crc ^ byte) & 0xFF] ^ crc >> 8
    return crc ^ 0xFFFFFFFF

"""Kafka's four codecs. All but gzip are written as stored blocks, which any decoder takes."""

import ctypes
import gzip
import struct

from suite.checks import Failure

from .wire import Reader, uvarint

CODECS = ("none", "gzip", "snappy", "lz4", "zstd")
_XERIAL = b"\x82SNAPPY\x00" + struct.pack(">ii", 1, 1)
# Independent blocks of up to 64 KiB with no checksums, then the checksum of that descriptor.
_LZ4_HEADER = bytes.fromhex("04224d18 6040 82")
# No content size, and a window of 128 KiB.
_ZSTD_HEADER = bytes.fromhex("28b52ffd 00 38")
_BLOCK_BYTES = 1 << 15
_MAX_DECOMPRESSED_BYTES = 4 << 20


def compress(codec: str, data: bytes) -> bytes:
    blocks = [data[at : at + _BLOCK_BYTES] for at in range(0, len(data), _BLOCK_BYTES)]
    if codec == "gzip":
        return gzip.compress(data, mtime=0)
    if codec == "snappy":
        return _XERIAL + b"".join(struct.pack(">i", len(b)) + b for b in map(raw_snappy, blocks))
    if codec == "lz4":
        stored = (struct.pack("<I", len(block) | 1 << 31) + block for block in blocks)
        return _LZ4_HEADER + b"".join(stored) + bytes(4)
    if codec == "zstd":
        stored = ((len(block) << 3).to_bytes(3, "little") + block for block in blocks)
        return _ZSTD_HEADER + b"".join(stored) + b"\x01\x00\x00"
    return data


def raw_snappy(data: bytes) -> bytes:
    """One literal, without the framing that the Java client adds."""
    return uvarint(len(data)) + b"\xfc" + struct.pack("<I", len(data) - 1) + data


def decompress(codec: str, data: bytes) -> bytes:
    decoders = {"gzip": gzip.decompress, "snappy": _snappy, "lz4": _lz4, "zstd": _zstd}
    return decoders[codec](data) if codec in decoders else data


def _snappy(data: bytes) -> bytes:
    if not data.startswith(_XERIAL[:8]):
        return _snappy_block(Reader(data))
    reader, out = Reader(data[len(_XERIAL) :]), b""
    while reader.left:
        out += _snappy_block(Reader(reader.take(reader.number(">i"))))
    return out


def _snappy_block(reader: Reader) -> bytes:
    reader.uvarint()
    out = bytearray()
    while reader.left:
        size, kind = divmod(reader.number("B"), 4)
        if kind == 0:
            size = int.from_bytes(reader.take(size - 59), "little") if size >= 60 else size
            out += reader.take(size + 1)
        elif kind == 1:
            _repeat(out, (size >> 3) << 8 | reader.number("B"), (size & 7) + 4)
        else:
            _repeat(out, reader.number("<H" if kind == 2 else "<I"), size + 1)
    return bytes(out)


def _lz4(data: bytes) -> bytes:
    reader, flags, out = Reader(data), data[4], bytearray()
    reader.take(15 if flags & 0x08 else 7)
    while size := reader.number("<I"):
        block = Reader(reader.take(size & 0x7FFFFFFF))
        reader.take(4 if flags & 0x10 else 0)
        if size >> 31:
            out += block.take(block.left)
        while block.left:
            literals, matched = divmod(block.number("B"), 16)
            out += block.take(_lz4_length(block, literals))
            if block.left:
                _repeat(out, block.number("<H"), _lz4_length(block, matched) + 4)
    return bytes(out)


def _lz4_length(reader: Reader, length: int) -> int:
    goes_on = length == 15
    while goes_on:
        byte = reader.number("B")
        length, goes_on = length + byte, byte == 255
    return length


def _repeat(out: bytearray, distance: int, length: int) -> None:
    out += (out[-distance:] * (length // distance + 1))[:length]


def _zstd(data: bytes) -> bytes:
    function = ctypes.CDLL("libzstd.so.1").ZSTD_decompress
    function.restype = ctypes.c_ssize_t
    function.argtypes = [ctypes.c_char_p, ctypes.c_size_t] * 2
    out = ctypes.create_string_buffer(_MAX_DECOMPRESSED_BYTES)
    size = function(out, len(out), data, len(data))
    if size < 0:
        raise Failure(f"malformed: zstd fails with {size}")
    return ctypes.string_at(out, size)

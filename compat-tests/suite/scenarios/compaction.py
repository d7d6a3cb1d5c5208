"""A client reads what compaction leaves: gaps, tombstones, rebuilt batches and empty ones."""

from collections.abc import Sequence

from ..case import START_MS, Case, expect_next, expect_records
from ..checks import eventually, expect
from ..client import EARLIEST, Record
from ..scenario import scenario

EAGER = {
    "cleanup.policy": "compact",
    "segment.ms": "100",
    "max.compaction.lag.ms": "100",
    "min.cleanable.dirty.ratio": "0",
}
# A batch's first and last offsets, its count of records and its codec.
Shape = tuple[int, int, int, str]


def write(case: Case, keys: str, codec: str = "none", idempotent: bool = False) -> None:
    """Writes one batch with a record for each key. `-key` is a tombstone."""

    def record(offset: int, key: str) -> Record:
        value = None if key.startswith("-") else f"{key} at {offset}. " * 30
        # Kafka ends a segment when a record's timestamp is segment.ms past that of its first.
        return Record(key.removeprefix("-"), value, timestamp=START_MS + 1000 * offset)

    records = [record(*each) for each in enumerate(keys.split(), len(case.logs[0]))]
    case.produce(case.witness, records, codec=codec, idempotent=idempotent)


def await_shapes(case: Case, expected: list[Shape]) -> None:
    def shapes() -> list[Shape]:
        batches = case.witness.call("batches", topic=case.topic, partition=0) or ()
        return [(each["first"], each["last"], each["records"], each["codec"]) for each in batches]

    eventually("(first, last, records, codec)", shapes, expected)
    expect("first offset", case.offset_at(case.witness, EARLIEST), 0)


def expect_read(case: Case, offsets: Sequence[int]) -> None:
    expected = [case.logs[0][offset] for offset in offsets]
    found = case.read(case.client, 0, 0, offsets[-1])
    expect_records(found, expected)
    expect("timestamps", [r.timestamp for r in found], [r.timestamp for r in expected])


def read_compacted(case: Case, first_codec: str, second_codec: str) -> None:
    case.create_topic(configs=EAGER)
    write(case, "a b")
    write(case, "a c d", first_codec)
    # The header of a producer's last batch outlives its records.
    write(case, "e f", idempotent=True)
    write(case, "d")
    write(case, "a -b e a f", second_codec)
    write(case, "d g")
    write(case, "h")
    thinned = [(2, 4, 1, first_codec), (5, 6, 0, "none"), (8, 12, 4, second_codec)]
    await_shapes(case, [*thinned, (13, 14, 2, "none"), (15, 15, 1, "none")])
    expect_read(case, [3, *range(9, 16)])


@scenario("compacted")
def reads_past_gaps_tombstones_and_an_empty_batch(case: Case) -> None:
    read_compacted(case, "gzip", "snappy")


@scenario("compacted-lz4-zstd")
def reads_batches_that_compaction_compressed_again(case: Case) -> None:
    read_compacted(case, "lz4", "zstd")


@scenario("compacted-rows", not_on_kafka="Kafka serves every empty batch that it keeps")
def reads_past_rows_of_empty_batches(case: Case) -> None:
    case.create_topic(configs=EAGER)
    for key in "aaaabcccc":
        write(case, key, idempotent=True)
    write(case, "a c")
    shapes = [(3, 3, 0, "none"), (4, 4, 1, "none"), (8, 8, 0, "none"), (9, 10, 2, "none")]
    await_shapes(case, shapes)
    expect_read(case, [4, 9, 10])


@scenario("compacted-end", not_on_kafka="Kafka never compacts a partition's last batch")
def waits_behind_an_empty_last_batch_and_gets_the_next_record(case: Case) -> None:
    case.create_topic(configs=EAGER | {"delete.retention.ms": "0"})
    write(case, "a")
    write(case, "b c", idempotent=True)
    write(case, "a b c d", "gzip")
    write(case, "-a -d", idempotent=True)
    await_shapes(case, [(1, 2, 0, "none"), (3, 6, 2, "gzip"), (7, 8, 0, "none")])

    # The first of these finds nothing but the empty batch.
    at_end, from_start = (case.follow(case.client, 0, offset) for offset in (7, 0))
    expect_next(from_start, 0, case.logs[0][4:6])
    write(case, "e")
    expect_next(from_start, 2, case.logs[0][9:])
    expect_next(at_end, 0, case.logs[0][9:])

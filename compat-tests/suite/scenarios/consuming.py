"""A client finds its place in a partition, and reads what another client wrote."""

from functools import partial

from ..case import START_MS, Case
from ..checks import expect
from ..client import EARLIEST, LATEST, Record
from ..scenario import scenario


@scenario("consume")
def reads_from_inside_a_batch_across_several_fetches(case: Case) -> None:
    case.create_topic(2)
    case.produce(case.witness, case.records(10, "a"), case.records(10, "b"))
    # Together these pass every client's default of 1 MB a partition for one fetch.
    large = [[Record(f"large-{n}", str(n) * 400_000, partition=1)] for n in range(4)]
    case.produce(case.witness, *large, case.records(10, "c"))
    case.verify(case.client, partition=1, first=3)


@scenario("offsets")
def finds_the_first_and_the_end_offset(case: Case) -> None:
    case.create_topic(2)
    case.produce(case.witness, case.records(4), [Record("k", "v", partition=1)])
    expect("first offset", case.offset_at(case.client, EARLIEST, partition=1), 0)
    expect("end offset", case.offset_at(case.client, LATEST, partition=1), 5)


@scenario("seek-by-time")
def finds_the_first_record_at_or_after_a_time(case: Case) -> None:
    def batch(*seconds: int) -> list[Record]:
        return [Record("k", "tick " * 50, timestamp=START_MS + 1000 * s) for s in seconds]

    case.create_topic()
    producer = case.client if case.client.sets_timestamp else case.witness
    # Times go backwards within a batch and between batches.
    case.produce(producer, batch(10, 20, 50, 30), batch(15, 25))
    case.produce(producer, batch(40, 60, 70), codec="gzip")
    for second, offset in {25: 2, 60: 7, 71: -1}.items():
        found = case.offset_at(case.client, START_MS + 1000 * second)
        expect(f"offset at second {second}", found, offset)


def read_recompressed(case: Case, codec: str) -> None:
    case.create_topic(configs={"compression.type": codec})
    # Large enough to take several blocks of snappy and of lz4.
    large = [Record(f"large-{n}", f"{n} Zürich " * 9000, (("n", str(n)),)) for n in range(3)]
    case.produce(case.witness, case.records(20, "plain"), large)
    for sent_as in ("gzip", "snappy", "lz4", "zstd"):
        case.produce(case.witness, case.records(20, sent_as), codec=sent_as, idempotent=True)
    stored = {record.codec for record in case.verify(case.witness)}
    expect("codec of the stored batches", stored, {codec.replace("uncompressed", "none")})
    case.verify(case.client, first=7)


for each in ("gzip", "snappy", "lz4", "zstd", "uncompressed"):
    scenario(f"topic-{each}")(partial(read_recompressed, codec=each))

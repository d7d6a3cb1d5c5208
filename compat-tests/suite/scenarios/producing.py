"""What a client writes is stored as it was sent."""

from functools import partial

from ..case import Case
from ..checks import expect
from ..client import Record
from ..scenario import scenario


def produce_batches(case: Case, acks: int, idempotent: bool = False) -> None:
    case.create_topic(3 if case.client.sets_partition else 1)
    batches = [case.records(10, label) for label in "abc"]
    case.produce(case.client, *batches, acks=acks, idempotent=idempotent)
    stored = [r for p in range(len(case.logs)) for r in case.verify(case.witness, p)]
    expect("batches have a producer id", {r.producer_id != -1 for r in stored}, {idempotent})


scenario("acks-0")(partial(produce_batches, acks=0))
scenario("acks-1")(partial(produce_batches, acks=1))
scenario("acks-all")(partial(produce_batches, acks=-1))
scenario("idempotent")(partial(produce_batches, acks=-1, idempotent=True))


def compress(case: Case, codec: str) -> None:
    case.create_topic()
    case.produce(case.client, case.records(50, "a"), case.records(50, "b"), codec=codec)
    expect("codec of the stored batches", {r.codec for r in case.verify(case.witness)}, {codec})
    case.verify(case.client, first=7)


for each in ("gzip", "snappy", "lz4", "zstd"):
    scenario(each)(partial(compress, codec=each))


def round_trip(case: Case, *records: Record) -> None:
    case.create_topic()
    case.produce(case.client, records)
    case.verify(case.witness)
    case.verify(case.client)


@scenario("headers")
def headers_keep_their_order_and_duplicates(case: Case) -> None:
    headers = (("trace", "b"), ("trace", "a"), ("trace", "b"), ("città", "東京"))
    round_trip(case, Record("k", "with", headers), Record("k", "without"))


@scenario("null-headers")
def null_header_values_stay_null(case: Case) -> None:
    round_trip(case, Record("k", "v", (("null", None), ("text", "x"))))


@scenario("nulls")
def null_keys_and_values_stay_null(case: Case) -> None:
    round_trip(case, Record(None, "no key"), Record("no value", None), Record("both", "set"))


@scenario("empty")
def empty_keys_and_values_stay_empty(case: Case) -> None:
    round_trip(case, Record("", "empty key"), Record("empty value", ""))

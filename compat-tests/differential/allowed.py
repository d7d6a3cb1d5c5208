"""The differences that may stay. Each is forced by the design, or part of a feature left out."""

from .batches import T0
from .compare import ABSENT
from .rule import Rule, anything

RULES: list[Rule] = [
    Rule(
        "A partition named twice in one Produce",
        "produce.a_partition_named_twice",
        "Produce|Fetch",
        "*.partition_responses[0]|*.high_watermark|*.last_stable_offset|*.records[*",
        anything,
        anything,
    ),
    Rule(
        "Wrong offsets inside a batch",
        "produce.wrong_inner_offsets",
        "Fetch",
        "*.records[*].offset",
        anything,
        lambda offset: offset in (1, 2),
    ),
    Rule(
        "Wrong offsets inside a batch",
        "produce.wrong_inner_offsets_under_compression",
        "Produce|Fetch",
        "*.error_code|*.base_offset|*.high_watermark|*.last_stable_offset|*.records[0]",
        lambda refused: refused in (-1, 0, ABSENT),
        anything,
    ),
    Rule(
        "A batch that a byte limit cuts",
        "fetch.what_is_left_of_a_limit",
        "Fetch",
        "*.partitions[1].records[0]",
        ABSENT,
        anything,
    ),
    Rule(
        "Aborted transactions in a fetch",
        "fetch.a_limit_that_leaves_a_partition_no_records",
        "Fetch",
        "*.aborted_transactions",
        None,
        [],
    ),
    Rule(
        "A fetch whose `min_bytes` a byte limit keeps it from reaching",
        "fetch.a_limit_below_min_bytes",
        "parked",
        "",
        kafka=True,
        trunkline=False,
    ),
    Rule(
        "A fetch with `last_fetched_epoch`",
        "fetch.last_fetched_epoch",
        "Fetch",
        "responses[*].partitions[0].*",
        anything,
        anything,
    ),
    Rule(
        "The largest timestamp, after DeleteRecords",
        "list_offsets.after_the_largest_timestamp_is_deleted",
        "ListOffsets",
        "*.timestamp|*.offset|*.leader_epoch",
        lambda deleted: deleted in (T0 + 50, 1, 0),
        lambda live: live in (T0 + 30, 3, -1),
    ),
    Rule(
        "A wrong transactional id in TxnOffsetCommit",
        "transactions.offsets.impostors_before_and_after_a_first_offset",
        "TxnOffsetCommit",
        "*.error_code",
        0,
        49,
    ),
    Rule(
        "The batch after a late retry, in the older protocol",
        "transactions.writes.a_batch_after_a_late_retry",
        "Produce",
        "*.error_code|*.base_offset",
        lambda refused: refused in (45, -1),
        lambda accepted: accepted in (0, 3),
    ),
    Rule(
        "A deleted topic in DescribeTransactions",
        "transactions.writes.a_topic_deleted_within_a_transaction",
        "DescribeTransactions",
        "*.topics[*-t2]|*.topics[*-t3]",
        anything,
        ABSENT,
    ),
    Rule(
        "The last stable offset, after DeleteRecords cut a batch of an open transaction",
        "transactions.reads.deleting_records_of_transactions",
        "Fetch|ListOffsets",
        "*.last_stable_offset|*.offset",
        2,
        3,
    ),
]

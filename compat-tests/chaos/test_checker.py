"""Shows that the checker can fail: each bad history differs from a good one in one thing."""

import unittest
from dataclasses import replace

from .checker import check, too_little
from .history import (
    AUDIT,
    PROBE,
    Audited,
    Commit,
    Count,
    Crash,
    Event,
    Lookup,
    Lull,
    Note,
    Outcome,
    Read,
    Topic,
    Transaction,
    Worker,
    Write,
)

LOST, CHANGED = "no acknowledged record lost", "no offset changes its value"
DUPLICATE, ABORTED = "no duplicate under idempotence", "no aborted read"
BACK, STUCK = "no committed offset goes back", "no consumer stuck"
COUNTS = "every count exact"
TOPICS = [Topic("t"), Topic("out"), Topic("table", compacted=True), Topic("later", False, "t")]
READER = Worker("reader", "reader", ("t",))
MEMBER = Worker("member", "group", ("t",), in_group=True)
COUNTER = Worker("counter", topics=("t",), counts_to="counts")


def write(value: str, offset: int, topic: str = "t", transaction: str | None = None) -> Write:
    return Write("writer", topic, 0, "key", value, 1, 2, "done", offset, transaction=transaction)


def unanswered(value: str) -> Write:
    return replace(write(value, -1), outcome="unknown")


def read(value: str, offset: int, worker: str = "reader", at: float = 5) -> Read:
    return Read(worker, "t", 0, offset, value, at)


def log(*values: str | None, topic: str = "t") -> list[Read]:
    """What the audit finds, from offset 0. None is a gap."""
    return [Read(AUDIT, topic, 0, at, value, 100) for at, value in enumerate(values) if value]


def counts(*counted: tuple[int, str, int]) -> list[Count]:
    """What the audit finds in the output: each count, and the value and offset that it counted."""
    return [
        Count(AUDIT, 0, at, "writer", count, "t", 0, offset, value, 100)
        for at, (count, value, offset) in enumerate(counted)
    ]


def end(outcome: Outcome) -> Transaction:
    return Transaction("writer", "x", 3, 4, outcome)


def commit(offset: int, at: float, outcome: Outcome = "done", took: float = 0.1) -> Commit:
    return Commit("member", "group", "t", 0, offset, at, at + took, outcome)


def lookup(offset: int, at: float) -> Lookup:
    return Lookup("member", "group", "t", 0, offset, at, at + 0.1)


class Checker(unittest.TestCase):
    def fails(self, name: str | None, *events: Event) -> None:
        verdicts = check([*TOPICS, *events, Audited(100)])
        broken = [each for each, violations in verdicts.items() if violations]
        self.assertEqual(broken, [name] if name else [])

    def passes(self, *events: Event) -> None:
        self.fails(None, *events)

    def test_an_acknowledged_record_must_stay(self) -> None:
        self.passes(write("a", 0), write("b", 1), *log("a", "b"))
        self.fails(LOST, write("a", 0), write("b", 1), *log("a"))
        self.fails(LOST, write("a", 0), write("b", -1), *log("a"))

    def test_an_unanswered_record_must_stay_once_it_was_read(self) -> None:
        self.passes(unanswered("a"), write("b", 1), *log("a", "b"))
        self.passes(unanswered("a"), write("b", 1), *log(None, "b"))
        self.fails(LOST, unanswered("a"), write("b", 1), read("a", 0), *log(None, "b"))

    def test_compaction_may_take_only_what_was_replaced(self) -> None:
        a, b = write("a", 0, "table"), write("b", 1, "table")
        self.passes(a, b, *log(None, "b", topic="table"))
        self.fails(LOST, a, b, *log("a", topic="table"))
        self.fails(LOST, a, replace(b, key="other"), *log(None, "b", topic="table"))

    def test_a_transaction_of_unknown_outcome_is_all_or_nothing(self) -> None:
        writes = write("a", 0, transaction="x"), write("b", 1, transaction="x")
        self.passes(*writes, end("unknown"))
        self.passes(*writes, end("unknown"), *log("a", "b"))
        self.fails(LOST, *writes, end("unknown"), *log("a"))
        self.fails(LOST, *writes, end("done"))

    def test_a_delayed_record_arrives_once_and_on_time(self) -> None:
        sent: list[Event] = [
            replace(write("a", 0, "later"), delay_ms=2000),
            *log("a", topic="later"),
        ]
        self.passes(*sent, read("a", 0, at=3), *log("a"))
        self.fails(LOST, *sent)
        self.fails(DUPLICATE, *sent, *log("a", "a"))
        self.fails("no delayed record early", *sent, read("a", 0, at=2.5), *log("a"))

    def test_a_consumer_may_skip_nothing(self) -> None:
        stored: list[Event] = [READER, write("a", 0), write("b", 1), *log("a", "b")]
        self.passes(*stored, read("a", 0))
        self.fails(LOST, *stored, read("b", 1))

    def test_a_copier_copies_what_it_commits_exactly_once(self) -> None:
        consumed: list[Event] = [
            replace(MEMBER, copies_to="out"),
            write("a", 0),
            *log("a"),
            commit(1, 6),
        ]
        first, second = (replace(write(f"c{n}", n, "out"), source="a") for n in (0, 1))
        self.passes(*consumed, first, *log("c0", topic="out"))
        self.fails(LOST, *consumed)
        self.fails(DUPLICATE, *consumed, first, second, *log("c0", "c1", topic="out"))

    def test_an_offset_keeps_its_value(self) -> None:
        reused: list[Event] = [write("a", 0, transaction="x"), end("aborted"), unanswered("b")]
        self.passes(*reused, *log(None, "b"))
        self.fails(CHANGED, *reused, *log("b"))
        self.fails(CHANGED, *log("never written"))

    def test_only_a_plain_producer_may_write_twice(self) -> None:
        self.passes(replace(write("a", 1), idempotent=False), *log("a", "a"))
        self.fails(DUPLICATE, write("a", 1), *log("a", "a"))

    def test_aborted_and_open_transactions_stay_hidden(self) -> None:
        a = write("a", 0, transaction="x")
        self.passes(a, end("aborted"), replace(read("a", 0), committed_only=False))
        self.fails(ABORTED, a, end("aborted"), read("a", 0))
        self.passes(a, end("done"), read("a", 0, at=3.5), *log("a"))
        self.fails(ABORTED, a, end("done"), read("a", 0, at=2.5), *log("a"))

    def test_a_committed_offset_does_not_go_back(self) -> None:
        self.passes(commit(5, 1), commit(9, 2), lookup(9, 3))
        self.fails(BACK, commit(5, 1), commit(9, 2), lookup(5, 3))
        self.fails(BACK, commit(5, 1), lookup(-1, 3))
        self.fails(BACK, commit(5, 1), commit(9, 2, "unknown"), lookup(9, 3), lookup(5, 4))
        self.fails(BACK, commit(5, 1, "aborted"), lookup(5, 3))

    def test_a_client_may_take_an_offset_back(self) -> None:
        self.passes(commit(9, 1), commit(5, 2), lookup(5, 3))
        self.passes(commit(5, 1), commit(9, 2, took=2), lookup(5, 3))
        self.passes(commit(5, 1), commit(9, 2, "unknown"), lookup(5, 3))
        self.passes(commit(5, 1, "unknown"), commit(9, 2), lookup(5, 3))
        self.passes(commit(5, 1, took=4), commit(9, 6), lookup(5, 7))

    def test_everyone_catches_up_in_a_lull(self) -> None:
        probe = replace(write("p", 1), worker=PROBE)
        lull: list[Event] = [Lull(0, 10), write("a", 0), probe, *log("a", "p")]
        self.passes(*lull, READER, read("a", 0), read("p", 1))
        self.fails(STUCK, *lull, READER, read("a", 0), read("p", 1, at=11))
        self.passes(*lull, MEMBER, commit(2, 6))
        self.fails(STUCK, *lull, MEMBER, commit(1, 6), commit(2, 7, "unknown"))
        self.fails(STUCK, *lull, Worker("idle producer"))

    def test_each_record_is_counted_once(self) -> None:
        stored: list[Event] = [COUNTER, write("a", 0), write("b", 1), *log("a", "b")]
        self.passes(*stored, *counts((1, "a", 0), (2, "b", 1)))
        self.fails(COUNTS, *stored)
        self.fails(COUNTS, *stored, *counts((1, "a", 0)))
        self.fails(COUNTS, *stored, *counts((1, "a", 0), (2, "b", 1), (3, "b", 1)))
        # The total is right, because a loss and a repeat cancel out.
        self.fails(COUNTS, *stored, *counts((1, "a", 0), (2, "a", 0)))

    def test_a_count_goes_up_by_one(self) -> None:
        stored: list[Event] = [COUNTER, write("a", 0), write("b", 1), *log("a", "b")]
        self.fails(COUNTS, *stored, *counts((1, "a", 0), (1, "b", 1)))
        self.fails(COUNTS, *stored, *counts((1, "a", 0), (3, "b", 1)))
        self.fails(COUNTS, *stored, *counts((2, "a", 0), (3, "b", 1)))
        first, second = counts((1, "a", 0), (1, "b", 1))
        self.fails(COUNTS, *stored, first, replace(second, writer="another"))

    def test_only_what_is_committed_is_counted(self) -> None:
        a, b = write("a", 0, transaction="x"), write("b", 1)
        stored: list[Event] = [COUNTER, a, end("aborted"), b, *log(None, "b")]
        self.passes(*stored, *counts((1, "b", 1)))
        self.fails(COUNTS, *stored, *counts((1, "a", 0), (2, "b", 1)))
        self.fails(COUNTS, *stored, *counts((1, "a", 1)))
        self.passes(*stored, unanswered("late"), *counts((1, "b", 1), (2, "late", 2)))
        self.fails(COUNTS, *stored, *counts((1, "b", 1), (2, "a", 2)))
        self.fails(COUNTS, *stored, *counts((1, "b", 1), (2, "never written", 2)))

    def test_a_count_that_was_read_must_stay(self) -> None:
        first, second = counts((1, "a", 0), (2, "b", 1))
        stored: list[Event] = [COUNTER, write("a", 0), write("b", 1), *log("a", "b"), first, second]
        live = replace(second, worker="counter", ended=5)
        self.passes(*stored, live)
        self.fails(COUNTS, *stored, replace(live, output_offset=0))
        self.fails(COUNTS, *stored, replace(live, output_offset=2))

    def test_the_counter_catches_up_in_a_lull(self) -> None:
        (final,) = counts((1, "p", 0))
        final, probe = replace(final, writer=PROBE), replace(write("p", 0), worker=PROBE)
        lull: list[Event] = [COUNTER, Lull(0, 10), probe, *log("p"), final]
        self.passes(*lull, replace(final, worker="counter", ended=5))
        self.fails(STUCK, *lull, replace(final, worker="counter", ended=11))

    def test_a_crash_fails_the_run(self) -> None:
        self.fails("no panic or unexpected exit", Crash("panicked at", 1))

    def test_a_run_without_an_audit_fails(self) -> None:
        self.assertTrue(check(TOPICS)[LOST])

    def test_a_run_that_did_too_little_fails(self) -> None:
        complaints = "\n".join(too_little([write("a", 0), Note("kills", 1)], {"kills": 2}))
        self.assertIn("kills: 1, where a run needs 2", complaints)
        self.assertIn("committed transactions: 0", complaints)
        self.assertNotIn("acknowledged records", complaints)

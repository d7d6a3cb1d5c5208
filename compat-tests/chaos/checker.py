"""Judges a history. It does no I/O, and knows nothing of the system or the clients behind it.

Each property yields a line for each violation. What has an unknown outcome may or may not have
happened, but once anyone has seen it, it has.
"""

import bisect
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from .history import (
    AUDIT,
    NO_OFFSET,
    PROBE,
    Audited,
    Commit,
    Count,
    Crash,
    Event,
    Lookup,
    Lull,
    Note,
    Read,
    Topic,
    Transaction,
    Worker,
    Write,
    may_be_resent,
    only,
)

Place = tuple[str, int, int]
# The harness and the broker read different clocks.
_CLOCK_SLACK_S = 0.05


def _place(event: Read | Write | Count) -> Place:
    return event.topic, event.partition, event.offset


def _name(place: Place) -> str:
    return "{}-{}@{}".format(*place)


class Facts:
    """A history, arranged for look-up."""

    def __init__(self, events: Sequence[Event]) -> None:
        self.events = events
        self.topics = {each.name: each for each in only(Topic, events)}
        self.workers = {each.name: each for each in only(Worker, events)}
        self.writes = {each.value: each for each in only(Write, events)}
        self.transactions = {each.name: each for each in only(Transaction, events)}
        self.reads = only(Read, events)
        # What the audit read: the committed records that are there in the end.
        self.log = {_place(each): each.value for each in self.reads if each.worker == AUDIT}
        # Every place at which anyone was told of a record, and the values that they were told.
        self.told: defaultdict[Place, set[str]] = defaultdict(set)
        for read in self.reads:
            self.told[_place(read)].add(read.value)
        for write in self.writes.values():
            if write.outcome == "done" and write.offset != NO_OFFSET:
                self.told[_place(write)].add(write.value)
        seen = (self.writes.get(each.value) for each in self.reads if each.committed_only)
        self._seen_transactions = {each.transaction for each in seen if each}

    def is_committed(self, write: Write) -> bool:
        """Whether the record's transaction, if it has one, is known to have committed."""
        if write.transaction is None:
            return True
        outcome = self.transactions[write.transaction].outcome
        return outcome == "done" or (
            outcome == "unknown" and write.transaction in self._seen_transactions
        )

    def passed(self, group: str) -> dict[tuple[str, int], int]:
        """The highest offset that a group is known to have committed in each partition."""
        highest: dict[tuple[str, int], int] = {}
        for each in _known_offsets(self.events):
            if each.group == group:
                where = each.topic, each.partition
                highest[where] = max(each.offset, highest.get(where, 0))
        return highest

    def copies(self, worker: Worker) -> Counter[str | None]:
        """How often each record was copied to the topic that this worker copies to."""
        values = (value for place, value in self.log.items() if place[0] == worker.copies_to)
        return Counter(self.writes[each].source for each in values if each in self.writes)

    def consumers(self) -> Iterable[Worker]:
        """One worker for each reader and each group."""
        return {each.consumer: each for each in self.workers.values() if each.consumer}.values()


def _known_offsets(events: Iterable[Event]) -> Iterator[Commit | Lookup]:
    for each in events:
        if isinstance(each, Lookup) or (isinstance(each, Commit) and each.outcome == "done"):
            yield each


def lost(facts: Facts) -> Iterator[str]:
    if not only(Audited, facts.events):
        yield "nothing is known to be kept, because the audit did not finish"
        return
    yield from _missing_in_the_end(facts)
    yield from _never_delivered(facts)
    yield from _skipped(facts)


def _missing_in_the_end(facts: Facts) -> Iterator[str]:
    newest: dict[tuple[str, int, str], int] = {}
    for (topic, partition, offset), value in sorted(facts.log.items()):
        if value in facts.writes:
            newest[topic, partition, facts.writes[value].key] = offset
    # A request that was given up on may arrive after the audit's last record.
    audited = {place[:2]: place[2] for place in sorted(facts.log)}
    for place, values in facts.told.items():
        for write in (facts.writes[each] for each in values if each in facts.writes):
            if facts.log.get(place) == write.value or not facts.is_committed(write):
                continue
            is_late = place[2] > audited.get(place[:2], math.inf)
            if is_late and not (write.outcome == "done" and _place(write) == place):
                continue
            is_replaced = newest.get((*place[:2], write.key), NO_OFFSET) > place[2]
            if not (facts.topics[place[0]].compacted and is_replaced):
                yield f"{write.value} was at {_name(place)}, and is not there in the end"
    kept = {(place[0], value) for place, value in facts.log.items()}
    for write in facts.writes.values():
        # A client may learn that a record was written, but not where.
        if write.outcome == "done" and write.offset == NO_OFFSET and facts.is_committed(write):
            is_replaced = (write.topic, write.partition, write.key) in newest
            if (write.topic, write.value) not in kept and not (
                facts.topics[write.topic].compacted and is_replaced
            ):
                yield f"{write.value} was acknowledged, and is not there in the end"


def _never_delivered(facts: Facts) -> Iterator[str]:
    kept = {(place[0], value) for place, value in facts.log.items()}
    for write in facts.writes.values():
        target = facts.topics[write.topic].delay_target
        if target and write.outcome == "done" and (target, write.value) not in kept:
            yield f"{write.value} was acknowledged, and never reached {target}"


def _skipped(facts: Facts) -> Iterator[str]:
    read: defaultdict[str | None, set[Place]] = defaultdict(set)
    for each in facts.reads:
        if each.worker in facts.workers:
            read[facts.workers[each.worker].consumer].add(_place(each))
    for worker in facts.consumers():
        name = str(worker.consumer)
        reached = {place[:2]: place[2] for place in sorted(read[name])}
        passed, copies = facts.passed(name), facts.copies(worker)
        for place, value in facts.log.items():
            if place[2] < reached.get(place[:2], 0) and place not in read[name]:
                yield f"{name} skipped {value} at {_name(place)}"
            elif worker.copies_to and place[2] < passed.get(place[:2], 0) and not copies[value]:
                yield f"{name} committed past {value}, which has no copy in {worker.copies_to}"


def changed(facts: Facts) -> Iterator[str]:
    for place, values in facts.told.items():
        if len(values) > 1:
            yield f"{_name(place)} held {' and '.join(sorted(values))}"
        for value in values:
            write = facts.writes.get(value)
            topics = (write.topic, facts.topics[write.topic].delay_target) if write else ()
            if not write or place[0] not in topics or place[1] != write.partition:
                yield f"{_name(place)} held {value}, which nobody wrote there"


def duplicated(facts: Facts) -> Iterator[str]:
    places: defaultdict[tuple[str, str], list[Place]] = defaultdict(list)
    for place, values in facts.told.items():
        for value in values:
            places[place[0], value].append(place)
    for (_, value), found in places.items():
        if len(found) > 1 and value in facts.writes and facts.writes[value].idempotent:
            yield f"{value} is at {' and '.join(map(_name, sorted(found)))}"
    for worker in facts.consumers():
        for source, count in facts.copies(worker).items():
            if source and count > 1:
                yield f"{source} has {count} copies in {worker.copies_to}"


def aborted_read(facts: Facts) -> Iterator[str]:
    for read in facts.reads:
        write = facts.writes.get(read.value)
        if write and write.transaction and read.committed_only:
            transaction = facts.transactions.get(write.transaction)
            where = f"{read.worker} read {read.value} at {_name(_place(read))}"
            if transaction is None:  # The run ended early.
                continue
            if transaction.outcome == "aborted":
                yield f"{where}, but {transaction.name} was aborted"
            elif read.ended < transaction.began:
                yield f"{where} while {transaction.name} was open"


def early_read(facts: Facts) -> Iterator[str]:
    for read in facts.reads:
        write = facts.writes.get(read.value)
        if write and write.delay_ms and read.topic != write.topic:
            early_s = write.began + write.delay_ms / 1000 - read.ended
            if early_s > _CLOCK_SLACK_S:
                yield f"{read.worker} read {read.value} {early_s:.3f} s before it was due"


def miscounted(facts: Facts) -> Iterator[str]:
    seen = only(Count, facts.events)
    kept = {_output(each): each for each in seen if each.worker == AUDIT}
    for each in seen:
        final = kept.get(_output(each))
        if not final or replace(each, worker=AUDIT, ended=final.ended) != final:
            yield f"{each.value} was read as number {each.count}, which is not so in the end"
    totals: dict[str, int] = {}
    for _, each in sorted(kept.items()):
        if each.count != (before := totals.get(each.writer, 0)) + 1:
            yield f"the count of {each.writer} went from {before} to {each.count} at {each.value}"
        totals[each.writer] = each.count
    yield from _not_counted_once(facts, list(kept.values()))


def _output(count: Count) -> tuple[int, int]:
    return count.output_partition, count.output_offset


def _not_counted_once(facts: Facts, counts: list[Count]) -> Iterator[str]:
    inputs = {topic for each in facts.workers.values() if each.counts_to for topic in each.topics}
    times = Counter(map(_place, counts))
    for place, value in facts.log.items():
        if place[0] in inputs and not times[place]:
            yield f"{value} at {_name(place)} was not counted"
    audited = {place[:2]: place[2] for place in sorted(facts.log)}
    for place, each in {_place(each): each for each in counts}.items():
        write, where = facts.writes.get(each.value), f"{each.value} at {_name(place)}"
        # A request that was given up on may arrive after the audit's last record.
        is_late = write and not write.transaction and place[2] > audited.get(place[:2], math.inf)
        if times[place] > 1:
            yield f"{where} was counted {times[place]} times"
        elif facts.log.get(place) != each.value and not is_late:
            yield f"{where} was counted, and is no committed record there"
        elif write and write.worker != each.writer:
            yield f"{where} was counted for {each.writer}"


def offset_went_back(facts: Facts) -> Iterator[str]:
    registers: defaultdict[tuple[str, str, int], list[Event]] = defaultdict(list)
    for each in facts.events:
        if isinstance(each, Commit | Lookup):
            registers[each.group, each.topic, each.partition].append(each)
    for events in registers.values():
        yield from _stale_lookups(events)


def _stale_lookups(events: list[Event]) -> Iterator[str]:
    """A client may commit a lower offset. So one goes back only if no commit can explain it."""
    commits: defaultdict[int, list[Commit]] = defaultdict(list)
    for each in only(Commit, events):
        if each.outcome != "aborted":
            commits[each.offset].append(each)
    known = sorted(_known_offsets(events), key=lambda each: each.ended)
    for lookup in only(Lookup, events):
        told = f"at {lookup.ended} s {lookup.group} had {lookup.offset}"
        told += f" for {lookup.topic}-{lookup.partition}"
        causes = [each for each in commits[lookup.offset] if each.began < lookup.ended]
        if not causes and lookup.offset != NO_OFFSET:
            yield f"{told}, which nobody had committed"
            continue
        last_effect = max(map(_last_effect, causes), default=-math.inf)
        first = bisect.bisect_right(known, last_effect, key=lambda each: each.ended)
        last = bisect.bisect_left(known, lookup.began, key=lambda each: each.ended)
        for before in known[first:last]:
            if before.began > last_effect and before.offset > lookup.offset:
                yield f"{told}, after {before.offset} at {before.ended} s"
                break


def _last_effect(commit: Commit) -> float:
    """Commits bear no sequence number, so a try that was given up on counts whenever it arrives."""
    is_settled = commit.outcome == "done" and not may_be_resent(commit.began, commit.ended)
    return commit.ended if is_settled else math.inf


def stuck(facts: Facts) -> Iterator[str]:
    for lull in only(Lull, facts.events):
        within = [
            each
            for each in facts.events
            if isinstance(each, Write | Transaction | Read | Count | Commit)
            and lull.began <= each.ended <= lull.ended
        ]
        for each in laggards(facts.topics, facts.workers.values(), within):
            yield f"in the lull from {lull.began:.0f} s to {lull.ended:.0f} s, {each}"


def laggards(
    topics: Mapping[str, Topic], workers: Iterable[Worker], lull: Sequence[Event]
) -> Iterator[str]:
    """Who has not yet worked in a lull, or not yet consumed its probes, given its events."""
    writes, reads = only(Write, lull), only(Read, lull)
    commits = [each for each in only(Commit, lull) if each.outcome == "done"]
    probes = [each for each in writes if each.worker == PROBE and each.outcome == "done"]
    read = {(each.worker, each.topic, each.value) for each in reads}
    read |= {(each.worker, each.topic, each.value) for each in only(Count, lull)}
    active = _active(lull)
    if not probes:
        yield "no probe was acknowledged"
    for worker in workers:
        if worker.name not in active:
            yield f"{worker.name} got nothing done"
        for probe in probes:
            for topic in {probe.topic, topics[probe.topic].delay_target} & set(worker.topics):
                if not worker.in_group and (worker.name, topic, probe.value) not in read:
                    yield f"{worker.name} did not read {probe.value} in {topic}-{probe.partition}"
                elif worker.in_group and not any(
                    (each.group, each.topic, each.partition)
                    == (worker.consumer, topic, probe.partition)
                    and each.offset > probe.offset
                    for each in commits
                ):
                    yield f"the group of {worker.name} did not commit past {_name(_place(probe))}"


def _active(events: Sequence[Event]) -> set[str]:
    """The workers that read, or had a commit or a write outside a transaction acknowledged."""
    calls = (each for each in events if isinstance(each, Write | Transaction | Commit))
    return {each.worker for each in events if isinstance(each, Read | Count)} | {
        each.worker
        for each in calls
        if each.outcome == "done" and not (isinstance(each, Write) and each.transaction)
    }


def crashed(facts: Facts) -> Iterator[str]:
    for each in only(Crash, facts.events):
        yield f"at {each.at} s: {each.what}"


def too_little(events: Sequence[Event], needed: Mapping[str, int]) -> Iterator[str]:
    """A run in which nothing happened has no violations either."""
    counts = figures(events)
    for what, least in (dict.fromkeys(_FIGURES, 1) | dict(needed)).items():
        if counts[what] < least:
            yield f"{what}: {counts[what]}, where a run needs {least}"


_FIGURES: dict[str, Callable[[Event], bool]] = {
    "acknowledged records": lambda e: isinstance(e, Write) and e.outcome == "done",
    "delayed records": lambda e: isinstance(e, Write) and e.outcome == "done" and bool(e.delay_ms),
    "committed transactions": lambda e: isinstance(e, Transaction) and e.outcome == "done",
    "aborted transactions": lambda e: isinstance(e, Transaction) and e.outcome == "aborted",
    "committed offsets": lambda e: isinstance(e, Commit) and e.outcome == "done",
    "look-ups of offsets": lambda e: isinstance(e, Lookup),
    "records read": lambda e: isinstance(e, Read) and e.worker != AUDIT,
    "records audited": lambda e: isinstance(e, Read) and e.worker == AUDIT,
    "lulls": lambda e: isinstance(e, Lull),
}


def figures(events: Sequence[Event]) -> Counter[str]:
    counts = Counter({what: sum(map(counted, events)) for what, counted in _FIGURES.items()})
    calls = (each for each in events if isinstance(each, Write | Transaction | Commit))
    counts["unknown outcomes"] = sum(each.outcome == "unknown" for each in calls)
    # These show that faults fell between a write and its acknowledgement.
    kept = Counter((each.topic, each.value) for each in only(Read, events) if each.worker == AUDIT)
    counts["records stored twice"] = sum(count > 1 for count in kept.values())
    if counted := sum(each.worker == AUDIT for each in only(Count, events)):
        counts["records counted"] = counted
    counts.update(sorted(each.what for each in only(Note, events)))
    return counts


PROPERTIES: dict[str, Callable[[Facts], Iterator[str]]] = {
    "no acknowledged record lost": lost,
    "no offset changes its value": changed,
    "no duplicate under idempotence": duplicated,
    "no aborted read": aborted_read,
    "no committed offset goes back": offset_went_back,
    "no consumer stuck": stuck,
    "no delayed record early": early_read,
    "every count exact": miscounted,
    "no panic or unexpected exit": crashed,
}


def check(events: Sequence[Event]) -> dict[str, list[str]]:
    """The violations of each property."""
    facts = Facts(events)
    return {name: list(violations(facts)) for name, violations in PROPERTIES.items()}

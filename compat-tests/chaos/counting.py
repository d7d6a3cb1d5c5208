"""A Kafka Streams application that counts each writer's records, and the reader of its counts."""

from .history import Count, Worker
from .workloads import SESSION_TIMING, TRANSACTION_MS, Reader, Workload

# One input has duplicates from plain producers, and the other has aborted transactions.
COUNTER = Worker("streams", topics=("events", "ledger"), counts_to="counts")
COUNTS = Worker(COUNTER.name, topics=(str(COUNTER.counts_to),))


class Counter(Workload):
    """The application works by itself. It is started again when it has given up."""

    def open(self) -> None:
        counter = {
            "application": self.worker.name,
            "topics": self.worker.topics,
            "output": self.worker.counts_to,
            "transaction_timeout_ms": TRANSACTION_MS,
        }
        self.session.open(counter=counter | SESSION_TIMING)

    def step(self) -> None:
        self.session.call("check")


class CountReader(Reader):
    def step(self) -> None:
        self.read_counts()

    def read_counts(self) -> list[Count]:
        counts = []
        for each in self.fetch():
            self.advance(each["topic"], each["partition"], each["offset"])
            count, topic, partition, offset, value = each["value"].split(" ", 4)
            output = each["partition"], each["offset"], each["key"], int(count)
            source = topic, int(partition), int(offset), value
            counts.append(Count(self.worker.name, *output, *source, self.history.now()))
        self.history.add(*counts)
        return counts

"""Groups of both protocols, and their offsets."""

MAX_SIZE = 3

SETTINGS = {
    "group.initial.rebalance.delay.ms": "0",
    "group.min.session.timeout.ms": "100",
    "group.max.size": str(MAX_SIZE),
    "group.consumer.max.size": str(MAX_SIZE),
    # Otherwise an epoch depends on how quickly a case runs.
    "group.consumer.assignment.interval.ms": "0",
    # A sweep would delete the empty groups of running cases.
    "offsets.retention.check.interval.ms": "86400000",
}

"""Transactions, under the old protocol and under the second one of KIP-890."""

SETTINGS = {"transaction.abort.timed.out.transaction.cleanup.interval.ms": "200"}

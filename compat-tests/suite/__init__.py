"""Runs the same scenarios through real Kafka clients and prints what passed."""

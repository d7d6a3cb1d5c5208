"""Sends the same requests to Apache Kafka and to Trunkline, and compares the replies."""

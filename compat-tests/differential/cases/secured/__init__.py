"""The cases that run on brokers with a SASL listener and an authorizer."""

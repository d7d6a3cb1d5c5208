"""Every scenario. The order of this list is the order of the table's rows."""

from importlib import import_module

from ..scenario import SCENARIOS

MODULES = [
    "producing",
    "consuming",
    "compaction",
    "groups",
    "consumer_protocol",
    "transactions",
    "admin",
    "find",
    "views",
    "delay",
    "ttl",
    "topic_tools",
    "group_tools",
    "share_tools",
    "transaction_tools",
    "cluster_tools",
    "quota_tools",
    "security",
    "restart",
    "tenant",
    "streams",
    "connect",
    "mirror_maker",
    "franz_go_tests",
]
for module in MODULES:
    import_module(f".{module}", __name__)

__all__ = ["SCENARIOS"]

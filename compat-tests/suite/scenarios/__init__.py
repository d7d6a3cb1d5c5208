"""Every scenario. The order of these imports is the order of the table's rows."""

from ..scenario import SCENARIOS

from . import producing, consuming, compaction, groups, admin, tools, restart  # isort: skip

__all__ = [
    "SCENARIOS",
    "admin",
    "compaction",
    "consuming",
    "groups",
    "producing",
    "restart",
    "tools",
]

"""Every scenario. The order of these imports is the order of the table's rows."""

from ..scenario import SCENARIOS

from . import producing, consuming, groups, admin, tools, restart  # isort: skip

__all__ = ["SCENARIOS", "admin", "consuming", "groups", "producing", "restart", "tools"]

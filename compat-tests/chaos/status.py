"""Reads from `trunkline cluster status` whether a cluster is whole."""

import json
from collections.abc import Iterator

from suite.checks import Failure

from .node import Node
from .remote import Json


def lacks(sets: list[list[Node]], voters: list[int]) -> list[str]:
    """Asks every node, since until one is back the others may not know that it was gone."""
    for node in (node for members in sets for node in members):
        try:
            status = json.loads(node.ask("status", "--json"))
        except Failure as failure:
            return [str(failure)]
        if missing := list(_lacks(status, sets, voters)):
            return missing
    return []


def _lacks(status: Json, sets: list[list[Node]], voters: list[int]) -> Iterator[str]:
    controllers = status["controllers"]
    voting = [each["node"] for each in controllers if each["standing"] in ("leader", "follower")]
    if sorted(voting) != voters or len(controllers) != len(voters):
        yield f"the controllers are {controllers}"
    found = {each["set"]: each for each in status["sets"]}
    for number, nodes in enumerate(sets):
        state = found.get(number)
        if not state or not state["is_serving"] or state["successor"] is not None:
            yield f"set {number} has no settled master: {state}"
            continue
        if sorted(each["node"] for each in state["members"]) != [each.number for each in nodes]:
            yield f"set {number} has the members {state['members']}"
        for each in state["members"]:
            is_in_touch = each["lag_bytes"] is not None and each["epoch"] == state["epoch"]
            if not (is_in_touch and each["is_in_sync"] and each["role"] in ("master", "replica")):
                yield f"set {number} waits for {each}"

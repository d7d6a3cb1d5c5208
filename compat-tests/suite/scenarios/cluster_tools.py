"""Kafka's tools for the cluster as a whole get true answers from one node, or a set of them."""

import json
import re
from functools import partial

from ..case import Case
from ..checks import eventually, expect
from ..scenario import scenario
from ..tool_output import expect_text, node_ids, table, tool


@scenario("cluster-id", only="tools")
def prints_the_cluster_id(case: Case) -> None:
    printed = re.findall(r"Cluster ID: (\S+)", tool(case, "cluster", "cluster-id"))
    expect("cluster id", printed, [case.witness.call("cluster_id")])


@scenario("endpoints", only="tools")
def the_listed_nodes_are_those_that_answer(case: Case) -> None:
    endpoints = tool(case, "cluster", "list-endpoints")
    listed = table(endpoints, "HOST", "PORT", "ID", "STATE")
    versions = tool(case, "broker-api-versions")
    answering = sorted(re.findall(r"(?m)^(\S+):(\d+) \(id: (\d+) ", versions))
    expect("endpoints", listed, [(*node, "unfenced") for node in answering])
    expect_text(versions, r"Produce\(0\): 0 to 13 ")


@scenario("features", only="tools")
def the_new_protocols_are_finalized(case: Case) -> None:
    printed = tool(case, "features", "describe")
    levels = dict(re.findall(r"Feature: (\S+).*FinalizedVersionLevel: (\S+)", printed))
    expect("transaction.version", levels.get("transaction.version"), "2")
    expect("group.version", levels.get("group.version"), "1")
    expect("share groups are on", int(levels.get("share.version", 0)) >= 1, True)
    expect("major metadata.version", levels.get("metadata.version", "")[:2], "4.")


@scenario("metadata-quorum", only="tools")
def the_nodes_are_the_voters_and_one_of_them_leads(case: Case) -> None:
    nodes = node_ids(case)
    printed = tool(case, "metadata-quorum", "describe", "--status")
    status = dict(re.findall(r"(?m)^(\w+): +(.*)$", printed))
    expect("cluster id", status["ClusterId"], case.witness.call("cluster_id"))
    expect("the leader is listed", status["LeaderId"] in nodes, True)
    expect("voters", sorted(str(it["id"]) for it in json.loads(status["CurrentVoters"])), nodes)
    printed = tool(case, "metadata-quorum", "describe", "--replication")
    roles = [(node, "0", "Leader" if node == status["LeaderId"] else "Follower") for node in nodes]
    expect("replicas", table(printed, "NodeId", "Lag", "Status"), roles)


@scenario("leader-election", only="tools")
def no_election_is_needed(case: Case) -> None:
    case.create_topic()
    for kind in ("preferred", "unclean"):
        words = (f"--election-type={kind}", f"--topic={case.topic}", "--partition=0")
        expect_text(tool(case, "leader-election", *words), f"already elected .* {case.topic}-0")


@scenario("reassign", only="tools")
def a_reassignment_that_moves_nothing_completes_at_once(case: Case) -> None:
    reassign, nodes = partial(tool, case, "reassign-partitions"), node_ids(case)
    case.create_topic(2)
    topics = case.write_file("topics", json.dumps({"topics": [{"topic": case.topic}]}))
    printed = reassign(
        "--generate", f"--topics-to-move-json-file={topics}", f"--broker-list={','.join(nodes)}"
    )
    current, proposed = re.findall(r"(?m)^\{.*", printed)
    replicas = [sorted(map(str, each["replicas"])) for each in json.loads(current)["partitions"]]
    expect("current replicas", replicas, [nodes] * 2)

    plan = f"--reassignment-json-file={case.write_file('plan', proposed)}"
    if len(nodes) > 1:
        # The proposal gives each partition its own leader, and a replica set has one for all.
        expect_text(reassign("--execute", plan, status=1), "with the master first")
        present = re.sub(r',"log_dirs":\[.*?\]', "", current)
        plan = f"--reassignment-json-file={case.write_file('present', present)}"
    expect_text(reassign("--execute", plan), "Successfully started")
    completed = re.findall(r"partition (\S+) is completed", reassign("--verify", plan))
    expect("completed", sorted(completed), [f"{case.topic}-0", f"{case.topic}-1"])
    expect_text(reassign("--list"), "No partition reassignments found")


@scenario("broker-configs", only="tools")
def sets_and_deletes_a_brokers_configs(case: Case) -> None:
    def values(*words: str) -> list[str]:
        printed = tool(case, "configs", "--describe", "--entity-type=brokers", *words)
        return re.findall(rf"(?m)^ +{name}=(\S*) sensitive=", printed)

    # No other case writes timestamps in the future.
    name, node = "log.message.timestamp.after.max.ms", f"--entity-name={node_ids(case)[0]}"
    default = values(node, "--all")
    case.create_topic()
    for entity in ("--entity-default", node):
        alter = partial(tool, case, "configs", "--alter", "--entity-type=brokers", entity)
        alter(f"--add-config={name}=7200000")
        try:
            eventually("listed", partial(values, entity), ["7200000"])
            eventually(
                "a topic's default",
                lambda: case.witness.call("topic_configs", topic=case.topic)[
                    name.removeprefix("log.")
                ],
                "7200000",
            )
        finally:
            alter(f"--delete-config={name}")
        eventually("listed", partial(values, entity), [])
        eventually("in force", partial(values, node, "--all"), default)


@scenario("acls", only="tools")
def the_acl_tool_learns_that_there_is_no_authorizer(case: Case) -> None:
    expect_text(tool(case, "acls", "--list", status=1), "SecurityDisabledException")

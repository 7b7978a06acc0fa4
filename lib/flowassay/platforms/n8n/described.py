"""The checks that need n8n's node descriptions.

They depend on what is installed, so they are no part of `Platform.check`, which grades alike on every machine.
"""

import dataclasses
from typing import Any

from msgspec.structs import replace

from flowassay.errors import closest, quote, suggest
from flowassay.inputs.jsontext import at
from flowassay.inputs.violations import Validator
from flowassay.platforms.catalogue import bundled
from flowassay.platforms.graph import Node, Workflow
from flowassay.platforms.n8n import reader
from flowassay.platforms.n8n.descriptions import Description, installed_descriptions
from flowassay.platforms.n8n.files import file_findings
from flowassay.platforms.n8n.nodes import short_type
from flowassay.platforms.n8n.parameters import parameter_findings
from flowassay.platforms.n8n.scheduling import is_attachment
from flowassay.platforms.reading import Reading, as_list
from flowassay.platforms.rules import Findings, error, error_if, has_error, installed_check
from flowassay.records import Finding

LEFT_OUT = (
    "n8n's parameters, operations and versions were not checked: "
    "they need its node descriptions, from `flowassay engine install n8n`."
)
Index = dict[str, list[Description]]


@installed_check("n8n", LEFT_OUT)
def described_findings(data: Any) -> list[Finding] | None:
    """Check an export against the installed node descriptions. Give None if there are none.

    The findings add to those of `Platform.check`. Only `unknown-node-type` can be in both, with one message.
    """
    index = installed_descriptions()
    if index is None:
        return None
    reading = Reading(bundled("n8n"), Validator(reader.ENVELOPE), {})
    workflow = reader.read(data, reading)
    if workflow is None:
        return []
    unversioned = {str(at(raw, "name")) for raw in data["nodes"] if at(raw, "typeVersion") is None}
    running = workflow.reachable or workflow.nodes
    findings = []
    for node in workflow.nodes.values():
        found = list(_node_findings(workflow, node, index, node.id in unversioned))[
            : reader.MOST_FINDINGS_A_NODE
        ]
        found = [each for each in found if each.code != "missing-parameter" or each not in reading.findings]
        is_idle = node.disabled or node.id not in running
        findings += [replace(each, severity="warning") if is_idle else each for each in found]
    return findings


def _node_findings(workflow: Workflow, node: Node, index: Index, unversioned: bool) -> Findings:
    # n8n derives a tool for agents from most nodes.
    is_derived = node.type not in index and node.type.endswith("Tool")
    descriptions = index.get(node.type.removesuffix("Tool") if is_derived else node.type)
    if not descriptions:
        yield from _misnamed(node, index)
        return
    by_version = {version: each for each in descriptions for version in each.versions}
    if unversioned:
        # n8n then takes the newest, but hides every property that asks for a version.
        as_run = dataclasses.replace(node, version=0)
        faults = list(parameter_findings(as_run, by_version[max(by_version)].properties, is_derived))
        fix = f'Add "typeVersion": {max(by_version):g}, or the version that it was written for.'
        yield error_if(has_error(faults), "unknown-version", node.id, "It has no typeVersion.", fix)
    elif node.version not in by_version:
        yield _unknown_version(node, sorted(by_version), len(descriptions) > 1)
    else:
        description = by_version[node.version]
        yield from parameter_findings(node, description.properties, node.type.endswith("Tool"))
        yield from file_findings(workflow, node, description.properties)
        yield from _attachments(workflow, node, description, is_derived)


def _misnamed(node: Node, index: Index) -> Findings:
    """A type that resembles none of n8n's own, or is from another package, may be one that we do not have."""
    package, _, name = node.type.rpartition(".")
    if node.type.endswith("HitlTool") or (node.spec and node.action != "receive"):
        return
    types = {kind.rpartition(".")[2]: kind for kind in index}
    is_own = not package or any(kind.startswith(f"{package}.") for kind in index)
    is_shortened = package in ("nodes-base", "nodes-langchain", "n8n-nodes-langchain", "@n8n/n8n-nodes-base")
    if (is_own or is_shortened) and name != "start" and (match := closest(name, types)):
        message = f"n8n has no built-in node type {quote(node.type)}."
        yield error("unknown-node-type", node.id, message, f"Did you mean {quote(types[match])}?")


def _unknown_version(node: Node, versions: list[float], picks_by_version: bool) -> Finding:
    """Report a version that the installed release lacks. Up to the next whole number, a later release may have it."""
    fix = f"The installed versions are {', '.join(f'{each:g}' for each in versions)}."
    if versions[-1] < node.version < int(versions[-1]) + 2:
        message = (
            f"{short_type(node)} {node.version:g} is newer than the installed n8n, so it was not checked."
        )
        return error_if(False, "unknown-version", node.id, message, fix)
    message = f"{short_type(node)} has no version {node.version:g}."
    return error_if(picks_by_version or node.version > versions[-1], "unknown-version", node.id, message, fix)


def _attachments(workflow: Workflow, node: Node, description: Description, is_derived: bool) -> Findings:
    outputs = ["ai_tool"] if is_derived else description.outputs
    for edge in filter(is_attachment, workflow.outgoing[node.id]):
        if not _offers(outputs, edge.port):
            message = f"{short_type(node)} cannot be attached to {quote(edge.target)} as {edge.port}."
            yield error("illegal-edge", node.id, message, suggest("", _kinds(outputs)))
    for edge in filter(is_attachment, workflow.incoming[node.id]):
        if not _offers(description.inputs, edge.port):
            message = f"{short_type(node)} takes no {edge.port}, so {quote(edge.source)} is not used."
            yield error("illegal-edge", node.id, message, "Attach it to another node.")


def _kinds(sockets: Any) -> list[str]:
    return [str(at(each, "type") or each) for each in as_list(sockets)]


def _offers(sockets: Any, kind: str) -> bool:
    """Where an expression makes the list, it can hold what the expression names, or what the parameters do."""
    if isinstance(sockets, str):
        return kind in sockets or "ai_" not in sockets
    return kind in _kinds(sockets)

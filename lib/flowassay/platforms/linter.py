"""Checking a workflow file, whichever platform wrote it, with no study and no model."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from flowassay.errors import InputError, Malformed
from flowassay.inputs.files import json_in, read_text
from flowassay.inputs.jsontext import Found, find_json
from flowassay.inputs.yamlfiles import export_in
from flowassay.platforms.catalogue import bundled, read_catalogue
from flowassay.platforms.dialects import dify
from flowassay.platforms.dialects.shapes import at, listed
from flowassay.platforms.graph import Workflow
from flowassay.platforms.rules import error, has_error
from flowassay.platforms.static import Checker
from flowassay.records import Finding

MAX_BYTES = 50_000_000
SUFFIXES = (".json", ".yml", ".yaml")


class NoWorkflow(InputError):
    """The file is something else."""


@dataclass(frozen=True)
class FileCheck:
    """`findings` name nodes by their titles, errors first. `platform` is None if the file did not parse."""

    path: Path
    platform: str | None
    findings: list[Finding]
    graphs: list[tuple[Workflow, list[Finding]]] = field(default_factory=list, repr=False)

    @property
    def ok(self) -> bool:
        return not has_error(self.findings)

    def __str__(self) -> str:
        lines = []
        for each in self.findings:
            place = f"{self.path}: {each.node}" if each.node else str(self.path)
            lines.append(f"{place}: {each.severity} [{each.code}] {each.message}")
            lines += [f"    fix: {each.fix}"] * bool(each.fix)
        # A title must not be able to send commands to the terminal, or to forge a line.
        shown = ("".join(c if c.isprintable() else " " for c in line) for line in lines)
        return "\n".join(shown) or f"{self.path}: no findings ({self.platform})"

    def _repr_html_(self) -> str:
        from html import escape

        from flowassay.platforms.drawing import draw

        pictures = "".join(draw(workflow, findings) or "" for workflow, findings in self.graphs)
        return f'<pre style="white-space:pre-wrap">{escape(str(self))}</pre>{pictures}'


def check_file(path: str | Path, catalogue: str | Path | None = None) -> FileCheck:
    """Check a Dify, n8n, Chat2Workflow or reference workflow. `catalogue` describes your own platform."""
    path = Path(path)
    text = read_text(path, MAX_BYTES)
    found = _parse(text, path)
    if found.problem:
        return FileCheck(path, None, [error(found.problem, "", found.detail)])
    workflows = list(_workflows_in(found.value))
    if not workflows:
        mode = at(found.value, "app", "mode")
        what = (
            f"a Dify app of the mode {mode}, which has no workflow"
            if mode
            else "not a workflow of a known platform"
        )
        raise NoWorkflow(f"{path}: this is {what}.")
    own = Checker(read_catalogue(Path(catalogue))) if catalogue else None
    findings, graphs = [], []
    for number, (platform, data) in enumerate(workflows, 1):
        checker = own if own and own.catalogue.dialect == platform else _checker(platform)
        checked = checker.check(data)
        prefix = f"{at(data, 'name') or f'workflow {number}'} / " * (len(workflows) > 1)
        for each in checked.findings:
            title = checked.workflow.title(each.node) if checked.workflow else each.node
            findings.append(replace(each, node=(prefix + title).removesuffix(" / ")))
        graphs += [(checked.workflow, checked.findings)] if checked.workflow else []
    return FileCheck(path, workflows[0][0], sorted(findings, key=lambda each: each.severity), graphs)


@cache
def _checker(platform: str) -> Checker:
    catalogue = bundled(platform)
    if platform in ("dify", "n8n"):
        # In a model's answer an unknown type is invented. In an export it is a plugin, or newer than we are.
        catalogue = replace(catalogue, severity=catalogue.severity | {"unknown-node-type": "warning"})
    return Checker(catalogue)


def _parse(text: str, path: Path) -> Found:
    """A file that was meant as a workflow and does not parse is a broken workflow. Any other is bad input."""
    is_yaml = path.suffix.lower() in (".yml", ".yaml")
    is_json = not is_yaml and text.lstrip()[:1] in ("{", "[")
    if not (is_yaml or is_json):
        found = dify.find_yaml(text) or find_json(text, "nodes")
        if found.problem == "no-json":
            raise NoWorkflow(
                f"{path}: {'there is no workflow in it' if text.strip() else 'the file is empty'}."
            )
        return found
    try:
        return Found(value=export_in(text, path) if is_yaml else json_in(text, path))
    except Malformed as problem:
        if not any(word in text for word in ("nodes", "graph:", "kind: app")):
            raise
        return Found(problem="invalid-json", detail=str(problem).removeprefix(str(path)).lstrip(",: "))


def _workflows_in(data: Any) -> Iterator[tuple[str, Any]]:
    """n8n's command line exports a list of workflows, and its API and templates wrap them."""
    wrapped = (at(data, "workflow", "workflow"), at(data, "workflow"), at(data, "data"))
    for candidate in (data, *wrapped):
        members = candidate if isinstance(candidate, list) else [candidate]
        if known := [(platform, each) for each in members if (platform := _platform_of(each))]:
            yield from known
            return


def _platform_of(data: Any) -> str | None:
    if not isinstance(data, dict):
        return None
    if "nodes_info" in data:
        return "chat2workflow"
    nodes = listed(data.get("nodes"))
    is_flow = at(data, "app", "mode") in ("workflow", "advanced-chat")
    if (
        is_flow
        or at(data, "workflow", "graph") is not None
        or any(at(each, "data", "type") for each in listed(at(dify.graph_in(data), "nodes")))
    ):
        return "dify"
    if "nodes" not in data:
        return None
    return (
        "n8n"
        if "connections" in data or any("n8n-nodes" in str(at(each, "type")) for each in nodes)
        else "reference"
    )

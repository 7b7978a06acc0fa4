"""Checking a workflow file, whichever platform wrote it, with no study and no model."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from flowassay.errors import InputError, Malformed, one_line
from flowassay.inputs.files import json_in, read_text
from flowassay.inputs.jsontext import Found, at, find_json
from flowassay.inputs.yamlfiles import export_in
from flowassay.platforms.catalogue import bundled
from flowassay.platforms.graph import Workflow
from flowassay.platforms.platform import Checked, Platform
from flowassay.platforms.reading import as_dict, distinct
from flowassay.platforms.rules import INSTALLED_CHECKS, error, has_error
from flowassay.platforms.table import PLATFORMS, own_platform, platform_for
from flowassay.records import Finding
from flowassay.work.parallel import spread

MAX_BYTES = 50_000_000
SUFFIXES = (".json", ".yml", ".yaml")
_FILES_IN_A_JOB = 20
_WORKFLOW_WORDS = ("nodes", "graph:", "kind: app")


class NoWorkflow(InputError):
    """The file is something else."""


@dataclass(frozen=True)
class FileCheck:
    """The findings for one file, errors first, with nodes named by their titles.

    `platform` is None if the file did not parse. `left_out` says which checks this machine could not make.
    """

    path: Path
    platform: str | None
    findings: list[Finding]
    graphs: list[tuple[Workflow, list[Finding]]] = field(default_factory=list, repr=False)
    left_out: str = ""

    @property
    def ok(self) -> bool:
        return not has_error(self.findings)

    def __str__(self) -> str:
        lines = []
        for each in self.findings:
            place = f"{self.path}: {each.node}" if each.node else str(self.path)
            lines.append(f"{place}: {each.severity} [{each.code}] {each.message}")
            if each.fix:
                lines.append(f"    fix: {each.fix}")
        # A title must not be able to send commands to the terminal, or to forge a line.
        return "\n".join(map(one_line, lines)) or f"{self.path}: no findings ({self.platform})"

    def _repr_html_(self) -> str:
        from html import escape

        from flowassay.platforms.drawing import drawings, scrolling

        pictures = "".join(scrolling(each) for graph in self.graphs for each in drawings(*graph))
        text = f"{self}\n{self.left_out}".strip()
        return f'<pre style="white-space:pre-wrap">{escape(text)}</pre>{pictures}'


def check_file(path: str | Path, catalogue: str | Path | None = None) -> FileCheck:
    """Check a Dify, n8n, Chat2Workflow or reference workflow. `catalogue` describes your own platform."""
    return check_on(Path(path), own_platform(Path(catalogue)) if catalogue else None)


def check_files(paths: list[Path], catalogue: Path | None) -> Iterator[FileCheck | InputError]:
    """Give each file's findings, or why it cannot be checked. Many files are checked on all cores."""
    jobs = [paths[start : start + _FILES_IN_A_JOB] for start in range(0, len(paths), _FILES_IN_A_JOB)]
    return spread(partial(_checker, catalogue), iter(jobs), len(jobs))


def _checker(catalogue: Path | None) -> Callable[[list[Path]], Iterator[FileCheck | InputError]]:
    own = own_platform(catalogue) if catalogue else None

    def check_each(paths: list[Path]) -> Iterator[FileCheck | InputError]:
        for path in paths:
            try:
                whole = check_on(path, own)
                # Thousands of graphs would fill the memory, and keep the garbage collector busy.
                yield FileCheck(path, whole.platform, whole.findings, left_out=whole.left_out)
            except InputError as problem:
                yield type(problem)(str(problem))  # Its traceback would keep the file's content alive.

    return check_each


def check_on(path: Path, own: Platform | None) -> FileCheck:
    """Check a file. `own` takes the place of the bundled platform of its dialect."""
    text = read_text(path, MAX_BYTES)
    found = _parse(text, path, is_yaml=path.suffix.lower() in (".yml", ".yaml"))
    if found.problem:
        return FileCheck(path, None, [error(found.problem, "", found.detail)])
    if wrapped := _wrapped_text(found.value):
        found = _parse(wrapped, path, is_yaml=not wrapped.lstrip().startswith(("{", "[")))
        if found.problem:
            return FileCheck(path, None, [error(found.problem, "", f"In the wrapped export, {found.detail}")])
    if not (workflows := _workflows_in(found.value)):
        reasons = (platform.why_no_workflow(found.value) for platform in PLATFORMS.values())
        reason = next(filter(None, reasons), "this is not a workflow of a known platform")
        raise NoWorkflow(f"{path}: {reason}.")
    findings, graphs, left_out = [], [], ""
    for number, (dialect, data) in enumerate(workflows, 1):
        platform = own if own and own.catalogue.dialect == dialect else _for_files(dialect)
        checked = platform.check(data)
        if dialect in INSTALLED_CHECKS:
            installed_check, excuse = INSTALLED_CHECKS[dialect]
            if (more := installed_check(data)) is None:
                left_out = excuse
            else:
                checked = Checked(checked.workflow, distinct([*checked.findings, *more]))
        prefix = f"{at(data, 'name') or f'workflow {number}'} / " if len(workflows) > 1 else ""
        for each in checked.findings:
            title = checked.workflow.title(each.node) if checked.workflow else each.node
            findings.append(replace(each, node=(prefix + title).removesuffix(" / ")))
        graphs += [(checked.workflow, checked.findings)] if checked.workflow else []
    return FileCheck(
        path, workflows[0][0], sorted(findings, key=lambda each: each.severity), graphs, left_out
    )


@cache
def _for_files(dialect: str) -> Platform:
    catalogue = bundled(dialect)
    if PLATFORMS[dialect].has_editor:
        # In a model's answer an unknown type is invented. In an export it is a plugin, or newer than we are.
        catalogue = replace(catalogue, severity=catalogue.severity | {"unknown-node-type": "warning"})
    return platform_for(catalogue)


def _parse(text: str, path: Path, is_yaml: bool) -> Found:
    """A file that was meant as a workflow and does not parse is a broken workflow. Any other is bad input."""
    is_json = not is_yaml and text.lstrip()[:1] in ("{", "[")
    if not (is_yaml or is_json):
        exports = (platform.find_export(text) for platform in PLATFORMS.values())
        found = next(filter(None, exports), None) or find_json(text, "nodes")
        if found.problem == "no-json":
            lack = "there is no workflow in it" if text.strip() else "the file is empty"
            raise NoWorkflow(f"{path}: {lack}.")
        return found
    try:
        return Found(value=export_in(text, path) if is_yaml else json_in(text, path))
    except Malformed as problem:
        if not any(word in text for word in _WORKFLOW_WORDS):
            raise
        return Found(problem="invalid-json", detail=str(problem).removeprefix(str(path)).lstrip(",: "))


def _wrapped_text(data: Any) -> str | None:
    """Give the export that an API returned as text, as Dify's does with {"data": "<yaml>"}."""
    text = at(data, "data")
    is_export = isinstance(text, str) and any(word in text for word in _WORKFLOW_WORDS)
    return text if is_export and not _dialect_of(data) else None


def _workflows_in(data: Any) -> list[tuple[str, Any]]:
    """A file holds one workflow or a list of them, bare or in a platform's wrapper. Each comes with its dialect."""
    wrapped = [at(data, *keys) for platform in PLATFORMS.values() for keys in platform.wrappers]
    for candidate in (data, *wrapped):
        members = candidate if isinstance(candidate, list) else [candidate]
        if known := [(dialect, each) for each in members if (dialect := _dialect_of(each))]:
            return known
    return []


def _dialect_of(data: Any) -> str | None:
    return next((name for name, platform in PLATFORMS.items() if platform.recognizes(as_dict(data))), None)

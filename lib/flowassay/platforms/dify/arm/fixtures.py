"""What stands for an export's services in a study, and the refusal of an export that would need made-up data."""

import os
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

from flowassay.errors import InputError, quote
from flowassay.inputs.files import read_bytes, read_json
from flowassay.inputs.jsontext import strings_in
from flowassay.inputs.validation import convert
from flowassay.inputs.yamlfiles import read_yaml
from flowassay.platforms.dify.engine.export import ON_GRAPHON, SENDING_KEYS, SERVICES
from flowassay.platforms.dify.engine.jobs import Job
from flowassay.platforms.testing.fixtures import Data
from flowassay.records import VARIABLE
from flowassay.storage.blobs import digest_of

_OF_A_FAILURE = {"error_message", "error_type"}


def read_fixtures(given: str | Data, folder: Path) -> tuple[Data, Path]:
    """Give the fixtures, and the folder of the files that they name. A test file's own will do."""
    if not isinstance(given, str):
        return given, folder
    path = folder / given
    data = read_json(path) if path.suffix.lower() == ".json" else read_yaml(path)
    if isinstance(data, dict) and data.keys() & {"tests", "fixtures"}:
        data = data.get("fixtures")
    return convert(data or {}, Data, path), path.parent


def files_named(value: Any, folder: Path) -> list[str]:
    """Digest each file that a text in the value names."""
    names = (each for each in strings_in(value) if os.path.isfile(folder / each))  # noqa: PTH113 (long texts)
    return [digest_of(read_bytes(folder / name)) for name in names]


def settings_in(fixtures: Data) -> Iterator[str]:
    """Give the texts that are no service's content, in which ${...} could be a script or a template."""
    yield from strings_in(fixtures.get("env"))
    yield from fixtures.get("http", ())
    yield from filter(VARIABLE.fullmatch, strings_in(fixtures))


def refuse_lacking(job: Job, live: Sequence[str], where: str) -> None:
    if lacking := list(dict.fromkeys(_lacking(job, live))):
        listed = "".join(f"\n  {each}" for each in lacking)
        raise InputError(
            f"{where}: made-up data must not decide an answer, so the arm needs fixtures for:{listed}"
        )


def _lacking(job: Job, live: Sequence[str]) -> Iterator[str]:
    """A call whose result no node reads, such as a notification, needs none."""
    export, workflow, services = job.export, job.workflow, job.services
    running = [name for name in live if name in workflow.nodes and name not in job.pinned]
    reads = [(name, each) for name in running for each in workflow.nodes[name].references]
    for name in live:
        kind, title = export.kind(name), quote(workflow.title(name))
        fields = sorted({each.field for _, each in reads if each.node == name} - _OF_A_FAILURE)
        service = SERVICES.get(kind, "")
        if given := job.fixtures_of(name):
            for field in fields if service != "knowledge" else ():
                if field not in _outputs_in(given[0]):
                    yield f"the output {quote(field)} of {title}, which its fixture lacks"
        elif service and fields:
            yield f"the {kind} node {title}, as {service}: {{{title}: ...}}"
        elif kind == "http-request" and fields and not services.targets("http"):
            yield f"the reply to {title}, as http: {{URL: ...}}"
        elif not service and kind not in ON_GRAPHON:
            yield f"the outputs of the {kind} node {title}, as nodes: {{{title}: {{...}}}}"
    needed = {(each.node, each.field) for name, each in reads if export.kind(name) not in SENDING_KEYS}
    for name in job.blank_secrets():
        if ("env", name) in needed:
            yield f"the secret {quote(name)}, which the export leaves out, as env: {{{name}: ...}}"


def _outputs_in(fixture: Any) -> Collection[str]:
    return fixture if isinstance(fixture, dict) else ["json" if isinstance(fixture, list) else "text"]

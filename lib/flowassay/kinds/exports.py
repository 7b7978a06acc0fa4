"""An arm that names an export: its keys in a study file, and the model that each of its nodes gets."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from msgspec import UNSET
from msgspec.structs import asdict, replace

from flowassay.errors import InputError, quote, refuse_unknown
from flowassay.inputs.schemas import fields_of
from flowassay.inputs.validation import convert
from flowassay.platforms.table import platform_for
from flowassay.platforms.unit.testfile import read_workflow
from flowassay.records import Arm, Case, Model
from flowassay.study.arms import model_as_given
from flowassay.study.studyfile import ModelFile, StudyFile
from flowassay.targets.workflow import APPS, ExportKeys

_FOR_ANY_MODEL = ("temperature", "top_p", "max_tokens")


class ExportArm(ExportKeys, frozen=True, kw_only=True):
    nodes: dict[str, str | ModelFile] = {}


def with_export(
    arm: Arm, keys: dict[str, Any], study: StudyFile, cases: Sequence[Case], schema: Any, path: Path
) -> Arm:
    """Read the export that the arm's `keys` name. `schema` is that of an answer, if it is a record."""
    where, file = f"{path}: arms.{arm.name}", study.arms[arm.name]
    if study.kind not in ("text", "extraction"):
        raise InputError(f"{where}: a workflow can be an arm only in a text or extraction study.")
    if (file.prompt or file.constrained) and not file.review:
        key = "prompt" if file.prompt else "constrained"
        raise InputError(f"{where}: {key} would not reach the workflow's nodes. Edit a copy of the export.")
    own = convert(keys, ExportArm, where)
    workflow, _ = read_workflow(path.parent / own.workflow, None)
    fields = schema and fields_of(schema, schema)
    app = platform_for(workflow.catalogue).as_arm(workflow, own, cases, fields, path.parent, where)
    if file.model and not app.stages:
        raise InputError(f"{where}: no node of the workflow would call {quote(file.model)}. Leave model out.")
    for name in own.nodes:
        refuse_unknown(name, app.stages, f"{where}.nodes: no node {quote(name)} calls a model.")
    nodes = {
        name: _model_in(name, own.nodes.get(name), file, study, where).with_defaults(parameters)
        for name, parameters in app.parameters.items()
    }
    APPS[app.version] = app
    others = "; ".join(f"{name}: {nodes[name].name}" for name in own.nodes)
    return replace(
        arm,
        model=model_as_given(file, study, where),
        nodes=nodes,
        target={"workflow": {"version": app.version}},
        columns=app.columns,
        cell_files=app.cell_files(cases),
        settings=arm.settings | app.description | ({"nodes": others} if others else {}),
    )


def _model_in(node: str, own: str | ModelFile | None, arm: ModelFile, study: StudyFile, where: str) -> Model:
    """A node that names another model takes none of what is meant for the arm's provider, such as its key."""
    own = ModelFile(model=own) if isinstance(own, str) else own or ModelFile()
    if own.model:
        file = replace(
            own, **{key: getattr(arm, key) for key in _FOR_ANY_MODEL if getattr(own, key) is UNSET}
        )
    else:
        plain = ModelFile()
        changes = {key: value for key, value in asdict(own).items() if value != getattr(plain, key)}
        merged = {"params": arm.params | own.params, "headers": arm.headers | own.headers}
        file = replace(arm, **changes | merged)
    if not (model := model_as_given(file, study, where)):
        raise InputError(
            f'{where}: the key "model" is missing. It names the model for the node {quote(node)}.'
        )
    return model

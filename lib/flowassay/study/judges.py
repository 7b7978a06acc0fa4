"""A study's judges, from their keys in the study file."""

import re
from collections.abc import Mapping
from pathlib import Path

from msgspec.structs import replace

from flowassay.errors import InputError, quote, refuse_unknown
from flowassay.inputs.files import read_text
from flowassay.records import MEASURES, Judge, Metric
from flowassay.study.arms import NO_MODEL, model_of
from flowassay.study.studyfile import JudgeFile, Parameters


def read_judges(
    files: Mapping[str, JudgeFile], path: Path, metrics: Mapping[str, Metric]
) -> dict[str, Judge]:
    """Make a study's judges, of which only one can have the last word on a metric."""
    settlers: dict[str, str] = {}
    for name, file in files.items():
        if file.settles and (first := settlers.setdefault(file.settles, name)) != name:
            raise InputError(
                f"{path}: judges.{name}: {quote(first)} already settles {quote(file.settles)}, and only one "
                "judge can. Join their rubrics, or take settles from one of them."
            )
    return {name: _read_judge(name, file, path, metrics) for name, file in files.items()}


def _read_judge(name: str, file: JudgeFile, path: Path, metrics: Mapping[str, Metric]) -> Judge:
    """Make a judge. The study's parameters are for its arms, so a judge has only its own."""
    where = f"{path}: judges.{name}"
    if name in metrics or name in MEASURES or not re.fullmatch(r"\w[\w -]*", name):
        raise InputError(f"{where}: a judge's name is its metric's, so it must be a new one, with no dots.")
    if not (model := model_of(file, Parameters(), None, where)):
        raise InputError(f"{where}: {NO_MODEL}")
    if "temperature" in model.defaults:
        model = replace(model, params=model.params | {"temperature": 0})
    is_file = (path.parent / file.rubric[:200]).is_file() or bool(
        re.fullmatch(r"[\w./-]*[./]\w+", file.rubric)
    )
    is_file = is_file or bool(re.fullmatch(r".*\.(md|txt)", file.rubric))
    rubric = (read_text(path.parent / file.rubric) if is_file else file.rubric).replace("\r\n", "\n").strip()
    if not rubric:
        raise InputError(f"{where}: the rubric is empty.")
    if file.scale and file.scale[0] >= file.scale[1]:
        raise InputError(f"{where}: a scale is the lowest score and then the highest, as in [1, 5].")
    if file.settles:
        rates = [each.name for each in metrics.values() if each.scale == (0, 1) and each.higher_is_better]
        refuse_unknown(file.settles, rates, f"{where}: it cannot settle {quote(file.settles)}.")
        if file.scale or file.lower_is_better:
            raise InputError(f"{where}: a judge that settles a metric says yes for a pass, and has no scale.")
    return Judge(model, rubric, file.scale, file.lower_is_better, file.settles)

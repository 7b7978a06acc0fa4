"""The commands for starting and checking a study, and for packing a run."""

import argparse
from pathlib import Path
from typing import Any

from flowassay.cli.declaring import command


def add_commands(commands: Any) -> None:
    init = command(commands, "init", _init, "DIR")
    init.add_argument("--kind", default="workflow", help="workflow (the default), extraction or agent")

    validate = command(commands, "validate", _validate, "STUDY")
    validate.add_argument("--name", action="store_true", help="print only the study's name, fit for a folder")

    command(commands, "schema", _schema, "STUDY")
    command(commands, "pack", _pack, "RUN").add_argument(
        "--out", required=True, type=Path, help="the folder for the copy"
    )


def _init(options: argparse.Namespace) -> None:
    """Make a workspace with the notebooks and a working study."""
    from flowassay.report import workspace

    workspace.create(options.dir, options.kind)
    print(
        f"Made {options.dir}. Name your models under arms in its study.yaml. Then, in that folder:\n"
        f"  flowassay run study.yaml --run {workspace.RUN}\n"
        f"  flowassay report {workspace.RUN} --out reports/first"
    )


def _validate(options: argparse.Namespace) -> int:
    """Check a study file, its cases, and the strength of their tests."""
    import re

    from flowassay.kinds.table import kind_of, load_study

    study = load_study(options.study)
    if options.name:
        print(re.sub(r"[^\w-]+", "-", study.name).strip("-") or "study")
        return 0
    scorer = kind_of(study).scorer(study.settings)
    spots = [f"{case.id}: {spot}" for case in study.cases for spot in scorer.blind_spots(case)]
    print(*spots, f"{study.name} is valid. Cases: {len(study.cases):,}; arms: {len(study.arms)}; "
          f"repeats: {study.repeats}; blind spots: {len(spots)}.", sep="\n")  # fmt: skip
    return int(bool(spots))


def _schema(options: argparse.Namespace) -> None:
    """Print the JSON Schema that a study's answers must meet."""
    import json

    from flowassay.kinds.table import kind_of, load_study

    study = load_study(options.study)
    print(json.dumps(kind_of(study).scorer(study.settings).schema(), indent=1, ensure_ascii=False))


def _pack(options: argparse.Namespace) -> None:
    """Copy a run's current data, with its trials compressed."""
    from flowassay.runs.packing import pack

    pack(options.run, options.out)

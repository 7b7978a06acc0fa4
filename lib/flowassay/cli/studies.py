"""The commands for starting and checking a study, and for packing a run."""

from pathlib import Path

from flowassay.cli.declaring import argument, command
from flowassay.errors import InputError, quote


@command("init", "DIR")
@argument("--kind", "workflow (the default), extraction, text or agent", default="workflow")
def _init(dir: Path, kind: str) -> None:
    """Make a workspace with the notebooks and a working study."""
    from flowassay.report import workspace

    workspace.create(dir, kind)
    print(
        f"Made {dir}. Name your models under arms in its study.yaml. Then, in that folder:\n"
        f"  flowassay run study.yaml --run {workspace.RUN}\n"
        f"  flowassay report {workspace.RUN} --out reports/first"
    )


@command("validate", "STUDY")
@argument("--name", "print only a name for the study's run folder", action="store_true")
def _validate(study: Path, name: bool) -> int:
    """Check a study file, its cases, and the strength of their tests."""
    import re

    from flowassay.kinds.table import kind_of, load_study

    loaded = load_study(study)
    if name:
        # `make report` finds a study's stored trials by this, so it stays as it was.
        print(re.sub(r"[^\w-]+", "-", loaded.former_name or loaded.name).strip("-") or "study")
        return 0
    scorer = kind_of(loaded).scorer(loaded.settings)
    if on_engine := scorer.on_engine(loaded.cases):
        try:
            on_engine.require()
        except InputError as problem:
            print(f"No reference was run, so no blind spot could be found. {problem}")
        else:
            scorer = on_engine
            for case in loaded.cases:
                scorer.check_case(case, f"{study}: case {quote(case.id)}")
    spots = [
        f"{case.id}: {spot}"
        for case in loaded.cases
        for spot in scorer.blind_spots(case) + scorer.traps(case)
    ]
    print(*spots, f"{loaded.name} is valid. Cases: {len(loaded.cases):,}; arms: {len(loaded.arms)}; "
          f"repeats: {loaded.repeats}; blind spots: {len(spots)}.", sep="\n")  # fmt: skip
    return int(bool(spots))


@command("schema", "STUDY")
def _schema(study: Path) -> None:
    """Print the JSON Schema that a study's answers must meet."""
    import json

    from flowassay.kinds.table import kind_of, load_study

    loaded = load_study(study)
    print(json.dumps(kind_of(loaded).scorer(loaded.settings).schema(), indent=1, ensure_ascii=False))


@command("pack", "RUN")
@argument("--out", "the folder for the copy", required=True, type=Path)
def _pack(run: Path, out: Path) -> None:
    """Copy a run's current data, with its trials compressed."""
    from flowassay.runs.packing import pack

    pack(run, out)

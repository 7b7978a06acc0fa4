"""The commands that read runs and call no model: report, index, upgrade, score, plan and compare."""

import argparse
from pathlib import Path
from typing import Any

from flowassay.cli.declaring import command


def add_commands(commands: Any) -> None:
    report = command(commands, "report", _report, "RUN")
    report.add_argument("--out", required=True, type=Path, help="the folder for index.html and tables/")
    report.add_argument("--metric", default="", help="the metric that the verdict leads with")
    report.add_argument(
        "--notebooks", type=Path, metavar="FOLDER", help="stages to add, or to run in place of ours"
    )
    report.add_argument("--force", action="store_true", help="write it even if nothing has changed")

    command(commands, "index", _index, "REPORTS")

    upgrade = command(commands, "upgrade", _upgrade)
    upgrade.add_argument(
        "dir", metavar="DIR", nargs="?", default=Path(), type=Path, help="the default is this folder"
    )

    score = command(commands, "score", _score, "RUN")
    score.add_argument("scorers", nargs="+", metavar="FILE.py:FUNCTION")
    score.add_argument("--remove", action="store_true", help="forget the scores of these functions")

    plan = command(commands, "plan", _plan, "RUN")
    plan.add_argument("--gain", required=True, type=float, metavar="POINTS", help="5 is from 70%% to 75%%")
    plan.add_argument("--metric", default="", help="the default is the run's headline")
    plan.add_argument("--arm", action="append", default=[], help="once or twice; the default is the two best")
    plan.add_argument("--power", type=float, default=0.8, help="how often the gain must be found (0.8)")
    plan.add_argument("--comparisons", type=int, default=1, help="how many pairs the study will test (1)")

    compare = command(commands, "compare", _compare, "OLD", "NEW")
    compare.add_argument("--metric", action="append", default=[], help="the default is every headline metric")
    compare.add_argument("--arm", action="append", default=[], metavar="NAME|OLD=NEW", help="only this arm")


def _report(options: argparse.Namespace) -> None:
    """Run the notebooks on a run and write the HTML report. No model is called."""
    from flowassay.report.writing import PAGE, write_report

    written = write_report(options.run, options.out, options.metric, options.notebooks, options.force)
    print(f"{options.out / PAGE}{'' if written else ' is up to date.'}")


def _index(options: argparse.Namespace) -> None:
    """Write a page that leads to the verdict of every report in a folder."""
    from flowassay.report.writing import write_index

    print(write_index(options.reports))


def _upgrade(options: argparse.Namespace) -> None:
    """Put today's notebooks in a workspace, and keep the old ones that you edited."""
    from flowassay.report.workspace import upgrade

    print(*upgrade(options.dir), sep="\n")


def _score(options: argparse.Namespace) -> int:
    """Add the values of your own scoring functions to a run."""
    from flowassay.inputs import usercode
    from flowassay.runs import userscores
    from flowassay.storage.store import open_run

    if options.remove:
        for name in options.scorers:
            userscores.remove_scores(options.run, name.rpartition(":")[2])
        return 0
    scorers = userscores.named_scorers(
        [usercode.load_function(each, Path(), "A scorer") for each in options.scorers]
    )
    failures, names = userscores.add_scores(options.run, scorers), {each.name for each in scorers}
    added = [
        name
        for name, owner in userscores.stored_metrics(open_run(options.run)).items()
        if owner.scorer in names
    ]
    print(f"Added to {options.run}: {', '.join(added) or 'nothing'}.", *failures, sep="\n")
    return int(bool(failures))


def _plan(options: argparse.Namespace) -> None:
    """From a pilot run, find the cases and repeats that would detect a gain, and their cost."""
    from flowassay.api import load

    print(
        load(options.run, options.metric).plan(options.gain, options.arm, options.power, options.comparisons)
    )


def _compare(options: argparse.Namespace) -> int:
    """Compare two runs of the same cases. Exit 1 if the new one is really worse."""
    from flowassay.analysis.regression import check_for_regression
    from flowassay.api import load
    from flowassay.present.statements import changes_statement

    found = check_for_regression(load(options.old), load(options.new), options.metric, options.arm)
    print(changes_statement(found))
    return int(found.regressed)

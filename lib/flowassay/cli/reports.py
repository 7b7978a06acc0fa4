"""The commands that read runs and call no model: report, index, upgrade, score, plan and compare."""

from pathlib import Path

from flowassay.cli.declaring import argument, command


@command("report", "RUN")
@argument("--out", "the folder for index.html and tables/", required=True, type=Path)
@argument("--metric", "the metric that the verdict leads with", default="")
@argument("--notebooks", "stages to add, or to run in place of ours", type=Path, metavar="FOLDER")
@argument("--force", "write it even if nothing has changed", action="store_true")
def _report(run: Path, out: Path, metric: str, notebooks: Path | None, force: bool) -> None:
    """Run the notebooks on a run and write the HTML report. No model is called."""
    from flowassay.report.writing import PAGE, write_report

    written = write_report(run, out, metric, notebooks, force)
    print(f"{out / PAGE}{'' if written else ' is up to date.'}")


@command("index", "REPORTS")
@argument(
    "--first", "a report's folder or a study to list first", action="append", default=[], metavar="NAME"
)
def _index(reports: Path, first: list[str]) -> None:
    """Write a page that leads to every report in a folder, and shows each study's arms over time."""
    from flowassay.report.index import write_index

    print(write_index(reports, first))


@command("upgrade")
@argument("dir", "the default is this folder", metavar="DIR", nargs="?", default=Path(), type=Path)
def _upgrade(dir: Path) -> None:
    """Put today's notebooks in a workspace, and keep the old ones that you edited."""
    from flowassay.report.workspace import upgrade

    print(*upgrade(dir), sep="\n")


@command("score", "RUN")
@argument("scorers", nargs="+", metavar="FILE.py:FUNCTION")
@argument("--remove", "forget the scores of these functions", action="store_true")
def _score(run: Path, scorers: list[str], remove: bool) -> int:
    """Add the values of your own scoring functions to a run."""
    from flowassay.inputs import usercode
    from flowassay.runs import userscores
    from flowassay.storage.store import open_run

    if remove:
        for name in scorers:
            userscores.remove_scores(run, name.rpartition(":")[2])
        return 0
    named = userscores.named_scorers([usercode.load_function(each, Path(), "A scorer") for each in scorers])
    failures, names = userscores.add_scores(run, named), {each.name for each in named}
    owners = userscores.stored_metrics(open_run(run))
    added = [name for name, owner in owners.items() if owner.scorer in names]
    print(f"Added to {run}: {', '.join(added) or 'nothing'}.", *failures, sep="\n")
    return int(bool(failures))


@command("plan", "RUN")
@argument(
    "--gain",
    "5 is from 70%% to 75%%, or 5 seconds saved on an answer; the default is to plan for the study's margin",
    type=float,
    metavar="POINTS",
)
@argument("--metric", "the default is the run's headline", default="")
@argument("--arm", "once or twice; the default is the two best", action="append", default=[])
@argument("--power", "how often the gain must be found (0.8)", type=float, default=0.8)
@argument("--comparisons", "how many pairs the study will test (1)", type=int, default=1)
@argument("--race", "also say what a race of all the arms is likely to take", action="store_true")
def _plan(
    run: Path, gain: float | None, metric: str, arm: list[str], power: float, comparisons: int, race: bool
) -> None:
    """From a pilot run, find the cases and repeats that would detect a gain, and their cost."""
    import warnings

    from flowassay.api import load

    warnings.filterwarnings("ignore", "The gain is in points")  # The plan itself says so.
    print(load(run, metric).plan(gain, arm, power, comparisons, race))


@command("compare", "OLD", "NEW")
@argument("--metric", "the default is every headline metric", action="append", default=[])
@argument("--arm", "only this arm", action="append", default=[], metavar="NAME|OLD=NEW")
def _compare(old: Path, new: Path, metric: list[str], arm: list[str]) -> int:
    """Compare two runs of the same cases. Exit 1 if the new one is really worse."""
    from flowassay.analysis.regression import check_for_regression
    from flowassay.api import load
    from flowassay.present.statements import changes_statement

    found = check_for_regression(load(old), load(new), metric, arm)
    print(changes_statement(found))
    return int(found.regressed)

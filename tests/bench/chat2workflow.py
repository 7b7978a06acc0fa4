"""What running Chat2Workflow's answers on Dify's engine adds to the static checks, against a real server's outcomes."""

import time

import msgspec
import pandas as pd

from bench.checks import OUTSIDE, verdict
from flowassay.errors import InputError
from flowassay.importers.logs.chat2workflow import read
from flowassay.kinds.workflow.samples import failures
from flowassay.kinds.workflow.scorer import Task, WorkflowScorer
from flowassay.platforms.rules import has_error
from flowassay.platforms.testing.suite import Suite

DEPLOYED = ("no output", "wrong output", "resolved")


def fails_its_runs(platform, case, trial):
    """Run an answer whatever the static checks say, which a study does not."""
    interface = msgspec.convert(case.expected, Task).interface
    suite = Suite(interface.tests, {}, platform.catalogue, platform.engine, complete=False)
    return has_error(list(failures(platform.check_answer(trial.output).workflow, suite, interface)))


def flags(checker, runner, case, trial):
    checked, ran = (scorer.assess(case, trial) for scorer in (checker, runner))
    by_checks, by_both = (not each.metrics["executable"] for each in (checked, ran))
    if by_both and not by_checks:
        print(
            f"Only the run flags {trial.arm}, {trial.case} ({trial.outcome}): {ran.findings[-1].message[:160]}"
        )
    alone = None
    if trial.outcome in DEPLOYED:
        alone = fails_its_runs(runner.platform, case, trial) if by_checks else by_both
    return {"answers": 1, "checks": by_checks, "checks and run": by_both, "run alone": alone}


def main():
    if not (OUTSIDE / "chat2workflow").is_dir():
        return print(f"Skipped: there is no folder {OUTSIDE / 'chat2workflow'}.")
    imported = read(OUTSIDE / "chat2workflow")
    cases, checker = {case.id: case for case in imported.cases}, WorkflowScorer(imported.settings)
    runner, trials = checker.on_engine(imported.cases), imported.trials
    try:
        runner.require()
    except InputError as problem:
        return print(f"Skipped: {problem}")
    start = time.perf_counter()
    table = pd.DataFrame([flags(checker, runner, cases[each.case], each) for each in trials], dtype="Int64")
    counts = table.groupby([each.outcome for each in trials]).sum(min_count=1)
    print(counts.to_string())
    caught, wrongly = counts["checks and run"][["no output", "resolved"]]
    targets = f"Target: at least 53, {verdict(caught >= 53)}. Aim: 57, {verdict(caught >= 57)}."
    print(f"With no output, {caught} flagged. {targets}")
    print(f"Resolved, {wrongly} flagged. Target: at most 4, {verdict(wrongly <= 4)}.")
    print(f"All {len(table)} answers took {time.perf_counter() - start:.0f} s.")

"""What running Chat2Workflow's answers on Dify's engine adds to the static checks, against a real server's outcomes."""

import time

import pandas as pd

from bench.checks import OUTSIDE, verdict
from flowassay.errors import InputError
from flowassay.importers.logs.chat2workflow import read
from flowassay.kinds.workflow.scorer import WorkflowScorer


def main():
    if not (OUTSIDE / "chat2workflow").is_dir():
        return print("Skipped: the outside data is not there.")
    imported = read(OUTSIDE / "chat2workflow")
    cases, checker = {case.id: case for case in imported.cases}, WorkflowScorer(imported.settings)
    runner = checker.on_engine(imported.cases)
    try:
        runner.require()
    except InputError as problem:
        return print(f"Skipped: {problem}")
    rows, start = [], time.perf_counter()
    for trial in imported.trials:
        checked, ran = (scorer.assess(cases[trial.case], trial) for scorer in (checker, runner))
        added = [each for each in ran.findings if each not in checked.findings]
        flags = [not each.metrics["executable"] for each in (checked, ran)]
        rows.append(
            (
                trial.outcome,
                trial.arm,
                trial.recorded["recorded_resolve"],
                1,
                *flags,
                bool(added) and not flags[1],
            )
        )
        if flags == [False, True]:
            print(f"Only the run flags {trial.arm}, {trial.case} ({trial.outcome}): {added[0].message[:160]}")
    counted = ["answers", "by the checks", "with the run", "warned of by the run"]
    table = pd.DataFrame(rows, columns=["outcome", "arm", "resolve", *counted])
    counts = table.groupby("outcome")[counted].sum()
    print(counts.to_string())
    missed, wrongly = counts["with the run"][["no output", "resolved"]]
    targets = f"Target: at least 53, {verdict(missed >= 53)}. Aim: 57, {verdict(missed >= 57)}."
    print(f"With no output, {missed} flagged. {targets}")
    print(f"Resolved, {wrongly} flagged. Target: at most 4, {verdict(wrongly <= 4)}.")
    rates = table.groupby("arm")[["with the run", "resolve"]].mean()
    print(f"Rank correlation with recorded_resolve: {-rates.corr('spearman').iloc[0, 1]:.2f}.")
    print(f"All {len(table)} answers took {time.perf_counter() - start:.0f} s.")

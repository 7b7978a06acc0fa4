"""Correcting a judge with people's labels: coverage, width, and false decisions under a biased judge."""

from concurrent.futures import ProcessPoolExecutor
from itertools import product

import pandas as pd
from scipy.stats import binom

from bench.inference import LEAST_COVERED, MOST_FALSE
from bench.intervals import OUTCOMES
from labelled import DESIGNS, JUDGES, METRICS, Setting, good_judge, real_ratings, simulate

SIZES = [(60, 12), (200, 30), (600, 100)]
STUDIES = 20


def measure(job):
    seed, (score, judge, design, (cases, labels)) = job
    found = simulate(Setting(score, judge, design, cases, labels), STUDIES, seed=seed)
    return {"score": score, "judge": judge, "design": design, "size": f"{labels} of {cases}"} | found


def widths():
    """Print the widths against the labels alone, and list what misses its target."""
    found = {f"r = 0.9, {kind}": (good_judge(kind, 400), 0.6) for kind in ("yes/no", "1 to 5", "unbounded")}
    if OUTCOMES.is_dir():
        found["HANNA, 30 labels"] = real_ratings(pd.read_csv(OUTCOMES / "hanna-coherence.csv"), 200), 1.05
    for name, (figures, most) in found.items():
        print(
            f"{name}: covers {figures['covered']:.1%}, at {figures['ours']:.3f} of the width of our interval on the "
            f"labels alone and {figures['student']:.3f} of Student's (target {most})."
        )
    return [
        name
        for name, (figures, most) in found.items()
        if figures["covered"] < LEAST_COVERED or max(figures["ours"], figures["student"]) > most
    ]


def main():
    missed = widths()
    with ProcessPoolExecutor() as pool:
        settings = pd.DataFrame(pool.map(measure, enumerate(product(METRICS, JUDGES, DESIGNS, SIZES))))
    print(f"{STUDIES * len(settings):,} studies of identical arms:")
    print(settings.mean(numeric_only=True).to_string(float_format="{:.1%}".format))
    for factor in ("score", "judge", "design", "size"):
        groups = settings.groupby(factor, sort=False)
        table, studies = groups.mean(numeric_only=True), STUDIES * groups.size()
        print(table.to_string(float_format="{:.1%}".format), end="\n\n")
        covered = table[["mean covered", "gap covered"]].min(axis=1)
        fails = table["ships"] > binom.isf(0.01, studies, MOST_FALSE) / studies
        fails |= (1 - covered > binom.isf(0.01, studies, 1 - LEAST_COVERED) / studies) | (table["agree"] < 1)
        missed += list(table.index[fails])
    if missed:
        raise SystemExit(f"Targets that are missed: {', '.join(missed)}")

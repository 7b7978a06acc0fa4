"""False decisions and interval coverage, in seeded studies with a known truth."""

from concurrent.futures import ProcessPoolExecutor
from itertools import product

import pandas as pd
from scipy.stats import binom

from simulation import DESIGNS, SCORES, Setting, simulate

# Cases, arms, and the studies of each truth. Large studies take long, so they get fewer.
SIZES = [(14, 2, 80), (40, 2, 80), (500, 2, 30), (100, 5, 20), (14, 20, 12), (500, 20, 2)]
MOST_FALSE, LEAST_COVERED = 0.05, 0.93
COVERED = ["mean covered", "zero covered", "gap covered"]
SHARES = ["false ship", "true ship", *COVERED]


def measure(job):
    seed, (score, design, (cases, arms, studies)) = job
    labels = {"score": score, "design": design, "size": f"{cases} cases, {arms} arms", "studies": studies}
    return labels | simulate(Setting(score, design, cases, arms), studies, seed)


def pooled(table, factor):
    """The shares over all the settings with each value of one factor."""
    studies = table.groupby(factor, sort=False)["studies"].sum()
    sums = table[SHARES].mul(table["studies"], axis=0).groupby(table[factor], sort=False).sum()
    return sums.div(studies, axis=0).assign(studies=studies).reset_index()


def beyond_error(table):
    """The rows that miss a target by more than rows exactly on target would, in 19 runs of 20."""
    chance, studies = 0.05 / (len(table) * (1 + len(COVERED))), table["studies"]
    missed = table["false ship"] > binom.isf(chance, studies, MOST_FALSE) / studies + 1e-9
    for name in COVERED:
        missed |= 1 - table[name] > binom.isf(chance, studies, 1 - LEAST_COVERED) / studies + 1e-9
    return table[missed]


def main():
    jobs = list(enumerate(product(SCORES, DESIGNS, SIZES)))
    with ProcessPoolExecutor() as pool:
        settings = pd.DataFrame(pool.map(measure, jobs))
    tables = [settings, *(pooled(settings, factor) for factor in ("score", "design", "size"))]
    for table in tables:
        print(table.to_string(index=False, float_format="{:.1%}".format), end="\n\n")
    missed = pd.concat(map(beyond_error, tables))
    print(
        f"{2 * settings['studies'].sum():,} studies. Rows that miss a target beyond simulation error: {len(missed)}"
    )
    if len(missed):
        raise SystemExit(missed.to_string(index=False))

"""False decisions and interval coverage, in seeded studies with a known truth."""

from concurrent.futures import ProcessPoolExecutor
from itertools import product
from math import sqrt

import pandas as pd
from scipy.stats import binom

from simulation import DESIGNS, SCORES, Setting, simulate

# Cases, arms, and the studies of each truth. Large studies take long, so they get fewer.
SIZES = [(14, 2, 150), (40, 2, 150), (500, 2, 60), (100, 5, 40), (14, 20, 25), (500, 20, 3)]
MOST_FALSE, LEAST_COVERED = 0.05, 0.93
COVERED = ["mean covered", "zero covered", "gap covered"]


def measure(job):
    seed, (score, design, (cases, arms, studies)) = job
    labels = {"score": score, "design": design, "size": f"{cases} cases, {arms} arms", "studies": studies}
    return labels | simulate(Setting(score, design, cases, arms), studies, seed)


def main():
    jobs = list(enumerate(product(SCORES, DESIGNS, SIZES)))
    with ProcessPoolExecutor() as pool:
        table = pd.DataFrame(pool.map(measure, jobs))
    shares = ["false ship", "true ship", *COVERED]
    print(table.to_string(index=False, float_format="{:.1%}".format))
    for factor in ("score", "design", "size"):
        sums = table[shares].mul(table["studies"], axis=0).groupby(table[factor], sort=False).sum()
        pooled = sums.div(table.groupby(factor)["studies"].sum(), axis=0).loc[sums.index]
        print("", pooled.to_string(float_format="{:.1%}".format), sep="\n")

    # Simulation error: what a setting exactly on target would pass once in twenty runs of all of them.
    chance = 0.05 / (len(table) * (1 + len(COVERED)))
    studies = table["studies"]
    missed = table["false ship"] > binom.isf(chance, studies, MOST_FALSE) / studies + 1e-9
    for name in COVERED:
        missed |= 1 - table[name] > binom.isf(chance, studies, 1 - LEAST_COVERED) / studies + 1e-9
    error = sqrt(MOST_FALSE * (1 - MOST_FALSE) / studies.max())
    print(
        f"\n{2 * studies.sum():,} studies in {len(table)} settings. At best a share is good to ±{2 * error:.1%}."
    )
    print(f"Settings beyond simulation error of the targets: {missed.sum()}")
    if missed.any():
        raise SystemExit(table[missed].to_string(index=False))

"""What a race saves on real outcomes, and how often it errs in seeded studies with a known truth."""

import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd

from races import TRUTHS, outcome

OUTCOMES = Path(__file__).parents[3] / "shared" / "data" / "outcomes"
TABLES = ["cruxeval-output", "mbpp-plus"]
ARMS, DRAWS, STUDIES = 8, 100, 50
MOST_CALLS, LEAST_KEPT, MOST_FALSE = 0.4, 0.99, 0.05
# The arms and cases of the studies in which no arm is better.
SIZES = [(2, 100), (8, 60)]


def drawn(job):
    table, seed = job
    random, values = (
        np.random.default_rng(seed),
        pd.read_csv(OUTCOMES / f"{table}.csv", index_col=0).to_numpy(),
    )
    values = values[random.permutation(len(values))][:, random.choice(values.shape[1], ARMS, replace=False)]
    return {"table": table, **outcome(values)}


def level(job):
    truth, (arms, cases), seed = job
    found = outcome(*TRUTHS[truth](np.random.default_rng(seed), cases, arms))
    return {"truth": truth, "arms": arms, "ship": found["ship"]}


def shown(table):
    print(table.to_string(float_format="{:.1%}".format), end="\n\n", flush=True)


def main():
    with ProcessPoolExecutor() as pool:
        is_met = True
        if OUTCOMES.is_dir():
            draws = pd.DataFrame(
                pool.map(drawn, [(table, seed) for table in TABLES for seed in range(DRAWS)])
            )
            shown(draws.groupby("table").mean())
            calls, kept = draws["calls"].mean(), draws["kept"].mean()
            print(
                f"{len(draws)} draws of {ARMS} arms took {calls:.1%} of the calls, and kept the best in {kept:.1%}.\n"
            )
            is_met = calls <= MOST_CALLS and kept >= LEAST_KEPT
        else:
            print("Skipped the real outcomes, which are not beside this checkout.\n")
        jobs = [(truth, size, seed) for truth in TRUTHS for size in SIZES for seed in range(STUDIES)]
        studies = pd.DataFrame(pool.map(level, jobs))
    shown(studies.pivot_table("ship", "truth", "arms"))
    print(f"{studies['ship'].mean():.1%} of {len(studies)} races among arms with equal means ended in ship.")
    sys.exit(not (is_met and studies["ship"].mean() <= MOST_FALSE))

"""The width of intervals on real ratings, and the arms that could be best in a real wide table."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import flowassay
from simulation import real_intervals

OUTCOMES = Path(__file__).parents[3] / "shared/data/outcomes"


def main():
    if not OUTCOMES.is_dir():
        print("Skipped: the tables of real outcomes are not beside this checkout.")
        return
    ratings = pd.read_csv(OUTCOMES / "hanna-coherence.csv")
    for column in ("people", "judge"):
        width, coverage = np.mean(real_intervals(ratings, column, 1000), axis=0)
        print(
            f"{column}: intervals are {width:.1f} points wide (target 16), and cover {coverage:.1%} (target 93%)."
        )
    with tempfile.TemporaryDirectory() as folder:
        tiers = flowassay.import_results(OUTCOMES / "mbpp-plus.csv", folder, wide=True).leaderboard()["tier"]
    print(f"mbpp-plus: {(tiers == 1).sum()} of {len(tiers)} arms could be best.")

"""A report on 50 arms and 30 metrics, against one on 2 arms and 1 metric, for each kind of score."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from bench.reports import flowassay, opening

CASES = 400
# Each turns a standard normal merit into a score.
KINDS = {
    "yes/no": lambda merit: (merit > -0.3).astype(int),
    "ratings of 1 to 5": lambda merit: np.clip(np.rint(3.3 + merit), 1, 5).astype(int),
    "ratings of 0 to 100": lambda merit: np.clip(np.rint(65 + 15 * merit), 0, 100).astype(int),
    "continuous": lambda merit: 1 / (1 + np.exp(-merit)),
}


def table_of(kind, arms, metrics, cases=CASES):
    """The arms' merits are spread so that some pairs plainly differ, some are level, and many are on the edge."""
    random = np.random.default_rng(0)
    case, arm = np.divmod(np.arange(cases * arms), arms)
    table = pd.DataFrame({"case": case, "arm": [f"arm-{each}" for each in arm]})
    table["scenario"] = [f"kind {each % 5}" for each in case]
    table["tokens"] = random.integers(200, 900, len(table))
    for metric in range(metrics):
        merit = random.normal(0, 0.6, cases)[case] + random.normal(0, 0.2, arms)[arm]
        table[f"score_{metric}"] = KINDS[kind](merit + random.normal(0, 0.8, len(table)))
    return table


def report(folder, kind, arms, metrics):
    """Seconds and megabytes for the first report on a new import, and its page."""
    folder = Path(tempfile.mkdtemp(dir=folder))
    table_of(kind, arms, metrics).to_csv(folder / "scores.csv", index=False)
    flowassay("import", folder / "scores.csv", "--format", "table", "--run", folder / "run")
    return *flowassay("report", folder / "run", "--out", folder / "out"), folder / "out/index.html"


def main():
    with tempfile.TemporaryDirectory() as folder:
        for kind in KINDS:
            (small, _, _), (wide, memory, page) = report(folder, kind, 2, 1), report(folder, kind, 50, 30)
            print(
                f"{kind}, on {CASES} cases: {wide:.1f} s for 50 arms and 30 metrics, {small:.1f} s for 2 arms and 1. "
                f"Ratio {wide / small:.1f} (target: at most 4).\n"
                f"  At most {memory:,.0f} MB. The page has {page.stat().st_size / 1e6:.1f} MB, {opening(page)}."
            )

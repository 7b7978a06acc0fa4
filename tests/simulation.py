"""Seeded studies with a known truth, taken from a table to a decision as a user's would be."""

import io
import tempfile
from contextlib import redirect_stderr
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import ndtri

import flowassay
from flowassay import analysis
from flowassay.records import Metric

# Each turns a standard normal value into a score.
SCORES = {
    "yes/no at 60%": lambda z: (z > ndtri(0.4)).astype(float),
    "yes/no at 95%": lambda z: (z > ndtri(0.05)).astype(float),
    "ratings of 1 to 5": lambda z: np.clip(np.round(3.6 + z), 1, 5),
    "rubric with failures": lambda z: np.where(z < ndtri(0.08), 0, np.clip(0.9 + 0.05 * z, 0, 1)).round(3),
}
DESIGNS = ["plain", "unequal repeats", "unequal clusters", "shared calls", "errors on hard cases", "all four"]
# What the last arm gains on the normal scale, where the arms are not identical.
GAIN = 0.5


@dataclass(frozen=True)
class Setting:
    score: str
    design: str
    cases: int
    arms: int

    def has(self, design):
        return self.design in (design, "all four")

    def true_mean(self, gain):
        return SCORES[self.score](ndtri((np.arange(20_000) + 0.5) / 20_000) + gain).mean()


def draw(setting, gain, random):
    """A table of results. Whatever the design, each trial's hidden value is standard normal, plus the gain."""
    cases = np.arange(setting.cases)
    cluster = cases
    if setting.has("unequal clusters"):
        # One cluster holds a third or three fifths of the cases, and the others one or two each.
        largest = int(setting.cases * random.choice([1 / 3, 3 / 5]))
        cluster = np.where(cases < largest, 0, cases // random.choice([1, 2]))
    difficulty = random.normal(size=setting.cases)[cluster]
    if not setting.has("unequal clusters") or random.random() < 0.5:
        difficulty = 0.6 * difficulty + 0.8 * random.normal(size=setting.cases)
    tables = []
    for arm in range(setting.arms):
        repeats = (10, 1, 3)[arm % 3] if setting.has("unequal repeats") else 1 + (setting.cases < 100)
        case, repeat = np.tile(cases, repeats), np.repeat(np.arange(repeats), setting.cases)
        table = pd.DataFrame(
            {"case": case, "cluster": cluster[case], "arm": f"arm {arm}", "repeat": repeat + 1}
        )
        quirk, noise = random.normal(size=setting.cases)[cluster][case], random.normal(size=len(case))
        hidden = 0.6 * difficulty[case] + 0.4 * quirk + np.sqrt(0.48) * noise
        if setting.has("shared calls"):
            # A call is right or wrong nearly as a whole.
            table["call"] = repeat * setting.cases + case // max(2, setting.cases // 12)
            hidden = 0.3 * hidden + np.sqrt(0.91) * random.normal(size=len(case))[table["call"]]
        table["score"] = SCORES[setting.score](hidden + gain * (arm == setting.arms - 1))
        if setting.has("errors on hard cases") and arm == 0:
            # Either the cases that are hard for every arm, or just the trials that would have gone badly.
            hardness = difficulty[case] if random.random() < 0.5 else hidden
            lost = (hardness < ndtri(0.25)) & (random.random(len(case)) < 0.8)
            table = table.assign(
                score=table["score"].mask(lost), error=np.where(lost, "RateLimitError: 429", "")
            )
        tables.append(table)
    return pd.concat(tables)


def study(setting, gain, random):
    """Whether the study ships an arm, and whether its intervals cover the first arm's mean and its gap to the last."""
    with tempfile.TemporaryDirectory() as folder, redirect_stderr(io.StringIO()):
        draw(setting, gain, random).to_csv(Path(folder, "results.csv"), index=False)
        run = flowassay.import_results(Path(folder, "results.csv"), Path(folder, "run"))
    first, last = setting.true_mean(0), setting.true_mean(gain)
    mean = run.leaderboard().set_index("arm").loc["arm 0"]
    low, high = run.compare("arm 0", f"arm {setting.arms - 1}").interval
    return (
        run.decide().decision == "ship",
        not (first < mean["low"] or first > mean["high"]),
        not (last - first < low or last - first > high),
    )


def simulate(setting, studies, seed=0):
    """Shares of studies: so many with identical arms, and as many in which the last arm is better."""
    random = np.random.default_rng(seed)
    identical, unequal = (
        np.mean([study(setting, gain, random) for _ in range(studies)], 0) for gain in (0, GAIN)
    )
    return {
        "false ship": identical[0],
        "true ship": unequal[0],
        "mean covered": (identical[1] + unequal[1]) / 2,
        "zero covered": identical[2],
        "gap covered": unequal[2],
    }


def real_intervals(ratings, column, samples):
    """For samples of 30 cases and two writers: the interval's width on a scale of 100, and whether it covers."""
    wide = (ratings.pivot(index="case", columns="arm", values=column) - 1) * 25
    random, found = np.random.default_rng(0), []
    for _ in range(samples):
        a, b = random.choice(wide.columns, 2, replace=False)
        drawn = wide[[a, b]].sample(30, random_state=random).stack().reset_index(name="value")
        scores = drawn.assign(metric="rating", repeat=1, source="imported", cluster=drawn["case"])
        row = analysis.comparisons(scores, [Metric("rating", maximum=100)], [(a, b)]).iloc[0]
        found.append((row["high"] - row["low"], row["low"] <= (wide[b] - wide[a]).mean() <= row["high"]))
    return found

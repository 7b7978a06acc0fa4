"""The text kind's agreement with GSM8K's grades, macro F1's coverage, and false gains from combining arms."""

import tempfile
from pathlib import Path

from texts import false_gains, gsm8k_agreement, macro_f1_coverage

GSM8K = Path(__file__).parents[3] / "shared/data/text/gsm8k-solutions.jsonl"
RUNS = 200


def main():
    if GSM8K.exists():
        with tempfile.TemporaryDirectory() as folder:
            agrees = gsm8k_agreement(GSM8K, Path(folder))
        print(f"GSM8K: {agrees.sum():,} of {len(agrees):,} grades agree ({agrees.mean():.2%}). Target: 99%.")
    for shape in [
        (2, 30, 0.9, 2.0),
        (4, 40, 0.8),
        (10, 200, 0.7, 1.5),
        (77, 154, 0.7),
        (77, 770, 0.8),
        (5, 1000, 0.8),
    ]:
        held, width = macro_f1_coverage(RUNS, *shape)
        print(
            f"Macro F1, {shape[0]} classes, {shape[1]} cases: covers {held:.1%}, width {width:.3f}. Target: 93%."
        )
    for shape in [{"arms": 2}, {"arms": 5}, {"arms": 2, "cases": 400, "size": 5, "repeats": 3}]:
        share, gain = false_gains(RUNS, **shape)
        print(
            f"Identical arms, {shape}: a gain in {share:.1%} of runs, mean {gain:+.3f}. Target: at most 2.5%."
        )

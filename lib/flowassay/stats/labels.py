"""Correcting one arm's judged scores with people's labels for a random sample of them (PPI++)."""

from dataclasses import dataclass
from math import sqrt

import numpy as np
from numpy.typing import NDArray

from flowassay.stats.intervals import Doubt, Floats, Scale, cluster_sums

# With labels in fewer clusters than this, their spread says too little about the judge's errors.
FEWEST_LABELS = 10
# A random sample's mean is this many standard errors from the whole's less than once in 100,000 times.
_NOT_RANDOM = 4.5


@dataclass(frozen=True)
class Judged:
    """An arm's answers that a judge scored. `people` is NaN where an answer has no label.

    `shares` are the answers' weights in the arm's mean. They add up to less than 1 if it has other scores too.
    """

    judge: Floats
    people: Floats
    cases: NDArray[np.intp]
    clusters: NDArray[np.intp]
    shares: Floats

    @property
    def labelled(self) -> NDArray[np.bool_]:
        return ~np.isnan(self.people)

    @property
    def problem(self) -> str:
        """Why the labels cannot stand for the other answers: "few", "not random", or "" if they can."""
        if self.labelled.all():
            return ""
        if len(np.unique(self.clusters[self.labelled])) < FEWEST_LABELS:
            return "few"
        every, sample = (
            np.divide(*cluster_sums(self.judge[rows], self.clusters[rows]))
            for rows in (slice(None), self.labelled)
        )
        error = max(every.std(), sample.std()) / sqrt(len(sample))
        return "not random" if abs(sample.mean() - every.mean()) > _NOT_RANDOM * error + 1e-9 else ""


def corrected(answers: Judged, ends: Scale, yes_no: bool) -> tuple[Floats, Doubt | None]:
    """Give each answer a value, such that their mean estimates people's mean and their spread gives its error.

    A value is people's label as a line predicts it from the judge's score. In a labelled case the line's miss
    is added, once for each case that this one stands for. The slope is the weight of PPI++: a useless judge gets
    0, which leaves the labels alone. Values can leave the scale, and differences between arms stay paired.
    The `Doubt` is what their spread does not show.
    """
    labelled = answers.labelled
    if labelled.all():
        return answers.people, None
    case = np.unique(answers.cases, return_inverse=True)[1]
    case_shares, case_labels = np.bincount(case, answers.shares), np.bincount(case, labelled)
    share = float(case_shares.sum())
    stands_for = share / case_shares[case_labels > 0].sum()
    weights = stands_for / share * (case_shares / np.maximum(case_labels, 1))[case[labelled]]
    people, judge = answers.people[labelled], answers.judge[labelled]
    level, centred = float(weights @ people), answers.judge - weights @ judge
    offset, spread = float(answers.shares @ centred) / share, float(weights @ centred[labelled] ** 2)
    slope = float(np.clip(weights @ (centred[labelled] * people) / spread, 0, 1)) if spread > 1e-12 else 0
    if abs(offset) > 1e-12:
        # The mean must stay on the scale.
        slope = min(slope, (ends[offset > 0] - level) / offset)
    line = level + slope * centred
    misses = people - line[labelled]
    case_misses = np.bincount(case[labelled], misses, len(case_labels)) / np.maximum(case_labels, 1)

    sums, _ = cluster_sums(weights * misses, answers.clusters[labelled])
    sizes, _ = cluster_sums(weights, answers.clusters[labelled])
    count, is_fitted = 1 / float(sizes @ sizes), 0 < slope < 1
    freedom = max(count - 1 - is_fitted, 1)
    seen = float(sums @ sums)
    # A line lies closer to the labels that it was fitted to than to the others, and its slope is uncertain.
    hidden = seen * (count / freedom - 1 + (offset**2 / spread if is_fitted else 0))
    hidden += _unseen(sums / sizes, level, ends, yes_no) / count**2
    hidden *= 1 - labelled.mean()
    doubt = Doubt(share**2 * hidden, share**2 * (seen + hidden), freedom, count / share)
    return line + stands_for * case_misses[case], doubt


def _unseen(misses: Floats, level: float, ends: Scale, yes_no: bool) -> float:
    """The squared size of the errors that a sample may lack, given each labelled cluster's mean miss.

    Where a few misses make up the spread, two more could be like the largest. Where all are small, two answers
    could still lie at the far end of the scale. Both allowances fade as the sample shows a spread of its own.
    """
    squares, far = misses**2, max(level - ends[0], ends[1] - level)
    carrying = float(squares.sum() ** 2 / (squares @ squares)) if squares.max() > 1e-18 else 0
    if yes_no:
        return 2 * (ends[1] - ends[0]) ** 2 / (1 + (carrying / 10) ** 3)
    like_the_largest = float(squares.max()) / (1 + (carrying / 4) ** 4)
    at_the_end = far**2 / (1 + (12 * sqrt(squares.mean()) / far) ** 4) if far else 0
    return 2 * max(like_the_largest, at_the_end)

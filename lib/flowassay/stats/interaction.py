"""Whether a paired effect is larger in one group of clusters than in the others."""

from math import nan

import numpy as np
from numpy.typing import ArrayLike

from flowassay.stats.intervals import Floats


def interaction_p(effects_in_group: ArrayLike, other_effects: ArrayLike, seed: int = 0) -> float:
    """Give the p-value for a difference between two groups of clusters' effects, or NaN if one has under two.

    It permutes Welch's statistic, which stays near its level when the groups' spreads differ.
    """
    from scipy.stats import permutation_test

    def welch(first: Floats, second: Floats, axis: int) -> Floats:
        variance = sum(each.var(axis=axis, ddof=1) / each.shape[axis] for each in (first, second))
        return np.abs(first.mean(axis=axis) - second.mean(axis=axis)) / np.sqrt(variance + 1e-12)

    groups = [np.asarray(each, float) for each in (effects_in_group, other_effects)]
    if min(map(len, groups)) < 2:
        return nan
    return float(
        permutation_test(groups, welch, alternative="greater", vectorized=True, batch=1000, rng=seed).pvalue
    )

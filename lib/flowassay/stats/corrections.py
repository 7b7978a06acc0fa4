"""Corrections for testing many pairs. Each gives the factor by which every p-value is multiplied."""

import numpy as np
from numpy.typing import ArrayLike

from flowassay.stats.intervals import Floats

SMALLEST_P = 1e-300


def _step_down(p_values: ArrayLike, families: Floats) -> Floats:
    """The smallest p-value meets the first family, and none ends up under one that was smaller."""
    p = np.maximum(np.asarray(p_values, float), SMALLEST_P)
    order = np.argsort(p, kind="stable")[: len(families)]
    factors = np.full(len(p), np.nan)
    factors[order] = np.maximum(np.maximum.accumulate(p[order] * families) / p[order], families)
    return factors


def holm_factors(p_values: ArrayLike) -> Floats:
    """Give Holm's factors. A comparison that could not be made is NaN, and is not counted."""
    made = np.count_nonzero(~np.isnan(np.asarray(p_values, float)))
    return _step_down(p_values, np.arange(made, 0, -1, dtype=float))


def leader_factors(p_values: ArrayLike) -> Floats:
    """Give the factors for the leader against each other arm.

    The data chose the leader, so the family is every pair of the arms that are still in. But each arm that
    is beaten leaves with all its pairs, where Holm's method would drop one. This is the model confidence set
    of Hansen, Lunde and Nason, with Bonferroni's bound.
    """
    still_in = np.arange(np.count_nonzero(~np.isnan(np.asarray(p_values, float))) + 1, 1, -1)
    return _step_down(p_values, still_in * (still_in - 1) / 2)


def holm(p_values: ArrayLike) -> Floats:
    """Adjust p-values by Holm's method. One that is NaN stays so, and is not counted.

    statsmodels gives the same, but runs the garbage collector on each call, which took most of a report's time.
    """
    return np.minimum(1, np.asarray(p_values, float) * holm_factors(p_values))

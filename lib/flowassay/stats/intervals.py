"""95% intervals for a mean over cases and for a paired difference, both clustered."""

from dataclasses import dataclass
from math import nan, sqrt

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import stdtrit

from flowassay.stats import ALPHA

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Interval:
    estimate: float
    low: float
    high: float


def cluster_sums(values: ArrayLike, clusters: ArrayLike) -> tuple[Floats, Floats]:
    """Each cluster's sum of values, and its number of cases."""
    _, index = np.unique(np.asarray(clusters), return_inverse=True)
    return np.bincount(index, np.asarray(values, float)).astype(float), np.bincount(index).astype(float)


def _quantile(clusters: int) -> float:
    return float(stdtrit(clusters - 1, 1 - ALPHA / 2))


def mean_interval(case_means: ArrayLike, clusters: ArrayLike, trials: int, top: float | None = 1) -> Interval:
    """Wilson's interval on an effective sample size (Korn and Graubard), or Student's if there is no `top`."""
    sums, sizes = cluster_sums(case_means, clusters)
    count, mean = len(sums), float(sums.sum() / sizes.sum())
    if count < 2:
        return Interval(mean, nan, nan) if top is None else Interval(mean, 0, top)
    variance = float(count / (count - 1) * ((sums - mean * sizes) ** 2).sum() / sizes.sum() ** 2)
    t = _quantile(count)
    if top is None:
        return Interval(mean, mean - t * sqrt(variance), mean + t * sqrt(variance))
    p, variance = min(max(mean / top, 0), 1), variance / top**2
    n = min(max(p * (1 - p) / variance, count), trials) if variance > 1e-18 else count
    centre = (p + t**2 / (2 * n)) / (1 + t**2 / n)
    half = t * sqrt(p * (1 - p) / n + t**2 / (4 * n**2)) / (1 + t**2 / n)
    return Interval(mean, min(mean, max(0, centre - half) * top), max(mean, min(1, centre + half) * top))


def difference_interval(differences: ArrayLike, clusters: ArrayLike, top: float | None = 1) -> Interval:
    """Student's interval after adding half a cluster at each extreme, as Agresti and Min do for pairs.

    The extremes are ±`top`, or the largest difference seen. They keep the interval honest when few
    clusters differ.
    """
    sums, sizes = cluster_sums(differences, clusters)
    count, estimate = len(sums), float(sums.sum() / sizes.sum())
    if count < 2:
        return Interval(estimate, nan, nan) if top is None else Interval(estimate, -top, top)
    extreme = float(np.abs(np.asarray(differences, float)).max()) if top is None else top
    typical = float(sizes.mean())
    weight = float(sizes.sum()) + typical
    centre = float(sums.sum()) / weight
    squares = float(((sums - centre * sizes) ** 2).sum()) + typical**2 * (extreme**2 + centre**2)
    half = _quantile(count) * sqrt(squares) / weight
    low, high = min(estimate, centre - half), max(estimate, centre + half)
    return (
        Interval(estimate, low, high) if top is None else Interval(estimate, max(low, -top), min(high, top))
    )


def ratio_interval(above: ArrayLike, below: ArrayLike, clusters: ArrayLike, seed: int = 0) -> Interval:
    """One total over another, such as cost over successes, with a percentile bootstrap of the clusters.

    On few clusters it is too narrow, so it describes a cost and never decides a comparison.
    """
    (tops, _), (bottoms, _) = cluster_sums(above, clusters), cluster_sums(below, clusters)
    estimate, random = float(tops.sum() / bottoms.sum()), np.random.default_rng(seed)
    if len(tops) < 2:
        return Interval(estimate, nan, nan)
    sums = np.array(
        [
            (tops[at].sum(), bottoms[at].sum())
            for _ in range(2000)
            for at in [random.integers(len(tops), size=len(tops))]
        ]
    )
    ratios = np.divide(sums[:, 0], sums[:, 1], out=np.full(len(sums), np.inf), where=sums[:, 1] > 0)
    low, high = np.quantile(ratios, [ALPHA / 2, 1 - ALPHA / 2], method="nearest")
    return Interval(estimate, min(float(low), estimate), max(float(high), estimate))

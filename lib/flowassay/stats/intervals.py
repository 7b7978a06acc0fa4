"""Clustered intervals for a mean over cases, a paired difference and a ratio."""

from dataclasses import dataclass
from math import inf, nan, sqrt

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import ndtri, stdtrit

from flowassay.stats import ALPHA

Floats = NDArray[np.float64]
Scale = tuple[float, float]


@dataclass(frozen=True)
class Interval:
    estimate: float
    low: float
    high: float


def cluster_sums(values: ArrayLike, clusters: ArrayLike) -> tuple[Floats, Floats]:
    """Sum each cluster's values, and count its cases."""
    _, index = np.unique(np.asarray(clusters), return_inverse=True)
    return np.bincount(index, np.asarray(values, float)).astype(float), np.bincount(index).astype(float)


def _variance_of_mean(sums: Floats, sizes: Floats) -> float:
    """The larger of two estimates, which are equal when the clusters are of one size.

    A large cluster pulls the mean towards itself and so hides its own spread. The first estimate corrects for
    that (Bell and McCaffrey), and the second takes that spread from all the clusters.
    """
    weights, means = sizes / sizes.sum(), sums / sizes
    own = ((weights * (means - weights @ means)) ** 2 / (1 - weights)).sum()
    return float(max(own, means.var(ddof=1) * (weights @ weights)))


def mean_interval(
    case_means: ArrayLike,
    clusters: ArrayLike,
    trials: int | None,
    scale: Scale | None = (0, 1),
    alpha: float = ALPHA,
) -> Interval:
    """Give Wilson's interval on an effective sample size (Korn and Graubard), or Student's with no `scale`.

    `trials` is the number of yes/no trials behind the means, and None for graded scores.
    """
    sums, sizes = cluster_sums(case_means, clusters)
    mean = float(sums.sum() / sizes.sum())
    if len(sums) < 2:
        return Interval(mean, *(scale or (nan, nan)))
    # Kish's count: clusters of unequal size are worth fewer of equal size.
    count = float(sizes.sum() ** 2 / (sizes @ sizes))
    variance, t = _variance_of_mean(sums, sizes), float(stdtrit(max(count - 1, 1), 1 - alpha / 2))
    if scale is None:
        # Such values are often skewed, as times and counts are, so allow for one more like the farthest.
        half = t * sqrt(variance + (np.abs(sums / sizes - mean).max() / count) ** 2)
        return Interval(mean, mean - half, mean + half)
    minimum, width = scale[0], scale[1] - scale[0]
    p, variance = min(max((mean - minimum) / width, 0), 1), variance / width**2
    # Clusters can sit close together until one fails outright, so allow for one at the far end of the scale.
    unseen = (max(p, 1 - p) / count) ** 2
    if trials is None:
        n = max(p * (1 - p) / (variance + unseen), count)
    else:
        n = min(max(p * (1 - p) / max(variance, unseen), count), trials)
    centre = (p + t**2 / (2 * n)) / (1 + t**2 / n)
    half = t * sqrt(p * (1 - p) / n + t**2 / (4 * n**2)) / (1 + t**2 / n)
    low, high = minimum + max(0, centre - half) * width, minimum + min(1, centre + half) * width
    return Interval(mean, min(mean, low), max(mean, high))


def difference_interval(sums: Floats, sizes: Floats, unseen: float, alpha: float = ALPHA) -> Interval:
    """Find the mean differences that the sign-flip test, in its normal approximation, would not reject.

    `sums` and `sizes` are the clusters'. `unseen` is the size of a difference that the sample may have missed:
    one cluster of it joins the spread, as in Agresti and Min's interval. On too few clusters there is no bound.
    """
    cases, z2 = float(sizes.sum()), float(ndtri(alpha / 2)) ** 2
    estimate = float(sums.sum()) / cases
    residuals, squares = sums - estimate * sizes, float(sizes @ sizes)
    spread = float(residuals @ residuals) + unseen**2 * squares / len(sizes)
    # The shifts d from the estimate with (d × cases)² ≤ z² × Σ (residual − d × size)².
    a, b = cases**2 - z2 * squares, z2 * float(residuals @ sizes)
    if a <= 0:
        return Interval(estimate, -inf, inf)
    root = sqrt(b**2 + a * z2 * spread)
    return Interval(estimate, estimate - (b + root) / a, estimate + (root - b) / a)


def ratio_interval(above: ArrayLike, below: ArrayLike, clusters: ArrayLike, seed: int = 0) -> Interval:
    """Divide one total by another, as cost by successes, with a percentile bootstrap of the clusters.

    On few clusters it is too narrow, so it describes a cost and never decides a comparison.
    """
    (tops, _), (bottoms, _) = cluster_sums(above, clusters), cluster_sums(below, clusters)
    estimate, random = float(tops.sum() / bottoms.sum()), np.random.default_rng(seed)
    if len(tops) < 2:
        return Interval(estimate, nan, nan)
    draws = (random.integers(len(tops), size=len(tops)) for _ in range(2000))
    sums = np.array([(tops[drawn].sum(), bottoms[drawn].sum()) for drawn in draws])
    ratios = np.divide(sums[:, 0], sums[:, 1], out=np.full(len(sums), np.inf), where=sums[:, 1] > 0)
    low, high = np.quantile(ratios, [ALPHA / 2, 1 - ALPHA / 2], method="nearest")
    return Interval(estimate, min(float(low), estimate), max(float(high), estimate))

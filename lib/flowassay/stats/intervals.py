"""Clustered intervals for a mean over cases, a paired difference and a ratio."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf, nan, sqrt

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import ndtri, stdtr, stdtrit

from flowassay.stats import ALPHA

Floats = NDArray[np.float64]
Scale = tuple[float, float]


@dataclass(frozen=True)
class Interval:
    estimate: float
    low: float
    high: float


@dataclass(frozen=True)
class Doubt:
    """What a mean owes to resting on a sample of labels, which is worth `count` clusters.

    `hidden` is the variance that the values' spread does not show. `variance` is all that comes from the sample,
    and has so many degrees of `freedom`.
    """

    hidden: float
    variance: float
    freedom: float
    count: float


def cluster_sums(values: ArrayLike, clusters: ArrayLike) -> tuple[Floats, Floats]:
    """Sum each cluster's values, and count its cases."""
    _, index = np.unique(np.asarray(clusters), return_inverse=True)
    return np.bincount(index, np.asarray(values, float)).astype(float), np.bincount(index).astype(float)


def _with_doubts(sums: Floats, sizes: Floats, doubts: Sequence[Doubt]) -> tuple[Floats, Floats]:
    """The variance of each column's mean, and its degrees of freedom. Those of a paired sample are not added up.

    The variance is the larger of two estimates, which are equal when the clusters are of one size. A large cluster
    pulls the mean towards itself and so hides its own spread. The first estimate corrects for that (Bell and
    McCaffrey), and the second takes that spread from all the clusters.
    """
    cases, present = sizes.sum(axis=0), sizes > 0
    weights, means = sizes / cases, sums / np.where(present, sizes, 1)
    own = ((weights * (means - sums.sum(axis=0) / cases)) ** 2 / (1 - weights)).sum(axis=0)
    shared = means.var(axis=0, ddof=1, where=present) * np.vecdot(weights.T, weights.T)
    variance = np.maximum(own, shared) + sum(each.hidden for each in doubts)
    freedom = np.maximum(cases**2 / np.vecdot(sizes.T, sizes.T) - 1, 1)
    if not doubts or not variance.all():
        return variance, freedom
    part = np.minimum(sum(each.variance for each in doubts) / variance, 1)
    fewest = min(each.freedom for each in doubts)
    # Satterthwaite's approximation.
    return variance, np.minimum(freedom, 1 / (part**2 / fewest + (1 - part) ** 2 / freedom))


def labelled_difference(
    sums: Floats, sizes: Floats, doubts: Sequence[Doubt], alpha: float = ALPHA
) -> tuple[Interval, float]:
    """Give Student's interval and p-value for a mean difference that rests on samples of labels."""
    estimate = float(sums.sum() / sizes.sum())
    if len(sums) < 2:
        return Interval(estimate, -inf, inf), 1
    variance, freedom = _with_doubts(sums, sizes, doubts)
    half = float(stdtrit(freedom, 1 - alpha / 2)) * sqrt(variance)
    p = 2 * float(stdtr(freedom, -abs(estimate) / sqrt(variance))) if variance else float(not estimate)
    return Interval(estimate, estimate - half, estimate + half), p


def mean_interval(
    case_means: ArrayLike,
    clusters: ArrayLike,
    trials: int | None,
    scale: Scale | None = (0, 1),
    alpha: float = ALPHA,
    doubts: Sequence[Doubt] = (),
) -> Interval:
    """Give Wilson's interval on an effective sample size (Korn and Graubard), or Student's with no `scale`.

    `trials` is the number of yes/no trials behind the means, and None for graded scores.
    """
    sums, sizes = cluster_sums(case_means, clusters)
    mean = float(sums.sum() / sizes.sum())
    low, high = mean_bounds(sums[:, None], sizes[:, None], trials, scale, alpha, doubts)
    return Interval(mean, float(low[0]), float(high[0]))


def mean_bounds(
    sums: Floats,
    sizes: Floats,
    trials: NDArray[np.intp] | int | None,
    scale: Scale | None,
    alpha: float,
    doubts: Sequence[Doubt] = (),
) -> Floats:
    """Give the two ends of `mean_interval` for each column of clusters' sums. One of size 0 is no part of it."""
    ends = np.tile(np.array(scale or (nan, nan), float)[:, None], sums.shape[1])
    if not (enough := np.count_nonzero(sizes, axis=0) > 1).all():
        if enough.any():
            own = trials if trials is None else np.broadcast_to(trials, enough.shape)[enough]
            ends[:, enough] = mean_bounds(sums[:, enough], sizes[:, enough], own, scale, alpha, doubts)
        return ends
    mean = sums.sum(axis=0) / sizes.sum(axis=0)
    # Kish's count: clusters of unequal size are worth fewer of equal size.
    count = sizes.sum(axis=0) ** 2 / np.vecdot(sizes.T, sizes.T)
    variance, freedom = _with_doubts(sums, sizes, doubts)
    t = stdtrit(freedom, 1 - alpha / 2)
    fewest = np.minimum(count, min((each.count for each in doubts), default=inf))
    if scale is None:
        # Such values are often skewed, as times and counts are, so allow for one more like the farthest.
        # A corrected value is as far out as all those that it stands for, so labels allow for their own.
        distances = np.abs(sums - mean * sizes) / np.maximum(sizes, 1)
        half = t * np.sqrt(variance + (distances.max(axis=0) * fewest / count**2) ** 2)
        return np.array([mean - half, mean + half])
    minimum, width = scale[0], scale[1] - scale[0]
    p, variance = np.clip((mean - minimum) / width, 0, 1), variance / width**2
    # Clusters can sit close together until one fails outright, so allow for one at the far end of the scale.
    unseen = (np.maximum(p, 1 - p) / count) ** 2
    if trials is None:
        n = np.maximum(p * (1 - p) / (variance + unseen), fewest)
    else:
        n = np.minimum(np.maximum(p * (1 - p) / np.maximum(variance, unseen), fewest), trials)
    low, high = minimum + np.clip(_wilson(p, n, t), 0, 1) * width
    return np.array([np.minimum(mean, low), np.maximum(mean, high)])


def _wilson(p: Floats, n: Floats, t: Floats | float) -> tuple[Floats, Floats]:
    """The ends of Wilson's interval for a share `p` of `n`, at the quantile `t`."""
    centre = (p + t**2 / (2 * n)) / (1 + t**2 / n)
    half = t * np.sqrt(p * (1 - p) / n + t**2 / (4 * n**2)) / (1 + t**2 / n)
    return centre - half, centre + half


def difference_interval(sums: Floats, sizes: Floats, unseen: float, alpha: float = ALPHA) -> Interval:
    """Find the mean differences that the sign-flip test, in its normal approximation, would not reject.

    `sums` and `sizes` are the clusters'. `unseen` is the size of a difference that the sample may have missed:
    one cluster of it joins the spread, as in Agresti and Min's interval. On too few clusters there is no bound.
    """
    low, high = difference_bounds(sums, sizes, unseen, alpha)
    return Interval(float(sums.sum() / sizes.sum()), float(low), float(high))


def unseen_difference(width: float, differing: NDArray[np.intp], crowding: Floats | float = 0) -> Floats:
    """Give the size of a difference in graded scores that a sample may have missed.

    It could be the whole `width` of their range where few clusters are `differing`. It is also large where scores
    crowd the top of their scale, since an outright failure is then rare and far below them. `crowding` is 0 for a
    mean in the middle of the scale, and 1 for one at its top.
    """
    return np.asarray(width * np.maximum(1 / np.sqrt(1 + (differing / 5) ** 3), np.maximum(crowding, 0) ** 2))


def difference_bounds(
    sums: Floats, sizes: Floats, unseen: Floats | float, alpha: Floats | float
) -> tuple[Floats, Floats]:
    """Give the ends of `difference_interval` for each column. A cluster of size 0 is no part of its column."""
    cases, z2 = sizes.sum(axis=0), ndtri(alpha / 2) ** 2
    estimate = sums.sum(axis=0) / cases
    residuals, squares = sums - estimate * sizes, np.vecdot(sizes.T, sizes.T)
    spread = np.vecdot(residuals.T, residuals.T) + unseen**2 * squares / np.count_nonzero(sizes, axis=0)
    # The shifts d from the estimate with (d × cases)² ≤ z² × Σ (residual − d × size)².
    a, b = cases**2 - z2 * squares, z2 * np.vecdot(residuals.T, sizes.T)
    is_bounded, a = a > 0, np.where(a > 0, a, 1)
    root = np.where(is_bounded, np.sqrt(b**2 + a * z2 * spread), inf)
    own, count = residuals / np.maximum(sizes, 1), cases**2 / squares
    below, above = (
        _room_for_rare((sizes * np.maximum(side * own, 0) ** 2).sum(axis=0) / cases, unseen, count, z2)
        for side in (-1, 1)
    )
    return estimate - np.maximum((b + root) / a, below), estimate + np.maximum((root - b) / a, above)


def _room_for_rare(mean_square: Floats, size: Floats | float, count: Floats, z2: Floats | float) -> Floats:
    """How far a mean could lie to one side, if what the sample has on that side were rare differences of this `size`.

    The spread of a few rare differences says little about how common they are, so their share gets Wilson's bound.
    """
    share = np.minimum(mean_square / np.maximum(np.square(size), 1e-300), 1)
    _, most = _wilson(share, count, np.sqrt(z2))
    return np.asarray(size * (most - share))


def slope_interval(x: ArrayLike, y: ArrayLike, clusters: ArrayLike) -> Interval | None:
    """Fit y = slope × x to centred values, with a jackknife of the clusters. None if few have a spread in x."""
    x, y = np.asarray(x, float), np.asarray(y, float)
    (products, _), (squares, _) = cluster_sums(x * y, clusters), cluster_sums(x * x, clusters)
    if np.count_nonzero(squares > 1e-12) < 5:
        return None
    slope, without = products.sum() / squares.sum(), (products.sum() - products) / (squares.sum() - squares)
    half = stdtrit(len(squares) - 1, 1 - ALPHA / 2) * sqrt((len(squares) - 1) * without.var())
    return Interval(float(slope), float(slope - half), float(slope + half))


def ratio_interval(above: ArrayLike, below: ArrayLike, clusters: ArrayLike) -> Interval:
    """Divide one total by another, as cost by successes, with a percentile bootstrap of the clusters.

    On few clusters it is too narrow, so it describes a cost and never decides a comparison.
    """
    (tops, _), (bottoms, _) = cluster_sums(above, clusters), cluster_sums(below, clusters)
    estimate, random = float(tops.sum() / bottoms.sum()), np.random.default_rng(0)
    if len(tops) < 2:
        return Interval(estimate, nan, nan)
    draws = (random.integers(len(tops), size=len(tops)) for _ in range(2000))
    sums = np.array([(tops[drawn].sum(), bottoms[drawn].sum()) for drawn in draws])
    ratios = np.divide(sums[:, 0], sums[:, 1], out=np.full(len(sums), np.inf), where=sums[:, 1] > 0)
    low, high = np.quantile(ratios, [ALPHA / 2, 1 - ALPHA / 2], method="nearest")
    return Interval(estimate, min(float(low), estimate), max(float(high), estimate))

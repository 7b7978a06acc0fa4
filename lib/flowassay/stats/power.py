"""How often a study of a given size would find a given gain, or show an arm within a margin, simulated from a pilot."""

from dataclasses import dataclass
from math import sqrt

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr

from flowassay.stats import ALPHA
from flowassay.stats.intervals import Floats, difference_bounds, unseen_difference
from flowassay.stats.paired import sign_flip_p

STUDIES = 1_000
MOST_CLUSTERS = 20_000
_MOST_TESTED_EXACTLY = 16
_DRAWN_AT_ONCE = 50_000


@dataclass(frozen=True)
class Pilot:
    """For each case: its cluster, the two arms' means, and the variance between one arm's repeats.

    Means are turned so that higher is better. Those of a yes/no metric are rates.
    """

    clusters: ArrayLike
    first: Floats
    second: Floats
    noise: Floats
    repeats: float
    yes_no: bool


@dataclass(frozen=True)
class Truth:
    """A truth in which the second arm is better by the gain: each case's true means, and the noise about them."""

    clusters: Floats
    first: Floats
    second: Floats
    noise: Floats | None


@dataclass(frozen=True)
class Margin:
    """A loss that an interval must rule out. `width` and `crowding` are as `unseen_difference` takes them."""

    size: float
    width: float
    crowding: float


def truth_with(pilot: Pilot, gain: float) -> Truth:
    """Shrink the pilot's differences between the arms by the part that is noise, and move them to average `gain`.

    The shrinking keeps the variance of a case's difference as it was in the pilot, at the pilot's repeats.
    """
    clusters = np.unique(np.asarray(pilot.clusters), return_inverse=True)[1].astype(float)
    seen = pilot.second - pilot.first
    variance, repeats = float(seen.var()), pilot.repeats
    if not pilot.yes_no:
        real = 1 - 2 * pilot.noise.mean() / repeats / variance if variance else 0
        second = pilot.first + gain + sqrt(max(real, 0)) * (seen - seen.mean())
        return Truth(clusters, pilot.first, second, pilot.noise)
    middle = (pilot.first + pilot.second) / 2
    chance = 2 * float((middle * (1 - middle)).mean()) / repeats
    real = (1 - chance / variance) / (1 - 0.5 / repeats) if variance else 0
    half = sqrt(min(max(real, 0), 1)) * (seen - seen.mean()) / 2
    first, second = np.clip(middle - half, 0, 1), np.clip(middle + half, 0, 1)
    # The two move apart, each by a share of the room that it has, so any gain below 1 can be reached.
    if gain < (lead := float((second - first).mean())):
        share = (lead - gain) / (1 + lead)
        return Truth(clusters, first + share * (1 - first), second * (1 - share), None)
    share = (gain - lead) / (1 - lead)
    return Truth(clusters, first * (1 - share), second + share * (1 - second), None)


def power(
    truth: Truth,
    clusters: int,
    repeats: int,
    alpha: float = ALPHA,
    seed: int = 0,
    margin: Margin | None = None,
) -> float:
    """Give the share of simulated studies in which the sign-flip test finds the second arm better.

    With a `margin`, it is the share whose interval shows that the second arm loses less than that.
    """
    random, members = np.random.default_rng(seed), truth.clusters.astype(int)
    # Many noisy copies of each pilot cluster, which the studies then draw from.
    shape = max(1, 200_000 // len(members)), len(members)
    if truth.noise is None:
        passes = [random.binomial(repeats, rates, shape) for rates in (truth.first, truth.second)]
        differences = (passes[1] - passes[0]).astype(float)
    else:
        differences = random.normal(truth.second - truth.first, np.sqrt(2 * truth.noise / repeats), shape)
    totals = np.bincount(
        (np.arange(shape[0])[:, None] * (members.max() + 1) + members).ravel(), differences.ravel()
    )
    pool, step = totals.astype(float), float(truth.noise is None)
    batches = np.array_split(np.arange(STUDIES), min(STUDIES, 1 + STUDIES * clusters // _DRAWN_AT_ONCE))
    draws = (random.choice(len(pool), (len(each), clusters)) for each in batches)
    if not margin:
        return sum(_finding(pool[drawn], alpha, step) for drawn in draws) / STUDIES
    sizes, within = np.tile(np.bincount(members), shape[0]).astype(float), 0
    for drawn in draws:
        sums = pool[drawn.T] / (repeats if step else 1)
        unseen = (
            1
            if step
            else unseen_difference(margin.width, (np.abs(sums) > 1e-12).sum(axis=0), margin.crowding)
        )
        within += int((difference_bounds(sums, sizes[drawn.T], unseen, alpha)[0] > -margin.size).sum())
    return within / STUDIES


def _finding(studies: Floats, alpha: float, step: float) -> int:
    """Count the rows that show the gain. With many differences the test is close to normal, which is far quicker."""
    studies = studies[studies.sum(axis=1) > 0]
    few = np.count_nonzero(studies, axis=1) <= _MOST_TESTED_EXACTLY
    p = 2 * ndtr((step - studies.sum(axis=1)) / np.sqrt(np.vecdot(studies, studies)))
    p[few] = [sign_flip_p(sums) for sums in studies[few]]
    return int((p < alpha).sum())


def clusters_for(
    truth: Truth, repeats: int, wanted: float, alpha: float = ALPHA, margin: Margin | None = None
) -> tuple[int, float] | None:
    """Find the fewest clusters, to within 3%, with the wanted power, and that power. None past MOST_CLUSTERS."""
    too_few, enough = 5, 24
    while (reached := power(truth, enough, repeats, alpha, margin=margin)) < wanted:
        if enough == MOST_CLUSTERS:
            return None
        too_few, enough = enough, min(3 * enough, MOST_CLUSTERS)
    while enough - too_few > max(1, 0.03 * enough):
        middle = (too_few + enough) // 2
        if (found := power(truth, middle, repeats, alpha, margin=margin)) >= wanted:
            enough, reached = middle, found
        else:
            too_few = middle
    return enough, reached

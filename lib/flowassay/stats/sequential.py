"""Evidence that is looked at as it comes in: when to look, what the looks cost, and a test that holds early on."""

from collections.abc import Callable
from math import exp, log, sqrt

import numpy as np
from scipy.special import ndtr, ndtri, owens_t

from flowassay.stats.intervals import Floats

GROWTH = 1.3
# In clusters. Next to nothing can be shown on fewer, and a smaller step would keep a run waiting for its looks.
FIRST_LOOK, LEAST_STEP = 15, 10
LEAST_SHARE = 1 / 30
# Looks overlap less at a stricter level, and this many standard errors suit about 30 pairs.
_STRICT = 4


def planned_looks(clusters: int) -> list[int]:
    """Give the number of clusters at each look. The last is all of them."""
    looks = [clusters]
    while (size := min(round(looks[0] / GROWTH), looks[0] - LEAST_STEP)) >= max(
        FIRST_LOOK, LEAST_SHARE * clusters
    ):
        looks.insert(0, size)
    return looks


def looks_factor(looks: list[int]) -> float:
    """Give the factor by which a p-value is multiplied, so that it holds at all these looks together.

    This is Hunter's bound: Bonferroni's, less the chance of an error that the look before had made already.
    """
    correlations = np.sqrt(np.divide(looks[:-1], looks[1:]))
    anew = 2 * owens_t(_STRICT, np.sqrt((1 - correlations) / (1 + correlations))) / ndtr(-_STRICT)
    return 1 + float(anew.sum())


# The number of looks stops growing long before this size.
MOST_LOOKS_FACTOR = looks_factor(planned_looks(10_000))


class LeastMean:
    """How low the mean over cases could be, by Gaffke's test in its saddlepoint approximation.

    The clusters have these `sums` and `sizes`. They get random weights, together with one that was not seen: of
    the `heaviest` size, with every case at the `floor`. So it needs no symmetry, and an arm that fails seldom but
    badly cannot win on the few cases of an early look. On yes/no differences it is the exact sign test.
    """

    def __init__(self, sums: Floats, sizes: Floats, floor: float, heaviest: float) -> None:
        mean, size = sums.sum() / sizes.sum(), sizes.mean()
        values = mean + (sums - mean * sizes) / size
        self._floor = floor
        self._unseen = min(mean + (floor - mean) * max(heaviest, sizes.max()) / size, values.min())
        self._above, self._counts = np.unique(np.append(values - self._unseen, 0), return_counts=True)
        self._total = len(sums) + 1
        spread = sqrt(self._counts @ (self._above - self._counts @ self._above / self._total) ** 2)
        self._tilts = (log(spread) - 60, log(4 * spread)) if spread > 1e-12 * abs(floor) else None

    def _tilted(self, tilt: float) -> tuple[Floats, float]:
        """Shift weight towards the low values. Gives each value's loss of weight, and the mean that results."""
        shifted = self._above + exp(tilt)
        harmonic = self._total / (self._counts @ (1 / shifted))
        return shifted / harmonic, self._unseen + harmonic - exp(tilt)

    def _score(self, tilt: float) -> float:
        """The normal score against that mean (Barndorff-Nielsen's r*)."""
        ratios = self._tilted(tilt)[0]
        root = sqrt(2 * self._counts @ np.log(ratios))
        return root + log(sqrt(self._counts @ (1 - 1 / ratios) ** 2) / root) / root

    def _tilt_where(self, rising: Callable[[float], float]) -> float:
        from scipy.optimize import brentq

        assert self._tilts
        most, least = self._tilts
        if rising(least) <= 0:
            return least
        return most if rising(most) >= 0 else float(brentq(rising, most, least, xtol=1e-7))

    def p(self, mean: float) -> float:
        """Give the one-sided p-value against a true mean this low. One that is far from small is given as 1."""
        if not self._tilts:
            return 1
        tilt = self._tilt_where(lambda tilt: self._tilted(tilt)[1] - mean)
        return 1 if tilt == self._tilts[1] else float(ndtr(-self._score(tilt)))

    def bound(self, alpha: float) -> float:
        """Give the mean whose one-sided p-value is `alpha`."""
        if not self._tilts:
            return self._floor
        score = -float(ndtri(alpha))
        return max(self._floor, self._tilted(self._tilt_where(lambda tilt: score - self._score(tilt)))[1])

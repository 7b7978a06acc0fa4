"""Paired tests: the sign-flip test, exact McNemar, and what a study could have found."""

from collections import Counter
from collections.abc import Callable
from fractions import Fraction
from functools import lru_cache
from math import floor, lcm, log, log2, sqrt

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import gammaln, ndtr

from flowassay.stats import ALPHA
from flowassay.stats.intervals import Floats

DRAWS = 20_000
_DRAWS_AT_ONCE, _ENOUGH_HITS = 2_000, 500
_MOST_ENUMERATED = 18
_LONGEST_LATTICE = 200_000


PairedTest = Callable[[Floats], float]


def sign_flip_p(differences: ArrayLike) -> float:
    """Give the two-sided p-value of Fisher's randomization test, for each cluster's difference between two arms.

    It is exact where that can be computed, and otherwise from seeded draws. With one yes/no trial in each cluster
    it equals McNemar's exact test.
    """
    differences = np.asarray(differences, float)
    differences = differences[np.abs(differences) > 1e-12]
    # The test ignores the order and the overall sign, and a report asks for each pair more than once.
    return _tested(np.sort(differences if differences.sum() >= 0 else -differences).tobytes())


def least_p(differing: int) -> float:
    """Give the p-value if so many clusters differ, and all favour one side."""
    return min(1.0, 2 * 0.5**differing)


@lru_cache(maxsize=2048)
def _tested(packed: bytes) -> float:
    differences = np.frombuffer(packed)
    if not len(differences):
        return 1.0
    if (steps := _on_lattice(differences)) is not None:
        return _convolved(steps)
    sizes = np.sort(np.abs(differences))
    observed = abs(differences.sum()) - 1e-9 * sizes.sum()
    if len(sizes) > _MOST_ENUMERATED:
        return max(least_p(len(sizes)), _drawn(sizes, observed))
    sums = np.zeros(1)
    for size in sizes:
        sums = np.concatenate([sums + size, sums - size])
    return float((np.abs(sums) >= observed).mean())


def _drawn(sizes: Floats, observed: float) -> float:
    """Estimate the chance of a sum as large as the one observed, stopping early if it is plainly common."""
    # Draws cannot show a p-value under 1 / DRAWS, which many arms need. Bentkus and Dzindzalieva's bound can.
    bound = 2 * 3.18 * float(ndtr(-observed / sqrt(sizes @ sizes)))
    if bound < 1 / DRAWS:
        return bound
    generator, hits, draws = np.random.default_rng(0), 0, 0
    while draws < DRAWS and hits < _ENOUGH_HITS:
        hits += int((np.abs(_random_sums(sizes, generator)) >= observed).sum())
        draws += _DRAWS_AT_ONCE
    return min(bound, (hits + 1) / (draws + 1))


def _on_lattice(differences: Floats) -> list[int] | None:
    """The differences as small whole multiples of one unit, if they are."""
    denominator, total = 1, np.abs(differences).sum()
    for size in np.unique(np.abs(differences).round(12)):
        if abs(size * denominator - round(size * denominator)) > 1e-9:
            denominator = lcm(denominator, Fraction(size).limit_denominator(1000).denominator)
        if denominator * max(total, 1) > _LONGEST_LATTICE:
            return None
    scaled = differences * denominator
    if not np.allclose(scaled, scaled.round(), rtol=1e-9, atol=0):
        return None
    return scaled.round().astype(int).tolist()


def _convolved(steps: list[int]) -> float:
    """Twice the chance that the steps on the lighter side sum to as little as they do."""
    lighter = min(sum(step for step in steps if step > 0), -sum(step for step in steps if step < 0))
    chances = np.zeros(lighter + 1)
    chances[0] = 1
    for size, count in Counter(map(abs, steps)).items():
        if count > _MOST_ENUMERATED:
            # So many steps of one size add a binomial number of them.
            taken = np.arange(min(count, lighter // size) + 1)
            ways = gammaln(count + 1) - gammaln(taken + 1) - gammaln(count - taken + 1)
            binomial = np.exp(ways - count * log(2))
            for start in range(min(size, len(chances))):
                chances[start::size] = np.convolve(chances[start::size], binomial)[
                    : len(chances[start::size])
                ]
            continue
        for _ in range(count):
            chances[size:] += chances[: max(0, len(chances) - size)]
            chances *= 0.5
    return min(1.0, 2 * float(chances.sum()))


def _random_sums(sizes: Floats, generator: np.random.Generator) -> Floats:
    """One random byte signs eight differences at once, through a table of their 256 sums."""
    signs = 1 - 2.0 * np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1)
    sums = np.zeros(_DRAWS_AT_ONCE)
    for eight in np.pad(sizes, (0, -len(sizes) % 8)).reshape(-1, 8):
        sums += (signs @ eight)[generator.integers(256, size=_DRAWS_AT_ONCE, dtype=np.uint8)]
    return sums


def mcnemar_p(only_a: int, only_b: int) -> float:
    """Give McNemar's exact p-value for the two counts of discordant pairs."""
    from statsmodels.stats.contingency_tables import mcnemar

    return float(mcnemar([[0, only_a], [only_b, 0]], exact=True).pvalue)


def least_shift(sums: Floats, sizes: Floats, alpha: float) -> float:
    """Find the mean difference nearest to zero that the sign-flip test does not reject, but not zero itself."""
    rejected, accepted = 0.0, float(sums.sum() / sizes.sum())
    for _ in range(7):
        middle = (rejected + accepted) / 2
        if sign_flip_p(sums - middle * sizes) < alpha:
            rejected = middle
        else:
            accepted = middle
    return rejected or accepted / 2


def differences_needed(comparisons: float = 1, alpha: float = ALPHA) -> int:
    """Count the clusters that must differ, all one way, to be significant among so many comparisons."""
    return floor(log2(2 * comparisons / alpha)) + 1

"""Paired tests: the sign-flip test, exact McNemar, Holm's correction, and what a study could have found."""

from collections import Counter
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from math import ceil, floor, lcm, log, log2

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import gammaln

from flowassay.stats import ALPHA
from flowassay.stats.intervals import Floats

DRAWS = 20_000
_MOST_ENUMERATED = 18
_LONGEST_LATTICE = 200_000


@dataclass(frozen=True)
class SignFlip:
    """`min_p` is the p-value had all the `differing` clusters favoured one side."""

    p: float
    min_p: float
    differing: int
    exact: bool = True


def sign_flip(cluster_differences: ArrayLike, seed: int = 0) -> SignFlip:
    """Fisher's two-sided randomization test. With one yes/no trial a cluster it is exact McNemar."""
    differences = np.asarray(cluster_differences, float)
    differences = differences[np.abs(differences) > 1e-12]
    # The test ignores the order and the overall sign, and a report asks for each pair many times.
    return _tested(np.sort(differences if differences.sum() >= 0 else -differences).tobytes(), seed)


@lru_cache(maxsize=2048)
def _tested(packed: bytes, seed: int) -> SignFlip:
    differences = np.frombuffer(packed)
    count = len(differences)
    min_p = min(1.0, 2 * 0.5**count)
    if not count:
        return SignFlip(1.0, 1.0, 0)
    if (steps := _on_lattice(differences)) is not None:
        return SignFlip(_convolved(steps), min_p, count)
    sizes = np.sort(np.abs(differences))
    observed = abs(differences.sum()) - 1e-9 * sizes.sum()
    if count <= _MOST_ENUMERATED:
        sums = np.zeros(1)
        for size in sizes:
            sums = np.concatenate([sums + size, sums - size])
        return SignFlip(float((np.abs(sums) >= observed).mean()), min_p, count)
    hits = int((np.abs(_random_sums(sizes, seed)) >= observed).sum())
    return SignFlip(max(min_p, (hits + 1) / (DRAWS + 1)), min_p, count, exact=False)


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


def _random_sums(sizes: Floats, seed: int) -> Floats:
    """One random byte signs eight differences at once, through a table of their 256 sums."""
    signs = 1 - 2.0 * np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1)
    generator, sums = np.random.default_rng(seed), np.zeros(DRAWS)
    for eight in np.pad(sizes, (0, -len(sizes) % 8)).reshape(-1, 8):
        sums += (signs @ eight)[generator.integers(256, size=DRAWS, dtype=np.uint8)]
    return sums


def mcnemar_p(only_a: int, only_b: int) -> float:
    from statsmodels.stats.contingency_tables import mcnemar

    return float(mcnemar([[0, only_a], [only_b, 0]], exact=True).pvalue)


def holm(p_values: ArrayLike) -> Floats:
    """Holm's adjusted p-values. A comparison that could not be made stays NaN and is not counted.

    statsmodels gives the same, but runs the garbage collector on each call, which took most of a report's time.
    """
    adjusted = np.array(p_values, float)
    order = np.argsort(adjusted)[: np.count_nonzero(~np.isnan(adjusted))]
    adjusted[order] = np.minimum(1, np.maximum.accumulate(adjusted[order] * np.arange(len(order), 0, -1)))
    return adjusted


def differences_needed(comparisons: int = 1) -> int:
    """The fewest clusters that must differ, all one way, to be significant among so many comparisons."""
    return floor(log2(2 * comparisons / ALPHA)) + 1


def clusters_needed(clusters: int, differing: int, comparisons: int = 1) -> int | None:
    """How many clusters would give that many differences, at the rate seen. None if none differed."""
    return ceil(clusters * differences_needed(comparisons) / differing) if differing else None

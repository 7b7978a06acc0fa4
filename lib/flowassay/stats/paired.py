"""Paired tests: the sign-flip test, exact McNemar, and what a study could have found."""

from collections.abc import Callable
from functools import lru_cache
from math import floor, log, log2, sqrt

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import gammaln, ndtr

from flowassay.stats import ALPHA
from flowassay.stats.intervals import Floats
from flowassay.stats.tails import tail_of_sizes, tail_of_steps

DRAWS = 20_000
# Chosen by simulation: less lets skewed costs through, and more loses real savings.
_RUNAWAY = 4
_DRAWS_AT_ONCE, _ENOUGH_HITS = 2_000, 500
_MOST_ENUMERATED = 18
_MOST_CONVOLVED = 100
_LONGEST_LATTICE = 200_000
_FACTORS = np.arange(2.0, 1001)
_FEW_SIZES = 32
_EIGHT_SIGNS = 1 - 2.0 * np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1)

PairedTest = Callable[[Floats], float]


def sign_flip_p(differences: ArrayLike) -> float:
    """Give the two-sided p-value of Fisher's randomization test, for each cluster's difference between two arms.

    It is exact for few differences, and for those that are multiples of one unit, as counts and ratings are.
    Otherwise it is at least as close as 20,000 draws, and the same each time. With one yes/no trial in each cluster
    it equals McNemar's exact test.
    """
    differences = np.asarray(differences, float)
    differences = differences[np.abs(differences) > 1e-12]
    sizes = np.sort(np.abs(differences))
    if not len(sizes):
        return 1.0
    lead, total = abs(float(differences.sum())), float(sizes.sum())
    if denominator := _denominator(sizes, total):
        steps = np.rint(sizes * denominator).astype(np.intp)
        return _on_lattice(*_tally(steps), round(lead * denominator))
    observed = lead - 1e-9 * total
    if len(sizes) <= _MOST_ENUMERATED:
        sums = np.zeros(1)
        for size in sizes:
            sums = np.concatenate([sums + size, sums - size])
        return float((np.abs(sums) >= observed).mean())
    # Draws cannot show a p-value under 1 / DRAWS, which many arms need. Bentkus and Dzindzalieva's bound can.
    p = 2 * 3.18 * float(ndtr(-observed / sqrt(sizes @ sizes)))
    if p >= 1 / DRAWS:
        tail = tail_of_sizes(sizes, observed)
        p = min(p, _drawn(sizes, observed) if tail is None else 2 * tail + 1 / DRAWS, 1)
    return max(least_p(len(sizes)), p)


def runaway(sums: Floats, sizes: Floats) -> tuple[Floats, Floats]:
    """Make up a cluster for each column that goes against its mean difference, and give its sum and its size.

    It is the further from the mean, the further the clusters reach against it than for it. So differences that
    are not lopsided lose nothing by it.
    """
    mean, size = sums.sum(axis=0) / sizes.sum(axis=0), sizes.sum(axis=0) / np.count_nonzero(sizes, axis=0)
    against = np.sign(mean) * (mean * sizes - sums)
    lopsided = np.maximum(against.max(axis=0) + against.min(axis=0), 0)
    return mean * size - _RUNAWAY * np.sign(mean) * lopsided, size


def least_p(differing: int) -> float:
    """Give the p-value if so many clusters differ, and all favour one side."""
    return min(1.0, 2 * 0.5**differing)


def _tally(ordered: NDArray) -> tuple[NDArray, NDArray[np.intp]]:
    """The distinct values and their counts, without the sorting of `np.unique`."""
    edges = np.concatenate([[True], ordered[1:] != ordered[:-1], [True]]).nonzero()[0]
    return ordered[edges[:-1]], edges[1:] - edges[:-1]


def _denominator(sizes: Floats, total: float) -> int | None:
    """The number that makes these sizes into whole ones with a small total, if there is one."""
    denominator = 1
    while denominator * max(total, 1) <= _LONGEST_LATTICE:
        scaled = sizes * denominator
        if (whole := _is_whole(scaled)).all():
            return denominator
        if not (mending := _is_whole(scaled[whole.argmin()] * _FACTORS)).any():
            break
        denominator *= int(_FACTORS[mending.argmax()])
    return None


def _is_whole(sizes: Floats) -> NDArray[np.bool_]:
    # A large number is close to a whole one in proportion, whatever it is.
    return np.abs(sizes - np.rint(sizes)) <= 1e-9 * np.minimum(sizes, 100)


def _on_lattice(steps: NDArray[np.intp], counts: NDArray[np.intp], lead: int) -> float:
    unit = int(np.gcd.reduce(steps))
    steps, lead = steps // unit, round(lead / unit)
    tail = tail_of_steps(steps, counts, lead) if counts.sum() > _MOST_CONVOLVED else None
    if tail is None:
        tail = _convolved(tuple(steps.tolist()), tuple(counts.tolist()), (int(steps @ counts) - lead) // 2)
    return min(1.0, 2 * tail)


@lru_cache(maxsize=2048)
def _convolved(steps: tuple[int, ...], counts: tuple[int, ...], lighter: int) -> float:
    """The chance that the steps on one side sum to no more than those on the `lighter` side do."""
    chances = np.zeros(lighter + 1)
    chances[0] = 1
    for size, count in zip(steps, counts, strict=True):
        if count > max(_MOST_ENUMERATED, size):
            # So many steps of one size add a binomial number of them.
            taken = np.arange(min(count, lighter // size) + 1)
            ways = gammaln(count + 1) - gammaln(taken + 1) - gammaln(count - taken + 1)
            binomial = np.exp(ways - count * log(2))
            for start in range(min(size, len(chances))):
                own = chances[start::size]
                own[:] = np.convolve(own, binomial)[: len(own)]
            continue
        for _ in range(count):
            chances[size:] += chances[: max(0, len(chances) - size)]
        chances *= 0.5**count
    return float(chances.sum())


def _drawn(sizes: Floats, observed: float) -> float:
    """Estimate the chance of a sum as large as the one observed, stopping early if it is plainly common."""
    distinct, counts = _tally(sizes)
    if len(distinct) <= min(_FEW_SIZES, len(sizes) // 8):
        sums = distinct @ _net_signs(tuple(counts.tolist()))
        return (int((np.abs(sums) >= observed).sum()) + 1) / (DRAWS + 1)
    generator, hits, draws = np.random.default_rng(0), 0, 0
    # One random byte signs eight differences at once, through a table of their 256 sums.
    tables = np.pad(sizes, (0, -len(sizes) % 8)).reshape(-1, 8) @ _EIGHT_SIGNS.T
    while draws < DRAWS and hits < _ENOUGH_HITS:
        sums = np.zeros(_DRAWS_AT_ONCE)
        for table in tables:
            sums += table.take(generator.bit_generator.random_raw(_DRAWS_AT_ONCE // 8).view(np.uint8))
        hits, draws = hits + int((np.abs(sums) >= observed).sum()), draws + _DRAWS_AT_ONCE
    return (hits + 1) / (draws + 1)


@lru_cache(maxsize=4)
def _net_signs(counts: tuple[int, ...]) -> Floats:
    """Draws of the sum of so many random signs, with a row for each count. `least_shift` asks for them often."""
    generator, sums = np.random.default_rng(0).bit_generator, np.zeros((len(counts), DRAWS))
    for row, count in zip(sums, counts, strict=True):
        for left in range(count, 0, -64):
            row += np.bitwise_count(generator.random_raw(DRAWS) >> max(0, 64 - left))
    return 2 * sums - np.array(counts)[:, None]


def mcnemar_p(only_a: int, only_b: int) -> float:
    """Give McNemar's exact p-value for the two counts of discordant pairs."""
    return sign_flip_p(np.repeat([-1, 1], [only_a, only_b]))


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

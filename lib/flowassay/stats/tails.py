"""The tail of a sum of many sizes with random signs, by inverting its moment generating function.

The inversion integral runs through the saddlepoint, so a tiny chance is as precise as a large one. With many sizes
the integrand dies out within about twenty points, however many sums there are to count.
"""

from math import ceil, exp, log, log2, pi, sqrt

import numpy as np
from numpy.typing import NDArray

from flowassay.stats.intervals import Floats

# The integral is cut off where its integrand is under e to the minus this.
_EXACT, _CLOSE = 27, 9
_MOST_POINTS = 400
_BINS_IN_A_TYPICAL_SIZE = 64
# In standard deviations. The trapezoid rule confuses sums that are a period apart, and the tilt fades those.
_PERIOD, _LEAST_TILT = 12, 3


def tail_of_steps(steps: NDArray[np.intp], counts: NDArray[np.intp], observed: int) -> float | None:
    """Give the chance of a sum of at least `observed`, to nine digits, with `counts` of each of the whole `steps`.

    It is None where the sums are too lumpy for this method.
    """
    return _inverted(steps, steps.astype(float), counts, observed - 1, is_whole=True)


def tail_of_sizes(sizes: Floats, observed: float) -> float | None:
    """Give the same chance for any sizes, to about three digits. Sizes that are nearly alike are taken together."""
    unit = sqrt(sizes @ sizes / len(sizes)) / _BINS_IN_A_TYPICAL_SIZE
    scaled = sizes / unit
    bins = np.rint(scaled).astype(np.intp)
    counts = np.bincount(bins)
    steps = counts.nonzero()[0]
    typical = np.sqrt(np.bincount(bins, scaled * scaled)[steps] / counts[steps])
    return _inverted(steps, typical, counts[steps], observed / unit, is_whole=False)


def _inverted(
    steps: NDArray[np.intp], sizes: Floats, counts: NDArray[np.intp], edge: float, is_whole: bool
) -> float | None:
    masses = counts * sizes
    deviation = sqrt(masses @ sizes)
    tilt, depth = max(edge / deviation, _LEAST_TILT) / deviation, _EXACT if is_whole else _CLOSE
    while True:
        # Newton's method, which nears the saddlepoint from below.
        leans = np.tanh(tilt * sizes)
        weights = counts * (1 - leans * leans)
        if weights.sum() < 2 * depth:
            return None
        variance, short = weights @ (sizes * sizes), edge - masses @ leans
        if short < sqrt(variance):
            break
        tilt += short / variance
    spacing = 2 * pi / (_PERIOD * deviation)
    reach = _last_frequency(steps, weights, variance, depth)
    if reach is None or reach > _MOST_POINTS * spacing:
        return None
    frequencies = spacing * np.arange(ceil(reach / spacing))
    angles = frequencies[:, None] * sizes
    real, imaginary = np.cos(angles), np.sin(angles) * leans
    moduli = np.log(real * real + imaginary * imaginary + 1e-300) @ counts / 2
    phases = np.arctan2(imaginary, real) @ counts - frequencies * edge
    points = tilt + 1j * frequencies
    terms = (np.exp(moduli + 1j * phases) / (np.sinh(points) if is_whole else points)).real
    height = counts @ (np.logaddexp(tilt * sizes, -tilt * sizes) - log(2)) - tilt * edge
    return exp(height) * spacing / pi * float(terms.sum() - terms[0] / 2)


def _last_frequency(steps: NDArray[np.intp], weights: Floats, variance: float, depth: float) -> float | None:
    """The frequency past which the integrand stays under exp(−depth), if there is one.

    It is at most exp(−Σ weight × sin²(frequency × step) / 2). One Fourier transform gives that sum on a grid so
    fine that it cannot dip by more than 2 between two points.
    """
    length = 2 ** max(4, ceil(log2(variance) / 2))
    waves = np.fft.rfft(np.bincount(steps % length, weights, length)).real
    last = int((waves[0] - waves < 4 * (depth + 2)).nonzero()[0][-1])
    return None if last >= len(waves) - 2 else (last + 1) * pi / length

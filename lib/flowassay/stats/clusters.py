"""Joining groups of cases that are not independent."""

import numpy as np
from numpy.typing import NDArray


def joined(first: NDArray[np.intp], second: NDArray[np.intp]) -> NDArray[np.intp]:
    """Number the groups in which two items are together if either list gives them the same number."""
    if np.array_equal(first, second):
        return first
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    others = second + first.max() + 1
    links = coo_array((np.ones(len(first)), (first, others)), shape=(others.max() + 1,) * 2)
    return connected_components(links, directed=False)[1][first]

"""Groups of cases that are not independent."""

import numpy as np
from numpy.typing import NDArray


class Clusters:
    """Sums by cluster, for arrays that have a row for each case. `labels` gives each case's cluster."""

    def __init__(self, labels: NDArray[np.intp]) -> None:
        self._order = np.argsort(labels, kind="stable")
        self._starts = np.flatnonzero(np.diff(labels[self._order], prepend=-1))

    def sums(self, values: NDArray, among: NDArray[np.bool_]) -> tuple[NDArray, NDArray]:
        """Sum each cluster's values `among` those marked, and count them, in each column."""
        sums, sizes = values if among.all() else np.where(among, values, 0), among.astype(float)
        if len(self._starts) < len(self._order):
            sums, sizes = (
                np.add.reduceat(each.T[:, self._order], self._starts, 1).T for each in (sums, sizes)
            )
        return sums, sizes


def joined(first: NDArray[np.intp], second: NDArray[np.intp]) -> NDArray[np.intp]:
    """Number the groups in which two items are together if either list gives them the same number."""
    if np.array_equal(first, second):
        return first
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    others = second + first.max() + 1
    links = coo_array((np.ones(len(first)), (first, others)), shape=(others.max() + 1,) * 2)
    return connected_components(links, directed=False)[1][first]

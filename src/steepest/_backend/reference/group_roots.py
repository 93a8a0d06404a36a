"""The rows of each group, reduced to at most n + 1 rows that have the same cross-products."""

import numpy as np

from steepest._backend.matrix import Array, Numbers, View
from steepest._backend.reference.groups import GroupRuns, of_like_length, stacked


@np.errstate(all="ignore")
def group_roots(
    X: View, Y: Numbers, weights: Array | None, groups: GroupRuns, centred: bool
) -> tuple[Numbers, Array, Array, Array, Array]:
    """(bounds, root, root_weights, shift, offset), by a QR of each group's weighted [X Y].

    Group i has the rows root[bounds[i] : bounds[i + 1]]. They have its X'[X Y] and the diagonal of
    its Y'Y. If `centred`, those are about the mean, shift + offset, and m rows leave at most m - 1.
    A constant column is then exactly zero. Otherwise the last three arrays are empty.

    X is a plain `View`. No weight is zero, and no group that is to be centred is empty.
    """
    n, p, lengths = X.cols, X.cols + Y[:1].size, np.diff(groups.bounds)
    sizes = np.minimum(lengths - centred, n + 1)
    bounds, count = np.append(0, sizes.cumsum()), len(lengths) * centred
    root, root_weights = np.empty((bounds[-1], p)), np.empty(count)
    shift, offset = np.empty((count, p)), np.empty((count, p))
    for chosen in of_like_length(lengths, p) if X.rows else ():
        Z, w = stacked(X, Y, weights, groups, chosen)
        if centred:
            shift[chosen] = np.take_along_axis(Z, w.argmax(axis=2, keepdims=True), axis=2)[..., 0]
            Z = np.concatenate([np.ones(w.shape), Z - shift[chosen, :, None]], axis=1)
        R = _reduced((Z * np.sqrt(w)).swapaxes(1, 2), n + centred)
        if centred:  # the first row is ±√weight [1, mean - shift]
            root_weights[chosen], offset[chosen] = np.abs(R[:, 0, 0]), R[:, 0, 1:] / R[:, 0, :1]
            R = R[:, 1:, 1:]
        places = np.arange(R.shape[1])
        is_real = places < sizes[chosen, None]
        root[(bounds[chosen, None] + places)[is_real]] = R[is_real]
    return bounds, root, root_weights, shift, offset


def _reduced(A: Array, pivots: int) -> Array:
    """Q'A for a Q that spans the first columns, and then a row of the norms outside that span."""
    if A.shape[2] - pivots == 1:
        return np.linalg.qr(A, mode="r")
    Q, R = np.linalg.qr(A[..., :pivots])
    explained = Q.swapaxes(1, 2) @ A[..., pivots:]
    outside = np.zeros((len(A), 1, A.shape[2]))
    outside[:, 0, pivots:] = np.hypot.reduce(A[..., pivots:] - Q @ explained, axis=1)
    return np.concatenate([np.concatenate([R, explained], axis=2), outside], axis=1)

"""The rows of each group, reduced to at most n + 1 rows that have the same cross-products."""

import math
from typing import NamedTuple

import numpy as np

from steepest._backend.double_double import two_sum
from steepest._backend.matrix import Array, Numbers, View
from steepest._backend.reference.groups import GroupRuns, of_like_length, stacked


class GroupRoots(NamedTuple):
    """As `group_roots` describes them."""

    bounds: Numbers
    root: Array
    root_weights: Array
    shift: Array
    offset: Array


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
    n, p, lengths = X.cols, X.cols + math.prod(Y.shape[1:]), np.diff(groups.bounds)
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


@np.errstate(all="ignore")
def merge_roots(
    features: int, a: GroupRoots, in_a: Numbers, b: GroupRoots, in_b: Numbers
) -> tuple[Numbers, Array, Array, Array, Array]:
    """The centred `GroupRoots` of the rows of both.

    Group i joins the groups in_a[i] of a and in_b[i] of b, where one of the two may be -1 for none.
    Its root is that of their rows and of a *drift*, the weighted distance between their means.
    """
    weight_a, weight_b = at_places(a.root_weights, in_a), at_places(b.root_weights, in_b)
    total = np.hypot(weight_a, weight_b)
    lighter, heavier = np.minimum(weight_a, weight_b), np.maximum(weight_a, weight_b)
    from_a = (weight_a >= weight_b)[:, None]  # the step from the heavier mean rounds least
    shift = np.where(from_a, a.shift[in_a], b.shift[in_b])
    offset = np.where(from_a, a.offset[in_a], b.offset[in_b])
    shared = np.flatnonzero((in_a >= 0) & (in_b >= 0))
    i, j = in_a[shared], in_b[shared]
    gap = (b.shift[j] - a.shift[i]) + (b.offset[j] - a.offset[i])
    offset[shared] += np.square(lighter / total)[shared, None] * np.where(from_a[shared], gap, -gap)
    drift = (lighter * (heavier / total))[shared, None] * gap

    rows = np.concatenate([a.root, b.root, drift])
    owners = np.concatenate([_owners(a.bounds, in_a), _owners(b.bounds, in_b), shared])
    order = owners.argsort(kind="stable")
    groups = GroupRuns(np.searchsorted(owners[order], np.arange(len(total) + 1)), order)
    X, Y = View.of(rows[:, :features]), rows[:, features:]
    bounds, root, *_ = group_roots(X, Y, None, groups, False)
    return bounds, root, total, *two_sum(shift, offset)


def at_places(values: Numbers, places: Numbers) -> Numbers:
    """Zero where the place is -1."""
    return np.append(values, 0).take(places)


def _owners(bounds: Numbers, places: Numbers) -> Numbers:
    """The merged group of each row of a root."""
    present, merged = np.flatnonzero(places >= 0), np.empty(len(bounds) - 1, np.int64)
    merged[places[present]] = present
    return merged.repeat(np.diff(bounds))


def _reduced(A: Array, pivots: int) -> Array:
    """Q'A for a Q that spans the first columns, and then a row of the norms outside that span."""
    if A.shape[2] - pivots == 1:
        return np.asarray(np.linalg.qr(A, mode="r"))
    Q, R = np.linalg.qr(A[..., :pivots])
    explained = Q.swapaxes(1, 2) @ A[..., pivots:]
    outside = np.zeros((len(A), 1, A.shape[2]))
    outside[:, 0, pivots:] = np.hypot.reduce(A[..., pivots:] - Q @ explained, axis=1)
    return np.concatenate([np.concatenate([R, explained], axis=2), outside], axis=1)

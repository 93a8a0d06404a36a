"""The sums of the scores of a `WithinMatrix`, from its entries and its levels.

Whitening each row would take features² products. Here the sums are taken first and then whitened.
"""

from collections.abc import Sequence

import numpy as np

from steepest._backend import Array, Numbers, backend
from steepest._backend.reference.scores import ScoreSums, WhitenedFit
from steepest._backend.within_matrix import WithinMatrix, keeps_digits, level_table
from steepest._inference.clusters import Coded
from steepest._inference.outer_products import sum_of_products
from steepest._solvers import tolerances
from steepest._solvers.algebra import can_multiply, product

# With fewer features, whitening a row takes less time than listing its entries for each sum.
FEWEST_FEATURES = 160
_RUN_SUMS, _RUN_ROWS = 1 << 18, 1 << 15  # of the clusters at a time, and of their rows


def sums_suffice(
    fit: WhitenedFit, X: WithinMatrix, weights: Array | None, power: int | None
) -> bool:
    """Whether `sums_by_entries` is quicker than whitening the rows, and as accurate."""
    levels = sum(len(values) for _, values in X.effects)
    if X.cols < FEWEST_FEATURES or 4 * levels > X.rows or power or not fit.size:
        return False
    # The effects take at least a row's share of the weight from its leverage, so no row is lone.
    least_share = 1 / X.rows if weights is None else weights.min() / weights.sum()
    if least_share <= 2 * fit.leverage_error or not can_multiply(fit.raw_norms):
        return False
    norms = fit.raw_norms[: X.cols]
    vif = np.einsum("rj,rj->j", fit.whitening, fit.whitening) * norms**2
    if vif.max() > (tolerances.CHOLESKY_VIF if power is None else tolerances.SPARSE_SCORES_VIF):
        return False
    used = fit.whitening.any(axis=0) | fit.slopes.any(axis=0)
    sound = keeps_digits(X.squares_of_effects(weights), norms**2) | ~used
    return bool(sound[X.raw.stored_features()[X.raw.dense.cols :]].all())


def sums_by_entries(
    fit: WhitenedFit,
    X: WithinMatrix,
    Y: Numbers,
    weights: Array | None,
    power: int | None,
    clusters: Sequence[Coded],
) -> tuple[ScoreSums, tuple[Array, ...]]:
    """What `add_scores` finds, but with each way's meats in place of its sums by cluster."""
    n, k, T = X.cols, len(fit.unit), fit.whitening.T
    e = (Y - _fitted(X, fit.slopes)) / fit.unit
    cross, sums, squares = _products(X, np.hstack([e, Y / fit.unit]), weights)
    of_targets = product(cross[:, n:].T, T)
    factors = np.ascontiguousarray(e.T if weights is None else e.T * weights)
    meat = np.zeros((0 if power is None else k, fit.size, fit.size))
    for target, each in enumerate(factors[: len(meat)]):
        squared = each * each * (clusters[-1][0] < 0 if clusters else 1)
        if squared.any():
            meat[target] = product(T.T, product(_products(X, e[:, :1], squared)[0][:, :n], T))
    found = ScoreSums(
        centred=np.append(sums[:n], sums[n + k :] * fit.unit),
        leverage=np.einsum("jr,jr->", product(cross[:, :n], T), T)[None],
        lone_rows=np.zeros(1),
        squares=squares[:k],
        gradient=of_targets[:k],
        g=of_targets[k:],
        meat=meat,
        by_cluster=(),
    )
    return found, tuple(_cluster_meats(X, T, codes, factors) for codes, _ in clusters)


def _fitted(X: WithinMatrix, slopes: Array) -> Array:
    """The dense columns lose their effects first, since those may be far larger."""
    dense, zeros = X.dense_features(), np.zeros(len(slopes))
    of_blocks = slopes.copy()
    of_blocks[:, dense] = 0
    fitted = backend().predict(X, of_blocks, zeros)[0]
    if len(dense):
        fitted += backend().predict(X.select(dense).written(), slopes.take(dense, 1), zeros)[0]
    return fitted


def _products(X: WithinMatrix, Y: Array, weights: Array | None) -> tuple[Array, Array, Array]:
    """About zero: X'W[X Y], the column sums of W[X Y], and the diagonal of Y'WY."""
    weight, shift, offset, cross, corner = backend().cross_products(X, Y, weights)
    mean, n = shift + offset, X.cols
    cross += weight * np.outer(mean[:n], mean)
    return cross, weight * mean, corner + weight * mean[n:] ** 2


def _cluster_meats(X: WithinMatrix, T: Array, codes: Numbers, factors: Array) -> Array:
    """(k, q, q): Σ s s', for each cluster's s = T' Σ factor x. A row with the code -1 has none."""
    meats = np.zeros((len(factors), T.shape[1], T.shape[1]))
    bounds, order = backend().group_rows(np.ascontiguousarray(codes, np.int32))
    order = np.arange(X.rows) if order is None else order
    bounds = bounds[int(codes[order[0]] < 0) :]
    step = max(X.cols, _RUN_SUMS // X.cols)
    for first in range(0, len(bounds) - 1, step):
        ends = bounds[first : first + step + 1]
        rows, owners = order[ends[0] : ends[-1]], np.repeat(np.arange(len(ends) - 1), np.diff(ends))
        for meat, each in zip(meats, factors, strict=True):
            sums = np.zeros((len(ends) - 1, X.cols))
            for begin in range(0, len(rows), _RUN_ROWS):
                run, own = rows[begin : begin + _RUN_ROWS], owners[begin : begin + _RUN_ROWS]
                sums[own[0] : own[-1] + 1] += _sums(X.take_rows(run), own - own[0], each[run])
            meat += sum_of_products(product(sums, T))
    return meats


def _sums(X: WithinMatrix, owners: Numbers, factors: Array) -> Array:
    """Σ factor x for each owner. They rise from zero."""
    from scipy.sparse import csr_array

    count = int(owners[-1]) + 1
    sums = level_table(X.raw, owners, count, factors)
    for codes, values in X.effects:
        sums -= csr_array((factors, (owners, codes)), (count, len(values))) @ values
    if len(dense := X.dense_features()):
        members = csr_array((factors, (owners, np.arange(X.rows))), (count, X.rows))
        sums[:, dense] = members @ X.select(dense).block()
    return sums

"""Exact least squares: factor the Gram, then refine against the data if that gains digits."""

import numpy as np

from steepest._backend import Array
from steepest._inputs.dataset import Dataset
from steepest._solvers.algebra import check_range
from steepest._solvers.direct.cholesky import by_cholesky
from steepest._solvers.direct.qr import by_qr
from steepest._solvers.direct.seminormal import Factor, IterativeRefinement
from steepest._solvers.gram import Gram
from steepest._solvers.gram_passes import cholesky_qr2
from steepest._solvers.options import SolverOptions
from steepest._solvers.result import Solution
from steepest._solvers.roots import root_by_residuals
from steepest._solvers.tolerances import (
    CHEAP_PASS,
    CHOLESKY_VIF,
    CHOLESKY_VIF_WHEN_CHEAP,
    LARGEST_NORM,
    REFINE_INVERSE_CONDITION,
    SMALLEST_NORM,
)


def solve(gram: Gram, options: SolverOptions, data: Dataset | None = None) -> Solution:
    """Without `data`, as for a stream, the answer is as good as the Gram."""
    if not gram.features:
        return _fit_the_mean(gram, options)
    mean, norms = gram.shift + gram.offset, gram.norms()
    cheap = gram.rows * gram.features <= CHEAP_PASS
    factor = None
    if not gram.is_root:
        factor = by_cholesky(
            gram, mean, options, CHOLESKY_VIF_WHEN_CHEAP if cheap else CHOLESKY_VIF
        )
    elif norms.max() > LARGEST_NORM or norms[norms < SMALLEST_NORM].any():
        data = None  # products of such data would leave float64's range
    if factor is None and data is not None and not cheap:
        # Refinement goes on from the cross-products, since most of this root is made from them.
        root = root_by_residuals(gram, data, CHOLESKY_VIF, close_fit=0)
        factor = None if root is None else _by_qr_in_range(root, mean, options)
    if factor is None:
        gram = gram if data is None else cholesky_qr2(gram, data)
        factor = _by_qr_in_range(gram, mean, options)

    refinement = IterativeRefinement(gram, mean, norms, factor, options)
    if data is not None:
        refinement.refine(data, to_the_limit=cheap)
        if cheap and refinement.condition > REFINE_INVERSE_CONDITION and not options.ridge:
            refinement.refine_inverse(data)
    return Solution(
        theta=refinement.theta,
        solver=factor.solver,
        rank=factor.inverse_root.shape[1],
        rows=gram.rows,
        weight=gram.weight,
        mean=mean,
        norms=norms,
        residual_norm=refinement.residual_norm(),
        inverse_root=factor.inverse_root,
        dependence=factor.dependence,
    )


def _fit_the_mean(gram: Gram, options: SolverOptions) -> Solution:
    mean, norms = gram.shift + gram.offset, gram.norms()
    intercept = mean * options.intercept
    residual_norm = np.hypot(norms, np.sqrt(gram.weight) * (mean - intercept))
    return Solution(
        theta=intercept[:, None],
        solver="cholesky",
        rank=0,
        rows=gram.rows,
        weight=gram.weight,
        mean=mean,
        norms=norms,
        residual_norm=residual_norm,
        inverse_root=np.zeros((0, 0)),
    )


def _by_qr_in_range(gram: Gram, mean: Array, options: SolverOptions) -> Factor:
    with np.errstate(over="ignore", invalid="ignore"):
        factor = by_qr(gram, mean, options)
    check_range(factor.w, factor.inverse_root)
    return factor

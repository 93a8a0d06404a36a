"""Exact least squares: factor the Gram, then refine against the data if that gains digits."""

import numpy as np

from steepest._backend import Array
from steepest._inputs.dataset import Dataset
from steepest._solvers.algebra import can_multiply, check_range
from steepest._solvers.direct.cholesky import by_cholesky
from steepest._solvers.direct.qr import by_qr
from steepest._solvers.direct.redundant import by_pivoted_cholesky
from steepest._solvers.direct.seminormal import Factor, SeminormalRefinement
from steepest._solvers.gram import Gram
from steepest._solvers.options import SolverOptions
from steepest._solvers.refinement import refinement_is_cheap
from steepest._solvers.result import Solution
from steepest._solvers.roots import root_from_rows
from steepest._solvers.tolerances import (
    CHEAP_PASS,
    CHOLESKY_VIF,
    CHOLESKY_VIF_WHEN_CHEAP,
    REFINE_INVERSE_CONDITION,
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
    elif not can_multiply(norms):
        data = None
    if factor is None and data is not None and not cheap:
        factor = by_pivoted_cholesky(gram, mean, options, data)
    if factor is None:
        root = gram
        if data is not None:
            root, like_qr = root_from_rows(gram, data, None if cheap else CHOLESKY_VIF)
            gram = root if like_qr else gram  # refinement must know which rounding it starts from
        factor = _by_qr_in_range(root, mean, options)

    refinement = SeminormalRefinement(gram, mean, norms, factor, options)
    if data is not None:
        refinement.refine(
            data, to_the_limit=refinement_is_cheap(gram.rows, gram.features, data.targets)
        )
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


def solve_each_ridge(
    gram: Gram, options: SolverOptions, ridges: Array, data: Dataset
) -> Array | None:
    """θ with a ridge for each target, of which the options have the least. None in any doubt."""
    mean = gram.shift + gram.offset
    factor = None if gram.is_root else by_cholesky(gram, mean, options, CHOLESKY_VIF, ridges)
    if factor is None:
        return None
    refinement = SeminormalRefinement(gram, mean, gram.norms(), factor, options)
    refinement.refine(data, refinement_is_cheap(gram.rows, gram.features, data.targets))
    return refinement.theta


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

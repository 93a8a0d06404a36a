"""A small, well-conditioned lasso or bounded fit, where Python's own time would be most of it."""

import math

import numpy as np
from scipy.linalg import lapack

from steepest._backend import Array, backend
from steepest._backend.reference.coordinate import PenalisedQuadratic
from steepest._inputs.dataset import Dataset
from steepest._solvers import tolerances
from steepest._solvers.active_set.coordinate_descent import LIMITS
from steepest._solvers.active_set.face import power_of_two
from steepest._solvers.gram import Gram
from steepest._solvers.moments import are_ordinary
from steepest._solvers.options import SolverOptions
from steepest._solvers.penalties import limits
from steepest._solvers.result import Solution

# So well conditioned a face needs only one step of refinement.
_LIMITS = LIMITS._replace(most_vif=tolerances.CHOLESKY_VIF_WHEN_CHEAP)


def solve_small_face(gram: Gram, options: SolverOptions, data: Dataset) -> Solution | None:
    """Descent on the cross-products, and one Newton step from the rows. None if in any doubt."""
    n, mean, norms = gram.features, gram.shift + gram.offset, gram.norms()
    if not _is_plain(gram, options, mean, norms):
        return None
    scale = norms[:n] / math.sqrt(gram.weight) if options.standardize else 1.0
    ridge = np.full(n, options.ridge * scale * scale)
    lasso = np.full(n, options.lasso * gram.weight * scale)
    low, high = limits(options, n)
    if (w := _descend(gram, norms, ridge, lasso, low, high)) is None:
        return None

    theta = np.append(w, mean[n] - w @ mean[:n])[None]
    (sums,) = backend().compensated_gradient(*data.arrays, theta, 0 * theta, gram.shift[:n])
    gradient, mean_residual = sums[:n] - sums[n] * gram.offset[:n], sums[n] / gram.weight
    is_free = (low < w) & (w < high) & ((w != 0) | (lasso == 0))
    G, step = gram.matrix[:, :n], np.zeros(n)
    if len(free := np.flatnonzero(is_free)):
        hessian = G[free][:, free] + np.diag(ridge[free])
        slope = (gradient + ridge * w + lasso * np.sign(w))[free]
        step[free] = lapack.dposv(a=hessian, b=-slope)[1]
    coef = w + step
    if ((coef < low) | (coef > high) | ((coef * w < 0) & (lasso > 0))).any():
        return None
    theta[0, :n] = coef
    theta[0, n] -= mean_residual + step @ mean[:n]
    squares = sums[n + 1] + step @ (2 * gradient + G @ step) - gram.weight * mean_residual**2
    residual_norm = np.array([math.sqrt(max(squares, 0))])
    return Solution(
        theta, "active-set", len(free), gram.rows, gram.weight, mean, norms, residual_norm
    )


def _is_plain(gram: Gram, options: SolverOptions, mean: Array, norms: Array) -> bool:
    """One target with an intercept, on few features that all vary by far more than they round."""
    n = gram.features
    if gram.is_root or gram.rows * n > tolerances.CHEAP_PASS or len(mean) != n + 1:
        return False
    if options.M is not None or not options.intercept or not are_ordinary(gram.squares()):
        return False
    rounding = gram.eps * (np.abs(mean[:n]) * math.sqrt(gram.weight) / norms[:n] + 1)
    return bool(rounding.max() < tolerances.MOST_NOISE / tolerances.CHOLESKY_VIF_WHEN_CHEAP)


@np.errstate(all="ignore")
def _descend(
    gram: Gram, norms: Array, ridge: Array, lasso: Array, low: Array, high: Array
) -> Array | None:
    """The coefficients, if the backend can vouch for them. It works on columns of norms near 1."""
    n, units = gram.features, power_of_two(norms)
    unit, size, one = units[:n], units[n], np.ones(1)
    scaled = gram.matrix / units / unit[:, None]
    problem = PenalisedQuadratic(
        G=np.ascontiguousarray(scaled[:, :n]),
        c=scaled[:, n].copy(),
        ridge=ridge / unit / unit,
        lasso=lasso / unit / size,
        low=low * unit / size,
        high=high * unit / size,
        target_norm=norms[n] / size,
    )
    start = np.minimum(np.maximum(problem.low, 0), problem.high)
    (x,), (exact,) = backend().descend_coordinates(problem, one, one, _LIMITS, start)
    coef: Array = x * size / unit + 0.0  # no -0
    return coef if exact and np.isfinite(coef).all() else None

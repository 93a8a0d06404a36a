"""A small, well-conditioned lasso or bounded fit, where Python's own time would be most of it."""

import math

import numpy as np
from scipy.linalg import lapack

from steepest._backend import Array
from steepest._inputs.dataset import Dataset
from steepest._solvers import tolerances
from steepest._solvers.active_set.coordinate_descent import LIMITS, ScaledFeatures
from steepest._solvers.active_set.face import power_of_two
from steepest._solvers.gram import Gram
from steepest._solvers.moments import are_ordinary
from steepest._solvers.options import SolverOptions
from steepest._solvers.penalties import limits
from steepest._solvers.refinement import Centre, Iterate, Step
from steepest._solvers.result import Solution

# So well conditioned a face needs only one step of refinement.
_LIMITS = LIMITS._replace(most_vif=tolerances.CHOLESKY_VIF_WHEN_CHEAP)


def solve_small_face(gram: Gram, options: SolverOptions, data: Dataset) -> Solution | None:
    """Descent on the cross-products, and one Newton step from the rows. None if in any doubt."""
    n, mean, norms = gram.features, gram.shift + gram.offset, gram.norms()
    if not _is_plain(gram, options, mean, norms):
        return None
    scale = norms[:n] / math.sqrt(gram.weight) if options.standardize else 1.0
    low, high = limits(options, n)
    if (w := _descend(gram, options, norms, scale, low, high)) is None:
        return None

    point = Iterate(np.concatenate([w, mean[n:] - w @ mean[:n]])[None], Centre.of(gram, True))
    gradient = point.measure(data)
    ridge, lasso = options.ridge * scale * scale, options.lasso * gram.weight * scale
    inside = (low < w) & (w < high)
    (free,) = (inside & (w != 0) if options.lasso else inside).nonzero()
    G, slopes, step = gram.matrix[:, :n], gradient.slopes[0], np.zeros(n)
    if len(free):
        hessian = G.copy()
        hessian.flat[:: n + 1] += ridge
        downhill = -(slopes + ridge * w + lasso * np.sign(w))[free]
        step[free] = lapack.dposv(a=hessian.take(free, 0).take(free, 1), b=downhill)[1]
    coef = w + step
    if options.bounds is not None and ((coef < low) | (coef > high)).any():
        return None
    if options.lasso and (coef * w).min() < 0:
        return None
    point.move(Step(step[None], fall=-(step @ (2 * slopes + G @ step))), gradient)
    residual_norm = point.residual_norm()
    return Solution(
        point.theta, "active-set", len(free), gram.rows, gram.weight, mean, norms, residual_norm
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
    gram: Gram, options: SolverOptions, norms: Array, scale: Array | float, low: Array, high: Array
) -> Array | None:
    """The coefficients, if the backend can vouch for them."""
    n, units = gram.features, power_of_two(norms)
    scaled = gram.matrix / units / units[:n, None]
    G = np.ascontiguousarray(scaled[:, :n])
    features = ScaledFeatures(G, units[:n], scale, gram.weight, low, high)
    penalties = np.array([options.ridge], float), np.array([options.lasso], float)
    start = np.minimum(np.maximum(low, 0), high)
    coef, exact = features.descend(scaled[:, n], norms[n], units[n], penalties, start, _LIMITS)
    w: Array = coef[0] + 0.0  # no -0
    return w if exact[0] and np.isfinite(w).all() else None

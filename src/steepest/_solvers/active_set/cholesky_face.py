"""A lasso or a bounded fit whose free features are well conditioned, from the cross-products.

Only those features are factored, so the others may depend on each other in any way.
"""

import math

import numpy as np

from steepest._backend import Array, Numbers, backend
from steepest._inputs.dataset import Dataset
from steepest._solvers import tolerances
from steepest._solvers.active_set.coordinate_descent import ScaledProducts
from steepest._solvers.active_set.face_refinement import may_break_promise
from steepest._solvers.algebra import product
from steepest._solvers.gram import Gram
from steepest._solvers.options import SolverOptions
from steepest._solvers.refinement import Centre, Iterate, Step, keeps_residual, refinement_is_cheap
from steepest._solvers.result import Solution


def solve_by_cholesky(
    gram: Gram, options: SolverOptions, data: Dataset | None, start: Array | None
) -> Solution | None:
    """Descent on the cross-products, and a Newton step from the rows. None if in any doubt."""
    products = ScaledProducts.of_gram(gram, options)
    n, k, mean, norms = gram.features, len(gram.corner), gram.shift + gram.offset, gram.norms()
    if products is None or not (options.lasso or options.ridge or _is_quiet(gram, mean, norms)):
        return None
    theta, residual_norm, rank = np.empty((k, n + 1)), np.empty(k), 0
    for target in range(k):
        face = _CholeskyFace(gram, products, options, target)
        if not face.minimise(products.origin if start is None else start[target], data):
            return None
        theta[target], residual_norm[target] = face.theta, face.residual_norm
        rank = max(rank, len(face.free))
    return Solution(theta, "active-set", rank, gram.rows, gram.weight, mean, norms, residual_norm)


def free_of(coef: Array, low: Array, high: Array, lasso: float) -> Numbers:
    """A mask of the coefficients that neither a bound nor the lasso's kink holds."""
    inside: Numbers = (low < coef) & (coef < high)
    return inside & (coef != 0) if lasso else inside


def _is_quiet(gram: Gram, mean: Array, norms: Array) -> bool:
    """Whether the features vary by far more than they round. Only a penalty keeps rounding out."""
    n = gram.features
    rounding = gram.eps * (np.abs(mean[:n]) * math.sqrt(gram.weight) + norms[:n])
    most = tolerances.MOST_NOISE / tolerances.CHOLESKY_VIF_WHEN_CHEAP
    return bool(((rounding < most * norms[:n]) | (norms[:n] == 0)).all())


class _CholeskyFace:
    """One target's fit."""

    theta: Array
    residual_norm: float
    free: Numbers

    def __init__(
        self, gram: Gram, products: ScaledProducts, options: SolverOptions, target: int
    ) -> None:
        self.gram, self.products, self.options, self.target = gram, products, options, target

    def minimise(self, start: Array, data: Dataset | None) -> bool:
        gram, p, options, n = self.gram, self.products, self.options, self.gram.features
        # Where a pass is nearly free it wins every digit, and a stream has no pass to win any.
        is_cheap = refinement_is_cheap(gram.rows, n, len(p.sizes))
        strict = is_cheap or data is None
        most_vif = tolerances.CHOLESKY_VIF_WHEN_CHEAP if strict else tolerances.PATH_VIF
        penalties = np.array([options.ridge], float), np.array([options.lasso], float)
        (w,), (exact,) = p.descend(self.target, *penalties, start, most_vif)
        if not exact:
            return False
        (self.free,) = (free_of(w, p.low, p.high, options.lasso) & (p.G.diagonal() > 0)).nonzero()
        if (T := self._inverse_root(most_vif)) is None:
            return False
        mean = (gram.shift + gram.offset) * options.intercept
        self.theta = np.empty(n + 1)
        self.theta[:n], self.theta[n] = w, mean[n + self.target] - w.dot(mean[:n])
        if data is not None and is_cheap:
            return self._refine(T, data)

        size = p.sizes[self.target]
        x, target_norm = w * p.unit / size, p.target_norms[self.target] / size
        explained = x.dot(2 * p.cross[self.target] - product(x[None], p.G)[0])
        residual = math.sqrt(max(target_norm**2 - explained, 0))
        self.residual_norm = residual * size
        whole = math.hypot(*x[x != 0], target_norm)
        if data is None or not whole:
            return True
        means, b = mean[:n] / p.unit, self.theta[n] / size
        if options.residual_norms and not keeps_residual(residual / whole, is_root=False):
            return self._refine(T, data)
        doubtful = may_break_promise(T, self.free, np.abs(x), whole, means, b, gram.weight)
        return not doubtful or self._refine(T, data)

    def _inverse_root(self, most_vif: float) -> Array | None:
        """T, where T T' inverts the Hessian of the free features."""
        p, free = self.products, self.free
        hessian = p.G.take(free, 0).take(free, 1)
        if not len(free):
            return hessian
        if self.options.ridge:
            with np.errstate(over="ignore"):
                ridge = self.options.ridge * np.square(p.scale / p.unit)[free]
            hessian.flat[:: len(free) + 1] += ridge
        T = backend().inverse_cholesky(hessian.T)
        # Descent may have left a dependent feature out of its factor.
        return T if T is not None and T.diagonal().max() ** 2 < most_vif else None

    def _refine(self, T: Array, data: Dataset) -> bool:
        """One step is enough at this condition. False if it would leave the face."""
        p, options, free, w = self.products, self.options, self.free, self.theta[:-1]
        if data.Y.ndim > 1:
            data = data.with_targets(data.Y.reshape(data.X.rows, -1)[:, self.target])
        point = Iterate(self.theta[None], Centre.of(self.gram, options.intercept))
        gradient = point.measure(data)
        slopes = gradient.slopes[0]
        uphill = slopes + options.lasso * np.sign(w) * p.weight * p.scale
        if options.ridge:
            uphill += options.ridge * (p.scale * (p.scale * w))
        scaled = np.zeros((1, len(w)))
        scaled[0, free] = -product(product((uphill / p.unit)[None, free], T), T.T)[0]
        step = scaled[0] / p.unit
        coef = w + step
        if options.bounds is not None and ((coef < p.low) | (coef > p.high)).any():
            return False
        if options.lasso and (coef * w).min() < 0:
            return False
        fall = -2 * step.dot(slopes) - product(scaled, p.G)[0].dot(scaled[0])
        point.move(Step(step[None], fall), gradient)
        self.theta, self.residual_norm = point.theta[0], point.residual_norm()[0]
        return math.isfinite(self.residual_norm)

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
from steepest._solvers.cost import Work
from steepest._solvers.gram import Gram
from steepest._solvers.options import SolverOptions
from steepest._solvers.refinement import Centre, Iterate, Step, in_groups, keeps_residual
from steepest._solvers.result import Solution


def solve_by_cholesky(
    gram: Gram, options: SolverOptions, data: Dataset | None, start: Array | None
) -> tuple[Solution | None, list[int]]:
    """Descent on the cross-products, and a Newton step from the rows.

    The list holds the targets that are in any doubt. If all are, there is no solution.
    """
    mean, norms = gram.shift + gram.offset, gram.norms()
    products = ScaledProducts.of_gram(gram, options, norms)
    if products is None or not (options.lasso or options.ridge or _is_quiet(gram, mean, norms)):
        return None, list(range(len(gram.corner)))
    faces = _CholeskyFaces(gram, mean, products, options)
    faces.minimise(data, start)
    declined = sorted(faces.declined)
    if len(declined) == len(gram.corner):
        return None, declined
    counts = enumerate(faces.free.sum(axis=1).tolist())
    rank = max(count for target, count in counts if target not in faces.declined)
    solution = Solution(
        faces.theta, "active-set", rank, gram.rows, gram.weight, mean, norms, faces.residual_norm
    )
    return solution, declined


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


class _CholeskyFaces:
    """Each target's fit, with a mask (k, n) of its free features."""

    theta: Array
    residual_norm: Array
    free: Numbers
    most_vif: float

    def __init__(
        self, gram: Gram, mean: Array, products: ScaledProducts, options: SolverOptions
    ) -> None:
        self.gram, self.products, self.options = gram, products, options
        self.mean = mean if options.intercept else np.zeros(len(mean))
        self.declined: set[int] = set()

    def minimise(self, data: Dataset | None, start: Array | None) -> None:
        # Where a pass is nearly free it wins every digit, and a stream has no pass to win any.
        is_cheap = self.gram.rows * self.gram.features <= tolerances.CHEAP_PASS
        strict = is_cheap or data is None
        self.most_vif = tolerances.CHOLESKY_VIF_WHEN_CHEAP if strict else tolerances.PATH_VIF
        self._descend(start)
        if data is not None and is_cheap and not self.declined:
            self._refine(data, slice(None))
            return
        doubtful = []
        for target, free in enumerate(self.free):
            if target in self.declined:
                continue
            if data is not None and (is_cheap or Work.of(data.X).refining_pays(int(free.sum()))):
                doubtful.append(target)
            elif (T := self._inverse_root(free.nonzero()[0])) is None:
                self.declined.add(target)
            elif self._is_doubtful(target, T):
                doubtful.append(target)
        if data is not None and doubtful:
            data = data.with_targets(data.Y.reshape(data.X.rows, -1))
            for group, rows in in_groups(data, np.array(doubtful)):
                self._refine(rows, group)

    def _descend(self, start: Array | None) -> None:
        p, options, origin = self.products, self.options, self.products.origin
        k, n = p.cross.shape
        ridges, lassos = np.array([options.ridge], float), np.array([options.lasso], float)
        self.theta, self.residual_norm = np.empty((k, n + 1)), np.empty(k)
        w = self.theta[:, :n]
        for target in range(k):
            first = origin if start is None else start[target]
            w[target], exact = p.descend(target, ridges, lassos, first, self.most_vif)
            if not exact[0]:
                self.declined.add(target)
                w[target] = 0
        self.theta[:, n] = self.mean[n:] - product(w, self.mean[:n, None])[:, 0]
        self.free = free_of(w, p.low, p.high, options.lasso) & (p.G.diagonal() > 0)

    def _is_doubtful(self, target: int, T: Array) -> bool:
        """Whether the Gram's rounding may break the promise. It records the Gram's residual."""
        p, theta, size = self.products, self.theta[target], self.products.sizes[target]
        x, target_norm = theta[:-1] * p.unit / size, p.target_norms[target] / size
        explained = x.dot(2 * p.cross[target] - product(x[None], p.G)[0])
        residual = math.sqrt(max(target_norm**2 - explained, 0))
        self.residual_norm[target] = residual * size
        if not (whole := math.hypot(*x[x != 0], target_norm)):
            return False
        if self.options.residual_norms and not keeps_residual(residual / whole, is_root=False):
            return True
        free, means = self.free[target].nonzero()[0], self.mean[: len(x)] / p.unit
        return may_break_promise(T, free, np.abs(x), whole, means, theta[-1] / size, p.weight)

    def _inverse_root(self, free: Numbers) -> Array | None:
        """T, where T T' inverts the Hessian of these features."""
        p = self.products
        hessian = p.G.take(free, 0).take(free, 1)
        if not len(free):
            return hessian
        if self.options.ridge:
            with np.errstate(over="ignore"):
                ridge = self.options.ridge * np.square(p.ridge_scale / p.unit)[free]
            hessian.flat[:: len(free) + 1] += ridge
        if (found := backend().inverse_cholesky(hessian.T)) is None:
            return None
        T, _ = found
        # Descent may have left a dependent feature out of its factor.
        return T if max(T.diagonal().tolist()) ** 2 < self.most_vif else None

    def _refine(self, data: Dataset, targets: slice | Numbers) -> None:
        """One step is enough at this condition. It declines a target that would leave its face."""
        p, options, w = self.products, self.options, self.theta[targets, :-1]
        point = Iterate(self.theta[targets], Centre.of(self.gram, options.intercept))
        gradient = point.measure(data)
        uphill = gradient.slopes + options.lasso * np.sign(w) * (p.weight * p.scale)
        if options.ridge:
            uphill += options.ridge * (p.ridge_scale * (p.ridge_scale * w))
        scaled = np.zeros(w.shape)
        pulls, masks = -uphill / p.unit, self.free[targets]
        for j in range(len(w)):
            (free,) = masks[j].nonzero()
            T, pull = self._inverse_root(free), pulls[j][free][None]
            scaled[j][free] = np.nan if T is None else product(product(pull, T), T.T)[0]
        step = scaled / p.unit
        coef = w + step
        stays = np.sign(coef) * w >= 0 if options.lasso else np.isfinite(coef)
        if options.bounds is not None:
            stays &= (p.low <= coef) & (coef <= p.high)
        if np.count_nonzero(stays) < stays.size:
            leaves = np.asarray(~stays.all(axis=1))
            self._decline(targets, leaves)
            step[leaves] = scaled[leaves] = 0
        fall = -(2 * step * gradient.slopes + product(scaled, p.G) * scaled).sum(axis=1)
        point.move(Step(step, fall), gradient)
        self.theta[targets], self.residual_norm[targets] = point.theta, point.residual_norm()
        if not math.isfinite(self.residual_norm[targets].sum()):
            self._decline(targets, ~np.isfinite(self.residual_norm[targets]))

    def _decline(self, targets: slice | Numbers, mask: Numbers) -> None:
        self.declined.update(np.arange(len(self.theta))[targets][mask].tolist())

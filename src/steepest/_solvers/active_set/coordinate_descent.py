"""The backend's quick way through a path of penalties, on the cross-products."""

import math
from typing import NamedTuple

import numpy as np

from steepest._backend import Array, Numbers, View, backend
from steepest._backend.reference.coordinate import PathLimits, PenalisedQuadratic
from steepest._solvers.algebra import can_multiply, column_norms, power_of_two, product
from steepest._solvers.gram import Gram
from steepest._solvers.moments import is_constant
from steepest._solvers.options import SolverOptions
from steepest._solvers.penalties import UserSystem, limits
from steepest._solvers.tolerances import GRADIENT_ROUNDING, PATH_VIF

# A warm start takes a round or two, and a cold one about ten. More are a sign of dependence.
_MOST_ROUNDS, _MOST_SWEEPS = 30, 4


class ScaledProducts(NamedTuple):
    """Features and targets over powers of two, so that the backend works on norms near 1."""

    G: Array  # (n, n), in C order
    cross: Array  # (k, n)
    unit: Array  # (n,): the features' powers of two
    sizes: Array  # (k,): the targets'
    # The rest is in the user's units, as in `UserSystem`.
    target_norms: Array
    scale: Array | float
    ridge_scale: Array | float
    weight: float
    low: Array
    high: Array

    @classmethod
    def of_system(cls, system: UserSystem) -> "ScaledProducts":
        unit, norms = power_of_two(system.norms), column_norms(system.B)
        A, sizes = system.A / unit, power_of_two(norms)
        G, cross = np.ascontiguousarray(product(A.T, A).T), product((system.B / sizes).T, A)
        scales, weight = (system.scale, system.ridge_scale), system.root.weight
        return cls(G, cross, unit, sizes, norms, *scales, weight, system.low, system.high)

    @classmethod
    def of_gram(cls, gram: Gram, options: SolverOptions, norms: Array) -> "ScaledProducts | None":
        """Without a root. None unless the Gram holds the products of the user's own features.

        `norms` are the Gram's.
        """
        if gram.is_root or options.M is not None:
            return None
        n, matrix = gram.features, gram.matrix
        root_weight = math.sqrt(gram.weight)
        deviations = norms[:n] / root_weight
        constant = is_constant(gram.shift[:n], deviations) | (gram.eps == math.inf)
        if np.count_nonzero(constant):
            varies = np.append(~constant, np.ones(len(gram.corner), bool))
            matrix, norms = matrix * varies * varies[:n, None], norms * varies
            deviations[constant] = 1
        if not options.intercept:
            mean = (gram.shift + gram.offset) * root_weight
            norms = np.hypot(norms, mean)
            if not can_multiply(norms):
                return None
            matrix = matrix + mean[:n, None] * mean
        units = power_of_two(norms)
        unit, sizes = units[:n], units[n:]
        G, cross = _divided(matrix[:, :n], unit), matrix[:, n:].T / sizes[:, None] / unit
        scale = deviations if options.standardize else 1.0
        scales = scale, options.ridge_scale(scale)
        return cls(G, cross, unit, sizes, norms[n:], *scales, gram.weight, *limits(options, n))

    @property
    def origin(self) -> Array:
        """The coefficients nearest to zero that the bounds allow."""
        origin: Array = np.minimum(np.maximum(self.low, 0), self.high)
        return origin

    @np.errstate(all="ignore")
    def descend(
        self, target: int, ridges: Array, lassos: Array, start: Array, most_vif: float = PATH_VIF
    ) -> tuple[Array, Numbers]:
        """The user's coefficients (L, n) for L ridges and lassos, and which of them are exact."""
        unit, size = self.unit, self.sizes[target]
        scale = self.scale / unit
        problem = PenalisedQuadratic(
            G=self.G,
            c=self.cross[target].copy(),
            ridge=(self.ridge_scale / unit) ** 2,
            lasso=self.weight * scale / size,
            low=self.low * unit / size,
            high=self.high * unit / size,
            target_norm=self.target_norms[target] / size,
        )
        ends = PathLimits(GRADIENT_ROUNDING, most_vif, _MOST_ROUNDS, _MOST_SWEEPS)
        x, exact = backend().descend_coordinates(problem, ridges, lassos, ends, start * unit / size)
        coef = x * size / unit + 0.0  # no -0
        if not math.isfinite(coef.sum()):
            lost = ~np.isfinite(coef).all(axis=1)
            coef[lost], exact[lost] = self.origin, False
        return coef, exact


def _divided(A: Array, unit: Array) -> Array:
    """A symmetric matrix over unit unit', in C order. The pool divides its columns, then rows."""
    n = len(A)
    out, shift = np.empty((n, n)), np.zeros(n)
    if n:
        backend().affine(View((A,), n, n), out, shift, unit)
        backend().affine(View((out.T,), n, n), out.T, shift, unit)
    return out

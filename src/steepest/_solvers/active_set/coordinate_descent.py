"""The backend's quick way through a path of penalties, on the cross-products."""

from typing import NamedTuple

import numpy as np

from steepest._backend import Array, Numbers, backend
from steepest._backend.reference.coordinate import PathLimits, PenalisedQuadratic
from steepest._solvers.active_set.face import power_of_two
from steepest._solvers.algebra import column_norms, product
from steepest._solvers.penalties import UserSystem
from steepest._solvers.tolerances import GRADIENT_ROUNDING, PATH_VIF

# A warm start takes a round or two, and a cold one about ten. More are a sign of dependence.
LIMITS = PathLimits(GRADIENT_ROUNDING, PATH_VIF, most_rounds=30, most_sweeps=4)


class ScaledFeatures(NamedTuple):
    """The features over powers of two, so that the backend works on columns of norms near 1."""

    G: Array  # their cross-products, in C order
    unit: Array  # those powers of two
    # The rest is in the user's units, as in `UserSystem`.
    scale: Array | float
    weight: float
    low: Array
    high: Array

    def descend(
        self,
        cross: Array,
        target_norm: float,
        size: float,
        penalties: tuple[Array, Array],
        start: Array,
        limits: PathLimits = LIMITS,
    ) -> tuple[Array, Numbers]:
        """One target's coefficients (L, n) for L ridges and lassos, and which of them are exact.

        `cross` is the product of these features with the target over `size`, a power of two.
        """
        unit = self.unit
        scale = self.scale / unit
        problem = PenalisedQuadratic(
            G=self.G,
            c=cross.copy(),
            ridge=scale**2,
            lasso=self.weight * scale / size,
            low=self.low * unit / size,
            high=self.high * unit / size,
            target_norm=target_norm / size,
        )
        x, exact = backend().descend_coordinates(problem, *penalties, limits, start * unit / size)
        return x * size / unit, exact


def descend(
    system: UserSystem, ridges: Array, lassos: Array, start: Array
) -> tuple[Array, Numbers]:
    """The user's coefficients (L, k, n), and a mask (L, k) of the exact ones."""
    unit, target_norms = power_of_two(system.norms), column_norms(system.B)
    A, sizes = system.A / unit, power_of_two(target_norms)
    G, cross = np.ascontiguousarray(product(A.T, A).T), product((system.B / sizes).T, A)
    features = ScaledFeatures(G, unit, system.scale, system.root.weight, system.low, system.high)
    coef = np.empty((len(ridges), *start.shape))
    exact = np.empty(coef.shape[:2], bool)
    with np.errstate(over="ignore", invalid="ignore"):
        for j, size in enumerate(sizes):
            coef[:, j], exact[:, j] = features.descend(
                cross[j], target_norms[j], size, (ridges, lassos), start[j]
            )
    finite = np.isfinite(coef).all(axis=2)
    coef[~finite] = system.origin
    return coef, exact & finite
